/* One table says which options can be set from outside the source, and which of their values the tuner tries. */
#include "src/options/schedule_options.h"

#include "ir/core/build.h"
#include "ir/core/explicit.h"
#include "ir/target/target.h"
#include "ir/verify/verify.h"

#include <stdlib.h>
#include <string.h>

/* What a grid must have for an option's values to be worth trying. */
enum { PRODUCT = 1, NO_PRODUCT = 2, TWO_AXES = 4 };

enum { MOST_COUNT = 1024 };

typedef struct Row {
    AttrKey key;
    int most; /* of a number in its value */
    int needs;
    const char *tried;
} Row;

/* clang-format off */
static const Row rows[] = {
    {ATTR_STAGES,        MOST_COUNT,        0,                  "2|3|4|5|6|8"},
    {ATTR_WARPS,         BLOCK_WARPS,       PRODUCT,            "4|8|12|16"},
    {ATTR_WARPS,         BLOCK_WARPS,       NO_PRODUCT,         "1|2|4|8|16|32"},
    {ATTR_ORDER,         MOST_COUNT,        TWO_AXES,           "rows|columns"},
    {ATTR_ORDER,         MOST_COUNT,        TWO_AXES | PRODUCT, "grouped(4)|grouped(16)"},
    {ATTR_CLUSTER,       MAX_OPTION_BLOCKS, PRODUCT,            "[2]"},
    {ATTR_CLUSTER,       MAX_OPTION_BLOCKS, TWO_AXES | PRODUCT, "[2, 1]"},
    {ATTR_PERSISTENT,    0,                 0,                  "false|true"},
    {ATTR_SPECIALIZE,    0,                 PRODUCT,            "false|true"},
    {ATTR_BLOCKS,        MAX_OPTION_BLOCKS, NO_PRODUCT,         "1|2|4|8"},
    {ATTR_BLOCKS_PER_SM, MAX_OPTION_BLOCKS, PRODUCT,            "2"},
    {ATTR_BLOCKS_PER_SM, MAX_OPTION_BLOCKS, NO_PRODUCT,         "2|4|8"},
    {ATTR_TMA,           0,                 0,                  ""},
    {ATTR_WGMMA,         0,                 0,                  ""},
    {ATTR_DEPENDENT_LAUNCH, 0,              0,                  ""},
};
/* clang-format on */

/* A value once it is read: a number or a word's place, and a list's entries or a group's size. */
typedef struct Parsed {
    int number;
    int items[MAX_RANK];
    int count;
} Parsed;

/* Numbers from 1 to `most` with commas between, and then `end`. */
static bool parse_numbers(const char *text, int most, const char *end, Parsed *parsed)
{
    char *rest;
    do {
        long number = strtol(text, &rest, 10);
        if (number < 1 || number > most || parsed->count == MAX_RANK)
            return false;
        parsed->items[parsed->count++] = (int)number;
        text = rest + 1;
    } while (*rest == ',');
    return strcmp(rest, end) == 0;
}

static bool parse_word(const Row *row, const char *text, Parsed *parsed)
{
    const char *const *words = attr_info[row->key].words;
    size_t length = strcspn(text, "(");
    for (parsed->number = 0; words[parsed->number]; parsed->number++) {
        if (strlen(words[parsed->number]) != length || strncmp(words[parsed->number], text, length) != 0)
            continue;
        if (row->key != ATTR_ORDER || parsed->number != ORDER_GROUPED)
            return !text[length];
        return text[length] && parse_numbers(text + length + 1, row->most, ")", parsed) && parsed->count == 1;
    }
    return false;
}

static bool parse_value(const Row *row, const char *text, Parsed *parsed)
{
    *parsed = (Parsed){0};
    AttrKind kind = attr_info[row->key].kind;
    if (kind == ATTR_IS_WORD)
        return parse_word(row, text, parsed);
    if (kind == ATTR_IS_LIST)
        return parse_numbers(text + (*text == '['), row->most, *text == '[' ? "]" : "", parsed);
    bool read = parse_numbers(text, row->most, "", parsed) && parsed->count == 1;
    parsed->number = parsed->items[0];
    return read;
}

static const char *values_wanted(Arena *arena, const Row *row)
{
    const AttrInfo *info = &attr_info[row->key];
    Text words = {.arena = arena};
    for (int i = 0; info->words[i]; i++)
        text_format(&words, "%s%s", i == 0 ? "" : info->words[i + 1] ? ", " : " or ", info->words[i]);
    if (info->kind == ATTR_IS_WORD)
        return arena_format(arena, "%s%s", text_string(&words), row->key == ATTR_ORDER ? "(N)" : "");
    return arena_format(arena, "%s from 1 to %d", info->kind == ATTR_IS_LIST ? "a list of numbers" : "a number",
                        row->most);
}

static const Row *row_named(const char *name)
{
    for (const Row *row = rows; row < rows + LENGTH(rows); row++) {
        if (strcmp(attr_info[row->key].name, name) == 0)
            return row;
    }
    return NULL;
}

const char *schedule_add(Arena *arena, Schedule *schedule, int grid, const char *name, const char *value)
{
    char *spelled = arena_string(arena, name, strlen(name));
    for (char *dash = spelled; (dash = strchr(dash, '-'));)
        *dash = '_';
    const Row *row = row_named(spelled);
    Parsed parsed;
    if (!row)
        return arena_format(arena, "'%s' is no scheduling option", name);
    if (!parse_value(row, value, &parsed))
        return arena_format(arena, "'%s' takes %s, not '%s'", spelled, values_wanted(arena, row), value);
    bool bare = attr_info[row->key].kind == ATTR_IS_LIST && *value != '[';
    PUSH(arena, schedule, (GridOption){grid, row->key, bare ? arena_format(arena, "[%s]", value) : value});
    return NULL;
}

