/* Memory for a call's scratch tensors.
 *
 * Asking the stream's pool each time is slow once the pool has given its memory back, and in a graph it adds nodes that
 * part one kernel from the next. But calls on one stream never overlap, so they can all use one block. Under capture
 * the block belongs to the graph instead, which may run on any stream, and it serves a later capture once that graph is
 * gone. The modules of a context share their blocks. */
#ifndef TILEC_RUNTIME_LAUNCH_WORKSPACE_H
#define TILEC_RUNTIME_LAUNCH_WORKSPACE_H

#include "runtime/cuda/cuda_driver.h"

typedef struct Workspace Workspace;

/* The context's workspace, or null when memory is short. When the last user leaves, its blocks are freed: that takes a
 * driver and the context current, or null if the context is gone. */
Workspace *workspace_join(unsigned long long context_id);
void workspace_leave(Workspace *workspace, const Driver *driver);

typedef struct Borrow {
    CuAddress address;
    struct Block *block; /* null when it came from the stream's pool */
} Borrow;

/* The memory is for work that is queued on `stream` before the borrow is returned. */
CuResult workspace_lend(Workspace *workspace, const Driver *driver, CuStream stream, size_t bytes, Borrow *borrow);
CuResult workspace_return(const Driver *driver, CuStream stream, Borrow borrow);

#endif
