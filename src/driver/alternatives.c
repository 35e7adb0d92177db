/* Lists candidates, and keeps the few that together serve a spread of sizes best. So however many sizes a program calls
 * a kernel with, it compiles only those few. The spread is a fixed pseudo-random sample of each extent's
 * logarithm. */
#include "src/driver/alternatives.h"

#include "backend-ptx/describe/describe.h"
#include "passes/plan/tiling.h"
#include "passes/simplify/scaled_products.h"
#include "passes/simplify/simplify.h"
#include "passes/sizes/last_wave.h"
#include "passes/sizes/pair_points.h"
#include "passes/sizes/point_time.h"
#include "passes/sizes/rereading.h"
#include "passes/sizes/split_loop.h"
#include "src/driver/invariance.h"
#include "src/options/options.h"

#include <math.h>
#include <string.h>

enum {
    SPARE_PICKS = 12,
    MOST_CHANGED_GRIDS = 8,
    LAUNCH_VALUES = 16, /* that the passes may add for a grid, to count its blocks */
    MOST_IDS = 20000,   /* of a kernel that is worth compiling several times */
    SAMPLE_BITS = 42,   /* of all extents together, within the limits below for each */
    SMALL_EXTENT_BITS = 10,
    LEAST_EXTENT_BITS = 12,
    MOST_EXTENT_BITS = 28,
    MOST_DRAWS = 3,
    SAMPLE_SEED = 31, /* samples differ in the gaps that they leave; of 64, this one left few among measured products */
};

/* In cycles. The host takes about the first for each call, whatever the GPU does; the second keeps overflows out. */
static const float host_time = 6000, longest_time = 1e15F;

/* The product of its extents. */
static const float huge_call = 0x1p37F;

/* So close, the one that is listed first wins. */
static const double near_tie = 1.02;

/* What an alternative must save, summed over the samples' logarithms. */
static const float least_gain = 0.08F, outlier_weight = 20;

static bool has_loop_in_grid(const Kernel *kernel)
{
    FOR_NESTED_OPS (op, kernel->body) {
        if (op_is(op, LOOP) && op_enclosing(op, OP_GRID))
            return true;
    }
    return false;
}

bool has_loop_of_products(const Kernel *kernel)
{
    FOR_NESTED_OPS (op, kernel->body) {
        if (op_is(op, MULTIPLIES) && source_loop(op))
            return true;
    }
    return false;
}

bool is_within_limits(const Kernel *kernel, Forecast forecast)
{
    int scratch = 0, grids = 0, values = 0;
    FOR_OPS (op, kernel->body) {
        scratch += op->kind == OP_SCRATCH;
        grids += op->kind == OP_GRID;
        values += op->kind != OP_CONST;
    }
    for (const Op *op = forecast.kernel ? forecast.kernel->body->first : NULL; op; op = op->next)
        values++;
    return scratch <= DESCRIBE_SCRATCH && grids <= MAX_GRIDS && values + LAUNCH_VALUES * grids <= DESCRIBE_SLOTS;
}

Kernel *simplified(Arena *arena, const Kernel *kernel)
{
    Kernel *simple = kernel_clone(arena, kernel);
    expand_scaled_products(arena, simple);
    simplify(simple);
    return simple;
}

Alternative alternative_of(Arena *arena, const Target *target, Kernel *kernel)
{
    Kernel *simple = simplified(arena, kernel);
    return (Alternative){kernel, simple, forecast_call(arena, target, simple), forecast_refusal(arena, target, simple),
                         .is_oversized = !tiles_fit(target, simple)};
}

static int count_extents(const Kernel *kernel)
{
    int count = 0;
    FOR_OPS (op, kernel->body)
        count += op->kind == OP_EXTENT;
    return count;
}

static const int64_t *equal_extents(Arena *arena, const Kernel *kernel, int64_t extent)
{
    int64_t *extents = NEW_ARRAY(arena, int64_t, count_extents(kernel));
    for (int i = 0; i < count_extents(kernel); i++)
        extents[i] = extent;
    return extents;
}

