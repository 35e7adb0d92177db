/* Puts a channel between copies and the users of their tiles. */
#include "passes/roles/pipeline.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"
#include "passes/estimate/estimate.h"

/* A producer's ring stops at 6 stages, unless they are too small for that to cover the latency of memory. */
enum { USUAL_BETWEEN_ROLES = 6, DEEPEST_BETWEEN_ROLES = 16, BYTES_IN_FLIGHT = 96 * 1024, DEEPEST_WITHIN_A_ROLE = 4 };

/* A ring that is written from registers has no latency of memory to cover. More slots still keep the warpgroups from
 * holding each other up. */
enum { WRITTEN_STAGES = 2, SMALL_WRITTEN_STAGES = 4, SMALL_WRITTEN_BYTES = 8 * 1024 };

static Use *destination(const Op *fill)
{
    return &fill->operands[fill->kind == OP_WRITE ? 0 : fill->operand_count - 1];
}

int requested_stages(const Op *op)
{
    const Op *loop = source_loop(op);
    return loop ? (int)attr_int(loop, ATTR_STAGES, 0) : 0;
}

static bool has_inner_loop_of_copies(const Op *loop)
{
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (op->kind == OP_COPY && source_loop(op) != loop)
            return true;
    }
    return false;
}

/* The bytes that an iteration copies, if it has several products of few rows, and otherwise 0. Memory bounds such a
 * loop, and is slower when its channels together ask for more than covers the latency. */
static int streamed_bytes(const Op *loop)
{
    int bytes = 0;
    int products = 0;
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (op_is(op, MULTIPLIES) && (unit_of(op) != UNIT_MMA_SYNC || result(op, 0)->type.shape.dim[0] >= WGMMA_M))
            return 0;
        products += op_is(op, MULTIPLIES);
        if (op->kind == OP_COPY)
            bytes = least(bytes + shared_bytes(filled_tile(op)->type), BYTES_IN_FLIGHT);
    }
    return products > 1 ? bytes : 0;
}

/* A channel that serves a loop, or several groups of copies, goes deep; one that serves a point once needs at most a
 * slot for the next point. So does one whose slot lasts while an inner loop streams its own tiles. */
static void set_depth(PassContext *cx, Op *channel, Ops copies, bool is_reused)
{
    const Op *copy = copies.items[0];
    if (requested_stages(copy)) {
        attr_set(cx->kernel, channel, ATTR_STAGES, requested_stages(copy));
        return;
    }
    int bytes = 0;
    FOR_EACH (each, &copies)
        bytes += least(shared_bytes(destination(*each)->value->type), BYTES_IN_FLIGHT);
    int deepest = least(most(USUAL_BETWEEN_ROLES, BYTES_IN_FLIGHT / most(bytes, 1)), DEEPEST_BETWEEN_ROLES);
    int streamed = source_loop(copy) ? streamed_bytes(source_loop(copy)) : 0;
    deepest = streamed ? least(deepest, most(2, BYTES_IN_FLIGHT / streamed)) : deepest;
    deepest = channel_joins_roles(channel) ? deepest : DEEPEST_WITHIN_A_ROLE;
    bool deep = source_loop(copy) || is_reused;
    attr_set(cx->kernel, channel, ATTR_MIN, deep ? 2 : 1);
    bool lasts = !is_reused && deep && has_inner_loop_of_copies(source_loop(copy));
    attr_set(cx->kernel, channel, ATTR_MAX, deep && !lasts ? deepest : 2);
}

bool has_spare_slot(const Op *channel)
{
    return attr_int(channel, ATTR_STAGES, 2) > 1;
}

/* Moves the rearrangements of a shared tile to just after it, since it now comes later than it did. */
static void sink_views(Kernel *kernel, Value *tile)
{
    FOR_USES (use, tile) {
        if (op_is(use->user, REARRANGES)) {
            Builder b = builder_after(kernel, tile->def);
            op_move(&b, use->user);
            sink_views(kernel, result(use->user, 0));
        }
    }
}

Value *declare_channel(Builder *b, Ops copies)
{
    const Op *first = copies.items[0];
    b->span = source_loop(first) ? source_loop(first)->span : first->span;
    Value *channel = build_value(b, OP_CHANNEL, (Type){.kind = TYPE_CHANNEL}, NULL, 0);
    FOR_EACH (each, &copies) {
        const Value *buffer = destination(*each)->value;
        b->span = buffer->def->span;
        build_value(b, OP_RING, buffer->type, OPERANDS(channel));
    }
    return channel;
}

