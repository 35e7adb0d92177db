/* mbarrier objects. The eight bytes in shared memory hold a tag and the number of the real object, so that one that
 * was never initialised, or has been overwritten, is caught. */
#include "machine.h"

#include <inttypes.h>
#include <stdio.h>

enum { TAG = 0x6d626172, MAX_COUNT = (1 << 20) - 1 };

typedef struct Handle {
    uint32_t tag, index;
} Handle;

static Mbarrier *find(const Block *block, uint64_t offset)
{
    Handle handle;
    memcpy(&handle, block->shared + offset, sizeof handle);
    if (handle.tag != TAG || handle.index >= (uint32_t)block->mbarriers.count)
        return NULL;
    Mbarrier *barrier = block->mbarriers.items[handle.index];
    return barrier->offset == offset ? barrier : NULL;
}

/* Whether a location is an mbarrier's, without checking the order of accesses. */
static Mbarrier *find_or_fault(Warp *warp, Lanes lanes, Location location)
{
    Mbarrier *barrier = location.space == SPACE_SHARED ? find(location.block, location.offset) : NULL;
    if (!barrier)
        fault(warp, lanes, ERROR_LAUNCH_FAILED,
              "no mbarrier is at shared address %" PRIu64 ": it is not initialised yet, or has been overwritten",
              location.offset);
    return barrier;
}

Mbarrier *mbarrier_at(Warp *warp, Touch how, Location location)
{
    Mbarrier *barrier = find_or_fault(warp, how.lanes, location);
    how.kind |= TOUCH_STRONG;
    return barrier && touch(warp, how, location, sizeof(Handle), NULL) ? barrier : NULL;
}

void mbarrier_update(Warp *warp, Lanes lanes, Mbarrier *barrier, int64_t arrivals, int64_t bytes)
{
    int64_t total = barrier->bytes + bytes;
    if (arrivals > barrier->pending || total > MAX_COUNT || total < -MAX_COUNT) {
        fault(warp, lanes, ERROR_LAUNCH_FAILED,
              "the mbarrier at shared address %u overflows: it awaits %d arrivals and %d bytes in phase %u, and gets "
              "%" PRId64 " arrivals and expects %" PRId64 " more bytes",
              barrier->offset, barrier->pending, barrier->bytes, barrier->phase, arrivals, bytes);
        return;
    }
    warp->launch->timeouts = 0;
    barrier->bytes = (int32_t)total;
    barrier->pending -= (int32_t)arrivals;
    if (barrier->pending || barrier->bytes)
        return;
    if (barrier->expectation == EXPECTATION_BEFORE_COPIES)
        fault(warp, lanes, ERROR_LAUNCH_FAILED,
              "phase %u of the mbarrier at shared address %u may end early: only arrivals of cp.async follow its "
              "expect_tx, and they may overtake it",
              barrier->phase, barrier->offset);
    barrier->expectation = EXPECTATION_SAFE;
    barrier->pending = barrier->arrivals;
    barrier->phase++;
    clock_join(pool_of(warp), &barrier->finished, &barrier->gathered);
    clock_add_epoch(pool_of(warp), &barrier->finished, VIEW_GENERIC,
                    (Epoch){barrier->agent, barrier->phase, ALL_LANES});
}

static Location locate_operand(Warp *warp, const Instr *in, int operand, unsigned lane)
{
    return locate(warp, lane, in->op->space, address_of(warp, in, operand, lane), sizeof(Handle), sizeof(Handle));
}

/* The first of the lanes, and those that agree with it on an operand. */
static Lanes alike(const Warp *warp, const Instr *in, int operand, Lanes lanes)
{
    const uint64_t *row = source(warp, in, operand);
    uint32_t first = (uint32_t)row[first_lane(lanes)];
    Lanes same = 0;
    for (int lane = 0; lane < WARP_SIZE; lane++)
        same |= (Lanes)((uint32_t)row[lane] == first) << lane;
    return lanes & same;
}

