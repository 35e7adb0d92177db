/* Ranks the ways to run a grid. The first plan is the one that an expert would try; each later one gives something up
 * to save shared memory or registers, or to avoid what a later pass found it could not do. */
#include "ir/explicit.h"
#include "ir/layouts.h"
#include "passes/taint.h"
#include "passes/tiling/tiling.h"

enum {
    USUAL_WARPS = 8,         /* in a block without products: several such blocks fit an SM, and overlap each other */
    CLUSTERED_WARPS = 4,     /* in one that waits for its cluster: it takes more of them to keep loads in flight */
    USUAL_ELEMENTS = 32,     /* a thread, of its largest tile: enough loads in flight to cover their latency */
    CROWDED_ELEMENTS = 64,   /* beyond this, registers limit how many blocks overlap */
    ACCUMULATOR_WORDS = 128, /* a thread, leaving room for operands and addresses */
    WGMMA_ACCUMULATOR_WORDS = 192,
    VECTOR_ELEMENTS = 8, /* of 16 bits */
    DEFAULT_GROUP = 8,
};

/* What a grid's body holds. */
typedef struct Survey {
    int largest_tile;
    const Op *product; /* the one with the largest accumulator */
    int sum_words;     /* of all the accumulators that may be live together */
    int role_warps;
    int looped_loads, askew_loads; /* in loops */
    bool has_wgmma, has_aligned_loads, has_loop_of_products, cooperates;
    const Op *reaches_peer; /* an operation that needs the blocks of a cluster to run together */
    IntList split;          /* the first that the author gave */
} Survey;

static int accumulator_words(const Op *mma)
{
    Type type = result(mma, 0)->type;
    int m = type.shape.rank - 2;
    type.shape.dim[m] = round_up(type.shape.dim[m], FRAGMENT_M);
    type.shape.dim[m + 1] = round_up(type.shape.dim[m + 1], FRAGMENT_N);
    return shape_elements(type.shape) / 4 * elem_bytes(type.elem);
}

static Survey survey_grid(const PassContext *cx, Op *grid)
{
    Survey survey = {.largest_tile = 1};
    FOR_NESTED_OPS (op, grid->regions[0]) {
        Shape shape = op_is(op, ACCESS)   ? access_of(op).shape
                      : op->results.count ? result(op, 0)->type.shape
                                          : (Shape){0};
        survey.largest_tile = most(survey.largest_tile, shape_elements(shape));
        if (op->kind == OP_HINT && !survey.split.count)
            survey.split = attr_list(op, ATTR_SPLIT);
        survey.has_aligned_loads |= op->kind == OP_LOAD && attr_has(tensor_root(operand(op, 0)), ATTR_ALIGNED);
        if (op->kind == OP_LOAD && source_loop(op)) {
            survey.looped_loads++;
            survey.askew_loads += attr_has(tensor_root(operand(op, 0)), ATTR_ASKEW);
        }
        survey.role_warps += op->kind == OP_ROLE ? (int)attr_int(op, ATTR_WARPS, 0) : 0;
        survey.cooperates |=
            op_declares(op) || op->kind == OP_ROLE || op->kind == OP_CLUSTER_SYNC || op->kind == OP_CLUSTER_RANK;
        if (op->kind == OP_PEER || op->kind == OP_CLUSTER_SYNC)
            survey.reaches_peer = op;
        if (op_is(op, MULTIPLIES)) {
            bool chained = operand(op, 2)->def && op_is(operand(op, 2)->def, MULTIPLIES);
            bool passes_on = promotes_sums(op) || (source_loop(op) && is_constant(operand(op, 2), 0));
            int copies = chained ? 0 : passes_on ? 2 : 1;
            survey.sum_words = least(survey.sum_words + copies * accumulator_words(op), SM_REGISTERS);
            survey.has_loop_of_products |= source_loop(op) && suits_tensor_cores(op);
            survey.has_wgmma |= suits_wgmma(cx, op);
            if (!survey.product || accumulator_words(op) > accumulator_words(survey.product))
                survey.product = op;
        }
    }
    return survey;
}

static int warps_for_products(const PassContext *cx, const Survey *survey)
{
    const Op *mma = survey->product;
    int words = accumulator_words(mma) / WARP_LANES;
    if (suits_wgmma(cx, mma)) {
        /* Two warpgroups keep the Tensor Cores busier than one. */
        int row_groups = result(mma, 0)->type.shape.dim[0] / (WARPGROUP_WARPS * FRAGMENT_M);
        int warps = WARPGROUP_WARPS * (row_groups % 2 == 0 ? 2 : row_groups == 3 ? 3 : 1);
        return words > warps * WGMMA_ACCUMULATOR_WORDS ? 2 * warps : warps;
    }
    int fragments = divide_up(shape_elements(result(mma, 0)->type.shape), FRAGMENT_M * FRAGMENT_N);
    int warps = most(least(WARPGROUP_WARPS, fragments), divide_up(words, ACCUMULATOR_WORDS));
    warps = most(warps, least(USUAL_WARPS, divide_up(survey->sum_words / WARP_LANES, ACCUMULATOR_WORDS)));
    return least(power_of_two_above(warps), 16);
}

