/* Reads a description, with a function for each kind of line. A line adds to the last kernel, variant or launch, and
 * may only name what earlier lines have defined. */
#include "runtime/description.h"

#include "runtime/tokens.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WARPS = 32, MOST_CLUSTER_BLOCKS = 16, MOST_BOX = 256 };

typedef struct Reader {
    Tokens *tokens;
    TilecModule *module;
    TilecKernel *kernel; /* the last of each, or null */
    KernelVariant *variant;
    Launch *launch;
    int numbered[LIMIT_SLOTS]; /* the slot of %0, %1, ... */
    int numbered_count;
    int maps; /* of the launch */
} Reader;

static const struct {
    const char *name;
    int operands;
} operations[] = {
#define X(id, name, operands) {#name, operands},
    FORMULA_OPERATIONS(X)
#undef X
};

/* Returns `items` with room for one more, or unchanged after a fault. A list's capacity is a power of two. */
static void *reserve(Reader *r, void *items, int count, size_t item_bytes)
{
    if (r->tokens->failed || (count & (count - 1)))
        return items;
    void *larger = realloc(items, item_bytes * (count ? 2 * (size_t)count : 1));
    if (!larger)
        tokens_fail(r->tokens, "out of memory");
    return larger ? larger : items;
}

/* Appends an item and points to it. Null after any fault. */
#define APPEND(r, list, ...)                                                                                           \
    ((list).items = reserve(r, (list).items, (list).count, sizeof *(list).items),                                      \
     (r)->tokens->failed ? NULL : ((list).items[(list).count] = (__VA_ARGS__), &(list).items[(list).count++]))

static void check_limit(Reader *r, int count, int limit, const char *what)
{
    if (count >= limit)
        tokens_fail(r->tokens, "there are more than %d %s", limit, what);
}

static int read_int(Reader *r, const char *what, int least, int most)
{
    return (int)tokens_integer(r->tokens, what, least, most);
}

static TilecType read_type(Reader *r)
{
    for (TilecType type = TILEC_BOOL; type <= TILEC_E5M2; type++)
        if (tokens_accept(r->tokens, number_types[type].name))
            return type;
    tokens_expected(r->tokens, "a type");
    return TILEC_BOOL;
}

static int find_parameter(const TilecKernel *kernel, Word name)
{
    for (int i = 0; i < kernel->parameters.count; i++)
        if (word_is(name, kernel->parameters.items[i].name))
            return i;
    return -1;
}

/* %3 or $0: the number, if the sigil is there. Otherwise -1. */
static int accept_numbered(Reader *r, char sigil, const char *what, int count)
{
    Word word = tokens_peek(r->tokens);
    if (*word.start != sigil)
        return -1;
    tokens_skip(r->tokens, (Word){word.start, 1});
    int number = read_int(r, what, 0, count - 1);
    return r->tokens->failed ? -1 : number;
}

static int add_formula(Reader *r, Formula formula)
{
    int slot = r->kernel->parameters.count + r->variant->formulas.count;
    check_limit(r, slot, LIMIT_SLOTS, "values in a variant");
    return APPEND(r, r->variant->formulas, formula) ? slot : NO_SLOT;
}

static TilecType slot_type(const Reader *r, int slot)
{
    int parameters = r->kernel->parameters.count;
    if (slot == NO_SLOT)
        return TILEC_BOOL;
    return slot < parameters ? r->kernel->parameters.items[slot].type
                             : r->variant->formulas.items[slot - parameters].to;
}

/* value = "%" NUMBER | INTEGER | NAME */
static int read_value(Reader *r)
{
    int number = accept_numbered(r, '%', "the number of an earlier value", r->numbered_count);
    if (number >= 0)
        return r->numbered[number];
    Word word = tokens_peek(r->tokens);
    if (word.length && strchr("-0123456789", *word.start)) {
        int64_t literal = tokens_integer(r->tokens, "an i64", INT64_MIN, INT64_MAX);
        return add_formula(r, (Formula){.kind = FORMULA_CONST, .to = TILEC_I64, .bits = (uint64_t)literal});
    }
    int parameter = find_parameter(r->kernel, word);
    if (parameter < 0 || parameter_is_tensor(&r->kernel->parameters.items[parameter])) {
        tokens_expected(r->tokens, "a value");
        return NO_SLOT;
    }
    tokens_skip(r->tokens, word);
    return parameter;
}

