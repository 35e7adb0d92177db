/* Which values depend on which. */
#ifndef TILEC_PASSES_TAINT_H
#define TILEC_PASSES_TAINT_H

#include "ir/ir.h"

/* The values that depend on some sources, through data or through control. */
typedef struct Taint {
    Arena *arena;
    bool *marked; /* by id; for a loop or branch, that whether and how often its regions run depends on them */
} Taint;

Taint taint_create(Arena *arena, const Kernel *kernel);
void taint_add(Taint *taint, Value *source);

/* Adds whatever in `block` cannot be computed a second time, or earlier, with the same result and at little cost. */
void taint_unrepeatable(Taint *taint, Block *block);

/* Whether what a copy reads depends on them; and whether it happens at all, as far out as `within`. */
bool taint_reaches_address(const Taint *taint, const Op *copy);
bool taint_reaches_control(const Taint *taint, const Op *copy, const Op *within);

#endif
