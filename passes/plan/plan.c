/* Lists the ways to run a grid. The first plan is the one that an expert would try. Its fallbacks each give something
 * up, to save shared memory or to avoid what a later pass found it could not do. Its rivals divide the SM differently,
 * and the estimate says whether one of them is better. */
#include "ir/core/explicit.h"
#include "ir/target/hardware_layouts.h"
#include "passes/analysis/dependence.h"
#include "passes/estimate/estimate.h"
#include "passes/plan/grid_summary.h"

enum {
    DEFAULT_GROUP = 8,
    DECODED_BY_ONE_WARPGROUP = 128 * 128, /* elements, of which it has the registers for two iterations */
};

static int cluster_blocks(IntList cluster)
{
    int blocks = 1;
    for (int i = 0; i < cluster.count; i++)
        blocks = least(blocks * least(cluster.items[i], 1024), 1024);
    return blocks;
}

/* Whether the axis's variable moves exactly this many ends of some loop. */
static bool moves_ends(const PassContext *cx, const Op *grid, int axis, int ends)
{
    Ops loops = collect_ops(cx->scratch, grid->regions[0], OP_FOR);
    Dependents dependents = dependents_create(cx->scratch, cx->kernel);
    dependents_add(&dependents, argument(grid->regions[0], axis));
    FOR_EACH (loop, &loops) {
        if (dependents.marked[operand(*loop, 0)->id] + dependents.marked[operand(*loop, 1)->id] == ends)
            return true;
    }
    return false;
}

/* The last axis whose variable moves one end of some loop, and not the other. */
static int find_slope(const PassContext *cx, const Op *grid)
{
    for (int axis = grid_rank(grid) - 1; axis >= 0; axis--) {
        if (moves_ends(cx, grid, axis, 1))
            return axis;
    }
    return NO_SLOPE;
}

/* Whether neighbours along the axis go through their loops in step and make some load alike there, and are many: they
 * differ in a load from a large tensor. */
static bool may_share_loads(const PassContext *cx, const Op *grid, int axis)
{
    Dependents dependents = dependents_create(cx->scratch, cx->kernel);
    dependents_add(&dependents, argument(grid->regions[0], axis));
    bool alike = false, many = false;
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (op_is(op, LOOP) && dependents.marked[op->id])
            return false;
        if (op->kind != OP_LOAD || type_is_scalar(result(op, 0)->type))
            continue;
        alike |= source_loop(op) && !dependents.marked[op->id];
        many |= dependents.marked[op->id] && attr_has(tensor_root(operand(op, 0)), ATTR_UNALIGNED_PITCH);
    }
    return alike && many;
}

/* One of the last two that allows it, or -1. */
static int sharing_axis(const PassContext *cx, const Op *grid)
{
    for (int axis = grid_rank(grid) - 2; axis >= 0 && axis < grid_rank(grid); axis++) {
        if (may_share_loads(cx, grid, axis))
            return axis;
    }
    return -1;
}

/* An alternative may ask that two points along an axis share their loads. They also do if the row pitch is
 * not a multiple of 128 bytes: a box then takes twice the requests, and L2 bounds a product of narrow types. */
static IntList wanted_cluster(const PassContext *cx, const Op *grid, const GridSummary *summary)
{
    int rank = grid_rank(grid);
    bool has_odd_pitches = summary->unaligned_pitch_loads && summary->unaligned_pitch_loads == summary->looped_loads &&
                           !summary->has_loop_of_wide_products;
    int64_t paired = attr_int(grid, ATTR_MULTICAST, has_odd_pitches ? sharing_axis(cx, grid) : -1);
    if (attr_has(grid, ATTR_CLUSTER) || paired < 0 || !summary->product || !cx->target->has_fast_multicast)
        return attr_list(grid, ATTR_CLUSTER);
    int *lengths = NEW_ARRAY(cx->scratch, int, rank);
    for (int axis = 0; axis < rank; axis++)
        lengths[axis] = axis == paired ? 2 : 1;
    return (IntList){lengths, rank};
}

static void plan_producer(const PassContext *cx, const Op *grid, const GridSummary *summary, Plan *plan)
{
    plan->specialize = attr_int(grid, ATTR_SPECIALIZE, wants_producer(cx, grid, summary, plan->warps)) &&
                       plan->blocks == 1 && plan->warps + WARPGROUP_WARPS <= BLOCK_WARPS &&
                       plan->persistence != PERSISTENT_DYNAMIC;
    if (plan->specialize && !plan->blocks_per_sm && streams_tiles(cx, summary))
        plan->blocks_per_sm = streaming_blocks(plan->warps);
    IntList cluster = wanted_cluster(cx, grid, summary);
    if (plan->specialize && cluster.count == grid_rank(grid) && cluster_blocks(cluster) > 1 &&
        cluster_blocks(cluster) <= cx->target->cluster_blocks)
        plan->cluster = cluster;
}

