/* The time of a whole call, as a formula of its sizes.
 *
 * estimate.h compares ways to run one point, and needs layouts. This compares kernels that cut a call into different
 * points, before any of them is compiled, so it reads portable IR and counts what a cut changes: waves, trips, products
 * and traffic. Both take their rates from rates.h. The formula is made of host operations, which the compiler and the
 * launcher evaluate alike. */
#ifndef TILEC_PASSES_SIZES_FORECAST_H
#define TILEC_PASSES_SIZES_FORECAST_H

#include "passes/estimate/estimate.h"

/* A kernel with the same extents that does nothing but print `cycles`. */
typedef struct Forecast {
    const Kernel *kernel;
    const Value *cycles;
} Forecast;

/* All of these take a simplified kernel. */
Forecast forecast_call(Arena *arena, const Target *target, const Kernel *kernel);

/* What a choice between kernels goes by. It is infinite for sizes that fail the kernel's
 * assertions or choices. An alternative to what the author wrote has a handicap, and a limit on its scratch. */
Forecast forecast_for_choice(Arena *arena, const Target *target, const Kernel *kernel, bool is_alternative);

/* The same in fewer operations, for the launcher. */
Forecast forecast_simplified(Arena *arena, Forecast forecast);

/* Infinite for sizes that fail the kernel's assertions, and otherwise 0. It has no kernel if nothing is asserted. */
Forecast forecast_refusal(Arena *arena, const Target *target, const Kernel *kernel);

static const double alternative_handicap = 1.02;

/* The times that overlap in a call, and that of its launches. */
typedef enum { TIME_WORK, TIME_WAITS, TIME_L2, TIME_DRAM, TIME_LAUNCH } TimePart;
enum { TIME_PARTS = TIME_LAUNCH + 1 };

typedef struct Prediction {
    double microseconds, parts[TIME_PARTS];
    Resource busiest; /* in an SM */
    bool is_guess;    /* the sizes do not tell some loop's length, or a grid's */
} Prediction;

/* `extents` are in the kernel's order. */
Prediction predict_call(Arena *arena, const Target *target, const Kernel *kernel, const int64_t *extents, int sm_count);

/* evaluate_forecast.c */

/* Each value of the forecast's kernel, by id. */
const uint64_t *forecast_values(Arena *arena, Forecast forecast, const int64_t *extents, int sm_count);
double forecast_at(Arena *arena, Forecast forecast, const int64_t *extents, int sm_count);

/* Nearly the same for many calls. `cycles` and each of `extents` have an item for each. */
enum { FORECAST_SAMPLES = 1024 };
void forecast_samples(Forecast forecast, const float *const *extents, int sm_count, float *cycles);

#endif
