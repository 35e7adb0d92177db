/* The options of `with`, which become attributes. Whether a GPU can honour them is for the passes to say. */
#include "frontend/check/checker.h"

#include "ir/core/explicit.h"
#include "ir/target/target.h"
#include "ir/verify/verify.h"

#include <string.h>

typedef struct Option {
    AttrKey key; /* which also gives its name, its kind and its words */
    OpKind on;
    int max; /* of a number, or of a list's entries */
} Option;

static const Option options[] = {
    {ATTR_WARPS, OP_GRID, BLOCK_WARPS},
    {ATTR_BLOCKS_PER_SM, OP_GRID, MAX_OPTION_BLOCKS},
    {ATTR_PERSISTENT, OP_GRID, 0},
    {ATTR_ORDER, OP_GRID, 0},
    {ATTR_CLUSTER, OP_GRID, MAX_OPTION_BLOCKS},
    {ATTR_BLOCKS, OP_GRID, MAX_OPTION_BLOCKS},
    {ATTR_SPECIALIZE, OP_GRID, 0},
    {ATTR_FAST_MATH, OP_GRID, 0},
    {ATTR_INVARIANT, OP_GRID, 0},
    {ATTR_TF32, OP_GRID, 0},
    {ATTR_WARPS, OP_ROLE, BLOCK_WARPS},
    {ATTR_REGISTERS, OP_ROLE, MAX_ROLE_REGISTERS},
    {ATTR_STAGES, OP_FOR, MAX_OPTION_COUNT},
    {ATTR_UNROLL, OP_FOR, MAX_OPTION_COUNT},
    {ATTR_PLACE, OP_HINT, 0},
    {ATTR_SPLIT, OP_HINT, BLOCK_WARPS},
    {ATTR_CACHE, OP_HINT, 0},
    {ATTR_STAGE, OP_HINT, 1},
};

int word_of(const Expr *expr, AttrKey key)
{
    for (int i = 0; expr->kind == EXPR_NAME && attr_info[key].words[i]; i++) {
        if (strcmp(attr_info[key].words[i], expr->text) == 0)
            return i;
    }
    return -1;
}

const char *words_string(Checker *cx, AttrKey key)
{
    const char *const *words = attr_info[key].words;
    Text text = {.arena = cx->arena};
    for (int i = 0; words[i]; i++) {
        const char *separator = words[i + 1] ? ", " : " or ";
        text_format(&text, "%s%s", i ? separator : "", words[i]);
    }
    return text_string(&text);
}

static const char *owner_string(OpKind on)
{
    return on == OP_GRID ? "a kernel or a grid" : on == OP_ROLE ? "a role" : on == OP_FOR ? "a for" : "a let or a var";
}

static const Option *find_option(Checker *cx, const char *name, OpKind on)
{
    Text names = {.arena = cx->arena};
    const Option *misplaced = NULL;
    for (const Option *option = options; option < options + LENGTH(options); option++) {
        bool named = strcmp(attr_info[option->key].name, name) == 0;
        if (named && option->on == on)
            return option;
        misplaced = named && !misplaced ? option : misplaced;
        if (option->on == on)
            text_format(&names, "%s%s", names.length ? ", " : "", attr_info[option->key].name);
    }
    if (misplaced)
        fail(cx, "'%s' is an option of %s, not of %s", name, owner_string(misplaced->on), owner_string(on));
    else
        fail(cx, "unknown option '%s'; %s takes %s", name, owner_string(on), text_string(&names));
    return NULL;
}

/* Where the words include false and true, any expression that gives one of those will do. */
static void set_word(Checker *cx, Op *op, AttrKey key, const Expr *expr, const char *what)
{
    int word = word_of(expr, key);
    bool flag;
    if (word >= 0)
        attr_set(cx->b.kernel, op, key, word);
    else if (strcmp(attr_info[key].words[0], "false") != 0)
        fail(cx, "%s must be %s", what, words_string(cx, key));
    else if (require_flag(cx, check_expr(cx, expr), what, &flag))
        attr_set(cx->b.kernel, op, key, flag);
}

