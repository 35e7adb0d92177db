/* Tensors, views and accesses. Every access goes in two steps: find where each element of the tile lies, or that it
 * lies outside; then move the elements that are inside and not masked off, in row-major order. */
#include "ir/interpret/interpreter.h"

#include "ir/core/access.h"
#include "ir/core/scalar.h"

#include <inttypes.h>
#include <string.h>

static Array *tensor_of(const Interpreter *in, const Value *value)
{
    return &in->tensors[in->slots[value->id].tensor];
}

static Cell read_element(const char *data, int64_t position, Elem elem)
{
    Cell bits = 0;
    switch (elem_bytes(elem)) {
    case 1: bits = ((const uint8_t *)data)[position]; break;
    case 2: bits = ((const uint16_t *)data)[position]; break;
    case 4: bits = ((const uint32_t *)data)[position]; break;
    default: bits = ((const uint64_t *)data)[position]; break;
    }
    return elem == ELEM_BOOL ? bits != 0 : scalar_wrap(elem, bits);
}

static void write_element(char *data, int64_t position, Elem elem, Cell bits)
{
    switch (elem_bytes(elem)) {
    case 1: ((uint8_t *)data)[position] = (uint8_t)bits; break;
    case 2: ((uint16_t *)data)[position] = (uint16_t)bits; break;
    case 4: ((uint32_t *)data)[position] = (uint32_t)bits; break;
    default: ((uint64_t *)data)[position] = bits; break;
    }
}

bool run_tensor(Interpreter *in, const Op *op)
{
    HostArgument *given = &in->call->arguments[attr_int(op, ATTR_INDEX, 0)];
    Array *tensor = tensor_of(in, result(op, 0));
    tensor->data = given->data;
    tensor->list = attr_has(op, ATTR_LIST) ? given : NULL;
    for (int axis = 0; axis < op->operand_count; axis++) {
        int64_t wanted = i64_of(in, operand(op, axis));
        if (in->signature_only) {
            given->shape[axis] = wanted;
        } else if (!tensor->list && (wanted != given->shape[axis] || wanted < 0)) {
            report_error(
                in->diagnostics, op->span, "axis %d of `%s` has extent %" PRId64 ", but the kernel needs %" PRId64 "%s",
                axis, attr_string(op, ATTR_NAME), given->shape[axis], wanted, wanted < 0 ? ", which is negative" : "");
            return false;
        }
        tensor->extent[axis] = wanted;
        tensor->stride[axis] = given->stride[axis];
    }
    return true;
}

/* Lays a scratch tensor out in row-major order, and gives its number of elements, which saturates. */
static bool shape_scratch(Interpreter *in, const Op *op, Array *tensor, int64_t *count)
{
    *count = 1;
    for (int axis = tensor_rank(op) - 1; axis >= 0; axis--) {
        int64_t extent = i64_of(in, operand(op, axis));
        if (extent < 0) {
            report_error(in->diagnostics, op->span, "axis %d of this scratch tensor has the negative extent %" PRId64,
                         axis, extent);
            return false;
        }
        tensor->extent[axis] = extent;
        tensor->stride[axis] = *count;
        if (__builtin_mul_overflow(*count, extent, count))
            *count = INT64_MAX;
    }
    return true;
}

bool run_scratch(Interpreter *in, const Op *op)
{
    Elem elem = result(op, 0)->type.elem;
    Array *tensor = tensor_of(in, result(op, 0));
    int64_t count = 0;
    if (!shape_scratch(in, op, tensor, &count) || !spend_work(in, op, count))
        return false;
    tensor->data = allocate_zeroed(in, op->span, (size_t)count, (size_t)elem_bytes(elem), "this scratch tensor");
    if (!tensor->data)
        return false;
    PUSH(in->arena, &in->scratches, tensor->data);

    if (op->operand_count == tensor_rank(op)) {
        memset(tensor->data, POISON, (size_t)count * (size_t)elem_bytes(elem));
        return true;
    }
    Cell fill = *cells(in, operand(op, tensor_rank(op)));
    for (int64_t i = 0; fill && i < count; i++)
        write_element(tensor->data, i, elem, fill);
    return true;
}

