/* Memory for a call's scratch tensors.
 *
 * Asking the stream's pool each time is slow once the pool has given its memory back, and in a graph it adds nodes that
 * part one kernel from the next. But calls on one stream never overlap, so they can all use one block. Under capture
 * the block belongs to the graph instead, which may run on any stream, and it serves a later capture once that graph is
 * gone. The modules of a context share their blocks.
 *
 * Some devices, such as virtual GPUs, have no memory pools. There memory is allocated plainly, and freeing it first
 * waits for the stream. */
#ifndef TILEC_RUNTIME_LAUNCH_WORKSPACE_H
#define TILEC_RUNTIME_LAUNCH_WORKSPACE_H

#include "runtime/cuda/cuda_driver.h"

typedef struct Workspace Workspace;

/* The context's workspace, or null when memory is short. When the last user releases it, its blocks are freed: that
 * takes a driver and the context current, or null if the context is gone. */
Workspace *workspace_retain(CuContext context, unsigned long long context_id, bool has_pools);
void workspace_release(Workspace *workspace, const Driver *driver);

typedef struct Borrow {
    CuAddress address;
    struct Block *block; /* null when it was allocated for this call alone */
} Borrow;

/* The memory is for work that is queued on `stream` before the borrow is returned. */
CuResult workspace_borrow(Workspace *workspace, const Driver *driver, CuStream stream, size_t bytes, Borrow *borrow);
CuResult workspace_return(const Workspace *workspace, const Driver *driver, CuStream stream, Borrow borrow);

#endif