/* Decoding is bound by instructions. A second block fills the gaps around the products, and one warpgroup in each then
 * spends fewer on the loop than two. */
static void plan_decoding(const Op *grid, const GridSummary *summary, Plan *plan)
{
    if (!plan->specialize || plan->cluster.count || plan->warps % WARPGROUP_WARPS)
        return;
    plan->decoder = summary->wants_decoder && plan->warps + 2 * WARPGROUP_WARPS <= BLOCK_WARPS;
    if (!summary->streams_decoded || plan->blocks_per_sm || plan->warps > 2 * WARPGROUP_WARPS)
        return;
    plan->blocks_per_sm = 2;
    Shape decoded = operand(summary->product, 0)->type.shape;
    bool fits = decoded.dim[0] <= 2 * WGMMA_M && shape_elements(decoded) <= DECODED_BY_ONE_WARPGROUP;
    if (fits && !attr_has(grid, ATTR_WARPS) && !summary->split.count)
        plan->warps = WARPGROUP_WARPS;
}

static void plan_authored(const PassContext *cx, const Op *grid, const GridSummary *summary, Plan *plan)
{
    if (cluster_observer(grid) && cluster_points(grid) > 1) {
        plan->padding = attr_list(grid, ATTR_CLUSTER);
        plan->cluster = cx->target->cluster_blocks > 1 ? plan->padding : (IntList){0};
    }
    if (plan->persistence == PERSISTENT_DYNAMIC && (summary->role_warps || plan->cluster.count))
        plan->persistence = PERSISTENT_TRUE;
}

static Plan best_plan(const PassContext *cx, const Op *grid, const GridSummary *summary)
{
    Plan plan = {.blocks = choose_blocks(cx, grid, summary), .authored = summary->cooperates, .prefetch = true};
    plan.warps = choose_warps(cx, grid, summary, plan.blocks);
    plan.blocks_per_sm = (int)attr_int(grid, ATTR_BLOCKS_PER_SM, 0);
    plan.persistence = (Persistence)attr_int(grid, ATTR_PERSISTENT, PERSISTENT_FALSE);

    if (plan.authored)
        plan_authored(cx, grid, summary, &plan);
    else
        plan_producer(cx, grid, summary, &plan);
    plan_decoding(grid, summary, &plan);
    if ((plan.specialize || summary->role_warps) && !attr_has(grid, ATTR_PERSISTENT))
        plan.persistence = PERSISTENT_TRUE;

    plan.pools = !summary->product && attr_int(grid, ATTR_PERSISTENT, PERSISTENT_TRUE) == PERSISTENT_TRUE &&
                 has_pooled_atomic(cx, grid);
    plan.persistence = plan.pools ? PERSISTENT_TRUE : plan.persistence;

    plan.order = (PointOrder)attr_int(grid, ATTR_ORDER, summary->product ? ORDER_GROUPED : ORDER_ROWS);
    plan.group = (int)attr_int(grid, ATTR_GROUP, DEFAULT_GROUP);
    bool free_order = !attr_has(grid, ATTR_ORDER) && !plan.cluster.count;
    plan.slope = free_order && summary->product ? find_slope(cx, grid) : NO_SLOPE;
    plan.slides =
        free_order && summary->product && plan.slope == NO_SLOPE && moves_ends(cx, grid, grid_rank(grid) - 1, 2);
    if (plan.slides) /* neighbours share most of their loads, and bands would gather the short points on a few blocks */
        plan.order = ORDER_ROWS;
    uint64_t width = 0;
    plan.narrow_last = plan.specialize && summary->product && plan.slope == NO_SLOPE && plan.order == ORDER_GROUPED &&
                       grid_rank(grid) > 1 && constant_bits(operand(grid, grid->operand_count - 1), &width) &&
                       (int64_t)width / 2 >= EDGE_COLUMNS;
    return plan;
}

typedef VEC(Plan) Plans;

static Plan without_producer(const Op *grid, Plan plan)
{
    plan.specialize = plan.decoder = false;
    plan.blocks_per_sm = (int)attr_int(grid, ATTR_BLOCKS_PER_SM, 0);
    plan.cluster = (IntList){0};
    plan.persistence = attr_has(grid, ATTR_PERSISTENT) || plan.pools ? plan.persistence : PERSISTENT_FALSE;
    return plan;
}

