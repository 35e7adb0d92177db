#include "ir/core/build.h"

#include <string.h>

Kernel *kernel_create(Arena *arena, const char *name, Span span)
{
    Kernel *kernel = NEW(arena, Kernel);
    *kernel = (Kernel){.arena = arena, .name = name, .span = span, .body = NEW(arena, Block)};
    return kernel;
}

Builder builder_before(Kernel *kernel, Op *op)
{
    return (Builder){kernel, op->block, op, op->span};
}

Builder builder_after(Kernel *kernel, Op *op)
{
    return (Builder){kernel, op->block, op->next, op->span};
}

Builder builder_at_start(Kernel *kernel, Block *block)
{
    return (Builder){kernel, block, block->first, block->owner ? block->owner->span : kernel->span};
}

Builder builder_at_end(Kernel *kernel, Block *block)
{
    Builder b = builder_at_start(kernel, block);
    b.before = NULL;
    return b;
}

static void link_op(Builder *b, Op *op)
{
    op->block = b->block;
    op->next = b->before;
    op->prev = b->before ? b->before->prev : b->block->last;
    *(op->prev ? &op->prev->next : &b->block->first) = op;
    *(op->next ? &op->next->prev : &b->block->last) = op;
}

static void unlink_op(Op *op)
{
    *(op->prev ? &op->prev->next : &op->block->first) = op->next;
    *(op->next ? &op->next->prev : &op->block->last) = op->prev;
}

void use_set(Use *use, Value *value)
{
    if (use->value) {
        *use->link = use->next;
        if (use->next)
            use->next->link = use->link;
    }
    use->value = value;
    if (value) {
        use->link = &value->uses;
        use->next = value->uses;
        if (use->next)
            use->next->link = &use->next;
        value->uses = use;
    }
}

void replace_uses(Value *old, Value *new)
{
    FOR_USES (use, old)
        use_set(use, new);
}

/* Room for operands comes in powers of two, so that adding them one by one takes linear time. */
static int operand_room(int count)
{
    int room = 1;
    while (room < count)
        room *= 2;
    return room;
}

static void append_operand(Op *op, Value *value)
{
    Use *use = &op->operands[op->operand_count++];
    use->user = op;
    use_set(use, value);
}

Op *build_op(Builder *b, OpKind kind, Value *const *operands, int count)
{
    Arena *arena = b->kernel->arena;
    Op *op = NEW(arena, Op);
    *op = (Op){.kind = kind, .id = b->kernel->ids++, .span = b->span};
    op->operands = NEW_ARRAY(arena, Use, operand_room(count));
    for (int i = 0; i < count; i++)
        append_operand(op, operands[i]);
    for (int i = 0; i < op_info[kind].regions; i++) {
        op->regions[i] = NEW(arena, Block);
        op->regions[i]->owner = op;
    }
    link_op(b, op);
    return op;
}

void op_add_operand(Kernel *kernel, Op *op, Value *value)
{
    int count = op->operand_count;
    if (count == operand_room(count)) {
        Use *old = op->operands;
        op->operands = NEW_ARRAY(kernel->arena, Use, 2 * count);
        op->operand_count = 0;
        for (int i = 0; i < count; i++) {
            append_operand(op, old[i].value);
            use_set(&old[i], NULL);
        }
    }
    append_operand(op, value);
}

void op_remove_operand(Op *op, int index)
{
    for (op->operand_count--; index < op->operand_count; index++)
        use_set(&op->operands[index], operand(op, index + 1));
    use_set(&op->operands[index], NULL);
}

static Value *add_value(Kernel *kernel, Values *list, Type type)
{
    Value *value = NEW(kernel->arena, Value);
    *value = (Value){.type = type, .index = list->count, .id = kernel->ids++};
    PUSH(kernel->arena, list, value);
    return value;
}

static void remove_value(Values *list, int index)
{
    for (list->count--; index < list->count; index++) {
        list->items[index] = list->items[index + 1];
        list->items[index]->index = index;
    }
}

Value *op_add_result(Kernel *kernel, Op *op, Type type)
{
    Value *value = add_value(kernel, &op->results, type);
    value->def = op;
    return value;
}

Value *block_add_argument(Kernel *kernel, Block *block, Type type)
{
    Value *value = add_value(kernel, &block->arguments, type);
    value->block = block;
    return value;
}

void op_remove_result(Op *op, int index)
{
    remove_value(&op->results, index);
}

void block_remove_argument(Block *block, int index)
{
    remove_value(&block->arguments, index);
}

void op_move(Builder *to, Op *op)
{
    if (to->before == op) {
        to->before = op->next;
        return;
    }
    unlink_op(op);
    link_op(to, op);
}

void move_body(Builder *to, Block *block)
{
    FOR_OPS (op, block) {
        if (op != block->last)
            op_move(to, op);
    }
}

static void drop_operands(Op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        use_set(&op->operands[i], NULL);
    for (int i = 0; i < op_info[op->kind].regions; i++) {
        FOR_OPS (inner, op->regions[i])
            drop_operands(inner);
    }
}

void op_erase(Op *op)
{
    drop_operands(op);
    unlink_op(op);
}

void op_replace(Op *op, Value *value)
{
    replace_uses(result(op, 0), value);
    op_erase(op);
}

Value *build_value(Builder *b, OpKind kind, Type type, Value *const *operands, int count)
{
    return op_add_result(b->kernel, build_op(b, kind, operands, count), type);
}

