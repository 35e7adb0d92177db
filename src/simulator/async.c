/* How asynchronous work ends: in a group that its thread waits for, or with a signal that the schedule delays. */
#include "machine.h"

/* Even the latest schedule delivers in the end, in case a warp spins on something that is not an mbarrier. */
enum { LATEST_DELAY = 1 << 22 };
/* The ends of a copy. A wgmma has one for each warp instead. */
enum { END_WAITED, END_SIGNALLED };

int work_begin(Warp *warp)
{
    Cluster *cluster = warp->block->cluster;
    PUSH(&cluster->pool, cluster->work, (Work){0});
    return cluster->work.count - 1;
}

static void work_end(Cluster *cluster, int work, int which, Epoch epoch)
{
    Epoch *end = &cluster->work.items[work].ends[which];
    if (end->time)
        end->lanes |= epoch.lanes;
    else
        *end = epoch;
}

static void issued_end(Cluster *cluster, Issued issued, int which, Epoch epoch)
{
    if (issued.lanes & epoch.lanes)
        work_end(cluster, issued.work, which, epoch);
}

Queue *queue_of(Warp *warp, QueueKind kind)
{
    if (!warp->queues[kind])
        warp->queues[kind] = pool_alloc(pool_of(warp), sizeof(Queue));
    return warp->queues[kind];
}

void queue_add(Warp *warp, QueueKind kind, Lanes lanes, int work)
{
    Queue *queue = queue_of(warp, kind);
    Issued issued = {work, lanes};
    PUSH(pool_of(warp), queue->work, issued);
}

void queue_commit(Warp *warp, QueueKind kind, Lanes lanes)
{
    Queue *queue = queue_of(warp, kind);
    FOR_LANES (lane, lanes)
        queue->group_ends[lane][queue->groups[lane]++ % GROUP_HISTORY] = queue->work.count;
}

/* Stores that a wait has finished must reach memory before the thread goes on. */
static void deliver_finished_stores(Cluster *cluster)
{
    FOR_EACH (signal, cluster->signals)
        if (signal->kind == SIGNAL_STORE && cluster->work.items[signal->work].ends[END_WAITED].lanes & signal->lanes)
            signal->due = 0;
    signals_deliver(cluster, 0);
}

void queue_wait(Warp *warp, QueueKind kind, Cursor cursor, Lanes lanes, uint64_t pending)
{
    if (pending >= GROUP_HISTORY) {
        fault(warp, lanes, ERROR_NOT_SUPPORTED, "at most %d groups may be left pending", GROUP_HISTORY - 1);
        return;
    }
    Cluster *cluster = warp->block->cluster;
    Queue *queue = queue_of(warp, kind);
    int which = kind == QUEUE_WGMMA ? warp->index % WARPGROUP_WARPS : END_WAITED;
    FOR_LANES (lane, lanes) {
        int groups = queue->groups[lane] - (int)pending;
        int end = groups > 0 ? queue->group_ends[lane][(groups - 1) % GROUP_HISTORY] : 0;
        Epoch now = {warp->clocks.agent, warp->clocks.time, 1U << lane};
        for (int *next = &queue->cursors[cursor][lane]; *next < end; *next += cursor == CURSOR_PARTIAL ? 2 : 1)
            issued_end(cluster, queue->work.items[*next], which, now);
    }
    if (kind == QUEUE_BULK && cursor == CURSOR_WAITED)
        deliver_finished_stores(cluster);
}

static void store_chunks(const Signal *signal)
{
    Combine how = signal->in->op->combine;
    size_t bytes = how ? type_bytes(signal->type) : CHUNK;
    for (const StoreChunk *chunk = signal->chunks; chunk < signal->chunks + signal->count; chunk++) {
        if (!how)
            memcpy(chunk->target, chunk->bytes, CHUNK);
        for (size_t at = 0; how && at < CHUNK; at += bytes) {
            uint64_t old = 0, operand = 0;
            memcpy(&old, chunk->target + at, bytes);
            memcpy(&operand, chunk->bytes + at, bytes);
            uint64_t result =
                signal->flushes ? combine_flushing(how, old, operand) : combine(how, signal->type, old, operand);
            memcpy(chunk->target + at, &result, bytes);
        }
    }
}

static void deliver(Cluster *cluster, const Signal *signal)
{
    if (signal->kind == SIGNAL_STORE) {
        store_chunks(signal);
        return;
    }
    Warp *warp = signal->warp;
    Mbarrier *barrier = signal->barrier;
    Epoch phase_end = {barrier->agent, barrier->phase + 1, signal->lanes};
    const Instr *running = warp->in;
    warp->in = signal->in;
    if (signal->kind == SIGNAL_BYTES) {
        work_end(cluster, signal->work, END_SIGNALLED, phase_end);
        mbarrier_update(warp, signal->lanes, barrier, 0, -signal->count);
    } else if (signal->kind == SIGNAL_COMMIT) {
        clock_join(&cluster->pool, &barrier->gathered, &signal->released);
        mbarrier_update(warp, signal->lanes, barrier, 1, 0);
    } else {
        for (int i = signal->first; i < signal->end; i++)
            issued_end(cluster, warp->queues[QUEUE_COPY]->work.items[i], END_SIGNALLED, phase_end);
        for (int i = 0; i < signal->count; i++)
            mbarrier_update(warp, signal->lanes, barrier, 1, 0);
    }
    warp->in = running;
}

void signal_send(Warp *warp, Signal signal)
{
    Launch *launch = warp->launch;
    Cluster *cluster = warp->block->cluster;
    signal.warp = warp;
    signal.in = warp->in;
    uint64_t random_bits = random_next(&launch->random);
    switch (launch->device->settings.schedule) {
    case SCHEDULE_EARLIEST: deliver(cluster, &signal); return;
    case SCHEDULE_LATEST: signal.due = launch->steps + LATEST_DELAY; break;
    case SCHEDULE_SEEDED:
        signal.due = launch->steps + 1 + zero_extend(random_bits >> 8, 1 + (int)(random_bits % 16));
        break;
    }
    /* One thread's arrivals and commits keep their order, because each stands for all of its earlier work. */
    bool ordered = signal.kind == SIGNAL_ARRIVALS || signal.kind == SIGNAL_COMMIT;
    FOR_EACH (earlier, cluster->signals)
        if (ordered && earlier->kind == signal.kind && earlier->warp == warp)
            signal.due = MAX(signal.due, earlier->due);
    PUSH(&cluster->pool, cluster->signals, signal);
}

void signals_deliver(Cluster *cluster, uint64_t steps)
{
    int kept = 0;
    FOR_EACH (signal, cluster->signals) {
        if (signal->due <= steps)
            deliver(cluster, signal);
        else
            cluster->signals.items[kept++] = *signal;
    }
    cluster->signals.count = kept;
}