static void check_type(Reader *r, TilecType type, TilecType wanted)
{
    if (type != wanted)
        tokens_fail(r->tokens, "a value is %s, but must be %s", number_types[type].name, number_types[wanted].name);
}

static int read_typed(Reader *r, TilecType wanted)
{
    int slot = read_value(r);
    check_type(r, slot_type(r, slot), wanted);
    return slot;
}

/* shape = "[" {value} "]" */
static int read_shape(Reader *r, int *slots)
{
    int rank = 0;
    tokens_expect(r->tokens, "[");
    while (rank < TILEC_MAX_RANK && !r->tokens->failed && !word_is(tokens_peek(r->tokens), "]"))
        slots[rank++] = read_typed(r, TILEC_I64);
    tokens_expect(r->tokens, "]");
    return rank;
}

/* tensor = "$" NUMBER | NAME */
static int read_tensor_name(Reader *r, int *rank)
{
    *rank = 0;
    int scratch = accept_numbered(r, '$', "the number of an earlier scratch tensor", r->variant->scratch.count);
    if (scratch >= 0) {
        *rank = r->variant->scratch.items[scratch].rank;
        return r->kernel->parameters.count + scratch;
    }
    Word word = tokens_peek(r->tokens);
    int parameter = find_parameter(r->kernel, word);
    if (parameter < 0 || !parameter_is_tensor(&r->kernel->parameters.items[parameter]))
        return tokens_expected(r->tokens, "a tensor");
    tokens_skip(r->tokens, word);
    *rank = r->kernel->parameters.items[parameter].rank;
    return parameter;
}

/* The tensor parameter whose `shape` line must come next, or -1. */
static int next_shaped(const Reader *r)
{
    int count = r->variant->demands.count;
    for (int i = count ? r->variant->demands.items[count - 1].parameter + 1 : 0; i < r->kernel->parameters.count; i++)
        if (parameter_is_tensor(&r->kernel->parameters.items[i]))
            return i;
    return -1;
}

static void finish_variant(Reader *r)
{
    if (r->variant && next_shaped(r) >= 0)
        tokens_fail(r->tokens, "the last variant gave no shape for '%s'",
                    r->kernel->parameters.items[next_shaped(r)].name);
    r->variant = NULL;
    r->launch = NULL;
    r->numbered_count = 0;
}

static void finish_kernel(Reader *r)
{
    if (r->kernel && !r->variant)
        tokens_fail(r->tokens, "kernel '%s' has no variant", r->kernel->name);
    finish_variant(r);
}

/* kernel NAME */
static void read_kernel(Reader *r)
{
    finish_kernel(r);
    const char *name = tokens_name(r->tokens);
    r->kernel = APPEND(r, r->module->kernels, (TilecKernel){.module = r->module, .name = name});
}

static void add_parameter(Reader *r, TilecParameter parameter)
{
    int count = r->kernel->parameters.count;
    check_limit(r, count, LIMIT_PARAMETERS, "parameters");
    if (r->variant)
        tokens_fail(r->tokens, "a parameter comes after a variant");
    if (count && r->kernel->parameters.items[count - 1].role == TILEC_EXTENT && parameter.role != TILEC_EXTENT)
        tokens_fail(r->tokens, "a parameter comes after an extent");
    if (find_parameter(r->kernel, (Word){parameter.name, (int)strlen(parameter.name)}) >= 0)
        tokens_fail(r->tokens, "'%s' is declared twice", parameter.name);
    (void)APPEND(r, r->kernel->parameters, parameter);
}

/* tensor NAME ("in" | "out" | "inout") TYPE "rank" NUMBER */
static void read_tensor(Reader *r)
{
    TilecParameter parameter = {.name = tokens_name(r->tokens), .role = TILEC_IN};
    if (tokens_accept(r->tokens, "out"))
        parameter.role = TILEC_OUT;
    else if (tokens_accept(r->tokens, "inout"))
        parameter.role = TILEC_INOUT;
    else
        tokens_expect(r->tokens, "in");
    parameter.type = read_type(r);
    tokens_expect(r->tokens, "rank");
    parameter.rank = read_int(r, "a rank", 0, TILEC_MAX_RANK);
    add_parameter(r, parameter);
}

