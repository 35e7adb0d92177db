/* Adds up what each block of operations asks of an SM's units. They work side by side, but not perfectly, so a block
 * takes the root of the sum of their squares. Without layouts, every element is taken to be held once. */
#include "passes/sizes/point_time.h"

#include "ir/core/mma_operands.h"
#include "ir/target/hardware_layouts.h"
#include "passes/analysis/dependence.h"
#include "passes/estimate/rates.h"
#include "passes/sizes/traffic.h"

#include <math.h>

enum {
    FEWEST_SUMS = 1024, /* of a product that keeps all of an SM's schedulers at work */
    FEWEST_STAGES = 2,
    ENOUGH_STAGES = 4,
    RESIDENT_ELEMENTS = 32768, /* of the largest tiles of an SM's points, together */
    STAGING_BYTES = 16 * 1024, /* that stores take from the stages */
    PACKED_ELEMENTS = 4096,    /* of the points that share a block */
    MOST_FILLING = 8,
    MOST_WORDS = SM_REGISTERS * 2 / 3,
};

/* Of the operations that stand directly in a block. */
typedef struct Demand {
    double busy[RESOURCE_COUNT]; /* cycles of the SM, but for memory */
    double loaded;               /* bytes */
    int products, reductions;
    int row_groups; /* the warpgroups that share its products */
} Demand;

/* A smaller tile reads more of its operands for each sum. */
static void add_wide_product(const Target *target, const Op *mma, Demand *demand)
{
    Shape a = operand(mma, 0)->type.shape, sum = result(mma, 0)->type.shape;
    double sums = shape_elements(sum), terms = sums * a.dim[a.rank - 1];
    if (runs_on_fmas(mma)) {
        bool is_thin = sum.dim[sum.rank - 2] <= FRAGMENT_M && !is_quicker_transposed(target, mma);
        double slowness = fmax(fma_slack, fma_base + fma_side / sqrt(sums)) * (is_thin ? thin_fmas : 1);
        demand->busy[RESOURCE_ISSUE] += slowness * terms / target->f32_rate;
    } else {
        /* Warps cannot share an odd number of fragments of rows, so each has half as many columns. */
        int rows = sum.dim[sum.rank - 2], halves = rows > FRAGMENT_M && divide_up(rows, FRAGMENT_M) % 2 ? 2 : 1;
        double reloads = 1 + f64_side * (1.0 / rows + (double)halves / sum.dim[sum.rank - 1]);
        demand->busy[RESOURCE_TENSOR] += reloads * unthrottled * terms / target->f64_rate;
    }
}

static void add_product(const Target *target, const Op *mma, Demand *demand)
{
    bool transposed = !runs_on_fmas(mma) && is_quicker_transposed(target, mma);
    const Value *a = operand(mma, transposed), *b = operand(mma, !transposed);
    Shape sum = result(mma, 0)->type.shape, written = operand(mma, 0)->type.shape;
    int rows = sum.dim[sum.rank - 2 + transposed], bytes = elem_bytes(a->type.elem), groups = divide_up(rows, WGMMA_M);
    demand->products++;
    demand->row_groups = most(demand->row_groups, groups);
    if (bytes > 4 || runs_on_fmas(mma)) {
        add_wide_product(target, mma, demand);
        return;
    }
    double sums = fmax(shape_elements(sum), FEWEST_SUMS);
    double math = sums * written.dim[written.rank - 1] * bytes / 2 / target->tensor_rate / WARP_SCHEDULERS;
    if (has_async_products(target))
        math *= rows < WGMMA_M ? fmin(thin_product, (double)WGMMA_M / rows) : (double)groups * WGMMA_M / rows;
    if (target->has_tcgen05 && groups % 2) /* 64 rows take as long as 128 */
        math *= 2;
    double slowness = runs_on_wgmma(target, mma) && rows % WGMMA_M ? padded_rows : 1;
    demand->busy[RESOURCE_TENSOR] += slowness * math;
    bool is_loaded = defined_by(a, OP_LOAD) || defined_by(a, OP_PERMUTE);
    double first = !is_loaded ? 0 : shape_elements(a->type.shape) * (1 + (value_block(a) == mma->block));
    demand->busy[RESOURCE_SHARED] +=
        slowness * bytes * (first + shape_elements(b->type.shape) * (1.0 + groups)) / staging_rate;
}

