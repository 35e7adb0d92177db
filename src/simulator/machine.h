/* The simulator's model of a running launch: clusters of blocks of warps, on one thread of the host.
 *
 * driver_api.h is the way in. A module is decoded once (ptx_program.h); warp_scheduler.c then gives each resident warp
 * a turn, in which an instruction runs for a set of the warp's lanes at a time. One that cannot finish stalls its
 * lanes, and is run again on the warp's next turn. These hold throughout:
 *
 * - Memory is sequentially consistent. Except for a bulk store, data moves when an instruction issues, and only the
 *   completion of asynchronous work is delayed. A program that could tell the difference has a race.
 * - Every access goes through `locate`, which checks its address, and `touch`, which checks it against happens-before
 *   (order.h). So a race is reported whether or not the schedule made it change a result.
 * - The first fault ends the launch. Nothing unknown is ignored, and the same settings give the same run.
 * - No code is shared with the compiler or the runtime, whose misreadings of the PTX ISA it must catch. */
#ifndef SIM_MACHINE_H
#define SIM_MACHINE_H

#include "order.h"

enum { NAMED_BARRIERS = 16, WARPGROUP_WARPS = 4, GROUP_HISTORY = 64, CHUNK = 16 };

typedef struct Launch Launch;
typedef struct Cluster Cluster;
typedef struct Block Block;

/* Lanes that are at one instruction. */
typedef struct Path {
    int pc;
    Lanes lanes;
} Path;

typedef enum { QUEUE_COPY, QUEUE_BULK, QUEUE_WGMMA, QUEUE_COUNT } QueueKind;

/* How far a lane has waited for a queue's work; and how far it has waited for bulk stores to read their sources, or has
 * announced its copies to an mbarrier. */
typedef enum { CURSOR_WAITED, CURSOR_PARTIAL, CURSOR_COUNT } Cursor;

/* Work in a queue. Only the lanes that issued it can wait for it or announce it. */
typedef struct Issued {
    int work;
    Lanes lanes;
} Issued;

/* A warp's asynchronous operations of one kind, in order of issue. Each thread commits and waits for itself. */
typedef struct Queue {
    LIST(Issued) work;
    int groups[WARP_SIZE];
    int group_ends[WARP_SIZE][GROUP_HISTORY];
    int cursors[CURSOR_COUNT][WARP_SIZE]; /* how much work each lane has seen finish */
} Queue;

struct Warp {
    Launch *launch;
    Block *block;
    int index; /* in its block */
    Row *registers;
    const Row *constants;
    uint8_t *local;

    Lanes live, traced;
    Lanes stalled; /* for the rest of this turn */
    Lanes waiting; /* stalled on the last turn too */
    Lanes moved;   /* by the instruction that is running */
    Path paths[WARP_SIZE];
    int path_count;
    const Instr *in; /* that is running */

    WarpClocks clocks;
    bool has_fenced, has_polled;
    bool in_barrier, in_cluster_barrier, at_wgmma, times_out;
    uint32_t barrier_votes, barrier_threads;
    uint64_t cluster_phase;
    int register_limit;
    Queue *queues[QUEUE_COUNT];
    struct RegisterUse *register_uses; /* in kernels with wgmma */
    uint32_t wgmma_fences;
    struct TmemOrder *tmem_order; /* once it has run a tcgen05 instruction */
};

typedef struct NamedBarrier {
    uint32_t arrived, waiting; /* sets of warps */
    uint32_t threads;          /* 0 for all that are left */
    uint32_t votes, voters;
    Clock clock;
} NamedBarrier;

/* What has followed a phase's last plain `expect_tx`. An ordinary arrival keeps the phase open until the bytes are
 * expected, but that of a cp.async may overtake it. */
typedef enum Expectation { EXPECTATION_SAFE, EXPECTATION_ALONE, EXPECTATION_BEFORE_COPIES } Expectation;

typedef struct Mbarrier {
    Block *block;
    uint32_t offset;
    int agent;
    uint32_t phase;
    int32_t arrivals, pending, bytes;
    Expectation expectation;
    Clock gathered, finished;
} Mbarrier;

struct Block {
    Cluster *cluster;
    unsigned id[3];
    int rank;
    Warp *warps;
    int live_warps;
    uint8_t *shared; /* indexed by address */
    struct Shadow *shadow;
    struct TensorMemory *tmem; /* once it is used; see tmem.h */
    NamedBarrier barriers[NAMED_BARRIERS];
    LIST(Mbarrier *) mbarriers;
    int free_registers; /* per thread of a warp */
    bool follows_earlier_grid;
};

typedef enum { SIGNAL_BYTES, SIGNAL_ARRIVALS, SIGNAL_COMMIT, SIGNAL_STORE } SignalKind;

