/* Pointers, and how they become subscripts again.
 *
 * A pointer is an array and the offsets that were added to it. cuTile writes `x.slice(d, start, stop)` as the offset
 * start × stride[d], and `gather(x, (i, j))` as i × stride[0] + j × stride[1]. Just those forms are read back as
 * origins and subscripts, and `simplify` then finds the boxes among them. No other sum is: in `i × stride[0] + k`, k
 * may well run past the end of a row. Such an offset makes its array flat, which is always right. */
#include "frontend/tileir/translator.h"

enum { ADDRESS_BITS = 52, MAX_CONVERSIONS = 8 };

Pointer pointer_plus(Translator *t, Pointer pointer, Value *elements)
{
    Offset *offset = NEW(t->arena, Offset);
    *offset = (Offset){pointer.offset, elements, elements};
    if (pointer.offset)
        offset->sum = build_binary(&t->b, OP_ADD, pointer.offset->sum, elements);
    return (Pointer){pointer.array, offset};
}

Value *total_offset(Translator *t, Pointer pointer)
{
    return pointer.offset ? pointer.offset->sum : build_i64(&t->b, 0);
}

void make_flat(Translator *t, Array *array)
{
    if (array->argument->kind == ARGUMENT_LIST)
        unsupported(t, "the raw memory of a list's item, or a list or an item that a loop or a branch chooses");
    t->found_more |= !array->is_flat;
    array->is_flat = true;
}

/* Addresses count elements. Arrays lie far apart in them, so an address is in range in one at most, and 0 in none. */
Value *array_address(Translator *t, const Array *array)
{
    return build_i64(&t->b, (array - t->arrays.items + 1) << ADDRESS_BITS);
}

Value *address_of(Translator *t, Pointer pointer)
{
    Value *offset = total_offset(t, pointer);
    if (!pointer.array)
        return offset;
    make_flat(t, pointer.array);
    if (t->failed)
        return offset;
    t->found_more |= !pointer.array->escapes;
    pointer.array->escapes = true;
    return build_binary(&t->b, OP_ADD, offset, array_address(t, pointer.array));
}

void translate_offset(Translator *t, const Instruction *instruction)
{
    const DecodedValue *from = instruction->operands.items[0], *made = instruction->results.items[0];
    Pointer pointer = pointer_of(t, from);
    Value *elements = build_convert(&t->b, integer_of(t, instruction->operands.items[1], true), ELEM_I64);
    if (from->type != made->type)
        invalid(t, "changes a type");
    t->bindings[made->id].pointer = pointer_plus(t, pointer, elements);
}

/* This makes the items of lists. cuTile also gives a null pointer to a variable that one path leaves undefined. */
void translate_int_to_ptr(Translator *t, const Instruction *instruction)
{
    const DecodedValue *made = instruction->results.items[0];
    const Value *address = tile_of(t, instruction->operands.items[0], CLASS_INTEGER);
    pointer_of(t, made);
    t->bindings[made->id].pointer.array = list_item_at(t, address);
    if (!t->bindings[made->id].pointer.array && !is_constant(address, 0))
        unsupported(t, "a pointer that is made of a number, and so belongs to no known array");
}

/* Sizes are never negative, and each fits its parameter's type, so these conversions keep them. */
static const Value *before_conversions(const Value *value)
{
    for (int i = 0; i < MAX_CONVERSIONS && defined_by(value, OP_CONVERT); i++) {
        if (!elem_is(operand(value->def, 0)->type.elem, CLASS_INTEGER) || elem_bytes(value->type.elem) < 4)
            break;
        value = operand(value->def, 0);
    }
    return value;
}

bool is_same_size(const Value *value, const Value *size)
{
    uint64_t bits = 0;
    value = before_conversions(value);
    return type_is_scalar(value->type) && (constant_bits(size, &bits) ? is_constant(value, bits) : value == size);
}

bool is_array_size(const Translator *t, const Value *value)
{
    const Op *op = before_conversions(value)->def;
    FOR_EACH (optional, &t->optional_parameters) {
        if (*optional == op)
            return true;
    }
    bool is_placeholder = op && op->kind == OP_SCALAR && op_parent(op);
    return is_placeholder || (op && (op->kind == OP_EXTENT || op->kind == OP_ITEM_EXTENT || op->kind == OP_CONST));
}

/* The x of `x * stride`, or null. */
static Value *times_stride(const Array *array, const Value *term, int axis)
{
    const Op *product = defined_by(term, OP_MUL);
    return product && is_same_size(operand(product, 1), array->strides[axis]) ? operand(product, 0) : NULL;
}

/* Two constant strides may be equal, but then one is that of an axis of length 1, whose origin is 0. */
static int sliced_axis(const Array *array, const Value *step)
{
    int found = -1, lone = -1;
    for (int axis = 0; axis < array->argument->rank && type_is_scalar(step->type); axis++) {
        if (!times_stride(array, step, axis))
            continue;
        if (array->argument->shape[axis] == 1)
            lone = axis;
        else if (found >= 0)
            return -1;
        else
            found = axis;
    }
    return found >= 0 ? found : lone;
}

bool find_origins(Translator *t, const Array *array, const Offset *offset, Value **origins)
{
    for (; offset; offset = offset->earlier) {
        const Value *step = offset->step;
        if (defined_by(step, OP_CONVERT) && operand(step->def, 0)->type.elem == ELEM_I32)
            step = operand(step->def, 0); /* cuTile 1.6 multiplies in 32 bits */
        int axis = sliced_axis(array, step);
        if (axis < 0)
            return false;
        Value *start = build_convert(&t->b, operand(step->def, 0), ELEM_I64);
        origins[axis] = origins[axis] ? build_binary(&t->b, OP_ADD, origins[axis], start) : start;
    }
    return true;
}

bool find_subscripts(const Array *array, const Value *sum, Value **subscripts)
{
    for (int axis = array->argument->rank - 1; axis >= 0; axis--) {
        if (axis > 0 && !defined_by(sum, OP_ADD))
            return false;
        subscripts[axis] = times_stride(array, axis > 0 ? operand(sum->def, 1) : sum, axis);
        if (!subscripts[axis])
            return false;
        sum = operand(sum->def, 0);
    }
    return true;
}

/* A slice that leaves its array is undefined in cuTile, and is cut short here. */
Value *build_array_view(Translator *t, const Array *array, Value *const *origins, Value *const *extents)
{
    Builder *b = &t->b;
    int rank = array->argument->rank;
    Value *operands[1 + 2 * MAX_RANK] = {array->tensor}, **next = operands + 1, *zero = build_i64(b, 0);
    bool is_whole = !array->index;
    if (array->index) {
        *next++ = zero;
        *next++ = tensor_extent(array->tensor, 0);
    }
    for (int axis = 0; axis < rank; axis++) {
        Value *origin = zero, *room = array->extents[axis];
        if (origins[axis]) {
            origin = build_binary(b, OP_MIN, build_binary(b, OP_MAX, origins[axis], zero), room);
            room = build_binary(b, OP_SUB, room, origin);
        }
        if (extents[axis] && (origins[axis] || !is_same_size(extents[axis], room)))
            room = build_binary(b, OP_MIN, build_binary(b, OP_MAX, extents[axis], zero), room);
        *next++ = origin;
        *next++ = room;
        is_whole &= room == array->extents[axis];
    }
    return is_whole ? array->tensor : build_value(b, OP_VIEW, array->tensor->type, operands, (int)(next - operands));
}
