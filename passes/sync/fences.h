/* Orders ordinary accesses to memory with those of wgmma, tcgen05 and TMA, which go through the async proxy. */
#ifndef TILEC_PASSES_SYNC_FENCES_H
#define TILEC_PASSES_SYNC_FENCES_H

#include "passes/pass.h"

void await_copies(Kernel *kernel, Op *launch);
void add_proxy_fences(Kernel *kernel, Op *launch);

void order_bulk_stores(PassContext *cx, Op *launch);
void order_tcgen05(Kernel *kernel, Op *launch);

#endif