/* Masks and indices that follow from positions are mostly proved away. */
static void add_arithmetic(const Op *op, Demand *demand)
{
    const Value *tile = op_is(op, ELEMENTWISE) ? result(op, 0) : operand(op, 0);
    if (type_is_scalar(tile->type) || is_made_of_positions(tile))
        return;
    ElementWork work = op_is(op, ELEMENTWISE) ? element_work(op) : (ElementWork){op->operand_count, 0};
    double rounds = (double)shape_elements(tile->type.shape) / SM_LANES;
    demand->busy[RESOURCE_ISSUE] += issue_slack * rounds * work.instructions;
    demand->busy[RESOURCE_SPECIAL] += rounds * work.special * SPECIAL_CYCLES;
    demand->reductions += !op_is(op, ELEMENTWISE);
}

/* In shared memory, a long row takes whole panels. */
static double padded_bytes(const Op *load)
{
    enum { PANEL_BYTES = 64 };
    Type tile = result(load, 0)->type;
    int row = tile.shape.dim[tile.shape.rank - 1] * elem_bytes(tile.elem);
    return access_bytes(load) / row * (row > PANEL_BYTES ? round_up(row, PANEL_BYTES) : row);
}

static Demand direct_demand(const Target *target, const Block *block)
{
    Demand demand = {.row_groups = 1};
    FOR_OPS (op, block) {
        if (op_is(op, MULTIPLIES))
            add_product(target, op, &demand);
        else if (op->kind == OP_LOAD && access_of(op).shape.rank)
            demand.loaded += padded_bytes(op);
        else if (op_is(op, ELEMENTWISE | COSTLY) && op->operand_count && op->results.count)
            add_arithmetic(op, &demand);
    }
    return demand;
}

static int largest_tile(const Op *grid)
{
    int largest = 1;
    FOR_NESTED_OPS (op, grid->regions[0])
        largest = most(largest, op->results.count ? shape_elements(result(op, 0)->type.shape) : 0);
    return largest;
}

/* Small points share a block. */
static double share_of_block(const Op *grid)
{
    int elements = largest_tile(grid);
    return elements > PACKED_ELEMENTS / 4 || op_contains(grid, MULTIPLIES) ? 1 : (double)elements / PACKED_ELEMENTS;
}

/* The Tensor Cores wait for their operands, and special functions are instructions too. */
static double compute_cycles(const Forecaster *f, const Demand *demand)
{
    const Target *target = f->target;
    double products = fmax(demand->busy[RESOURCE_TENSOR], demand->busy[RESOURCE_SHARED]);
    if (has_async_products(target) && ENOUGH_STAGES * demand->loaded + STAGING_BYTES > target->shared_bytes &&
        !demand->reductions)
        products *= few_stages;
    double reducing = demand->reductions ? demand->reductions * reduce_cycles * share_of_block(f->grid) : 0;
    return reducing * demand->row_groups +
           hypot(products, fmax(demand->busy[RESOURCE_ISSUE], demand->busy[RESOURCE_SPECIAL]));
}

static bool runs_loads_ahead(const Block *block)
{
    return op_contains(op_enclosing(block->last, OP_GRID), MULTIPLIES);
}

/* Products that only add to their sums leave nothing to wait for. */
static double path_cycles(const Block *block, const Demand *demand)
{
    double own = demand->busy[RESOURCE_ISSUE] * lone_issue_cycles / demand->row_groups;
    if (!runs_loads_ahead(block))
        return (demand->loaded ? MEMORY_LATENCY : 0) + demand->reductions * BARRIER_LATENCY;
    if (demand->reductions)
        return own + demand->busy[RESOURCE_TENSOR] / demand->row_groups * lone_tensor +
               stall_cycles * (demand->products + demand->reductions);
    return op_is(block->owner, LOOP) ? pipelined_trip : block->owner->kind == OP_GRID ? point_cycles : 0;
}

