#include "passes/analysis/axis_classes.h"

#include "passes/pass.h"

int class_of(const AxisClasses *c, int id, int axis)
{
    int root = id * MAX_RANK + axis;
    while (c->parent[root])
        root = c->parent[root] - 1;
    return root;
}

static void unite(const AxisClasses *c, int id, int axis, int other, int other_axis)
{
    int a = class_of(c, id, axis), b = class_of(c, other, other_axis);
    if (a != b)
        c->parent[most(a, b)] = least(a, b) + 1;
}

static void mix(const AxisClasses *c, const Value *value, int axis)
{
    if (axis < value->type.shape.rank && value->type.shape.dim[axis] > 1)
        c->mixed[value->id * MAX_RANK + axis] = true;
}

/* With the axes of a tile from `first` on, but for those along which `value` is broadcast. */
static void unite_tile(const AxisClasses *c, const Value *value, int id, int first)
{
    for (int axis = 0; value && value->type.kind == TYPE_TILE && axis < value->type.shape.rank; axis++) {
        if (value->type.shape.dim[axis] > 1)
            unite(c, value->id, axis, id, first + axis);
    }
}

static void mix_all(const AxisClasses *c, const Op *op)
{
    for (int axis = 0; axis < MAX_RANK; axis++) {
        for (int i = 0; i < op->operand_count; i++)
            mix(c, operand(op, i), axis);
        FOR_EACH (each, &op->results)
            mix(c, *each, axis);
    }
}

/* An axis survives if it has the same length, and as many elements lie ahead of it. */
static void relate_reshape(const AxisClasses *c, const Value *from, const Value *to)
{
    for (int axis = 0, ahead = 1; axis < from->type.shape.rank; ahead *= from->type.shape.dim[axis++]) {
        int twin = -1;
        for (int other = 0, before = 1; other < to->type.shape.rank; before *= to->type.shape.dim[other++])
            twin = before == ahead && to->type.shape.dim[other] == from->type.shape.dim[axis] ? other : twin;
        if (twin < 0)
            mix(c, from, axis);
        else
            unite(c, from->id, axis, to->id, twin);
    }
}

static void relate_product(const AxisClasses *c, const Op *op)
{
    const Value *sum = result(op, 0);
    int columns = sum->type.shape.rank - 1;
    for (int side = 0; side < 2; side++) {
        for (int axis = 0; axis <= columns; axis++) {
            if (axis == columns - side)
                mix(c, operand(op, side), axis);
            else
                unite(c, operand(op, side)->id, axis, sum->id, axis);
        }
    }
    unite_tile(c, operand(op, 2), sum->id, 0);
}

static void relate_access(const AxisClasses *c, const Op *op)
{
    Access access = access_of(op);
    for (int axis = 0; axis < access.rank; axis++)
        unite_tile(c, access.index[axis], op->id, access.gather_axis);
    const Value *tiles[] = {access.mask, access.value, access.expected, op->results.count ? result(op, 0) : NULL};
    for (int i = 0; i < LENGTH(tiles); i++)
        unite_tile(c, tiles[i], op->id, 0);
}

static void relate_control(const AxisClasses *c, const Op *op)
{
    for (int i = 0; i < op->results.count; i++) {
        for (int region = 0; region < op_info[op->kind].regions; region++) {
            const Op *yield = op->regions[region]->last;
            unite_tile(c, operand(yield, yield->operand_count - op->results.count + i), result(op, i)->id, 0);
        }
        if (op_is(op, LOOP)) {
            unite_tile(c, loop_carried(op, i).initial->value, result(op, i)->id, 0);
            unite_tile(c, loop_carried(op, i).inside, result(op, i)->id, 0);
        }
    }
}

/* For an operation whose tiles all line up. */
static void relate_alike(const AxisClasses *c, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        unite_tile(c, operand(op, i), result(op, 0)->id, 0);
    FOR_EACH (each, &op->results)
        unite_tile(c, *each, result(op, 0)->id, 0);
}

