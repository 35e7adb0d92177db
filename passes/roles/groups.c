/* Successive copies of one block fill one slot if the same operation first needs them. A small one, such as a row of
 * scales, joins its neighbour in any case.
 *
 * Channels are then allotted as registers would be: groups of the same tiles share one if they never hold slots at
 * once. So loops in a row use the same rings, and the producer runs on from one into the next. */
#include "passes/roles/groups.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/memory_order.h"
#include "passes/analysis/origins.h"

enum {
    SMALL_BYTES = 1024,
    OWN_CHANNELS = 4, /* so many groups of one loop body keep a channel each, which leaves its schedule free */
};

static const char *why_not_on_producer(const Dependents *unrepeatable, const Op *copy, const Op *launch)
{
    if (!may_read_at_start(copy))
        return "the point may have written what it reads, or acquired it; write to another tensor, or in a later grid";
    if (address_depends(unrepeatable, copy))
        return "its address depends on a product, a reduction or scan, a float tile or written memory; compute it in "
               "an earlier "
               "grid";
    if (control_depends(unrepeatable, copy, launch))
        return "whether it happens depends on a product, a reduction or scan, a float tile or written memory; load it "
               "regardless";
    return NULL;
}

/* The operation by which the copy must have arrived. */
static Op *deadline(const Op *copy)
{
    const Op *user = first_user(access_of(copy).value, copy->block);
    Op *op = copy->next;
    while (user && op != user && !must_follow_read(op, copy))
        op = op->next;
    return user ? op : NULL;
}

/* Whether `first` reads what is decoded for `then`, a product so thin that one more wait in each iteration would
 * show. */
static bool decodes_for_thin_product(const Op *first, const Op *then)
{
    return first->kind == OP_READ && then->kind == OP_MMA && first->block == then->block && is_thin_product(then) &&
           origin_of(operand(then, 0)).op && origin_of(operand(then, 0)).op->kind == OP_READ &&
           operand(origin_of(operand(then, 0)).op, 0) == operand(first, 0);
}

Groups find_groups(PassContext *cx, Op *launch)
{
    Dependents dependents = dependents_create(cx->scratch, cx->kernel);
    dependents_add_unrepeatable(&dependents, launch->regions[0]);
    Op **deadlines = NEW_ARRAY(cx->scratch, Op *, cx->kernel->ids);
    Ops copies = collect_ops(cx->scratch, launch->regions[0], OP_COPY);
    FOR_EACH (each, &copies) {
        Op *copy = *each;
        if (via_of(copy) == VIA_THREADS ||
            remark(cx, copy, "a producer", why_not_on_producer(&dependents, copy, launch)) ||
            !(deadlines[copy->id] = deadline(copy)))
            continue;
        Builder b = builder_before(cx->kernel, deadlines[copy->id]);
        op_move(&b, copy);
    }

    Groups groups = {0};
    FOR_NESTED_OPS (op, launch->regions[0]) {
        Op *user = deadlines[op->id];
        if (!user)
            continue;
        bool small = shared_bytes(access_of(op).value->type) <= SMALL_BYTES;
        Group *last = groups.count ? &groups.items[groups.count - 1] : NULL;
        bool joins = last && (last->latest_user == user || decodes_for_thin_product(last->latest_user, user) ||
                              (last->user->block == user->block && (small || last->small)));
        if (!joins)
            PUSH(cx->scratch, &groups, (Group){.user = user, .small = true, .multicast = -1});
        Group *group = &groups.items[groups.count - 1];
        PUSH(cx->scratch, &group->copies, op);
        group->latest_user = small && !group->small ? group->latest_user : user;
        group->small &= small;
    }
    return groups;
}

/* Both fill the same tiles by the same means, so that a slot's barrier counts the same for each. */
static bool send_alike(const Group *a, const Group *b)
{
    bool alike = a->copies.count == b->copies.count && a->multicast == b->multicast &&
                 requested_stages(a->copies.items[0]) == requested_stages(b->copies.items[0]);
    for (int i = 0; alike && i < a->copies.count; i++) {
        const Op *x = a->copies.items[i];
        const Op *y = b->copies.items[i];
        alike = type_equal(access_of(x).value->type, access_of(y).value->type) && via_of(x) == via_of(y);
    }
    return alike;
}

/* A channel, and the latest group that it has served. */
typedef struct Allotted {
    Value *channel;
    const Group *group;
    const Op *release;
} Allotted;

typedef VEC(Allotted) Allotment;

static bool is_free_for(const Allotted *allotted, const Group *group, int groups_in_block)
{
    const Block *block = allotted->release->block;
    const Op *user = op_ancestor_in(group->user, block);
    if (block == group->user->block && source_loop(user) == block->owner && groups_in_block <= OWN_CHANNELS)
        return false;
    return send_alike(allotted->group, group) && (!user || comes_before(allotted->release, user));
}

static Allotted *allot(PassContext *cx, Builder *top, Allotment *allotment, const Group *group, int groups_in_block)
{
    FOR_EACH (each, allotment) {
        if (is_free_for(each, group, groups_in_block))
            return each;
    }
    PUSH(cx->scratch, allotment, (Allotted){.channel = declare_channel(top, group->copies)});
    return &allotment->items[allotment->count - 1];
}

void route_through_channels(PassContext *cx, Op *role, Groups groups)
{
    int *in_block = NEW_ARRAY(cx->scratch, int, cx->kernel->ids); /* by the id of the block's yield */
    FOR_EACH (group, &groups)
        in_block[group->user->block->last->id]++;

    Builder top = builder_before(cx->kernel, role);
    Allotment allotment = {0};
    FOR_EACH (group, &groups) {
        Allotted *allotted = allot(cx, &top, &allotment, group, in_block[group->user->block->last->id]);
        Value *channel = allotted->channel;
        allotted->group = group;
        allotted->release = receive_copies(cx, channel, group->copies, group->user);
        if (group->multicast >= 0)
            attr_set(cx->kernel, channel->def, ATTR_MULTICAST, group->multicast);

        Builder b = builder_after(cx->kernel, group->copies.items[group->copies.count - 1]);
        Value *slot = build_value(&b, OP_ACQUIRE, type_scalar(ELEM_I32), OPERANDS(channel));
        FOR_EACH (copy, &group->copies)
            op_move(&b, *copy);
        send_copies(cx->kernel, group->copies, slot);
        build_op(&b, OP_COMMIT, OPERANDS(channel, slot));
    }
}
