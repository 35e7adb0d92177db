/* The tensors of `tilec run` and `tilec tune` in the CPU's memory, and the files that they come from.
 *
 * A reader checks a file's header against its length, and gives a StoredTensor, whose elements are as the file has
 * them. Converting that to a parameter's type gives a host tensor: a TilecTensor whose address is a pointer.
 *
 *   - A host tensor is dense, in row-major or Fortran order, so its elements can be visited as one array.
 *   - A file may hold anything. A reader returns what is wrong with it, and never prints. */
#ifndef TILEC_SRC_TENSORS_HOST_TENSOR_H
#define TILEC_SRC_TENSORS_HOST_TENSOR_H

#include "ir/core/type.h"
#include "tilec/runtime.h"

static inline void *tensor_data(const TilecTensor *tensor)
{
    return (void *)(uintptr_t)tensor->address;
}

static inline bool is_written(TilecRole role)
{
    return role == TILEC_OUT || role == TILEC_INOUT;
}

/* SIZE_MAX for one too large to count. */
size_t tensor_bytes(const TilecTensor *tensor);
size_t tensor_elements(const TilecTensor *tensor);

void tensor_set_strides(TilecTensor *tensor, bool fortran_order);

uint64_t next_random(uint64_t *state);

/* Floats in [-1, 1], any e2m1, integers in 0..100, or booleans. They depend on `seed` alone. */
void tensor_fill_random(const TilecTensor *tensor, const char *seed);

/* What a kernel is unlikely to write: NaN, integers whose bytes are 0xa5, or true. */
unsigned char poison_byte(Elem elem);
void tensor_fill_poison(const TilecTensor *tensor);

/* Copies the elements to `to` in row-major order, converted to `elem`. */
void tensor_export(const TilecTensor *tensor, Elem elem, void *to);

/* Likewise, from e2m1x2 to a byte for each e2m1. */
void tensor_unpack(const TilecTensor *pairs, unsigned char *to);

/* `f32[3, 4]` */
const char *tensor_string(Arena *arena, const TilecTensor *tensor);

#endif
