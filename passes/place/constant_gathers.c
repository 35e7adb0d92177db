/* Gathers from a tile at positions that are known when compiling, as slices and joins that can stay in registers.
 *
 * The positions along an axis are worked out as a table. A table of a few consecutive runs, such as a rotation, joins
 * a slice for each. One that repeats itself further on, such as 0 2 4 ... or 1 0 3 2 ..., cuts the axis in two and
 * gathers within one period. */
#include "ir/core/layout.h"
#include "ir/core/scalar.h"
#include "passes/place/place.h"

enum { MOST_RUNS = 4, MOST_STEPS = 48, MOST_POSITIONS = 1 << 14 };

static int flat_index(Shape shape, Position position)
{
    int index = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        index = index * shape.dim[axis] + position.at[axis];
    return index;
}

static Position position_at(Shape shape, int index)
{
    Position position = {{0}};
    for (int axis = shape.rank - 1; axis >= 0; index /= shape.dim[axis--])
        position.at[axis] = index % shape.dim[axis];
    return position;
}

static Position before_rearrangement(const Op *op, Position position)
{
    Shape from = operand(op, 0)->type.shape;
    if (op->kind == OP_RESHAPE)
        return position_at(from, flat_index(result(op, 0)->type.shape, position));
    Position before = {{0}};
    IntList axes = attr_list(op, ATTR_AXES);
    for (int axis = 0; axis < from.rank; axis++) {
        int source = axes.count ? axes.items[axis] : axis;
        before.at[source] = position.at[axis] % from.dim[source];
    }
    return before;
}

/* One element of a tile of integers or bools that is made of positions and constants. */
static bool evaluate(const Value *value, Position position, int *steps, uint64_t *bits)
{
    const Op *op = value->def;
    if (constant_bits(value, bits))
        return true;
    if (!op || ++*steps > MOST_STEPS || !elem_is(value->type.elem, CLASS_BITS))
        return false;
    if (op->kind == OP_IOTA) {
        *bits = (uint64_t)position.at[0];
        return true;
    }
    if (op_is(op, REARRANGES))
        return evaluate(operand(op, 0), before_rearrangement(op, position), steps, bits);
    uint64_t operands[3] = {0};
    bool known = op_is(op, ELEMENTWISE) && !op_is(op, EXPLICIT);
    for (int i = 0; known && i < op->operand_count; i++)
        known = evaluate(operand(op, i), position, steps, &operands[i]);
    if (known)
        *bits = op_evaluate(op, operands);
    return known;
}

/* The positions that an index takes, if they lie in the tile. With `along`, it must vary on just that axis of its own.
 */
static IntList tabulate(Arena *arena, const Value *index, int along, int extent)
{
    Shape shape = index->type.shape;
    int count = along == NO_AXIS ? shape_elements(shape) : shape.dim[along];
    if (shape_elements(shape) > MOST_POSITIONS)
        return (IntList){0};
    int *table = NEW_ARRAY(arena, int, count);
    for (int i = 0; i < shape_elements(shape); i++) {
        Position position = position_at(shape, i);
        int *entry = &table[along == NO_AXIS ? i : position.at[along]];
        if (along != NO_AXIS)
            position.at[along] = 0;
        uint64_t bits = 0;
        if (!evaluate(index, position_at(shape, i), &(int){0}, &bits) || bits >= (uint64_t)extent ||
            (along != NO_AXIS && flat_index(shape, position) > 0 && *entry != (int)bits))
            return (IntList){0};
        *entry = (int)bits;
    }
    return (IntList){table, count};
}

static int run_length(IntList table, int start)
{
    int length = 1;
    while (start + length < table.count && table.items[start + length] == table.items[start] + length)
        length++;
    return length;
}

static bool has_few_runs(IntList table)
{
    int at = 0;
    for (int runs = 0; runs < MOST_RUNS && at < table.count; runs++)
        at += run_length(table, at);
    return at == table.count;
}

/* How much further on the table repeats its first `period` entries, which all lie below that; or 0. */
static int repeats_by(IntList table, int period)
{
    int stride = table.count % period ? 0 : table.items[period] - table.items[0];
    for (int i = 0; i < table.count && stride > 0; i++) {
        if (table.items[i] != table.items[i % period] + i / period * stride || table.items[i % period] >= stride)
            return 0;
    }
    return most(0, stride);
}

static Value *build_part(Builder *b, Value *x, int axis, int start, int length)
{
    Position corner = {{0}};
    Shape shape = x->type.shape;
    corner.at[axis] = start;
    shape.dim[axis] = length;
    return build_slice(b, x, corner, shape, build_const(b, x->type.elem, 0));
}

/* Null if the table has no such pattern. */
static Value *build_gather(Builder *b, Value *x, int axis, IntList table)
{
    Shape shape = x->type.shape;
    Shape cut = {4, {1, 1, 1, 1}};
    for (int i = 0; i < shape.rank; i++)
        cut.dim[i < axis ? 0 : 3] *= i == axis ? 1 : shape.dim[i];
    for (int period = 1; period < table.count && run_length(table, 0) < table.count; period++) {
        int stride = repeats_by(table, period);
        if (!stride)
            continue;
        cut.dim[1] = table.count / period;
        cut.dim[2] = stride;
        Value *periods = build_reshape(b, build_part(b, x, axis, 0, cut.dim[1] * stride), cut);
        Value *gathered = build_gather(b, periods, 2, (IntList){table.items, period});
        shape.dim[axis] = table.count;
        return gathered ? build_reshape(b, gathered, shape) : NULL;
    }
    Value *joined = NULL;
    for (int at = 0; at < table.count && has_few_runs(table); at += run_length(table, at)) {
        Value *run = build_part(b, x, axis, table.items[at], run_length(table, at));
        joined = joined ? build_join(b, joined, run, axis) : run;
    }
    return joined;
}

bool resolve_gathers(Builder *b, Arena *scratch, Access *access)
{
    int gathers = 0;
    for (int axis = 0; axis < access->rank; axis++)
        gathers += access->box[axis] == BOX_GATHER;
    if (gathers > 1 && gathers != access->gather_shape.rank)
        return false;

    Access resolved = *access;
    for (int axis = 0, along = 0; axis < access->rank; axis++) {
        if (access->box[axis] != BOX_GATHER)
            continue;
        IntList table = tabulate(scratch, access->index[axis], gathers > 1 ? along++ : NO_AXIS,
                                 access->source->type.shape.dim[axis]);
        resolved.source = table.count ? build_gather(b, resolved.source, axis, table) : NULL;
        if (!resolved.source)
            return false;
        resolved.index[axis] = build_i64(b, 0);
        resolved.box[axis] = table.count;
    }
    *access = resolved;
    return true;
}
