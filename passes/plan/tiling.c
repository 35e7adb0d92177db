/* Turns each grid into a launch: picks a plan, maps points to blocks, and gives each product its instruction. */
#include "passes/plan/tiling.h"

#include "passes/plan/trim_tiles.h"
#include "passes/simplify/scaled_products.h"
#include "passes/simplify/simplify.h"

enum { MOST_HALVINGS = 3 };

/* A family's own instructions come first. If no plan with them works, the grid does without. */
static bool choose_instructions(PassContext *cx, Op *grid, Retreat *plain)
{
    if (plain->steps)
        attr_set(cx->kernel, grid, ATTR_WGMMA, false);
    bool scales = settle_scaled_products(cx, grid, plain->why);
    plain->is_open = !plain->steps && (scales || (cx->target->has_tcgen05 && op_contains(grid, MULTIPLIES)));
    return scales;
}

/* False if its points cannot be so small. */
static bool make_points_fit(PassContext *cx, Op *grid, Retreat *halving)
{
    halving->is_open = attr_has(grid, ATTR_DIVISIBLE) && op_contains(grid, MULTIPLIES);
    for (int i = 0; i < halving->steps; i++) {
        if (halving->steps > MOST_HALVINGS || !halve_points(cx, grid))
            return false;
    }
    if (halving->steps)
        remark(
            cx, grid, "one block for each point",
            arena_format(cx->kernel->arena, "its tiles are too large for an SM, so %d share it", 1 << halving->steps));
    return true;
}

/* Rewrites each grid as far as its attempt has retreated. False if the passes must start again. */
static bool shape_grids(PassContext *cx)
{
    Ops grids = collect_ops(cx->scratch, cx->kernel->body, OP_GRID);
    bool rewrote = false;
    for (int i = 0; i < grids.count; i++) {
        if (i == cx->attempts.count)
            PUSH(cx->kernel->arena, &cx->attempts, (Attempt){0});
        Retreat *retreats = cx->attempts.items[i].retreats;
        Retreat *halving = &retreats[RETREAT_HALVED_POINTS], *packing = &retreats[RETREAT_FEWER_PACKED];
        rewrote |= choose_instructions(cx, grids.items[i], &retreats[RETREAT_NO_FAMILY]);
        if (!make_points_fit(cx, grids.items[i], halving)) {
            abandon_retreat(&cx->attempts.items[i], RETREAT_HALVED_POINTS);
            cx->retry = true;
            return false;
        }
        packing->is_open = pack_points(cx, grids.items[i], packing->steps);
        rewrote |= halving->steps || packing->is_open;
    }
    if (rewrote) {
        simplify(cx->kernel);
        sink_into_grids(cx);
    }
    return true;
}

bool run_tiling(PassContext *cx)
{
    if (!check_grid_count(cx))
        return false;
    spread_grid_stride_loops(cx);
    trim_tiles(cx);
    contract_products(cx->scratch, cx->kernel);
    sink_into_grids(cx);
    if (!shape_grids(cx))
        return false;
    load_columns_together(cx);
    remove_dead_code(cx->scratch, cx->kernel);

    Ops grids = collect_ops(cx->scratch, cx->kernel->body, OP_GRID);
    for (int i = 0; i < grids.count; i++) {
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
    simplify(cx->kernel);
    skip_idle_masks(cx);
    keep_rows_narrow(cx);
    if (!for_each_launch(cx, separate_roles))
        return false;
    remove_dead_code(cx->scratch, cx->kernel);
    return for_each_launch(cx, assign_products);
}
