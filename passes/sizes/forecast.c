/* A grid takes about the longest of four times: that of its busiest SM's points, that of one block's waits in each
 * wave, that of L2, and that of DRAM. Each byte is taken to come from DRAM once, and from L2 after that. */
#include "passes/sizes/forecast.h"

#include "ir/core/repetition.h"
#include "ir/core/scalar.h"
#include "passes/estimate/rates.h"
#include "passes/simplify/simplify.h"
#include "passes/sizes/point_time.h"
#include "passes/sizes/rereading.h"
#include "passes/sizes/traffic.h"

#include <math.h>

enum {
    CACHED_SCRATCH_BYTES = 20 << 20, /* that stay in L2 from one grid to the next */
    MOST_SCRATCH_BYTES = 1 << 30,    /* of an alternative */
    NORM_UNIT = 4096,                /* cycles; it keeps their fourth powers within an f32 */
};

/* Of the grids so far. Null stands for 0. */
typedef struct Totals {
    Value *cycles, *parts[TIME_PARTS];
    Timing rough;
    bool is_guess;
} Totals;

static Value *real_sm_count(Builder *b)
{
    return build_convert(b, build_sm_count(b), ELEM_F32);
}

static Value *for_each_sm(Builder *b, Value *total)
{
    return total ? build_binary(b, OP_DIV, total, real_sm_count(b)) : NULL;
}

/* Like the longest of the times, and up to a fifth more where two are close. */
static Value *fourth_power_norm(Builder *b, Value *const *times, int count)
{
    Value *sum = NULL;
    for (int i = 0; i < count; i++) {
        Value *time = real_scaled(b, times[i], 1.0 / NORM_UNIT), *square = real_product(b, time, time);
        sum = real_sum(b, sum, real_product(b, square, square));
    }
    return sum ? real_scaled(b, build_unary(b, OP_SQRT, build_unary(b, OP_SQRT, sum)), NORM_UNIT) : NULL;
}

/* Clusters are whole, so blocks past the grid's edge repeat its last points. */
static Value *padded_points(Forecaster *f)
{
    Builder *b = &f->b;
    if (!operands_are_typical(f, f->grid, 0, f->grid->operand_count))
        return real_count(f, f->grid);
    Value *points = build_i64(b, 1);
    for (int axis = 0; axis < grid_rank(f->grid); axis++) {
        Value *steps = forecast_steps(f, f->grid, axis), *together = build_i64(b, sharing_points(f->grid, axis));
        if (sharing_points(f->grid, axis) > 1)
            steps = build_binary(b, OP_MUL, build_binary(b, OP_CDIV, steps, together), together);
        points = build_binary(b, OP_MUL, points, steps);
    }
    return build_convert(b, points, ELEM_F32);
}

/* The step of the grid's last axis, if a point at its end may multiply fewer columns than that; or else 0. */
static int64_t narrowed_width(const Forecaster *f)
{
    Ops products = collect_ops(f->typical.arena, f->grid->regions[0], OP_MMA);
    int last = f->grid->operand_count - 3;
    uint64_t width = 0;
    if (!last || products.count != 1 || !operands_are_typical(f, f->grid, last, 3) ||
        !constant_bits(operand(f->grid, last + 2), &width) || (int64_t)width / 2 < EDGE_COLUMNS)
        return 0;
    const Op *mma = products.items[0];
    bool narrows = runs_on_wgmma(f->target, mma) && !is_quicker_transposed(f->target, mma);
    return narrows && result(mma, 0)->type.shape.dim[1] == (int64_t)width ? (int64_t)width : 0;
}

/* The work of an SM, in whole points. */
typedef struct Share {
    Value *mean, *most;
} Share;

/* A last column of narrow products multiplies little. Its points come last, and are dealt out like the others. */
static Share share_of_sm(Forecaster *f, Value *points)
{
    Builder *b = &f->b;
    Share share = {points, build_unary(b, OP_CEIL, points)};
    int64_t width = narrowed_width(f);
    if (!width)
        return share;
    int last = f->grid->operand_count - 3;
    Value *span = build_binary(b, OP_SUB, value_map_find(&f->typical, operand(f->grid, last + 1)),
                               value_map_find(&f->typical, operand(f->grid, last)));
    Value *together = build_i64(b, width * sharing_points(f->grid, last / 3));
    Value *columns[2]; /* all, and the wide ones */
    for (int i = 0; i < 2; i++) {
        Value *covered = build_binary(b, OP_SUB, span, build_i64(b, i ? EDGE_COLUMNS : 0));
        covered = build_binary(b, OP_MAX, covered, build_i64(b, 1));
        columns[i] = build_convert(b, build_binary(b, OP_CDIV, covered, together), ELEM_F32);
    }
    Value *wide = build_binary(b, OP_MUL, points, build_binary(b, OP_DIV, columns[1], columns[0]));
    wide = real_scaled(b, wide, 1 - 1e-6); /* so that rounding does not take a whole wave just past its end */
    double weight = fmax((double)EDGE_COLUMNS / (double)width, narrow_point);
    return (Share){
        real_sum(b, real_scaled(b, share.mean, weight), real_scaled(b, wide, 1 - weight)),
        real_sum(b, real_scaled(b, share.most, weight), real_scaled(b, build_unary(b, OP_CEIL, wide), 1 - weight))};
}