static void run_init(Warp *warp, const Instr *in, Lanes lanes)
{
    FOR_LANES (lane, lanes) {
        Location location = locate_operand(warp, in, 0, lane);
        uint32_t count = (uint32_t)source(warp, in, 1)[lane];
        if (!touch(warp, (Touch){.kind = TOUCH_WRITE, .lanes = 1U << lane}, location, sizeof(Handle), NULL))
            return;
        Block *block = warp->block;
        if (!count || count > MAX_COUNT || location.block != block) {
            fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION,
                  "an mbarrier is in its block's shared memory and counts 1 to %d arrivals; this one counts %u",
                  MAX_COUNT, count);
            return;
        }
        Mbarrier *barrier = pool_alloc(pool_of(warp), sizeof *barrier);
        *barrier = (Mbarrier){.block = block,
                              .offset = (uint32_t)location.offset,
                              .agent = block->cluster->agent_count++,
                              .arrivals = (int32_t)count,
                              .pending = (int32_t)count};
        memcpy(location.bytes, &(Handle){TAG, block->mbarriers.count}, sizeof(Handle));
        PUSH(pool_of(warp), block->mbarriers, barrier);
    }
}

static void run_inval(Warp *warp, const Instr *in, Lanes lanes)
{
    FOR_LANES (lane, lanes) {
        Location location = locate_operand(warp, in, 0, lane);
        if (touch(warp, (Touch){.kind = TOUCH_WRITE, .lanes = 1U << lane}, location, sizeof(Handle), NULL))
            fill_with_poison(location.bytes, sizeof(Handle));
    }
}

/* The state that an arrival returns is the number of its phase. */
static void run_arrive(Warp *warp, const Instr *in, Lanes lanes)
{
    bool expects = in->op->flags & FLAG_EXPECT;
    for (Lanes rest = lanes, group; rest; rest &= ~group) {
        group = alike(warp, in, 1, rest);
        Mbarrier *barrier = mbarrier_at(warp, (Touch){.lanes = group}, locate_operand(warp, in, 1, first_lane(group)));
        if (!barrier)
            return;
        order_release(warp, group, &barrier->gathered);
        barrier->expectation = EXPECTATION_SAFE;
        FOR_LANES (lane, group) {
            uint32_t count = in->operand_count > 2 ? (uint32_t)source(warp, in, 2)[lane] : 1;
            target(warp, in, 0)[lane] = barrier->phase;
            mbarrier_update(warp, 1U << lane, barrier, expects ? 1 : count, expects ? count : 0);
        }
    }
}

static void run_count_bytes(Warp *warp, const Instr *in, Lanes lanes)
{
    FOR_LANES (lane, lanes) {
        Mbarrier *barrier = mbarrier_at(warp, (Touch){.lanes = 1U << lane}, locate_operand(warp, in, 0, lane));
        int64_t bytes = (uint32_t)source(warp, in, 1)[lane];
        if (!barrier)
            return;
        if (in->op->flags & FLAG_EXPECT)
            barrier->expectation = EXPECTATION_ALONE;
        mbarrier_update(warp, 1U << lane, barrier, 0, in->op->flags & FLAG_EXPECT ? bytes : -bytes);
    }
}

/* A wait that is not yet satisfied stalls, since a thread may always be slow. It gives false when the whole launch
 * is stuck, and now and then under a seeded schedule. */
static bool wait_times_out(Warp *warp, Lanes lanes)
{
    Launch *launch = warp->launch;
    bool wait_times_out = warp->times_out || (launch->device->settings.schedule == SCHEDULE_SEEDED &&
                                              !(lanes & warp->waiting) && random_next(&launch->random) % 8 == 0);
    warp->times_out = false;
    return wait_times_out;
}