/* scalar NAME TYPE */
static void read_scalar(Reader *r)
{
    const char *name = tokens_name(r->tokens);
    add_parameter(r, (TilecParameter){.name = name, .role = TILEC_SCALAR, .type = read_type(r)});
}

/* extent NAME */
static void read_extent(Reader *r)
{
    add_parameter(r, (TilecParameter){.name = tokens_name(r->tokens), .role = TILEC_EXTENT, .type = TILEC_I64});
}

/* variant */
static void read_variant(Reader *r)
{
    finish_variant(r);
    r->variant = APPEND(r, r->kernel->variants, (KernelVariant){0});
}

/* tuned "[" {NUMBER} "]" */
static void read_tuned(Reader *r)
{
    tokens_expect(r->tokens, "[");
    FOR_EACH (parameter, &r->kernel->parameters) {
        if (parameter->role != TILEC_EXTENT)
            continue;
        int64_t extent = tokens_integer(r->tokens, "a value for each extent", 0, INT64_MAX);
        (void)APPEND(r, r->variant->tuned, extent);
    }
    tokens_expect(r->tokens, "]");
    r->variant->tuned_shapes++;
}

static FormulaKind read_operation(Reader *r)
{
    for (size_t kind = 0; kind < sizeof operations / sizeof *operations; kind++)
        if (tokens_accept(r->tokens, operations[kind].name))
            return (FormulaKind)kind;
    tokens_expected(r->tokens, "an operation");
    return FORMULA_CONST;
}

static void read_operands(Reader *r, Formula *formula)
{
    int count = operations[formula->kind].operands;
    for (int i = 0; i < 3; i++)
        formula->operands[i] = i < count ? read_value(r) : formula->operands[0];
    formula->from = slot_type(r, formula->operands[count - 1]);
    for (int i = 0; i < count; i++)
        check_type(r, slot_type(r, formula->operands[i]),
                   formula->kind == FORMULA_SELECT && i == 0 ? TILEC_BOOL : formula->from);
    bool compares = formula->kind >= FORMULA_EQ && formula->kind <= FORMULA_LE;
    if (formula->kind != FORMULA_CONVERT)
        check_type(r, formula->to, compares ? TILEC_BOOL : formula->from);
}

/* let "%" NUMBER "=" OPERATION TYPE ({value} | BITS) */
static void read_let(Reader *r)
{
    if (accept_numbered(r, '%', "the next value's number", INT_MAX) != r->numbered_count)
        tokens_fail(r->tokens, "the next value must be %%%d", r->numbered_count);
    tokens_expect(r->tokens, "=");
    Formula formula = {.kind = read_operation(r)};
    formula.to = read_type(r);
    if (formula.kind == FORMULA_CONST)
        formula.bits = number_wrap(formula.to, tokens_hexadecimal(r->tokens));
    else if (formula.kind == FORMULA_SM_COUNT)
        check_type(r, formula.to, TILEC_I64);
    else
        read_operands(r, &formula);
    int slot = add_formula(r, formula);
    if (slot != NO_SLOT)
        r->numbered[r->numbered_count++] = slot;
}

/* choice NAME value INTEGER */
static void read_choice(Reader *r)
{
    Choice choice = {.knob = tokens_name(r->tokens)};
    choice.wanted = read_typed(r, TILEC_I64);
    choice.compiled = tokens_integer(r->tokens, "a knob's value", INT64_MIN, INT64_MAX);
    (void)APPEND(r, r->variant->choices, choice);
}

/* shape NAME shape ["contiguous" AXIS] ["aligned" BYTES] ["whole"] ["bounded"] */
static void read_demand(Reader *r)
{
    int rank = 0;
    Demand demand = {.parameter = read_tensor_name(r, &rank), .facts.contiguous = -1};
    if (demand.parameter != next_shaped(r))
        tokens_fail(r->tokens, "shapes must come once each, in the order of the parameters");
    if (read_shape(r, demand.shape) != rank)
        tokens_fail(r->tokens, "the shape must have rank %d", rank);
    for (int axis = 0; axis < rank && !r->tokens->failed; axis++)
        if (demand.shape[axis] < r->kernel->parameters.count) {
            TilecParameter *named = &r->kernel->parameters.items[demand.shape[axis]];
            named->bound = named->role == TILEC_EXTENT;
        }
    if (tokens_accept(r->tokens, "contiguous"))
        demand.facts.contiguous = read_int(r, "an axis", 0, rank - 1);
    if (tokens_accept(r->tokens, "aligned"))
        demand.facts.aligned = read_int(r, "an alignment", 1, INT_MAX);
    if (demand.facts.aligned & (demand.facts.aligned - 1))
        tokens_fail(r->tokens, "an alignment must be a power of two");
    demand.facts.whole = tokens_accept(r->tokens, "whole");
    demand.facts.bounded = tokens_accept(r->tokens, "bounded");
    (void)APPEND(r, r->variant->demands, demand);
}

