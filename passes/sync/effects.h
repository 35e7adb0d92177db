/* What each operation does to memory that other threads of its role may also touch. */
#ifndef TILEC_PASSES_SYNC_EFFECTS_H
#define TILEC_PASSES_SYNC_EFFECTS_H

#include "ir/analysis/facts.h"
#include "passes/pass.h"

typedef struct Effect {
    const Op *op;
    const Op *home; /* the tensor, or the operation whose offset these shared bytes are at */
    bool global, writes;
    bool stale; /* it dates from an earlier iteration of some loop */
} Effect;

typedef VEC(Effect) Effects;

/* An operation that trades elements between threads has a barrier of its own, between these two. */
typedef struct Footprint {
    Effects before, after;
    bool has_barrier;
} Footprint;

/* Leaves out what a channel between roles or a warp's own staging space already keeps in order. */
Footprint op_footprint(Arena *arena, const Op *op);

/* Whether `later` must wait for all threads to finish `earlier`. */
bool effects_conflict(const Facts *facts, const Effect *earlier, const Effect *later);

#endif
