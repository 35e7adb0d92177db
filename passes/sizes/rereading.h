/* Points without products that read a long row in two loops. The second finds the row in L2 only if the rows of all
 * resident blocks fit there, so for long ones a single block on each SM is faster, though it hides less latency. */
#ifndef TILEC_PASSES_SIZES_REREADING_H
#define TILEC_PASSES_SIZES_REREADING_H

#include "passes/sizes/forecaster.h"

/* A copy of the kernel in which the grid at this position has one block on each SM; null if it is no such grid. */
Kernel *leave_blocks_alone(Arena *arena, const Target *target, const Kernel *kernel, int position);

typedef struct Rereading {
    Value *missed_bytes; /* that a point must take from DRAM a second time; null for none */
    double slowness;     /* the factor on the grid's time for the latency that a lone block leaves open */
} Rereading;

Rereading forecast_rereading(Forecaster *f);

#endif
