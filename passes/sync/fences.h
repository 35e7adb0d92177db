/* Orders ordinary accesses to shared memory with those of wgmma and TMA, which go through the async proxy. */
#ifndef TILEC_PASSES_SYNC_FENCES_H
#define TILEC_PASSES_SYNC_FENCES_H

#include "ir/core/ir.h"

void add_proxy_fences(Kernel *kernel, Op *launch);

#endif
