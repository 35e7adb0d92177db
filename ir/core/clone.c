#include "ir/core/build.h"

void value_map_set(ValueMap *map, const Value *from, Value *to)
{
    if (from->id >= map->capacity) {
        int capacity = 2 * from->id + 16;
        Value **larger = NEW_ARRAY(map->arena, Value *, capacity);
        for (int i = 0; i < map->capacity; i++)
            larger[i] = map->to[i];
        *map = (ValueMap){map->arena, larger, capacity};
    }
    map->to[from->id] = to;
}

Value *value_map_find(const ValueMap *map, const Value *from)
{
    return from->id < map->capacity ? map->to[from->id] : NULL;
}

Value *value_map_apply(const ValueMap *map, Value *from)
{
    Value *to = value_map_find(map, from);
    return to ? to : from;
}

static void clone_block(Kernel *kernel, Block *to, const Block *from, ValueMap *map)
{
    FOR_EACH (each, &from->arguments)
        value_map_set(map, *each, block_add_argument(kernel, to, (*each)->type));
    Builder b = builder_at_end(kernel, to);
    FOR_OPS (op, from)
        op_clone(&b, op, map);
}

Op *op_clone(Builder *b, const Op *op, ValueMap *map)
{
    Op *copy = build_op(b, op->kind, NULL, 0);
    copy->span = op->span;
    copy->remarks = op->remarks;
    attrs_copy(b->kernel, copy, op);
    for (int i = 0; i < op->operand_count; i++)
        op_add_operand(b->kernel, copy, value_map_apply(map, operand(op, i)));
    for (int i = 0; i < op_info[op->kind].regions; i++)
        clone_block(b->kernel, copy->regions[i], op->regions[i], map);
    FOR_EACH (each, &op->results)
        value_map_set(map, *each, op_add_result(b->kernel, copy, (*each)->type));
    return copy;
}

Kernel *kernel_clone(Arena *arena, const Kernel *kernel)
{
    Kernel *copy = kernel_create(arena, kernel->name, kernel->span);
    ValueMap map = {.arena = arena};
    clone_block(copy, copy->body, kernel->body, &map);
    return copy;
}
