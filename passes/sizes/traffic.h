/* What one access to global memory costs a point, as formulas. Null stands for 0. */
#ifndef TILEC_PASSES_SIZES_TRAFFIC_H
#define TILEC_PASSES_SIZES_TRAFFIC_H

#include "passes/sizes/forecaster.h"

typedef struct Traffic {
    Value *bytes;        /* that lie within the tensor */
    Value *in_sm;        /* cycles of the SM's path to memory */
    Value *in_l2;        /* cycles of its share of L2 */
    bool has_short_runs; /* of consecutive bytes, which DRAM serves less well */
    bool is_direct;      /* threads load it as they get there, and so wait for it */
} Traffic;

/* A tensor without facts is taken to be row-major, and aligned to 16 bytes. */
Traffic access_traffic(Forecaster *f, const Op *op);

double access_bytes(const Op *op);

/* Whether all points along this axis of its grid make the same load, in step. */
bool is_shared_along(Arena *arena, const Kernel *kernel, const Op *load, int axis);

/* The grid's points along this axis that share their loads. */
int sharing_points(const Op *grid, int axis);

#endif
