/* Blackwell's tensor memory, which the tcgen05 instructions work on.
 *
 * An SM has 128 lanes of 512 cells, and an address is `lane << 16 | column`. These lanes are rows of memory, not
 * threads: warp w loads and stores only the quarter that starts at lane 32 (w % 4). Every instruction uses whole bands
 * of 16 lanes, so accesses are checked for each column of each band. As in shared memory, data moves when an
 * instruction issues, and tmem_hazards.c faults wherever a program could tell. */
#ifndef SIM_TMEM_H
#define SIM_TMEM_H

#include "machine.h"

enum { TMEM_LANES = 128, TMEM_COLUMNS = 512, QUARTER = 32, BAND = 16, BANDS = TMEM_LANES / BAND, ALL_BANDS = 0xff };
enum { GRANULE = 32 }; /* columns are allocated in multiples of this */

/* How an instruction uses cells. */
typedef enum { USE_LOAD, USE_STORE, USE_ACCUMULATOR, USE_A, USE_SCALES, USE_COPY, USE_DEALLOC } UseKind;

typedef struct Use {
    UseKind kind;
    Warp *warp;
    Lanes lanes;
    const Instr *in;
    int agent;              /* the warp for ld and st; for mma and cp, the stream of its thread's operations */
    uint32_t ended, fenced; /* that agent's times of its end and of the fence::before_thread_sync after it, or 0 */
    uint64_t accumulator;   /* an mma's address, shape and kind */
    bool adds;              /* an mma reads the accumulator first */
    bool consumed;          /* a later mma of its thread has read what a cp wrote */
} Use;

/* Columns share these lists, which never change. */
typedef struct Reads {
    const Use *use;
    const struct Reads *next;
} Reads;

typedef struct History {
    Use *write;
    const Reads *reads; /* since that write */
} History;

typedef struct TensorMemory {
    uint32_t (*cells)[TMEM_COLUMNS];
    History history[BANDS][TMEM_COLUMNS];
    unsigned allocated; /* a bit for each granule */
    uint32_t last_size; /* of an allocation */
    bool relinquished;
    int meetings; /* the instructions reached that the block's peer must reach too */
} TensorMemory;

typedef struct Region {
    Block *block;
    unsigned bands; /* a bit for each */
    uint32_t column, columns;
} Region;

static inline uint32_t lane_in(uint64_t address)
{
    return (uint32_t)address >> 16;
}

static inline uint32_t column_in(uint64_t address)
{
    return (uint16_t)address;
}

/* tmem.c */

TensorMemory *tmem_of(Block *block);
/* The blocks that an instruction acts on: its own, or both of a pair. Returns their number, or 0 after a fault. */
int tmem_blocks(Warp *warp, Lanes lanes, Block **first);

/* tmem_hazards.c */

/* A use by the running instruction of the whole warp. */
Use *warp_use(Warp *warp, UseKind kind);
/* Adds the running mma or cp to its thread's stream, and says how it reads shared memory. */
Touch stream_issue(Warp *warp, unsigned lane);
/* A use by the operation that the thread issued last. */
Use *stream_use(Warp *warp, unsigned lane, UseKind kind);
/* Checks a use against the allocations and against earlier uses, and records it. False after a fault. */
bool tmem_touch(Use *use, Region region);

#endif
