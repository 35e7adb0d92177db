/* Vector clocks, and how synchronisation moves them. */
#include "machine.h"

static void reach(Pool *pool, Clock *clock, int count)
{
    if (count <= clock->count)
        return;
    Clock larger = {.count = (int)round_up(count, 8)};
    larger.agents = pool_alloc(pool, larger.count * sizeof *larger.agents);
    if (clock->count)
        memcpy(larger.agents, clock->agents, clock->count * sizeof *clock->agents);
    *clock = larger;
}

static inline void merge(Known *into, Known from)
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
    reach(pool, into, from->count);
    for (int agent = 0; agent < from->count; agent++)
        for (View view = 0; view < VIEW_COUNT; view++)
            merge(&into->agents[agent][view], from->agents[agent][view]);
}

void clock_learn(Pool *pool, Clock *clock, View view, Moment moment)
{
    reach(pool, clock, moment.agent + 1);
    merge(&clock->agents[moment.agent][view], (Known){0, moment.time, moment.lanes});
}

void clock_clear(Clock *clock)
{
    if (clock->count)
        memset(clock->agents, 0, clock->count * sizeof *clock->agents);
}

/* The present for some lanes, which ends with this call. */
static Moment tick(Warp *warp, Lanes lanes)
{
    return (Moment){warp->observer.agent, warp->observer.time++, lanes | ~warp->live};
}

/* The clock to which some lanes add what they learn; `settle` must follow. */
static Clock *learners_clock(Warp *warp, Lanes lanes)
{
    Observer *observer = &warp->observer;
    if (!observer->further_lanes) {
        if (!(warp->live & ~lanes))
            return &observer->common;
        clock_join(pool_of(warp), &observer->further, &observer->common);
    }
    observer->further_lanes |= lanes;
    return &observer->further;
}

/* Once every lane knows the further clock, it is common. */
static void settle(Warp *warp)
{
    Observer *observer = &warp->observer;
    if (!observer->further_lanes || warp->live & ~observer->further_lanes)
        return;
    clock_join(pool_of(warp), &observer->common, &observer->further);
    observer->further_lanes = 0;
}

void order_release(Warp *warp, Lanes lanes, Clock *into)
{
    const Observer *observer = &warp->observer;
    clock_join(pool_of(warp), into, lanes & observer->further_lanes ? &observer->further : &observer->common);
    clock_learn(pool_of(warp), into, VIEW_GENERIC, tick(warp, lanes));
}

void order_acquire(Warp *warp, Lanes lanes, const Clock *from)
{
    Observer *observer = &warp->observer;
    if (warp->live & ~lanes) {
        clock_join(pool_of(warp), learners_clock(warp, lanes), from);
        settle(warp);
        return;
    }
    clock_join(pool_of(warp), &observer->common, from);
    if (observer->further_lanes)
        clock_join(pool_of(warp), &observer->further, from);
}

void order_sync(Warp *warp, Lanes lanes)
{
    clock_learn(pool_of(warp), learners_clock(warp, lanes), VIEW_GENERIC, tick(warp, lanes));
    settle(warp);
}

static void fence_clock(Pool *pool, Clock *clock, View view, Moment own)
{
    for (int agent = 0; agent < clock->count; agent++)
        merge(&clock->agents[agent][view], clock->agents[agent][VIEW_GENERIC]);
    clock_learn(pool, clock, view, own);
}

void order_proxy_fence(Warp *warp, Lanes lanes, View view)
{
    Observer *observer = &warp->observer;
    Moment own = tick(warp, lanes);
    if (warp->live & ~lanes) {
        fence_clock(pool_of(warp), learners_clock(warp, lanes), view, own);
        settle(warp);
        return;
    }
    fence_clock(pool_of(warp), &observer->common, view, own);
    if (observer->further_lanes)
        fence_clock(pool_of(warp), &observer->further, view, own);
}
