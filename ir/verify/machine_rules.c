/* The rules of the operations that passes make. */
#include "ir/verify/rules.h"

#include "ir/core/explicit.h"
#include "ir/support/integers.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/target.h"

enum { MAX_SHARED_BYTES = 1 << 30 };

bool rule_launch(Verifier *v, const Op *op)
{
    return expect_in_body(v) && expect_scalar(v, operand(op, 0), ELEM_I64, "the number of blocks") &&
           expect_region(v, 0, 0, 0) && expect_range(v, ATTR_WARPS, 1, BLOCK_WARPS) &&
           expect_range(v, ATTR_CLUSTER_SIZE, 1, MAX_CLUSTER_BLOCKS) &&
           expect_range(v, ATTR_SHARED_BYTES, 0, MAX_SHARED_BYTES);
}

bool rule_position(Verifier *v, const Op *op)
{
    return expect_on_device(v) && expect_scalar(v, result(op, 0), ELEM_I64, "the result") && expect_attr(v, ATTR_MAX);
}

bool rule_bound(Verifier *v, const Op *op)
{
    return rule_position(v, op) && expect_i64s(v, 0, 1, "the operand");
}

bool rule_buffer(Verifier *v, const Op *op)
{
    return expect_on_device(v) && expect_kind(v, result(op, 0), KIND(SHARED) | KIND(TMEM), "the result");
}

bool rule_count(Verifier *v, const Op *op)
{
    Type bins = operand(op, 0)->type;
    Shape keys = operand(op, 1)->type.shape;
    return expect_made_by(v, operand(op, 0), OP_BUFFER) && expect_tile(v, operand(op, 1), ELEM_U32, keys, "the keys") &&
           ((keys.rank && bins.elem == ELEM_I32 && bins.shape.rank == 2 && bins.shared.inner == 1 &&
             !bins.shared.swizzle) ||
            refuse(v, "it needs a tile of keys, and plain rows of i32"));
}

bool rule_write(Verifier *v, const Op *op)
{
    Type to = operand(op, 0)->type;
    for (int axis = 0; axis < least(to.shape.rank, operand(op, 1)->type.shape.rank); axis++)
        to.shape.dim[axis] = least(to.shape.dim[axis], operand(op, 1)->type.shape.dim[axis]);
    return expect_kind(v, operand(op, 0), KIND(SHARED) | KIND(TMEM), "the destination") &&
           expect_tile(v, operand(op, 1), to.elem, to.shape, "the tile");
}

bool rule_window(Verifier *v, const Op *op)
{
    Type whole = operand(op, 0)->type;
    Shape shape = result(op, 0)->type.shape;
    IntList origin = attr_list(op, ATTR_STARTS);
    int dropped = whole.shape.rank - shape.rank;
    if (!expect_kind(v, operand(op, 0), KIND(SHARED), "the operand") ||
        !expect_range(v, ATTR_STARTS, 0, MAX_TILE_ELEMENTS))
        return false;
    bool fits =
        whole.shared.swizzle && origin.count == whole.shape.rank && dropped >= 0 && dropped <= whole.shared.inner;
    for (int axis = 0; fits && axis < origin.count; axis++)
        fits = origin.items[axis] + (axis < dropped ? 1 : shape.dim[axis - dropped]) <= whole.shape.dim[axis];
    return (fits || refuse(v, "it must be a box within a swizzled tile")) &&
           expect_type(v, result(op, 0), window_type(whole, shape), "the result");
}

bool rule_read(Verifier *v, const Op *op)
{
    return expect_kind(v, operand(op, 0), KIND(SHARED) | KIND(TMEM), "the source") &&
           expect_like(v, result(op, 0), KIND(TILE), operand(op, 0), "the result");
}

bool rule_copy(Verifier *v, const Op *op)
{
    Access access;
    return expect_on_device(v) && expect_access(v, KIND(TENSOR), 0, &access) && expect_attr(v, ATTR_VIA) &&
           expect_shaped(v, access.value, KIND(SHARED), operand(op, 0)->type.elem, access.shape, "the destination");
}

bool rule_prefetch(Verifier *v, const Op *op)
{
    (void)op;
    Access access;
    return expect_on_device(v) && expect_access(v, KIND(TENSOR), 0, &access) &&
           ((access.gather_axis < 0 && access.shape.rank && type_is_scalar(access.mask->type)) ||
            refuse(v, "it takes a box, with a scalar mask"));
}

bool rule_fence(Verifier *v, const Op *op)
{
    (void)op;
    return expect_on_device(v);
}

bool rule_lookahead(Verifier *v, const Op *op)
{
    return rule_release(v, op) && expect_scalar(v, result(op, 0), ELEM_I64, "the result");
}

bool rule_advance(Verifier *v, const Op *op)
{
    return rule_release(v, op) && expect_scalar(v, result(op, 0), ELEM_I32, "the slot");
}

bool rule_holds_several(Verifier *v, const Op *op)
{
    return rule_release(v, op) && expect_scalar(v, result(op, 0), ELEM_BOOL, "the result");
}

bool rule_commit(Verifier *v, const Op *op)
{
    return rule_release(v, op) && expect_scalar(v, operand(op, 1), ELEM_I32, "the slot");
}

bool rule_slot(Verifier *v, const Op *op)
{
    return expect_made_by(v, operand(op, 0), OP_RING) && expect_scalar(v, operand(op, 1), ELEM_I32, "the slot") &&
           expect_type(v, result(op, 0), operand(op, 0)->type, "the result");
}

bool rule_slice(Verifier *v, const Op *op)
{
    Type from = operand(op, 0)->type;
    Type to = result(op, 0)->type;
    const Value *pad = operand(op, 1);
    if (!expect_kind(v, operand(op, 0), KIND(TILE), "the operand") ||
        !expect_tile(v, result(op, 0), from.elem, to.shape, "the result") ||
        !expect_tile(v, pad, from.elem, pad->type.shape.rank ? to.shape : pad->type.shape, "the pad") ||
        !expect_attr(v, ATTR_STARTS) || !expect_range(v, ATTR_STARTS, -MAX_TILE_ELEMENTS, MAX_TILE_ELEMENTS))
        return false;
    IntList starts = attr_list(op, ATTR_STARTS);
    bool overlaps = starts.count > 0 && starts.count == from.shape.rank && starts.count == to.shape.rank;
    for (int axis = 0; overlaps && axis < starts.count; axis++)
        overlaps = starts.items[axis] < from.shape.dim[axis] && starts.items[axis] + to.shape.dim[axis] > 0;
    return overlaps || refuse(v, "`starts` must place the result so that it overlaps the operand on each axis");
}

bool rule_relayout(Verifier *v, const Op *op)
{
    const Value *from = operand(op, 0);
    const Value *to = result(op, 0);
    return expect_kind(v, from, KIND(TILE), "the operand") &&
           expect_tile(v, to, from->type.elem, to->type.shape, "the result") &&
           expect_count(v, shape_elements(to->type.shape), shape_elements(from->type.shape), "element");
}
