/* Lets a row of 16-bit floats wait for its reductions in half the registers, so that more blocks fit an SM.
 *
 * Its largest or least element is taken before it is widened, which gives the same value. And where a reduction waits
 * for other blocks, the row is widened a second time after it. */
#include "passes/plan/tiling.h"

static bool finds_extreme(const Op *reduce)
{
    const Block *region = reduce->regions[0];
    const Op *op = region->first;
    return reduce->operand_count == 1 && is_min_or_max(op) && op->next == region->last &&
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

static bool widens(const Op *op)
{
    Elem from = op && op->kind == OP_CONVERT ? operand(op, 0)->type.elem : ELEM_BOOL;
    return (from == ELEM_F16 || from == ELEM_BF16) && result(op, 0)->type.elem == ELEM_F32;
}

static void widen_again(PassContext *cx, Op *widening, Op *reduce)
{
    Op *first = first_user(result(widening, 0), reduce->block);
    if (!first || comes_before(reduce, first))
        return;
    Op *again = NULL;
    FOR_USES (use, result(widening, 0)) {
        if (!comes_before(reduce, op_ancestor_in(use->user, reduce->block)))
            continue;
        if (!again) {
            Builder b = builder_after(cx->kernel, reduce);
            again = op_clone(&b, widening, &(ValueMap){.arena = cx->scratch});
            attr_set(cx->kernel, again, ATTR_AGAIN, true);
        }
        use_set(use, result(again, 0));
    }
    if (again) {
        Builder b = builder_before(cx->kernel, first_user(result(again, 0), reduce->block));
        op_move(&b, again);
    }
}

void keep_rows_narrow(PassContext *cx)
{
    Ops reductions = collect_ops(cx->scratch, cx->kernel->body, OP_REDUCE);
    FOR_EACH (each, &reductions) {
        if (widens(operand(*each, 0)->def) && finds_extreme(*each))
            narrow(cx->kernel, *each, operand(*each, 0)->def);
    }
    FOR_EACH (each, &reductions) {
        if (!attr_has(op_enclosing(*each, OP_LAUNCH), ATTR_BLOCKS))
            continue;
        for (Op *op = (*each)->prev; op && op->kind != OP_REDUCE; op = op->prev) {
            if (widens(op) && !type_is_scalar(result(op, 0)->type))
                widen_again(cx, op, *each);
        }
    }
}
