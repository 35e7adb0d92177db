#include "passes/layout/relations.h"

#include "ir/target/transfer.h"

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

static bool is_gather_index(const Op *op, int index)
{
    return op_is(op, ACCESS) && index <= attr_list(op, ATTR_BOX).count;
}

const Layout *layout_backward(Arena *arena, const Op *op, int index, const Layout *layout)
{
    Type from = operand(op, index)->type;
    if (is_gather_index(op, index)) {
        Access access = access_of(op);
        return gather_layout(arena, &access, layout);
    }
    switch (op->kind) {
    case OP_BROADCAST: return before_broadcast(arena, from.shape, layout);
    case OP_PERMUTE: return permuted(arena, op, layout, false);
    case OP_RESHAPE: return layout_reshape(arena, layout, result(op, 0)->type.shape, from.shape);
    case OP_REPACK:
    case OP_UNPACK4: return regrouped(arena, layout, result(op, 0)->type.shape, from.shape);
    case OP_MMA:
    case OP_MMA_SCALED:
    case OP_MMA_ASYNC: return index >= 2 ? layout : operand_layout(arena, layout, index, from);
    case OP_REDUCE:
    case OP_WRITE: return NULL;
    default: return layout;
    }
}

const Layout *layout_forward(Arena *arena, const Op *op, int index, const Layout *layout)
{
    Shape from = operand(op, index)->type.shape;
    if (is_gather_index(op, index))
        return shape_equal(from, access_of(op).shape) ? layout : NULL;
    switch (op->kind) {
    case OP_PERMUTE: return permuted(arena, op, layout, true);
    case OP_RESHAPE: return layout_reshape(arena, layout, from, result(op, 0)->type.shape);
    case OP_REPACK:
    case OP_UNPACK4: return regrouped(arena, layout, from, result(op, 0)->type.shape);
    case OP_REDUCE: return layout_without(arena, layout, (int)attr_int(op, ATTR_AXIS, 0));
    case OP_BROADCAST:
    case OP_MMA:
    case OP_MMA_SCALED:
    case OP_MMA_ASYNC:
    case OP_COPY:
    case OP_WRITE: return NULL;
    default: return layout;
    }
}
