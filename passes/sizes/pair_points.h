/* Has two neighbouring points of a grid share the loads that they have in common, by multicast. */
#ifndef TILEC_PASSES_SIZES_PAIR_POINTS_H
#define TILEC_PASSES_SIZES_PAIR_POINTS_H

#include "ir/core/ir.h"
#include "ir/target/target.h"

/* Each gives a copy of a simplified kernel, with the grid at this position paired along its last axis but one, or along
 * its last. Null if no loop of products has a load to share there. Unlike `cluster`, a plan may drop it in silence. */
Kernel *pair_grid_rows(Arena *arena, const Target *target, const Kernel *kernel, int position);
Kernel *pair_grid_columns(Arena *arena, const Target *target, const Kernel *kernel, int position);

#endif
