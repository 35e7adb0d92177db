/* Which facts about its tensors a kernel is compiled for. */
#ifndef TILEC_SRC_DRIVER_VARIANTS_H
#define TILEC_SRC_DRIVER_VARIANTS_H

#include "ir/core/ir.h"
#include "tilec/runtime.h"

/* Each gives a copy of a portable kernel, with facts on its `tensor` and `scratch` operations. */

/* No facts about the arguments: right for any arguments. */
Kernel *variant_general(Arena *arena, const Kernel *kernel);

/* The facts of freshly allocated row-major tensors whose run-time extents are round numbers. */
Kernel *variant_fast(Arena *arena, const Kernel *kernel);

/* The facts of these arguments, by the parameters' index. */
Kernel *variant_for(Arena *arena, const Kernel *kernel, const TilecArgument *arguments, int count);

/* The values that the launcher will compute for these arguments, by id. What the arguments do not tell is 0. */
uint64_t *launch_values(Arena *arena, const Kernel *kernel, const TilecArgument *arguments, int count);

bool variant_has_facts(const Kernel *kernel);

/* What these arguments say of one axis of a `tensor` operation, or a negative number. */
int64_t extent_in_call(const Op *tensor, int axis, const TilecArgument *arguments, int count);

/* Of two variants of one kernel, or of its alternatives. */
bool same_alignments(const Kernel *first, const Kernel *second);

typedef struct Arguments {
    const TilecArgument *items; /* null ahead of time */
    int count;
} Arguments;

typedef enum { ODD_NONE, ODD_WRITTEN, ODD_ALL } OddTensors;

/* Freshly allocated row-major tensors. Their run-time extents are round numbers, or odd ones. */
Arguments example_arguments(Arena *arena, const Kernel *kernel, OddTensors odd);

#endif