/* A piece of a bulk store. */
typedef struct StoreChunk {
    uint8_t *target;
    uint8_t bytes[CHUNK];
} StoreChunk;

/* The end of an asynchronous operation, which the schedule delays. */
typedef struct Signal {
    SignalKind kind;
    uint64_t due;
    Warp *warp;
    const Instr *in;
    Lanes lanes;
    int work;
    Mbarrier *barrier;
    int count;      /* of bytes or arrivals */
    int first, end; /* the part of the warp's copy queue that arrivals announce */
    Clock released; /* by a tcgen05.commit */
    StoreChunk *chunks;
    Type type; /* of a reduction */
    bool flushes;
} Signal;

struct Cluster {
    Pool pool;
    Block *blocks;
    int live_warps;
    int agent_count;
    LIST(Work) work;
    LIST(Signal) signals;
    int arrived_warps;
    uint64_t phase;
    Clock gathered, finished; /* of its barrier */
    Clock flags;              /* what releasing stores and atomics have published */
};

struct Launch {
    Device *device;
    const Function *kernel;
    unsigned grid[3], block[3], cluster[3];
    uint32_t dynamic_shared_bytes;
    uint8_t *parameters;
    bool starts_early; /* a programmatic dependent launch */

    int warps_per_block, blocks_per_cluster;
    uint32_t dynamic_shared_start, shared_end;
    Cluster *resident;
    int resident_count;
    uint64_t random, steps, time;
    int timeouts; /* in a row, with nothing else happening */
    Allocation *last_allocation;
    Result result;
};

/* warp_scheduler.c */

/* Runs a launch whose first group of fields is set. */
Result launch_run(Launch *launch);
/* The registers that each thread of a kernel starts with. */
int kernel_registers(const Function *kernel, unsigned threads);

static inline uint64_t volume(const unsigned extents[3])
{
    return (uint64_t)extents[0] * extents[1] * extents[2];
}

/* warp.c */

/* Runs about `budget` instructions. False if every lane was stalled. */
bool warp_run(Warp *warp, int budget);
void warp_jump(Warp *warp, Lanes lanes, int pc);
void warp_exit(Warp *warp, Lanes lanes);
void warp_stall(Warp *warp, Lanes lanes);
/* Whether all live `members` are among `lanes`, which stall if not. */
bool warp_converge(Warp *warp, Lanes lanes, Lanes members);
/* The same, but members may be at other instructions of the same kind, and are then moved past them. */
bool warp_converge_on_opcode(Warp *warp, Lanes lanes, Lanes members);
/* Converges for an instruction that needs all 32 lanes. */
bool warp_converge_all(Warp *warp, Lanes lanes);

static inline int pc_of(const Warp *warp, const Instr *in)
{
    return (int)(in - warp->launch->kernel->module->code.items);
}

static inline Pool *pool_of(const Warp *warp)
{
    return &warp->block->cluster->pool;
}

static inline int first_lane(Lanes lanes)
{
    return __builtin_ctz(lanes);
}

static inline const uint64_t *row_of(const Warp *warp, Slot slot)
{
    return slot >= 0 ? warp->registers[slot] : warp->constants[~slot];
}

/* An operand's row, and one element's row of a vector. */
static inline const uint64_t *source(const Warp *warp, const Instr *in, int operand)
{
    return row_of(warp, in->operands[operand].slots[0]);
}

static inline const uint64_t *element(const Warp *warp, const Instr *in, int operand, int index)
{
    return row_of(warp, in->operands[operand].slots[index]);
}

static inline uint64_t *target(Warp *warp, const Instr *in, int index)
{
    return warp->registers[in->operands[0].slots[index]];
}

static inline bool truth(const Warp *warp, const Instr *in, int operand, unsigned lane)
{
    return (source(warp, in, operand)[lane] & 1) != in->operands[operand].negated;
}

/* Sets one element of the first operand. */
static inline void put(Warp *warp, const Instr *in, int index, Lanes lanes, const Row values)
{
    uint64_t *row = target(warp, in, index);
    if (lanes == ALL_LANES)
        memmove(row, values, sizeof(Row));
    else
        FOR_LANES (lane, lanes)
            row[lane] = values[lane];
}

/* fault_report.c */

/* Fails the launch and prints why, with the place of the running instruction. Only the first fault is printed, and
 * only for it is the result true. */
PRINTF_LIKE(4) bool fault(Warp *warp, Lanes lanes, Result result, const char *format, ...);
/* Adds another place to a fault's message. */
void report_place(const char *prefix, const Warp *warp, Lanes lanes, const Instr *in);
/* Prints an instruction that a lane has run, and its results. */
void report_step(const Warp *warp, const Instr *in, unsigned lane);
/* Lists every warp that has not finished, and what it waits for. */
void report_warps(const Launch *launch);

