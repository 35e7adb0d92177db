/* Lists candidates, and keeps the few that together serve a spread of sizes best. So however many sizes a program calls
 * a kernel with, it compiles only those few. The spread is a fixed pseudo-random sample, even in each extent's
 * logarithm. */
#include "src/driver/alternatives.h"

#include "passes/pass.h"
#include "passes/simplify/simplify.h"
#include "passes/sizes/split_loop.h"
#include "src/options/options.h"

#include <math.h>

enum {
    MOST_ALTERNATIVES = 8,
    MOST_SPLIT_GRIDS = 8,
    MOST_IDS = 20000, /* of a kernel that is worth compiling several times */
    SAMPLES = 256,
    SAMPLE_BITS = 44, /* of all extents together, within the next two for each */
    LEAST_EXTENT_BITS = 12,
    MOST_EXTENT_BITS = 28,
};

/* The forecast is rough, so another must beat the kernel as it was written by this much. */
static const double handicap = 1.04;

static bool has_loop_in_grid(const Kernel *kernel)
{
    FOR_NESTED_OPS (op, kernel->body) {
        if (op_is(op, LOOP) && op_enclosing(op, OP_GRID))
            return true;
    }
    return false;
}

static void add_candidates(Arena *arena, const Target *target, const Kernel *kernel, Alternatives *candidates)
{
    Kernel *simple = kernel_clone(arena, kernel);
    simplify(arena, simple);
    double factor = candidates->count ? handicap : 1;
    PUSH(arena, candidates, (Alternative){kernel, .forecast = forecast_call(arena, target, simple, factor)});
    int grids = collect_ops(arena, simple->body, OP_GRID).count;
    for (int i = 0; i < least(grids, MOST_SPLIT_GRIDS); i++) {
        const Kernel *split = split_loop(arena, target, simple, i);
        if (split)
            PUSH(arena, candidates, (Alternative){split, forecast_call(arena, target, split, handicap), true});
    }
}

static int count_extents(const Kernel *kernel)
{
    int count = 0;
    FOR_OPS (op, kernel->body)
        count += op->kind == OP_EXTENT;
    return count;
}

/* The logarithm of its time for each sample. */
static double *sample_times(Arena *arena, Forecast forecast)
{
    int count = count_extents(forecast.kernel);
    int bits = least(most(SAMPLE_BITS / most(count, 1), LEAST_EXTENT_BITS) + 2, MOST_EXTENT_BITS);
    int64_t *extents = NEW_ARRAY(arena, int64_t, count);
    uint64_t *values = NEW_ARRAY(arena, uint64_t, forecast.kernel->ids);
    double *times = NEW_ARRAY(arena, double, SAMPLES);
    uint64_t random = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int i = 0; i < count; i++) {
            random = random * 6364136223846793005 + 1442695040888963407;
            extents[i] = (int64_t)((4 + (random >> 62)) << (random >> 32 & 0xffff) % (unsigned)(bits + 1)) / 4;
        }
        times[sample] = log(forecast_at(forecast, extents, USUAL_SM_COUNT, values));
    }
    return times;
}

/* Greedily, by the geometric mean of the samples' times. */
static Alternatives keep_best(Arena *arena, Alternatives candidates)
{
    double **times = NEW_ARRAY(arena, double *, candidates.count);
    for (int i = 0; i < candidates.count; i++)
        times[i] = sample_times(arena, candidates.items[i].forecast);
    double *least_times = times[0];
    Alternatives kept = {0};
    for (int best = 0; best >= 0 && kept.count < MOST_ALTERNATIVES;) {
        PUSH(arena, &kept, candidates.items[best]);
        for (int sample = 0; sample < SAMPLES; sample++)
            least_times[sample] = fmin(least_times[sample], times[best][sample]);
        double most_gain = 0;
        best = -1;
        for (int i = 1; i < candidates.count; i++) {
            double gain = 0;
            for (int sample = 0; sample < SAMPLES; sample++)
                gain += fmax(least_times[sample] - times[i][sample], 0);
            best = gain > most_gain ? i : best;
            most_gain = fmax(gain, most_gain);
        }
    }
    return kept;
}

Alternatives list_alternatives(Arena *arena, const Target *target, const Kernel *kernel)
{
    Alternatives all = {0};
    if (kernel->ids <= MOST_IDS && has_loop_in_grid(kernel))
        add_candidates(arena, target, kernel, &all);
    if (all.count > 1)
        all = keep_best(arena, all);
    return all.count > 1 ? all : (Alternatives){0};
}

int quickest_alternative(Arena *arena, Alternatives alternatives, const int64_t *extents, int sm_count)
{
    int quickest = 0;
    double shortest = INFINITY;
    for (int i = 0; i < alternatives.count; i++) {
        Forecast forecast = alternatives.items[i].forecast;
        double cycles = forecast_at(forecast, extents, sm_count, NEW_ARRAY(arena, uint64_t, forecast.kernel->ids));
        quickest = cycles < shortest ? i : quickest;
        shortest = fmin(cycles, shortest);
    }
    return quickest;
}

static int64_t extent_of_call(const Op *extent, const TilecArgument *arguments, int count)
{
    FOR_USES (use, result(extent, 0)) {
        int64_t index = use->user->kind == OP_TENSOR ? attr_int(use->user, ATTR_INDEX, count) : count;
        if (index < count && arguments[index].kind == TILEC_TENSOR && use_index(use) < arguments[index].tensor.rank)
            return arguments[index].tensor.shape[use_index(use)];
    }
    return 0;
}

const int64_t *extents_of_call(Arena *arena, const Kernel *kernel, const TilecArgument *arguments, int count)
{
    VEC(int64_t) extents = {0};
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_EXTENT)
            PUSH(arena, &extents, extent_of_call(op, arguments, count));
    }
    return extents.items;
}
