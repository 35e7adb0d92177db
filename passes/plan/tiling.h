/* The parts of the tiling pass. */
#ifndef TILEC_PASSES_PLAN_TILING_H
#define TILEC_PASSES_PLAN_TILING_H

#include "passes/pass.h"

enum { NO_SLOPE = -1 };

typedef struct Plan {
    int warps;  /* that compute; a producer's come on top */
    int blocks; /* that share each point's tiles */
    IntList cluster;
    IntList padding; /* the multiples to which axes grow, where points can tell that they form clusters */
    Persistence persistence;
    PointOrder order;
    int group;
    int slope;        /* the axis along which points' work grows or shrinks, or NO_SLOPE */
    bool slides;      /* a loop's range moves with the last axis, and may be cut short at its ends */
    bool narrow_last; /* points with few columns in range come last */
    bool pools;       /* each block adds up what its points would add atomically */
    bool authored;    /* the grid has its own roles, channels, barriers or buffers */
    bool specialize;  /* loads run ahead on producer warps */
    bool prefetch;    /* or else on the same ones */
    bool decoder;     /* further warps, between the producer and the consumer, are a decoder or a feeder */
    bool no_staging, direct_loads;
    int blocks_per_sm; /* 0 for as many as happen to fit */
    bool is_fallback;  /* it is tried only if the one before is declined */
} Plan;

/* The grid's plan for this attempt. Warns of each option that it does not honour. False after an error. */
bool choose_plan(PassContext *cx, Op *grid, Attempt *attempt, Plan *plan);

/* Turns the independent iterations of a divisible grid's grid-stride loop into points. */
void spread_grid_stride_loops(PassContext *cx);

/* Gives each point half of the work, along the axis that shrinks its products most, to be simplified. False if none
 * can be halved. */
bool halve_points(PassContext *cx, Op *grid);

/* Replaces a grid of small points with one that has several in each, to be simplified. The best number of them is
 * halved so many times. False if the grid is left as it is. */
bool pack_points(PassContext *cx, Op *grid, int halvings);

/* Replaces the grid with a launch whose blocks run its points. */
void lower_grid(PassContext *cx, Op *grid, Plan *plan);

/* Whether every point adds to the same elements; and the rewrite that gains by that, of a loop over points. */
bool has_pooled_atomic(const PassContext *cx, const Op *grid);
void pool_atomics(Kernel *kernel, Op *loop);

/* Gives each of the author's roles its own loop over the launch's points. */
bool separate_roles(PassContext *cx, Op *launch);

/* Whether the order in which threads combine its terms can change the result. */
bool depends_on_order(const Op *op);

/* Has one role compute such a value, of which each has a copy, and send it to the others that use theirs. */
void compute_once(Kernel *kernel, Op *launch, Values copies);

/* Leaves in the kernel's body only what the launcher can compute or check. The rest goes to the grids that need it. */
void sink_into_grids(PassContext *cx);

/* Rewrites that pay only on a GPU. The simplifier tidies up after the first two, and would undo the others. */
void load_columns_together(PassContext *cx);
void narrow_comparisons(PassContext *cx);
void skip_idle_masks(PassContext *cx);
void keep_rows_narrow(PassContext *cx);

/* Gives a load of its own to each operand that is cut from a loaded tile and is no window of it. */
void load_operands_alone(PassContext *cx, Op *grid);

/* Moves each operand's load down to its product. */
void load_operands_late(PassContext *cx, Op *grid);

/* Sorts the block's products into groups. Two are in one if their results meet, or one adds to the other's. */
typedef VEC(Ops) ProductGroups;
ProductGroups group_products(PassContext *cx, Block *block);

/* Swaps the operands of each group of products that is cheaper so. */
void transpose_products(PassContext *cx, Op *grid);

bool suits_tensor_cores(const Op *mma);

/* Whether they are f64, or f32 at full precision. wgmma takes neither. */
bool has_wide_operands(const Op *mma);

/* Whether wgmma is the best unit for this product, given enough warps. */
bool suits_wgmma(const PassContext *cx, const Op *mma);

enum { MAX_GRIDS = 256 };

/* These refuse a kernel that would take unreasonable time and memory to compile: before its grids are lowered, and
 * after. */
bool check_grid_count(PassContext *cx);
bool check_code_size(PassContext *cx);

/* Gives each product of the launch its unit and its split over the warps. */
bool assign_products(PassContext *cx, Op *launch);

#endif
