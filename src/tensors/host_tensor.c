#include "src/tensors/host_tensor.h"

#include "ir/core/scalar.h"

#include <inttypes.h>
#include <string.h>

enum { RANDOM_INTEGERS = 100, INTEGER_POISON = 0xa5, FLOAT_POISON = 0xff };

static Elem elem_of(const TilecTensor *tensor)
{
    return (Elem)tensor->type;
}

static bool is_float(Elem elem)
{
    return elem_is(elem, CLASS_ANY_FLOAT);
}

size_t tensor_bytes(const TilecTensor *tensor)
{
    size_t bytes = (size_t)elem_bytes(elem_of(tensor));
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (__builtin_mul_overflow(bytes, (size_t)tensor->shape[axis], &bytes))
            bytes = SIZE_MAX;
    }
    return bytes;
}

size_t tensor_elements(const TilecTensor *tensor)
{
    return tensor_bytes(tensor) / (size_t)elem_bytes(elem_of(tensor));
}

void tensor_set_strides(TilecTensor *tensor, bool fortran_order)
{
    int64_t stride = 1;
    for (int i = 0; i < tensor->rank; i++) {
        int axis = fortran_order ? i : tensor->rank - 1 - i;
        tensor->strides[axis] = stride;
        stride *= tensor->shape[axis] ? tensor->shape[axis] : 1;
    }
}

static uint64_t load(const TilecTensor *tensor, size_t offset)
{
    uint64_t bits = 0;
    size_t bytes = (size_t)elem_bytes(elem_of(tensor));
    memcpy(&bits, (const char *)tensor_data(tensor) + offset * bytes, bytes);
    return scalar_wrap(elem_of(tensor), bits);
}

static void store(void *data, Elem elem, size_t offset, uint64_t bits)
{
    size_t bytes = (size_t)elem_bytes(elem);
    memcpy((char *)data + offset * bytes, &bits, bytes);
}

/* SplitMix64 */
uint64_t next_random(uint64_t *state)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

void tensor_fill_random(const TilecTensor *tensor, const char *seed)
{
    uint64_t state = 0;
    for (; *seed; seed++)
        state = next_random(&state) + (unsigned char)*seed;
    Elem elem = elem_of(tensor);
    for (size_t i = 0, count = tensor_elements(tensor); i < count; i++) {
        uint64_t random = next_random(&state);
        uint64_t bits = is_float(elem) ? scalar_from_double(elem, (double)(int64_t)random * 0x1p-63)
                                       : random % (elem == ELEM_BOOL     ? 2
                                                   : elem == ELEM_E2M1X2 ? 256
                                                                         : RANDOM_INTEGERS);
        store(tensor_data(tensor), elem, i, bits);
    }
}

unsigned char poison_byte(Elem elem)
{
    return is_float(elem) ? FLOAT_POISON : elem == ELEM_BOOL ? true : INTEGER_POISON;
}

void tensor_fill_poison(const TilecTensor *tensor)
{
    memset(tensor_data(tensor), poison_byte(elem_of(tensor)), tensor_bytes(tensor));
}

/* Steps `index` to the next position in row-major order, and returns the change in the offset. */
static int64_t step(const TilecTensor *tensor, int64_t *index)
{
    int64_t change = 0;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (++index[axis] < tensor->shape[axis])
            return change + tensor->strides[axis];
        change -= (tensor->shape[axis] - 1) * tensor->strides[axis];
        index[axis] = 0;
    }
    return change;
}

void tensor_export(const TilecTensor *tensor, Elem elem, void *to)
{
    int64_t index[MAX_RANK] = {0}, offset = 0;
    for (size_t i = 0, count = tensor_elements(tensor); i < count; i++, offset += step(tensor, index)) {
        uint64_t bits = load(tensor, (size_t)offset);
        store(to, elem, i, elem == elem_of(tensor) ? bits : scalar_evaluate(OP_CONVERT, elem, elem_of(tensor), &bits));
    }
}

void tensor_unpack(const TilecTensor *pairs, unsigned char *to)
{
    tensor_export(pairs, ELEM_E2M1X2, to);
    for (size_t i = 2 * tensor_elements(pairs); i-- > 0;)
        to[i] = to[i / 2] >> i % 2 * 4 & 0xf;
}

const char *tensor_string(Arena *arena, const TilecTensor *tensor)
{
    Text shape = {.arena = arena};
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(&shape, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    return arena_format(arena, "%s[%s]", elem_info[elem_of(tensor)].name, text_string(&shape));
}
