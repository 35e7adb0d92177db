/* Awaits each cp.async into a buffer, once the copies that follow it have started too. */
#include "passes/roles/pipeline.h"
#include "passes/sync/fences.h"

static void await_copy(Kernel *kernel, Op *copy)
{
    Op *user = first_user(access_of(copy).value, copy->block);
    Op *next = copy->next;
    while (next != user && (op_is(next, PURE) || next->kind == OP_BUFFER || stays_in_buffer(next)))
        next = next->next;
    if (next->kind != OP_AWAIT_COPIES && next->prev->kind != OP_AWAIT_COPIES) {
        Builder b = builder_before(kernel, next);
        b.span = copy->span;
        build_op(&b, OP_AWAIT_COPIES, NULL, 0);
    }
}

void await_copies(Kernel *kernel, Op *launch)
{
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (stays_in_buffer(op) && via_of(op) != VIA_THREADS)
            await_copy(kernel, op);
    }
}
