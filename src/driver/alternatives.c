/* Lists candidates, and keeps the few that together serve a spread of sizes best. So however many sizes a program calls
 * a kernel with, it compiles only those few. The spread is a fixed pseudo-random sample of each extent's
 * logarithm. */
#include "src/driver/alternatives.h"

#include "ir/core/access.h"
#include "passes/pass.h"
#include "passes/simplify/simplify.h"
#include "passes/sizes/split_loop.h"
#include "src/driver/invariance.h"
#include "src/driver/variants.h"
#include "src/options/options.h"

#include <math.h>

enum {
    MOST_ALTERNATIVES = 12,
    MOST_SPLIT_KERNELS = 6,
    MOST_SPLIT_GRIDS = 8,
    MOST_IDS = 20000, /* of a kernel that is worth compiling several times */
    SAMPLE_BITS = 42, /* of all extents together, within the last two for each */
    SMALL_EXTENT_BITS = 8,
    LEAST_EXTENT_BITS = 12,
    MOST_EXTENT_BITS = 28,
};

/* The forecast is rough, so another must beat the instance's own kernel by this much. */
static const double handicap = 1.04;

/* So close, the one that is listed first wins. */
static const double near_tie = 1.02;

/* What an alternative must save, summed over the samples' logarithms. */
static const float least_gain = 0.5F;

static bool has_loop_in_grid(const Kernel *kernel)
{
    FOR_NESTED_OPS (op, kernel->body) {
        if (op_is(op, LOOP) && op_enclosing(op, OP_GRID))
            return true;
    }
    return false;
}

Alternative alternative_of(Arena *arena, const Target *target, Kernel *kernel)
{
    Kernel *simple = kernel_clone(arena, kernel);
    expand_scaled_products(arena, simple);
    simplify(arena, simple);
    return (Alternative){kernel, simple, forecast_call(arena, target, simple),
                         .is_oversized = !tiles_fit(target, simple)};
}

static int count_extents(const Kernel *kernel)
{
    int count = 0;
    FOR_OPS (op, kernel->body)
        count += op->kind == OP_EXTENT;
    return count;
}

/* The extents are multiples of all usual tiles, and make so many waves that the last does not count. */
int best_when_large(Arena *arena, Alternatives candidates)
{
    int count = count_extents(candidates.items[0].kernel);
    int64_t *extents = NEW_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count; i++)
        extents[i] = count == 1 ? INT64_C(3) << 26 : count <= 4 ? 3 << 14 : 3 << 10;
    int best = 0;
    double shortest = INFINITY;
    for (int i = 0; i < candidates.count; i++) {
        double cycles = forecast_at(arena, candidates.items[i].forecast, extents, USUAL_SM_COUNT);
        if (!candidates.items[i].is_oversized && cycles * near_tie < shortest) {
            best = i;
            shortest = cycles;
        }
    }
    return best;
}

/* Most extents of most calls are large. */
static float draw_extent(uint64_t *state, int bits)
{
    uint64_t random = *state = *state * 6364136223846793005 + 1442695040888963407;
    int draw = (int)(random >> 32 & 0xffff);
    bool is_small = (random >> 48 & 0xff) < 48;
    int exponent = is_small ? draw % SMALL_EXTENT_BITS : SMALL_EXTENT_BITS + draw % (bits + 1 - SMALL_EXTENT_BITS);
    return floorf(ldexpf(1 + (float)(random >> 62) / 4, exponent));
}

/* A candidate, and the logarithm of its time for each sample. */
typedef struct Sampled {
    Alternative alternative;
    float *times;
} Sampled;

typedef struct Pool {
    Arena *arena;
    const float **extents;
    VEC(Sampled) members;
} Pool;

static Pool pool_create(const Kernel *kernel)
{
    int count = count_extents(kernel);
    int bits = least(most(SAMPLE_BITS / most(count, 1), LEAST_EXTENT_BITS), MOST_EXTENT_BITS);
    Pool pool = {.arena = arena_create()};
    pool.extents = NEW_ARRAY(pool.arena, const float *, count);
    uint64_t state = 0;
    for (int i = 0; i < count; i++) {
        float *samples = NEW_ARRAY(pool.arena, float, FORECAST_SAMPLES);
        for (int sample = 0; sample < FORECAST_SAMPLES; sample++)
            samples[sample] = draw_extent(&state, bits);
        pool.extents[i] = samples;
    }
    return pool;
}

