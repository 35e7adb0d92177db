/* Whenever a block cannot be had, the one call gets memory of its own: that is slower, and always right. */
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
    atomic_bool lent;      /* two threads' launches may interleave on one stream */
    atomic_int references; /* the workspace, and a graph */
} Block;

struct Workspace {
    Workspace *next;
    CuContext context; /* two drivers, such as the simulator and the real one, may give the same id */
    unsigned long long context_id;
    bool has_pools;
    int users, streams;
    Block *blocks;
};

/* Guards the lists. A block's other fields belong to whoever it is lent to. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Workspace *workspaces;

Workspace *workspace_retain(CuContext context, unsigned long long context_id, bool has_pools)
{
    pthread_mutex_lock(&lock);
    Workspace *workspace = workspaces;
    while (workspace && (workspace->context != context || workspace->context_id != context_id))
        workspace = workspace->next;
    if (!workspace && (workspace = malloc(sizeof *workspace))) {
        *workspace = (Workspace){workspaces, context, context_id, .has_pools = has_pools};
        workspaces = workspace;
    }
    if (workspace)
        workspace->users++;
    pthread_mutex_unlock(&lock);
    return workspace;
}

/* The driver calls this from a thread of its own, where it may not be called itself. */
static void release_block(void *pointer)
{
    Block *block = pointer;
    if (atomic_fetch_sub(&block->references, 1) == 1)
        free(block);
}

void workspace_release(Workspace *workspace, const Driver *driver)
{
    pthread_mutex_lock(&lock);
    bool last = --workspace->users == 0;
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
        release_block(block);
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
    return block->references == 1 ? 1 : 2 * same;
}

static Block *add_block(Workspace *workspace, bool for_graphs)
{
    Block *block = for_graphs || workspace->streams < MOST_STREAMS ? calloc(1, sizeof *block) : NULL;
    if (!block)
        return NULL;
    workspace->streams += !for_graphs;
    block->for_graphs = for_graphs;
    block->references = 1;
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

/* The address is 0 after a fault. */
static CuResult alloc_on_stream(const Workspace *workspace, const Driver *driver, CuAddress *address, size_t bytes,
                                CuStream stream)
{
    CuResult result =
        workspace->has_pools ? driver->alloc_async(address, bytes, stream) : driver->alloc(address, bytes);
    *address = result ? 0 : *address;
    return result;
}

static CuResult free_on_stream(const Workspace *workspace, const Driver *driver, CuAddress address, CuStream stream)
{
    if (!address)
        return 0;
    if (workspace->has_pools)
        return driver->free_async(address, stream);
    CuResult result = driver->stream_wait(stream);
    return result ? result : driver->free(address);
}

static CuResult grow_on_stream(const Workspace *workspace, const Driver *driver, Block *block, size_t bytes,
                               CuStream stream)
{
    if (block->bytes >= bytes)
        return 0;
    CuResult result = free_on_stream(workspace, driver, block->address, stream);
    if (result)
        return result;
    result = alloc_on_stream(workspace, driver, &block->address, bytes, stream);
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
    if (result || block->references > 1)
        return result;
    CuUserObject object = NULL;
    result = driver->object_create(&object, block, release_block, 1, USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (result)
        return result;
    block->references++;
    result = driver->graph_retain(graph, object, 1, 0);
    driver->object_release(object, 1);
    return result;
}

static Block *borrow_block(Workspace *workspace, const Driver *driver, CuStream stream, size_t bytes)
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
                                    : grow_on_stream(workspace, driver, block, bytes, stream))) {
        block->lent = false;
        return NULL;
    }
    return block;
}

CuResult workspace_borrow(Workspace *workspace, const Driver *driver, CuStream stream, size_t bytes, Borrow *borrow)
{
    Block *block = driver->graph_launch ? borrow_block(workspace, driver, stream, bytes) : NULL;
    *borrow = (Borrow){block ? block->address : 0, block};
    return block ? 0 : alloc_on_stream(workspace, driver, &borrow->address, bytes, stream);
}

CuResult workspace_return(const Workspace *workspace, const Driver *driver, CuStream stream, Borrow borrow)
{
    if (!borrow.block)
        return free_on_stream(workspace, driver, borrow.address, stream);
    borrow.block->lent = false;
    return 0;
}
