/* The lines of a launch, of its arguments, and of the loops around it. */
#include "runtime/description/reader.h"

#include <limits.h>

enum { MOST_WARPS = 32, MOST_CLUSTER_BLOCKS = 16, MOST_STEP = 8, MOST_BOX = 256 };

Step *add_step(Reader *r, Step step)
{
    step.formulas = r->variant->formulas.count;
    return APPEND(r, r->variant->steps, step);
}

/* launch STRING "blocks" value "warps" NUMBER ["cluster_size" NUMBER] ["shared_bytes" NUMBER]
 *     ["resident"] ["dependent"] */
void read_launch(Reader *r)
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
    if (launch.shared_bytes > r->variant->shared_bytes)
        r->variant->shared_bytes = launch.shared_bytes;
    add_step(r, (Step){.kind = STEP_LAUNCH, .index = r->variant->launches.count});
    r->launch = APPEND(r, r->variant->launches, launch);
    r->maps = 0;
}

/* The launches of a variant share their columns. */
static int column_for(Reader *r, const LaunchArgument *argument)
{
    Column wanted = {argument->kind, argument->source, argument->axis[0] - 1};
    FOR_EACH (column, &r->variant->columns)
        if (column->kind == wanted.kind && column->list == wanted.list && column->axis == wanted.axis)
            return (int)(column - r->variant->columns.items);
    (void)APPEND(r, r->variant->columns, wanted);
    return r->variant->columns.count - 1;
}

static void add_argument(Reader *r, LaunchArgument argument)
{
    bool of_list = argument.kind != ARGUMENT_VALUE && reader_is_list(r, argument.source);
    if (argument.kind == (of_list ? ARGUMENT_MAP : ARGUMENT_STARTS))
        tokens_fail(r->tokens, of_list ? "a list has no tensor map" : "only a list has starts");
    argument.column = of_list ? column_for(r, &argument) : NO_COLUMN;
    reader_limit(r, r->launch->arguments.count, LIMIT_ARGUMENTS, "arguments");
    (void)APPEND(r, r->launch->arguments, argument);
}

/* value value */
void read_value_argument(Reader *r)
{
    add_argument(r, (LaunchArgument){.kind = ARGUMENT_VALUE, .source = read_value(r)});
}

/* address tensor */
void read_address(Reader *r)
{
    int rank = 0;
    add_argument(r, (LaunchArgument){.kind = ARGUMENT_ADDRESS, .source = read_tensor_name(r, &rank)});
}

static void read_axis_argument(Reader *r, ArgumentKind kind)
{
    int rank = 0;
    LaunchArgument argument = {.kind = kind, .source = read_tensor_name(r, &rank)};
    argument.axis[0] = read_int(r, "an axis", reader_is_list(r, argument.source), rank - 1);
    add_argument(r, argument);
}

/* stride tensor AXIS */
void read_stride(Reader *r)
{
    read_axis_argument(r, ARGUMENT_STRIDE);
}

/* starts tensor AXIS */
void read_starts(Reader *r)
{
    read_axis_argument(r, ARGUMENT_STARTS);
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

static void read_steps(Reader *r, LaunchArgument *map)
{
    bool given = tokens_accept(r->tokens, "steps");
    if (given)
        tokens_expect(r->tokens, "[");
    for (int i = 0; i < map->rank; i++)
        map->step[i] = given ? (uint32_t)read_int(r, "a step", 1, i ? MOST_STEP : 1) : 1;
    if (given)
        tokens_expect(r->tokens, "]");
}

/* value "shape" shape "strides" shape. Gives the new rank. */
static int read_restriding(Reader *r, int rank, Restriding *restriding)
{
    restriding->offset = read_typed(r, TILEC_I64);
    tokens_expect(r->tokens, "shape");
    restriding->rank = read_shape(r, restriding->shape);
    tokens_expect(r->tokens, "strides");
    if (read_shape(r, restriding->strides) != restriding->rank || rank != 1)
        tokens_fail(r->tokens, "only a tensor of one axis can be given others, and each needs one stride");
    return restriding->rank;
}

/* map tensor ["from" restriding] "axes" "[" AXIS {AXIS} "]" "box" "[" {NUMBER} "]" "swizzle" BYTES ["tf32" | "ftz"]
 *     ["steps" "[" {NUMBER} "]"] ["remainder" AXIS] */
void read_map(Reader *r)
{
    int rank = 0;
    LaunchArgument map = {.kind = ARGUMENT_MAP, .source = read_tensor_name(r, &rank)};
    reader_limit(r, r->maps++, LIMIT_MAPS, "tensor maps");
    if (tokens_accept(r->tokens, "from"))
        rank = read_restriding(r, rank, &map.restriding);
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
    map.f32_type = tokens_accept(r->tokens, "tf32")  ? TENSOR_MAP_DATA_TYPE_TFLOAT32
                   : tokens_accept(r->tokens, "ftz") ? TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ
                                                     : TENSOR_MAP_DATA_TYPE_FLOAT32;
    read_steps(r, &map);
    map.remainder = tokens_accept(r->tokens, "remainder") ? read_int(r, "an axis", 0, rank - 1) : -1;
    add_argument(r, map);
}

/* Only a `let` can be assigned. */
static int read_assignable(Reader *r)
{
    if (*tokens_peek(r->tokens).start != '%')
        tokens_expected(r->tokens, "the number of an earlier value");
    return read_value(r);
}

/* repeat "%" NUMBER "until" value "by" value. While it is open, its index is the `open_repeat` around it. */
void read_repeat(Reader *r)
{
    Step repeat = {.kind = STEP_REPEAT, .index = r->open_repeat, .variable = read_assignable(r)};
    if (slot_type(r, repeat.variable) != TILEC_I64)
        tokens_fail(r->tokens, "a loop's variable must be i64");
    tokens_expect(r->tokens, "until");
    repeat.high = read_typed(r, TILEC_I64);
    tokens_expect(r->tokens, "by");
    repeat.step = read_typed(r, TILEC_I64);
    if (add_step(r, repeat))
        r->open_repeat = r->variant->steps.count;
    r->variant->repeats = true;
    r->launch = NULL;
}

/* again value {"%" NUMBER "=" value} */
void read_again(Reader *r)
{
    if (!r->open_repeat)
        tokens_fail(r->tokens, "this ends no 'repeat'");
    Step *again = add_step(r, (Step){.kind = STEP_AGAIN, .index = r->open_repeat - 1});
    if (!again)
        return;
    Step *repeat = &r->variant->steps.items[again->index];
    r->open_repeat = repeat->index;
    repeat->index = r->variant->steps.count - 1;
    again->goes_on = read_typed(r, TILEC_BOOL);
    while (!r->tokens->failed && *tokens_peek(r->tokens).start == '%') {
        Assignment assignment = {.to = read_assignable(r)};
        tokens_expect(r->tokens, "=");
        assignment.from = read_typed(r, slot_type(r, assignment.to));
        (void)APPEND(r, again->assignments, assignment);
    }
    r->launch = NULL;
}