void close_regions(Kernel *kernel, Op *op)
{
    for (int i = 0; i < op_info[op->kind].regions; i++) {
        Builder b = builder_at_end(kernel, op->regions[i]);
        build_op(&b, OP_YIELD, NULL, 0);
    }
}

Value *build_const(Builder *b, Elem elem, uint64_t bits)
{
    Value *value = build_value(b, OP_CONST, type_scalar(elem), NULL, 0);
    attr_set(b->kernel, value->def, ATTR_BITS, (int64_t)bits);
    return value;
}

Value *build_i64(Builder *b, int64_t number)
{
    return build_const(b, ELEM_I64, (uint64_t)number);
}

Value *build_bool(Builder *b, bool truth)
{
    return build_const(b, ELEM_BOOL, truth);
}

static Value *build_elementwise(Builder *b, OpKind kind, Elem elem, Value *const *operands, int count)
{
    Type type = operands[0]->type;
    for (int i = 1; i < count && type.shape.rank == 0; i++)
        type = operands[i]->type;
    type.elem = elem;
    return build_value(b, kind, type, operands, count);
}

Value *build_unary(Builder *b, OpKind kind, Value *x)
{
    return build_elementwise(b, kind, x->type.elem, OPERANDS(x));
}

Value *build_binary(Builder *b, OpKind kind, Value *x, Value *y)
{
    return build_elementwise(b, kind, kind_compares(kind) ? ELEM_BOOL : x->type.elem, OPERANDS(x, y));
}

Value *build_bitcast(Builder *b, Value *x, Elem elem)
{
    return build_value(b, OP_BITCAST, type_tile(elem, x->type.shape), OPERANDS(x));
}

Value *build_select(Builder *b, Value *condition, Value *x, Value *y)
{
    return build_elementwise(b, OP_SELECT, x->type.elem, OPERANDS(condition, x, y));
}

Value *build_convert(Builder *b, Value *x, Elem elem)
{
    return x->type.elem == elem ? x : build_elementwise(b, OP_CONVERT, elem, OPERANDS(x));
}

Value *build_reshape(Builder *b, Value *x, Shape shape)
{
    if (shape_equal(x->type.shape, shape))
        return x;
    return build_value(b, OP_RESHAPE, type_tile(x->type.elem, shape), OPERANDS(x));
}

Value *build_broadcast(Builder *b, Value *x, Shape shape)
{
    Shape from = x->type.shape;
    if (from.rank > 0) {
        Shape padded = {.rank = shape.rank};
        for (int axis = 0, added = shape.rank - from.rank; axis < shape.rank; axis++)
            padded.dim[axis] = axis < added ? 1 : from.dim[axis - added];
        x = build_reshape(b, x, padded);
    }
    if (shape_equal(x->type.shape, shape))
        return x;
    return build_value(b, OP_BROADCAST, type_tile(x->type.elem, shape), OPERANDS(x));
}

Value *build_permute(Builder *b, Value *x, const int *axes)
{
    Shape shape = x->type.shape;
    bool moves = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dim[axis] = x->type.shape.dim[axes[axis]];
        moves |= axes[axis] != axis;
    }
    if (!moves)
        return x;
    Value *value = build_value(b, OP_PERMUTE, type_tile(x->type.elem, shape), OPERANDS(x));
    attr_set_list(b->kernel, value->def, ATTR_AXES, axes, shape.rank);
    return value;
}

Value *build_positions(Builder *b, Shape shape, int axis)
{
    Shape line = {.rank = shape.rank};
    for (int i = 0; i < shape.rank; i++)
        line.dim[i] = i == axis ? shape.dim[axis] : 1;
    Value *iota = build_value(b, OP_IOTA, type_tile(ELEM_I32, (Shape){1, {shape.dim[axis]}}), NULL, 0);
    return build_broadcast(b, build_reshape(b, iota, line), shape);
}

/* The link at which the attribute `key` stands, or would. */
static Attr **attr_link(Op *op, AttrKey key)
{
    Attr **link = &op->attrs;
    while (*link && (*link)->key < key)
        link = &(*link)->next;
    return link;
}

void attr_remove(Op *op, AttrKey key)
{
    Attr **link = attr_link(op, key);
    if (*link && (*link)->key == key)
        *link = (*link)->next;
}

static void attr_put(Kernel *kernel, Op *op, Attr attr)
{
    attr_remove(op, attr.key);
    Attr **link = attr_link(op, attr.key);
    attr.next = *link;
    *link = arena_copy(kernel->arena, &attr, sizeof attr);
}

void attr_set(Kernel *kernel, Op *op, AttrKey key, int64_t number)
{
    attr_put(kernel, op, (Attr){.key = key, .number = number});
}

void attr_set_list(Kernel *kernel, Op *op, AttrKey key, const int *items, int count)
{
    IntList list = {arena_copy(kernel->arena, items, (size_t)count * sizeof *items), count};
    attr_put(kernel, op, (Attr){.key = key, .list = list});
}

void attr_set_string(Kernel *kernel, Op *op, AttrKey key, const char *string)
{
    attr_put(kernel, op, (Attr){.key = key, .string = arena_string(kernel->arena, string, strlen(string))});
}

void attrs_copy(Kernel *kernel, Op *to, const Op *from)
{
    for (const Attr *attr = from->attrs; attr; attr = attr->next)
        attr_put(kernel, to, *attr);
}
