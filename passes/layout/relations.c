#include "passes/layout/relations.h"

#include "ir/core/mma_operands.h"
#include "ir/support/integers.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

enum { FEW_REGISTERS = 32 };

static const Layout *permuted(Arena *arena, const Op *permute, const Layout *layout, bool forward)
{
    IntList axes = attr_list(permute, ATTR_AXES);
    int to[MAX_RANK];
    for (int i = 0; i < axes.count; i++)
        to[forward ? axes.items[i] : i] = forward ? i : axes.items[i];
    return layout_rename(arena, layout, to);
}

static const Layout *before_broadcast(Arena *arena, Shape from, const Layout *layout)
{
    int to[MAX_RANK];
    for (int axis = 0; axis < from.rank; axis++)
        to[axis] = from.dim[axis] == 1 ? NO_AXIS : axis;
    return layout_rename(arena, layout, to);
}

/* For operations that change the length of the last axis by a whole ratio. */
static const Layout *regrouped(Arena *arena, const Layout *layout, Shape from, Shape to)
{
    int last = from.rank - 1;
    return to.dim[last] >= from.dim[last] ? layout_split(arena, layout, last, to.dim[last] / from.dim[last])
                                          : layout_join(arena, layout, last, from.dim[last] / to.dim[last]);
}

/* The layout on the other side of a slice, if the elements then stay in their warps, and the tile is not held many
 * times over. */
static const Layout *across_slice(Arena *arena, const Op *slice, const Layout *layout, bool forward)
{
    Movement movement = movement_of(slice);
    Type *known = forward ? &movement.from : &movement.to;
    Type *other = forward ? &movement.to : &movement.from;
    known->layout = other->layout = layout;
    for (int axis = 0; axis < other->shape.rank; axis++) {
        if (forward && other->shape.dim[axis] > known->shape.dim[axis])
            other->layout = layout_spread(arena, other->layout, axis, other->shape.dim[axis]);
        else if (other->shape.dim[axis] != known->shape.dim[axis])
            other->layout = layout_resize(arena, other->layout, axis, other->shape.dim[axis]);
    }
    int threads = WARP_LANES * layout_size(layout, LEVEL_WARP) * layout_size(layout, LEVEL_BLOCK);
    int affordable = most(most(FEW_REGISTERS, layout_size(layout, LEVEL_REGISTER)),
                          2 * divide_up(shape_elements(other->shape), threads));
    return layout_size(other->layout, LEVEL_REGISTER) <= affordable && movement_route(movement) != ROUTE_SHARED
               ? other->layout
               : NULL;
}

static bool is_gather_index(const Op *op, int index)
{
    return op_is(op, ACCESS) && index <= attr_list(op, ATTR_BOX).count;
}

const Layout *layout_backward(Arena *arena, const Op *op, int index, const Layout *layout)
{
    Type from = operand(op, index)->type;
    if (op_is(op, COLLECTS))
        return NULL;
    if (is_gather_index(op, index)) {
        Access access = access_of(op);
        return gather_layout(arena, &access, layout);
    }
    switch (op->kind) {
    case OP_SLICE: return index == 0 ? across_slice(arena, op, layout, false) : layout;
    case OP_BROADCAST: return before_broadcast(arena, from.shape, layout);
    case OP_PERMUTE: return permuted(arena, op, layout, false);
    case OP_RESHAPE: return layout_reshape(arena, layout, result(op, 0)->type.shape, from.shape);
    case OP_REPACK:
    case OP_UNPACK4: return regrouped(arena, layout, result(op, 0)->type.shape, from.shape);
    case OP_MMA:
    case OP_MMA_ASYNC:
        if (is_block_scaled(op) && index >= SCALES_OPERAND)
            return scales_layout(arena, unit_of(op), layout, index - SCALES_OPERAND, from.shape);
        if (index == POSITIONS_OPERAND)
            return positions_layout(arena, layout, operand(op, 0)->type.elem, from.shape);
        return index == 2 ? layout : operand_layout(arena, layout, index, from);
    case OP_REDUCE:
    case OP_WRITE: return NULL;
    default: return layout;
    }
}

const Layout *layout_forward(Arena *arena, const Op *op, int index, const Layout *layout)
{
    Shape from = operand(op, index)->type.shape;
    if (op_is(op, COLLECTS))
        return NULL;
    if (is_gather_index(op, index))
        return shape_equal(from, access_of(op).shape) ? layout : NULL;
    switch (op->kind) {
    case OP_SLICE: return index == 0 ? across_slice(arena, op, layout, true) : layout;
    case OP_PERMUTE: return permuted(arena, op, layout, true);
    case OP_RESHAPE: return layout_reshape(arena, layout, from, result(op, 0)->type.shape);
    case OP_REPACK:
    case OP_UNPACK4: return regrouped(arena, layout, from, result(op, 0)->type.shape);
    case OP_REDUCE: return layout_fold(arena, layout, (int)attr_int(op, ATTR_AXIS, 0), fold_top_level(op));
    case OP_BROADCAST:
    case OP_MMA:
    case OP_MMA_ASYNC:
    case OP_COPY:
    case OP_WRITE: return NULL;
    default: return layout;
    }
}
