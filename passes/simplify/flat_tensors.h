#ifndef TILEC_PASSES_SIMPLIFY_FLAT_TENSORS_H
#define TILEC_PASSES_SIMPLIFY_FLAT_TENSORS_H

#include "ir/core/ir.h"

/* Says whether to rely on a bool that the launcher computes. */
typedef struct Oracle {
    bool (*trusts)(const void *context, const Value *condition);
    const void *context;
} Oracle;

/* Sends a simplified kernel's accesses to one-axis tensors through `strided` ones. The kernel then serves only the
 * calls for which their conditions hold. Says whether there were any. */
bool restride_flat_tensors(Arena *scratch, Kernel *kernel, Oracle oracle);

#endif