const int64_t *example_extents(Arena *arena, const Kernel *kernel)
{
    int count = count_extents(kernel);
    return equal_extents(arena, kernel, count == 1 ? 1 << 24 : count <= 3 ? 4096 : count == 4 ? 1024 : 256);
}

/* Most extents of most calls are large, and round. Their exponents gather in the middle, and a few exceed `bits`. */
static float draw_extent(uint64_t *state, int bits)
{
    uint64_t random = *state = *state * 6364136223846793005 + 1442695040888963407;
    int draw = (int)(random >> 32 & 0xffff), span = bits + 2 - SMALL_EXTENT_BITS;
    bool is_small = (random >> 48 & 0xff) < 80, is_ragged = (random >> 56 & 7) == 0;
    int small = most(draw % SMALL_EXTENT_BITS, draw / SMALL_EXTENT_BITS % SMALL_EXTENT_BITS);
    int exponent = is_small ? small : SMALL_EXTENT_BITS - 1 + (draw % span + draw / span % (span + 1) + 1) / 2;
    return floorf(ldexpf(1 + (float)(random >> 61) / 8, exponent)) - (is_ragged && !is_small ? 24.0F : 0);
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
    const float *refusals; /* of the first member */
} Pool;

static int usual_extent_bits(const Kernel *kernel)
{
    return least(most(SAMPLE_BITS / most(count_extents(kernel), 1), LEAST_EXTENT_BITS), MOST_EXTENT_BITS);
}

/* The few tiles that suit huge calls are soon found, so such a sample is drawn again, a few times. */
static Pool pool_create(const Kernel *kernel, int bits)
{
    int count = count_extents(kernel);
    Pool pool = {.arena = arena_create()};
    float **extents = NEW_ARRAY(pool.arena, float *, count);
    for (int i = 0; i < count; i++)
        extents[i] = NEW_ARRAY(pool.arena, float, FORECAST_SAMPLES);
    uint64_t state = SAMPLE_SEED;
    for (int sample = 0; sample < FORECAST_SAMPLES; sample++) {
        float size = INFINITY;
        for (int draws = 0; draws < MOST_DRAWS && size > huge_call; draws++) {
            size = 1;
            for (int i = 0; i < count; i++)
                size *= extents[i][sample] = draw_extent(&state, bits);
        }
    }
    pool.extents = (const float **)extents;
    return pool;
}

static float *sample_forecast(const Pool *pool, Forecast forecast)
{
    float *cycles = NEW_ARRAY(pool->arena, float, FORECAST_SAMPLES);
    if (forecast.kernel)
        forecast_samples(forecast, pool->extents, USUAL_SM_COUNT, cycles);
    return cycles;
}

static int count_refusals(const Pool *pool, const Alternative *candidate)
{
    const float *refusals = sample_forecast(pool, candidate->refusal);
    int count = 0;
    for (int sample = 0; sample < FORECAST_SAMPLES; sample++)
        count += refusals[sample] > 0;
    return count;
}

typedef struct Standing {
    int position, refusals;
    double cycles;
} Standing;

static bool stands_ahead(Standing x, Standing y)
{
    return x.refusals != y.refusals ? x.refusals < y.refusals : x.cycles * near_tie < y.cycles;
}

