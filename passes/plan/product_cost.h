/* What a product costs an SM, in cycles, and the unit and split that make that least. */
#ifndef TILEC_PASSES_PLAN_PRODUCT_COST_H
#define TILEC_PASSES_PLAN_PRODUCT_COST_H

#include "passes/pass.h"

/* What a barrier costs warps that have nothing else to do. */
enum { BARRIER_CYCLES = 100 };

typedef struct Assignment {
    Unit unit;
    int split[MAX_RANK]; /* warps on each axis of the accumulator */
} Assignment;

/* The split with the least padding for each unit. Warps must come in fours for wgmma. */
Assignment wgmma_assignment(Shape sum, int warps);
Assignment mma_sync_assignment(Shape sum, int warps, bool whole_rows);

/* The Tensor Cores' time, with padding, for `summed_bytes` of K. */
double tensor_cycles(Shape sum, int summed_bytes, Assignment assignment);

/* The longer of that, and the time to read its operands from shared memory. */
double product_cycles(Shape sum, int summed_bytes, Assignment assignment, bool a_in_registers);

/* To read or write a tile in shared memory once. */
double shared_cycles(Type tile);

/* To bring a load's tile from L2. */
double load_cycles(const Op *load);

/* wgmma, if `wgmma` allows it and its padding costs less than mma.sync's lower rate. */
Assignment cheapest_assignment(Shape sum, int warps, bool wgmma, bool whole_rows);

int summed_bytes(const Op *mma);

#endif
