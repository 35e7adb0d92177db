/* Turns `mma_scaled` into `mma`: of decoded operands, or with its scales for Tensor Cores that take them. */
#ifndef TILEC_PASSES_SIMPLIFY_SCALED_PRODUCTS_H
#define TILEC_PASSES_SIMPLIFY_SCALED_PRODUCTS_H

#include "passes/pass.h"

/* Expands them all. */
void expand_scaled_products(Arena *scratch, Kernel *kernel);

/* Expands those that the target cannot take whole. The others wait for tiling, so that the IR still suits any
 * target. */
void expand_unsuited_products(PassContext *cx);

/* Rewrites all that are left in the grid, and expands them too if there is a `refusal`. False if there are none. */
bool settle_scaled_products(PassContext *cx, Op *grid, const char *refusal);

#endif