static void add_fallbacks(PassContext *cx, const Op *grid, const GridSummary *summary, Plans *plans)
{
    Plan plan = plans->items[0];
    plan.is_fallback = true;
    if (plan.cluster.count && !plan.authored) {
        plan.cluster = (IntList){0};
        PUSH(cx->scratch, plans, plan);
    }
    if (summary->streams_decoded && plan.blocks_per_sm > 1 && !attr_has(grid, ATTR_BLOCKS_PER_SM)) {
        plan.blocks_per_sm = 0;
        plan.warps = choose_warps(cx, grid, summary, plan.blocks);
        PUSH(cx->scratch, plans, plan);
    }
    if (plan.decoder) {
        plan.decoder = false;
        PUSH(cx->scratch, plans, plan);
    }
    if (plan.blocks > 1) {
        plan.blocks = 1;
        plan.warps = choose_warps(cx, grid, summary, 1);
        PUSH(cx->scratch, plans, plan);
    }
    if (plan.specialize) {
        plan.no_staging = true;
        PUSH(cx->scratch, plans, plan);
        plan.direct_loads = true;
        PUSH(cx->scratch, plans, plan);
        plan.no_staging = plan.direct_loads = false;
        plan = without_producer(grid, plan);
        PUSH(cx->scratch, plans, plan);
    }
    plan.no_staging = plan.direct_loads = true;
    PUSH(cx->scratch, plans, plan);
    plan.prefetch = false;
    PUSH(cx->scratch, plans, plan);
}

static void add_rival(PassContext *cx, Plans *plans, Plan plan, int warps, int blocks_per_sm)
{
    plan.warps = warps;
    plan.blocks_per_sm = blocks_per_sm;
    int all_warps = warps + (plan.specialize + plan.decoder) * WARPGROUP_WARPS;
    if (all_warps > BLOCK_WARPS || all_warps * blocks_per_sm > cx->target->sm_warps)
        return;
    PUSH(cx->scratch, plans, plan);
    plan.is_fallback = plan.no_staging = true;
    PUSH(cx->scratch, plans, plan);
}

/* More warps or no producer give each thread more registers for its share. A second block fills the first one's gaps,
 * and a decoder or a feeder takes work and barriers away from the consumer. */
static void add_rivals(PassContext *cx, const Op *grid, const GridSummary *summary, Plans *plans)
{
    Plan plan = plans->items[0];
    bool free_warps = !attr_has(grid, ATTR_WARPS) && !summary->split.count && !summary->role_warps;
    /* A feeder sums in another order than the general variant, which an invariant grid must match. */
    bool may_feed = cx->target->has_wgmma && summary->has_one_row_group && summary->looped_wgmmas > 1 &&
                    plan.warps > WARPGROUP_WARPS && !summary->split.count && !attr_has(grid, ATTR_INVARIANT);
    if (plan.specialize && (summary->decodes_operand || may_feed) && !plan.decoder && !plan.cluster.count &&
        plan.warps % WARPGROUP_WARPS == 0) {
        Plan decoding = plan;
        decoding.decoder = true;
        add_rival(cx, plans, decoding, plan.warps, plan.blocks_per_sm);
    }
    /* Wide products gain nothing by a second block, and lose a third where there are no points for it. */
    if (plan.specialize && !plan.blocks_per_sm && !plan.cluster.count && !summary->has_loop_of_wide_products) {
        /* With more, ptxas has too few registers to keep wgmma asynchronous, or for Blackwell's producer. */
        if (plan.warps <= (cx->target->has_tcgen05 ? 1 : 2) * WARPGROUP_WARPS)
            add_rival(cx, plans, plan, plan.warps, 2);
        if (free_warps && plan.warps % (2 * WARPGROUP_WARPS) == 0)
            add_rival(cx, plans, plan, plan.warps / 2, 2);
    }
    if (plan.blocks_per_sm > 1 && !attr_has(grid, ATTR_BLOCKS_PER_SM))
        add_rival(cx, plans, plan, choose_warps(cx, grid, summary, plan.blocks), plan.blocks_per_sm / 2);
    if (free_warps && !plan.authored)
        add_rival(cx, plans, plan, 2 * plan.warps, plan.blocks_per_sm);
    /* Thin products have too few points for the many blocks on an SM that could stand in for a producer. */
    if (plan.specialize && !summary->streams_decoded && !attr_has(grid, ATTR_SPECIALIZE) &&
        !attr_has(grid, ATTR_CLUSTER)) {
        plan = without_producer(grid, plan);
        add_rival(cx, plans, plan, plan.warps, plan.blocks_per_sm);
        if (free_warps)
            add_rival(cx, plans, plan, 2 * plan.warps, plan.blocks_per_sm);
    }
}