static void pool_add(Pool *pool, Alternative alternative)
{
    float *times = NEW_ARRAY(pool->arena, float, FORECAST_SAMPLES);
    forecast_samples(alternative.forecast, pool->extents, USUAL_SM_COUNT, times);
    for (int sample = 0; sample < FORECAST_SAMPLES; sample++)
        times[sample] = logf(pool->members.count ? (float)handicap * times[sample] : times[sample]);
    PUSH(pool->arena, &pool->members, (Sampled){alternative, times});
}

/* Keeps the first, and then greedily by the geometric mean of the samples' times. */
static void keep_best(Pool *pool)
{
    Sampled *members = pool->members.items;
    float *together = arena_copy(pool->arena, members[0].times, FORECAST_SAMPLES * sizeof *together);
    int kept = 1;
    for (; kept < MOST_ALTERNATIVES; kept++) {
        float most_gain = least_gain;
        int best = 0;
        for (int i = kept; i < pool->members.count; i++) {
            float gain = 0;
            for (int sample = 0; sample < FORECAST_SAMPLES; sample++)
                gain += together[sample] > members[i].times[sample] ? together[sample] - members[i].times[sample] : 0;
            best = gain > most_gain ? i : best;
            most_gain = fmaxf(gain, most_gain);
        }
        if (!best)
            break;
        Sampled chosen = members[best];
        members[best] = members[kept];
        members[kept] = chosen;
        for (int sample = 0; sample < FORECAST_SAMPLES; sample++)
            together[sample] = fminf(together[sample], chosen.times[sample]);
    }
    pool->members.count = kept;
}

static void add_splits(Arena *arena, const Target *target, Alternative whole, Pool *pool)
{
    int grids = collect_ops(pool->arena, whole.simple->body, OP_GRID).count;
    for (int i = 0; i < least(grids, MOST_SPLIT_GRIDS); i++) {
        Kernel *split = split_loop(arena, target, whole.simple, i);
        if (split)
            pool_add(pool, (Alternative){split, split, forecast_call(pool->arena, target, split), .is_split = true,
                                         .knobs = whole.knobs});
    }
}

/* Dividing a loop takes a while, so it is tried only for the knobs that have proved most useful without it. */
static void choose_few(Arena *arena, const Target *target, Alternatives candidates, Pool *pool)
{
    FOR_EACH (each, &candidates) {
        if (!pool->members.count || !each->is_oversized)
            pool_add(pool, *each);
    }
    keep_best(pool);
    for (int i = 0, count = least(pool->members.count, MOST_SPLIT_KERNELS); i < count; i++)
        add_splits(arena, target, pool->members.items[i].alternative, pool);
    keep_best(pool);
}

Alternatives list_alternatives(Arena *arena, const Target *target, Kernel *kernel, Alternatives candidates)
{
    Alternatives kept = {0};
    if (has_invariant_grid(kernel))
        candidates.count = 0;
    if (!candidates.count && (kernel->ids > MOST_IDS || !has_loop_in_grid(kernel)))
        return kept;
    if (!candidates.count)
        PUSH(arena, &candidates, alternative_of(arena, target, kernel));
    Pool pool = pool_create(kernel);
    choose_few(arena, target, candidates, &pool);
    for (int i = 0; i < pool.members.count && pool.members.count > 1; i++) {
        Alternative each = pool.members.items[i].alternative;
        each.forecast = forecast_for_launcher(arena, target, each.simple, i ? handicap : 1);
        PUSH(arena, &kept, each);
    }
    arena_destroy(pool.arena);
    return kept;
}

int quickest_alternative(Arena *arena, Alternatives alternatives, const int64_t *extents, int sm_count)
{
    int quickest = 0;
    double shortest = INFINITY;
    for (int i = 0; i < alternatives.count; i++) {
        double cycles = forecast_at(arena, alternatives.items[i].forecast, extents, sm_count);
        quickest = cycles < shortest ? i : quickest;
        shortest = fmin(cycles, shortest);
    }
    return quickest;
}

static int64_t extent_of_call(const Op *extent, const TilecArgument *arguments, int count)
{
    FOR_OPS (op, extent->block) {
        int axis = axis_binding(op, result(extent, 0));
        int64_t given = axis >= 0 ? extent_in_call(op, axis, arguments, count) : -1;
        if (given >= 0)
            return given * axis_packing(op, axis);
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
