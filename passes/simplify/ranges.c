/* Rewrites of integer arithmetic that rest on the operands' ranges and divisors. Division floors and `%` takes the
 * divisor's sign, so by a power of two they are a shift and a mask for negative numbers too. */
#include "passes/simplify/simplifier.h"

#include "ir/core/scalar.h"

#include <stdlib.h>

/* The k of a constant 2^k, or -1. */
static int exponent_of(const Value *value)
{
    uint64_t bits = 0;
    if (!constant_bits(value, &bits) || (int64_t)bits <= 0 || (bits & (bits - 1)) != 0)
        return -1;
    return __builtin_ctzll(bits);
}

/* The largest divisor of `number` that is known to divide a multiple of both `factor` and a power of two. */
static int64_t most_in_common(int64_t number, int64_t factor, int64_t power_of_two)
{
    int64_t divisor = number;
    for (int64_t rest = llabs(factor % number); rest;) {
        int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    while (divisor % power_of_two && number / divisor % 2 == 0)
        divisor *= 2;
    return divisor;
}

/* Divides a tile's base and its offsets apart, where no carry can pass between them: `(n + arange(64)) / 16` is
 * `n / 16 + arange(64) / 16` when 16 divides n, and `(n + arange(64)) / 256` is `n / 256` when 64 does. */
static Value *divide_apart(Simplifier *s, OpKind kind, Value *x, Value *y)
{
    Frame frame = {s->facts, x->type.shape};
    uint64_t divisor = 0;
    if (s->laid_out || kind == OP_CDIV || type_is_scalar(x->type) || !constant_bits(y, &divisor) ||
        (int64_t)divisor <= 0)
        return NULL;
    Index index = index_of(&frame, x, placement_at(&frame, 0, frame.shape.rank));
    Polynomial base = polynomial_part(&index.polynomial, false), offsets = polynomial_part(&index.polynomial, true);
    Interval bases = polynomial_range(&frame, &base), reach = polynomial_range(&frame, &offsets);

    int64_t common = (int64_t)divisor;
    FOR_TERMS (term, &index.polynomial) {
        Polynomial alone = {.count = 1, .terms = {*term}};
        if (term->tile)
            return NULL;
        if (!term_varies(term))
            common = most_in_common(common, term->coefficient, polynomial_range(&frame, &alone).multiple);
    }
    Elem elem = x->type.elem;
    if (!base.count || !offsets.count || !index_is_exact(&frame, x, &index) || !range_fits(bases, elem) ||
        !range_fits(reach, elem) || (common != (int64_t)divisor && (reach.min < 0 || reach.max >= common)))
        return NULL;
    Value *by = build_const(&s->at, elem, divisor);
    return build_binary(&s->at, OP_ADD, build_binary(&s->at, kind, build_polynomial(&s->at, &frame, &base, elem), by),
                        build_binary(&s->at, kind, build_polynomial(&s->at, &frame, &offsets, elem), by));
}

static Value *simpler_division(Simplifier *s, OpKind kind, Value *x, Value *y)
{
    IntFacts dividend = facts_of(s->facts, x);
    if (kind != OP_CDIV && dividend.min >= 0 && facts_prove_less(s->facts, x, y))
        return kind == OP_MOD ? x : build_const(&s->at, x->type.elem, 0);

    Value *apart = divide_apart(s, kind, x, y);
    int exponent = exponent_of(y);
    if (apart || exponent < 0)
        return apart;
    int64_t divisor = (int64_t)1 << exponent;
    if (kind == OP_MOD)
        return build_binary(&s->at, OP_AND, x, build_const(&s->at, x->type.elem, (uint64_t)divisor - 1));
    if (kind == OP_CDIV && dividend.multiple < divisor)
        return NULL;
    return build_binary(&s->at, OP_SHR, x, build_const(&s->at, x->type.elem, (uint64_t)exponent));
}

/* Whether `mask` is a constant with every bit that `x` can have. */
static bool covers(const Simplifier *s, const Value *mask, const Value *x)
{
    IntFacts facts = facts_of(s->facts, x);
    uint64_t bits = 0;
    if (!constant_bits(mask, &bits) || facts.max == 0)
        return false;
    uint64_t possible = facts.min < 0 ? UINT64_MAX : UINT64_MAX >> __builtin_clzll((uint64_t)facts.max);
    return (possible & -(uint64_t)facts.multiple & ~bits) == 0;
}

static Value *decide_comparison(Simplifier *s, OpKind kind, const Value *x, const Value *y)
{
    if (kind == OP_LT ? facts_prove_less(s->facts, x, y) : facts_prove_at_most(s->facts, x, y))
        return build_bool(&s->at, true);
    if (kind == OP_LT ? facts_prove_at_most(s->facts, y, x) : facts_prove_less(s->facts, y, x))
        return build_bool(&s->at, false);
    return NULL;
}

static Value *decide_extreme(const Simplifier *s, OpKind kind, Value *x, Value *y)
{
    if (facts_prove_at_most(s->facts, x, y))
        return kind == OP_MIN ? x : y;
    if (facts_prove_at_most(s->facts, y, x))
        return kind == OP_MIN ? y : x;
    return NULL;
}

/* The integer that `value` was converted from, if the conversion cannot have changed it. */
static Value *before_exact_conversion(const Simplifier *s, const Value *value)
{
    Value *source = defined_by(value, OP_CONVERT) ? operand(value->def, 0) : NULL;
    if (!source || !elem_is(source->type.elem, CLASS_BITS))
        return NULL;
    IntFacts facts = facts_of(s->facts, source);
    Elem elem = value->type.elem;
    if (facts.min < 0 && source->type.elem == ELEM_U64)
        return NULL;
    bool fits = facts.min >= (int64_t)scalar_min(elem) && (facts.max < 0 || (uint64_t)facts.max <= scalar_max(elem));
    return fits ? source : NULL;
}

/* A zero point that is taken from small integers is taken after their conversion instead. That is exact, works on
 * pairs, and joins the subtraction that converts them. */
static Value *convert_before_zero_point(Simplifier *s, Value *x, Elem to)
{
    const Op *op = x->def;
    if (s->laid_out || (to != ELEM_F16 && to != ELEM_BF16) || !has_one_use(x) ||
        !(defined_by(x, OP_SUB) || defined_by(x, OP_ADD)) || !defined_by(operand(op, 1), OP_BROADCAST))
        return NULL;
    Frame frame = {.facts = s->facts};
    Interval field = range_of(&frame, operand(op, 0)), zero = range_of(&frame, operand(op, 1));
    Wide exact = 1 << elem_info[to].fraction_bits;
    if (op->kind == OP_SUB)
        zero = (Interval){-zero.max, -zero.min, 1};
    if (field.min < -exact || field.max > exact || zero.min < -exact || zero.max > exact ||
        !range_fits((Interval){field.min + zero.min, field.max + zero.max, 1}, x->type.elem))
        return NULL;
    Value *converted = build_convert(&s->at, operand(op, 0), to);
    return build_binary(&s->at, op->kind, converted, build_convert(&s->at, operand(op, 1), to));
}

Value *simpler_by_facts(Simplifier *s, Op *op)
{
    /* A scalar with one possible value is replaced at its uses instead, where the interface can be spared. */
    Type type = result(op, 0)->type;
    IntFacts facts = facts_of(s->facts, result(op, 0));
    if (facts.min == facts.max)
        return type_is_scalar(type) ? NULL : build_const(&s->at, type.elem, (uint64_t)facts.min);

    Value *x = operand(op, 0), *y = operand(op, op->operand_count - 1);
    if (!elem_is(x->type.elem, CLASS_INTEGER))
        return NULL;
    switch (op->kind) {
    case OP_LT:
    case OP_LE: return decide_comparison(s, op->kind, x, y);
    case OP_MIN:
    case OP_MAX: return decide_extreme(s, op->kind, x, y);
    case OP_DIV:
    case OP_MOD:
    case OP_CDIV: return simpler_division(s, op->kind, x, y);
    case OP_AND: return covers(s, y, x) ? x : NULL;
    case OP_ABS: return elem_is(type.elem, CLASS_UNSIGNED) || facts_of(s->facts, x).min >= 0 ? x : NULL;
    case OP_CONVERT: {
        Value *source = before_exact_conversion(s, x);
        return source ? build_convert(&s->at, source, type.elem) : convert_before_zero_point(s, x, type.elem);
    }
    default: return NULL;
    }
}
