/* Vector clocks, and how synchronisation moves them. */
#include "machine.h"

static void clock_reserve(Pool *pool, Clock *clock, int count)
{
    if (count <= clock->count)
        return;
    Clock larger = {.count = (int)round_up(count, 8)};
    larger.agents = pool_alloc(pool, larger.count * sizeof *larger.agents);
    if (clock->count)
        memcpy(larger.agents, clock->agents, clock->count * sizeof *clock->agents);
    *clock = larger;
}

static inline void merge(ClockEntry *into, ClockEntry from)
{
    into->whole = MAX(into->whole, from.whole);
    if (into->partial <= into->whole)
        into->lanes = 0;
    if (from.partial <= into->whole)
        return;
    into->partial = MAX(into->partial, from.partial);
    into->lanes |= from.lanes;
    if (into->lanes == ALL_LANES)
        into->whole = into->partial;
}

void clock_join(Pool *pool, Clock *into, const Clock *from)
{
    clock_reserve(pool, into, from->count);
    for (int agent = 0; agent < from->count; agent++)
        for (View view = 0; view < VIEW_COUNT; view++)
            merge(&into->agents[agent][view], from->agents[agent][view]);
}

void clock_add_epoch(Pool *pool, Clock *clock, View view, Epoch epoch)
{
    clock_reserve(pool, clock, epoch.agent + 1);
    merge(&clock->agents[epoch.agent][view], (ClockEntry){0, epoch.time, epoch.lanes});
}

void clock_clear(Clock *clock)
{
    if (clock->count)
        memset(clock->agents, 0, clock->count * sizeof *clock->agents);
}

/* The present for some lanes, which ends with this call. */
static Epoch tick(Warp *warp, Lanes lanes)
{
    return (Epoch){warp->clocks.agent, warp->clocks.time++, lanes | ~warp->live};
}

/* The clock to which some lanes add what they learn; `merge_clocks` must follow. */
static Clock *clock_to_update(Warp *warp, Lanes lanes)
{
    WarpClocks *clocks = &warp->clocks;
    if (!clocks->subset_lanes) {
        if (!(warp->live & ~lanes))
            return &clocks->common;
        clock_join(pool_of(warp), &clocks->subset, &clocks->common);
    }
    clocks->subset_lanes |= lanes;
    return &clocks->subset;
}

/* Once every lane knows the clock of the subset, it is common. */
static void merge_clocks(Warp *warp)
{
    WarpClocks *clocks = &warp->clocks;
    if (!clocks->subset_lanes || warp->live & ~clocks->subset_lanes)
        return;
    clock_join(pool_of(warp), &clocks->common, &clocks->subset);
    clocks->subset_lanes = 0;
}

void order_release(Warp *warp, Lanes lanes, Clock *into)
{
    const WarpClocks *clocks = &warp->clocks;
    clock_join(pool_of(warp), into, lanes & clocks->subset_lanes ? &clocks->subset : &clocks->common);
    clock_add_epoch(pool_of(warp), into, VIEW_GENERIC, tick(warp, lanes));
}

void order_acquire(Warp *warp, Lanes lanes, const Clock *from)
{
    WarpClocks *clocks = &warp->clocks;
    if (warp->live & ~lanes) {
        clock_join(pool_of(warp), clock_to_update(warp, lanes), from);
        merge_clocks(warp);
        return;
    }
    clock_join(pool_of(warp), &clocks->common, from);
    if (clocks->subset_lanes)
        clock_join(pool_of(warp), &clocks->subset, from);
}

void order_sync(Warp *warp, Lanes lanes)
{
    clock_add_epoch(pool_of(warp), clock_to_update(warp, lanes), VIEW_GENERIC, tick(warp, lanes));
    merge_clocks(warp);
}

static void fence_clock(Pool *pool, Clock *clock, View view, Epoch own)
{
    for (int agent = 0; agent < clock->count; agent++)
        merge(&clock->agents[agent][view], clock->agents[agent][VIEW_GENERIC]);
    clock_add_epoch(pool, clock, view, own);
}

void order_proxy_fence(Warp *warp, Lanes lanes, View view)
{
    WarpClocks *clocks = &warp->clocks;
    Epoch own = tick(warp, lanes);
    if (warp->live & ~lanes) {
        fence_clock(pool_of(warp), clock_to_update(warp, lanes), view, own);
        merge_clocks(warp);
        return;
    }
    fence_clock(pool_of(warp), &clocks->common, view, own);
    if (clocks->subset_lanes)
        fence_clock(pool_of(warp), &clocks->subset, view, own);
}
