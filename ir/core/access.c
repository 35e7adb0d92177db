#include "ir/core/access.h"

static void add_axis(Shape *shape, int extent)
{
    if (shape->rank < MAX_RANK)
        shape->dim[shape->rank] = extent;
    shape->rank++;
}

void access_derive(Access *access)
{
    access->shape = access->gather_shape = (Shape){0};
    access->gather_axis = -1;
    for (int axis = 0; axis < access->rank; axis++) {
        int box = access->box[axis];
        access->step[axis] = access->step[axis] ? access->step[axis] : 1;
        if (box == BOX_GATHER && access->gather_axis < 0) {
            access->gather_axis = access->shape.rank;
            access->gather_shape = access->index[axis]->type.shape;
            for (int i = 0; i < access->gather_shape.rank; i++)
                add_axis(&access->shape, access->gather_shape.dim[i]);
        }
        access->tile_axis[axis] = box == BOX_GATHER ? access->gather_axis : box == BOX_POINT ? -1 : access->shape.rank;
        if (box > 0)
            add_axis(&access->shape, box);
    }
}

Access access_of(const Op *op)
{
    IntList box = attr_list(op, ATTR_BOX), steps = attr_list(op, ATTR_STEPS);
    Access access = {.source = operand(op, 0), .rank = box.count};
    for (int axis = 0; axis < box.count; axis++) {
        access.index[axis] = operand(op, 1 + axis);
        access.box[axis] = box.items[axis];
        access.step[axis] = axis < steps.count ? steps.items[axis] : 1;
    }
    access.mask = operand(op, 1 + box.count);
    access.value = operand(op, 2 + box.count);
    if (attr_int(op, ATTR_UPDATE, UPDATE_ADD) == UPDATE_CAS)
        access.expected = operand(op, 3 + box.count);
    access_derive(&access);
    return access;
}

static void record_box(Kernel *kernel, Op *op, const Access *access)
{
    attr_set_list(kernel, op, ATTR_BOX, access->box, access->rank);
    attr_remove(op, ATTR_STEPS);
    for (int axis = 0; axis < access->rank; axis++) {
        if (access->step[axis] > 1)
            attr_set_list(kernel, op, ATTR_STEPS, access->step, access->rank);
    }
}

Op *build_access(Builder *b, OpKind kind, Access access)
{
    access_derive(&access);
    Op *op = build_op(b, kind, OPERANDS(access.source));
    for (int axis = 0; axis < access.rank; axis++)
        op_add_operand(b->kernel, op, access.index[axis]);
    op_add_operand(b->kernel, op, access.mask);
    op_add_operand(b->kernel, op, access.value);
    if (access.expected)
        op_add_operand(b->kernel, op, access.expected);
    record_box(b->kernel, op, &access);
    if (op_info[kind].results == 1)
        op_add_result(b->kernel, op, type_tile(access.source->type.elem, access.shape));
    return op;
}

Op *rebuild_access(Builder *b, const Op *like, Access access)
{
    access_derive(&access);
    Op *op = build_access(b, like->kind, access);
    op->span = like->span;
    op->remarks = like->remarks;
    attrs_copy(b->kernel, op, like);
    record_box(b->kernel, op, &access);
    return op;
}

Op *tensor_root(const Value *tensor)
{
    return defined_by(tensor, OP_VIEW) ? operand(tensor->def, 0)->def : tensor->def;
}

int tensor_rank(const Op *root)
{
    return result(root, 0)->type.shape.rank;
}

bool tensor_is_read_only(const Value *tensor)
{
    const Op *root = tensor_root(tensor);
    return root->kind != OP_SCRATCH && attr_int(root, ATTR_ACCESS, ACCESS_IN) == ACCESS_IN;
}

bool tensor_is_aliased(const Value *tensor)
{
    return attr_has(tensor_root(tensor), ATTR_ALIASED);
}

bool tensors_may_overlap(const Value *a, const Value *b)
{
    return tensor_root(a) == tensor_root(b) || (tensor_is_aliased(a) && tensor_is_aliased(b));
}

Strided strided_of(const Op *strided)
{
    int rank = tensor_rank(strided);
    Strided parts = {
        .offset = operand(strided, 2 * rank), operand(strided, 2 * rank + 1), operand(strided, 2 * rank + 2)};
    for (int axis = 0; axis < rank; axis++)
        parts.strides[axis] = operand(strided, rank + axis);
    return parts;
}

Value *tensor_extent(const Value *tensor, int axis)
{
    return operand(tensor->def, defined_by(tensor, OP_VIEW) ? 2 + 2 * axis : axis);
}

int axis_packing(const Op *root, int axis)
{
    return result(root, 0)->type.elem == ELEM_E2M1X2 && axis == tensor_rank(root) - 1 ? 2 : 1;
}

Value *extent_bound_by(const Op *tensor, int axis)
{
    Value *length = operand(tensor, axis);
    if (axis_packing(tensor, axis) > 1) {
        const Op *half = defined_by(length, OP_SHR);
        length = half && is_constant(operand(half, 1), 1) ? operand(half, 0) : NULL;
    }
    return length && defined_by(length, OP_EXTENT) ? length : NULL;
}

int axis_binding(const Op *op, const Value *extent)
{
    for (int axis = 0; op->kind == OP_TENSOR && axis < op->operand_count; axis++) {
        if (extent_bound_by(op, axis) == extent)
            return axis;
    }
    return -1;
}

Value *tensor_origin(const Value *tensor, int axis)
{
    if (!defined_by(tensor, OP_VIEW))
        return NULL;
    Value *origin = operand(tensor->def, 1 + 2 * axis);
    bool whole = is_constant(origin, 0) && tensor_extent(tensor, axis) == operand(tensor_root(tensor), axis);
    return whole ? NULL : origin;
}

bool atomic_works_on(Update update, Elem elem)
{
    if (update == UPDATE_LOAD || update == UPDATE_STORE)
        return elem != ELEM_E2M1 && elem != ELEM_E2M1X2;
    if (elem_is(elem, CLASS_INTEGER) || update == UPDATE_XCHG || update == UPDATE_CAS)
        return elem_bytes(elem) >= 4;
    if (update == UPDATE_MIN || update == UPDATE_MAX)
        return elem == ELEM_F32;
    return update == UPDATE_ADD && elem_is(elem, CLASS_FLOAT);
}

bool atomic_takes_ordering(Update update, Ordering ordering)
{
    if (update != UPDATE_LOAD && update != UPDATE_STORE)
        return true;
    return ordering == ORDERING_RELAXED || ordering == (update == UPDATE_LOAD ? ORDERING_ACQUIRE : ORDERING_RELEASE);
}

bool tensor_is_list(const Value *tensor)
{
    return tensor->type.kind == TYPE_TENSOR && attr_has(tensor_root(tensor), ATTR_LIST);
}

bool axis_is_ragged(const Op *root, int axis)
{
    const Op *extent = attr_has(root, ATTR_LIST) && axis > 0 ? defined_by(operand(root, axis), OP_EXTENT) : NULL;
    return extent && attr_has(extent, ATTR_LIST);
}

Value *build_item_op(Builder *b, OpKind kind, Value *list, Value *item, int axis)
{
    Value *value = build_value(b, kind, type_scalar(ELEM_I64), OPERANDS(list, item));
    attr_set(b->kernel, value->def, ATTR_AXIS, axis);
    return value;
}
