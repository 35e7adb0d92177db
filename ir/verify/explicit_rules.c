/* The rules of the explicit level's operations, one by one. */
#include "ir/verify/rules.h"

#include "ir/core/explicit.h"

/* It stands directly in the body of a grid or a launch. */
static bool expect_in_point(Verifier *v, const Op *op)
{
    return (v->device && op_parent(op) == v->device) ||
           refuse(v, "it must stand directly in a %s", v->stage ? "grid or a launch" : "grid");
}

/* Passes may move a declaration, and a buffer's or a ring's may stand anywhere. */
static bool expect_declaration(Verifier *v, const Op *op, int kind)
{
    return (v->stage ? expect_on_device(v) : expect_in_point(v, op)) &&
           expect_kind(v, result(op, 0), kind, "the result");
}

bool rule_role(Verifier *v, const Op *op)
{
    return expect_in_point(v, op) && expect_region(v, 0, 0, 0);
}

bool rule_channel(Verifier *v, const Op *op)
{
    return expect_declaration(v, op, KIND(CHANNEL)) &&
           (v->stage || (expect_attr(v, ATTR_STAGES) && expect_range(v, ATTR_STAGES, 1, MAX_CHANNEL_STAGES)));
}

bool rule_release(Verifier *v, const Op *op)
{
    return expect_made_by(v, operand(op, 0), OP_CHANNEL);
}

bool rule_ring(Verifier *v, const Op *op)
{
    if (!rule_release(v, op) || !expect_declaration(v, op, KIND(SHARED) | KIND(TMEM)))
        return false;
    const Op *channel = operand(op, 0)->def;
    return v->stage || op->prev == channel || (op->prev->kind == OP_RING && operand(op->prev, 0)->def == channel) ||
           refuse(v, "it must follow its channel, or another of that channel's rings");
}

/* The channel has a ring for each of `count` tiles, and no more. */
static bool expect_rings(Verifier *v, const Op *channel, int count)
{
    int rings = 0;
    while (rings <= MAX_SLOT_TILES && channel_ring(channel, rings))
        rings++;
    if (rings < 1 || rings > MAX_SLOT_TILES)
        return refuse(v, "its channel needs from 1 to %d rings, but has %d", MAX_SLOT_TILES, rings);
    return expect_count(v, count, rings, "tile");
}

static bool expect_slot_tile(Verifier *v, const Op *op, int index, const Value *tile)
{
    return expect_like(v, tile, KIND(TILE) | KIND(SHARED), result(channel_ring(operand(op, 0)->def, index), 0),
                       "a tile");
}

bool rule_send(Verifier *v, const Op *op)
{
    bool valid = expect_operands_from(v, 1) && rule_release(v, op) &&
                 expect_rings(v, operand(op, 0)->def, op->operand_count - 1) &&
                 (v->stage || expect_range(v, ATTR_MULTICAST, 0, v->device->regions[0]->arguments.count - 1));
    for (int i = 1; valid && i < op->operand_count; i++)
        valid = expect_slot_tile(v, op, i - 1, operand(op, i));
    return valid;
}

bool rule_take(Verifier *v, const Op *op)
{
    bool valid = rule_release(v, op) && expect_rings(v, operand(op, 0)->def, op->results.count);
    for (int i = 0; valid && i < op->results.count; i++)
        valid = expect_slot_tile(v, op, i, result(op, i));
    return valid;
}

bool rule_signal(Verifier *v, const Op *op)
{
    return expect_declaration(v, op, KIND(SIGNAL));
}

/* The first operand comes from an operation of this kind, or is a peer's. */
static bool expect_object(Verifier *v, const Op *op, OpKind kind)
{
    const Value *value = operand(op, 0);
    return expect_made_by(v, defined_by(value, OP_PEER) ? operand(value->def, 0) : value, kind);
}

bool rule_arrive(Verifier *v, const Op *op)
{
    return expect_object(v, op, OP_SIGNAL);
}

bool rule_await(Verifier *v, const Op *op)
{
    return expect_made_by(v, operand(op, 0), OP_SIGNAL);
}

bool rule_array(Verifier *v, const Op *op)
{
    if (!expect_declaration(v, op, KIND(SHARED)))
        return false;
    if (!op->operand_count)
        return true;
    return expect_operands(v, 1) && expect_made_by(v, operand(op, 0), OP_ARRAY) &&
           (!operand(op, 0)->def->operand_count || refuse(v, "it must name the first array that has those bytes"));
}

