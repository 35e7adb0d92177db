/* Copies an input to scratch, whose rows are contiguous and aligned, so that its loads reach the fast paths. */
#ifndef TILEC_PASSES_SIZES_ALIGNED_COPY_H
#define TILEC_PASSES_SIZES_ALIGNED_COPY_H

#include "ir/core/ir.h"

/* Whether it is an input that the fast paths cannot take as it is, and whose copy would do as well. */
bool may_copy_aligned(const Op *tensor);

/* A copy of a variant that begins by copying the tensor parameter with this index, and then reads the scratch. */
Kernel *with_aligned_copy(Arena *arena, const Kernel *variant, int index);

#endif