static Value *tensor_bytes(Forecaster *f, const Op *tensor)
{
    Value *bytes = build_real(&f->b, elem_bytes(result(tensor, 0)->type.elem));
    for (int axis = 0; axis < tensor_rank(tensor); axis++)
        bytes = real_product(&f->b, bytes, real_extent(f, tensor, axis));
    return bytes;
}

/* What two SMs ask for at about the same time costs somewhat more than what one does. */
static Value *distinct_bytes(Forecaster *f, const Op *tensor, Value *moved)
{
    Builder *b = &f->b;
    Value *size = tensor_bytes(f, tensor), *once = build_binary(b, OP_MIN, moved, size);
    Value *again = build_binary(b, OP_MIN, build_binary(b, OP_SUB, moved, once), size);
    return real_sum(b, once, real_scaled(b, again, second_reading));
}

/* Bytes, in the whole grid. */
typedef struct Footprint {
    Value *in_dram, *cached_scratch;
} Footprint;

static Footprint grid_footprint(Forecaster *f, const PointTime *point, Value *missed_again)
{
    Builder *b = &f->b;
    Value *points = padded_points(f), *parameters = real_product(b, points, missed_again), *scratch = NULL;
    FOR_OPS (tensor, f->grid->block) {
        Value *moved = NULL;
        double slowness = 1;
        FOR_EACH (each, &point->moved) {
            moved = real_sum(b, moved, each->tensor == tensor ? each->bytes : NULL);
            slowness = each->tensor == tensor && each->has_short_runs ? short_runs : slowness;
        }
        Value **total = tensor->kind == OP_SCRATCH ? &scratch : &parameters;
        if (moved)
            *total = real_sum(b, *total,
                              real_scaled(b, distinct_bytes(f, tensor, real_product(b, points, moved)), slowness));
    }
    if (!scratch)
        return (Footprint){parameters, NULL};
    Value *cached = build_binary(b, OP_MIN, scratch, build_real(b, CACHED_SCRATCH_BYTES));
    return (Footprint){real_sum(b, parameters, build_binary(b, OP_SUB, scratch, cached)), cached};
}

/* DRAM is slow for a grid that has points for somewhat over half of the SMs. It behaves as if it served pairs of SMs
 * alike: those with two points finish late, and are then too few to keep it busy. */
static Value *dram_cycles(Forecaster *f, Value *bytes)
{
    Builder *b = &f->b;
    Value *on_sm = for_each_sm(b, real_count(f, f->grid)), *zero = build_real(b, 0);
    Value *lacking = real_max(b, build_binary(b, OP_SUB, build_real(b, saturating_sms), on_sm), zero);
    lacking = build_select(b, build_binary(b, OP_LE, on_sm, build_real(b, 0.5)), zero, lacking);
    Value *cycles = for_each_sm(b, real_scaled(b, bytes, 1 / f->target->memory_rate));
    return real_sum(b, cycles, real_product(b, cycles, real_scaled(b, lacking, uneven_dram)));
}

/* A loop whose length only its own course decides counts as one of a usual length. */
static Value *times_launched(Forecaster *f, Value *cycles)
{
    for (const Op *repeat = enclosing_repeat(f->grid); repeat; repeat = enclosing_repeat(repeat)) {
        Value *trips = forecast_count(f, repeat);
        const Value *goes_on = operand(closing_again(repeat), 0);
        bool is_branch = is_constant(goes_on, false), may_stop = !is_branch && !is_constant(goes_on, true);
        f->has_guessed |= !trips || may_stop;
        if (trips && (is_branch || may_stop))
            trips = build_binary(&f->b, OP_MIN, trips, build_i64(&f->b, is_branch ? 1 : USUAL_TRIPS));
        cycles = trips ? real_product(&f->b, cycles, build_convert(&f->b, trips, ELEM_F32)) : cycles;
    }
    return cycles;
}

