/* Splits a launch into a consumer and a producer role, joined by channels.
 *
 * The producer is a copy of the whole launch, cut down to the copies that it takes over and whatever decides their
 * addresses and whether they happen. Both roles compute that slice, so they agree on it without talking, and they pass
 * through each channel the same number of times. The producer fills slots in program order, and the consumer never
 * needs one before its copy's place in that order, so neither can wait for the other in a circle.
 *
 * A plan may have a middle role, a decoder or a feeder, which is cut from the launch in the same way. So is an
 * issuer of tcgen05. */
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"
#include "passes/analysis/registers.h"
#include "passes/roles/decoding.h"
#include "passes/roles/feeding.h"
#include "passes/roles/groups.h"
#include "passes/roles/issuing.h"
#include "passes/simplify/simplify.h"

static bool find_multicasts(PassContext *cx, Op *launch, Groups *groups)
{
    bool found = false;
    for (int axis = 0; axis < attr_list(launch, ATTR_CLUSTER).count; axis++) {
        Differences differences = find_differences(cx, launch, axis);
        FOR_EACH (group, groups) {
            FOR_EACH (copy, &group->copies) {
                if (!may_multicast(&differences, *copy))
                    continue;
                attr_set(cx->kernel, *copy, ATTR_MULTICAST, axis);
                group->multicast = axis;
                found = true;
            }
        }
    }
    return found;
}

/* A block that repeats a point with its writes masked off must not be noticed, and must come to an end. */
static bool may_repeat_points(const Op *launch)
{
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind == OP_PRINT || op->kind == OP_ASSERT || op->kind == OP_WHILE ||
            ((op->kind == OP_COPY || (op_is(op, READS) && result(op, 0)->uses)) && tensor_changes(op, operand(op, 0))))
            return false;
    }
    return true;
}

typedef enum { SIDE_CONSUMER, SIDE_MIDDLE, SIDE_ISSUER, SIDE_PRODUCER } Side;

static bool is_send(const Op *op)
{
    return op->kind == OP_ACQUIRE || op->kind == OP_COMMIT || (is_fill(op) && shared_channel(filled_tile(op)));
}

static bool fills_sum_slot(const Op *op)
{
    return op->kind == OP_MMA_ASYNC && in_tmem(result(op, 0));
}

static Side side_of(const Op *op)
{
    if (!is_send(op))
        return fills_sum_slot(op) ? SIDE_ISSUER : SIDE_CONSUMER;
    if (is_fill(op))
        return op->kind == OP_WRITE ? SIDE_MIDDLE : SIDE_PRODUCER;
    if (channel_carries_sums(operand(op, 0)->def))
        return SIDE_ISSUER;
    return slot_is_written(op->kind == OP_ACQUIRE ? result(op, 0) : operand(op, 1)) ? SIDE_MIDDLE : SIDE_PRODUCER;
}

static bool received_outside(const Op *op, const Op *role)
{
    FOR_USES (use, operand(op, 0)) {
        if (use->user->kind == OP_RECEIVE && op_enclosing(use->user, OP_ROLE) != role)
            return true;
    }
    return false;
}

/* A role passes through every slot of the channels that it reads. The consumer, which comes last, also empties those
 * that nobody reads. A buffer, with what fills it, goes to each role that turns out to read it. */
static bool has_to_do(const Op *role, Side side, const bool *reads, const Op *op)
{
    if (op->kind == OP_RECEIVE || op->kind == OP_RELEASE)
        return reads[operand(op, 0)->id] || (side == SIDE_CONSUMER && !received_outside(op, role));
    if (op->kind == OP_BUFFER || op->kind == OP_READ || (is_fill(op) && !is_send(op)))
        return false;
    return op_is(op, WRITES | VISIBLE) && side_of(op) == side;
}

/* Removes from a role the operations of the others, and then the channels that only those read. */
static void keep_side(PassContext *cx, Op *role, Side side)
{
    for (int round = 0; round < 2; round++) {
        bool *reads = NEW_ARRAY(cx->scratch, bool, cx->kernel->ids);
        FOR_NESTED_OPS (op, role->regions[0]) {
            if (op->kind == OP_RECEIVE)
                reads[operand(op, 0)->id] |= result(op, 0)->uses != NULL;
        }
        Ops effects = {0};
        FOR_NESTED_OPS (op, role->regions[0]) {
            if (has_to_do(role, side, reads, op))
                PUSH(cx->scratch, &effects, op);
        }
        PUSH(cx->scratch, &effects, role);
        remove_all_but(cx->scratch, cx->kernel, role->regions[0], effects);
    }
}

