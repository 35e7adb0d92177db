/* A grid takes the longest of four times: that of its busiest SM's points, that of one block's waits in each wave, that
 * of L2, and that of DRAM. Each byte is taken to come from DRAM once, and from L2 after that. The rates are fitted to
 * 16-bit products on Hopper, apart from those in the table of targets. */
#include "passes/sizes/forecast.h"

#include "ir/core/access.h"
#include "ir/core/repetition.h"
#include "ir/core/scalar.h"
#include "ir/support/integers.h"
#include "passes/pass.h"
#include "passes/simplify/simplify.h"

#include <math.h>

enum {
    LAUNCH_CYCLES = 2700,
    PIPELINED_TRIP = 210, /* the least that a trip takes when its loads run ahead */
    TRIP_OVERHEAD = 16,
    FEWEST_SUMS = 1024, /* of a product that keeps all of an SM's schedulers at work */
    SM_LANES = 128,
    LINE_BYTES = 128, /* a box with shorter rows takes L2 twice as long */
    FETCH_RATE = 96,  /* bytes in a cycle of one SM, like the next four */
    STORE_RATE = 40,
    SHARED_RATE = 180,
    L2_RATE = 64,      /* with all SMs at work */
    PADDING_RATE = 14, /* likewise: TMA fills what lies outside a tensor far more slowly than it loads */
    ENOUGH_STAGES = 4,
    FMA_REUSE = 16,        /* a tile this narrow spends as long on operands as on arithmetic */
    PRODUCT_ROWS = 64,     /* that share one reading of the second operand */
    RESIDENT_WORDS = 8192, /* of the largest tiles of an SM's blocks, together */
    MOST_RESIDENT = 8,
    UNKNOWN_TRIPS = 32,
    UNKNOWN_POINTS = 1024,
};

static const double few_stages_cost = 1.14;

Value *build_real(Builder *b, double number)
{
    return build_const(b, ELEM_F32, scalar_from_double(ELEM_F32, number));
}

ValueMap call_sizes(Arena *arena, const Kernel *kernel)
{
    ValueMap sizes = {.arena = arena};
    FOR_OPS (op, kernel->body) {
        bool is_input = op->kind == OP_TENSOR && attr_int(op, ATTR_ACCESS, ACCESS_IN) != ACCESS_OUT;
        for (int i = 0; is_input && i < op->operand_count; i++) {
            Value *extent = extent_bound_by(op, i);
            if (extent)
                value_map_set(&sizes, extent, extent);
        }
    }
    return sizes;
}

static bool operands_are_typical(const Forecaster *f, const Op *op, int first, int count)
{
    for (int i = first; i < first + count; i++) {
        if (!value_map_find(&f->typical, operand(op, i)))
            return false;
    }
    return true;
}

static void copy_scalars(Forecaster *f, const Op *op)
{
    if (op_is(op, HOST) && !op_is(op, INTERFACE) && type_is_scalar(result(op, 0)->type) &&
        operands_are_typical(f, op, 0, op->operand_count))
        op_clone(&f->b, op, &f->typical);
    int axes = op->kind == OP_GRID ? grid_rank(op) : op->kind == OP_FOR;
    for (int axis = 0; axis < axes; axis++) {
        if (!operands_are_typical(f, op, 3 * axis, 3))
            continue;
        Value *low = value_map_find(&f->typical, operand(op, 3 * axis));
        Value *span = build_binary(&f->b, OP_SUB, value_map_find(&f->typical, operand(op, 3 * axis + 1)), low);
        Value *before_last = build_binary(&f->b, OP_SUB, span, build_i64(&f->b, 1));
        value_map_set(&f->typical, argument(op->regions[0], axis),
                      build_binary(&f->b, OP_ADD, low, build_binary(&f->b, OP_SHR, before_last, build_i64(&f->b, 1))));
    }
}

Forecaster forecaster_create(Builder b, const Target *target, const Op *grid, ValueMap sizes)
{
    Forecaster f = {b, target, grid, sizes};
    Ops before = {0}; /* the copies may go among them */
    for (Op *op = grid->block->first; op != grid; op = op->next) {
        if (op->kind != OP_GRID)
            PUSH(sizes.arena, &before, op);
    }
    FOR_EACH (op, &before)
        copy_scalars(&f, *op);
    copy_scalars(&f, grid);
    FOR_NESTED_OPS (op, grid->regions[0])
        copy_scalars(&f, op);
    return f;
}

