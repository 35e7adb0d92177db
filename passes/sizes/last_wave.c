/* The grid is cut in two across the axis that has the most points. The first piece fits whole waves, and runs as it is.
 * The second has few points, so split_loop divides their loops. Both are boxes of points, and so keep the grid's order
 * and clusters. The launcher works out where the cut falls. */
#include "passes/sizes/last_wave.h"

#include "passes/pass.h"
#include "passes/simplify/simplify.h"
#include "passes/sizes/grid_options.h"
#include "passes/sizes/point_time.h"
#include "passes/sizes/split_loop.h"

/* How many of the longest axis's points go to the first piece. It has all of a grid of less than one wave. */
static Value *count_kept(Forecaster *f, Value *points, Value *longest)
{
    Builder *b = &f->b;
    Value *one = build_i64(b, 1);
    Value *slots = forecast_slots(f);
    Value *in_waves = build_binary(b, OP_SUB, points, build_binary(b, OP_MOD, points, slots));
    in_waves = build_binary(b, OP_MAX, in_waves, slots);
    Value *across = build_binary(b, OP_DIV, points, build_binary(b, OP_MAX, longest, one));
    Value *kept = build_binary(b, OP_DIV, in_waves, build_binary(b, OP_MAX, across, one));
    return build_binary(b, OP_MIN, build_binary(b, OP_MAX, kept, build_i64(b, 0)), longest);
}

/* False if the launcher could not count the points. */
static bool cut_grid(Arena *arena, const Target *target, Kernel *kernel, Op *grid)
{
    Forecaster f = forecaster_create(builder_before(kernel, grid), target, kernel, grid, call_sizes(arena, kernel));
    Builder *b = &f.b;
    Value *points = forecast_count(&f, grid);
    if (!points)
        return false;
    Value *longest = build_i64(b, 0);
    for (int axis = 0; axis < grid_rank(grid); axis++)
        longest = build_binary(b, OP_MAX, longest, forecast_steps(&f, grid, axis));
    Value *kept = count_kept(&f, points, longest);

    Builder after = builder_after(kernel, grid);
    Op *rest = op_clone(&after, grid, &(ValueMap){.arena = arena});
    Value *is_whole = build_bool(b, true); /* no earlier axis has been cut */
    for (int axis = 0; axis < grid_rank(grid); axis++) {
        Value *low = operand(grid, 3 * axis), *high = operand(grid, 3 * axis + 1);
        Value *is_cut = build_binary(b, OP_EQ, forecast_steps(&f, grid, axis), longest);
        is_cut = build_binary(b, OP_AND, is_whole, is_cut);
        is_whole = build_binary(b, OP_XOR, is_whole, is_cut);
        Value *cut = build_binary(b, OP_ADD, low, build_binary(b, OP_MUL, kept, operand(grid, 3 * axis + 2)));
        use_set(&grid->operands[3 * axis + 1], build_select(b, is_cut, build_binary(b, OP_MIN, cut, high), high));
        use_set(&rest->operands[3 * axis], build_select(b, is_cut, cut, low));
    }
    return true;
}

Kernel *split_last_wave(Arena *arena, const Target *target, const Kernel *kernel, int position)
{
    Kernel *cut = kernel_clone(arena, kernel);
    if (!cut_grid(arena, target, cut, grid_at(arena, cut, position)))
        return NULL;
    int grids = collect_ops(arena, cut->body, OP_GRID).count;
    simplify(cut);
    if (collect_ops(arena, cut->body, OP_GRID).count != grids)
        return NULL;
    return split_loop(arena, target, cut, position + 1);
}
