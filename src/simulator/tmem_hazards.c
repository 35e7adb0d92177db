/* The order of tcgen05 instructions, and the waits, commits and fences that give it.
 *
 * ld, st, mma and cp are asynchronous, and unordered even within a thread. Of two that use a cell, one of them writing,
 * the first must have ended, unless `is_pipelined` names the pair:
 *
 * - ld and st end at their warp's next wait::ld or wait::st. Another warp must learn of that through a
 *   fence::before_thread_sync, then a barrier or an mbarrier, then a fence::after_thread_sync of its own.
 * - A thread's mma and cp form a stream, which is an agent (order.h) whose time counts them. A commit carries that time
 *   to an mbarrier, and needs no first fence. Shared operands are held until the same time. */
#include "tmem.h"

/* A warp's loads, or its stores. */
typedef struct Transfers {
    LIST(Use *) uses;
    int ended, fenced; /* how many are */
} Transfers;

typedef struct Stream {
    int agent;
    uint32_t time;
} Stream;

typedef struct TmemOrder {
    Transfers transfers[USE_STORE + 1];
    Stream streams[WARP_SIZE];
    WarpClocks fenced; /* what lanes knew at their last fence::after_thread_sync */
} TmemOrder;

static TmemOrder *order_of(Warp *warp)
{
    if (!warp->tmem_order)
        warp->tmem_order = pool_alloc(pool_of(warp), sizeof(TmemOrder));
    return warp->tmem_order;
}

static Stream *stream_of(Warp *warp, unsigned lane)
{
    Stream *stream = &order_of(warp)->streams[lane];
    if (!stream->time)
        *stream = (Stream){warp->block->cluster->agent_count++, 1};
    return stream;
}

/* Work that is over for whoever knows of the stream's present. */
static int stream_work(Warp *warp, const Stream *stream)
{
    int work = work_begin(warp);
    warp->block->cluster->work.items[work].ends[0] = (Epoch){stream->agent, stream->time, ALL_LANES};
    return work;
}

Touch stream_issue(Warp *warp, unsigned lane)
{
    Stream *stream = stream_of(warp, lane);
    stream->time++;
    return (Touch){TOUCH_ASYNC | TOUCH_PROXY, 1U << lane, stream_work(warp, stream)};
}

Use *stream_use(Warp *warp, unsigned lane, UseKind kind)
{
    const Stream *stream = stream_of(warp, lane);
    Use *use = pool_raw(pool_of(warp), sizeof *use);
    *use = (Use){kind, warp, 1U << lane, warp->in, stream->agent, .ended = stream->time, .fenced = stream->time};
    return use;
}

Use *warp_use(Warp *warp, UseKind kind)
{
    TmemOrder *order = order_of(warp);
    Use *use = pool_raw(pool_of(warp), sizeof *use);
    *use = (Use){kind, warp, ALL_LANES, warp->in, .agent = warp->clocks.agent};
    if (kind != USE_DEALLOC)
        PUSH(pool_of(warp), order->transfers[kind].uses, use);
    return use;
}

static bool writes(const Use *use)
{
    return use->kind != USE_LOAD && use->kind != USE_A && use->kind != USE_SCALES;
}

/* The pairs of one thread that run in the order of issue. The ISA lists mma after mma on one accumulator, and mma after
 * cp. FlashAttention and DeepGEMM rely on two more: an mma that overwrites an earlier one's A, and a cp that overwrites
 * its scales, and with them the cp before. */
static bool is_pipelined(const Use *earlier, const Use *use)
{
    if (earlier->agent != use->agent || earlier->ended == use->ended) /* two operands of one mma may not overlap */
        return false;
    switch (earlier->kind) {
    case USE_ACCUMULATOR: return use->kind == USE_ACCUMULATOR && use->accumulator == earlier->accumulator;
    case USE_COPY: return use->kind != USE_COPY || earlier->consumed;
    case USE_A: return use->kind == USE_ACCUMULATOR;
    case USE_SCALES: return use->kind == USE_COPY;
    default: return false;
    }
}

static bool knows(const WarpClocks *clocks, const Use *use, int agent, uint32_t time)
{
    return time && lanes_known(clock_of(clocks, use->lanes), VIEW_GENERIC, agent, time);
}

