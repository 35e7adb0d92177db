/* Kernels that compute the same, and suit different sizes. Each is right for any call; the forecast picks one. */
#ifndef TILEC_SRC_DRIVER_ALTERNATIVES_H
#define TILEC_SRC_DRIVER_ALTERNATIVES_H

#include "frontend/frontend.h"
#include "passes/sizes/forecast.h"

enum { MOST_ALTERNATIVES = 48 };

typedef struct Alternative {
    Kernel *kernel;       /* portable */
    const Kernel *simple; /* the same, simplified */
    Forecast forecast, refusal;
    bool is_oversized;     /* its tiles are unlikely to fit an SM */
    const char *change;    /* "a loop divided among blocks", or null */
    const AutoPick *picks; /* of its `auto` knobs, or null */
    const char *knobs;     /* the same as ", BM = 64, BN = 128" */
} Alternative;

/* The first is the instance's own kernel, and the rest follow by how much they add. Empty if there is no other. */
typedef VEC(Alternative) Alternatives;

Alternative alternative_of(Arena *arena, const Target *target, Kernel *kernel);

/* A copy that forecasts can read. */
Kernel *simplified(Arena *arena, const Kernel *kernel);

/* Nobody asked for an alternative, so neither it nor its forecast, if any, may take a kernel past a limit. */
bool is_within_limits(const Kernel *kernel, Forecast forecast);

bool has_loop_of_products(const Kernel *kernel);

/* Those of a usual large call. */
const int64_t *example_extents(Arena *arena, const Kernel *kernel);

/* Their positions: first those whose assertions admit the most sizes, and of those the quickest at large ones. */
int *rank_for_any_call(Arena *arena, Alternatives candidates);

/* `candidates` are empty, or the kernel and then its forms with other knobs. */
Alternatives list_alternatives(Arena *arena, const Target *target, Kernel *kernel, Alternatives candidates);

/* The position of the quickest for these extents, which are in the kernel's order. */
int quickest_alternative(Arena *arena, Alternatives alternatives, const int64_t *extents, int sm_count);

#endif
