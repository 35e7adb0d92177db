/* Turns each grid into a launch: picks a plan, maps points to blocks, and gives each product its instruction. */
#include "passes/plan/tiling.h"

#include "passes/simplify/scaled_products.h"
#include "passes/simplify/simplify.h"

enum { MOST_HALVINGS = 3 };

/* False if the passes must start again, since its points cannot be as small as the attempt wants. */
static bool make_points_fit(PassContext *cx, Op *grid, Attempt *attempt)
{
    Retreat *halving = &attempt->retreats[RETREAT_HALVED_POINTS];
    halving->is_open = attr_has(grid, ATTR_DIVISIBLE) && op_contains(grid, MULTIPLIES);
    for (int i = 0; i < halving->steps; i++) {
        if (halving->steps > MOST_HALVINGS || !halve_points(cx, grid)) {
            abandon_retreat(attempt, RETREAT_HALVED_POINTS);
            cx->retry = true;
            return false;
        }
    }
    if (halving->steps)
        remark(
            cx, grid, "one block for each point",
            arena_format(cx->kernel->arena, "its tiles are too large for an SM, so %d share it", 1 << halving->steps));
    return true;
}

/* A family's own instructions come first. If no plan with them works, the grid does without. */
static void start_attempts(PassContext *cx)
{
    Ops grids = collect_ops(cx->scratch, cx->kernel->body, OP_GRID);
    bool rewrote = false;
    for (int i = 0; i < grids.count; i++) {
        if (i == cx->attempts.count)
            PUSH(cx->kernel->arena, &cx->attempts, (Attempt){0});
        Op *grid = grids.items[i];
        Retreat *plain = &cx->attempts.items[i].retreats[RETREAT_NO_FAMILY];
        if (plain->steps)
            attr_set(cx->kernel, grid, ATTR_WGMMA, false);
        bool scales = settle_scaled_products(cx, grid, plain->why);
        plain->is_open = !plain->steps && (scales || (cx->target->has_tcgen05 && op_contains(grid, MULTIPLIES)));
        rewrote |= scales;
    }
    if (rewrote)
        simplify(cx->scratch, cx->kernel);
}

static void pack_small_points(PassContext *cx)
{
    Ops grids = collect_ops(cx->scratch, cx->kernel->body, OP_GRID);
    bool packed = false;
    for (int i = 0; i < grids.count; i++) {
        Retreat *fewer = &cx->attempts.items[i].retreats[RETREAT_FEWER_PACKED];
        packed |= fewer->is_open = pack_points(cx, grids.items[i], fewer->steps);
    }
    if (packed) {
        simplify(cx->scratch, cx->kernel);
        sink_into_grids(cx);
    }
}

bool run_tiling(PassContext *cx)
{
    if (!check_grid_count(cx))
        return false;
    start_attempts(cx);
    spread_grid_stride_loops(cx);
    contract_products(cx->scratch, cx->kernel);
    sink_into_grids(cx);
    pack_small_points(cx);
    load_columns_together(cx);
    remove_dead_code(cx->scratch, cx->kernel);

    Ops grids = collect_ops(cx->scratch, cx->kernel->body, OP_GRID);
    for (int i = 0; i < grids.count; i++) {
        if (!make_points_fit(cx, grids.items[i], &cx->attempts.items[i]))
            return false;
        load_operands_alone(cx, grids.items[i]);
        transpose_products(cx, grids.items[i]);
        Plan plan;
        if (!choose_plan(cx, grids.items[i], &cx->attempts.items[i], &plan))
            return false;
        if (!plan.prefetch && !plan.authored)
            load_operands_late(cx, grids.items[i]);
        lower_grid(cx, grids.items[i], &plan);
    }
    if (!check_code_size(cx))
        return false;
    narrow_comparisons(cx);
    simplify(cx->scratch, cx->kernel);
    skip_idle_masks(cx);
    keep_rows_narrow(cx);
    if (!for_each_launch(cx, separate_roles))
        return false;
    remove_dead_code(cx->scratch, cx->kernel);
    return for_each_launch(cx, assign_products);
}