static int warps_for_tiles(int elements, int usual)
{
    int warps = divide_up(elements, WARP_LANES * USUAL_ELEMENTS);
    warps = most(warps, least(WARPGROUP_WARPS, elements / (WARP_LANES * 8)));
    warps = most(least(warps, usual), divide_up(elements, WARP_LANES * CROWDED_ELEMENTS));
    return least(power_of_two_above(warps), BLOCK_WARPS);
}

/* Padding costs work, and a test in every step of a reduction. A few more warps may do without. */
static int warps_without_padding(int elements, int warps)
{
    for (int more = warps; warps >= CLUSTERED_WARPS && more < least(2 * warps, BLOCK_WARPS + 1); more++) {
        if (elements % (more * WARP_LANES * VECTOR_ELEMENTS) == 0)
            return more;
    }
    return warps;
}

static int choose_warps(const PassContext *cx, const Op *grid, const Survey *survey, int blocks)
{
    int split = 1;
    for (int i = 0; i < survey->split.count && split <= BLOCK_WARPS; i++)
        split *= least(survey->split.items[i], 2 * BLOCK_WARPS);
    if (survey->role_warps)
        return survey->role_warps;
    if (cx->options->warps || attr_has(grid, ATTR_WARPS))
        return cx->options->warps ? cx->options->warps : (int)attr_int(grid, ATTR_WARPS, 0);
    if (survey->split.count)
        return split;
    if (survey->product)
        return warps_for_products(cx, survey);
    int elements = survey->largest_tile / blocks;
    return blocks > 1 ? warps_without_padding(elements, warps_for_tiles(elements, CLUSTERED_WARPS))
                      : warps_for_tiles(elements, USUAL_WARPS);
}

/* A point too large for one block spreads over a cluster, so that it is still read only once. */
static int choose_blocks(const PassContext *cx, const Op *grid, const Survey *survey)
{
    int warps = divide_up(survey->largest_tile, WARP_LANES * CROWDED_ELEMENTS);
    int blocks = warps > USUAL_WARPS ? power_of_two_above(divide_up(warps, CLUSTERED_WARPS)) : 1;
    blocks =
        (int)attr_int(grid, ATTR_BLOCKS, attr_has(grid, ATTR_WARPS) ? 1 : least(blocks, cx->target->cluster_blocks));
    return survey->product || survey->cooperates || blocks > cx->target->cluster_blocks ? 1 : blocks;
}

static int cluster_blocks(IntList cluster)
{
    int blocks = 1;
    for (int i = 0; i < cluster.count; i++)
        blocks = least(blocks * least(cluster.items[i], 1024), 1024);
    return blocks;
}

/* The last axis whose variable moves one end of some loop, and not the other. */
static int find_slope(const PassContext *cx, const Op *grid)
{
    Ops loops = collect_ops(cx->scratch, grid->regions[0], OP_FOR);
    for (int axis = grid->operand_count / 3 - 1; axis >= 0 && loops.count; axis--) {
        Taint taint = taint_create(cx->scratch, cx->kernel);
        taint_add(&taint, argument(grid->regions[0], axis));
        FOR_EACH (loop, &loops) {
            if (taint.marked[operand(*loop, 0)->id] != taint.marked[operand(*loop, 1)->id])
                return axis;
        }
    }
    return NO_SLOPE;
}

/* For wgmma; and for a loop of products too thin for it, which memory bounds, and whose registers are few. */
static bool wants_producer(const PassContext *cx, const Survey *survey, int warps)
{
    bool thin = cx->target->has_wgmma && !cx->options->no_wgmma && survey->has_loop_of_products &&
                survey->sum_words <= warps * WARP_LANES * ACCUMULATOR_WORDS / 2;
    return (survey->has_wgmma || thin) && survey->has_aligned_loads && warps % WARPGROUP_WARPS == 0;
}

/* A box whose rows start within cache lines takes twice the requests, and L2 then bounds a product. Sharing loads
 * between two rows of points makes up for most of that. */