/* assert value STRING STRING */
static void read_assert(Reader *r)
{
    Assertion assertion = {.holds = read_typed(r, TILEC_BOOL)};
    assertion.place = tokens_string(r->tokens);
    assertion.text = tokens_string(r->tokens);
    (void)APPEND(r, r->variant->assertions, assertion);
}

/* scratch "$" NUMBER TYPE shape ["fill" value] ["bounded"] */
static void read_scratch(Reader *r)
{
    int count = r->variant->scratch.count;
    check_limit(r, count, LIMIT_SCRATCH, "scratch tensors");
    if (accept_numbered(r, '$', "the next scratch tensor's number", INT_MAX) != count)
        tokens_fail(r->tokens, "the next scratch tensor must be $%d", count);
    Scratch scratch = {.type = read_type(r)};
    scratch.rank = read_shape(r, scratch.shape);
    scratch.fill = tokens_accept(r->tokens, "fill") ? read_typed(r, scratch.type) : NO_SLOT;
    scratch.bounded = tokens_accept(r->tokens, "bounded");
    (void)APPEND(r, r->variant->scratch, scratch);
}

/* launch STRING "blocks" value "warps" NUMBER ["cluster_size" NUMBER] ["shared_bytes" NUMBER]
 *     ["resident"] ["dependent"] */
static void read_launch(Reader *r)
{
    Launch launch = {.symbol = tokens_string(r->tokens), .index = r->module->launch_count++};
    tokens_expect(r->tokens, "blocks");
    launch.blocks = read_typed(r, TILEC_I64);
    tokens_expect(r->tokens, "warps");
    launch.warps = read_int(r, "a count of warps", 1, MOST_WARPS);
    launch.cluster =
        tokens_accept(r->tokens, "cluster_size") ? read_int(r, "a cluster's size", 1, MOST_CLUSTER_BLOCKS) : 1;
    launch.shared_bytes = tokens_accept(r->tokens, "shared_bytes") ? read_int(r, "a count of bytes", 0, INT_MAX) : 0;
    launch.resident = tokens_accept(r->tokens, "resident");
    launch.dependent = tokens_accept(r->tokens, "dependent");
    r->launch = APPEND(r, r->variant->launches, launch);
    r->maps = 0;
}

static void add_argument(Reader *r, Passed passed)
{
    check_limit(r, r->launch->arguments.count, LIMIT_ARGUMENTS, "arguments");
    (void)APPEND(r, r->launch->arguments, passed);
}

/* value value */
static void read_passed_value(Reader *r)
{
    add_argument(r, (Passed){.kind = PASS_VALUE, .source = read_value(r)});
}

/* address tensor */
static void read_address(Reader *r)
{
    int rank = 0;
    add_argument(r, (Passed){.kind = PASS_ADDRESS, .source = read_tensor_name(r, &rank)});
}

/* stride tensor AXIS */
static void read_stride(Reader *r)
{
    int rank = 0;
    Passed stride = {.kind = PASS_STRIDE, .source = read_tensor_name(r, &rank)};
    stride.axis[0] = read_int(r, "an axis", 0, rank - 1);
    add_argument(r, stride);
}

static CuMapSwizzle read_swizzle(Reader *r)
{
    static const char *const widths[] = {"0", "32", "64", "128"};
    for (CuMapSwizzle swizzle = TENSOR_MAP_SWIZZLE_NONE; swizzle <= TENSOR_MAP_SWIZZLE_128B; swizzle++)
        if (tokens_accept(r->tokens, widths[swizzle]))
            return swizzle;
    tokens_expected(r->tokens, "0, 32, 64 or 128");
    return TENSOR_MAP_SWIZZLE_NONE;
}

