/* A load of every second, third or fourth element along the contiguous axis touches all the sectors that a load of
 * every element would, in many more instructions. So it loads them all, and picks its own out of the registers. The
 * loads of `x[2 * i]` and `x[2 * i + 1]` then become one. */
#include "passes/simplify/simplifier.h"

enum { LONGEST_STEP = 4, MOST_ELEMENTS = 16 * 1024 };

/* The remainder by `step` of the index's constant term. */
static int phase_of(const Simplifier *s, Value *index, int step)
{
    Index start = index_of(&(Frame){.facts = s->facts}, index, (Placement){0});
    FOR_TERMS (term, &start.polynomial) {
        if (!term->scalars[0])
            return (int)((term->coefficient % step + step) % step);
    }
    return 0;
}

bool deinterleave_load(Simplifier *s, Op *op)
{
    if (op->kind != OP_LOAD || !attr_has(op, ATTR_STEPS) || !is_repeatable(op))
        return false;
    Access access = access_of(op);
    Shape shape = access.shape;
    int axis = (int)attr_int(tensor_root(access.source), ATTR_CONTIGUOUS, -1);
    int step = axis < 0 ? 1 : access.step[axis];
    if (step == 1 || step > LONGEST_STEP || shape.rank == MAX_TILE_RANK ||
        shape_elements(shape) > MOST_ELEMENTS / step || !type_is_scalar(access.mask->type) ||
        !type_is_scalar(access.value->type))
        return false;

    Builder *b = &s->at;
    int phase = phase_of(s, access.index[axis], step), along = access.tile_axis[axis];
    access.index[axis] = build_binary(b, OP_SUB, access.index[axis], build_i64(b, phase));
    access.box[axis] *= step;
    access.step[axis] = 1;
    Value *all = result(rebuild_access(b, op, access), 0);

    Shape groups = shape_split(all->type.shape, along, step);
    Access pick = {build_reshape(b, all, groups), groups.rank, .mask = build_bool(b, true), .value = access.value};
    for (int i = 0; i < groups.rank; i++) {
        pick.index[i] = build_i64(b, i == along + 1 ? phase : 0);
        pick.box[i] = i == along + 1 ? BOX_POINT : groups.dim[i];
    }
    op_replace(op, result(build_access(b, OP_EXTRACT, pick), 0));
    return true;
}
