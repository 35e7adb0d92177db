/* Maps a grid's points to blocks.
 *
 * Cluster i takes number i. In a persistent launch of n clusters it goes on to i + n, and so on, which is right for any
 * n; where neighbouring numbers are a long point and a short one, it takes two at a time.
 *
 * A block whose point lies past the grid's edge must still share loads with the others: it repeats the last point, with
 * its writes masked off. Where points can tell that they form clusters, it goes on past the edge instead, and does so
 * even on a GPU that has no clusters. */
#include "ir/analysis/host_values.h"
#include "ir/core/repetition.h"
#include "passes/plan/numbering.h"

/* More than any launch can have. */
static const int64_t most_clusters = INT64_C(1) << 48;

static Value *build_bounded(Builder *b, OpKind kind, Value *const *operands, int count, int64_t max)
{
    Value *value = build_value(b, kind, type_scalar(ELEM_I64), operands, count);
    attr_set(b->kernel, value->def, ATTR_MAX, max);
    return value;
}

static void mask_effects(PassContext *cx, Block *body, Value *active)
{
    Ops effects = {0};
    FOR_NESTED_OPS (op, body) {
        if (op_is(op, WRITES) || op->kind == OP_PRINT || op->kind == OP_ASSERT)
            PUSH(cx->scratch, &effects, op);
    }
    FOR_EACH (each, &effects) {
        Builder b = builder_before(cx->kernel, *each);
        if (op_is(*each, WRITES)) {
            Use *mask = &(*each)->operands[1 + access_of(*each).rank];
            use_set(mask, build_binary(&b, OP_AND, mask->value, active));
            continue;
        }
        Op *branch = build_op(&b, OP_IF, OPERANDS(active));
        b = builder_at_end(cx->kernel, branch->regions[0]);
        op_move(&b, *each);
        close_regions(cx->kernel, branch);
    }
}

/* This block's point along one axis, given that of its cluster. */
static Value *place_in_cluster(PassContext *cx, Builder *b, Op *grid, const Numbering *numbering, int along,
                               Value *index)
{
    const Axis *axis = &numbering->axis[along];
    Value *rank = build_binary(b, OP_MOD, index, build_i64(b, axis->padding));
    if (axis->box > 1) {
        rank = build_bounded(b, OP_CLUSTER_RANK, NULL, 0, axis->box - 1);
        attr_set(b->kernel, rank->def, ATTR_AXIS, along);
        index = build_binary(b, OP_ADD, build_binary(b, OP_MUL, index, build_i64(b, axis->box)), rank);
    }
    Ops ranks = collect_ops(cx->scratch, grid->regions[0], OP_CLUSTER_RANK);
    FOR_EACH (each, &ranks) {
        if (attr_int(*each, ATTR_AXIS, 0) == along)
            op_replace(*each, rank);
    }
    if (axis->box > 1 || axis->padding > 1)
        mask_effects(cx, grid->regions[0], build_binary(b, OP_LT, index, axis->points));
    if (axis->box > axis->padding)
        index = build_binary(b, OP_MIN, index, build_binary(b, OP_SUB, axis->points, build_i64(b, 1)));
    return index;
}

/* Moves the grid's body to `b`, as the point with this number. */
static void run_point(PassContext *cx, Builder *b, Op *grid, const Numbering *numbering, const Plan *plan,
                      Value *number)
{
    Value *index[MAX_GRID_RANK] = {0};
    decode_boxes(b, numbering, plan, number, index);
    for (int i = 0; i < numbering->rank; i++) {
        const Axis *axis = &numbering->axis[i];
        index[i] = place_in_cluster(cx, b, grid, numbering, i, index[i]);
        Value *steps = build_bounded(b, OP_BOUND, OPERANDS(index[i]), axis->most_points - 1);
        replace_uses(argument(grid->regions[0], i),
                     build_binary(b, OP_ADD, axis->low, build_binary(b, OP_MUL, steps, axis->step)));
    }
    move_body(b, grid->regions[0]);
}

/* Moves `b` into a new loop over points, and gives its variable. */
static Value *enter_loop(Builder *b, Value *low, Value *high, Value *step)
{
    Op *loop = build_op(b, OP_FOR, OPERANDS(low, high, step));
    attr_set(b->kernel, loop, ATTR_POINTS, true);
    close_regions(b->kernel, loop);
    *b = builder_before(b->kernel, loop->regions[0]->last);
    return block_add_argument(b->kernel, b->block, low->type);
}

/* Each round has two points for each of the n clusters. A last round with fewer makes only as many pairs as it must. */
static Value *enter_pairs(Builder *b, Value *cluster, Value *total, Value *n)
{
    Value *zero = build_i64(b, 0);
    Value *one = build_i64(b, 1);
    Value *round = enter_loop(b, zero, total, build_binary(b, OP_ADD, n, n));
    Value *pairs = build_binary(b, OP_MAX, build_binary(b, OP_SUB, build_binary(b, OP_SUB, total, round), n), zero);
    Value *bounds[2];
    for (int i = 0; i < 2; i++) {
        Value *before = build_binary(b, OP_ADD, cluster, build_binary(b, OP_MIN, cluster, pairs));
        bounds[i] = build_binary(b, OP_MIN, build_binary(b, OP_ADD, round, before), total);
        cluster = build_binary(b, OP_ADD, cluster, one);
    }
    return enter_loop(b, bounds[0], bounds[1], one);
}