/* map tensor "axes" "[" AXIS {AXIS} "]" "box" "[" {NUMBER} "]" "swizzle" BYTES */
static void read_map(Reader *r)
{
    int rank = 0;
    Passed map = {.kind = PASS_MAP, .source = read_tensor_name(r, &rank)};
    check_limit(r, r->maps++, LIMIT_MAPS, "tensor maps");
    tokens_expect(r->tokens, "axes");
    tokens_expect(r->tokens, "[");
    do
        map.axis[map.rank++] = read_int(r, "an axis", 0, rank - 1);
    while (map.rank < MAP_RANK && !word_is(tokens_peek(r->tokens), "]"));
    tokens_expect(r->tokens, "]");
    tokens_expect(r->tokens, "box");
    tokens_expect(r->tokens, "[");
    for (int i = 0; i < map.rank; i++)
        map.box[i] = (uint32_t)read_int(r, "a box's extent", 1, MOST_BOX);
    tokens_expect(r->tokens, "]");
    tokens_expect(r->tokens, "swizzle");
    map.swizzle = read_swizzle(r);
    add_argument(r, map);
}

typedef enum { IN_MODULE, IN_KERNEL, IN_VARIANT, IN_LAUNCH } Depth;

static const struct {
    const char *word;
    Depth depth;
    void (*read)(Reader *r);
} rules[] = {
    {"kernel", IN_MODULE, read_kernel},   {"tensor", IN_KERNEL, read_tensor},
    {"scalar", IN_KERNEL, read_scalar},   {"extent", IN_KERNEL, read_extent},
    {"variant", IN_KERNEL, read_variant}, {"let", IN_VARIANT, read_let},
    {"choice", IN_VARIANT, read_choice},  {"shape", IN_VARIANT, read_demand},
    {"assert", IN_VARIANT, read_assert},  {"scratch", IN_VARIANT, read_scratch},
    {"launch", IN_VARIANT, read_launch},  {"value", IN_LAUNCH, read_passed_value},
    {"address", IN_LAUNCH, read_address}, {"stride", IN_LAUNCH, read_stride},
    {"map", IN_LAUNCH, read_map},         {"tuned", IN_VARIANT, read_tuned},
};

static void read_line(Reader *r)
{
    int depth = (r->kernel != NULL) + (r->variant != NULL) + (r->launch != NULL);
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        if ((int)rules[i].depth <= depth && tokens_accept(r->tokens, rules[i].word)) {
            rules[i].read(r);
            return;
        }
    }
    tokens_expected(r->tokens, "a kind of line that may stand here");
}

bool description_read(TilecModule *module, TilecError *error)
{
    module->strings = malloc(strlen(module->text) + 1);
    if (!module->strings)
        return FAIL(error, "out of memory");
    Tokens tokens = {.at = module->text, .strings = module->strings, .error = error};
    if (!tokens_seek_line(&tokens, "// tilec description "))
        return FAIL(error, "this is not PTX from tilec: it has no '// tilec description' block");
    Reader r = {.tokens = &tokens, .module = module};
    int version = read_int(&r, "a version", 1, INT_MAX);
    if (version > DESCRIPTION_VERSION)
        return FAIL(error, "the description has version %d, but this runtime reads up to version %d: use a newer one",
                    version, DESCRIPTION_VERSION);

    tokens_next_line(&tokens);
    tokens_expect(&tokens, "target");
    module->target = tokens_name(&tokens);
    while (tokens_next_line(&tokens) && !tokens_accept(&tokens, "end"))
        read_line(&r);
    if (!tokens.failed)
        finish_kernel(&r);
    return !tokens.failed;
}

static void free_variant(KernelVariant *variant)
{
    FOR_EACH (launch, &variant->launches)
        free(launch->arguments.items);
    free(variant->tuned.items);
    free(variant->formulas.items);
    free(variant->demands.items);
    free(variant->choices.items);
    free(variant->assertions.items);
    free(variant->scratch.items);
    free(variant->launches.items);
}

void description_free(TilecModule *module)
{
    FOR_EACH (kernel, &module->kernels) {
        FOR_EACH (variant, &kernel->variants)
            free_variant(variant);
        free(kernel->variants.items);
        free(kernel->parameters.items);
    }
    free(module->kernels.items);
    free(module->strings);
}