/* The longer of two times that overlap, and a little more where they are close. */
static Value *overlapped(Builder *b, Value *x, Value *y)
{
    if (!x || !y)
        return x ? x : y;
    Value *longer = real_max(b, x, y), *shorter = build_binary(b, OP_MIN, x, y);
    Value *ratio = build_binary(b, OP_DIV, shorter, real_sum(b, longer, build_real(b, 1)));
    return real_sum(b, longer, real_product(b, real_scaled(b, shorter, 0.09), real_product(b, ratio, ratio)));
}

static Value *real_or_none(Builder *b, double number)
{
    return number ? build_real(b, number) : NULL;
}

static Work work_sum(Builder *b, Work x, Work y)
{
    return (Work){real_sum(b, x.busy, y.busy), real_sum(b, x.path, y.path), real_sum(b, x.tensor, y.tensor),
                  real_sum(b, x.in_l2, y.in_l2)};
}

static Work work_max(Builder *b, Work x, Work y)
{
    return (Work){real_max(b, x.busy, y.busy), real_max(b, x.path, y.path), real_max(b, x.tensor, y.tensor),
                  real_max(b, x.in_l2, y.in_l2)};
}

static Work work_product(Builder *b, Work work, Value *times)
{
    return (Work){real_product(b, times, work.busy), real_product(b, times, work.path),
                  real_product(b, times, work.tensor), real_product(b, times, work.in_l2)};
}

/* How often a point runs a block: as a formula, and roughly. */
typedef struct Repeats {
    Value *times;
    double usual;
} Repeats;

static Work direct_work(Forecaster *f, const Block *block, Repeats repeats, PointTime *point)
{
    Builder *b = &f->b;
    Demand demand = direct_demand(f->target, block);
    bool in_lockstep = demand.products && (attr_has(f->grid, ATTR_CLUSTER) || attr_has(f->grid, ATTR_MULTICAST));
    demand.busy[RESOURCE_SHARED] *= in_lockstep ? lockstep_staging : 1;
    double path = path_cycles(block, &demand);
    double compute = compute_cycles(f, &demand) + (in_lockstep ? lockstep_cycles : 0);
    Value *loads = NULL, *stores = NULL, *in_l2 = NULL;
    FOR_OPS (op, block) {
        if (!op_is(op, READS | WRITES) || !op_is(op, ACCESS))
            continue;
        Traffic traffic = access_traffic(f, op);
        *(op_is(op, WRITES) ? &stores : &loads) = real_sum(b, op_is(op, WRITES) ? stores : loads, traffic.in_sm);
        in_l2 = real_sum(b, in_l2, traffic.in_l2);
        path += traffic.is_direct ? MEMORY_LATENCY : 0;
        PUSH(f->typical.arena, &point->moved,
             (Moved){tensor_root(operand(op, 0)), real_product(b, repeats.times, traffic.bytes),
                     traffic.has_short_runs});
    }
    for (int i = 0; i < RESOURCE_MEMORY; i++)
        point->rough.busy[i] += repeats.usual * demand.busy[i];
    point->rough.busy[RESOURCE_MEMORY] += repeats.usual * demand.loaded / fetch_rate;
    if (block->owner == f->grid)
        point->drain = stores;
    Value *busy = overlapped(b, real_or_none(b, compute), loads);
    return (Work){real_sum(b, busy, stores), real_or_none(b, path), real_or_none(b, demand.busy[RESOURCE_TENSOR]),
                  in_l2};
}

static Work nested_work(Forecaster *f, const Op *op, Repeats repeats, PointTime *point);

static Work block_work(Forecaster *f, const Block *block, Repeats repeats, PointTime *point)
{
    Work work = direct_work(f, block, repeats, point);
    FOR_OPS (op, block) {
        if (op_is(op, CONTROL))
            work = work_sum(&f->b, work, nested_work(f, op, repeats, point));
    }
    return work;
}

