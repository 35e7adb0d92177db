/* Which values the launcher computes: scalars of any type that stand directly in a kernel's body, and come from
 * operations with the HOST trait whose operands it computes too. Its arithmetic is exactly that of ir/core/scalar.h.
 * It also has the values of its own loops, but those only while it launches. */
#ifndef TILEC_IR_ANALYSIS_HOST_VALUES_H
#define TILEC_IR_ANALYSIS_HOST_VALUES_H

#include "ir/core/ir.h"

typedef struct HostValues {
    const bool *by_id;
    const bool *repeats; /* by id: it comes from a `repeat` or an `again` */
    int ids;
} HostValues;

/* Analyses the kernel as it is now, at any stage. A later value counts as not computed. */
HostValues host_values(Arena *arena, const Kernel *kernel);

static inline bool host_computes(HostValues host, const Value *value)
{
    return value->id < host.ids && host.by_id[value->id];
}

/* Whether it has the value ahead of every launch, as it must a shape. */
static inline bool host_foresees(HostValues host, const Value *value)
{
    return host_computes(host, value) && !host.repeats[value->id];
}

/* For a value that it does not compute, the operation behind that which it cannot do, though it has the operands. Null
 * for a region's argument. */
const Op *host_obstacle(HostValues host, const Value *value);

#endif