/* Rounds go to and fro, so the clusters that got narrow or short points in one are the first to get more. */
static Value *enter_turns(Builder *b, Value *cluster, Value *total, Value *n)
{
    Value *round = enter_loop(b, build_i64(b, 0), total, n);
    Op *loop = b->block->owner;
    Value *place = block_add_argument(b->kernel, b->block, cluster->type);
    op_add_operand(b->kernel, loop, cluster);
    op_add_result(b->kernel, loop, cluster->type);
    op_add_operand(b->kernel, b->block->last,
                   build_binary(b, OP_SUB, build_binary(b, OP_SUB, n, build_i64(b, 1)), place));

    Value *number = build_binary(b, OP_ADD, round, place);
    Op *branch = build_op(b, OP_IF, OPERANDS(build_binary(b, OP_LT, number, total)));
    close_regions(b->kernel, branch);
    *b = builder_before(b->kernel, branch->regions[0]->last);
    return number;
}

static void run_strided(PassContext *cx, Builder b, Op *grid, const Numbering *numbering, const Plan *plan)
{
    Value *cluster = build_bounded(&b, OP_CLUSTER_INDEX, NULL, 0, INT32_MAX - 1);
    Value *count = build_bounded(&b, OP_CLUSTER_COUNT, NULL, 0, INT32_MAX);
    Value *number = plan->slope != NO_SLOPE             ? enter_pairs(&b, cluster, numbering->total, count)
                    : plan->narrow_last || plan->slides ? enter_turns(&b, cluster, numbering->total, count)
                                                        : enter_loop(&b, cluster, numbering->total, count);
    run_point(cx, &b, grid, numbering, plan, build_bounded(&b, OP_BOUND, OPERANDS(number), numbering->most - 1));
    if (plan->pools)
        pool_atomics(cx->kernel, b.block->owner);
}

/* A launch in several rows of blocks may have a few more than it wants. */
static void run_once(PassContext *cx, Builder *b, Op *grid, const Numbering *numbering, const Plan *plan,
                     int cluster_size)
{
    if (numbering->most <= INT32_MAX / cluster_size) {
        run_point(cx, b, grid, numbering, plan, build_bounded(b, OP_CLUSTER_INDEX, NULL, 0, numbering->most - 1));
        return;
    }
    Value *number = build_bounded(b, OP_CLUSTER_INDEX, NULL, 0, most_clusters);
    Op *branch = build_op(b, OP_IF, OPERANDS(build_binary(b, OP_LT, number, numbering->total)));
    Builder inside = builder_at_end(b->kernel, branch->regions[0]);
    int64_t most = numbering->most < most_clusters ? numbering->most : most_clusters;
    run_point(cx, &inside, grid, numbering, plan, build_bounded(&inside, OP_BOUND, OPERANDS(number), most - 1));
    close_regions(b->kernel, branch);
}

/* After its first point, each block takes the next one that is left, from a counter. */
static void run_dynamic(PassContext *cx, Builder *b, Op *grid, const Numbering *numbering, const Plan *plan)
{
    Builder host = builder_before(b->kernel, b->block->owner);
    Value *zero = build_i64(&host, 0);
    Value *one = build_i64(&host, 1);
    Value *counter = build_value(&host, OP_SCRATCH, type_tensor(ELEM_I64, 1), OPERANDS(one, zero));

    Value *first = build_bounded(b, OP_CLUSTER_INDEX, NULL, 0, INT32_MAX - 1);
    Op *loop = build_op(b, OP_WHILE, OPERANDS(build_binary(b, OP_LT, first, numbering->total), first));
    attr_set(b->kernel, loop, ATTR_POINTS, true);
    op_add_result(b->kernel, loop, first->type);
    Builder body = builder_at_end(b->kernel, loop->regions[0]);
    run_point(cx, &body, grid, numbering, plan, block_add_argument(b->kernel, body.block, first->type));

    Access claim = {.source = counter, .rank = 1, .index = {zero}, .mask = build_bool(&body, true), .value = one};
    Op *taken = build_access(&body, OP_ATOMIC, claim);
    attr_set(b->kernel, taken, ATTR_UPDATE, UPDATE_ADD);
    attr_set(b->kernel, taken, ATTR_ORDERING, ORDERING_RELAXED);
    attr_set(b->kernel, taken, ATTR_SCOPE, SCOPE_GPU);
    if (enclosing_repeat(b->block->owner)) {
        /* Each point claims once, so the last claim can leave the counter ready for the next launch. */
        claim.mask = build_binary(&body, OP_EQ, build_binary(&body, OP_ADD, result(taken, 0), one), numbering->total);
        claim.value = zero;
        attrs_copy(b->kernel, build_access(&body, OP_ATOMIC, claim), taken);
        attr_set(b->kernel, body.block->last, ATTR_UPDATE, UPDATE_XCHG);
    }
    Value *next =
        build_binary(&body, OP_ADD, result(taken, 0), build_bounded(&body, OP_CLUSTER_COUNT, NULL, 0, INT32_MAX));
    build_op(&body, OP_YIELD, OPERANDS(build_binary(&body, OP_LT, next, numbering->total), next));
}

