#include "ir/target/tensor_memory.h"

#include "ir/core/explicit.h"
#include "ir/support/integers.h"

bool moves_tmem(const Op *op)
{
    return (op->kind == OP_READ || op->kind == OP_WRITE) && in_tmem(operand(op, 0));
}

Op *tmem_origin(const Value *tile)
{
    for (;;) {
        Op *op = tile->def ? tile->def : tile->block->owner;
        if (op_is(op, LOOP))
            tile = loop_carried(op, tile->index - (!tile->def && op->kind == OP_FOR)).initial->value;
        else if (op->kind == OP_IF)
            tile = operand(op->regions[0]->last, tile->index);
        else if (op->kind == OP_WAIT || op_is(op, MULTIPLIES))
            tile = operand(op, op->kind == OP_WAIT ? tile->index : 2);
        else
            return op;
    }
}

Op *tmem_home(const Value *tile)
{
    Op *origin = tmem_origin(tile);
    return origin->kind == OP_SLOT ? operand(origin, 0)->def : origin;
}

int tmem_width(Type tile, IntList split)
{
    return round_up(tile.shape.dim[1] * elem_bytes(tile.elem), FRAGMENT_K_BYTES * split.items[1]) / 4;
}

int tmem_columns(Type tile, IntList split)
{
    int runs = divide_up(padded_accumulator(tile.shape, split).dim[0], TCGEN05_M);
    return round_up(runs * tmem_width(tile, split), TMEM_GRAIN);
}

int tmem_scales_width(const Op *buffer)
{
    Shape padded = padded_accumulator(result(buffer, 0)->type.shape, attr_list(buffer, ATTR_SPLIT));
    return round_up(padded.dim[attr_int(buffer, ATTR_AXIS, 0)], TCGEN05_M) / WARP_LANES;
}

int tmem_slot_columns(const Op *home)
{
    Type tile = result(home, 0)->type;
    if (!attr_has(home, ATTR_AXIS))
        return tmem_columns(tile, attr_list(home, ATTR_SPLIT));
    return divide_up(tile.shape.dim[1 - attr_int(home, ATTR_AXIS, 0)], SCALES_PER_CELL) * tmem_scales_width(home);
}

Space tmem_space(const Op *op)
{
    if ((op->kind != OP_BUFFER && op->kind != OP_RING) || !in_tmem(result(op, 0)))
        return (Space){0};
    int slots = op->kind == OP_RING ? stages_of(operand(op, 0)->def) : 1 + attr_has(op, ATTR_ALTERNATES);
    return (Space){slots * tmem_slot_columns(op), TMEM_GRAIN, op->kind == OP_RING || attr_has(op, ATTR_ALTERNATES)};
}

int retirement_barriers_offset(const Op *actor)
{
    int offset = MBARRIER_BYTES;
    for (const Op *op = actor->prev; op && op->kind == OP_ROLE; op = op->prev)
        offset += RETIREMENT_BARRIERS * MBARRIER_BYTES;
    return offset;
}

int tmem_control_bytes(const Op *launch)
{
    const Op *last = first_role(launch) ? launch->regions[0]->last->prev : launch;
    return retirement_barriers_offset(last) + RETIREMENT_BARRIERS * MBARRIER_BYTES;
}

bool channel_carries_sums(const Op *channel)
{
    return channel_ring(channel, 0) && in_tmem(result(channel_ring(channel, 0), 0));
}

bool is_issuer(const Op *role)
{
    return attr_has(role, ATTR_ONE_THREAD) && op_contains(role, MULTIPLIES);
}

bool starts_in_step(const Op *op)
{
    return op_is(op, MULTIPLIES) && unit_of(op) == UNIT_TCGEN05 && !attr_has(actor_of(op), ATTR_ONE_THREAD);
}
