/* Turns each point of a grid into two, with half of its tiles each, when they are too large for one SM.
 *
 * Axes of tiles that run together form a class: the rows of a product's result are those of its left operand, of the
 * loop's sum, and of the box that is stored. A class can be halved if nothing mixes its elements, as a reduction does,
 * and if everything that is written has it, so that the halves write apart. Both compute whatever lacks the class. */
#include "passes/analysis/aliasing.h"
#include "passes/plan/tiling.h"

#include "ir/core/mma_operands.h"
#include "ir/verify/verify.h"

/* An axis is numbered by its place in a tile and the id of that value, or of an access for the tile that it moves. */
typedef struct Classes {
    int *parent;    /* a union-find forest, in which a root has 0 */
    bool *mixed;    /* by axis at first, and by class in the end */
    double *weight; /* by class: the bytes of products' tiles that have it */
    int count;
    const Facts *facts;
} Classes;

static int class_of(const Classes *c, int id, int axis)
{
    int root = id * MAX_RANK + axis;
    while (c->parent[root])
        root = c->parent[root] - 1;
    return root;
}

static void unite(const Classes *c, int id, int axis, int other, int other_axis)
{
    int a = class_of(c, id, axis), b = class_of(c, other, other_axis);
    if (a != b)
        c->parent[most(a, b)] = least(a, b) + 1;
}

static void mix(const Classes *c, const Value *value, int axis)
{
    c->mixed[value->id * MAX_RANK + axis] = true;
}

/* With the axes of a tile from `first` on, but for those along which `value` is broadcast. */
static void unite_tile(const Classes *c, const Value *value, int id, int first)
{
    for (int axis = 0; value && value->type.kind == TYPE_TILE && axis < value->type.shape.rank; axis++) {
        if (value->type.shape.dim[axis] > 1)
            unite(c, value->id, axis, id, first + axis);
    }
}

static void mix_all(const Classes *c, const Op *op)
{
    for (int axis = 0; axis < MAX_RANK; axis++) {
        for (int i = 0; i < op->operand_count; i++)
            mix(c, operand(op, i), axis);
        FOR_EACH (each, &op->results)
            mix(c, *each, axis);
    }
}

/* An axis survives if it has the same length, and as many elements lie ahead of it. */
static void relate_reshape(const Classes *c, const Value *from, const Value *to)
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

static void relate_product(const Classes *c, const Op *op)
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

static void relate_access(const Classes *c, const Op *op)
{
    Access access = access_of(op);
    for (int axis = 0; axis < access.rank; axis++)
        unite_tile(c, access.index[axis], op->id, access.gather_axis);
    const Value *tiles[] = {access.mask, access.value, access.expected, op->results.count ? result(op, 0) : NULL};
    for (int i = 0; i < LENGTH(tiles); i++)
        unite_tile(c, tiles[i], op->id, 0);
}

static void relate_control(const Classes *c, const Op *op)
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

/* For an operation whose tiles all line up. It mixes the elements along `along`, unless that is negative. */
static void relate_alike(const Classes *c, const Op *op, int along)
{
    for (int i = 0; i < op->operand_count; i++)
        unite_tile(c, operand(op, i), result(op, 0)->id, 0);
    FOR_EACH (each, &op->results)
        unite_tile(c, *each, result(op, 0)->id, 0);
    if (along >= 0)
        mix(c, result(op, 0), along);
}

static void relate(const Classes *c, const Op *op)
{
    if (op_is(op, ELEMENTWISE) || op->kind == OP_BROADCAST) {
        relate_alike(c, op, -1);
    } else if (op->kind == OP_REDUCE || op->kind == OP_SCAN || op->kind == OP_CONCAT) {
        relate_alike(c, op, (int)attr_int(op, ATTR_AXIS, 0));
    } else if (op->kind == OP_RESHAPE) {
        relate_reshape(c, operand(op, 0), result(op, 0));
        relate_reshape(c, result(op, 0), operand(op, 0));
    } else if (op->kind == OP_PERMUTE) {
        for (int axis = 0; axis < attr_list(op, ATTR_AXES).count; axis++)
            unite(c, result(op, 0)->id, axis, operand(op, 0)->id, attr_list(op, ATTR_AXES).items[axis]);
    } else if (op->kind == OP_MMA && !is_block_scaled(op)) {
        relate_product(c, op);
    } else if (op_is(op, ACCESS) && op_is(op, READS | WRITES)) {
        relate_access(c, op);
    } else if (op_is(op, CONTROL)) {
        relate_control(c, op);
    } else if (op->kind != OP_IOTA && op->kind != OP_YIELD) {
        mix_all(c, op);
    }
}

static Classes find_classes(PassContext *cx, const Op *grid)
{
    int count = cx->kernel->ids * MAX_RANK;
    Classes c = {NEW_ARRAY(cx->scratch, int, count), NEW_ARRAY(cx->scratch, bool, count),
                 NEW_ARRAY(cx->scratch, double, count), count, facts_compute(cx->scratch, cx->kernel)};
    FOR_NESTED_OPS (op, grid->regions[0])
        relate(&c, op);
    for (int axis = 0; axis < count; axis++)
        c.mixed[class_of(&c, 0, axis)] |= c.mixed[axis];
    FOR_NESTED_OPS (op, grid->regions[0]) {
        for (int i = 0; op->kind == OP_MMA && i < op->operand_count; i++) {
            Type type = operand(op, i)->type;
            for (int axis = 0; axis < type.shape.rank; axis++)
                c.weight[class_of(&c, operand(op, i)->id, axis)] +=
                    type.shape.dim[axis] % 2 ? 0 : (double)shape_elements(type.shape) * elem_bytes(type.elem);
        }
    }
    return c;
}

