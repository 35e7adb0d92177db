/* Takes the largest or least of 16-bit floats before they are widened, which gives the same value. A row then waits
 * for its maximum in half the registers, and more blocks fit an SM. */
#include "passes/tiling/tiling.h"

static bool finds_extreme(const Op *reduce)
{
    const Block *region = reduce->regions[0];
    const Op *op = region->first;
    return reduce->operand_count == 1 && (op->kind == OP_MAX || op->kind == OP_MIN) && op->next == region->last &&
           operand(region->last, 0) == result(op, 0);
}

static void narrow(Kernel *kernel, Op *reduce, Op *widening)
{
    Value *source = operand(widening, 0);
    Block *region = reduce->regions[0];
    Value *extreme = result(reduce, 0);
    Builder b = builder_after(kernel, reduce);
    Op *widened = build_op(&b, OP_CONVERT, NULL, 0);
    replace_uses(extreme, op_add_result(kernel, widened, extreme->type));
    op_add_operand(kernel, widened, extreme);
    use_set(&reduce->operands[0], source);
    extreme->type.elem = result(region->first, 0)->type.elem = source->type.elem;
    argument(region, 0)->type.elem = argument(region, 1)->type.elem = source->type.elem;

    Op *user = first_user(result(widening, 0), widening->block);
    if (user) {
        b = builder_before(kernel, user);
        op_move(&b, widening);
    }
}

void narrow_extremes(PassContext *cx)
{
    Ops reductions = collect_ops(cx->scratch, cx->kernel->body, OP_REDUCE);
    FOR_EACH (each, &reductions) {
        Op *widening = defined_by(operand(*each, 0), OP_CONVERT);
        Elem from = widening ? operand(widening, 0)->type.elem : ELEM_BOOL;
        if (widening && (from == ELEM_F16 || from == ELEM_BF16) && result(*each, 0)->type.elem == ELEM_F32 &&
            finds_extreme(*each))
            narrow(cx->kernel, *each, widening);
    }
}
