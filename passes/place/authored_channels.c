/* Puts the author's channels into steps, and decides how their tiles and those of buffers lie in shared memory.
 *
 * A received tile is read into registers, but a consumer that wants it in shared memory takes the slot itself. The
 * first such consumer decides the ring's layout, so sends come last: a load that is sent is then copied straight in. */
#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/place/place.h"

enum { UNDECIDED = -1 /* as a ring's inner axis */ };

static const Shape one_element = {1, {1}};

bool is_lent(const Value *value)
{
    while (defined_by(value, OP_PERMUTE))
        value = operand(value->def, 0);
    return defined_by(value, OP_READ) && defined_by(operand(value->def, 0), OP_SLOT);
}

static void lower_take(Kernel *kernel, Op *take)
{
    Builder b = builder_before(kernel, take);
    Value *number = build_value(&b, OP_RECEIVE, type_scalar(ELEM_I32), OPERANDS(operand(take, 0)));
    FOR_EACH (each, &take->results) {
        Value *ring = result(channel_ring(operand(take, 0)->def, (*each)->index), 0);
        Value *slot = build_value(&b, OP_SLOT, ring->type, OPERANDS(ring, number));
        Value *tile = build_value(&b, OP_READ, type_tile(ring->type.elem, ring->type.shape), OPERANDS(slot));
        replace_uses(*each, build_reshape(&b, tile, (*each)->type.shape));
    }
    op_erase(take);
}

/* Gives a ring or an array its type, and likewise its slots or the peers' copies of it. */
static void set_type(Value *object, Type type)
{
    object->type = type;
    FOR_USES (use, object) {
        if (use->user->kind == OP_SLOT || use->user->kind == OP_PEER)
            result(use->user, 0)->type = type;
    }
}

void lower_takes(Placer *placer)
{
    FOR_OPS (op, placer->launch->regions[0]) {
        Type type = op->results.count ? result(op, 0)->type : (Type){0};
        int last = type.shape.rank - 1;
        if (op->kind == OP_RING)
            set_type(result(op, 0), (Type){TYPE_SHARED, type.elem, last < 0 ? one_element : type.shape,
                                           .shared = {.inner = UNDECIDED}});
        else if (op->kind == OP_ARRAY && last >= 0)
            set_type(result(op, 0), shared_type(type.elem, type.shape, last, type.shape.dim[last]));
    }
    Ops takes = collect_ops(placer->cx->scratch, placer->launch->regions[0], OP_TAKE);
    FOR_EACH (each, &takes)
        lower_take(placer->cx->kernel, *each);
}

/* As the need allows, a ring lies like some load that is sent to it. */
static void decide_ring(const Placer *placer, Op *ring, Need need)
{
    if (result(ring, 0)->type.shared.inner != UNDECIDED)
        return;
    const Value *model = result(ring, 0);
    int index = 0;
    while (channel_ring(operand(ring, 0)->def, index) != ring)
        index++;
    FOR_USES (use, operand(ring, 0)) {
        if (use->user->kind == OP_SEND && plain_load(placer, operand(use->user, 1 + index)))
            model = operand(use->user, 1 + index);
    }
    set_type(result(ring, 0), type_for_need(placer, model, need));
}

Value *lent_slot(Placer *placer, const Value *value, Need need)
{
    if (!defined_by(value, OP_READ) || !is_lent(value))
        return NULL;
    Value *slot = operand(value->def, 0);
    decide_ring(placer, shared_home(slot), need);
    return meets_need(slot->type, need) ? slot : NULL;
}

static void lower_send(Placer *placer, Op *send)
{
    Builder b = builder_before(placer->cx->kernel, send);
    Value *channel = operand(send, 0);
    if (attr_has(send, ATTR_MULTICAST))
        attr_set(b.kernel, channel->def, ATTR_MULTICAST, attr_int(send, ATTR_MULTICAST, 0));
    Value *number = build_value(&b, OP_ACQUIRE, type_scalar(ELEM_I32), OPERANDS(channel));
    for (int i = 1; i < send->operand_count; i++) {
        Value *ring = result(channel_ring(channel->def, i - 1), 0);
        Value *slot = build_value(&b, OP_SLOT, ring->type, OPERANDS(ring, number));
        Op *load = plain_load(placer, operand(send, i));
        if (!load || tensor_changes(load, operand(load, 0)) || !copy_load(placer, &b, load, slot))
            build_op(&b, OP_WRITE, OPERANDS(slot, build_broadcast(&b, operand(send, i), ring->type.shape)));
    }
    build_op(&b, OP_COMMIT, OPERANDS(channel, number));
    op_erase(send);
}

void lower_sends(Placer *placer)
{
    FOR_OPS (op, placer->launch->regions[0]) {
        if (op->kind == OP_RING)
            decide_ring(placer, op, PLAIN_NEED);
    }
    Ops sends = collect_ops(placer->cx->scratch, placer->launch->regions[0], OP_SEND);
    FOR_EACH (each, &sends)
        lower_send(placer, *each);
}