/* address_spaces.c */

typedef struct Location {
    Space space;     /* never generic or cluster */
    Block *block;    /* whose shared memory it is */
    uint64_t offset; /* in shared memory, or the global address */
    uint8_t *bytes;  /* NULL after a fault */
} Location;

/* Finds `size` bytes, or faults if they are not all there or not aligned. */
Location locate(Warp *warp, unsigned lane, Space space, uint64_t address, uint64_t size, unsigned alignment);
/* The same byte of another block's shared memory. */
Location locate_in_rank(Warp *warp, unsigned lane, Location location, unsigned rank);

static inline uint64_t address_of(const Warp *warp, const Instr *in, int operand, unsigned lane)
{
    return source(warp, in, operand)[lane] + (uint64_t)in->operands[operand].offset;
}

/* XORs the bits that choose a 16-byte chunk with those that choose a 128-byte line. `width` is 16 for no swizzle. */
static inline uint64_t swizzle(uint64_t address, unsigned width)
{
    return address ^ (address >> 7 & (width / CHUNK - 1)) << 4;
}

/* races.c */

enum {
    TOUCH_READ = 0,
    TOUCH_WRITE = 1,
    TOUCH_STRONG = 2,     /* atomic: it does not race with other strong accesses */
    TOUCH_WARP = 4,       /* made by the warp as one, so that any lane may order it */
    TOUCH_ASYNC = 8,      /* lasts until its Work finishes */
    TOUCH_PROXY = 16,     /* through the async proxy */
    TOUCH_UNTRACKED = 32, /* checked against earlier accesses only */
};

typedef struct Touch {
    unsigned kind;
    Lanes lanes;
    int work;
} Touch;

/* Checks an access against earlier ones and records it. Call it before writing `data`, which may be NULL if the new
 * bytes are not known. False after a fault. */
bool touch(Warp *warp, Touch how, Location location, uint64_t size, const void *data);
struct Shadow *shadow_create(Pool *pool, uint32_t shared_end);
/* Faults if a block's shared memory may still be in use now that its last warp has exited. */
void check_block_exit(Warp *last);

/* async.c */

/* New work. Only a signal finishes it, unless it is also put in a queue. */
int work_begin(Warp *warp);
void queue_add(Warp *warp, QueueKind kind, Lanes lanes, int work);
Queue *queue_of(Warp *warp, QueueKind kind);
void queue_commit(Warp *warp, QueueKind kind, Lanes lanes);
/* Finishes all but the newest `pending` groups. A bulk store is two pieces of work, its read and then its write,
 * and CURSOR_PARTIAL waits for the reads alone. */
void queue_wait(Warp *warp, QueueKind kind, Cursor cursor, Lanes lanes, uint64_t pending);
/* Sends a signal from the running instruction, now or later. */
void signal_send(Warp *warp, Signal signal);
/* Delivers the signals that are due by `steps`. */
void signals_deliver(Cluster *cluster, uint64_t steps);

/* named_barrier.c, mbarrier.c and branches.c */

/* Lets barriers go that were waiting only for a warp that has exited. */
void barriers_note_exit(Warp *warp);
/* NULL after a fault. */
Mbarrier *mbarrier_at(Warp *warp, Touch how, Location location);
void mbarrier_update(Warp *warp, Lanes lanes, Mbarrier *barrier, int64_t arrivals, int64_t bytes);
/* These print what a stalled path waits for, if it is theirs. */
void barrier_describe(const Warp *warp, const Instr *in, Lanes lanes);
void mbarrier_describe(const Warp *warp, const Instr *in, Lanes lanes);
void setmaxnreg_describe(const Warp *warp, const Instr *in);

/* memory.c */

/* What an atomic or a reduction leaves in memory. */
uint64_t combine(Combine how, Type type, uint64_t old, uint64_t operand);
uint64_t combine_flushing(Combine how, uint64_t old, uint64_t operand); /* for f32, without subnormals */

/* tmem.c */

/* Faults if a block whose last warp has exited still holds tensor memory. */
void tmem_check_exit(Warp *last);
void tmem_describe(const Warp *warp, const Instr *in);

/* wgmma_hazards.c */

struct RegisterUse *register_uses_create(Pool *pool, int slot_count);
/* Faults if an instruction other than wgmma touches registers that are in flight. */
void wgmma_check_registers(Warp *warp, const Instr *in, Lanes lanes);
/* Puts the registers of the wgmma that was last queued in flight. */
void wgmma_hold_registers(Warp *warp, const Instr *in);

#endif
