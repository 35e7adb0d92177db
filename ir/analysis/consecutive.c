#include "ir/analysis/consecutive.h"

#include "ir/support/integers.h"

enum { MAX_STEPS = 128 };

typedef struct RunFinder {
    const Frame *frame;
    int axis, steps;
} RunFinder;

static int find_consecutive(RunFinder *finder, const Value *tile, Placement placement, int limit);
static bool find_constant(RunFinder *finder, const Value *tile, Placement placement, int length);

static int multiple_in(const RunFinder *finder, const Value *value, int limit)
{
    return least((int)facts_of(finder->frame->facts, value).multiple, limit);
}

/* The runs of `counting` that `fixed` neither varies in nor starts within; 0 if there are none. */
static int run_beside(RunFinder *finder, const Value *counting, const Value *fixed, Placement placement, int limit)
{
    int run = find_consecutive(finder, counting, placement, limit);
    return run && find_constant(finder, fixed, placement, limit) ? multiple_in(finder, fixed, run) : 0;
}

static int find_consecutive(RunFinder *finder, const Value *tile, Placement placement, int limit)
{
    const Op *op = tile->def;
    if (!op || type_is_scalar(tile->type) || tile->type.kind != TYPE_TILE || !placement.steps[finder->axis] ||
        !elem_is(tile->type.elem, CLASS_INTEGER) || ++finder->steps > MAX_STEPS)
        return 0;
    switch (op->kind) {
    case OP_IOTA:
        for (int axis = 0; axis < finder->frame->shape.rank; axis++)
            limit = axis == finder->axis ? limit : power_of_two_in(placement.steps[axis], limit);
        return placement.steps[finder->axis] == 1 ? limit : 0;
    case OP_ADD: {
        int run = run_beside(finder, operand(op, 0), operand(op, 1), placement, limit);
        return run ? run : run_beside(finder, operand(op, 1), operand(op, 0), placement, limit);
    }
    case OP_SUB: return run_beside(finder, operand(op, 0), operand(op, 1), placement, limit);
    case OP_MOD:
        return facts_of(finder->frame->facts, operand(op, 1)).min > 0
                   ? run_beside(finder, operand(op, 0), operand(op, 1), placement, limit)
                   : 0;
    default: break;
    }
    bool passes_on = op->kind == OP_CONVERT || (op_is(op, REARRANGES) && place_operand(finder->frame, op, &placement));
    return passes_on ? find_consecutive(finder, operand(op, 0), placement, limit) : 0;
}

static bool find_constant(RunFinder *finder, const Value *tile, Placement placement, int length)
{
    const Op *op = tile->def;
    if (length == 1 || type_is_scalar(tile->type) || !placement.steps[finder->axis])
        return true;
    if (!op || tile->type.kind != TYPE_TILE || ++finder->steps > MAX_STEPS)
        return false;
    if (op_is(op, REARRANGES))
        return place_operand(finder->frame, op, &placement) && find_constant(finder, operand(op, 0), placement, length);
    if (op->kind == OP_LT || op->kind == OP_LE) {
        int counts = op->kind == OP_LE;
        if (run_beside(finder, operand(op, counts), operand(op, !counts), placement, length) == length)
            return true;
    }
    bool constant = op_is(op, ELEMENTWISE) && op->kind != OP_INLINE;
    for (int i = 0; i < op->operand_count && constant; i++)
        constant = find_constant(finder, operand(op, i), placement, length);
    return constant;
}

int consecutive_run(const Frame *frame, const Value *tile, Placement placement, int axis, int limit)
{
    limit = power_of_two_in(frame->shape.dim[axis], limit);
    return find_consecutive(&(RunFinder){frame, axis, 0}, tile, placement, limit);
}

bool is_constant_in_runs(const Frame *frame, const Value *tile, Placement placement, int axis, int length)
{
    return find_constant(&(RunFinder){frame, axis, 0}, tile, placement, length);
}