static void add_grid(Forecaster *f, Totals *totals)
{
    Builder *b = &f->b;
    PointTime point = forecast_point(f);
    Rereading rereading = forecast_rereading(f);
    Footprint footprint = grid_footprint(f, &point, rereading.missed_bytes);
    Value *points = for_each_sm(b, padded_points(f));
    Share on_sm = share_of_sm(f, points);
    Value *waves = build_unary(b, OP_CEIL, real_scaled(b, points, 1.0 / resident_points(f->target, f->grid)));
    bool clusters = attr_has(f->grid, ATTR_CLUSTER) || attr_has(f->grid, ATTR_MULTICAST);
    Value *launch = build_real(b, (totals->cycles ? next_launch_cycles : launch_cycles) + clusters * cluster_cycles);
    Value *parts[TIME_PARTS] = {
        [TIME_WORK] = real_sum(b, real_product(b, on_sm.most, point.work.busy),
                               real_product(b, on_sm.mean, real_scaled(b, point.work.tensor, throttling))),
        [TIME_WAITS] = real_product(b, waves, point.work.path),
        [TIME_L2] = real_product(b, points, point.work.in_l2),
        [TIME_DRAM] = dram_cycles(f, footprint.in_dram),
        [TIME_LAUNCH] =
            real_product(b, build_binary(b, OP_MIN, waves, build_real(b, 1)), real_sum(b, launch, point.drain)),
    };
    parts[TIME_WORK] = real_max(b, parts[TIME_WORK], point.longest.busy);
    parts[TIME_WAITS] = real_max(b, parts[TIME_WAITS], point.longest.path);
    Value *handover = for_each_sm(b, real_scaled(b, footprint.cached_scratch, 0.5 / scratch_rate));
    Value *cycles = real_sum(b, real_scaled(b, fourth_power_norm(b, parts, TIME_LAUNCH), rereading.slowness),
                             real_sum(b, parts[TIME_LAUNCH], handover));
    parts[TIME_L2] = real_sum(b, parts[TIME_L2], handover);

    totals->cycles = real_sum(b, totals->cycles, times_launched(f, cycles));
    for (int part = 0; part < TIME_PARTS; part++)
        totals->parts[part] = real_sum(b, totals->parts[part], times_launched(f, parts[part]));
    totals->rough = timing_beside(totals->rough, point.rough);
    totals->is_guess |= f->has_guessed;
}

/* `f` has seen all of the kernel's body that comes before its grid. */
static Value *unless_refused(Forecaster *f, OpKind check, Value *cycles)
{
    for (const Op *op = f->grid->block->first; op != f->grid; op = op->next) {
        if (op->kind != check || enclosing_repeat(op) || !operands_are_typical(f, op, 0, op->operand_count))
            continue;
        Value *holds = value_map_find(&f->typical, operand(op, 0));
        if (op->kind == OP_CHOICE)
            holds = build_binary(&f->b, OP_EQ, holds, value_map_find(&f->typical, operand(op, 1)));
        cycles = build_select(&f->b, holds, cycles, build_real(&f->b, INFINITY));
    }
    return cycles;
}

static Value *unless_too_large(Forecaster *f, Value *cycles)
{
    Builder *b = &f->b;
    Value *bytes = NULL;
    for (const Op *op = f->grid->block->first; op != f->grid; op = op->next) {
        if (op->kind == OP_SCRATCH && operands_are_typical(f, op, 0, tensor_rank(op)))
            bytes = real_sum(b, bytes, tensor_bytes(f, op));
    }
    Value *fits = bytes ? build_binary(b, OP_LE, bytes, build_real(b, MOST_SCRATCH_BYTES)) : NULL;
    return fits ? build_select(b, fits, cycles, build_real(b, INFINITY)) : cycles;
}

typedef enum { CHECKS_NONE, CHECKS_REFUSALS, CHECKS_SCRATCH_TOO } Checks;

/* Leaves the builder at the end of a new kernel, and maps the call's sizes to its extents. */
static ValueMap begin_formula(Arena *arena, const Kernel *kernel, Builder *b)
{
    Kernel *formula = kernel_create(arena, kernel->name, kernel->span);
    *b = builder_at_end(formula, formula->body);
    ValueMap sizes = call_sizes(arena, kernel);
    ValueMap extents = {.arena = arena};
    FOR_OPS (op, kernel->body) {
        Op *copy = op->kind == OP_EXTENT ? op_clone(b, op, &extents) : NULL;
        if (copy && value_map_find(&sizes, result(op, 0)))
            value_map_set(&sizes, result(op, 0), result(copy, 0));
    }
    return sizes;
}

