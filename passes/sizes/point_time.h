/* The time of one point of a grid, from portable IR. */
#ifndef TILEC_PASSES_SIZES_POINT_TIME_H
#define TILEC_PASSES_SIZES_POINT_TIME_H

#include "passes/estimate/estimate.h"
#include "passes/sizes/forecaster.h"

/* Cycles, as formulas in which null stands for 0. */
typedef struct Work {
    Value *busy;   /* for which it keeps its SM busy */
    Value *path;   /* that it takes however idle the SM is */
    Value *tensor; /* of the Tensor Cores alone */
    Value *in_l2;
} Work;

/* The bytes that one access moves for a point. */
typedef struct Moved {
    const Op *tensor;
    Value *bytes;
    bool has_short_runs;
} Moved;

typedef struct PointTime {
    Work work;    /* on average */
    Work longest; /* where points differ: it may outlast the rest of the grid */
    Value *drain; /* the cycles of its last stores, which nothing hides if it is its block's last point */
    VEC(Moved) moved;
    Timing rough; /* as if each loop had a usual length */
} PointTime;

PointTime forecast_point(Forecaster *f);

/* The cycles that the loop takes a block that has an SM to itself. */
Value *forecast_loop(Forecaster *f, const Op *loop);

/* The points of the grid that an SM works on at once. */
int resident_points(const Target *target, const Op *grid);

/* The blocks that fill the GPU. One with products fills an SM. */
Value *forecast_slots(Forecaster *f);

/* A guess at whether registers hold its sums, and shared memory enough stages of what its loops of products load. */
bool tiles_fit(const Target *target, const Kernel *kernel);

#endif
