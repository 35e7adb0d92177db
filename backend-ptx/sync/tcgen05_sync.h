/* How threads wait for tcgen05, and hand tensor memory to each other.
 *
 * Its instructions are unordered, even within a thread. So every operation on tensor memory begins with the fence that
 * follows a synchronisation, and ends with a wait and the fence that precedes one. Barriers and channels need then know
 * nothing of it. */
#ifndef TILEC_BACKEND_PTX_SYNC_TCGEN05_SYNC_H
#define TILEC_BACKEND_PTX_SYNC_TCGEN05_SYNC_H

#include "backend-ptx/sync/barriers.h"

/* The blocks that multiply together: 1, or 2 of which the first issues. */
int cta_group(const Emitter *e);

void fence_after_sync(Emitter *e);
void fence_before_sync(Emitter *e);

/* One arrival at this mbarrier in each of the cluster's first `blocks`, once this thread's products have retired. */
void arrive_on_retiring(Emitter *e, Reg barrier, int blocks);

/* The mbarrier that is to tell the role around `op` of its next product, which it counts as started. */
Reg count_product(Emitter *e, const Op *op);

/* Waits for all of those products but the last `pending`. */
void await_retirement(Emitter *e, const Op *op, int pending);

/* Every thread of the block runs these, first and last. */
void allocate_tmem(Emitter *e);
void free_tmem(Emitter *e);

#endif
