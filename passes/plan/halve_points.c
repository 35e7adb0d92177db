/* Turns each point of a grid into two, with half of its tiles each, when they are too large for one SM.
 *
 * A class of axes can be halved if nothing mixes its elements, as a reduction does, and if everything that is written
 * has it, so that the halves write apart. Both compute whatever lacks the class. */
#include "passes/analysis/aliasing.h"
#include "passes/analysis/axis_classes.h"
#include "passes/plan/tiling.h"

#include "ir/verify/verify.h"

/* By class: the bytes of products' tiles that have it. */
static const double *weigh_classes(Arena *arena, const AxisClasses *c, const Op *grid)
{
    double *weight = NEW_ARRAY(arena, double, c->count);
    FOR_NESTED_OPS (op, grid->regions[0]) {
        for (int i = 0; op->kind == OP_MMA && i < op->operand_count; i++) {
            Type type = operand(op, i)->type;
            for (int axis = 0; axis < type.shape.rank; axis++)
                weight[class_of(c, operand(op, i)->id, axis)] +=
                    type.shape.dim[axis] % 2 ? 0 : (double)shape_elements(type.shape) * elem_bytes(type.elem);
        }
    }
    return weight;
}

/* Whether an element that several iterations write is always in the same half. */
static bool keeps_to_its_half(const Facts *facts, const Op *write, int along)
{
    Access access = access_of(write);
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.tile_axis[axis] == along && access.box[axis] > 0 && !tensor_origin(access.source, axis))
            return facts_of(facts, access.index[axis]).multiple % (access.box[axis] * access.step[axis]) == 0;
    }
    return false;
}

/* A half may touch what it writes in no other way than through that very box. */
static bool writes_apart(const AxisClasses *c, int which, const Facts *facts, const Op *grid, const Op *write)
{
    int axis = axis_in(c, which, write->id, access_of(write).shape);
    bool apart =
        axis >= 0 && !is_ordered_atomic(write) && (!source_loop(write) || keeps_to_its_half(facts, write, axis));
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (op != write && accesses_same_tensor(op, write))
            apart &=
                is_same_box(op, write) && !source_loop(op) && axis_in(c, which, op->id, access_of(op).shape) == axis;
    }
    return apart;
}

static bool can_halve(const AxisClasses *c, int which, const Facts *facts, const Op *grid)
{
    bool can = !c->mixed[which] && !c->reduced[which];
    FOR_NESTED_OPS (op, grid->regions[0]) {
        can &= op->kind != OP_PRINT && !op_is(op, EXPLICIT) &&
               (!op_is(op, WRITES) || writes_apart(c, which, facts, grid, op));
        FOR_EACH (each, &op->results)
            can &= value_axis_in(c, which, *each) < MAX_RANK;
    }
    return can;
}

static void move_box(const AxisClasses *c, int which, Builder b, Op *op, Value *half)
{
    Access access = access_of(op);
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.box[axis] <= 1 || class_of(c, op->id, access.tile_axis[axis]) != which)
            continue;
        Value *length = build_i64(&b, (int64_t)access.box[axis] / 2 * access.step[axis]);
        use_set(&op->operands[1 + axis],
                build_binary(&b, OP_ADD, access.index[axis], build_binary(&b, OP_MUL, half, length)));
    }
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
static void halve(PassContext *cx, const AxisClasses *c, int which, Op *grid)
{
    Ops ops = {0};
    FOR_NESTED_OPS (op, grid->regions[0])
        PUSH(cx->scratch, &ops, op);
    Builder b = builder_before(cx->kernel, grid);
    for (int i = 0; i < 3; i++)
        op_add_operand(cx->kernel, grid, build_i64(&b, (int[]){0, 2, 1}[i]));
    Value *half = block_add_argument(cx->kernel, grid->regions[0], type_scalar(ELEM_I64));
    FOR_EACH (each, &ops) {
        if (op_is(*each, ACCESS) && op_is(*each, READS | WRITES))
            move_box(c, which, builder_before(cx->kernel, *each), *each, half);
    }
    resize_class(c, which, cx->kernel, ops, c->length[which] / 2);
    FOR_EACH (each, &ops) {
        if ((*each)->kind == OP_IOTA && class_of(c, result(*each, 0)->id, 0) == which)
            renumber(builder_after(cx->kernel, *each), result(*each, 0), half);
    }
}

bool halve_points(PassContext *cx, Op *grid)
{
    AxisClasses c = find_axis_classes(cx->scratch, cx->kernel, grid);
    const double *weight = weigh_classes(cx->scratch, &c, grid);
    const Facts *facts = facts_compute(cx->scratch, cx->kernel);
    int best = -1;
    for (int which = 0; which < c.count; which++) {
        if (weight[which] > (best < 0 ? 0 : weight[best]) && can_halve(&c, which, facts, grid))
            best = which;
    }
    if (best < 0 || grid->regions[0]->arguments.count == MAX_GRID_RANK)
        return false;
    halve(cx, &c, best, grid);
    return true;
}