Value *forecast_count(Forecaster *f, const Op *op)
{
    Builder *b = &f->b;
    int bounds = op->kind == OP_GRID ? op->operand_count : 3;
    if (op->kind == OP_WHILE || !operands_are_typical(f, op, 0, bounds))
        return NULL;
    Value *count = build_i64(b, 1);
    for (int i = 0; i < bounds; i += 3) {
        Value *span = build_binary(b, OP_SUB, value_map_find(&f->typical, operand(op, i + 1)),
                                   value_map_find(&f->typical, operand(op, i)));
        Value *steps = build_binary(b, OP_CDIV, span, value_map_find(&f->typical, operand(op, i + 2)));
        count = build_binary(b, OP_MUL, count, build_binary(b, OP_MAX, steps, build_i64(b, 0)));
    }
    return count;
}

static Value *real_count(Forecaster *f, const Op *op)
{
    Value *count = forecast_count(f, op);
    return count ? build_convert(&f->b, count, ELEM_F32)
                 : build_real(&f->b, op->kind == OP_GRID ? UNKNOWN_POINTS : UNKNOWN_TRIPS);
}

static Value *sm_count(Builder *b)
{
    return build_value(b, OP_SM_COUNT, type_scalar(ELEM_I64), NULL, 0);
}

/* A block with products has an SM's shared memory to itself. */
Value *forecast_slots(Forecaster *f)
{
    int largest = 1;
    FOR_NESTED_OPS (op, f->grid->regions[0])
        largest = most(largest, op->results.count ? shape_elements(result(op, 0)->type.shape) : 0);
    int resident = op_contains(f->grid, MULTIPLIES) ? 1 : most(1, least(MOST_RESIDENT, RESIDENT_WORDS / largest));
    return build_binary(&f->b, OP_MUL, sm_count(&f->b), build_i64(&f->b, resident));
}

/* Cycles of an SM's units, for the operations that stand directly in a block. */
typedef struct Load {
    double tensor, issue, store;
    double bytes; /* loaded */
    bool waits;   /* for memory */
} Load;

static double access_bytes(const Op *op)
{
    Access access = access_of(op);
    return (double)shape_elements(access.shape) * elem_bytes(access.source->type.elem);
}

/* Operands go into shared memory and come out again, which bounds products of small tiles. */
static void add_product(const Target *target, const Op *mma, Load *load)
{
    Type a = operand(mma, 0)->type;
    double sums = shape_elements(result(mma, 0)->type.shape);
    double depth = a.shape.dim[a.shape.rank - 1];
    int rows = a.shape.dim[a.shape.rank - 2];
    int bytes = elem_bytes(a.elem);
    if (bytes > 4 || (bytes == 4 && !attr_has(mma, ATTR_FAST))) {
        double reloads = 1 + FMA_REUSE * (1.0 / rows + rows / sums);
        load->issue += reloads * sums * depth * bytes / 4 / SM_LANES;
        return;
    }
    double math = sums * depth * bytes / 2 / target->tensor_rate / WARP_SCHEDULERS;
    math *= fmax(1, FEWEST_SUMS / sums);
    double second = shape_elements(operand(mma, 1)->type.shape);
    double shared = bytes * (2.0 * shape_elements(a.shape) + second * (1 + divide_up(rows, PRODUCT_ROWS)));
    load->tensor += fmax(rows < PRODUCT_ROWS && target->has_wgmma ? 3 * math : math, shared / SHARED_RATE);
}

static Load direct_load(const Target *target, const Block *block)
{
    Load load = {0};
    FOR_OPS (op, block) {
        if (op_is(op, MULTIPLIES))
            add_product(target, op, &load);
        else if (op_is(op, WRITES))
            load.store += access_bytes(op) / STORE_RATE;
        else if (op_is(op, READS))
            load.bytes += access_bytes(op);
        else if (op_is(op, ELEMENTWISE | COSTLY) && op->operand_count)
            load.issue += (double)shape_elements(operand(op, 0)->type.shape) / SM_LANES;
        load.waits |= op_is(op, READS) && access_of(op).shape.rank;
    }
    return load;
}

/* Of one point: the cycles for which it keeps its SM busy, and those that it takes however idle the SM is. */
typedef struct Work {
    Value *busy, *path;
} Work;

static Work nested_work(Forecaster *f, const Op *op);

