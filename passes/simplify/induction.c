/* Induction variables. An integer that a loop only ever advances by the same scalar, as in `rows += 64`, follows from
 * the loop's own variable. Its users then see its form, and can be computed for any iteration. */
#include "passes/simplify/simplifier.h"

/* How far the value has come by the current iteration, if it gains `gain` in each; null if that would take a division
 * that the loop does not make easy. */
static Value *build_advance(Builder *b, const Frame *frame, const Op *loop, Polynomial gain, Elem elem)
{
    Value *variable = argument(loop->regions[0], 0), *low = operand(loop, 0);
    int64_t step = facts_of(frame->facts, operand(loop, 2)).min;
    if (step != facts_of(frame->facts, operand(loop, 2)).max || step == 0 || step == INT64_MIN)
        return NULL;

    bool divides = true;
    FOR_TERMS (term, &gain)
        divides &= term->coefficient != INT64_MIN && term->coefficient % step == 0;
    Interval at = range_of(frame, variable), from = range_of(frame, low);
    if (!divides && !range_fits((Interval){at.min - from.max, at.max - from.min, 1}, ELEM_I64))
        return NULL;
    for (int i = 0; divides && i < gain.count; i++)
        gain.terms[i].coefficient /= step;
    Value *distance = build_binary(b, OP_SUB, variable, low);
    distance = divides ? distance : build_binary(b, OP_DIV, distance, build_i64(b, step));
    return build_binary(b, OP_MUL, build_convert(b, distance, elem), build_polynomial(b, frame, &gain, elem));
}

/* Such a value is cheapest as it is. */
static bool only_counts(Carried carried)
{
    return !carried.inside->uses || (has_one_use(carried.inside) && has_one_use(carried.next->value) &&
                                     carried.inside->uses->user == carried.next->value->def);
}

/* What an iteration adds. The analysis does not look into a narrow scalar sum that may wrap, as `count += 1` does. */
static Index gain_of(const Frame *frame, Carried carried)
{
    Placement whole = placement_at(frame, 0, frame->shape.rank);
    const Op *sum = defined_by(carried.next->value, OP_ADD);
    for (int side = 0; side < 2 && sum && type_is_scalar(carried.inside->type); side++) {
        if (operand(sum, side) == carried.inside)
            return index_of(frame, operand(sum, !side), whole);
    }
    Index gain = index_of(frame, carried.next->value, whole);
    Polynomial before = polynomial_of_value(carried.inside, whole);
    polynomial_add(&gain.polynomial, &before, -1);
    return gain;
}

static bool rewrite_induction(Simplifier *s, Op *loop, Carried carried)
{
    Type type = carried.inside->type;
    if (type.kind != TYPE_TILE || !elem_is(type.elem, CLASS_INTEGER) || only_counts(carried))
        return false;
    Frame frame = {s->facts, type.shape};
    Index gain = gain_of(&frame, carried);
    if (gain.bits < 8 * elem_bytes(type.elem) || !polynomial_is_uniform(&gain.polynomial) ||
        polynomial_changes_in(&gain.polynomial, loop))
        return false;

    Builder b = builder_at_start(s->at.kernel, loop->regions[0]);
    Value *advance = build_advance(&b, &frame, loop, gain.polynomial, type.elem);
    if (advance)
        replace_uses(carried.inside, build_binary(&b, OP_ADD, carried.initial->value, advance));
    return advance != NULL;
}

bool rewrite_inductions(Simplifier *s, Op *loop)
{
    bool changed = false;
    for (int i = 0; i < loop->results.count && loop->kind == OP_FOR && !s->laid_out; i++)
        changed |= rewrite_induction(s, loop, loop_carried(loop, i));
    return changed;
}
