/* Which values depend on which. */
#ifndef TILEC_PASSES_ANALYSIS_DEPENDENCE_H
#define TILEC_PASSES_ANALYSIS_DEPENDENCE_H

#include "ir/core/ir.h"

/* The values that depend on some sources, through data or through control. */
typedef struct Dependents {
    Arena *arena;
    bool *marked; /* by id; for a loop or branch, that whether and how often its regions run depends on them */
} Dependents;

Dependents dependents_create(Arena *arena, const Kernel *kernel);
void dependents_add(Dependents *dependents, Value *source);

/* Whether its results can be had a second time, or earlier, at little cost; and adds all in `block` whose cannot. */
bool can_compute_early(const Op *op);
void dependents_add_unrepeatable(Dependents *dependents, Block *block);

/* Whether what a copy reads depends on them; and whether it happens at all, as far out as `within`. */
bool address_depends(const Dependents *dependents, const Op *copy);
bool control_depends(const Dependents *dependents, const Op *copy, const Op *within);

#endif