static Totals build_totals(Arena *arena, const Target *target, const Kernel *kernel, Checks checks, Builder *b)
{
    ValueMap sizes = begin_formula(arena, kernel, b);
    Totals totals = {0};
    FOR_OPS (op, kernel->body) {
        if (op->kind != OP_GRID)
            continue;
        Forecaster f = forecaster_create(*b, target, kernel, op, sizes);
        add_grid(&f, &totals);
        if (checks >= CHECKS_REFUSALS)
            totals.cycles = unless_refused(&f, OP_CHOICE, unless_refused(&f, OP_ASSERT, totals.cycles));
        totals.cycles = checks == CHECKS_SCRATCH_TOO ? unless_too_large(&f, totals.cycles) : totals.cycles;
    }
    totals.cycles = totals.cycles ? totals.cycles : build_real(b, launch_cycles);
    return totals;
}

static void print_cycles(Builder *b, Value *cycles)
{
    attr_set_string(b->kernel, build_op(b, OP_PRINT, OPERANDS(cycles)), ATTR_TEXT, "%v");
}

/* Most of what was built on the way is dead, and a first call makes hundreds of forecasts. */
static Forecast keep_formula(Arena *arena, Arena *scratch, const Kernel *formula)
{
    Kernel *kept = kernel_clone(arena, formula); /* it shares the attributes' strings */
    attr_set_string(kept, kept->body->last, ATTR_TEXT, attr_string(formula->body->last, ATTR_TEXT));
    arena_destroy(scratch);
    return (Forecast){kept, operand(kept->body->last, 0)};
}

Forecast forecast_call(Arena *arena, const Target *target, const Kernel *kernel)
{
    Arena *scratch = arena_create();
    Builder b;
    Value *cycles = build_totals(scratch, target, kernel, CHECKS_NONE, &b).cycles;
    print_cycles(&b, cycles);
    remove_dead_code(scratch, b.kernel);
    return keep_formula(arena, scratch, b.kernel);
}

Forecast forecast_for_choice(Arena *arena, const Target *target, const Kernel *kernel, bool is_alternative)
{
    Arena *scratch = arena_create();
    Builder b;
    Value *cycles =
        build_totals(scratch, target, kernel, is_alternative ? CHECKS_SCRATCH_TOO : CHECKS_REFUSALS, &b).cycles;
    print_cycles(&b, real_scaled(&b, cycles, is_alternative ? alternative_handicap : 1));
    remove_dead_code(scratch, b.kernel);
    return keep_formula(arena, scratch, b.kernel);
}

Forecast forecast_simplified(Arena *arena, Forecast forecast)
{
    Kernel *simple = kernel_clone(arena, forecast.kernel);
    simplify(simple);
    return (Forecast){simple, operand(simple->body->last, 0)};
}

Forecast forecast_refusal(Arena *arena, const Target *target, const Kernel *kernel)
{
    Ops grids = collect_ops(arena, kernel->body, OP_GRID);
    if (!grids.count || !collect_ops(arena, kernel->body, OP_ASSERT).count)
        return (Forecast){0};
    Builder b;
    ValueMap sizes = begin_formula(arena, kernel, &b);
    Forecaster f = forecaster_create(b, target, kernel, grids.items[grids.count - 1], sizes);
    Value *cycles = unless_refused(&f, OP_ASSERT, build_real(&b, 0));
    print_cycles(&b, cycles);
    remove_dead_code(arena, b.kernel);
    return (Forecast){b.kernel, cycles};
}

Prediction predict_call(Arena *arena, const Target *target, const Kernel *kernel, const int64_t *extents, int sm_count)
{
    Builder b;
    Totals totals = build_totals(arena, target, kernel, CHECKS_NONE, &b);
    print_cycles(&b, totals.cycles);
    const uint64_t *values = forecast_values(arena, (Forecast){b.kernel, totals.cycles}, extents, sm_count);
    Prediction prediction = {scalar_to_double(ELEM_F32, values[totals.cycles->id]) / target->megahertz,
                             .busiest = busiest_resource(totals.rough), .is_guess = totals.is_guess};
    for (int part = 0; part < TIME_PARTS; part++) {
        if (totals.parts[part])
            prediction.parts[part] = scalar_to_double(ELEM_F32, values[totals.parts[part]->id]) / target->megahertz;
    }
    return prediction;
}
