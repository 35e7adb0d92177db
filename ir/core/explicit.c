#include "ir/core/explicit.h"

#include "ir/support/integers.h"

bool op_declares(const Op *op)
{
    return op->kind == OP_CHANNEL || op->kind == OP_RING || op->kind == OP_SIGNAL || op->kind == OP_ARRAY;
}

bool op_coordinates(const Op *op)
{
    return op->kind == OP_ACQUIRE || op->kind == OP_COMMIT || op->kind == OP_RECEIVE || op->kind == OP_RELEASE ||
           op->kind == OP_SEND || op->kind == OP_TAKE || op->kind == OP_ARRIVE || op->kind == OP_AWAIT ||
           op->kind == OP_CLUSTER_SYNC;
}

const char *object_string(Arena *arena, const Op *object)
{
    const char *noun = object->kind == OP_CHANNEL ? "channel" : object->kind == OP_SIGNAL ? "barrier" : "buffer";
    if (!attr_has(object, ATTR_NAME))
        return arena_format(arena, "the %s of line %u", noun, object->span.line);
    return arena_format(arena, "the %s '%s'", noun, attr_string(object, ATTR_NAME));
}

const char *actor_string(Arena *arena, const Op *actor)
{
    if (actor->kind != OP_ROLE)
        return "the point";
    if (!attr_has(actor, ATTR_NAME))
        return arena_format(arena, "the role of line %u", actor->span.line);
    return arena_format(arena, "role '%s'", attr_string(actor, ATTR_NAME));
}

Op *first_role(const Op *grid)
{
    FOR_OPS (op, grid->regions[0]) {
        if (op->kind == OP_ROLE)
            return op;
    }
    return NULL;
}

bool has_several_roles(const Op *launch)
{
    const Op *first = first_role(launch);
    return first && first->next->kind == OP_ROLE;
}

Op *actor_of(const Op *op)
{
    Op *actor = op_parent(op);
    while (actor->kind != OP_ROLE && actor->kind != OP_GRID && op_parent(actor))
        actor = op_parent(actor);
    return actor;
}

bool actor_does(const Op *actor, OpKind kind, const Value *subject)
{
    FOR_NESTED_OPS (op, actor->regions[0]) {
        if (op->kind == kind && (!subject || operand(op, 0) == subject) && actor_of(op) == actor)
            return true;
    }
    return false;
}

Op *channel_ring(const Op *channel, int index)
{
    for (Op *op = channel->next; op && op->kind == OP_RING; op = op->next) {
        if (index-- == 0)
            return op;
    }
    return NULL;
}

Op *shared_object(const Value *value)
{
    return defined_by(value, OP_PEER) ? operand(value->def, 0)->def : value->def;
}

Op *array_root(const Op *array)
{
    return array->operand_count ? operand(array, 0)->def : (Op *)array;
}

int cluster_length(const Op *grid, int axis)
{
    IntList cluster = attr_list(grid, ATTR_CLUSTER);
    return axis < cluster.count ? cluster.items[axis] : 1;
}

int cluster_points(const Op *grid)
{
    IntList cluster = attr_list(grid, ATTR_CLUSTER);
    int points = 1;
    for (int axis = 0; axis < cluster.count; axis++)
        points = least(points * cluster.items[axis], MAX_CLUSTER_BLOCKS + 1);
    return points;
}

Op *cluster_observer(const Op *grid)
{
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (op->kind == OP_CLUSTER_RANK || op->kind == OP_PEER || op->kind == OP_CLUSTER_SYNC ||
            (op->kind == OP_SEND && attr_has(op, ATTR_MULTICAST)))
            return op;
    }
    return NULL;
}
