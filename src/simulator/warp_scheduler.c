/* Runs a launch: keeps as many blocks resident as there are SMs, gives their warps turns, and finds deadlocks.
 *
 * When no warp can move, the next asynchronous signal is delivered. When there is none, waits on mbarriers time out,
 * with the clock jumping ahead, since the program may only be probing or may have a watchdog of its own. If that
 * changes nothing many times over, it is a deadlock. */
#include "machine.h"

#include <inttypes.h>
#include <stdio.h>

enum { TURN_STEPS = 512, MAX_TIMEOUTS = 100 };
static const uint64_t TIMEOUT_NANOSECONDS = 1000000000;

static void split_index(uint64_t index, const unsigned extents[3], unsigned position[3])
{
    for (int axis = 0; axis < 3; axis++) {
        position[axis] = (unsigned)(index % extents[axis]);
        index /= extents[axis];
    }
}

int kernel_registers(const Function *kernel, unsigned threads)
{
    threads = MAX(threads, MAX(volume(kernel->max_threads), volume(kernel->required_threads)));
    unsigned share = SM_REGISTERS / (unsigned)round_up(threads, WARP_SIZE) / MAX(kernel->min_blocks, 1) / 8 * 8;
    return (int)MIN(share, kernel->max_registers ? round_up(kernel->max_registers, 8) : 256);
}

static void set_fixed_registers(Warp *warp, int sm)
{
    const Launch *launch = warp->launch;
    const Block *block = warp->block;
    uint32_t rank_bits = launch->kernel->uses_pairs ? RANKED | block->rank << RANK_SHIFT : 0;
    uint64_t fixed[FIXED_SLOTS] = {
        [SLOT_DYNAMIC_SHARED] = rank_bits | launch->dynamic_shared_start,
        [SLOT_DYNAMIC_SHARED_SIZE] = launch->dynamic_shared_bytes,
        [SLOT_WARPID] = warp->index,
        [SLOT_SMID] = sm % launch->device->settings.sm_count,
        [SLOT_NSMID] = launch->device->settings.sm_count,
        [SLOT_CLUSTER_CTARANK] = block->rank,
        [SLOT_CLUSTER_NCTARANK] = launch->blocks_per_cluster,
    };
    for (int axis = 0; axis < 3; axis++) {
        fixed[SLOT_NTID + axis] = launch->block[axis];
        fixed[SLOT_CTAID + axis] = block->id[axis];
        fixed[SLOT_NCTAID + axis] = launch->grid[axis];
        fixed[SLOT_CLUSTER_CTAID + axis] = block->id[axis] % launch->cluster[axis];
        fixed[SLOT_CLUSTER_NCTAID + axis] = launch->cluster[axis];
        fixed[SLOT_CLUSTERID + axis] = block->id[axis] / launch->cluster[axis];
        fixed[SLOT_NCLUSTERID + axis] = launch->grid[axis] / launch->cluster[axis];
    }
    Row *registers = warp->registers;
    for (Slot slot = 0; slot < FIXED_SLOTS; slot++)
        for (int lane = 0; lane < WARP_SIZE; lane++)
            registers[slot][lane] = fixed[slot];
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        unsigned tid[3];
        split_index(warp->index * WARP_SIZE + lane, launch->block, tid);
        for (int axis = 0; axis < 3; axis++)
            registers[SLOT_TID + axis][lane] = tid[axis];
        Lanes self = 1U << lane, below = self - 1;
        registers[SLOT_LANEID][lane] = lane;
        registers[SLOT_LANEMASK_EQ][lane] = self;
        registers[SLOT_LANEMASK_LT][lane] = below;
        registers[SLOT_LANEMASK_LE][lane] = below | self;
        registers[SLOT_LANEMASK_GT][lane] = ~(below | self);
        registers[SLOT_LANEMASK_GE][lane] = ~below;
    }
}

static void *alloc_poisoned(Pool *pool, size_t bytes)
{
    void *memory = pool_raw(pool, bytes);
    fill_with_poison(memory, bytes);
    return memory;
}

static void start_warp(Launch *launch, Block *block, int index)
{
    const Function *kernel = launch->kernel;
    Cluster *cluster = block->cluster;
    unsigned threads = volume(launch->block);
    Lanes live = (Lanes)zero_extend(ALL_LANES, MIN((int)threads - index * WARP_SIZE, WARP_SIZE));
    Warp *warp = &block->warps[index];
    *warp = (Warp){
        .launch = launch,
        .block = block,
        .index = index,
        .registers = alloc_poisoned(&cluster->pool, kernel->slot_count * sizeof(Row)),
        .constants = (const Row *)kernel->module->constants.items,
        .local = alloc_poisoned(&cluster->pool, (size_t)kernel->local_bytes * WARP_SIZE),
        .live = live,
        .paths = {{kernel->start, live}},
        .path_count = 1,
        .clocks = {.agent = cluster->agent_count++, .time = 1},
        .register_limit = kernel_registers(kernel, threads),
        .register_uses = kernel->uses_wgmma ? register_uses_create(&cluster->pool, kernel->slot_count) : NULL,
    };
    uint64_t traced = launch->device->settings.traced_thread - (uint64_t)block->id[0] * threads;
    if (traced / WARP_SIZE == (uint64_t)index && traced < threads && !block->id[1] && !block->id[2])
        warp->traced = 1U << traced % WARP_SIZE;
    set_fixed_registers(warp, (int)(cluster - launch->resident) * launch->blocks_per_cluster + block->rank);
}