static Plans list_plans(PassContext *cx, const Op *grid, const GridSummary *summary)
{
    Plans plans = {0};
    PUSH(cx->scratch, &plans, best_plan(cx, grid, summary));
    add_fallbacks(cx, grid, summary, &plans);
    add_rivals(cx, grid, summary, &plans);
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

static const char *either(const char *reason, const char *otherwise)
{
    return reason ? reason : otherwise;
}

static void warn_of(PassContext *cx, const Op *grid, AttrKey option, const char *reason)
{
    report_warning(cx->diagnostics, grid->span, "'%s' is not honoured: %s", attr_info[option].name, reason);
}

/* `declined` is why a later pass refused the first plan, if one did. */
static void warn_of_dropped_options(PassContext *cx, const Op *grid, const Plan *plan, const char *declined)
{
    int blocks = (int)attr_int(grid, ATTR_BLOCKS, 1);
    if (blocks > 1 && plan->blocks != blocks) {
        const char *rule = plan->authored ? "an explicit point is one block" : "a product stays within one block";
        warn_of(cx, grid, ATTR_BLOCKS, either(why_no_cluster(cx, blocks), either(declined, rule)));
    }
    int points = cluster_blocks(attr_list(grid, ATTR_CLUSTER));
    if (points > 1 && !plan->cluster.count) {
        const char *rule = plan->authored ? "no send has 'multicast'" : "only producer warps share loads";
        warn_of(cx, grid, ATTR_CLUSTER, either(why_no_cluster(cx, points), either(declined, rule)));
    }
    if (attr_int(grid, ATTR_PERSISTENT, PERSISTENT_TRUE) == PERSISTENT_DYNAMIC && plan->persistence == PERSISTENT_TRUE)
        warn_of(cx, grid, ATTR_PERSISTENT, "roles and clusters take their points in a fixed order");
    if (attr_int(grid, ATTR_SPECIALIZE, false) && !plan->specialize) {
        warn_of(cx, grid, ATTR_SPECIALIZE,
                plan->authored                            ? "an explicit grid has only the roles that it declares"
                : plan->persistence == PERSISTENT_DYNAMIC ? "a producer cannot foresee dynamic points"
                : plan->blocks > 1 ? "each point spans several blocks"
                                   : either(declined, "the block has no room for a producer's warps"));
    }
}

/* Null where a producer is not to be expected, or was lost with a declined plan. */
static const char *why_no_producer(const PassContext *cx, const Op *grid, const GridSummary *summary, const Plan *first)
{
    if (first->specialize || first->authored || !summary->product || !has_async_products(cx->target))
        return NULL;
    if (!attr_int(grid, ATTR_SPECIALIZE, true))
        return "the options forbid one";
    if (first->persistence == PERSISTENT_DYNAMIC)
        return "it cannot foresee dynamic points; use `persistent = true`";
    if (!summary->has_aligned_loads)
        return "no tensor that the grid loads is known to be aligned";
    if (first->warps % WARPGROUP_WARPS || first->warps + WARPGROUP_WARPS > BLOCK_WARPS)
        return "it takes whole warpgroups, and room for one more; set `warps` to a multiple of 4, up to 28";
    return "it seldom pays without wgmma; `with specialize = true` asks for one";
}

bool choose_plan(PassContext *cx, Op *grid, Attempt *attempt, Plan *plan)
{
    GridSummary summary = summarize_grid(cx, grid);
    Plans plans = list_plans(cx, grid, &summary);
    *plan = plans.items[attempt->plan];
    attempt->plan_count = plans.count;
    attempt->next_rival = attempt->plan + 1;
    while (attempt->next_rival < plans.count && plans.items[attempt->next_rival].is_fallback)
        attempt->next_rival++;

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
    if (summary.reaches_peer && plan->padding.count && !plan->cluster.count) {
        report_error(cx->diagnostics, summary.reaches_peer->span,
                     "this needs a cluster of %d blocks, and %s has no clusters", cluster_points(grid),
                     cx->target->name);
        return false;
    }
    warn_of_dropped_options(cx, grid, plan, attempt->reason);
    remark(cx, grid, "the first plan", attempt->lost ? attempt->lost : attempt->reason);
    remark(cx, grid, "a producer", why_no_producer(cx, grid, &summary, plans.items));
    return true;
}