/* Why a use may overlap an earlier one, or NULL if it cannot. */
static const char *find_race(const Use *earlier, const Use *use)
{
    static const char *const unended[] = {
        [USE_LOAD] = "a load that is still in flight: no tcgen05.wait::ld has followed it",
        [USE_STORE] = "a store that is still in flight: no tcgen05.wait::st has followed it"};
    bool transfer = earlier->kind <= USE_STORE;
    if (!earlier->ended)
        return unended[earlier->kind];
    if ((transfer && earlier->warp == use->warp) || knows(&use->warp->clocks, use, earlier->agent, earlier->ended))
        return NULL;
    return transfer ? "an access by another warp: no barrier lies between its wait and this"
                    : "an operation that may still be in flight: this thread has not observed a tcgen05.commit that "
                      "covers it";
}

/* Which fence is missing between two uses that are otherwise ordered, or NULL. Freeing needs none. */
static const char *find_missing_fence(const Use *earlier, const Use *use)
{
    if (use->kind == USE_DEALLOC || (earlier->kind <= USE_STORE && earlier->warp == use->warp) ||
        knows(&use->warp->tmem_order->fenced, use, earlier->agent, earlier->fenced))
        return NULL;
    return knows(&use->warp->clocks, use, earlier->agent, earlier->fenced)
               ? "an earlier access, and no tcgen05.fence::after_thread_sync follows this thread's wait for it"
               : "another warp's access, and no tcgen05.fence::before_thread_sync lies between that warp's wait and "
                 "its "
                 "arrival";
}

static bool check_order(const Use *earlier, const Use *use, int band, uint32_t column)
{
    unsigned allowed = use->warp->launch->device->settings.allowed;
    if (earlier == use || allowed & ALLOW_RACES || is_pipelined(earlier, use))
        return true;
    const char *race = find_race(earlier, use);
    const char *why = race || allowed & ALLOW_TCGEN05_FENCE ? race : find_missing_fence(earlier, use);
    if (why &&
        fault(use->warp, use->lanes, ERROR_LAUNCH_FAILED, "%s: a %s of tensor memory at lane %d, column %u meets %s",
              race ? "race" : "missing tcgen05 fence",
              use->kind == USE_DEALLOC ? "release"
              : writes(use)            ? "write"
                                       : "read",
              band * BAND, column, why))
        report_place(writes(earlier) ? "the write:" : "the read:", earlier->warp, earlier->lanes, earlier->in);
    return !why;
}

static bool check_history(History history, const Use *use, int band, uint32_t column)
{
    if (!history.write && (use->adds || !writes(use)) &&
        !(use->warp->launch->device->settings.allowed & ALLOW_UNWRITTEN)) {
        fault(use->warp, use->lanes, ERROR_LAUNCH_FAILED,
              "read of unwritten tensor memory at lane %d, column %u (or a race with a write that is yet to come)",
              band * BAND, column);
        return false;
    }
    for (const Reads *read = history.reads; read && writes(use); read = read->next)
        if (!check_order(read->use, use, band, column))
            return false;
    return !history.write || check_order(history.write, use, band, column);
}

static const Reads *add_read(Pool *pool, const Use *use, const Reads *others)
{
    Reads *reads = pool_raw(pool, sizeof *reads);
    *reads = (Reads){use, others};
    return reads;
}

/* A read stands for the earlier ones of its agent and kind, which end no later. */
static History record(History history, Use *use)
{
    if (writes(use))
        return (History){use->kind == USE_DEALLOC ? NULL : use, NULL};
    if (history.write && history.write->agent == use->agent)
        history.write->consumed = true;
    const Reads *kept = add_read(pool_of(use->warp), use, NULL);
    for (const Reads *read = history.reads; read; read = read->next)
        if (read->use->agent != use->agent || read->use->kind != use->kind)
            kept = add_read(pool_of(use->warp), read->use, kept);
    return (History){history.write, kept};
}

