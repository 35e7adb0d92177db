/* Counts a grid's points, and finds the one that has a given number. With `cluster`, a number stands for a box of
 * neighbouring points, one for each block. */
#ifndef TILEC_PASSES_PLAN_NUMBERING_H
#define TILEC_PASSES_PLAN_NUMBERING_H

#include "ir/analysis/facts.h"
#include "ir/verify/verify.h"
#include "passes/plan/tiling.h"

typedef struct Axis {
    Value *low, *step;
    Value *span, *points;
    Value *boxes; /* of `box` points each */
    int box;
    int padding; /* the number of points grows to a multiple of this */
    int64_t most_points;
} Axis;

typedef struct Numbering {
    int rank;
    Axis axis[MAX_GRID_RANK];
    Value *total;
    int64_t most; /* that the total can be */
    Builder host; /* where more can be computed from these, once for all points */
} Numbering;

/* A bound on the number of its points, or INT64_MAX. `padding` is a plan's, or empty. */
int64_t most_grid_points(const Facts *facts, const Op *grid, IntList padding);

/* `map` gives the values that stand for the grid's bounds at `b`. */
Numbering count_points(Builder *b, const Facts *facts, const Op *grid, const Plan *plan, const ValueMap *map);

/* Gives the box's index along each axis, in the plan's order. */
void decode_boxes(Builder *b, const Numbering *numbering, const Plan *plan, Value *number, Value **index);

#endif
