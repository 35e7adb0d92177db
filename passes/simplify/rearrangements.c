/* Broadcasts move towards their users, so that work is done on as few elements as it can be, and chains of
 * rearrangements collapse on the way. A tile of equal elements ends as one broadcast of a scalar, or as the scalar
 * itself where its user takes one. Nothing here applies once tiles have layouts. */
#include "passes/simplify/simplifier.h"

/* The operand of the rearrangement of this kind that gives `value`, or null. */
static Value *source_of(const Value *value, OpKind kind)
{
    return defined_by(value, kind) && all_types(value->def, type_is_tile) ? operand(value->def, 0) : NULL;
}

/* The scalar that `value` is or repeats, or null. */
static Value *repeated_scalar(Value *value)
{
    Value *source = type_is_scalar(value->type) ? value : source_of(value, OP_BROADCAST);
    return source && type_is_scalar(source->type) ? source : NULL;
}

bool take_scalar_operands(Simplifier *s, Op *op)
{
    if (s->laid_out)
        return false;
    int first = op_is(op, ACCESS) ? 1 + attr_list(op, ATTR_BOX).count : 0;
    bool keeps_shape = op_is(op, ACCESS), took = false;
    for (int i = first; i < op->operand_count; i++)
        keeps_shape |= !repeated_scalar(operand(op, i));
    for (int i = first; i < op->operand_count && keeps_shape; i++) {
        Value *scalar = repeated_scalar(operand(op, i));
        if (scalar && scalar != operand(op, i)) {
            use_set(&op->operands[i], scalar);
            took = true;
        }
    }
    return took;
}

Value *simpler_before_broadcast(Simplifier *s, Op *op)
{
    Type type = result(op, 0)->type;
    if (s->laid_out || type_is_scalar(type))
        return NULL;

    Value *sources[3] = {0};
    Shape least = {0};
    for (int i = 0; i < op->operand_count; i++) {
        Value *x = operand(op, i);
        sources[i] = type_is_scalar(x->type) ? x : source_of(x, OP_BROADCAST);
        if (!sources[i])
            return NULL;
        Shape shape = sources[i]->type.shape;
        least.rank = shape.rank ? shape.rank : least.rank;
        for (int axis = 0; axis < shape.rank; axis++)
            least.dim[axis] = shape.dim[axis] > least.dim[axis] ? shape.dim[axis] : least.dim[axis];
    }
    if (shape_equal(least, type.shape))
        return NULL;

    for (int i = 0; i < op->operand_count; i++) {
        if (!type_is_scalar(sources[i]->type))
            sources[i] = build_broadcast(&s->at, sources[i], least);
    }
    Value *small = build_value(&s->at, op->kind, type_tile(type.elem, least), sources, op->operand_count);
    attrs_copy(s->at.kernel, small->def, op);
    return small;
}

/* Whether two operations do the same to one tile each. */
static bool are_twins(const Op *a, const Op *b)
{
    bool twins = a && b && a->kind == b->kind && !a->attrs && !b->attrs && has_one_use(result(a, 0)) &&
                 has_one_use(result(b, 0)) && op_is(a, ELEMENTWISE) && !op_is(a, EXPLICIT) &&
                 !type_is_scalar(operand(a, 0)->type) && type_equal(operand(a, 0)->type, operand(b, 0)->type);
    for (int i = 1; twins && i < a->operand_count; i++)
        twins = operand(a, i) == operand(b, i) && type_is_scalar(operand(a, i)->type);
    return twins;
}