static bool check_allocated(const Use *use, Region region)
{
    for (uint32_t at = region.column; at < region.column + region.columns; at = (at / GRANULE + 1) * GRANULE) {
        if (at < TMEM_COLUMNS && tmem_of(region.block)->allocated >> at / GRANULE & 1)
            continue;
        fault(use->warp, use->lanes, ERROR_ILLEGAL_ADDRESS,
              "access outside an allocation of tensor memory: columns %u..%u, but the block does not hold column %u",
              region.column, region.column + region.columns, at);
        return false;
    }
    return true;
}

/* Neighbouring columns mostly have one history, which is then checked once. */
bool tmem_touch(Use *use, Region region)
{
    if (!check_allocated(use, region))
        return false;
    History before = {0}, after = {0};
    bool first = true;
    FOR_LANES (band, region.bands) {
        for (uint32_t column = region.column; column < region.column + region.columns; column++) {
            History *history = &region.block->tmem->history[band][column];
            if (first || history->write != before.write || history->reads != before.reads) {
                if (!check_history(before = *history, use, (int)band, column))
                    return false;
                after = record(before, use);
                first = false;
            }
            *history = after;
        }
    }
    return true;
}

static void run_wait(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!warp_converge_all(warp, lanes))
        return;
    Transfers *transfers = &order_of(warp)->transfers[in->op->form->variant];
    while (transfers->ended < transfers->uses.count)
        transfers->uses.items[transfers->ended++]->ended = warp->clocks.time;
}

static void run_fence_before(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in, (void)lanes;
    for (UseKind kind = USE_LOAD; kind <= USE_STORE; kind++) {
        Transfers *transfers = &order_of(warp)->transfers[kind];
        while (transfers->fenced < transfers->ended)
            transfers->uses.items[transfers->fenced++]->fenced = warp->clocks.time;
    }
}

static void run_fence_after(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in;
    const WarpClocks *now = &warp->clocks;
    WarpClocks *fenced = &order_of(warp)->fenced;
    if (lanes == warp->live) {
        clock_join(pool_of(warp), &fenced->common, &now->common);
        fenced->subset_lanes = 0;
        lanes &= now->subset_lanes;
    }
    if (lanes)
        clock_join(pool_of(warp), &fenced->subset, clock_of(now, lanes));
    fenced->subset_lanes |= lanes;
}

static void commit_to(Warp *warp, unsigned lane, Location location)
{
    const Stream *stream = stream_of(warp, lane);
    Signal signal = {SIGNAL_COMMIT, .lanes = 1U << lane};
    signal.barrier = mbarrier_at(warp, (Touch){TOUCH_ASYNC, signal.lanes, stream_work(warp, stream)}, location);
    if (!signal.barrier)
        return;
    order_release(warp, signal.lanes, &signal.released);
    clock_add_epoch(pool_of(warp), &signal.released, VIEW_GENERIC, (Epoch){stream->agent, stream->time, ALL_LANES});
    signal_send(warp, signal);
}

/* mbarrier [, block mask]. Only the low 32 bits of the address count, even where it is generic. */
static void run_commit(Warp *warp, const Instr *in, Lanes lanes)
{
    bool multicast = in->op->flags & FLAG_MULTICAST;
    FOR_LANES (lane, lanes) {
        Location location = locate(warp, lane, SPACE_CLUSTER, address_of(warp, in, 0, lane), 8, 8);
        if (!multicast)
            commit_to(warp, lane, location);
        FOR_LANES (rank, multicast ? (uint16_t)source(warp, in, 1)[lane] : 0)
            commit_to(warp, lane, locate_in_rank(warp, lane, location, rank));
    }
}

#define COMMIT "commit mbarrier::arrive::one shared::cluster? " CTA_GROUP

const Form tmem_order_forms[] = {
    {"tcgen05", "wait::ld sync aligned", "", "", .run = run_wait, .variant = USE_LOAD},
    {"tcgen05", "wait::st sync aligned", "", "", .run = run_wait, .variant = USE_STORE},
    {"tcgen05", "fence::before_thread_sync", "", "", .run = run_fence_before},
    {"tcgen05", "fence::after_thread_sync", "", "", .run = run_fence_after},
    {"tcgen05", COMMIT, "b64", "a", .run = run_commit},
    {"tcgen05", COMMIT " multicast::cluster", "b64", "as", .run = run_commit},
    {0},
};