/* The strides of a tensor without elements may be anything, so positions wrap. Those that are used never do. */
static int64_t moved(int64_t position, int64_t index, int64_t stride)
{
    return (int64_t)((uint64_t)position + (uint64_t)index * (uint64_t)stride);
}

/* No verifier can prove that a view lies within its root. One that does not is empty. */
void run_view(Interpreter *in, const Op *op)
{
    Array *view = tensor_of(in, result(op, 0));
    *view = *tensor_of(in, operand(op, 0));
    for (int axis = 0; axis < result(op, 0)->type.shape.rank; axis++) {
        int64_t origin = i64_of(in, operand(op, 1 + 2 * axis));
        int64_t extent = i64_of(in, operand(op, 2 + 2 * axis));
        bool within =
            origin >= 0 && extent >= 0 && origin <= view->extent[axis] && extent <= view->extent[axis] - origin;
        view->extent[axis] = within ? extent : 0;
        view->origin[axis] = origin;
        view->start = moved(view->start, origin, view->stride[axis]);
    }
}

void run_item(Interpreter *in, const Op *op)
{
    const HostArgument *list = tensor_of(in, operand(op, 0))->list;
    int64_t item = i64_of(in, operand(op, 1)), axis = attr_int(op, ATTR_AXIS, 1) - 1;
    Cell sum = 0;
    for (int64_t i = op->kind == OP_ITEM_START ? 0 : item; i >= 0 && i < list->item_count; i++) {
        if (op->kind == OP_ITEM_START ? i >= item : i > item)
            break;
        sum += (Cell)list->items[i].shape[axis];
    }
    *cells(in, result(op, 0)) = sum;
}

/* The part of a view of a list that lies in one item. */
static Array item_of(Array view, int rank, Cell index)
{
    Array array = {0};
    if (index >= (Cell)view.extent[0] || view.origin[0] + (int64_t)index >= view.list->item_count)
        return array;
    const HostArgument *item = &view.list->items[view.origin[0] + (int64_t)index];
    array = (Array){.data = item->data, .extent = {view.extent[0]}};
    for (int axis = 1; axis < rank; axis++) {
        int64_t left = view.extent[axis] ? item->shape[axis - 1] - view.origin[axis] : 0;
        array.extent[axis] = left < 0 ? 0 : left < view.extent[axis] ? left : view.extent[axis];
        array.stride[axis] = item->stride[axis - 1];
        array.start = moved(array.start, view.origin[axis], array.stride[axis]);
    }
    return array;
}

static int64_t step_along(const Array *array, int axis, int64_t position, Cell index)
{
    bool inside = position != OUTSIDE && index < (Cell)array->extent[axis];
    return inside ? moved(position, (int64_t)index, array->stride[axis]) : OUTSIDE;
}

/* Goes through the source's axes. Each turns the positions so far into `length` times as many, in place and so from
 * the back; but later gathers only move the positions that the first one made. */
static void find_positions(const Interpreter *in, const Access *access, const Array *array, int64_t *positions)
{
    int count = 1;
    bool gathered = false;
    positions[0] = array->start;
    for (int axis = 0; axis < access->rank; axis++) {
        const Cell *index = cells(in, access->index[axis]);
        Cell step = (Cell)access->step[axis];
        bool gathers = access->box[axis] == BOX_GATHER;
        int length = gathers ? cell_count(in, access->index[axis]) : access->box[axis] ? access->box[axis] : 1;
        if (gathers && gathered) {
            for (int i = 0; i < count; i++)
                positions[i] = step_along(array, axis, positions[i], index[i % length]);
            continue;
        }
        for (int i = count - 1; i >= 0; i--) {
            for (int j = length - 1; j >= 0; j--)
                positions[i * length + j] =
                    step_along(array, axis, positions[i], gathers ? index[j] : *index + (Cell)j * step);
        }
        count *= length;
        gathered |= gathers;
    }
}

