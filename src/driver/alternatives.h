/* Kernels that compute the same, and suit different sizes. Each is right for any call; the forecast picks one. */
#ifndef TILEC_SRC_DRIVER_ALTERNATIVES_H
#define TILEC_SRC_DRIVER_ALTERNATIVES_H

#include "passes/sizes/forecast.h"
#include "tilec/runtime.h"

typedef struct Alternative {
    const Kernel *kernel; /* portable */
    Forecast forecast;
    bool is_split;
} Alternative;

/* The first is the kernel as it was written, and the rest follow by how much they add. Empty if there is no other. */
typedef VEC(Alternative) Alternatives;

Alternatives list_alternatives(Arena *arena, const Target *target, const Kernel *kernel);

/* The position of the quickest for these extents, which are in the kernel's order. */
int quickest_alternative(Arena *arena, Alternatives alternatives, const int64_t *extents, int sm_count);

/* The extents that these arguments' shapes give, and 0 for the others. */
const int64_t *extents_of_call(Arena *arena, const Kernel *kernel, const TilecArgument *arguments, int count);

#endif