static IntList wanted_cluster(const PassContext *cx, const Op *grid, const Survey *survey)
{
    int rank = grid->operand_count / 3;
    if (attr_has(grid, ATTR_CLUSTER) || rank < 2 || !survey->askew_loads || survey->askew_loads < survey->looped_loads)
        return attr_list(grid, ATTR_CLUSTER);
    int *lengths = NEW_ARRAY(cx->scratch, int, rank);
    for (int axis = 0; axis < rank; axis++)
        lengths[axis] = axis == rank - 2 ? 2 : 1;
    return (IntList){lengths, rank};
}

static void plan_producer(const PassContext *cx, const Op *grid, const Survey *survey, Plan *plan)
{
    plan->specialize = attr_int(grid, ATTR_SPECIALIZE, wants_producer(cx, survey, plan->warps)) &&
                       !cx->options->no_specialize && plan->blocks == 1 &&
                       plan->warps + WARPGROUP_WARPS <= BLOCK_WARPS && plan->persistence != PERSISTENT_DYNAMIC;
    IntList cluster = wanted_cluster(cx, grid, survey);
    if (plan->specialize && cluster.count == grid->operand_count / 3 && cluster_blocks(cluster) > 1 &&
        cluster_blocks(cluster) <= cx->target->cluster_blocks)
        plan->cluster = cluster;
}

static void plan_authored(const PassContext *cx, const Op *grid, const Survey *survey, Plan *plan)
{
    if (cluster_witness(grid) && cluster_points(grid) > 1) {
        plan->padding = attr_list(grid, ATTR_CLUSTER);
        plan->cluster = cx->target->cluster_blocks > 1 ? plan->padding : (IntList){0};
    }
    if (plan->persistence == PERSISTENT_DYNAMIC && (survey->role_warps || plan->cluster.count))
        plan->persistence = PERSISTENT_TRUE;
}

static Plan best_plan(const PassContext *cx, const Op *grid, const Survey *survey)
{
    const PassOptions *options = cx->options;
    Plan plan = {.blocks = choose_blocks(cx, grid, survey), .authored = survey->cooperates, .prefetch = true};
    plan.warps = choose_warps(cx, grid, survey, plan.blocks);
    plan.persistence = (Persistence)attr_int(grid, ATTR_PERSISTENT, PERSISTENT_FALSE);

    (plan.authored ? plan_authored : plan_producer)(cx, grid, survey, &plan);
    if ((plan.specialize || survey->role_warps) && !attr_has(grid, ATTR_PERSISTENT))
        plan.persistence = PERSISTENT_TRUE;
    if (options->no_persistent)
        plan.persistence = PERSISTENT_FALSE;

    plan.order = (PointOrder)attr_int(grid, ATTR_ORDER, survey->product ? ORDER_GROUPED : ORDER_ROWS);
    plan.group = (int)attr_int(grid, ATTR_GROUP, DEFAULT_GROUP);
    if (options->has_order) {
        plan.order = options->order;
        plan.group = options->group;
    }
    bool free_order = !options->has_order && !attr_has(grid, ATTR_ORDER) && !plan.cluster.count;
    plan.slope = free_order && survey->product ? find_slope(cx, grid) : NO_SLOPE;
    uint64_t width = 0;
    plan.narrow_last = plan.specialize && plan.slope == NO_SLOPE && plan.order == ORDER_GROUPED &&
                       grid->operand_count > 3 && constant_bits(operand(grid, grid->operand_count - 1), &width) &&
                       (int64_t)width / 2 >= EDGE_COLUMNS;
    return plan;
}

typedef VEC(Plan) Plans;

static Plans rank_plans(PassContext *cx, const Op *grid, const Survey *survey)
{
    Plans plans = {0};
    Plan plan = best_plan(cx, grid, survey);
    PUSH(cx->scratch, &plans, plan);
    if (plan.cluster.count && !plan.authored) {
        plan.cluster = (IntList){0};
        PUSH(cx->scratch, &plans, plan);
    }
    if (plan.blocks > 1) {
        plan.blocks = 1;
        plan.warps = choose_warps(cx, grid, survey, 1);
        PUSH(cx->scratch, &plans, plan);
    }
    if (plan.specialize) {
        plan.frugal = true;
        PUSH(cx->scratch, &plans, plan);
        plan.frugal = plan.specialize = false;
        if (!attr_has(grid, ATTR_PERSISTENT))
            plan.persistence = PERSISTENT_FALSE;
        PUSH(cx->scratch, &plans, plan);
    }
    plan.frugal = true;
    PUSH(cx->scratch, &plans, plan);
    plan.prefetch = false;
    PUSH(cx->scratch, &plans, plan);
    return plans;
}

