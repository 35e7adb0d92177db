/* The time of a whole call, as a formula of its sizes.
 *
 * estimate.h compares ways to run one point, and needs layouts. This compares kernels that cut a call into different
 * points, before any of them is compiled, so it reads portable IR and counts only what a cut changes: waves, trips,
 * products and traffic. The formula is made of host operations, which the compiler and the launcher evaluate alike.
 *
 * A call's sizes are sm_count and the extents that the shapes of its inputs give. Nothing else may enter, as callers
 * remember by those shapes which code they chose. */
#ifndef TILEC_PASSES_SIZES_FORECAST_H
#define TILEC_PASSES_SIZES_FORECAST_H

#include "ir/core/build.h"
#include "ir/target/target.h"

enum { FETCH_LATENCY = 700 /* cycles */, SCRATCH_RATE = 16 /* bytes in a cycle of each SM */ };

/* Builds formulas about one grid of a simplified kernel. Counts are i64, and times f32. */
typedef struct Forecaster {
    Builder b;
    const Target *target;
    const Op *grid;
    ValueMap typical; /* each scalar that follows from the sizes, as it is in the middle of the grid and its loops */
} Forecaster;

/* `b` stands in the body of a kernel, and `sizes` maps the extents of the grid's kernel to values there. */
Forecaster forecaster_create(Builder b, const Target *target, const Op *grid, ValueMap sizes);

/* Maps each extent that is one of the call's sizes to itself. */
ValueMap call_sizes(Arena *arena, const Kernel *kernel);

/* The grid's points, or a loop's trips. Null if the sizes do not tell. */
Value *forecast_count(Forecaster *f, const Op *op);

/* The blocks of the grid that the GPU runs at once. */
Value *forecast_slots(Forecaster *f);

/* The cycles that the loop takes a block that has an SM to itself. */
Value *forecast_loop(Forecaster *f, const Op *loop);

Value *build_real(Builder *b, double number);

/* A kernel with the same extents that does nothing but print `cycles`. */
typedef struct Forecast {
    const Kernel *kernel;
    const Value *cycles;
} Forecast;

/* Of a simplified kernel. */
Forecast forecast_call(Arena *arena, const Target *target, const Kernel *kernel);

/* The same times `factor`, in fewer operations. It is infinite for sizes that fail the kernel's assertions or choices.
 */
Forecast forecast_for_launcher(Arena *arena, const Target *target, const Kernel *kernel, double factor);

/* A guess at whether registers hold its sums, and shared memory enough stages of what its loops of products load. */
bool tiles_fit(const Target *target, const Kernel *kernel);

/* `extents` are in the kernel's order. */
double forecast_at(Arena *arena, Forecast forecast, const int64_t *extents, int sm_count);

/* Nearly the same for many calls. `cycles` and each of `extents` have an item for each. */
enum { FORECAST_SAMPLES = 1024 };
void forecast_samples(Forecast forecast, const float *const *extents, int sm_count, float *cycles);

#endif
