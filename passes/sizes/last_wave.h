/* Shares out the points of a last, partial wave among all blocks (stream-K). */
#ifndef TILEC_PASSES_SIZES_LAST_WAVE_H
#define TILEC_PASSES_SIZES_LAST_WAVE_H

#include "ir/core/ir.h"
#include "ir/target/target.h"

/* As split_loop, but only for the points that whole waves leave over. */
Kernel *split_last_wave(Arena *arena, const Target *target, const Kernel *kernel, int position);

#endif
