/* Divides a loop that only accumulates among blocks (split-K), so that a grid of few points fills the GPU. */
#ifndef TILEC_PASSES_SIZES_SPLIT_LOOP_H
#define TILEC_PASSES_SIZES_SPLIT_LOOP_H

#include "ir/core/ir.h"
#include "ir/target/target.h"

/* A simplified copy of a simplified kernel, with the loop of the grid at this position divided. It is right for any
 * sizes. Null if that grid has no such loop. */
Kernel *split_loop(Arena *arena, const Target *target, const Kernel *kernel, int position);

#endif
