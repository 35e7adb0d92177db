/* Whether two accesses of one point may touch the same element. Accesses of different points need no order. */
#ifndef TILEC_PASSES_ANALYSIS_ALIASING_H
#define TILEC_PASSES_ANALYSIS_ALIASING_H

#include "ir/analysis/facts.h"

typedef struct Aliasing {
    bool directly;  /* with every loop around both in the same iteration */
    const Op *loop; /* the innermost loop of the source in a later iteration of which it may, or null */
} Aliasing;

/* Of two accesses to one tensor: in the same iteration, or with `loop`, when the second comes in any later one. */
bool boxes_lie_apart(const Facts *facts, const Op *first, const Op *second, const Op *loop);

/* How `then` may come to touch what `first` has. They may be one operation, and stand in one role. */
Aliasing may_alias_later(const Facts *facts, const Op *first, const Op *then);

static inline bool may_alias(Aliasing aliasing)
{
    return aliasing.directly || aliasing.loop;
}

/* Whether `op` loads, stores, copies or updates a part of the tensor that `access` does. */
bool accesses_same_tensor(const Op *op, const Op *access);

/* Whether two accesses touch the same elements, each at the same place in their tiles. */
bool is_same_box(const Op *first, const Op *second);

#endif
