/* Has a loop's own warps issue its copies ahead of time, through a channel of n + 1 stages:
 *
 *     for j in 0..n        send(iteration j)
 *     for each iteration   receive;  the body;  release;  send(n iterations on)
 *
 * A send past the loop's end copies nothing but still commits, so that every receive can wait for the same number of
 * cp.async groups. The barrier in a receive also says that all warps are done with the previous slot, which is the
 * one that the iteration's send refills. The send comes last, and without a branch, so that ptxas can work out its
 * addresses among the body's instructions; ahead of them, all warps would do that at once while the Tensor Cores idle.
 * Only with two stages does it come first, or nothing would overlap it.
 *
 * A barrier also has all warps wait for their first fragments at once. So a block of many warps that multiply becomes
 * a role that sends to itself: on mbarriers, its warps drift apart, and fill each other's gaps. */
#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/roles/pipeline.h"
#include "passes/schedule/schedule.h"

typedef struct Ahead {
    PassContext *cx;
    Op *loop;
    Value *channel;
    Ops copies;
    bool upward;
} Ahead;

static Ops find_copies(PassContext *cx, Op *loop)
{
    Ops copies = {0};
    FOR_OPS (op, loop->regions[0]) {
        if (op->kind == OP_COPY && via_of(op) != VIA_THREADS && defined_by(access_of(op).value, OP_BUFFER) &&
            first_user(access_of(op).value, loop->regions[0]) &&
            !remark(cx, op, "running ahead", why_not_ahead(cx->scratch, op, loop)))
            PUSH(cx->scratch, &copies, op);
    }
    return copies;
}

/* Masks the copies with the branch's condition, and runs the rest of it regardless. */
static void flatten(Kernel *kernel, Op *branch, Ops copies)
{
    FOR_EACH (copy, &copies)
        mask_access(kernel, *copy, operand(branch, 0));
    Builder b = builder_before(kernel, branch);
    move_body(&b, branch->regions[0]);
    op_erase(branch);
}

/* Sends the tiles of the iteration that comes `count` after the one whose variable is `from`, if there is one. */
static void send_iteration(const Ahead *ahead, Builder *b, Value *from, Value *count)
{
    PassContext *cx = ahead->cx;
    Iteration later = iteration_after(b, ahead->loop, ahead->upward, from, count);
    Op *branch = build_op(b, OP_IF, OPERANDS(later.exists));
    Builder inside = builder_at_end(cx->kernel, branch->regions[0]);
    Ops copies = repeat_accesses(cx->scratch, &inside, ahead->copies, later.variable);
    close_regions(cx->kernel, branch);

    bool drifts = channel_joins_roles(ahead->channel->def);
    Builder start = drifts ? builder_at_start(cx->kernel, branch->regions[0]) : builder_before(cx->kernel, branch);
    Builder end = drifts ? builder_before(cx->kernel, branch->regions[0]->last) : *b;
    Value *slot = build_value(&start, OP_ACQUIRE, type_scalar(ELEM_I32), OPERANDS(ahead->channel));
    send_copies(cx->kernel, copies, slot);
    FOR_EACH (copy, &copies)
        attr_set(cx->kernel, *copy, ATTR_STAGE, STAGE_AHEAD);
    build_op(&end, OP_COMMIT, OPERANDS(ahead->channel, slot));
    if (!drifts && !op_contains(branch, LOOP))
        flatten(cx->kernel, branch, copies);
}

static bool has_room_for_three(const Ahead *ahead, int stages)
{
    int64_t bytes = 0;
    FOR_EACH (copy, &ahead->copies)
        bytes += shared_bytes(access_of(*copy).value->type);
    return stages ? stages > 2 : 3 * bytes <= ahead->cx->target->shared_bytes;
}

static bool gains_by_drifting(const Op *loop, const Op *launch)
{
    bool gains = !attr_has(launch, ATTR_NO_STAGING) && !first_role(launch) && !attr_has(launch, ATTR_BLOCKS) &&
                 attr_int(launch, ATTR_WARPS, 1) > WARP_SCHEDULERS && op_contains(loop, MULTIPLIES);
    FOR_NESTED_OPS (op, launch->regions[0])
        gains &= !op_is(op, MULTIPLIES) || (op_parent(op) == loop && unit_of(op) == UNIT_MMA_SYNC);
    return gains;
}

void copy_ahead(PassContext *cx, const Facts *facts, Op *loop)
{
    Block *body = loop->regions[0];
    int stages = requested_stages(body->last);
    if (source_loop(body->last) != loop || stages == 1 || (!stages && !may_run_ahead(op_enclosing(loop, OP_LAUNCH))))
        return;
    Ahead ahead = {cx, loop, .copies = find_copies(cx, loop)};
    IntFacts step = facts_of(facts, operand(loop, 2));
    if (!ahead.copies.count || (step.min <= 0 && step.max >= 0) || step.min < INT32_MIN || step.max > INT32_MAX)
        return;
    ahead.upward = step.min > 0;

    Op *launch = op_enclosing(loop, OP_LAUNCH);
    bool deep = has_room_for_three(&ahead, stages);
    Builder b =
        builder_before(cx->kernel, deep && gains_by_drifting(loop, launch) ? wrap_in_role(cx->kernel, launch) : loop);
    ahead.channel = declare_channel(&b, ahead.copies);
    receive_copies(cx, ahead.channel, ahead.copies, body->first);
    b = builder_before(cx->kernel, loop);
    Op *last = body->last;
    while (last->kind != (deep ? OP_RELEASE : OP_RECEIVE) || operand(last, 0) != ahead.channel)
        last = last->prev;
    Builder in_loop = builder_after(cx->kernel, last);

    b.span = in_loop.span = loop->span;
    Value *lookahead = build_value(&b, OP_LOOKAHEAD, type_scalar(ELEM_I64), OPERANDS(ahead.channel));
    attr_set(cx->kernel, lookahead->def, ATTR_MAX, attr_int(ahead.channel->def, ATTR_MAX, stages) - 1);
    Value *zero = build_i64(&b, 0);
    Value *one = build_i64(&b, 1);
    Op *prologue = build_op(&b, OP_FOR, OPERANDS(zero, lookahead, one));
    b = builder_at_end(cx->kernel, prologue->regions[0]);
    Value *count = block_add_argument(cx->kernel, b.block, one->type);
    b.before = build_op(&b, OP_YIELD, NULL, 0);
    send_iteration(&ahead, &b, operand(loop, 0), count);
    send_iteration(&ahead, &in_loop, argument(body, 0), lookahead);
    FOR_EACH (copy, &ahead.copies)
        op_erase(*copy);
}
