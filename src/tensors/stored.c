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
    if ((uint64_t)bytes == data_bytes)
        return NULL;
    return arena_format(arena, "it is %s: its shape needs %" PRId64 " bytes of elements, but it has %" PRIu64,
                        (uint64_t)bytes > data_bytes ? "cut short" : "too long", bytes, data_bytes);
}

/* A long double holds every i64, u64 and f64. */
static long double exact_value(Elem elem, uint64_t bits)
{
    if (elem_is(elem, CLASS_FLOAT | CLASS_FLOAT8))
        return scalar_to_double(elem, bits);
    return elem_is(elem, CLASS_SIGNED) ? (long double)(int64_t)bits : (long double)bits;
}

const char *stored_convert(Arena *arena, const StoredTensor *tensor, Elem elem, void *to)
{
    Elem from = tensor->elem;
    int from_bytes = elem_bytes(from), to_bytes = elem_bytes(elem);
    bool rounds = elem_is(from, CLASS_FLOAT | CLASS_FLOAT8) && elem_is(elem, CLASS_FLOAT | CLASS_FLOAT8);
    for (int64_t i = 0; i < tensor->count; i++) {
        uint64_t raw = read_unsigned(tensor->data + i * from_bytes, from_bytes, tensor->big_endian);
        uint64_t old = from == ELEM_BOOL ? raw != 0 : scalar_wrap(from, raw);
        uint64_t new = from == elem ? old : scalar_evaluate(OP_CONVERT, elem, from, &old);
        if (from != elem && !rounds && exact_value(from, old) != exact_value(elem, new))
            return arena_format(arena, "it holds %s, and element %" PRId64 " is %s, which %s cannot hold",
                                elem_info[from].name, i, scalar_string(arena, from, old), elem_info[elem].name);
        memcpy((char *)to + i * to_bytes, &new, (size_t)to_bytes);
    }
    return NULL;
}
