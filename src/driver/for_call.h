/* What is compiled for one call: the alternative that suits its sizes, as a variant for its tensors. */
#ifndef TILEC_SRC_DRIVER_FOR_CALL_H
#define TILEC_SRC_DRIVER_FOR_CALL_H

#include "src/driver/alternatives.h"
#include "src/driver/variants.h"

/* Extents are in the kernel's order. */
typedef struct Sizes {
    const int64_t *extents;
    int sm_count;
} Sizes;

/* The extents that these arguments' shapes give, and 0 for the others. */
Sizes sizes_of_call(Arena *arena, const Kernel *kernel, Arguments arguments, int sm_count);

typedef struct AlignedVariant {
    Kernel *kernel;
    unsigned copied;  /* a bit for each input that might have been, in order */
    bool is_unpaired; /* its points do not share their loads, although the pitches call for it */
} AlignedVariant;

enum { MOST_COPIED = 4 };

/* The variant for these arguments. It begins by copying unaligned inputs, where that is quicker at these sizes. */
AlignedVariant variant_aligned(Arena *arena, const Target *target, const Kernel *kernel, Arguments arguments,
                               Sizes sizes);

/* Of a variant that has been through no pass. */
Prediction predict_variant(Arena *arena, const Target *target, const Kernel *variant, Sizes sizes);

#endif