/* The dearer arm of a branch stands for both. */
static Work nested_work(Forecaster *f, const Op *op, Repeats repeats, PointTime *point)
{
    Builder *b = &f->b;
    if (op_is(op, LOOP)) {
        Value *trips = real_count(f, op);
        repeats = (Repeats){real_product(b, repeats.times, trips), repeats.usual * USUAL_TRIPS};
        return work_product(b, block_work(f, op->regions[0], repeats, point), trips);
    }
    Work work = block_work(f, op->regions[0], repeats, point);
    return op->kind == OP_IF ? work_max(b, work, block_work(f, op->regions[1], repeats, point)) : work;
}

/* Blocks with products stay resident. Each point still works out its place. */
static double start_cycles(const Op *grid)
{
    return op_contains(grid, MULTIPLIES) ? 0 : BLOCK_START_CYCLES * share_of_block(grid) + ALU_LATENCY;
}

/* Whether one end of a loop moves with the point, as under a causal mask. */
static bool has_uneven_points(const Forecaster *f)
{
    Dependents moved = dependents_create(f->typical.arena, f->kernel);
    for (int axis = 0; axis < grid_rank(f->grid); axis++)
        dependents_add(&moved, argument(f->grid->regions[0], axis));
    FOR_NESTED_OPS (op, f->grid->regions[0]) {
        if (op->kind == OP_FOR && moved.marked[operand(op, 0)->id] != moved.marked[operand(op, 1)->id])
            return true;
    }
    return false;
}

static PointTime time_at(Forecaster *f)
{
    PointTime point = {0};
    point.work = block_work(f, f->grid->regions[0], (Repeats){build_real(&f->b, 1), 1}, &point);
    point.work.busy = real_max(&f->b, point.work.busy, real_or_none(&f->b, start_cycles(f->grid)));
    return point;
}

/* Of uneven points, the mean of the two ends suffers less from the rounding of trips than the middle one does. */
PointTime forecast_point(Forecaster *f)
{
    Builder *b = &f->b;
    PointTime point = time_at(f);
    if (!has_uneven_points(f))
        return point;
    move_to_point(f, AT_FIRST);
    Work first = time_at(f).work;
    move_to_point(f, AT_LAST);
    Work last = time_at(f).work;
    point.work = work_product(b, work_sum(b, first, last), build_real(b, 0.5));
    point.longest = work_max(b, first, last);
    return point;
}

Value *forecast_loop(Forecaster *f, const Op *loop)
{
    Work work = nested_work(f, loop, (Repeats){0}, &(PointTime){0});
    return real_max(&f->b, real_max(&f->b, work.busy, work.path), build_real(&f->b, 1));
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

/* A loop of products has an SM to itself, unless its warps often wait and a second block fits. */
int resident_points(const Target *target, const Op *grid)
{
    if (!op_contains(grid, MULTIPLIES))
        return most(1, RESIDENT_ELEMENTS / most(largest_tile(grid), WARP_LANES));
    FOR_NESTED_OPS (op, grid->regions[0]) {
        Demand demand = op_is(op, LOOP) ? direct_demand(target, op->regions[0]) : (Demand){0};
        if (demand.products && demand.reductions)
            return 1 + (sum_words(op) <= SM_REGISTERS / 4.0 && 5 * demand.loaded <= target->shared_bytes);
    }
    return 1;
}

Value *forecast_slots(Forecaster *f)
{
    int filling =
        op_contains(f->grid, MULTIPLIES) ? 1 : least(MOST_FILLING, divide_up(resident_points(f->target, f->grid), 4));
    return build_binary(&f->b, OP_MUL, build_sm_count(&f->b), build_i64(&f->b, filling));
}

bool tiles_fit(const Target *target, const Kernel *kernel)
{
    FOR_NESTED_OPS (op, kernel->body) {
        bool multiplies = op_is(op, LOOP) && op_contains(op, MULTIPLIES);
        if (multiplies && (sum_words(op) > MOST_WORDS ||
                           FEWEST_STAGES * direct_demand(target, op->regions[0]).loaded > target->shared_bytes))
            return false;
        if (op->results.count && shape_elements(result(op, 0)->type.shape) > MOST_WORDS)
            return false;
    }
    return true;
}