static Work block_work(Forecaster *f, const Block *block)
{
    Load load = direct_load(f->target, block);
    load.tensor += load.tensor ? TRIP_OVERHEAD : 0;
    if (f->target->has_wgmma && ENOUGH_STAGES * load.bytes > f->target->shared_bytes)
        load.tensor *= few_stages_cost;
    double busy = fmax(load.tensor + load.issue, load.bytes / FETCH_RATE) + load.store;
    bool is_pipelined = op_is(block->owner, LOOP) && op_contains(block->owner, MULTIPLIES);
    double path = is_pipelined ? fmax(busy, PIPELINED_TRIP) : busy + load.waits * FETCH_LATENCY;
    Work work = {build_real(&f->b, busy), build_real(&f->b, path)};
    FOR_OPS (op, block) {
        if (!op_is(op, CONTROL))
            continue;
        Work inner = nested_work(f, op);
        work = (Work){build_binary(&f->b, OP_ADD, work.busy, inner.busy),
                      build_binary(&f->b, OP_ADD, work.path, inner.path)};
    }
    return work;
}

/* The dearer arm of a branch stands for both. */
static Work nested_work(Forecaster *f, const Op *op)
{
    Work work = block_work(f, op->regions[0]);
    if (op->kind == OP_IF) {
        Work other = block_work(f, op->regions[1]);
        return (Work){build_binary(&f->b, OP_MAX, work.busy, other.busy),
                      build_binary(&f->b, OP_MAX, work.path, other.path)};
    }
    Value *trips = op_is(op, LOOP) ? real_count(f, op) : build_real(&f->b, 1);
    return (Work){build_binary(&f->b, OP_MUL, trips, work.busy), build_binary(&f->b, OP_MUL, trips, work.path)};
}

Value *forecast_loop(Forecaster *f, const Op *loop)
{
    return nested_work(f, loop).path;
}

/* Bytes, in the whole grid. */
typedef struct Traffic {
    Value *inside;  /* loaded, as often as points load them */
    Value *outside; /* of loaded boxes that are larger than their tensors */
    Value *dram, *scratch;
} Traffic;

static Value *real_extent(Forecaster *f, const Op *tensor, int axis)
{
    Value *extent = value_map_find(&f->typical, operand(tensor, axis));
    return extent ? build_convert(&f->b, extent, ELEM_F32) : build_real(&f->b, INT32_MAX);
}

static void add_to(Builder *b, Value **total, Value *more)
{
    *total = *total ? build_binary(b, OP_ADD, *total, more) : more;
}

/* Gives the bytes that lie within the tensor. */
static Value *add_access(Forecaster *f, const Op *op, Traffic *traffic)
{
    Builder *b = &f->b;
    Value *times = real_count(f, f->grid);
    for (const Op *around = op_parent(op); around != f->grid; around = op_parent(around))
        times = op_is(around, LOOP) ? build_binary(b, OP_MUL, times, real_count(f, around)) : times;
    Value *bytes = build_binary(b, OP_MUL, times, build_real(b, access_bytes(op)));
    Access access = access_of(op);
    const Op *tensor = tensor_root(access.source);
    if (op->kind != OP_LOAD || tensor->kind != OP_TENSOR || !access.rank)
        return bytes;
    Value *inside = bytes;
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.box[axis] <= 1)
            continue;
        Value *boxes = build_binary(b, OP_DIV, real_extent(f, tensor, axis), build_real(b, access.box[axis]));
        inside = build_binary(b, OP_MUL, inside, build_binary(b, OP_MIN, boxes, build_real(b, 1)));
    }
    int row_bytes = access.box[access.rank - 1] * elem_bytes(access.source->type.elem);
    add_to(b, &traffic->inside, row_bytes < LINE_BYTES ? build_binary(b, OP_ADD, inside, inside) : inside);
    add_to(b, &traffic->outside, build_binary(b, OP_SUB, bytes, inside));
    return inside;
}

static void add_tensor(Forecaster *f, const Op *tensor, Traffic *traffic)
{
    Builder *b = &f->b;
    Value *moved = NULL;
    FOR_NESTED_OPS (op, f->grid->regions[0]) {
        if (op_is(op, READS | WRITES) && tensor_root(operand(op, 0)) == tensor)
            add_to(b, &moved, add_access(f, op, traffic));
    }
    if (!moved)
        return;
    Value *size = build_real(b, elem_bytes(result(tensor, 0)->type.elem));
    for (int axis = 0; axis < tensor_rank(tensor); axis++)
        size = build_binary(b, OP_MUL, size, real_extent(f, tensor, axis));
    add_to(b, tensor->kind == OP_TENSOR ? &traffic->dram : &traffic->scratch, build_binary(b, OP_MIN, moved, size));
}