/* The grid holds an option, but for `stages`: its loops of products do, or failing those, its loops that load tiles. */
static Ops option_holders(Arena *arena, Op *grid, AttrKey key)
{
    Ops of_products = {0}, of_loads = {0};
    if (key != ATTR_STAGES) {
        PUSH(arena, &of_loads, grid);
        return of_loads;
    }
    FOR_NESTED_OPS (op, grid->regions[0]) {
        bool counts = op_is(op, MULTIPLIES) || (op->kind == OP_LOAD && !type_is_scalar(result(op, 0)->type));
        if (counts && op_enclosing(op, OP_FOR))
            PUSH(arena, op_is(op, MULTIPLIES) ? &of_products : &of_loads, op_enclosing(op, OP_FOR));
    }
    return of_products.count ? of_products : of_loads;
}

/* Why the option is part of what the grid computes, so that only the source may set it; or null. */
static const char *why_fixed(const Op *grid, AttrKey key)
{
    if (key == ATTR_CLUSTER && cluster_observer(grid))
        return "the grid's results depend on which points form a cluster";
    if (key == ATTR_WARPS && first_role(grid))
        return "the grid's roles give their own";
    return NULL;
}

/* A list is for the last axes. */
static IntList list_for_grid(Arena *arena, const Op *grid, const Parsed *parsed)
{
    int axes = grid_rank(grid), skipped = axes - parsed->count;
    int *items = NEW_ARRAY(arena, int, axes);
    for (int i = 0; i < axes; i++)
        items[i] = i < skipped ? 1 : parsed->items[i - skipped];
    return (IntList){items, axes};
}

static bool is_same_cluster(const Op *grid, IntList lengths)
{
    for (int axis = 0; axis < lengths.count; axis++) {
        if (lengths.items[axis] != cluster_length(grid, axis))
            return false;
    }
    return true;
}

static void set_option(Diagnostics *diagnostics, Kernel *kernel, Op *grid, GridOption option)
{
    const char *name = attr_info[option.key].name, *fixed = why_fixed(grid, option.key);
    Parsed parsed;
    parse_value(row_named(name), option.value, &parsed);
    bool is_list = attr_info[option.key].kind == ATTR_IS_LIST;
    if (is_list && parsed.count > grid_rank(grid)) {
        report_error(diagnostics, grid->span, "%s = %s has more entries than the grid has axes", name, option.value);
        return;
    }
    IntList list = is_list ? list_for_grid(kernel->arena, grid, &parsed) : (IntList){0};
    if (fixed) {
        if (!is_list || !is_same_cluster(grid, list))
            report_warning(diagnostics, grid->span, "'%s' is not honoured: %s, so only the source can set it", name,
                           fixed);
        return;
    }
    Ops holders = option_holders(kernel->arena, grid, option.key);
    FOR_EACH (op, &holders) {
        if (is_list)
            attr_set_list(kernel, *op, option.key, list.items, list.count);
        else
            attr_set(kernel, *op, option.key, parsed.number);
    }
    if (option.key == ATTR_ORDER)
        attr_remove(grid, ATTR_GROUP);
    if (option.key == ATTR_ORDER && parsed.count)
        attr_set(kernel, grid, ATTR_GROUP, parsed.items[0]);
}

static Ops grids_of(Arena *arena, const Kernel *kernel)
{
    Ops grids = {0};
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_GRID)
            PUSH(arena, &grids, op);
    }
    return grids;
}

bool schedule_apply(Diagnostics *diagnostics, Kernel *kernel, Schedule schedule)
{
    Ops grids = grids_of(kernel->arena, kernel);
    int errors = diagnostics->errors;
    FOR_EACH (option, &schedule) {
        if (option->grid > grids.count)
            report_error(diagnostics, (Span){0}, "kernel '%s' has no grid %d to take '%s'", kernel->name, option->grid,
                         attr_info[option->key].name);
        for (int i = 0; i < grids.count; i++) {
            if (option->grid == ALL_GRIDS || option->grid == i + 1)
                set_option(diagnostics, kernel, grids.items[i], *option);
        }
    }
    for (int i = 0; i < grids.count && diagnostics->errors == errors; i++)
        verify_cooperation(diagnostics, SEVERITY_ERROR, kernel, grids.items[i]);
    return diagnostics->errors == errors;
}

static bool is_worth_trying(Arena *arena, const Row *row, Op *grid)
{
    bool has_product = false;
    FOR_NESTED_OPS (op, grid->regions[0])
        has_product |= op_is(op, MULTIPLIES);
    int has = (has_product ? PRODUCT : NO_PRODUCT) | (grid_rank(grid) > 1 ? TWO_AXES : 0);
    Ops ops = option_holders(arena, grid, row->key);
    FOR_EACH (op, &ops) {
        if (attr_has(*op, row->key))
            return false;
    }
    return ops.count && !why_fixed(grid, row->key) && (row->needs & ~has) == 0;
}

Schedule schedule_choices(Arena *arena, const Kernel *kernel)
{
    Schedule choices = {0};
    Ops grids = grids_of(arena, kernel);
    for (int i = 0; i < grids.count; i++) {
        for (const Row *row = rows; row < rows + LENGTH(rows); row++) {
            const char *rest = is_worth_trying(arena, row, grids.items[i]) ? row->tried : "";
            for (size_t length; *rest; rest += length + (rest[length] == '|')) {
                length = strcspn(rest, "|");
                PUSH(arena, &choices, (GridOption){i + 1, row->key, arena_string(arena, rest, length)});
            }
        }
    }
    return choices;
}