static void relate(const AxisClasses *c, const Op *op)
{
    if (op_is(op, ELEMENTWISE) || op->kind == OP_BROADCAST) {
        relate_alike(c, op);
    } else if (op->kind == OP_REDUCE || op->kind == OP_SCAN || op->kind == OP_CONCAT) {
        relate_alike(c, op);
        (op->kind == OP_REDUCE ? c->reduced : c->mixed)[result(op, 0)->id * MAX_RANK + attr_int(op, ATTR_AXIS, 0)] =
            true;
    } else if (op->kind == OP_RESHAPE) {
        relate_reshape(c, operand(op, 0), result(op, 0));
        relate_reshape(c, result(op, 0), operand(op, 0));
    } else if (op->kind == OP_PERMUTE) {
        for (int axis = 0; axis < attr_list(op, ATTR_AXES).count; axis++)
            unite(c, result(op, 0)->id, axis, operand(op, 0)->id, attr_list(op, ATTR_AXES).items[axis]);
    } else if (op->kind == OP_MMA && op->operand_count == 3) {
        relate_product(c, op);
    } else if (op_is(op, ACCESS) && op_is(op, READS | WRITES)) {
        relate_access(c, op);
    } else if (op_is(op, CONTROL)) {
        relate_control(c, op);
    } else if (op->kind != OP_IOTA && op->kind != OP_YIELD) {
        mix_all(c, op);
    }
}

static void measure_tile(const AxisClasses *c, int id, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        int which = class_of(c, id, axis), length = shape.dim[axis];
        c->mixed[which] |= length > 1 && c->length[which] > 1 && length != c->length[which];
        c->length[which] = most(c->length[which], length);
    }
}

static void measure(const AxisClasses *c, const Op *op)
{
    if (op_is(op, ACCESS))
        measure_tile(c, op->id, access_of(op).shape);
    FOR_EACH (each, &op->results)
        measure_tile(c, (*each)->id, (*each)->type.shape);
}

/* One `iota` may number both rows and columns, so each user gets its own. */
static void unshare_positions(Kernel *kernel, Arena *scratch, Block *block)
{
    FOR_OPS_REVERSE (op, block) {
        for (int i = 0; i < op_info[op->kind].regions; i++)
            unshare_positions(kernel, scratch, op->regions[i]);
        while (op->results.count == 1 && result(op, 0)->uses && !has_one_use(result(op, 0)) &&
               is_made_of_positions(result(op, 0))) {
            Builder b = builder_after(kernel, op);
            use_set(result(op, 0)->uses, result(op_clone(&b, op, &(ValueMap){.arena = scratch}), 0));
        }
    }
}

AxisClasses find_axis_classes(Arena *arena, Kernel *kernel, Op *grid)
{
    unshare_positions(kernel, arena, grid->regions[0]);
    int count = kernel->ids * MAX_RANK;
    AxisClasses c = {NEW_ARRAY(arena, int, count), NEW_ARRAY(arena, int, count), NEW_ARRAY(arena, bool, count),
                     NEW_ARRAY(arena, bool, count), count};
    FOR_NESTED_OPS (op, grid->regions[0])
        relate(&c, op);
    FOR_NESTED_OPS (op, grid->regions[0])
        measure(&c, op);
    for (int axis = 0; axis < count; axis++) {
        c.reduced[class_of(&c, 0, axis)] |= c.reduced[axis];
        c.mixed[class_of(&c, 0, axis)] |= c.mixed[axis];
    }
    return c;
}

int axis_in(const AxisClasses *c, int which, int id, Shape shape)
{
    int found = -1;
    for (int axis = 0; axis < shape.rank; axis++)
        found = shape.dim[axis] == 1 || class_of(c, id, axis) != which ? found : found < 0 ? axis : MAX_RANK;
    return found;
}

int value_axis_in(const AxisClasses *c, int which, const Value *value)
{
    return value->type.kind == TYPE_TILE ? axis_in(c, which, value->id, value->type.shape) : -1;
}

static void resize_tiles(const AxisClasses *c, int which, const Values *values, int length)
{
    FOR_EACH (each, values) {
        int axis = value_axis_in(c, which, *each);
        if (axis >= 0)
            (*each)->type.shape.dim[axis] = length;
    }
}

static void resize_box(const AxisClasses *c, int which, Kernel *kernel, Op *op, int length)
{
    Access access = access_of(op);
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.box[axis] > 1 && class_of(c, op->id, access.tile_axis[axis]) == which) {
            access.box[axis] = length;
            attr_set_list(kernel, op, ATTR_BOX, access.box, access.rank);
        }
    }
}

void resize_class(const AxisClasses *c, int which, Kernel *kernel, Ops ops, int length)
{
    FOR_EACH (each, &ops) {
        Op *op = *each;
        if (op_is(op, ACCESS) && op_is(op, READS | WRITES))
            resize_box(c, which, kernel, op, length);
        resize_tiles(c, which, &op->results, length);
        if (op_is(op, LOOP))
            resize_tiles(c, which, &op->regions[0]->arguments, length);
    }
}
