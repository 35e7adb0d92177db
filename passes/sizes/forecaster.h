/* Builds formulas of a call's sizes about one grid of a simplified kernel. Counts are i64, and times f32.
 *
 * A call's sizes are sm_count and the extents that the shapes of its inputs give. Nothing else may enter, as callers
 * remember by those shapes which code they chose. */
#ifndef TILEC_PASSES_SIZES_FORECASTER_H
#define TILEC_PASSES_SIZES_FORECASTER_H

#include "ir/core/build.h"
#include "ir/target/target.h"

typedef enum { AT_FIRST, AT_MIDDLE, AT_LAST } GridPlace;

typedef struct Forecaster {
    Builder b;
    const Target *target;
    const Kernel *kernel;
    const Op *grid;
    ValueMap typical; /* each scalar that follows from the sizes, as it is in the middle of the grid and of all loops */
    GridPlace place;
    bool has_guessed; /* at a count that matters */
} Forecaster;

/* `b` stands in the body of a kernel, and `sizes` maps the extents of the grid's kernel to values there. */
Forecaster forecaster_create(Builder b, const Target *target, const Kernel *kernel, const Op *grid, ValueMap sizes);

/* From now on, what is typical is that of this point of the grid. */
void move_to_point(Forecaster *f, GridPlace place);

/* Maps each extent that is one of the call's sizes to itself. */
ValueMap call_sizes(Arena *arena, const Kernel *kernel);

bool operands_are_typical(const Forecaster *f, const Op *op, int first, int count);

/* The grid's points, or a loop's trips. Null if the sizes do not tell. */
Value *forecast_count(Forecaster *f, const Op *op);

/* The same along one axis, where there is a count. */
Value *forecast_steps(Forecaster *f, const Op *op, int axis);

/* These are f32. Where the sizes do not tell, a count is a usual one, and an extent is huge. */
Value *real_count(Forecaster *f, const Op *op);
Value *real_extent(Forecaster *f, const Op *tensor, int axis);

Value *build_sm_count(Builder *b);
Value *build_real(Builder *b, double number);

/* Arithmetic on f32 values, among which null stands for 0. */
Value *real_sum(Builder *b, Value *x, Value *y);
Value *real_product(Builder *b, Value *x, Value *y);
Value *real_scaled(Builder *b, Value *x, double factor);
Value *real_max(Builder *b, Value *x, Value *y);

#endif