static Array array_of(const Interpreter *in, const Op *op)
{
    const Value *source = operand(op, 0);
    if (tensor_is_list(source))
        return item_of(*tensor_of(in, source), source->type.shape.rank, *cells(in, operand(op, 1)));
    if (source->type.kind == TYPE_TENSOR)
        return *tensor_of(in, source);
    Array array = {.data = source->type.kind == TYPE_SHARED ? array_data(in, op) : (char *)cells(in, source)};
    for (int axis = 0; axis < source->type.shape.rank; axis++)
        array.extent[axis] = source->type.shape.dim[axis];
    row_major_strides(source->type.shape, array.stride);
    return array;
}

static Cell updated(const Op *op, Elem elem, Cell old, Cell value, Cell expected)
{
    Update update = (Update)attr_int(op, ATTR_UPDATE, UPDATE_ADD);
    static const OpKind arithmetic[] = {[UPDATE_ADD] = OP_ADD, [UPDATE_MIN] = OP_MIN, [UPDATE_MAX] = OP_MAX,
                                        [UPDATE_AND] = OP_AND, [UPDATE_OR] = OP_OR,   [UPDATE_XOR] = OP_XOR};
    if (update == UPDATE_XCHG || update == UPDATE_STORE || update == UPDATE_CAS)
        return update != UPDATE_CAS || old == expected ? value : old;
    if (update == UPDATE_ADD && elem == ELEM_F32 && op->kind == OP_ATOMIC) {
        Cell terms[] = {scalar_flush(elem, old), scalar_flush(elem, value)};
        return scalar_flush(elem, scalar_evaluate(OP_ADD, elem, elem, terms));
    }
    return scalar_evaluate(arithmetic[update], elem, elem, (Cell[]){old, value});
}

static void read_elements(Interpreter *in, const Op *op, const Access *access, const char *data,
                          const int64_t *positions)
{
    Elem stored = op->kind == OP_EXTRACT ? ELEM_U64 : access->source->type.elem;
    Cell *out = cells(in, result(op, 0));
    for (int i = 0, count = cell_count(in, result(op, 0)); i < count; i++)
        out[i] = positions[i] == OUTSIDE ? cell_at(in, access->value, i) : read_element(data, positions[i], stored);
}

static void write_elements(Interpreter *in, const Access *access, char *data, const int64_t *positions)
{
    for (int i = 0, count = shape_elements(access->shape); i < count; i++) {
        if (positions[i] != OUTSIDE)
            write_element(data, positions[i], access->source->type.elem, cell_at(in, access->value, i));
    }
}

static void update_elements(Interpreter *in, const Op *op, const Access *access, char *data, const int64_t *positions)
{
    Update update = (Update)attr_int(op, ATTR_UPDATE, UPDATE_ADD);
    Elem elem = access->source->type.elem;
    Cell *old = cells(in, result(op, 0));
    for (int i = 0, count = cell_count(in, result(op, 0)); i < count; i++) {
        old[i] = 0;
        if (positions[i] == OUTSIDE)
            continue;
        Cell expected = access->expected ? cell_at(in, access->expected, i) : 0;
        old[i] = update == UPDATE_STORE ? 0 : read_element(data, positions[i], elem);
        write_element(data, positions[i], elem, updated(op, elem, old[i], cell_at(in, access->value, i), expected));
    }
}

bool run_access(Interpreter *in, const Op *op)
{
    Access access = access_of(op);
    Array array = array_of(in, op);
    int count = shape_elements(access.shape);
    int64_t *positions = workspace_reserve(in, op, &in->work, (size_t)count * sizeof *positions);
    if (!positions)
        return false;
    find_positions(in, &access, &array, positions);
    bool silenced = op_is(op, WRITES) && is_padding(in);
    for (int i = 0; i < count; i++)
        positions[i] = cell_at(in, access.mask, i) && !silenced ? positions[i] : OUTSIDE;
    if (access.source->type.kind == TYPE_SHARED)
        touch_array(in, op, positions, count);

    if (attr_int(op, ATTR_UPDATE, UPDATE_LOAD) != UPDATE_LOAD)
        update_elements(in, op, &access, array.data, positions);
    else if (!op->results.count)
        write_elements(in, &access, array.data, positions);
    else
        read_elements(in, op, &access, array.data, positions);
    return op->results.count || spend_work(in, op, count);
}