/* The extents are multiples of all usual tiles, and make so many waves that the last does not count. */
int *rank_for_any_call(Arena *arena, Alternatives candidates)
{
    const Kernel *kernel = candidates.items[0].kernel;
    int count = count_extents(kernel);
    const int64_t *extents = equal_extents(arena, kernel, count == 1 ? 15 << 24 : count <= 4 ? 15 << 12 : 15 << 9);
    Pool pool = pool_create(kernel, MOST_EXTENT_BITS);
    Standing *left = NEW_ARRAY(pool.arena, Standing, candidates.count);
    for (int i = 0; i < candidates.count; i++) {
        const Alternative *each = &candidates.items[i];
        left[i] = each->is_oversized ? (Standing){i, FORECAST_SAMPLES + 1, INFINITY}
                                     : (Standing){i, count_refusals(&pool, each),
                                                  forecast_at(arena, each->forecast, extents, USUAL_SM_COUNT)};
    }
    int *ranking = NEW_ARRAY(arena, int, candidates.count);
    for (int rank = 0; rank < candidates.count; rank++, left++) {
        int best = 0;
        for (int i = 1; i < candidates.count - rank; i++)
            best = stands_ahead(left[i], left[best]) ? i : best;
        ranking[rank] = left[best].position;
        memmove(left + 1, left, (size_t)best * sizeof *left);
    }
    arena_destroy(pool.arena);
    return ranking;
}

/* Few samples meet what a kernel asserts of all calls, so a refusal counts only where the first member has none. */
static void pool_add(Pool *pool, Alternative alternative)
{
    float *times = sample_forecast(pool, alternative.forecast);
    const float *refusals = sample_forecast(pool, alternative.refusal);
    pool->refusals = pool->members.count ? pool->refusals : refusals;
    float factor = pool->members.count ? (float)alternative_handicap : 1;
    for (int sample = 0; sample < FORECAST_SAMPLES; sample++) {
        float time = refusals[sample] > pool->refusals[sample] ? longest_time : fminf(times[sample], longest_time);
        times[sample] = logf(factor * (time + host_time));
    }
    PUSH(pool->arena, &pool->members, (Sampled){alternative, times});
}

/* A sample counts by how far it is behind the best that any candidate does, and more so the further. */
static float loss_of(float behind)
{
    return behind + outlier_weight * behind * behind;
}

/* In several sums, of which compilers make a vector. */
static float total_loss(const float *together, const float *times, const float *ideal)
{
    enum { SUMS = 8 };
    float sums[SUMS] = {0}, loss = 0;
    for (int first = 0; first < FORECAST_SAMPLES; first += SUMS, together += SUMS, times += SUMS, ideal += SUMS) {
        for (int i = 0; i < SUMS; i++)
            sums[i] += loss_of((times[i] < together[i] ? times[i] : together[i]) - ideal[i]);
    }
    for (int i = 0; i < SUMS; i++)
        loss += sums[i];
    return loss;
}

static void take_least(float *restrict times, const float *others)
{
    for (int sample = 0; sample < FORECAST_SAMPLES; sample++)
        times[sample] = others[sample] < times[sample] ? others[sample] : times[sample];
}

static void swap_members(Pool *pool, int i, int j)
{
    Sampled member = pool->members.items[i];
    pool->members.items[i] = pool->members.items[j];
    pool->members.items[j] = member;
}

/* Moves the most useful members to the front, one by one, and gives how many are worth having. */
static int pick_greedily(Pool *pool, const float *ideal, int limit)
{
    float *together = arena_copy(pool->arena, pool->members.items[0].times, FORECAST_SAMPLES * sizeof *together);
    for (int kept = 1; kept < limit; kept++) {
        float least_loss = total_loss(together, together, ideal) - least_gain;
        int best = 0;
        for (int i = kept; i < pool->members.count; i++) {
            float loss = total_loss(together, pool->members.items[i].times, ideal);
            best = loss < least_loss ? i : best;
            least_loss = loss < least_loss ? loss : least_loss;
        }
        if (!best)
            return kept;
        swap_members(pool, best, kept);
        take_least(together, pool->members.items[kept].times);
    }
    return limit;
}

