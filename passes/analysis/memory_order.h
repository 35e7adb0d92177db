/* What keeps a load in its place: the point's own writes, and its ordered atomics.
 *
 * A tensor that no grid writes may still change under a running kernel: another stream or GPU writes it and raises a
 * flag, and a point acquires that flag; or a point releases one, and the tensor is then overwritten. So no load may
 * move up past an acquire, or down past a release. */
#ifndef TILEC_PASSES_ANALYSIS_MEMORY_ORDER_H
#define TILEC_PASSES_ANALYSIS_MEMORY_ORDER_H

#include "ir/core/ir.h"

/* Marks as `volatile` each tensor that is aliased, or that a point may load after an acquire. Passes then treat it as
 * one that the grid writes, whose loads are never shared, hoisted or given to other warps. */
void mark_volatile_tensors(Kernel *kernel);

/* Whether `op`, or anything inside it, is an atomic with an order. */
bool orders_memory(const Op *op);

/* Whether `op`, or anything inside it, must not happen until this earlier load or copy has read its tile. */
bool must_follow_read(const Op *op, const Op *read);

/* Whether this load or copy would read the same at the start of its point. */
bool may_read_at_start(const Op *access);

/* Whether this load or copy would read the same in an earlier iteration of the `for` that it stands directly in. */
bool may_read_early(const Op *access, const Op *loop);

#endif
