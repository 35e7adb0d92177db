/* The type table. Types nest in one order only (number, pointer, tile or tensor view, other view, function), which
 * also bounds the recursion through a damaged table. */
#include "frontend/tileir/decoder.h"

#include <inttypes.h>

enum { MAX_TYPE_DEPTH = 4 };
enum { HAS_OPTIONAL_PART = 1 }; /* the padding of a view, or the attribute of a pointer */
enum { POINTER_MULTICAST = 2 };

static const NumberFormat formats[] = {
    {"i1", TAG_I1, 1, ELEM_BOOL},         {"i4", TAG_I4, 4, NO_ELEM},
    {"i8", TAG_I8, 8, ELEM_I8},           {"i16", TAG_I16, 16, ELEM_I16},
    {"i32", TAG_I32, 32, ELEM_I32},       {"i64", TAG_I64, 64, ELEM_I64},
    {"f16", TAG_F16, 16, ELEM_F16},       {"bf16", TAG_BF16, 16, ELEM_BF16},
    {"tf32", TAG_TF32, 19, ELEM_F32},     {"f32", TAG_F32, 32, ELEM_F32},
    {"f64", TAG_F64, 64, ELEM_F64},       {"f8E4M3FN", TAG_E4M3, 8, ELEM_E4M3},
    {"f8E5M2", TAG_E5M2, 8, ELEM_E5M2},   {"f8E8M0FNU", TAG_E8M0, 8, ELEM_E8M0},
    {"f4E2M1FN", TAG_E2M1, 4, ELEM_E2M1}, {"f8E5M3FNU", TAG_E5M3, 8, NO_ELEM},
};

/* What stands in for any type after a fault. */
static const DecodedType placeholder = {TAG_I1, .format = &formats[0]};

static const DecodedType *take_nested_type(Decoder *d, Cursor *c, int depth);

static const DecodedType *take_element(Decoder *d, Cursor *c, int depth, bool may_point)
{
    const DecodedType *element = take_nested_type(d, c, depth);
    if (!element->format && !(may_point && element->tag == TAG_POINTER))
        cursor_damaged(c, "an element is of a type that is no number");
    return element;
}

/* Of a pointer or a tensor view. */
static void decode_memory_type(Decoder *d, Cursor *c, int depth, DecodedType *type)
{
    uint64_t flags = d->minor_version >= 4 ? take_varint(c) : 0;
    type->inner = take_element(d, c, depth, false);
    if (type->tag == TAG_TENSOR_VIEW) {
        type->shape = take_numbers(c, 8);
        type->strides = take_numbers(c, 8);
    }
    if (type->shape.count != type->strides.count)
        cursor_damaged(c, "a tensor view has %d extents, but %d strides", type->shape.count, type->strides.count);
    if (flags & HAS_OPTIONAL_PART && take_index(c, POINTER_MULTICAST + 1, "kind of pointer") == POINTER_MULTICAST)
        cursor_refuse(c, "tilec does not support multicast memory");
}

/* A gather view's axes are in order, and its indices count single positions. */
static void decode_sparse_axis(Decoder *d, Cursor *c, DecodedType *type)
{
    int rank = type->shape.count;
    int64_t *axes = NEW_ARRAY(d->arena, int64_t, rank), *ones = NEW_ARRAY(d->arena, int64_t, rank);
    for (int axis = 0; axis < rank; axis++) {
        axes[axis] = axis;
        ones[axis] = 1;
    }
    type->axes = (Numbers){axes, rank};
    type->strides = (Numbers){ones, rank};
    type->sparse_axis = take_index(c, rank, "axis");
}

static void decode_tiled_view(Decoder *d, Cursor *c, int depth, DecodedType *type)
{
    uint64_t flags = take_varint(c);
    type->shape = take_numbers(c, 4);
    type->strides = type->tag == TAG_STRIDED_VIEW ? take_numbers(c, 4) : type->shape;
    type->inner = take_nested_type(d, c, depth);
    type->sparse_axis = -1;
    if (type->tag == TAG_GATHER_VIEW)
        decode_sparse_axis(d, c, type);
    else
        type->axes = take_numbers(c, 4);
    if (flags & HAS_OPTIONAL_PART)
        type->padding = (Padding)take_index(c, PADDING_NEGATIVE_INFINITY + 1, "padding");

    int rank = type->shape.count;
    if (type->inner->tag != TAG_TENSOR_VIEW || type->inner->shape.count != rank || type->strides.count != rank ||
        type->axes.count != rank)
        cursor_damaged(c, "a view is not of a tensor view of its own rank");
}

static void decode_function_type(Decoder *d, Cursor *c, int depth, DecodedType *type)
{
    for (int count = take_count(c, MAX_LIST_LENGTH, "parameters in a function"); count > 0; count--)
        PUSH(d->arena, &type->parameters, take_nested_type(d, c, depth));
    if (take_varint(c))
        cursor_refuse(c, "tilec does not support functions with results");
}

static const NumberFormat *format_with(uint64_t tag)
{
    for (int i = 0; i < LENGTH(formats); i++) {
        if (formats[i].tag == tag)
            return &formats[i];
    }
    return NULL;
}

static const DecodedType *decode_type(Decoder *d, Cursor c, int depth)
{
    uint64_t tag = take_varint(&c);
    DecodedType *type = NEW(d->arena, DecodedType);
    *type = (DecodedType){(TypeTag)(tag & 0xff), .format = format_with(tag)};
    if (tag == TAG_POINTER || tag == TAG_TENSOR_VIEW) {
        decode_memory_type(d, &c, depth, type);
    } else if (tag == TAG_TILE) {
        type->inner = take_element(d, &c, depth, true);
        type->shape = take_numbers(&c, 8);
    } else if (tag == type->tag && is_tiled_view(type)) {
        decode_tiled_view(d, &c, depth, type);
    } else if (tag == TAG_FUNCTION) {
        decode_function_type(d, &c, depth, type);
    } else if (tag != TAG_TOKEN && !type->format) {
        cursor_damaged(&c, "there is no kind of type %" PRIu64, tag);
    }
    expect_end(&c);
    return type;
}

static const DecodedType *take_nested_type(Decoder *d, Cursor *c, int depth)
{
    int index = take_index(c, d->types.count, "type");
    if (depth > MAX_TYPE_DEPTH)
        cursor_damaged(c, "types nest too deep");
    if (!d->file.failed && !d->decoded_types[index])
        d->decoded_types[index] = decode_type(d, table_entry(&d->types, index), depth + 1);
    return d->file.failed ? &placeholder : d->decoded_types[index];
}

const DecodedType *take_type(Decoder *d, Cursor *c)
{
    return take_nested_type(d, c, 0);
}
