/* What decoded values stand for, and the checks that each is used as its type allows. */
#include "frontend/tileir/translator.h"

#include <inttypes.h>

void unsupported(Translator *t, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!t->failed)
        report_error(t->diagnostics, t->b.span, "tilec does not support %s",
                     arena_vformat(t->arena, format, arguments));
    va_end(arguments);
    t->failed = true;
}

void invalid(Translator *t, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!t->failed)
        report_error(t->diagnostics, t->b.span, "the bytecode is invalid: '%s' %s",
                     t->instruction ? t->instruction->info->name : t->function->name,
                     arena_vformat(t->arena, format, arguments));
    va_end(arguments);
    t->failed = true;
}

bool expect_counts(Translator *t, int operands, int results)
{
    const Instruction *instruction = t->instruction;
    if (instruction->operands.count != operands || instruction->results.count != results)
        invalid(t, "has the wrong number of operands or results");
    return !t->failed;
}

Elem elem_of(Translator *t, const DecodedType *number)
{
    if (number->format->elem != NO_ELEM)
        return (Elem)number->format->elem;
    unsupported(t, "the type %s", number->format->name);
    return ELEM_I8;
}

Shape shape_from(Translator *t, Numbers extents)
{
    Shape shape = {0};
    if (extents.count > MAX_RANK)
        unsupported(t, "tiles of %d axes: the limit is %d", extents.count, MAX_RANK);
    for (int64_t elements = 1; !t->failed && shape.rank < extents.count; shape.rank++) {
        int64_t extent = extents.items[shape.rank];
        if (extent < 1)
            invalid(t, "has a tile with an extent of %" PRId64, extent);
        else if (extent > MAX_TILE_ELEMENTS || (elements *= extent) > MAX_TILE_ELEMENTS)
            unsupported(t, "tiles of more than %d elements", MAX_TILE_ELEMENTS);
        shape.dim[shape.rank] = t->failed ? 1 : (int)extent;
    }
    return shape;
}

Type tile_type(Translator *t, const DecodedType *type)
{
    if (type->tag != TAG_TILE) {
        invalid(t, "has something else in place of a tile");
        return type_scalar(ELEM_I32);
    }
    return type_tile(type->inner->format ? elem_of(t, type->inner) : ELEM_I64, held_shape(shape_from(t, type->shape)));
}

Value *tile_of(Translator *t, const DecodedValue *value, int classes)
{
    Value *tile = t->bindings[value->id].value;
    if (tile && elem_is(tile->type.elem, classes))
        return tile;
    invalid(t, "has an operand of the wrong type");
    return build_const(&t->b, classes & CLASS_SIGNED ? ELEM_I32 : classes & CLASS_FLOAT ? ELEM_F32 : ELEM_BOOL, 0);
}

Value *whole_tile_of(Translator *t, const DecodedValue *value)
{
    return build_broadcast(&t->b, tile_of(t, value, CLASS_ANY), tile_type(t, value->type).shape);
}

Value *integer_of(Translator *t, const DecodedValue *value, bool is_signed)
{
    Value *x = tile_of(t, value, CLASS_BITS);
    if (x->type.elem != ELEM_BOOL)
        return build_convert(&t->b, x, with_sign(x->type.elem, is_signed));
    return is_signed ? build_unary(&t->b, OP_NEG, build_convert(&t->b, x, ELEM_I8)) : build_convert(&t->b, x, ELEM_U8);
}

Value *index_from(Translator *t, const DecodedValue *value)
{
    if (value->type->shape.count)
        invalid(t, "has a tile in place of a scalar");
    return build_convert(&t->b, integer_of(t, value, true), ELEM_I64);
}

Pointer pointer_of(Translator *t, const DecodedValue *value)
{
    if (!is_tile_of(value->type, TAG_POINTER))
        invalid(t, "has something else in place of a pointer");
    return t->bindings[value->id].pointer;
}

void bind_tile(Translator *t, const DecodedValue *decoded, Value *value)
{
    Builder *b = &t->b;
    Type type = tile_type(t, decoded->type);
    if (elem_is(value->type.elem, CLASS_INTEGER) && type.elem == ELEM_BOOL)
        value = build_convert(b, build_binary(b, OP_AND, value, build_const(b, value->type.elem, 1)), ELEM_BOOL);
    value = build_convert(b, value, with_sign(value->type.elem, true));
    if (t->failed || is_tile_of(decoded->type, TAG_POINTER) || value->type.elem != type.elem ||
        !(type_is_scalar(value->type) || shape_equal(value->type.shape, type.shape)))
        invalid(t, "has a result of the wrong type");
    t->bindings[decoded->id] = (Binding){.value = value};
}

void bind_result(Translator *t, Value *value)
{
    bind_tile(t, t->instruction->results.items[0], value);
}

Value *pack_binding(Translator *t, const DecodedType *type, Binding binding)
{
    if (type->tag == TAG_TOKEN)
        return NULL;
    if (type->tag != TAG_TILE || binding.row)
        unsupported(t, "a view that a loop or a branch carries");
    Type carried = tile_type(t, type);
    Value *value = is_tile_of(type, TAG_POINTER) ? address_of(t, binding.pointer) : binding.value;
    return build_broadcast(&t->b, value ? value : build_const(&t->b, carried.elem, 0), carried.shape);
}

Binding unpack_binding(Translator *t, const DecodedType *type, Value *value)
{
    return is_tile_of(type, TAG_POINTER) ? (Binding){.pointer = pointer_plus(t, (Pointer){0}, value)}
                                         : (Binding){.value = value};
}
