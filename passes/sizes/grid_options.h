/* The options of the grids that an alternative changes or adds. */
#ifndef TILEC_PASSES_SIZES_GRID_OPTIONS_H
#define TILEC_PASSES_SIZES_GRID_OPTIONS_H

#include "ir/core/ir.h"

Op *grid_at(Arena *arena, const Kernel *kernel, int position);

/* A copy of the kernel, in which the grid at this position has the option. */
Kernel *with_grid_option(Arena *arena, const Kernel *kernel, int position, AttrKey option, int64_t value);

/* Gives an added grid the options of the author's that hold whatever its body is. */
void inherit_switches(Kernel *kernel, Op *grid, const Op *from);

#endif
