/* Named barriers and the cluster barrier. Both count warps, and a warp arrives once all of its lanes have. */
#include "machine.h"

#include <stdio.h>

static bool gather(Warp *warp, const Instr *in, Lanes lanes)
{
    bool aligned = in->op->flags & FLAG_ALIGNED || strncmp(in->op->text, "bar.", 4) == 0;
    return (aligned ? warp_converge : warp_converge_on_opcode)(warp, lanes, ALL_LANES);
}

static uint32_t threads_wanted(const Block *block, const NamedBarrier *barrier)
{
    return barrier->threads ? barrier->threads : (uint32_t)block->live_warps * WARP_SIZE;
}

static uint32_t threads_arrived(const NamedBarrier *barrier)
{
    return (uint32_t)__builtin_popcount(barrier->arrived) * WARP_SIZE;
}

static void complete_if_full(Block *block, NamedBarrier *barrier)
{
    if (!barrier->arrived || threads_arrived(barrier) < threads_wanted(block, barrier))
        return;
    FOR_LANES (index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        order_acquire(warp, ALL_LANES, &barrier->clock);
        warp->in_barrier = false;
        warp->barrier_votes = barrier->votes;
        warp->barrier_threads = barrier->voters;
    }
    clock_clear(&barrier->clock);
    *barrier = (NamedBarrier){.clock = barrier->clock};
}

/* Operands are the barrier and perhaps a count; a reduction has its result before them and its vote after. */
static void run_arrive(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!gather(warp, in, lanes))
        return;
    int reduces = in->op->combine != COMBINE_NONE;
    bool counted = in->operand_count > 1 + 2 * reduces;
    uint32_t id = (uint32_t)source(warp, in, reduces)[first_lane(lanes)];
    uint32_t threads = counted ? (uint32_t)source(warp, in, reduces + 1)[first_lane(lanes)] : 0;
    if (id >= NAMED_BARRIERS || threads % WARP_SIZE || (counted && !threads)) {
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION,
              "barrier %u for %u threads: there are 16 barriers, and counts are positive multiples of 32", id, threads);
        return;
    }
    Block *block = warp->block;
    NamedBarrier *barrier = &block->barriers[id];
    uint32_t before = threads_wanted(block, barrier);
    barrier->threads = threads;
    if (barrier->arrived && before != threads_wanted(block, barrier))
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION,
              "barrier %u is given %u threads here, but %u by a warp that is at it", id, threads_wanted(block, barrier),
              before);
    if (barrier->arrived >> warp->index & 1)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the warp arrives at barrier %u twice before it opens", id);
    barrier->arrived |= 1U << warp->index;
    warp->in_barrier = in->op->form->then;
    barrier->waiting |= (uint32_t)warp->in_barrier << warp->index;
    FOR_LANES (lane, reduces ? lanes : 0) {
        barrier->votes += truth(warp, in, in->operand_count - 1, lane);
        barrier->voters++;
    }
    order_release(warp, ALL_LANES, &barrier->clock);
    complete_if_full(block, barrier);
}

static void wait_until_complete(Warp *warp, const Instr *in, Lanes lanes)
{
    if (warp->in_barrier) {
        warp_stall(warp, lanes);
        return;
    }
    Combine how = in->op->combine;
    FOR_LANES (lane, how ? lanes : 0)
        target(warp, in, 0)[lane] = how == COMBINE_AND  ? warp->barrier_votes == warp->barrier_threads
                                    : how == COMBINE_OR ? warp->barrier_votes > 0
                                                        : warp->barrier_votes;
}

static void complete_cluster_if_full(Cluster *cluster)
{
    if (!cluster->arrived_warps || cluster->arrived_warps < cluster->live_warps)
        return;
    cluster->arrived_warps = 0;
    cluster->phase++;
    clock_join(&cluster->pool, &cluster->finished, &cluster->gathered);
}

static void run_cluster_arrive(Warp *warp, const Instr *in, Lanes lanes)
{
    Cluster *cluster = warp->block->cluster;
    if (!gather(warp, in, lanes))
        return;
    if (warp->in_cluster_barrier)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the warp arrives at the cluster barrier twice without waiting");
    warp->in_cluster_barrier = true;
    warp->cluster_phase = cluster->phase;
    cluster->arrived_warps++;
    order_release(warp, ALL_LANES, &cluster->gathered);
    complete_cluster_if_full(cluster);
}

static void run_cluster_wait(Warp *warp, const Instr *in, Lanes lanes)
{
    const Cluster *cluster = warp->block->cluster;
    if (!warp->in_cluster_barrier || warp->cluster_phase == cluster->phase) {
        warp_stall(warp, lanes);
    } else if (gather(warp, in, lanes)) {
        warp->in_cluster_barrier = false;
        order_acquire(warp, ALL_LANES, &cluster->finished);
    }
}

void barriers_note_exit(Warp *warp)
{
    Cluster *cluster = warp->block->cluster;
    for (int id = 0; id < NAMED_BARRIERS; id++)
        complete_if_full(warp->block, &warp->block->barriers[id]);
    cluster->arrived_warps -= warp->in_cluster_barrier && warp->cluster_phase == cluster->phase;
    complete_cluster_if_full(cluster);
}

void barrier_describe(const Warp *warp, const Instr *in, Lanes lanes)
{
    const Block *block = warp->block;
    for (int id = 0; in->run == wait_until_complete && id < NAMED_BARRIERS; id++)
        if (block->barriers[id].waiting >> warp->index & 1)
            fprintf(stderr, "\n      waits at barrier %d, which has %u of %u threads", id,
                    threads_arrived(&block->barriers[id]), threads_wanted(block, &block->barriers[id]));
    if (in->run == run_cluster_wait)
        fprintf(stderr, "\n      waits at the cluster barrier, which has %d of %d warps", block->cluster->arrived_warps,
                block->cluster->live_warps);
    else if (in->run != wait_until_complete && lanes != warp->live && lanes & warp->waiting &&
             strcmp(in->op->form->name, "mbarrier") != 0)
        fputs("\n      waits for other lanes of its warp to reach this instruction", stderr);
}

const Form barrier_forms[] = {
    {"bar|barrier", "cta? sync aligned?", "", "s?s", .run = run_arrive, .then = wait_until_complete},
    {"bar|barrier", "cta? arrive aligned?", "", "ss", .run = run_arrive},
    {"bar|barrier", "cta? red popc aligned?", "u32", "dss?s", .run = run_arrive, .then = wait_until_complete},
    {"bar|barrier", "cta? red and|or aligned?", "pred", "dss?s", .run = run_arrive, .then = wait_until_complete},
    {"barrier", "cluster arrive release|relaxed? aligned?", "", "", .run = run_cluster_arrive},
    {"barrier", "cluster wait acquire? aligned?", "", "", .run = run_cluster_wait},
    {0},
};