/* `bytes` is null for none. */
static Value *transfer_cycles(Builder *b, Value *bytes, int rate)
{
    Value *of_all = build_convert(b, build_binary(b, OP_MUL, sm_count(b), build_i64(b, rate)), ELEM_F32);
    return bytes ? build_binary(b, OP_DIV, bytes, of_all) : build_real(b, 0);
}

/* The longer of two times that overlap, and somewhat more where they are close. */
static Value *overlapped(Builder *b, Value *x, Value *y)
{
    return build_binary(b, OP_ADD, build_binary(b, OP_MAX, x, y),
                        build_binary(b, OP_MUL, build_binary(b, OP_MIN, x, y), build_real(b, 0.25)));
}

static Value *rounds(Builder *b, Value *points, Value *at_once)
{
    return build_unary(b, OP_CEIL, build_binary(b, OP_DIV, points, build_convert(b, at_once, ELEM_F32)));
}

/* A last column of narrow products multiplies little, and fills the gaps of the last wave. */
static Value *weighted_points(Forecaster *f)
{
    Builder *b = &f->b;
    const Op *grid = f->grid;
    Value *points = real_count(f, grid);
    int last = grid->operand_count - 3;
    uint64_t width = 0;
    if (!f->target->has_wgmma || !last || !op_contains(grid, MULTIPLIES) || !operands_are_typical(f, grid, last, 3) ||
        !constant_bits(operand(grid, last + 2), &width) || (int64_t)width / 2 < EDGE_COLUMNS)
        return points;
    Value *span = build_binary(b, OP_SUB, value_map_find(&f->typical, operand(grid, last + 1)),
                               value_map_find(&f->typical, operand(grid, last)));
    Value *columns[2]; /* all, and the wide ones */
    for (int i = 0; i < 2; i++) {
        Value *covered = build_binary(b, OP_SUB, span, build_i64(b, i ? EDGE_COLUMNS : 0));
        covered = build_binary(b, OP_MAX, covered, build_i64(b, 1));
        columns[i] = build_convert(b, build_binary(b, OP_CDIV, covered, build_i64(b, (int64_t)width)), ELEM_F32);
    }
    Value *narrow = build_binary(b, OP_DIV, build_binary(b, OP_SUB, columns[0], columns[1]), columns[0]);
    Value *saved = build_binary(b, OP_MUL, narrow, build_real(b, 1 - (double)EDGE_COLUMNS / (double)width));
    return build_binary(b, OP_SUB, points, build_binary(b, OP_MUL, points, saved));
}

static Value *grid_cycles(Forecaster *f)
{
    Builder *b = &f->b;
    Value *points = weighted_points(f);
    Work work = block_work(f, f->grid->regions[0]);
    Value *on_sm = build_binary(b, OP_MAX, build_binary(b, OP_MUL, rounds(b, points, sm_count(b)), work.busy),
                                build_binary(b, OP_MUL, rounds(b, points, forecast_slots(f)), work.path));
    Traffic traffic = {0};
    FOR_OPS (op, f->grid->block) {
        if (op->kind == OP_TENSOR || op->kind == OP_SCRATCH)
            add_tensor(f, op, &traffic);
    }
    Value *padding = transfer_cycles(b, traffic.outside, PADDING_RATE);
    Value *in_l2 = build_binary(b, OP_ADD, transfer_cycles(b, traffic.inside, L2_RATE), padding);
    Value *in_dram = overlapped(b, transfer_cycles(b, traffic.dram, f->target->memory_rate), padding);
    Value *in_memory = build_binary(b, OP_MAX, in_l2, in_dram);
    Value *cycles = overlapped(b, on_sm, in_memory);
    add_to(b, &cycles, transfer_cycles(b, traffic.scratch, SCRATCH_RATE));
    return build_binary(b, OP_ADD, cycles, build_real(b, LAUNCH_CYCLES));
}

