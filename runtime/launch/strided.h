/* Where a strided tensor's elements lie. Its type and rank must be valid, and its extents not negative. */
#ifndef TILEC_RUNTIME_LAUNCH_STRIDED_H
#define TILEC_RUNTIME_LAUNCH_STRIDED_H

#include "tilec/runtime.h"

/* The first and the last byte of a tensor that is not empty. */
typedef struct Footprint {
    uint64_t first, last;
} Footprint;

bool strided_is_empty(const TilecTensor *tensor);

/* The stride without its sign. */
uint64_t strided_stride_size(const TilecTensor *tensor, int axis);

/* The stride that code is given. An axis that never steps gets 0, which is as aligned as the code may assume. */
uint64_t strided_passed_stride(const TilecTensor *tensor, int axis);

/* Sets row-major strides, and gives the size. False if that cannot be addressed. */
bool strided_pack(TilecTensor *tensor, size_t *bytes);

/* The same with each row padded to 16 bytes, as vectors and tensor maps need, and a long one to whole cache lines. */
bool strided_pad(TilecTensor *tensor, size_t *bytes);

/* False if the tensor leaves the address space. */
bool strided_footprint(const TilecTensor *tensor, Footprint *footprint);

bool strided_satisfies(const TilecTensor *tensor, TilecFacts facts);

/* A number that is equal for equal facts. */
static inline uint32_t facts_word(TilecFacts facts)
{
    return (uint32_t)((facts.contiguous + 1) << 16 | facts.aligned << 3 | facts.unaligned_pitch << 2 |
                      facts.whole << 1 | facts.bounded);
}

#endif
