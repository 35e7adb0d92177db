/* Gives a launch its first role. Explicit grids, producers and drifting warps all start from that form. */
#include "ir/core/explicit.h"
#include "passes/pass.h"

Op *wrap_in_role(Kernel *kernel, Op *launch)
{
    Builder b = builder_before(kernel, launch->regions[0]->last);
    b.span = launch->span;
    Op *role = build_op(&b, OP_ROLE, NULL, 0);
    attr_set(kernel, role, ATTR_WARPS, attr_int(launch, ATTR_WARPS, 1));
    attr_set(kernel, launch, ATTR_SPECIALIZE, true);
    b = builder_at_end(kernel, role->regions[0]);
    FOR_OPS (op, launch->regions[0]) {
        if (!(op_declares(op) && attr_has(launch, ATTR_AUTHORED)) && op != role && op->kind != OP_YIELD)
            op_move(&b, op);
    }
    close_regions(kernel, role);
    return role;
}
