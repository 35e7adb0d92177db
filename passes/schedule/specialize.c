/* Splits a launch into a consumer and a producer role, joined by channels.
 *
 * The producer is a copy of the whole launch, cut down to the copies that it takes over and whatever decides their
 * addresses and whether they happen. Both roles compute that slice, so they agree on it without talking, and they pass
 * through each channel the same number of times. The producer fills slots in program order, and the consumer never
 * needs one before its copy's place in that order, so neither can wait for the other in a circle. */
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/memory_order.h"
#include "passes/analysis/registers.h"
#include "passes/schedule/pipeline.h"
#include "passes/simplify/simplify.h"

enum { SMALL_BYTES = 1024 };

/* Successive copies of one block share a channel if the same operation first needs them. A small one, such as a row of
 * scales, joins its neighbour's in any case. */
typedef struct Group {
    Ops copies;
    Op *user;        /* the first */
    Op *latest_user; /* of the last copy that is not small */
    bool small;
    int multicast; /* an axis of the cluster along which one of them is shared, or -1 */
} Group;

typedef VEC(Group) Groups;

static const char *why_not_on_producer(const Dependents *unrepeatable, const Op *copy, const Op *launch)
{
    if (tensor_changes(copy, operand(copy, 0)))
        return "the grid also writes this tensor; write to another one, or in a later grid";
    if (address_depends(unrepeatable, copy))
        return "its address depends on a product, a fold, a float tile or written memory; compute it in an earlier "
               "grid";
    if (control_depends(unrepeatable, copy, launch))
        return "whether it happens depends on a product, a fold, a float tile or written memory; load it regardless";
    return NULL;
}

static Groups find_groups(PassContext *cx, Op *launch)
{
    Dependents dependents = dependents_create(cx->scratch, cx->kernel);
    dependents_add_unrepeatable(&dependents, launch->regions[0]);

    Groups groups = {0};
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind != OP_COPY || via_of(op) == VIA_THREADS ||
            remark(cx, op, "a producer", why_not_on_producer(&dependents, op, launch)))
            continue;
        Op *user = first_user(access_of(op).value, op->block);
        if (!user)
            continue;
        for (Op *between = user; between != op; between = between->prev)
            user = orders_memory(between) ? between : user;
        bool small = shared_bytes(access_of(op).value->type) <= SMALL_BYTES;
        Group *last = groups.count ? &groups.items[groups.count - 1] : NULL;
        if (!last || (last->latest_user != user && (last->user->block != user->block || !(small || last->small))))
            PUSH(cx->scratch, &groups, (Group){.user = user, .small = true, .multicast = -1});
        Group *group = &groups.items[groups.count - 1];
        PUSH(cx->scratch, &group->copies, op);
        group->user = comes_before(user, group->user) ? user : group->user;
        group->latest_user = small && !group->small ? group->latest_user : user;
        group->small &= small;
    }
    return groups;
}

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
            (op_is(op, READS) && result(op, 0)->uses && tensor_changes(op, operand(op, 0))))
            return false;
    }
    return true;
}

/* Gives the group a channel, and brackets its copies, where the last of them stands, with acquire and commit. */
static void route_through_channel(PassContext *cx, Builder *top, const Group *group)
{
    Value *channel = open_channel(cx, top, group->copies, group->user);
    if (group->multicast >= 0)
        attr_set(cx->kernel, channel->def, ATTR_MULTICAST, group->multicast);

    Builder b = builder_after(cx->kernel, group->copies.items[group->copies.count - 1]);
    Value *slot = build_value(&b, OP_ACQUIRE, type_scalar(ELEM_I32), OPERANDS(channel));
    FOR_EACH (copy, &group->copies)
        op_move(&b, *copy);
    send_copies(cx->kernel, group->copies, slot);
    build_op(&b, OP_COMMIT, OPERANDS(channel, slot));
}

static bool is_send(const Op *op)
{
    return op->kind == OP_ACQUIRE || op->kind == OP_COMMIT ||
           (op->kind == OP_COPY && shared_channel(access_of(op).value));
}

/* Removes from a role the operations of the other one. */
static void keep_side(PassContext *cx, Op *role, bool sending)
{
    Ops effects = {0};
    FOR_NESTED_OPS (op, role->regions[0]) {
        if (op_is(op, WRITES | VISIBLE) && is_send(op) == sending)
            PUSH(cx->scratch, &effects, op);
    }
    PUSH(cx->scratch, &effects, role);
    remove_all_but(cx->scratch, cx->kernel, role->regions[0], effects);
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

static void share_registers(PassContext *cx, const Op *launch, Op *consumer, Op *producer)
{
    int kept = attr_has(producer, ATTR_ONE_THREAD) ? ONE_THREAD_REGISTERS : PRODUCER_REGISTERS;
    int warps = (int)attr_int(launch, ATTR_WARPS, 1);
    int start = register_budget(launch, warps + WARPGROUP_WARPS);
    int raised = consumer_registers(cx->target, launch, kept);
    if (raised > start) {
        attr_set(cx->kernel, consumer, ATTR_REGISTERS, raised);
        attr_set(cx->kernel, producer, ATTR_REGISTERS, start - (raised - start) * warps / WARPGROUP_WARPS);
    }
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
    Builder b = builder_before(cx->kernel, consumer);
    FOR_EACH (group, &groups)
        route_through_channel(cx, &b, group);
    b = builder_after(cx->kernel, consumer);
    Op *producer = op_clone(&b, consumer, &(ValueMap){.arena = cx->scratch});
    keep_side(cx, consumer, false);
    keep_side(cx, producer, true);

    attr_set(cx->kernel, producer, ATTR_WARPS, WARPGROUP_WARPS);
    mark_one_thread(cx->kernel, producer);
    share_registers(cx, launch, consumer, producer);
    attr_set(cx->kernel, launch, ATTR_WARPS, attr_int(launch, ATTR_WARPS, 1) + WARPGROUP_WARPS);
    return true;
}
