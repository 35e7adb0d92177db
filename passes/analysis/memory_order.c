#include "passes/analysis/memory_order.h"

#include "ir/core/explicit.h"
#include "ir/target/transfer.h"
#include "passes/pass.h"

bool orders_memory(const Op *op)
{
    FOR_OP_AND_NESTED (inner, op) {
        if (is_ordered_atomic(inner))
            return true;
    }
    return false;
}

/* Where an acquire begins to matter: a loop brings it ahead of all its body, and a role ahead of the other roles. */
static const Op *first_affected(const Op *acquire, const Op *grid)
{
    const Op *first = acquire;
    for (const Op *around = op_parent(acquire); around != grid; around = op_parent(around)) {
        if (around->kind == OP_ROLE)
            return grid->regions[0]->first;
        if (op_is(around, LOOP))
            first = around;
    }
    return first;
}

static void mark_in_grid(Kernel *kernel, const Op *grid)
{
    const Op *acquire = grid->regions[0]->first;
    while (acquire && !is_acquire(acquire))
        acquire = op_next_nested(acquire, grid->regions[0]);
    for (const Op *op = acquire ? first_affected(acquire, grid) : NULL; op; op = op_next_nested(op, grid->regions[0])) {
        if (op->kind == OP_LOAD)
            attr_set(kernel, tensor_root(operand(op, 0)), ATTR_VOLATILE, true);
    }
}

void mark_volatile_tensors(Kernel *kernel)
{
    FOR_NESTED_OPS (op, kernel->body) {
        if (op->kind == OP_GRID)
            mark_in_grid(kernel, op);
        if (attr_has(op, ATTR_ALIASED))
            attr_set(kernel, op, ATTR_VOLATILE, true);
    }
}

/* Whether the index is the loop's variable, give or take something that the loop does not change. */
static bool follows_variable(const Value *index, const Op *loop)
{
    const Op *sum = defined_by(index, OP_ADD);
    const Value *variable = argument(loop->regions[0], 0);
    for (int i = 0; sum && i < 2; i++) {
        if (operand(sum, i) == variable && !defined_inside(operand(sum, !i), loop))
            return true;
    }
    return index == variable;
}

/* Whether the two move along an axis together, by steps so long that different iterations never meet. */
static bool stay_in_own_iteration(const Op *read, const Op *write, const Op *loop)
{
    Access a = access_of(read);
    Access b = access_of(write);
    uint64_t step = 0;
    if (a.source != b.source || tensor_is_aliased(a.source) || defined_inside(a.source, loop) ||
        !constant_bits(operand(loop, 2), &step))
        return false;
    uint64_t stride = (int64_t)step < 0 ? -step : step;
    for (int axis = 0; axis < a.rank; axis++) {
        if (a.box[axis] != BOX_GATHER && a.index[axis] == b.index[axis] && follows_variable(a.index[axis], loop) &&
            (uint64_t)most(1, most(a.box[axis], b.box[axis])) <= stride)
            return true;
    }
    return false;
}

static bool writes_same_tensor(const Op *op, const Op *read)
{
    return op_is(op, WRITES) && tensors_may_overlap(operand(op, 0), operand(read, 0));
}

bool may_read_early(const Op *access, const Op *loop)
{
    if (!tensor_changes(access, operand(access, 0)))
        return true;
    bool authored = attr_has(op_enclosing(loop, OP_LAUNCH), ATTR_AUTHORED);
    bool passed = false;
    FOR_NESTED_OPS (op, loop->regions[0]) {
        passed |= op == access;
        if (is_ordered_atomic(op) || (authored && op_coordinates(op)))
            return false;
        if (writes_same_tensor(op, access) && !(passed && stay_in_own_iteration(access, op, loop)))
            return false;
    }
    return true;
}

bool must_follow_read(const Op *op, const Op *read)
{
    FOR_OP_AND_NESTED (inner, op) {
        if (is_ordered_atomic(inner) || writes_same_tensor(inner, read))
            return true;
    }
    return false;
}

/* Whether the write can have touched the tile before the point comes to read it. */
static bool may_precede(const Op *write, const Op *read, bool is_earlier)
{
    const Op *common = op_parent(read);
    while (!op_ancestor_in(write, common->regions[0]) &&
           !(common->kind == OP_IF && op_ancestor_in(write, common->regions[1])))
        common = op_parent(common);
    bool other_arm = !op_ancestor_in(write, common->regions[0]) != !op_ancestor_in(read, common->regions[0]);
    const Op *loop = op_is(common, LOOP) && !attr_has(common, ATTR_POINTS) ? common : source_loop(common);
    if (loop && (loop->kind != OP_FOR || source_loop(loop) || !stay_in_own_iteration(read, write, loop)))
        return true;
    return is_earlier && !other_arm;
}

bool may_read_at_start(const Op *access)
{
    const Op *launch = op_enclosing(access, OP_LAUNCH);
    if (!tensor_changes(access, operand(access, 0)))
        return true;
    if (attr_has(tensor_root(operand(access, 0)), ATTR_VOLATILE) || attr_has(launch, ATTR_AUTHORED))
        return false;
    bool is_earlier = true;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        is_earlier &= op != access;
        if (writes_same_tensor(op, access) && may_precede(op, access, is_earlier))
            return false;
    }
    return true;
}
