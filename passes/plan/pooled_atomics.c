/* Where every point adds integers to the same elements, a block adds up its own points' tiles first, and updates the
 * tensor once. L2 takes over a nanosecond for each atomic on a line that all blocks share, so a grid that ends each
 * point with 256 of them cannot otherwise pass 100 million points a second.
 *
 * Nothing may show when such an update happened: its result is unused, and the grid neither touches the tensor in
 * another way nor orders any memory. */
#include "ir/core/explicit.h"
#include "passes/analysis/dependence.h"
#include "passes/plan/tiling.h"

enum { FEWEST_ELEMENTS = 32, MOST_ELEMENTS = 4096, FEW_POINTS = 128 };

static bool is_plain_sum(const Op *op)
{
    return op->kind == OP_ATOMIC && attr_int(op, ATTR_UPDATE, UPDATE_ADD) == UPDATE_ADD && !result(op, 0)->uses;
}

static bool can_wait(const Op *atomic, const Op *around)
{
    const Op *tensor = tensor_root(operand(atomic, 0));
    FOR_NESTED_OPS (op, around->regions[0]) {
        bool may_signal = op->kind == OP_ATOMIC && (is_ordered_atomic(op) || result(op, 0)->uses);
        bool touches = op_is(op, READS | WRITES) && op_is(op, ACCESS) && tensor_root(operand(op, 0)) == tensor;
        if (may_signal || (touches && !is_plain_sum(op)))
            return false;
    }
    return !attr_has(tensor, ATTR_ALIASED);
}

/* `around` is a grid, or the loop over points that has taken its body. */
static bool is_pooled(const Op *op, const Op *around)
{
    if (!is_plain_sum(op) || !elem_is(result(op, 0)->type.elem, CLASS_INTEGER))
        return false;
    Access access = access_of(op);
    bool same_place = !defined_inside(access.source, around);
    for (int axis = 0; axis < access.rank; axis++)
        same_place &= !defined_inside(access.index[axis], around);
    int elements = shape_elements(access.shape);
    return same_place && elements >= FEWEST_ELEMENTS && elements <= MOST_ELEMENTS && can_wait(op, around);
}

/* Whether it surely has a block for each point, resident or not. */
static bool has_few_points(const Op *grid)
{
    double points = 1;
    for (int i = 0; i < grid->operand_count; i += 3) {
        uint64_t low, high, step;
        if (!constant_bits(operand(grid, i), &low) || !constant_bits(operand(grid, i + 1), &high) ||
            !constant_bits(operand(grid, i + 2), &step))
            return false;
        points *= ((double)(int64_t)high - (double)(int64_t)low) / (double)step;
    }
    return points <= FEW_POINTS;
}

/* Resident blocks take points in a fixed order, which suits only points that take equally long. */
static bool has_uneven_points(const PassContext *cx, const Op *grid)
{
    Dependents dependents = dependents_create(cx->scratch, cx->kernel);
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (op->kind == OP_LOAD)
            dependents_add(&dependents, result(op, 0));
    }
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (op_is(op, LOOP) && dependents.marked[op->id])
            return true;
    }
    return false;
}

bool has_pooled_atomic(const PassContext *cx, const Op *grid)
{
    FOR_OPS (op, grid->regions[0]) {
        if (is_pooled(op, grid))
            return !first_role(grid) && !cluster_observer(grid) && !has_few_points(grid) &&
                   !has_uneven_points(cx, grid);
    }
    return false;
}

static void pool(Kernel *kernel, Op *loop, Op *atomic)
{
    Access access = access_of(atomic);
    Type type = result(atomic, 0)->type;
    Builder b = builder_before(kernel, loop);
    Value *zero = build_const(&b, type.elem, 0);
    op_add_operand(kernel, loop, build_broadcast(&b, zero, type.shape));

    b = builder_before(kernel, atomic);
    Value *term = build_select(&b, access.mask, access.value, zero);
    Value *sum = block_add_argument(kernel, loop->regions[0], type);
    op_add_operand(kernel, loop->regions[0]->last, build_binary(&b, OP_ADD, sum, term));

    b = builder_after(kernel, loop);
    access.mask = build_bool(&b, true);
    access.value = op_add_result(kernel, loop, type);
    rebuild_access(&b, atomic, access);
    op_erase(atomic);
}

void pool_atomics(Kernel *kernel, Op *loop)
{
    FOR_OPS (op, loop->regions[0]) {
        if (is_pooled(op, loop))
            pool(kernel, loop, op);
    }
    /* With no order between points left to ignore, its loads may run ahead as those of any loop that counts up. */
    if (op_contains(loop, WRITES | EXPLICIT))
        return;
    attr_remove(loop, ATTR_POINTS);
    Builder b = builder_before(kernel, loop);
    use_set(&loop->operands[2], build_binary(&b, OP_MAX, operand(loop, 2), build_i64(&b, 1)));
}