static void run_wait(Warp *warp, const Instr *in, Lanes lanes)
{
    for (Lanes rest = lanes, group; rest; rest &= ~group) {
        group = alike(warp, in, 2, alike(warp, in, 1, rest));
        Location location = locate_operand(warp, in, 1, first_lane(group));
        const Mbarrier *barrier = find_or_fault(warp, group, location);
        if (!barrier)
            return;
        if (barrier->block != warp->block)
            fault(warp, group, ERROR_ILLEGAL_ADDRESS, "wait on another block's mbarrier");
        bool passed = (barrier->phase ^ source(warp, in, 2)[first_lane(group)]) & 1;
        if (!passed && !wait_times_out(warp, group)) {
            warp_stall(warp, group);
            continue;
        }
        if (passed && mbarrier_at(warp, (Touch){.lanes = group}, location))
            order_acquire(warp, group, &barrier->finished);
        FOR_LANES (lane, group)
            target(warp, in, 0)[lane] = passed;
    }
}

/* Arrives when the lanes' earlier cp.async copies are done. Without .noinc, that arrival is an extra one. */
static void run_copies_arrive(Warp *warp, const Instr *in, Lanes lanes)
{
    Queue *queue = queue_of(warp, QUEUE_COPY);
    for (Lanes rest = lanes, group; rest; rest &= ~group) {
        group = alike(warp, in, 0, rest);
        Mbarrier *barrier = mbarrier_at(warp, (Touch){.lanes = group}, locate_operand(warp, in, 0, first_lane(group)));
        if (!barrier)
            return;
        Signal signal = {SIGNAL_ARRIVALS,
                         .lanes = group,
                         .barrier = barrier,
                         .count = __builtin_popcount(group),
                         .first = queue->work.count,
                         .end = queue->work.count};
        FOR_LANES (lane, group) {
            signal.first = MIN(signal.first, queue->cursors[CURSOR_PARTIAL][lane]);
            queue->cursors[CURSOR_PARTIAL][lane] = signal.end;
        }
        if (barrier->expectation == EXPECTATION_ALONE)
            barrier->expectation = EXPECTATION_BEFORE_COPIES;
        barrier->pending += in->op->form->variant * signal.count;
        signal_send(warp, signal);
    }
}

void mbarrier_describe(const Warp *warp, const Instr *in, Lanes lanes)
{
    if (in->run != run_wait)
        return;
    uint64_t offset = zero_extend(address_of(warp, in, 1, first_lane(lanes)), RANK_SHIFT);
    const Mbarrier *barrier = offset + sizeof(Handle) <= warp->launch->shared_end ? find(warp->block, offset) : NULL;
    if (barrier)
        fprintf(stderr,
                "\n      waits for parity %d of the mbarrier at shared address %u, whose phase %u lacks %d of %d "
                "arrivals and %d bytes",
                (int)(source(warp, in, 2)[first_lane(lanes)] & 1), barrier->offset, barrier->phase, barrier->pending,
                barrier->arrivals, barrier->bytes);
}

#define ANYWHERE " cta|cluster? " ANY_SHARED "?"
#define WAIT " parity? acquire|relaxed? cta|cluster? " OWN_SHARED "?"

const Form mbarrier_forms[] = {
    {"mbarrier", "init " OWN_SHARED "?", "b64", "as", .run = run_init},
    {"mbarrier", "inval " OWN_SHARED "?", "b64", "a", .run = run_inval},
    {"mbarrier", "arrive noComplete? release|relaxed?" ANYWHERE, "b64", "da?s", .run = run_arrive},
    {"mbarrier", "arrive expect_tx release|relaxed?" ANYWHERE, "b64", "das", .run = run_arrive},
    {"mbarrier", "expect_tx|complete_tx relaxed?" ANYWHERE, "b64", "as", .run = run_count_bytes},
    {"mbarrier", "test_wait" WAIT, "b64", "das", .run = run_wait},
    {"mbarrier", "try_wait" WAIT, "b64", "das?s", .run = run_wait},
    {"cp", "async mbarrier arrive noinc " OWN_SHARED "?", "b64", "a", .run = run_copies_arrive},
    {"cp", "async mbarrier arrive " OWN_SHARED "?", "b64", "a", .run = run_copies_arrive, .variant = 1},
    {0},
};