Value *simpler_interleaving(Simplifier *s, Op *op)
{
    Type type = result(op, 0)->type;
    int axis = (int)attr_int(op, ATTR_AXIS, 0);
    const Op *first = operand(op, 0)->def;
    if (s->laid_out || elem_bytes(type.elem) != 2 || type.shape.dim[axis] != 2 ||
        !are_twins(first, operand(op, 1)->def) || op_narrows(first))
        return NULL;
    Value *operands[3] = {0};
    for (int i = 0; i < first->operand_count; i++)
        operands[i] = operand(first, i);
    operands[0] = build_value(&s->at, OP_CONCAT, type_tile(operands[0]->type.elem, type.shape),
                              OPERANDS(operands[0], operand(operand(op, 1)->def, 0)));
    attrs_copy(s->at.kernel, operands[0]->def, op);
    return build_value(&s->at, first->kind, type, operands, first->operand_count);
}

/* If `from` and `to` differ only by axes of 1, changes `small`, which broadcasts to `from`, in the same way. */
static bool move_unit_axes(Shape from, Shape to, Shape *small)
{
    Shape moved = to;
    int source = 0;
    for (int axis = 0; axis < to.rank; axis++) {
        if (to.dim[axis] == 1)
            continue;
        while (source < from.rank && from.dim[source] == 1)
            source++;
        if (source == from.rank || from.dim[source] != to.dim[axis])
            return false;
        moved.dim[axis] = small->dim[source++];
    }
    *small = moved;
    return true;
}

static Value *simpler_reshape(Builder *b, Value *x, Shape shape)
{
    Value *source = source_of(x, OP_RESHAPE);
    if (source)
        return build_reshape(b, source, shape);
    source = source_of(x, OP_BROADCAST);
    if (!source)
        return NULL;
    Shape small = source->type.shape;
    return move_unit_axes(x->type.shape, shape, &small) ? build_reshape(b, source, small) : NULL;
}

static bool keeps_order(Shape from, const int *axes)
{
    for (int axis = 0, last = -1; axis < from.rank; axis++) {
        if (from.dim[axes[axis]] == 1)
            continue;
        if (axes[axis] < last)
            return false;
        last = axes[axis];
    }
    return true;
}

static Value *simpler_permute(Builder *b, Value *x, const int *axes, Shape shape)
{
    if (keeps_order(x->type.shape, axes))
        return build_reshape(b, x, shape);
    Value *source = source_of(x, OP_BROADCAST);
    if (source)
        return build_permute(b, source, axes);
    source = source_of(x, OP_PERMUTE);
    if (!source)
        return NULL;
    int both[MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        both[axis] = attr_list(x->def, ATTR_AXES).items[axes[axis]];
    return build_permute(b, source, both);
}

Value *simpler_rearrangement(Simplifier *s, Op *op)
{
    Value *x = operand(op, 0);
    Shape shape = result(op, 0)->type.shape;
    if (op->kind != OP_PERMUTE && shape_equal(x->type.shape, shape))
        return x;
    if (s->laid_out)
        return NULL;
    if (op->kind == OP_BROADCAST)
        return source_of(x, OP_BROADCAST);
    if (repeated_scalar(x))
        return repeated_scalar(x);
    if (op->kind == OP_RESHAPE)
        return simpler_reshape(&s->at, x, shape);
    return simpler_permute(&s->at, x, attr_list(op, ATTR_AXES).items, shape);
}

static bool takes_whole_tile(const Access *access)
{
    for (int axis = 0; axis < access->rank; axis++) {
        if (access->box[axis] != access->source->type.shape.dim[axis] || !is_constant(access->index[axis], 0))
            return false;
    }
    return is_constant(access->mask, true);
}

/* An atomic stays even when masked off, since it may order other accesses. */
bool simplify_access(Simplifier *s, Op *op)
{
    Access access = access_of(op);
    bool masked_off = is_constant(access.mask, false);
    if (op->kind == OP_STORE && masked_off) {
        op_erase(op);
        return true;
    }
    if (op_is(op, WRITES) || s->laid_out || !type_is_tile(result(op, 0)->type))
        return false;
    if (masked_off)
        op_replace(op, build_broadcast(&s->at, access.value, access.shape));
    else if (type_equal(access.source->type, result(op, 0)->type) && takes_whole_tile(&access))
        op_replace(op, access.source);
    else
        return false;
    return true;
}
