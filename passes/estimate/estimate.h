/* One estimate of registers and time, for every choice between ways to run the same code.
 *
 * It reads IR that has layouts, so it knows what each thread holds. A chooser makes each candidate for real, and asks
 * here which is best: there is no second model of what a candidate would become.
 *
 * Time has two bounds. Each resource of an SM is busy for so many cycles, whoever uses it. And one warp, running in
 * order, takes so long to get through its own instructions and waits. Code runs at the slower of the two, and somewhat
 * slower still where they are close, since the warps then fail to fill each other's gaps. */
#ifndef TILEC_PASSES_ESTIMATE_ESTIMATE_H
#define TILEC_PASSES_ESTIMATE_ESTIMATE_H

#include "ir/target/movement.h"
#include "passes/pass.h"

typedef enum {
    RESOURCE_ISSUE, /* one instruction a cycle */
    RESOURCE_TENSOR,
    RESOURCE_SPECIAL,
    RESOURCE_SHARED,
    RESOURCE_MEMORY,
} Resource;

enum { RESOURCE_COUNT = RESOURCE_MEMORY + 1 };

/* op_cost.c: what one operation takes of one warp, in cycles. An SM has four schedulers, each with a quarter of every
 * resource, and `busy` counts that quarter's cycles. */
typedef struct Cost {
    double busy[RESOURCE_COUNT];
    double stall;   /* the warp waits so long within the operation */
    double latency; /* its result comes so much later, while the warp goes on */
} Cost;

/* Instructions and special functions for one element. It needs no layouts. */
typedef struct ElementWork {
    double instructions, special;
} ElementWork;

ElementWork element_work(const Op *op);

Cost op_cost(const Target *target, const Op *op);
Cost movement_cost(Movement movement);

/* Whether it makes no instruction, and its result is its operands' registers or address under another name. */
bool is_renaming(const Op *op);

/* orientation.c. These need no layouts, and go by a product's types and shapes. */
bool runs_on_fmas(const Op *mma);
bool runs_on_wgmma(const Target *target, const Op *mma);
bool is_quicker_transposed(const Target *target, const Op *mma);

/* warp_time.c */
typedef struct Timing {
    double busy[RESOURCE_COUNT]; /* cycles of the SM */
    double path;                 /* cycles of one warp that has the SM to itself */
} Timing;

/* Of one iteration in the middle of the loop. */
Timing time_iteration(Arena *arena, const Target *target, const Op *loop);

/* Of one point. A loop whose length is not known counts as fairly long. */
Timing time_point(Arena *arena, const Target *target, const Op *launch);

/* Of two roles that run at once. */
Timing timing_beside(Timing a, Timing b);

/* The cycles for each block's share of the work, when an SM holds so many blocks. */
double timing_cycles(Timing timing, int resident_blocks);

/* Whether the warps trade anything through shared memory there or start tcgen05, and so meet at barriers. */
bool runs_in_step(const Block *block);

Resource busiest_resource(Timing timing);

/* The least and the greatest id of the operations and values inside a block, for side tables. */
typedef struct IdRange {
    int first, count;
} IdRange;

IdRange id_range(const Block *block);

/* pressure.c: the registers that each thread needs for the values made inside a block. */
typedef struct Pressure {
    int peak;
    IdRange ids;
    int *around; /* by id */
} Pressure;

/* Addresses, counters and the temporaries of one expression, which no value accounts for. */
enum { WORKING_REGISTERS = 20 };

enum { REGISTER_DOUBT = 8 /* ptxas may need so many more than the estimate, or fewer */ };

int register_words(Type type);
Pressure register_pressure(Arena *arena, const Block *block);

/* What the values from outside one of the block's loops hold while it runs. */
int registers_around(const Pressure *pressure, const Op *loop);

/* occupancy.c */

/* The shared memory that the launch will need, with each channel at its fewest stages. */
int least_shared_bytes(const Op *launch);

/* The fewest stages that the channel will have. */
int least_stages(const Op *channel);

/* What each of so many blocks on an SM may have; and one block of the launch. */
int shared_share(const Target *target, int blocks);
int shared_limit(const Target *target, const Op *launch);

/* The blocks that an SM holds at once, if each thread starts with so many registers. */
int resident_blocks(const Target *target, const Op *launch, int registers);

enum { USUAL_WARPS = 8 /* in a block without products: several such blocks fit an SM, and overlap each other */ };

/* The blocks of so many warps that an SM is given, where producers stream their tiles. */
int streaming_blocks(int warps);

Estimate estimate_launch(Arena *arena, const Target *target, const Op *launch);

#endif
