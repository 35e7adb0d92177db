/* `with invariant = true`: each variant of such a grid must give the bits of the general one. */
#ifndef TILEC_SRC_DRIVER_INVARIANCE_H
#define TILEC_SRC_DRIVER_INVARIANCE_H

#include "ir/core/ir.h"

bool has_invariant_grid(const Kernel *kernel);

/* Whether the invariant grids of two variants of one kernel round alike, once they have been through the passes. */
bool rounds_alike(Arena *arena, const Kernel *first, const Kernel *second);

#endif
