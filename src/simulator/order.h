/* Happens-before, by vector clocks.
 *
 * An agent is a warp, whose time ticks each time that it publishes what it has done, or an mbarrier, whose time is
 * its phase. A clock for every thread would cost too much, and one for every warp would miss the races that elected
 * lanes invite. So both what is known and who knows it come in two parts: the whole warp, and some of its lanes.
 * Merging two sets of lanes keeps the later time, which may hide a race but never invents one. */
#ifndef SIM_ORDER_H
#define SIM_ORDER_H

#include "ptx_program.h"

/* A write is visible to the async proxy only once a proxy fence has followed it. */
typedef enum { VIEW_GENERIC, VIEW_ASYNC_SHARED, VIEW_ASYNC_GLOBAL, VIEW_COUNT } View;

/* All that an agent did until `whole` is known, and what `lanes` did until `partial`. */
typedef struct ClockEntry {
    uint32_t whole, partial;
    Lanes lanes;
} ClockEntry;

typedef struct Clock {
    ClockEntry (*agents)[VIEW_COUNT];
    int count;
} Clock;

typedef struct WarpClocks {
    int agent;
    uint32_t time;
    Clock common;
    Clock subset; /* what `subset_lanes` know */
    Lanes subset_lanes;
} WarpClocks;

/* Something that lanes of an agent did. Time 0 is never. */
typedef struct Epoch {
    int agent;
    uint32_t time;
    Lanes lanes;
} Epoch;

/* An asynchronous operation is over for whoever knows of one of its ends: a wait by a warp, or an mbarrier's phase. */
typedef struct Work {
    Epoch ends[4];
} Work;

void clock_join(Pool *pool, Clock *into, const Clock *from);
void clock_add_epoch(Pool *pool, Clock *clock, View view, Epoch epoch);
void clock_clear(Clock *clock);

/* Adds to a clock what some lanes have done and know. */
void order_release(Warp *warp, Lanes lanes, Clock *into);
void order_acquire(Warp *warp, Lanes lanes, const Clock *from);
/* Orders the lanes with each other. */
void order_sync(Warp *warp, Lanes lanes);
void order_proxy_fence(Warp *warp, Lanes lanes, View view);

static inline const Clock *clock_of(const WarpClocks *clocks, Lanes lanes)
{
    return lanes & ~clocks->subset_lanes ? &clocks->common : &clocks->subset;
}

/* The lanes of an agent whose acts at `time` are known. */
static inline Lanes lanes_known(const Clock *clock, View view, int agent, uint32_t time)
{
    if (agent >= clock->count)
        return 0;
    const ClockEntry *known = &clock->agents[agent][view];
    return time <= known->whole ? ALL_LANES : time <= known->partial ? known->lanes : 0;
}

#endif
