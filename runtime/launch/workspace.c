/* Whenever a block cannot be had, the stream's pool serves the one call: that is slower, and always right. */
#include "runtime/launch/workspace.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_STREAMS = 16 }; /* that keep a block: nothing tells when a stream is destroyed */

typedef struct Block {
    struct Block *next;
    CuAddress address;
    size_t bytes;
    bool for_graphs;
    unsigned long long stream_id, capture_id;
    atomic_bool lent;  /* two threads' launches may interleave on one stream */
    atomic_int owners; /* the workspace, and a graph */
} Block;

struct Workspace {
    Workspace *next;
    unsigned long long context_id;
    int users, streams;
    Block *blocks;
};

/* Guards the lists. A block's other fields belong to whoever it is lent to. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Workspace *workspaces;

Workspace *workspace_join(unsigned long long context_id)
{
    pthread_mutex_lock(&lock);
    Workspace *workspace = workspaces;
    while (workspace && workspace->context_id != context_id)
        workspace = workspace->next;
    if (!workspace && (workspace = malloc(sizeof *workspace))) {
        *workspace = (Workspace){workspaces, .context_id = context_id};
        workspaces = workspace;
    }
    if (workspace)
        workspace->users++;
    pthread_mutex_unlock(&lock);
    return workspace;
}

/* The driver calls this from a thread of its own, where it may not be called itself. */
static void disown(void *pointer)
{
    Block *block = pointer;
    if (atomic_fetch_sub(&block->owners, 1) == 1)
        free(block);
}

void workspace_leave(Workspace *workspace, const Driver *driver)
{
    pthread_mutex_lock(&lock);
    bool last = workspace && --workspace->users == 0;
    for (Workspace **link = &workspaces; last && *link; link = &(*link)->next) {
        if (*link == workspace) {
            *link = workspace->next;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    if (!last)
        return;
    for (Block *block = workspace->blocks, *next = NULL; block; block = next) {
        next = block->next;
        if (driver && block->address)
            driver->free(block->address);
        disown(block);
    }
    free(workspace);
}

/* How well a block suits a call, where 0 is not at all. */
static int fitness(const Block *block, const Block *wanted)
{
    if (block->for_graphs != wanted->for_graphs)
        return 0;
    bool same = block->stream_id == wanted->stream_id && block->capture_id == wanted->capture_id;
    if (!wanted->for_graphs)
        return same;
    if (block->lent || (block->address && block->bytes < wanted->bytes))
        return 0;
    return block->owners == 1 ? 1 : 2 * same;
}

static Block *add_block(Workspace *workspace, bool for_graphs)
{
    Block *block = for_graphs || workspace->streams < MOST_STREAMS ? calloc(1, sizeof *block) : NULL;
    if (!block)
        return NULL;
    workspace->streams += !for_graphs;
    block->for_graphs = for_graphs;
    block->owners = 1;
    block->next = workspace->blocks;
    return workspace->blocks = block;
}

/* The best block, which may be a new one without memory, or null. */
static Block *take_block(Workspace *workspace, const Block *wanted)
{
    pthread_mutex_lock(&lock);
    Block *best = NULL;
    int most = 0;
    for (Block *block = workspace->blocks; block; block = block->next) {
        int fit = fitness(block, wanted);
        best = fit > most ? block : best;
        most = fit > most ? fit : most;
    }
    best = best ? best : add_block(workspace, wanted->for_graphs);
    best = best && !atomic_exchange(&best->lent, true) ? best : NULL;
    if (best) {
        best->stream_id = wanted->stream_id;
        best->capture_id = wanted->capture_id;
    }
    pthread_mutex_unlock(&lock);
    return best;
}

static CuResult grow_on_stream(const Driver *driver, Block *block, size_t bytes, CuStream stream)
{
    if (block->bytes >= bytes)
        return 0;
    CuResult result = block->address ? driver->free_async(block->address, stream) : 0;
    if (!result)
        result = driver->alloc_async(&block->address, bytes, stream);
    block->address = result ? 0 : block->address;
    block->bytes = result ? 0 : bytes;
    return result;
}

/* A plain allocation during a capture is refused unless the thread says that it means it. */
static CuResult give_to_graph(const Driver *driver, Block *block, size_t bytes, CuGraph graph)
{
    CuResult result = 0;
    if (!block->address) {
        CuCaptureMode mode = STREAM_CAPTURE_MODE_RELAXED;
        driver->capture_mode_exchange(&mode);
        result = driver->alloc(&block->address, bytes);
        driver->capture_mode_exchange(&mode);
        block->address = result ? 0 : block->address;
        block->bytes = result ? 0 : bytes;
    }
    if (result || block->owners > 1)
        return result;
    CuUserObject object = NULL;
    result = driver->object_create(&object, block, disown, 1, USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (result)
        return result;
    block->owners++;
    result = driver->graph_retain(graph, object, 1, 0);
    driver->object_release(object, 1);
    return result;
}

static Block *lend_block(Workspace *workspace, const Driver *driver, CuStream stream, size_t bytes)
{
    Block wanted = {.bytes = bytes};
    CuCaptureStatus status = STREAM_CAPTURE_STATUS_NONE;
    uint64_t capture_id = 0;
    CuGraph graph = NULL;
    if (driver->capture_info(stream, &status, &capture_id, &graph, NULL, NULL, NULL) ||
        status > STREAM_CAPTURE_STATUS_ACTIVE)
        return NULL;
    wanted.for_graphs = status == STREAM_CAPTURE_STATUS_ACTIVE;
    if (wanted.for_graphs) {
        wanted.capture_id = capture_id;
        wanted.stream_id = (uintptr_t)stream;
    } else if (driver->stream_id(stream, &wanted.stream_id)) {
        return NULL;
    }
    Block *block = take_block(workspace, &wanted);
    if (block && (wanted.for_graphs ? give_to_graph(driver, block, bytes, graph)
                                    : grow_on_stream(driver, block, bytes, stream))) {
        block->lent = false;
        return NULL;
    }
    return block;
}

CuResult workspace_lend(Workspace *workspace, const Driver *driver, CuStream stream, size_t bytes, Borrow *borrow)
{
    Block *block = workspace && driver->graph_launch ? lend_block(workspace, driver, stream, bytes) : NULL;
    *borrow = (Borrow){block ? block->address : 0, block};
    CuResult result = block ? 0 : driver->alloc_async(&borrow->address, bytes, stream);
    borrow->address = result ? 0 : borrow->address;
    return result;
}

CuResult workspace_return(const Driver *driver, CuStream stream, Borrow borrow)
{
    if (borrow.block)
        borrow.block->lent = false;
    return borrow.block || !borrow.address ? 0 : driver->free_async(borrow.address, stream);
}
