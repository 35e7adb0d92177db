/* Orders what a role's warps do in tensor memory, and the products that one of its threads starts. Sums that an issuer
 * sends need none of this, since their channel orders them. */
#include "ir/core/explicit.h"
#include "ir/target/tensor_memory.h"
#include "passes/roles/pipeline.h"
#include "passes/sync/fences.h"

/* Whether no two warps ever touch one lane: each has its own quarter, or half of one. */
static bool warps_keep_to_their_lanes(const Op *actor)
{
    bool keep = team_of(actor->regions[0]->last).warps <= 2 * WARPGROUP_WARPS;
    FOR_NESTED_OPS (op, actor->regions[0])
        keep &= !tmem_space(op).bytes || (attr_list(op, ATTR_SPLIT).items[1] == 1 && !attr_has(op, ATTR_AXIS));
    return keep;
}

/* Whether some warp may still be reading columns that this write takes over. */
static bool may_follow_read(const Op *write)
{
    const Op *op = write->prev;
    while (op && op->kind != OP_BARRIER && !op_is(op, CONTROL) && !(op->kind == OP_READ && moves_tmem(op)))
        op = op->prev;
    return !op || op->kind != OP_BARRIER;
}

void order_tcgen05(Kernel *kernel, Op *launch)
{
    FOR_NESTED_OPS (op, launch->regions[0]) {
        bool writes = op->kind == OP_WRITE && moves_tmem(op) && !tmem_space(tmem_home(operand(op, 0))).lasting;
        Builder b = builder_before(kernel, op);
        if (starts_in_step(op)) /* every thread must have seen the product whose mbarrier this one takes over */
            build_wait(&b, RETIREMENT_BARRIERS - 1);
        if (starts_in_step(op) || (writes && may_follow_read(op) && !warps_keep_to_their_lanes(actor_of(op))))
            build_op(&b, OP_BARRIER, NULL, 0);
    }
}