/* The axis of a tile that is in the class; -1 if none is, and MAX_RANK if several are. */
static int axis_in(const Classes *c, int which, int id, Shape shape)
{
    int found = -1;
    for (int axis = 0; axis < shape.rank; axis++)
        found = class_of(c, id, axis) != which ? found : found < 0 ? axis : MAX_RANK;
    return found;
}

/* Whether an element that several iterations write is always in the same half. */
static bool keeps_to_its_half(const Classes *c, const Op *write, int along)
{
    Access access = access_of(write);
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.tile_axis[axis] == along && access.box[axis] > 0 && !tensor_origin(access.source, axis))
            return facts_of(c->facts, access.index[axis]).multiple % (access.box[axis] * access.step[axis]) == 0;
    }
    return false;
}

/* A half may touch what it writes in no other way than through that very box. */
static bool writes_apart(const Classes *c, int which, const Op *grid, const Op *write)
{
    int axis = axis_in(c, which, write->id, access_of(write).shape);
    bool apart = axis >= 0 && !is_ordered_atomic(write) && (!source_loop(write) || keeps_to_its_half(c, write, axis));
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (op != write && accesses_same_tensor(op, write))
            apart &=
                is_same_box(op, write) && !source_loop(op) && axis_in(c, which, op->id, access_of(op).shape) == axis;
    }
    return apart;
}

static bool can_halve(const Classes *c, int which, const Op *grid)
{
    bool can = !c->mixed[which];
    FOR_NESTED_OPS (op, grid->regions[0]) {
        can &= op->kind != OP_PRINT && !op_is(op, EXPLICIT) && (!op_is(op, WRITES) || writes_apart(c, which, grid, op));
        FOR_EACH (each, &op->results)
            can &= (*each)->type.kind != TYPE_TILE || axis_in(c, which, (*each)->id, (*each)->type.shape) < MAX_RANK;
    }
    return can;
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

static void halve_types(const Classes *c, int which, const Values *values)
{
    FOR_EACH (each, values) {
        int axis = (*each)->type.kind == TYPE_TILE ? axis_in(c, which, (*each)->id, (*each)->type.shape) : -1;
        if (axis >= 0)
            (*each)->type.shape.dim[axis] /= 2;
    }
}

static void halve_box(const Classes *c, int which, Builder b, Op *op, Access access, Value *half)
{
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.box[axis] <= 0 || class_of(c, op->id, access.tile_axis[axis]) != which)
            continue;
        access.box[axis] /= 2;
        Value *skipped = build_binary(&b, OP_MUL, half, build_i64(&b, (int64_t)access.box[axis] * access.step[axis]));
        use_set(&op->operands[1 + axis], build_binary(&b, OP_ADD, access.index[axis], skipped));
    }
    attr_set_list(b.kernel, op, ATTR_BOX, access.box, access.rank);
}

static void renumber(Builder b, Value *positions, Value *half)
{
    Value *length = build_const(&b, ELEM_I32, (uint64_t)positions->type.shape.dim[0]);
    Value *first = build_binary(&b, OP_MUL, build_convert(&b, half, ELEM_I32), length);
    Value *moved = build_binary(&b, OP_ADD, positions, first);
    replace_uses(positions, moved);
    use_set(&moved->def->operands[0], positions);
}

/* The halves are neighbours, on a new last axis, so that they find what they share in L2. */
static void halve(PassContext *cx, const Classes *c, int which, Op *grid)
{
    Ops ops = {0};
    FOR_NESTED_OPS (op, grid->regions[0])
        PUSH(cx->scratch, &ops, op);
    Builder b = builder_before(cx->kernel, grid);
    for (int i = 0; i < 3; i++)
        op_add_operand(cx->kernel, grid, build_i64(&b, (int[]){0, 2, 1}[i]));
    Value *half = block_add_argument(cx->kernel, grid->regions[0], type_scalar(ELEM_I64));
    FOR_EACH (each, &ops) {
        Op *op = *each;
        if (op_is(op, ACCESS) && op_is(op, READS | WRITES))
            halve_box(c, which, builder_before(cx->kernel, op), op, access_of(op), half);
        halve_types(c, which, &op->results);
        if (op_is(op, LOOP))
            halve_types(c, which, &op->regions[0]->arguments);
    }
    FOR_EACH (each, &ops) {
        if ((*each)->kind == OP_IOTA && class_of(c, result(*each, 0)->id, 0) == which)
            renumber(builder_after(cx->kernel, *each), result(*each, 0), half);
    }
}

bool halve_points(PassContext *cx, Op *grid)
{
    unshare_positions(cx->kernel, cx->scratch, grid->regions[0]);
    Classes c = find_classes(cx, grid);
    int best = -1;
    for (int which = 0; which < c.count; which++) {
        if (c.weight[which] > (best < 0 ? 0 : c.weight[best]) && can_halve(&c, which, grid))
            best = which;
    }
    if (best < 0 || grid->regions[0]->arguments.count == MAX_GRID_RANK)
        return false;
    halve(cx, &c, best, grid);
    return true;
}
