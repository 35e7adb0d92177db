/* What a choice of layouts costs, in about the cycles that one warp spends. It ranks the layouts of one launch against
 * each other, so it leaves out all that they do not change: scalars, products and copies. */
#ifndef TILEC_PASSES_LAYOUT_COST_H
#define TILEC_PASSES_LAYOUT_COST_H

#include "ir/analysis/facts.h"
#include "ir/target/movement.h"

/* Of one operation that has its layouts, for all the times that it is likely to run. */
double layout_cost(const Facts *facts, const Op *op);

/* Of doing these once. `tile` is what would be loaded or stored. */
double movement_cost(Movement movement);
double access_cost(const Facts *facts, const Op *op, Type tile);

#endif