Op *receive_copies(PassContext *cx, Value *channel, Ops copies, Op *receive_before)
{
    const Op *first = copies.items[0];
    set_depth(cx, channel->def, copies, attr_has(channel->def, ATTR_MAX));
    Builder consumer = builder_before(cx->kernel, receive_before);
    consumer.span = first->span;
    Value *slot = build_value(&consumer, OP_RECEIVE, type_scalar(ELEM_I32), OPERANDS(channel));
    for (int i = 0; i < copies.count; i++) {
        Value *buffer = destination(copies.items[i])->value;
        Value *ring = result(channel_ring(channel->def, i), 0);
        use_set(destination(copies.items[i]), ring);
        Builder after = builder_after(cx->kernel, slot->def);
        op_replace(buffer->def, build_value(&after, OP_SLOT, ring->type, OPERANDS(ring, slot)));
    }

    FOR_USES (use, slot)
        sink_views(cx->kernel, result(use->user, 0));
    consumer = builder_after(cx->kernel, last_user(slot, consumer.block));
    consumer.span = first->span;
    return build_op(&consumer, OP_RELEASE, OPERANDS(channel));
}

void send_copies(Kernel *kernel, Ops copies, Value *slot)
{
    FOR_EACH (each, &copies) {
        Builder b = builder_before(kernel, *each);
        Value *ring = destination(*each)->value;
        use_set(destination(*each), build_value(&b, OP_SLOT, ring->type, OPERANDS(ring, slot)));
    }
}

/* Whether its loop has a product, or a sum that an issuer passes on, to work on between the slot's release and the next
 * receive. */
static bool is_refilled_under_a_product(const Op *receive)
{
    bool holds = false, found = false;
    FOR_OPS (op, receive->block) {
        holds = op == receive || (holds && !(op->kind == OP_RELEASE && operand(op, 0) == operand(receive, 0)));
        bool passes_sum =
            (op->kind == OP_ACQUIRE || op->kind == OP_RECEIVE) && channel_carries_sums(operand(op, 0)->def);
        found |= !holds && (op_is(op, MULTIPLIES) || passes_sum);
    }
    return found && source_loop(receive);
}

void shorten_rings(PassContext *cx, Op *launch)
{
    if (least_shared_bytes(launch) <= shared_limit(cx->target, launch))
        return;
    Ops channels = collect_ops(cx->scratch, launch->regions[0], OP_CHANNEL);
    FOR_EACH (each, &channels) {
        bool may_shorten = attr_int(*each, ATTR_MIN, 0) > 1;
        FOR_USES (use, result(*each, 0))
            may_shorten &= use->user->kind != OP_RECEIVE || is_refilled_under_a_product(use->user);
        if (may_shorten) {
            attr_set(cx->kernel, *each, ATTR_STAGES, 1);
            attr_set(cx->kernel, *each, ATTR_MIN, 1);
        }
    }
}

void send_written_tile(PassContext *cx, Op *write, Builder acquire_at)
{
    Ops fills = {0};
    PUSH(cx->scratch, &fills, write);
    Builder top = builder_before(cx->kernel, op_enclosing(write, OP_ROLE));
    Value *channel = declare_channel(&top, fills);
    Value *slot = build_value(&acquire_at, OP_ACQUIRE, type_scalar(ELEM_I32), OPERANDS(channel));
    receive_copies(cx, channel, fills, first_user(operand(write, 0), write->block));
    if (attr_has(channel->def, ATTR_MAX)) {
        bool small = shared_bytes(operand(write, 0)->type) <= SMALL_WRITTEN_BYTES;
        attr_set(cx->kernel, channel->def, ATTR_MIN, 1);
        attr_set(cx->kernel, channel->def, ATTR_MAX, small ? SMALL_WRITTEN_STAGES : WRITTEN_STAGES);
    }
    send_copies(cx->kernel, fills, slot);
    Builder b = builder_after(cx->kernel, write);
    build_op(&b, OP_COMMIT, OPERANDS(channel, slot));
}

bool orders_copies(const Op *role)
{
    FOR_NESTED_OPS (op, role->regions[0]) {
        if (is_ordered_atomic(op) || (op->kind == OP_COPY && tensor_changes(op, operand(op, 0))))
            return true;
    }
    return false;
}