static bool suits_one_thread(const Op *op)
{
    if (op->results.count && result(op, 0)->type.kind == TYPE_TILE && result(op, 0)->type.shape.rank)
        return false;
    if (op->kind == OP_COPY)
        return !copies_by_threads(op);
    if (op->kind == OP_LOAD)
        return !result_is_shared_out(op);
    return op_is(op, PURE | CONTROL | TERMINATOR) || is_send(op) || op->kind == OP_ARRIVE || op->kind == OP_AWAIT;
}

void mark_one_thread(Kernel *kernel, Op *role)
{
    bool sends = false;
    FOR_NESTED_OPS (op, role->regions[0]) {
        if (!suits_one_thread(op))
            return;
        sends |= op->kind == OP_COPY;
    }
    if (sends)
        attr_set(kernel, role, ATTR_ONE_THREAD, true);
}

/* The consumer gets all that the others leave, and the producer what does not divide evenly. The roles between them
 * have asked for theirs. */
static void share_registers(PassContext *cx, const Op *launch, Op *consumer, Op *producer)
{
    int kept = attr_has(producer, ATTR_ONE_THREAD) ? one_thread_registers(cx->target) : PRODUCER_REGISTERS;
    int warps = (int)attr_int(consumer, ATTR_WARPS, 1);
    int groups = warps / WARPGROUP_WARPS;
    int start = register_budget(launch, (int)attr_int(launch, ATTR_WARPS, 1));
    int pool = (groups + 1) * start;
    for (Op *role = consumer->next; role != producer; role = role->next)
        pool += most(start - (int)attr_int(role, ATTR_REGISTERS, start), 0);
    int raised = least((pool - kept) / most(groups, 1), THREAD_REGISTERS) / REGISTER_GRAIN * REGISTER_GRAIN;
    bool trades = has_setmaxnreg(cx->target) && warps % WARPGROUP_WARPS == 0 && start > kept && raised > start;
    for (Op *role = consumer->next; role != producer; role = role->next) {
        if (trades)
            attr_set(cx->kernel, role, ATTR_REGISTERS, least((int)attr_int(role, ATTR_REGISTERS, start), start));
        else
            attr_remove(role, ATTR_REGISTERS);
    }
    if (trades) {
        attr_set(cx->kernel, consumer, ATTR_REGISTERS, raised);
        attr_set(cx->kernel, producer, ATTR_REGISTERS, least(pool - groups * raised, start));
    }
}

/* Puts a warpgroup with this side of the consumer's work right after it. */
static Op *add_role(PassContext *cx, Op *consumer, Side side)
{
    Builder b = builder_after(cx->kernel, consumer);
    Op *role = op_clone(&b, consumer, &(ValueMap){.arena = cx->scratch});
    keep_side(cx, role, side);
    attr_set(cx->kernel, role, ATTR_WARPS, WARPGROUP_WARPS);
    attr_set(cx->kernel, op_parent(role), ATTR_WARPS, attr_int(op_parent(role), ATTR_WARPS, 1) + WARPGROUP_WARPS);
    return role;
}

bool specialize(PassContext *cx, Op *launch)
{
    Groups groups = find_groups(cx, launch);
    if (!groups.count) {
        report_error(cx->diagnostics, launch->span, "no load can run ahead on a producer");
        return false;
    }
    if (attr_has(launch, ATTR_CLUSTER) && !(may_repeat_points(launch) && find_multicasts(cx, launch, &groups))) {
        report_error(cx->diagnostics, launch->span, "neighbouring points make no TMA load alike and in step");
        return false;
    }

    Op *consumer = wrap_in_role(cx->kernel, launch);
    route_through_channels(cx, consumer, groups);
    int registers = 0;
    if (attr_has(launch, ATTR_DECODER) && !(registers = route_decoded_operands(cx, consumer)))
        registers = route_fed_operands(cx, consumer);
    bool issues = route_issued_sums(cx, consumer);
    Op *producer = add_role(cx, consumer, SIDE_PRODUCER);
    mark_one_thread(cx->kernel, producer);
    if (issues) {
        Op *issuer = add_role(cx, consumer, SIDE_ISSUER);
        attr_set(cx->kernel, issuer, ATTR_ONE_THREAD, true);
        attr_set(cx->kernel, issuer, ATTR_REGISTERS, one_thread_registers(cx->target));
    }
    if (registers)
        attr_set(cx->kernel, add_role(cx, consumer, SIDE_MIDDLE), ATTR_REGISTERS,
                 most(registers, one_thread_registers(cx->target)));
    keep_side(cx, consumer, SIDE_CONSUMER);
    share_registers(cx, launch, consumer, producer);
    if (issues)
        pair_blocks(cx, producer->prev);
    return true;
}
