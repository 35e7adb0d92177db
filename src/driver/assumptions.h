/* What a variant may assume of the integers from which subscripts are computed. */
#ifndef TILEC_SRC_DRIVER_ASSUMPTIONS_H
#define TILEC_SRC_DRIVER_ASSUMPTIONS_H

#include "ir/core/ir.h"
#include "tilec/runtime.h"

/* A copy of a variant that also relies on its pitches and offsets being like these arguments', or like the usual ones
 * if there are none. Null if that would gain nothing. The launcher passes it over for any other call. */
Kernel *variant_assuming(Arena *arena, const Kernel *variant, const TilecArgument *arguments, int count);

/* Differs between arguments of which that would assume different things. */
unsigned assumptions_hash(Arena *arena, const Kernel *kernel, const TilecArgument *arguments, int count);

bool variant_assumes(const Kernel *variant);

#endif