static const char *why_no_cluster(const PassContext *cx, int blocks)
{
    if (cx->target->cluster_blocks == 1)
        return arena_format(cx->scratch, "%s has no clusters", cx->target->name);
    if (blocks > cx->target->cluster_blocks)
        return arena_format(cx->scratch, "a cluster has at most %d blocks", cx->target->cluster_blocks);
    return NULL;
}

static void warn_unless(PassContext *cx, const Op *grid, bool honoured, AttrKey option, const char *const reasons[3])
{
    const char *reason = reasons[0] ? reasons[0] : reasons[1] ? reasons[1] : reasons[2];
    if (!honoured)
        report_warning(cx->diagnostics, grid->span, "'%s' is not honoured: %s", attr_info[option].name, reason);
}

static void warn_of_dropped_options(PassContext *cx, const Op *grid, const Plan *plan, const char *declined)
{
    int blocks = (int)attr_int(grid, ATTR_BLOCKS, 1);
    warn_unless(
        cx, grid, blocks == 1 || plan->blocks == blocks, ATTR_BLOCKS,
        (const char *[]){why_no_cluster(cx, blocks), declined,
                         plan->authored ? "an explicit point is one block" : "a product stays within one block"});

    int points = cluster_blocks(attr_list(grid, ATTR_CLUSTER));
    warn_unless(cx, grid, points == 1 || plan->cluster.count, ATTR_CLUSTER,
                (const char *[]){why_no_cluster(cx, points), declined,
                                 plan->authored ? "no send has 'multicast'" : "only producer warps share loads"});

    warn_unless(cx, grid,
                plan->persistence != PERSISTENT_TRUE ||
                    attr_int(grid, ATTR_PERSISTENT, PERSISTENT_TRUE) != PERSISTENT_DYNAMIC,
                ATTR_PERSISTENT, (const char *[]){"roles and clusters take their points in a fixed order", NULL, NULL});

    const char *obstacle = plan->authored ? "an explicit grid has only the roles that it declares"
                           : plan->persistence == PERSISTENT_DYNAMIC ? "a producer cannot foresee dynamic points"
                           : plan->blocks > 1                        ? "each point spans several blocks"
                                                                     : NULL;
    warn_unless(cx, grid, plan->specialize || !attr_int(grid, ATTR_SPECIALIZE, false) || cx->options->no_specialize,
                ATTR_SPECIALIZE, (const char *[]){obstacle, declined, "the block has no room for a producer's warps"});
}

/* Null where a producer is not to be expected, or was lost with a declined plan. */
static const char *why_no_producer(const PassContext *cx, const Op *grid, const Survey *survey, const Plan *first)
{
    if (first->specialize || first->authored || !survey->product || !cx->target->has_wgmma)
        return NULL;
    if (cx->options->no_specialize || !attr_int(grid, ATTR_SPECIALIZE, true))
        return "the options forbid one";
    if (first->persistence == PERSISTENT_DYNAMIC)
        return "it cannot foresee dynamic points; use `persistent = true`";
    if (!survey->has_aligned_loads)
        return "no tensor that the grid loads is known to be aligned";
    if (first->warps % WARPGROUP_WARPS || first->warps + WARPGROUP_WARPS > BLOCK_WARPS)
        return "it takes whole warpgroups, and room for one more; set `warps` to a multiple of 4, up to 28";
    return "it seldom pays without wgmma; `with specialize = true` asks for one";
}

bool choose_plan(PassContext *cx, Op *grid, Attempt *attempt, Plan *plan)
{
    Survey survey = survey_grid(cx, grid);
    Plans plans = rank_plans(cx, grid, &survey);
    attempt->plan_count = plans.count;
    *plan = plans.items[attempt->plan];

    int64_t resident = attr_int(grid, ATTR_BLOCKS_PER_SM, 1);
    if (plan->warps > BLOCK_WARPS) {
        report_error(cx->diagnostics, grid->span, "a block has at most %d warps, but this grid asks for %d",
                     BLOCK_WARPS, plan->warps);
        return false;
    }
    if (resident * plan->warps > cx->target->sm_warps) {
        report_error(cx->diagnostics, grid->span, "%d blocks of %d warps do not fit an SM of %s, which holds %d warps",
                     (int)resident, plan->warps, cx->target->name, cx->target->sm_warps);
        return false;
    }
    if (survey.reaches_peer && plan->padding.count && !plan->cluster.count) {
        report_error(cx->diagnostics, survey.reaches_peer->span,
                     "this needs a cluster of %d blocks, and %s has no clusters", cluster_points(grid),
                     cx->target->name);
        return false;
    }
    warn_of_dropped_options(cx, grid, plan, attempt->reason);
    remark(cx, grid, "the first plan", attempt->reason);
    remark(cx, grid, "a producer", why_no_producer(cx, grid, &survey, plans.items));
    return true;
}
