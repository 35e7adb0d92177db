#include "passes/sizes/pair_points.h"

#include "passes/pass.h"
#include "passes/sizes/grid_options.h"
#include "passes/sizes/traffic.h"

static bool may_pair(Arena *arena, const Target *target, const Kernel *kernel, const Op *grid, int axis)
{
    if (axis < 0 || !target->has_fast_multicast || !has_async_products(target) || attr_has(grid, ATTR_CLUSTER) ||
        attr_has(grid, ATTR_INVARIANT) || !attr_int(grid, ATTR_SPECIALIZE, true) || !attr_int(grid, ATTR_TMA, true) ||
        op_contains(grid, EXPLICIT))
        return false;
    bool shares = false;
    FOR_NESTED_OPS (op, grid->regions[0]) {
        const Op *loop = op->kind == OP_LOAD && access_of(op).shape.rank ? source_loop(op) : NULL;
        if (op->kind == OP_REDUCE && source_loop(op)) /* its arithmetic bounds such a loop, and not its loads */
            return false;
        if (loop && (access_of(op).gather_axis >= 0 || tensor_root(operand(op, 0)) != operand(op, 0)->def))
            return false;
        shares = shares || (loop && op_contains(loop, MULTIPLIES) && is_shared_along(arena, kernel, op, axis));
    }
    return shares;
}

static Kernel *pair_points(Arena *arena, const Target *target, const Kernel *kernel, int position, int from_end)
{
    const Op *grid = grid_at(arena, kernel, position);
    int axis = grid_rank(grid) - from_end;
    if (!may_pair(arena, target, kernel, grid, axis))
        return NULL;
    return with_grid_option(arena, kernel, position, ATTR_MULTICAST, axis);
}

Kernel *pair_grid_rows(Arena *arena, const Target *target, const Kernel *kernel, int position)
{
    return pair_points(arena, target, kernel, position, 2);
}

Kernel *pair_grid_columns(Arena *arena, const Target *target, const Kernel *kernel, int position)
{
    return pair_points(arena, target, kernel, position, 1);
}
