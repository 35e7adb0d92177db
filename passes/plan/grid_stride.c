/* Gives each iteration of a grid-stride loop a point of its own.
 *
 * In `grid b in 0..G { for i in b..N by G {...} }` the author has chosen G for the blocks of some other compiler, which
 * seldom fill an SM as ours do. Where the iterations are independent, that is `grid i in 0..N`, and the plan can decide
 * how many blocks run at once. What stands ahead of the loop is then repeated by every point, so it must be light. */
#include "passes/analysis/aliasing.h"
#include "passes/plan/tiling.h"

#include "ir/analysis/host_values.h"

static int64_t bytes_loaded(const Op *op)
{
    int64_t bytes = 0;
    FOR_OP_AND_NESTED (inner, op) {
        if (inner->kind == OP_LOAD)
            bytes += loaded_bytes(inner);
    }
    return bytes;
}

/* The loop that starts at the axis's variable, which has no other use. It steps by the axis's length, or by a
 * constant that presumably is that; then some points may be idle, which would keep products from a producer. */
static Op *find_loop(PassContext *cx, const Op *grid, int axis)
{
    const Value *block = argument(grid->regions[0], axis);
    Op *loop = has_one_use(block) && use_index(block->uses) == 0 ? block->uses->user : NULL;
    uint64_t step = 0;
    bool strides =
        loop && loop->kind == OP_FOR && op_parent(loop) == grid && !loop->results.count &&
        is_constant(operand(grid, 3 * axis), 0) && is_constant(operand(grid, 3 * axis + 2), 1) &&
        (operand(loop, 2) == operand(grid, 3 * axis + 1) ||
         (constant_bits(operand(loop, 2), &step) && step > 1 && step <= INT32_MAX && !op_contains(loop, MULTIPLIES)));
    return strides && host_foresees(host_values(cx->scratch, cx->kernel), operand(loop, 1)) ? loop : NULL;
}

static bool is_light_around(const Op *grid, const Op *loop)
{
    int64_t around = 0;
    FOR_OPS (op, grid->regions[0]) {
        if (op != loop && op_contains(op, WRITES | VISIBLE | LOOP | MULTIPLIES))
            return false;
        around += op == loop ? 0 : bytes_loaded(op);
    }
    return around <= bytes_loaded(loop) && !op_contains(loop, VISIBLE);
}

/* For any two iterations, whichever blocks had them. */
static bool are_independent(PassContext *cx, const Op *grid, Op *loop, Value *one)
{
    Value *step = operand(loop, 2);
    use_set(&loop->operands[2], one);
    const Facts *facts = facts_compute(cx->scratch, cx->kernel);
    bool independent = true;
    FOR_NESTED_OPS (write, loop->regions[0]) {
        independent &= !is_ordered_atomic(write);
        for (const Op *op = grid->regions[0]->first; op && op_is(write, WRITES);
             op = op_next_nested(op, grid->regions[0])) {
            if (accesses_same_tensor(op, write))
                independent &= op_ancestor_in(op, loop->regions[0]) && boxes_lie_apart(facts, write, op, loop) &&
                               boxes_lie_apart(facts, op, write, loop);
        }
    }
    use_set(&loop->operands[2], step);
    return independent;
}

/* What stood ahead of the loop no longer has a reason to wait in registers. */
static void sink_to_users(Kernel *kernel, Op *last, const Block *body)
{
    for (Op *op = last, *earlier = NULL; op; op = earlier) {
        earlier = op->prev;
        Op *user = op->results.count == 1 ? first_user(result(op, 0), body) : NULL;
        for (const Use *use = user ? result(op, 0)->uses : NULL; use; use = use->next)
            user = op_ancestor_in(use->user, body) ? user : NULL;
        Builder b = builder_before(kernel, user ? user : op);
        if (user)
            op_move(&b, op);
    }
}

/* Point p is trip p / G of block p % G. */
static void spread(Kernel *kernel, Op *grid, int axis, Op *loop)
{
    Use *length = &grid->operands[3 * axis + 1];
    Value *zero = operand(grid, 3 * axis), *blocks = length->value, *end = operand(loop, 1), *step = operand(loop, 2);
    Value *iteration = argument(grid->regions[0], axis);
    Op *last_ahead = loop->prev;
    Builder host = builder_before(kernel, grid), b = builder_before(kernel, loop);
    Value *points = end;
    if (step != blocks) {
        points = build_binary(&host, OP_MUL, build_binary(&host, OP_CDIV, end, step), blocks);
        Value *earlier = build_binary(&b, OP_MUL, build_binary(&b, OP_DIV, iteration, blocks), step);
        iteration = build_binary(&b, OP_ADD, earlier, build_binary(&b, OP_MOD, iteration, blocks));
        Op *branch = build_op(&b, OP_IF, OPERANDS(build_binary(&b, OP_LT, iteration, end)));
        close_regions(kernel, branch);
        b = builder_at_start(kernel, branch->regions[0]);
    }
    use_set(length, build_select(&host, build_binary(&host, OP_LT, zero, blocks), points, zero));
    replace_uses(argument(loop->regions[0], 0), iteration);
    move_body(&b, loop->regions[0]);
    op_erase(loop);
    sink_to_users(kernel, last_ahead, b.block);
}

void spread_grid_stride_loops(PassContext *cx)
{
    Ops grids = collect_ops(cx->scratch, cx->kernel->body, OP_GRID);
    FOR_EACH (each, &grids) {
        Op *grid = *each;
        for (int axis = 0; attr_has(grid, ATTR_DIVISIBLE) && axis < grid->regions[0]->arguments.count; axis++) {
            Op *loop = find_loop(cx, grid, axis);
            if (loop && is_light_around(grid, loop) && are_independent(cx, grid, loop, operand(grid, 3 * axis + 2)))
                spread(cx->kernel, grid, axis, loop);
        }
    }
}
