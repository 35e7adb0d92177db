/* Each point could have a whole tile of its own. But where the epilogue drops what lies past the end of an axis of the
 * grid, the tiles lie side by side along that axis, and scratch ends where it does. So less moves, and the loop's
 * copies may still leave out the rows that overhang, as passes/analysis/overhang.h tells. */
#include "passes/sizes/partial_sums.h"

#include "passes/analysis/overhang.h"

static bool places(const PartialSums *sums, int grid_axis)
{
    for (int axis = 0; axis < MAX_RANK; axis++) {
        if (sums->placed[axis] == grid_axis)
            return true;
    }
    return false;
}

static int placing_axis(Arena *arena, const PartialSums *sums, const Value *sum, int tile_axis)
{
    const Op *grid = sums->grid;
    for (int axis = 0; axis < grid_rank(grid); axis++) {
        Edge edge = {.index = argument(grid->regions[0], axis), .extent = operand(grid, 3 * axis + 1)};
        if (!places(sums, axis) && is_constant(operand(grid, 3 * axis), 0) && defined_by(edge.extent, OP_EXTENT) &&
            is_constant(operand(grid, 3 * axis + 2), (uint64_t)sum->type.shape.dim[tile_axis]) &&
            is_dropped_beyond(arena, sum, tile_axis, edge))
            return axis;
    }
    return -1;
}

PartialSums declare_partial_sums(Forecaster *f, Value *parts, const Value *sum)
{
    Builder *b = &f->b;
    Shape shape = sum->type.shape;
    PartialSums sums = {f->grid, .tile = sum->type};
    for (int axis = 0; axis < MAX_RANK; axis++)
        sums.placed[axis] = -1;
    Value *extents[MAX_RANK] = {parts}, *points = build_i64(b, 1);
    for (int axis = 0; axis < shape.rank; axis++) {
        int placed = sums.placed[axis] = placing_axis(f->typical.arena, &sums, sum, axis);
        extents[2 + axis] = placed < 0 ? build_i64(b, shape.dim[axis]) : operand(f->grid, 3 * placed + 1);
    }
    for (int axis = 0; axis < grid_rank(f->grid); axis++) {
        if (!places(&sums, axis))
            points = build_binary(b, OP_MUL, points, forecast_steps(f, f->grid, axis));
    }
    extents[1] = build_binary(b, OP_MAX, points, build_i64(b, 1));
    sums.scratch = build_value(b, OP_SCRATCH, type_tensor(sum->type.elem, 2 + shape.rank), extents, 2 + shape.rank);
    return sums;
}

static Value *point_number(Builder *b, const PartialSums *sums, const ValueMap *map)
{
    const Op *grid = sums->grid;
    Value *number = build_i64(b, 0);
    for (int axis = 0; axis < grid_rank(grid); axis++) {
        if (places(sums, axis))
            continue;
        Value *low = operand(grid, 3 * axis), *step = operand(grid, 3 * axis + 2);
        Value *span = build_binary(b, OP_SUB, operand(grid, 3 * axis + 1), low);
        Value *offset = build_binary(b, OP_SUB, value_map_find(map, argument(grid->regions[0], axis)), low);
        number = build_binary(b, OP_MUL, number, build_binary(b, OP_CDIV, span, step));
        number = build_binary(b, OP_ADD, number, build_binary(b, OP_DIV, offset, step));
    }
    return number;
}

Access access_partial_sums(Builder *b, const PartialSums *sums, const ValueMap *map, Value *part)
{
    Shape shape = sums->tile.shape;
    Access access = {sums->scratch, .rank = 2 + shape.rank, .index = {part, point_number(b, sums, map)}};
    access.mask = build_bool(b, true);
    access.value = build_const(b, sums->tile.elem, 0);
    for (int axis = 0; axis < shape.rank; axis++) {
        int placed = sums->placed[axis];
        access.index[2 + axis] =
            placed < 0 ? build_i64(b, 0) : value_map_find(map, argument(sums->grid->regions[0], placed));
        access.box[2 + axis] = shape.dim[axis];
    }
    return access;
}