static void record_plan(PassContext *cx, Op *launch, const Op *grid, const Plan *plan, int cluster_size)
{
    Kernel *kernel = cx->kernel;
    const struct {
        AttrKey key;
        int64_t value, unless;
    } facts[] = {
        {ATTR_WARPS, plan->warps, 0},
        {ATTR_BLOCKS, plan->blocks, 1},
        {ATTR_CLUSTER_SIZE, cluster_size, 1},
        {ATTR_BLOCKS_PER_SM, plan->blocks_per_sm, 0},
        {ATTR_PACKED, attr_int(grid, ATTR_PACKED, 1), 1},
        {ATTR_FAST_MATH, attr_has(grid, ATTR_FAST_MATH), false},
        {ATTR_INVARIANT, attr_has(grid, ATTR_INVARIANT), false},
        {ATTR_SPECIALIZE, plan->specialize || plan->authored, false},
        {ATTR_AUTHORED, plan->authored, false},
        {ATTR_STAGES, !plan->prefetch, false},
        {ATTR_RESIDENT, plan->persistence != PERSISTENT_FALSE, false},
        {ATTR_NO_STAGING, plan->no_staging, false},
        {ATTR_DIRECT_LOADS, plan->direct_loads, false},
        {ATTR_DECODER, plan->decoder, false},
        {ATTR_TMA, attr_int(grid, ATTR_TMA, true), true},
        {ATTR_WGMMA, attr_int(grid, ATTR_WGMMA, true), true},
        {ATTR_DEPENDENT, cx->target->has_tma && attr_int(grid, ATTR_DEPENDENT_LAUNCH, true), false},
    };
    for (int i = 0; i < LENGTH(facts); i++) {
        if (facts[i].value != facts[i].unless)
            attr_set(kernel, launch, facts[i].key, facts[i].value);
    }
    if (plan->cluster.count)
        attr_set_list(kernel, launch, ATTR_CLUSTER, plan->cluster.items, plan->cluster.count);
    launch->remarks = grid->remarks;
}

/* Copies to `b` the part of the kernel's body that the launcher cannot compute. */
static void compute_on_device(Builder *b, HostValues host, const Op *grid, ValueMap *map)
{
    for (const Op *op = b->kernel->body->first; op != grid && op != b->block->owner; op = op->next) {
        if (op->results.count && !op_is(op, INTERFACE) && result(op, 0)->id < host.ids &&
            !host_computes(host, result(op, 0)))
            op_clone(b, op, map);
    }
}

void lower_grid(PassContext *cx, Op *grid, Plan *plan)
{
    Kernel *kernel = cx->kernel;
    const Facts *facts = facts_compute(cx->scratch, kernel);
    HostValues host = host_values(cx->scratch, kernel);
    bool counted_on_host = true;
    for (int i = 0; i < grid->operand_count; i++)
        counted_on_host &= host_computes(host, operand(grid, i));
    if (!counted_on_host && plan->persistence == PERSISTENT_FALSE)
        plan->persistence = PERSISTENT_TRUE;
    int cluster_size = plan->blocks;
    for (int i = 0; i < plan->cluster.count; i++)
        cluster_size *= plan->cluster.items[i];

    /* Bounds that only the GPU can compute get a few clusters for each SM, whatever they turn out to be. */
    Builder b = builder_before(kernel, grid);
    ValueMap map = {.arena = cx->scratch};
    Numbering numbering = {0};
    if (counted_on_host)
        numbering = count_points(&b, facts, grid, plan, &map);
    Value *clusters =
        counted_on_host
            ? build_binary(&b, OP_MIN, numbering.total, build_i64(&b, most_clusters))
            : build_binary(&b, OP_MUL, build_value(&b, OP_SM_COUNT, type_scalar(ELEM_I64), NULL, 0), build_i64(&b, 4));
    Op *launch = build_op(&b, OP_LAUNCH, OPERANDS(build_binary(&b, OP_MUL, clusters, build_i64(&b, cluster_size))));
    record_plan(cx, launch, grid, plan, cluster_size);

    b = builder_at_end(kernel, launch->regions[0]);
    if (!counted_on_host) {
        compute_on_device(&b, host, grid, &map);
        numbering = count_points(&b, facts, grid, plan, &map);
    }
    if (plan->persistence == PERSISTENT_DYNAMIC)
        run_dynamic(cx, &b, grid, &numbering, plan);
    else if (plan->persistence == PERSISTENT_TRUE)
        run_strided(cx, b, grid, &numbering, plan);
    else
        run_once(cx, &b, grid, &numbering, plan, cluster_size);
    build_op(&b, OP_YIELD, NULL, 0);
    op_erase(grid);
}
