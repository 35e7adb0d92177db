#include "passes/analysis/memory_order.h"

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
    }
}
