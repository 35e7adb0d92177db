/* The products that a feeder role runs ahead of those which take their results. */
#ifndef TILEC_PASSES_ROLES_FEEDING_H
#define TILEC_PASSES_ROLES_FEEDING_H

#include "passes/roles/pipeline.h"

/* Gives those products to one warpgroup, and sends through channels what the rest of the role needs of them. Gives the
 * registers that each thread of that warpgroup needs, or 0 if there is no such product. */
int route_fed_operands(PassContext *cx, Op *role);

#endif