/* `grouped`, and no other order, takes a size. */
static void set_order(Checker *cx, Op *op, const Expr *expr)
{
    bool sized = expr->kind == EXPR_CALL && expr->items.count == 1;
    int order = word_of(sized ? expr->base : expr, ATTR_ORDER);
    if (order < 0 || sized != (order == ORDER_GROUPED)) {
        fail(cx, "'order' must be rows, columns or grouped(n)");
        return;
    }
    int size;
    attr_set(cx->b.kernel, op, ATTR_ORDER, order);
    attr_remove(op, ATTR_GROUP);
    if (sized &&
        require_int_in(cx, check_expr(cx, expr->items.items[0].expr), "a group's size", 1, MAX_OPTION_COUNT, &size))
        attr_set(cx->b.kernel, op, ATTR_GROUP, size);
}

static void set_list(Checker *cx, Op *op, const Option *option, Term list, const char *what)
{
    if (list.kind != TERM_LIST || list.group->count > MAX_RANK) {
        if (!is_error(list))
            fail(cx, "%s must be a list with an entry for each axis, but it is %s", what, describe(cx, list));
        return;
    }
    int entries[MAX_RANK];
    what = arena_format(cx->arena, "an entry of %s", what);
    for (int i = 0; i < list.group->count; i++) {
        if (!require_int_in(cx, list.group->items[i], what, 1, option->max, &entries[i]))
            return;
    }
    attr_set_list(cx->b.kernel, op, option->key, entries, list.group->count);
}

static void set_option(Checker *cx, Op *op, const Option *option, const Expr *expr)
{
    const char *what = arena_format(cx->arena, "'%s'", attr_info[option->key].name);
    AttrKind kind = attr_info[option->key].kind;
    int min = option->key == ATTR_REGISTERS ? MIN_ROLE_REGISTERS : option->key == ATTR_STAGE ? -1 : 1;
    int count;
    bool flag;
    attr_remove(op, option->key);
    if (option->key == ATTR_ORDER)
        set_order(cx, op, expr);
    else if (kind == ATTR_IS_WORD)
        set_word(cx, op, option->key, expr, what);
    else if (kind == ATTR_IS_LIST)
        set_list(cx, op, option, check_expr(cx, expr), what);
    else if (kind == ATTR_IS_INT && require_int_in(cx, check_expr(cx, expr), what, min, option->max, &count))
        attr_set(cx->b.kernel, op, option->key, count);
    else if (kind == ATTR_IS_FLAG && require_flag(cx, check_expr(cx, expr), what, &flag) && flag)
        attr_set(cx->b.kernel, op, option->key, 1);
}

static void check_entries(Checker *cx, const Op *op, AttrKey key, int axes, const char *owner)
{
    if (attr_has(op, key) && attr_list(op, key).count != axes)
        fail(cx, "'%s' needs an entry for each axis of the %s, which has %d, but it has %d", attr_info[key].name, owner,
             axes, attr_list(op, key).count);
}

void apply_options(Checker *cx, Settings settings, OpKind kind, Op *op)
{
    bool given[LENGTH(options)] = {false};
    Op unused = {.kind = kind};
    Span before = cx->b.span;
    FOR_EACH (setting, &settings) {
        set_span(cx, span_join(setting->name.span, setting->value->span));
        const Option *option = count_work(cx, LENGTH(options)) ? find_option(cx, setting->name.text, kind) : NULL;
        if (!option)
            continue;
        if (given[option - options])
            fail(cx, "'%s' is given twice", setting->name.text);
        given[option - options] = true;
        set_option(cx, op ? op : &unused, option, setting->value);
    }
    cx->b.span = before;
    if (op && kind == OP_HINT)
        check_entries(cx, op, ATTR_SPLIT, result(op, 0)->type.shape.rank, "tile");
}

void apply_grid_options(Checker *cx, Settings settings, Op *grid)
{
    attrs_copy(cx->b.kernel, grid, &cx->kernel_options);
    apply_options(cx, settings, OP_GRID, grid);
    check_entries(cx, grid, ATTR_CLUSTER, grid_rank(grid), "grid");
}