/* The one after the first, among so many, that would be missed least. */
static int least_missed(const Pool *pool, const float *ideal, int count)
{
    const Sampled *members = pool->members.items;
    float first[FORECAST_SAMPLES], second[FORECAST_SAMPLES];
    int quickest[FORECAST_SAMPLES] = {0};
    for (int sample = 0; sample < FORECAST_SAMPLES; sample++) {
        first[sample] = members[0].times[sample];
        second[sample] = INFINITY;
    }
    for (int i = 1; i < count; i++) {
        const float *times = members[i].times;
        for (int sample = 0; sample < FORECAST_SAMPLES; sample++) {
            float slower = times[sample] > first[sample] ? times[sample] : first[sample];
            second[sample] = slower < second[sample] ? slower : second[sample];
            quickest[sample] += (times[sample] < first[sample]) * (i - quickest[sample]);
        }
        take_least(first, times);
    }
    float *missed = NEW_ARRAY(pool->arena, float, count);
    for (int sample = 0; sample < FORECAST_SAMPLES; sample++)
        missed[quickest[sample]] += loss_of(second[sample] - ideal[sample]) - loss_of(first[sample] - ideal[sample]);
    int found = count - 1;
    for (int i = count - 2; i > 0; i--)
        found = missed[i] < missed[found] ? i : found;
    return found;
}

/* Keeps the first, and the most useful of the rest in order. A greedy choice begins with compromises that later picks
 * make needless, so it takes some to spare, and then the least missed go last, one by one. */
static void keep_best(Pool *pool)
{
    float *ideal = arena_copy(pool->arena, pool->members.items[0].times, FORECAST_SAMPLES * sizeof *ideal);
    FOR_EACH (each, &pool->members)
        take_least(ideal, each->times);
    int picked = pick_greedily(pool, ideal, MOST_ALTERNATIVES + SPARE_PICKS);
    for (int count = picked; count > 2; count--)
        swap_members(pool, least_missed(pool, ideal, count), count - 1);
    pool->members.count = least(picked, MOST_ALTERNATIVES);
}

/* Another way to run one grid. */
typedef struct Change {
    Kernel *(*apply)(Arena *arena, const Target *target, const Kernel *kernel, int position);
    int tried; /* on so many of the knobs that have proved most useful without it, since each takes a while */
    const char *name;
} Change;

static const Change changes[] = {
    {split_loop, 16, "a loop divided among blocks"},
    {split_last_wave, 2, "the last wave shared out"},
    {pair_grid_rows, MOST_ALTERNATIVES, "rows of points in pairs"},
    {pair_grid_columns, 12, "columns of points in pairs"},
    {leave_blocks_alone, 2, "one block on each SM"},
};

static void add_changed(Arena *arena, const Target *target, const Change *change, Alternative plain, Pool *pool)
{
    Ops grids = collect_ops(pool->arena, plain.simple->body, OP_GRID);
    for (int i = 0; i < least(grids.count, MOST_CHANGED_GRIDS); i++) {
        Kernel *changed = change->apply(arena, target, plain.simple, i);
        if (!changed || !is_within_limits(changed, (Forecast){0}))
            continue;
        Arena *scratch = arena_create(); /* a forecast is large, and those that are kept are made again */
        pool_add(pool, (Alternative){changed, changed, forecast_call(scratch, target, changed), plain.refusal,
                                     .change = change->name, .picks = plain.picks, .knobs = plain.knobs});
        arena_destroy(scratch);
    }
}

static void choose_few(Arena *arena, const Target *target, Alternatives candidates, Pool *pool)
{
    FOR_EACH (each, &candidates) {
        if (!pool->members.count || !each->is_oversized)
            pool_add(pool, *each);
    }
    keep_best(pool);
    int plain = pool->members.count;
    for (const Change *change = changes; change < changes + LENGTH(changes); change++) {
        for (int i = 0; i < least(plain, change->tried); i++)
            add_changed(arena, target, change, pool->members.items[i].alternative, pool);
    }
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
    Pool pool = pool_create(kernel, usual_extent_bits(kernel));
    choose_few(arena, target, candidates, &pool);
    for (int i = 0; i < pool.members.count && pool.members.count > 1; i++) {
        Alternative each = pool.members.items[i].alternative;
        each.forecast = forecast_for_choice(arena, target, each.simple, i > 0);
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