/* `f` has seen all of the kernel's body that comes before its grid. */
static Value *unless_refused(Forecaster *f, Value *cycles)
{
    for (const Op *op = f->grid->block->first; op != f->grid; op = op->next) {
        if ((op->kind != OP_ASSERT && op->kind != OP_CHOICE) || enclosing_repeat(op) ||
            !operands_are_typical(f, op, 0, op->operand_count))
            continue;
        Value *holds = value_map_find(&f->typical, operand(op, 0));
        if (op->kind == OP_CHOICE)
            holds = build_binary(&f->b, OP_EQ, holds, value_map_find(&f->typical, operand(op, 1)));
        cycles = build_select(&f->b, holds, cycles, build_real(&f->b, INFINITY));
    }
    return cycles;
}

/* A loop whose length only its own course decides counts as one of a usual length. */
static Value *times_launched(Forecaster *f, Value *cycles)
{
    for (const Op *repeat = enclosing_repeat(f->grid); repeat; repeat = enclosing_repeat(repeat)) {
        Value *trips = forecast_count(f, repeat);
        if (trips && !is_constant(operand(closing_again(repeat), 0), true))
            trips = build_binary(&f->b, OP_MIN, trips, build_i64(&f->b, UNKNOWN_TRIPS));
        cycles = trips ? build_binary(&f->b, OP_MUL, cycles, build_convert(&f->b, trips, ELEM_F32)) : cycles;
    }
    return cycles;
}

static Kernel *build_formula(Arena *arena, const Target *target, const Kernel *kernel, double factor, bool checks)
{
    Kernel *formula = kernel_create(arena, kernel->name, kernel->span);
    Builder b = builder_at_end(formula, formula->body);
    ValueMap sizes = call_sizes(arena, kernel);
    ValueMap extents = {.arena = arena};
    FOR_OPS (op, kernel->body) {
        Op *copy = op->kind == OP_EXTENT ? op_clone(&b, op, &extents) : NULL;
        if (copy && value_map_find(&sizes, result(op, 0)))
            value_map_set(&sizes, result(op, 0), result(copy, 0));
    }
    Value *cycles = build_real(&b, 0);
    FOR_OPS (op, kernel->body) {
        if (op->kind != OP_GRID)
            continue;
        Forecaster f = forecaster_create(b, target, op, sizes);
        add_to(&b, &cycles, times_launched(&f, grid_cycles(&f)));
        cycles = checks ? unless_refused(&f, cycles) : cycles;
    }
    Op *print = build_op(&b, OP_PRINT, OPERANDS(build_binary(&b, OP_MUL, cycles, build_real(&b, factor))));
    attr_set_string(formula, print, ATTR_TEXT, "%v");
    return formula;
}

Forecast forecast_call(Arena *arena, const Target *target, const Kernel *kernel)
{
    Kernel *formula = build_formula(arena, target, kernel, 1, false);
    remove_dead_code(arena, formula);
    return (Forecast){formula, operand(formula->body->last, 0)};
}

Forecast forecast_for_launcher(Arena *arena, const Target *target, const Kernel *kernel, double factor)
{
    Kernel *formula = build_formula(arena, target, kernel, factor, true);
    simplify(arena, formula);
    return (Forecast){formula, operand(formula->body->last, 0)};
}

/* Sums of 8-bit floats are kept twice, to be promoted. */
static double sum_words(const Op *loop)
{
    double words = 0;
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (!op_is(op, MULTIPLIES) || (operand(op, 2)->def && op_is(operand(op, 2)->def, MULTIPLIES)))
            continue;
        Type sums = result(op, 0)->type;
        int copies = elem_is(operand(op, 0)->type.elem, CLASS_FLOAT8) && !attr_has(op, ATTR_FAST) ? 2 : 1;
        words += copies * (double)shape_elements(sums.shape) * elem_bytes(sums.elem) / 4;
    }
    return words;
}

bool tiles_fit(const Target *target, const Kernel *kernel)
{
    enum { MOST_WORDS = SM_REGISTERS * 2 / 3, FEWEST_STAGES = 2 };
    FOR_NESTED_OPS (op, kernel->body) {
        bool multiplies = op_is(op, LOOP) && op_contains(op, MULTIPLIES);
        if (multiplies && (sum_words(op) > MOST_WORDS ||
                           FEWEST_STAGES * direct_load(target, op->regions[0]).bytes > target->shared_bytes))
            return false;
        if (op->results.count && shape_elements(result(op, 0)->type.shape) > MOST_WORDS)
            return false;
    }
    return true;
}
