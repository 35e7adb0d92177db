#include "src/tensors/stored.h"

#include "ir/core/scalar.h"
#include "ir/text/print.h"

#include <inttypes.h>
#include <string.h>

uint64_t read_unsigned(const unsigned char *bytes, int count, bool big_endian)
{
    uint64_t number = 0;
    for (int i = 0; i < count; i++)
        number = number << 8 | bytes[big_endian ? i : count - 1 - i];
    return number;
}

const char *stored_count(Arena *arena, StoredTensor *tensor, uint64_t data_bytes)
{
    int64_t bytes = elem_bytes(tensor->elem);
    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        empty |= tensor->shape[axis] == 0;
        if (tensor->shape[axis] && __builtin_mul_overflow(bytes, tensor->shape[axis], &bytes))
            return "its shape is impossibly large";
    }
    bytes = empty ? 0 : bytes;
    tensor->count = bytes / elem_bytes(tensor->elem);
    if (tensor->elem == ELEM_E2M1 && bytes % 2)
        return "it has an odd number of 4-bit elements";
    bytes /= tensor->elem == ELEM_E2M1 ? 2 : 1;
    if ((uint64_t)bytes == data_bytes)
        return NULL;
    return arena_format(arena, "it is %s: its shape needs %" PRId64 " bytes of elements, but it has %" PRIu64,
                        (uint64_t)bytes > data_bytes ? "cut short" : "too long", bytes, data_bytes);
}

/* A long double holds every i64, u64 and f64. */
static long double exact_value(Elem elem, uint64_t bits)
{
    if (elem_is(elem, CLASS_ANY_FLOAT))
        return scalar_to_double(elem, bits);
    return elem_is(elem, CLASS_SIGNED) ? (long double)(int64_t)bits : (long double)bits;
}

static uint64_t stored_element(const StoredTensor *tensor, int64_t i)
{
    int bytes = elem_bytes(tensor->elem);
    uint64_t raw = tensor->elem == ELEM_E2M1 ? (uint64_t)tensor->data[i / 2] >> i % 2 * 4
                                             : read_unsigned(tensor->data + i * bytes, bytes, tensor->big_endian);
    return tensor->elem == ELEM_BOOL ? raw != 0 : scalar_wrap(tensor->elem, raw);
}

/* Element i joins its neighbour along the last axis. */
static void put_half(const StoredTensor *tensor, unsigned char *pairs, int64_t i, uint64_t code)
{
    int64_t apart = tensor->fortran_order ? tensor->count / tensor->shape[tensor->rank - 1] : 1;
    unsigned char *pair = &pairs[i / apart / 2 * apart + i % apart];
    *pair = (unsigned char)(i / apart % 2 ? *pair | code << 4 : code);
}

const char *stored_convert(Arena *arena, const StoredTensor *tensor, Elem elem, void *to)
{
    bool in_pairs = elem == ELEM_E2M1X2;
    Elem from = tensor->elem;
    elem = in_pairs ? ELEM_E2M1 : elem;
    bool rounds = elem_is(from, CLASS_ANY_FLOAT) && elem_is(elem, CLASS_ANY_FLOAT);
    for (int64_t i = 0; i < tensor->count; i++) {
        uint64_t old = stored_element(tensor, i);
        uint64_t new = from == elem ? old : scalar_evaluate(OP_CONVERT, elem, from, &old);
        if (from != elem && !rounds && exact_value(from, old) != exact_value(elem, new))
            return arena_format(arena, "it holds %s, and element %" PRId64 " is %s, which %s cannot hold",
                                elem_info[from].name, i, scalar_string(arena, from, old), elem_info[elem].name);
        if (in_pairs)
            put_half(tensor, to, i, new);
        else
            memcpy((char *)to + i * elem_bytes(elem), &new, (size_t)elem_bytes(elem));
    }
    return NULL;
}
