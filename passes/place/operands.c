/* Puts tiles into shared memory in the form that their consumers need, products above all.
 *
 * An operand that is just loaded never visits registers: the load becomes a copy, and a transposition on the way costs
 * nothing. Anything else is computed in registers and written. */
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/place/place.h"

Need plain_need(Shape shape)
{
    Need need = {.inner = EITHER_AXIS};
    for (int axis = 0; axis < shape.rank; axis++)
        need.run[axis] = shape.dim[axis];
    return need;
}

static bool swaps_last_axes(const Op *permute)
{
    IntList axes = attr_list(permute, ATTR_AXES);
    for (int i = 0; i < axes.count - 2; i++) {
        if (axes.items[i] != i)
            return false;
    }
    return axes.count >= 2 && axes.items[axes.count - 1] == axes.count - 2;
}

static int swap_axis(int axis, int rank)
{
    return axis < rank - 2 || axis == EITHER_AXIS ? axis : 2 * rank - 3 - axis;
}

Type type_for_need(const Placer *placer, const Value *value, Need need)
{
    Shape shape = value->type.shape;
    int inner = need.inner == EITHER_AXIS ? shape.rank - 1 : need.inner;
    const Op *load = plain_load(value);
    if (load && need.inner == EITHER_AXIS) {
        Access access = access_of(load);
        inner = most(access_contiguity(placer->facts, &access).axis, shape.rank - 2);
    }
    return shared_type(value->type.elem, shape, inner, need.run[inner]);
}

static Value *transposed_in_shared(Placer *placer, Op *permute, Need need)
{
    int rank = result(permute, 0)->type.shape.rank;
    Need swapped = {.inner = swap_axis(need.inner, rank)};
    for (int axis = 0; axis < rank; axis++)
        swapped.run[axis] = need.run[swap_axis(axis, rank)];
    Value *source = to_shared(placer, operand(permute, 0), swapped);

    Type type = source->type;
    type.shape = result(permute, 0)->type.shape;
    type.shared.inner = swap_axis(type.shared.inner, rank);
    Builder b = builder_after(placer->cx->kernel, permute);
    Value *view = build_value(&b, OP_PERMUTE, type, OPERANDS(source));
    attrs_copy(b.kernel, view->def, permute);
    return view;
}

/* The load behind a reshape that only stacks its rows, if they are to be contiguous: the two then lie alike. */
static const Op *stacked_load(const Placer *placer, const Value *value, Need need)
{
    const Op *load = defined_by(value, OP_RESHAPE) ? plain_load(operand(value->def, 0)) : NULL;
    if (!load)
        return NULL;
    Access access = access_of(load);
    Shape shape = value->type.shape;
    int last = access.shape.rank - 1;
    bool keeps_rows =
        access.shape.dim[last] == shape.dim[shape.rank - 1] && access_contiguity(placer->facts, &access).axis == last;
    return keeps_rows && (need.inner == EITHER_AXIS || need.inner == shape.rank - 1) ? load : NULL;
}

static Value *stacked_in_shared(Placer *placer, Op *reshape, Need need)
{
    Type type = result(reshape, 0)->type;
    Need rows = {.inner = operand(reshape, 0)->type.shape.rank - 1};
    rows.run[rows.inner] = need.run[type.shape.rank - 1];
    Value *source = to_shared(placer, operand(reshape, 0), rows);
    Builder b = builder_after(placer->cx->kernel, reshape);
    return build_value(&b, OP_RESHAPE, shared_type(type.elem, type.shape, type.shape.rank - 1, rows.run[rows.inner]),
                       OPERANDS(source));
}

Value *to_shared(Placer *placer, Value *value, Need need)
{
    if (defined_by(value, OP_HINT) && !is_lent(operand(value->def, 0)))
        return to_shared(placer, operand(value->def, 0), need);
    Value *slot = lent_slot(placer, value, need);
    if (slot)
        return slot;
    if (defined_by(value, OP_PERMUTE) && swaps_last_axes(value->def))
        return transposed_in_shared(placer, value->def, need);

    if (stacked_load(placer, value, need))
        return stacked_in_shared(placer, value->def, need);

    Type type = type_for_need(placer, value, need);
    Value *earlier = value_map_find(&placer->placed, value);
    if (earlier && type_equal(earlier->type, type))
        return earlier;

    Kernel *kernel = placer->cx->kernel;
    Builder b = value->def ? builder_after(kernel, value->def) : builder_at_start(kernel, value->block);
    Value *buffer = build_value(&b, OP_BUFFER, type, NULL, 0);
    Op *load = plain_load(value);
    bool stale = load && (earlier || !has_one_use(value)) && tensor_changes(load, operand(load, 0));
    if (!load || stale || !copy_load(placer, &b, load, buffer))
        build_op(&b, OP_WRITE, OPERANDS(buffer, value));
    value_map_set(&placer->placed, value, buffer);
    return buffer;
}

/* Tensor Cores take operand a from registers, which is where a computed one already is; unless several warps need each
 * of its rows, and would all have to compute them. */
static bool better_in_registers(const Op *mma, const Value *a)
{
    while (defined_by(a, OP_HINT)) {
        if (attr_has(a->def, ATTR_PLACE))
            return attr_int(a->def, ATTR_PLACE, 0) == PLACE_REGISTERS;
        a = operand(a->def, 0);
    }
    bool invariant = op_parent(mma) != value_block(a)->owner;
    IntList split = attr_list(mma, ATTR_SPLIT);
    return !invariant && split.items[split.count - 1] == 1 && !is_merely_loaded(a) && !defined_by(a, OP_PERMUTE) &&
           !is_lent(a);
}

void place_operands(Placer *placer, Op *mma)
{
    Unit unit = unit_of(mma);
    for (int which = 0; which < 2; which++) {
        Value *value = operand(mma, which);
        if (value->type.kind == TYPE_SHARED || (which == 0 && unit != UNIT_FMA && better_in_registers(mma, value)))
            continue;
        Shape shape = value->type.shape;
        Need need = plain_need(shape);
        if (unit != UNIT_FMA && elem_bytes(value->type.elem) != 2)
            need.inner = shape.rank - 1 - which; /* only 16-bit fragments can be read transposed */
        if (unit == UNIT_WGMMA) {
            need.run[which] = which
                                  ? wgmma_columns(shape.dim[1] / attr_list(mma, ATTR_SPLIT).items[1], value->type.elem)
                                  : WARPGROUP_WARPS * FRAGMENT_M;
        }
        use_set(&mma->operands[which], to_shared(placer, value, need));
    }
}
