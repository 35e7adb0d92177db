/* Finds loops that cannot run twice, such as the one over a partial last tile or a causal mask's diagonal. Pipelining
 * one would only double its code. */
#include "passes/schedule/schedule.h"

#include "ir/analysis/indices.h"

typedef struct Quotient {
    Value *dividend;
    int64_t divisor;
} Quotient;

static Value *before_widening(Value *value)
{
    return value->def && op_widens(value->def) && operand(value->def, 0)->type.elem == ELEM_I32 ? operand(value->def, 0)
                                                                                                : value;
}

/* By a constant, rounded down or, with `up`, either way. Anything else is itself over 1. */
static Quotient quotient_of(Value *value, bool up)
{
    const Op *op = (value = before_widening(value))->def;
    uint64_t bits = 0;
    if (!op || op->operand_count != 2 || !constant_bits(operand(op, 1), &bits) || bits == 0 || bits > INT32_MAX)
        return (Quotient){value, 1};
    if (op->kind == OP_SHR && bits < 31)
        return (Quotient){operand(op, 0), INT64_C(1) << bits};
    bool divides = op->kind == OP_DIV || (up && op->kind == OP_CDIV);
    return divides ? (Quotient){operand(op, 0), (int64_t)bits} : (Quotient){value, 1};
}

static bool exceeds_by_at_most(const Frame *frame, Value *x, const Polynomial *y, int64_t gap)
{
    for (int i = 0; defined_by(x, OP_MIN) && i < 2; i++) {
        if (exceeds_by_at_most(frame, operand(x->def, i), y, gap))
            return true;
    }
    Polynomial difference = exactly(frame, x);
    polynomial_add(&difference, y, -1);
    return polynomial_range(frame, &difference).max <= gap;
}

/* From b / k to cdiv(a, k) is one step at most if a passes b by no more than what divides both b and k. */
bool runs_at_most_once(const Facts *facts, const Op *loop)
{
    if (loop->kind != OP_FOR || facts_of(facts, operand(loop, 2)).min < 1)
        return false;
    Frame frame = {.facts = facts};
    Quotient low = quotient_of(operand(loop, 0), false), high = quotient_of(operand(loop, 1), true);
    if (low.divisor != high.divisor)
        return false;
    Polynomial start = exactly(&frame, low.dividend);
    int64_t common = facts_of(facts, low.dividend).multiple;
    while (high.divisor % common)
        common /= 2;
    return exceeds_by_at_most(&frame, high.dividend, &start, common);
}
