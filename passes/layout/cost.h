/* What a choice of layouts costs, in the cycles of one warp. It adds up the estimate's figures for the operations that
 * layouts change, which leaves out scalars, products and copies. */
#ifndef TILEC_PASSES_LAYOUT_COST_H
#define TILEC_PASSES_LAYOUT_COST_H

#include "ir/analysis/facts.h"
#include "passes/estimate/estimate.h"

/* Of one operation that has its layouts, for all the times that it is likely to run. */
double layout_cost(const Target *target, const Facts *facts, const Op *op);

/* Without overlap, and without the traffic to global memory, which is the same in any layout. */
double total_cycles(Cost cost);

/* Of threads loading or storing `tile` once. */
double cache_line_cost(const Facts *facts, const Op *op, Type tile);

#endif