bool rule_put(Verifier *v, const Op *op)
{
    Access access;
    return expect_access(v, KIND(SHARED), 0, &access) && expect_object(v, op, OP_ARRAY);
}

bool rule_fetch(Verifier *v, const Op *op)
{
    return rule_put(v, op) &&
           expect_tile(v, result(op, 0), operand(op, 0)->type.elem, access_of(op).shape, "the result");
}

bool rule_update(Verifier *v, const Op *op)
{
    return rule_fetch(v, op) && expect_update(v, op);
}

bool rule_cluster_rank(Verifier *v, const Op *op)
{
    if (!rule_position(v, op))
        return false;
    if (v->stage)
        return true;
    if (!expect_attr(v, ATTR_AXIS) || !expect_range(v, ATTR_AXIS, 0, v->device->regions[0]->arguments.count - 1))
        return false;
    int last = cluster_length(v->device, (int)attr_int(op, ATTR_AXIS, 0)) - 1;
    return expect_range(v, ATTR_MAX, last, last);
}

bool rule_peer(Verifier *v, const Op *op)
{
    const Value *own = operand(op, 0);
    return expect_made_by(v, own, own->type.kind == TYPE_SIGNAL ? OP_SIGNAL : OP_ARRAY) &&
           expect_i64s(v, 1, 2, "the rank") && expect_type(v, result(op, 0), own->type, "the result");
}

bool rule_mma_async(Verifier *v, const Op *op)
{
    if (!expect_operands_from(v, 3))
        return false;
    const Value *c = operand(op, 2);
    return expect_on_device(v) && expect_kind(v, operand(op, 0), KIND(TILE) | KIND(SHARED) | KIND(TMEM), "a") &&
           expect_kind(v, operand(op, 1), KIND(TILE) | KIND(SHARED), "b") &&
           expect_kind(v, c, KIND(TILE) | KIND(FUTURE) | KIND(TMEM), "c") &&
           expect_product(v, operand(op, 0)->type, operand(op, 1)->type, c->type) &&
           expect_like(v, result(op, 0), c->type.kind == TYPE_TMEM ? KIND(TMEM) : KIND(FUTURE), c, "the result");
}

/* `to` has the element type, shape and layout of `from`, but another kind of type. */
static bool expect_recast(Verifier *v, const Value *from, int from_kinds, const Value *to, TypeKind to_kind)
{
    Type type = from->type;
    type.kind = to_kind;
    return expect_kind(v, from, from_kinds, "the operand") && expect_type(v, to, type, "the result");
}

bool rule_ready(Verifier *v, const Op *op)
{
    return expect_on_device(v) && expect_recast(v, operand(op, 0), KIND(TILE), result(op, 0), TYPE_FUTURE);
}

bool rule_wait(Verifier *v, const Op *op)
{
    bool valid = expect_on_device(v) && expect_results(v, op->operand_count);
    for (int i = 0; valid && i < op->operand_count; i++) {
        TypeKind kind = operand(op, i)->type.kind == TYPE_TMEM ? TYPE_TMEM : TYPE_TILE;
        valid = expect_recast(v, operand(op, i), KIND(FUTURE) | KIND(TMEM), result(op, i), kind);
    }
    return valid;
}

static bool expect_inline_value(Verifier *v, const Value *tile, const Value *scalar, const char *what)
{
    Elem elem = tile->type.elem;
    if (!has_ptx_register(elem))
        return refuse(v, "it does not work on %s", elem_info[elem].name);
    return expect_scalar(v, scalar, elem, what);
}

bool rule_inline(Verifier *v, const Op *op)
{
    const Block *fallback = op->regions[0];
    if (op->operand_count < 1 || op->operand_count > MAX_INLINE_OPERANDS)
        return refuse(v, "it needs from 1 to %d operands", MAX_INLINE_OPERANDS);
    const char *fault = instruction_fault(v->arena, attr_string(op, ATTR_TEXT), op->operand_count);
    if (fault)
        return refuse(v, "its text is not one pure instruction: %s", fault);
    bool valid = expect_on_device(v) && expect_region(v, 0, op->operand_count, 1);
    for (int i = 0; valid && i < op->operand_count; i++)
        valid = expect_inline_value(v, operand(op, i), argument(fallback, i), "a region argument");
    return valid && expect_inline_value(v, result(op, 0), operand(fallback->last, 0), "the yielded value");
}
