/* Rewrites that are right on any hardware and at any stage. */
#ifndef TILEC_PASSES_SIMPLIFY_SIMPLIFY_H
#define TILEC_PASSES_SIMPLIFY_SIMPLIFY_H

#include "ir/core/ir.h"

/* Folds, shares, hoists and removes. */
void simplify(Kernel *kernel);

/* Decides which products are fused with the sums that take them. It must precede whatever copies values. */
void contract_products(Arena *scratch, Kernel *kernel);

/* Removes every operation, carried value and branch result on which no effect depends. */
void remove_dead_code(Arena *scratch, Kernel *kernel);

/* The same within one block, as if `effects` were the only ones. */
void remove_all_but(Arena *scratch, Kernel *kernel, Block *block, Ops effects);

#endif