static void start_cluster(Launch *launch, Cluster *cluster, uint64_t index)
{
    Pool *pool = &cluster->pool;
    pool_reset(pool);
    *cluster = (Cluster){.pool = *pool, .live_warps = launch->blocks_per_cluster * launch->warps_per_block};
    cluster->blocks = pool_alloc(pool, launch->blocks_per_cluster * sizeof(Block));
    unsigned clusters[3], position[3];
    for (int axis = 0; axis < 3; axis++)
        clusters[axis] = launch->grid[axis] / launch->cluster[axis];
    split_index(index, clusters, position);
    for (int rank = 0; rank < launch->blocks_per_cluster; rank++) {
        Block *block = &cluster->blocks[rank];
        *block = (Block){
            .cluster = cluster,
            .rank = rank,
            .warps = pool_raw(pool, launch->warps_per_block * sizeof(Warp)),
            .live_warps = launch->warps_per_block,
            .shared = alloc_poisoned(pool, launch->shared_end),
            .shadow = shadow_create(pool, launch->shared_end),
            .follows_earlier_grid = !launch->starts_early,
        };
        split_index(rank, launch->cluster, block->id);
        for (int axis = 0; axis < 3; axis++)
            block->id[axis] += position[axis] * launch->cluster[axis];
        for (int i = 0; i < launch->warps_per_block; i++)
            start_warp(launch, block, i);
    }
}

static Warp *warp_at(const Launch *launch, const Cluster *cluster, int index)
{
    return &cluster->blocks[index / launch->warps_per_block].warps[index % launch->warps_per_block];
}

/* Gives each warp a turn. False if none could move. */
static bool run_round(Launch *launch, Cluster *cluster)
{
    Schedule schedule = launch->device->settings.schedule;
    int count = launch->blocks_per_cluster * launch->warps_per_block;
    uint64_t random_bits = random_next(&launch->random);
    int first = schedule == SCHEDULE_SEEDED ? (int)((random_bits >> 1) % count) : 0;
    bool backwards = schedule == SCHEDULE_SEEDED ? random_bits & 1 : schedule == SCHEDULE_LATEST;
    bool moved = false;
    for (int i = 0; i < count && !launch->result; i++) {
        Warp *warp = warp_at(launch, cluster, (first + (backwards ? count - 1 - i : i)) % count);
        if (!warp->live)
            continue;
        int budget = schedule == SCHEDULE_SEEDED ? 4 * TURN_STEPS >> random_next(&launch->random) % 10 : TURN_STEPS;
        moved |= warp_run(warp, budget);
    }
    signals_deliver(cluster, cluster->live_warps ? launch->steps : UINT64_MAX);
    return moved;
}

static bool deliver_next_signal(Cluster *cluster)
{
    uint64_t due = UINT64_MAX;
    FOR_EACH (signal, cluster->signals)
        due = MIN(due, signal->due);
    signals_deliver(cluster, due);
    return due != UINT64_MAX;
}

static void time_out(Launch *launch)
{
    if (++launch->timeouts > MAX_TIMEOUTS) {
        fflush(stdout);
        launch->result = refuse(ERROR_LAUNCH_TIMEOUT, "in %s: deadlock: every warp is waiting", launch->kernel->name);
        return;
    }
    launch->time += TIMEOUT_NANOSECONDS;
    for (Cluster *cluster = launch->resident; cluster < launch->resident + launch->resident_count; cluster++)
        for (int i = 0; cluster->live_warps && i < launch->blocks_per_cluster * launch->warps_per_block; i++)
            warp_at(launch, cluster, i)->times_out = true;
}

static void run_clusters(Launch *launch, uint64_t total)
{
    uint64_t started = 0, last_start = 0, limit = launch->device->settings.step_limit;
    while (!launch->result) {
        bool running = false, moved = false;
        for (Cluster *cluster = launch->resident; cluster < launch->resident + launch->resident_count; cluster++) {
            if (!cluster->live_warps && started < total && !launch->result) {
                start_cluster(launch, cluster, started++);
                last_start = launch->steps;
            }
            if (cluster->live_warps) {
                running = true;
                bool had_signals = cluster->signals.count;
                moved |= run_round(launch, cluster) || deliver_next_signal(cluster) || had_signals;
            }
        }
        if (!running || launch->result)
            return;
        if (!moved)
            time_out(launch);
        else if (launch->steps - last_start > limit)
            launch->result = refuse(ERROR_LAUNCH_TIMEOUT,
                                    "in %s: blocks are still running after %" PRIu64
                                    " instructions; if the loop does end, raise TILEC_SIM_STEPS",
                                    launch->kernel->name, limit);
    }
}

Result launch_run(Launch *launch)
{
    const Function *kernel = launch->kernel;
    const Settings *settings = &launch->device->settings;
    launch->device->launches++;
    launch->random = settings->seed;
    launch->warps_per_block = (int)(volume(launch->block) + WARP_SIZE - 1) / WARP_SIZE;
    launch->blocks_per_cluster = (int)volume(launch->cluster);
    launch->dynamic_shared_start =
        (uint32_t)round_up(RESERVED_SHARED + kernel->shared_bytes, kernel->module->dynamic_shared_alignment);
    launch->shared_end = launch->dynamic_shared_start + launch->dynamic_shared_bytes;
    launch->resident_count = MAX(settings->sm_count / launch->blocks_per_cluster, 1);

    Pool pool = {0};
    launch->resident = pool_alloc(&pool, launch->resident_count * sizeof(Cluster));
    run_clusters(launch, volume(launch->grid) / launch->blocks_per_cluster);
    if (launch->result == ERROR_LAUNCH_TIMEOUT || (launch->result && launch->timeouts))
        report_warps(launch);
    fflush(stdout);
    for (int i = 0; i < launch->resident_count; i++)
        pool_free(&launch->resident[i].pool);
    pool_free(&pool);
    return launch->result;
}
