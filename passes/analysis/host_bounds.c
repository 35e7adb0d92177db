/* Interval arithmetic on formulas. Each step demands that its result fits its type and an i32, so nothing has wrapped,
 * and no product of two bounds can overflow. Products and quotients demand operands that are not negative. */
#include "passes/analysis/host_bounds.h"

#include "ir/analysis/indices.h"

enum { MAX_STEPS = 96 };

static Value *find_built(const Formulas *f, OpKind kind, Value *const *operands, int count)
{
    FOR_EACH (each, &f->built) {
        const Op *op = (*each)->def;
        bool same = op->kind == kind && op->operand_count == count;
        for (int i = 0; same && i < count; i++)
            same = operand(op, i) == operands[i];
        if (same)
            return *each;
    }
    return NULL;
}

static Value *build_once(Formulas *f, OpKind kind, Elem elem, Value *const *operands, int count)
{
    Value *value = find_built(f, kind, operands, count);
    if (!value)
        PUSH(f->arena, &f->built, value = build_value(&f->at, kind, type_scalar(elem), operands, count));
    return value;
}

Value *formula_number(Formulas *f, int64_t number)
{
    FOR_EACH (each, &f->built) {
        if (is_constant(*each, (uint64_t)number))
            return *each;
    }
    Value *value = build_i64(&f->at, number);
    PUSH(f->arena, &f->built, value);
    return value;
}

Value *formula(Formulas *f, OpKind kind, Value *x, Value *y)
{
    bool compares = kind == OP_LT || kind == OP_LE;
    return build_once(f, kind, compares ? ELEM_BOOL : x->type.elem, OPERANDS(x, y));
}

Value *formula_select(Formulas *f, Value *condition, Value *x, Value *y)
{
    return build_once(f, OP_SELECT, x->type.elem, OPERANDS(condition, x, y));
}

Value *formula_both(Formulas *f, Value *x, Value *y)
{
    return !x ? y : !y || x == y ? x : formula(f, OP_AND, x, y);
}

Value *formula_within(Formulas *f, Value *x, int64_t low, int64_t high)
{
    return formula_both(f, formula(f, OP_LE, formula_number(f, low), x), formula(f, OP_LE, x, formula_number(f, high)));
}

static Value *as_i64(Formulas *f, Value *value)
{
    return value->type.elem == ELEM_I64 ? value : build_once(f, OP_CONVERT, ELEM_I64, OPERANDS(value));
}

Value *formula_of(Formulas *f, const Polynomial *p)
{
    if (!polynomial_is_uniform(p))
        return NULL;
    Value *sum = formula_number(f, 0);
    FOR_TERMS (term, p) {
        Value *product = formula_number(f, term->coefficient);
        for (int i = 0; i < MAX_FACTORS && term->scalars[i]; i++) {
            if (!host_foresees(f->host, term->scalars[i]))
                return NULL;
            product = formula(f, OP_MUL, product, as_i64(f, term->scalars[i]));
        }
        sum = formula(f, OP_ADD, sum, product);
    }
    return sum;
}

typedef struct Bounder {
    Formulas *f;
    const Frame *frame;
    int steps;
} Bounder;

static const HostBounds unknown = {0};

static HostBounds between(Formulas *f, int64_t low, int64_t high)
{
    bool fits = low >= INT32_MIN && high <= INT32_MAX;
    return fits ? (HostBounds){formula_number(f, low), formula_number(f, high), NULL} : unknown;
}

static HostBounds at_least(Formulas *f, HostBounds x, int64_t low)
{
    if (x.low)
        x.holds = formula_both(f, x.holds, formula(f, OP_LE, formula_number(f, low), x.low));
    return x;
}

static HostBounds fitting(Formulas *f, HostBounds x, Elem elem)
{
    Interval type = interval_meet(interval_of_type(elem), interval_of_type(ELEM_I32));
    x = at_least(f, x, (int64_t)type.min);
    if (x.low)
        x.holds = formula_both(f, x.holds, formula(f, OP_LE, x.high, formula_number(f, (int64_t)type.max)));
    return x;
}

static HostBounds combine(Formulas *f, OpKind kind, HostBounds x, HostBounds y)
{
    bool divides = kind == OP_DIV || kind == OP_CDIV, opposes = divides || kind == OP_SUB;
    if (!x.low || !y.low)
        return unknown;
    if (divides || kind == OP_MUL) {
        x = at_least(f, x, 0);
        y = at_least(f, y, divides);
    }
    return (HostBounds){formula(f, kind, x.low, opposes ? y.high : y.low),
                        formula(f, kind, x.high, opposes ? y.low : y.high), formula_both(f, x.holds, y.holds)};
}

static HostBounds bound_value(Bounder *b, Value *value);

/* A variable that starts at a constant ends on one of its steps. */
static HostBounds bound_variable(Bounder *b, const Value *value)
{
    Formulas *f = b->f;
    const Op *owner = value->def ? value->def : value->block->owner;
    if (owner->kind != OP_GRID && (owner->kind == OP_WHILE || op_is(owner, ISOLATED) || value->index))
        return unknown;
    Value *start = operand(owner, 3 * value->index);
    HostBounds low = bound_value(b, start), end = bound_value(b, operand(owner, 3 * value->index + 1));
    HostBounds step = at_least(f, bound_value(b, operand(owner, 3 * value->index + 2)), 1);
    if (!low.low || !end.low || !step.low)
        return unknown;
    Value *last = formula(f, OP_SUB, end.high, formula_number(f, 1));
    if (low.low == low.high && step.low == step.high)
        last = formula(f, OP_SUB, last, formula(f, OP_MOD, formula(f, OP_SUB, last, low.low), step.low));
    else
        last = formula(f, OP_AND, last, formula_number(f, -facts_of(b->frame->facts, value).multiple));
    return (HostBounds){low.low, last, formula_both(f, step.holds, formula_both(f, low.holds, end.holds))};
}

static HostBounds bound_operation(Bounder *b, const Op *op)
{
    Formulas *f = b->f;
    uint64_t count = 0;
    switch (op->kind) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_CDIV:
    case OP_MIN:
    case OP_MAX: {
        HostBounds x = bound_value(b, operand(op, 0));
        return combine(f, op->kind, x, bound_value(b, operand(op, 1)));
    }
    case OP_SHL:
    case OP_SHR:
        if (!constant_bits(operand(op, 1), &count) || count >= 31 ||
            count >= 8 * (uint64_t)elem_bytes(result(op, 0)->type.elem))
            return unknown;
        return combine(f, op->kind == OP_SHL ? OP_MUL : OP_DIV, bound_value(b, operand(op, 0)),
                       between(f, 1 << count, 1 << count));
    case OP_MOD: {
        HostBounds y = at_least(f, bound_value(b, operand(op, 1)), 1);
        return y.low ? (HostBounds){formula_number(f, 0), formula(f, OP_SUB, y.high, formula_number(f, 1)), y.holds}
                     : unknown;
    }
    default: break;
    }
    bool passes_on = op->kind == OP_CONVERT || op->kind == OP_HINT || op_is(op, REARRANGES);
    return passes_on && elem_is(operand(op, 0)->type.elem, CLASS_INTEGER) ? bound_value(b, operand(op, 0)) : unknown;
}

static HostBounds bound_value(Bounder *b, Value *value)
{
    Formulas *f = b->f;
    Interval range = range_of(b->frame, value);
    HostBounds x = unknown;
    if (host_foresees(f->host, value) && range.min != range.max)
        x.low = x.high = as_i64(f, value);
    else if (range.min != range.max && ++b->steps <= MAX_STEPS)
        x = value->def && value->def->kind != OP_REPEAT ? bound_operation(b, value->def) : bound_variable(b, value);
    if (x.low)
        return fitting(f, x, value->type.elem);

    /* All that a type can hold says nothing. */
    bool says_more = range.min > INT32_MIN && range.max < INT32_MAX;
    return says_more ? between(f, (int64_t)range.min, (int64_t)range.max) : unknown;
}

static HostBounds bound_term(Bounder *b, const Term *term)
{
    Formulas *f = b->f;
    if (term->tile && term->coefficient == 1 && !term->scalars[0])
        return bound_value(b, term->tile);
    int64_t size = term->coefficient < 0 && term->coefficient > INT32_MIN ? -term->coefficient : term->coefficient;
    HostBounds x = between(f, size, size);
    if (term->position != NO_POSITION)
        x = fitting(f, combine(f, OP_MUL, x, between(f, 0, b->frame->shape.dim[term->position] - 1)), ELEM_I32);
    if (term->tile)
        x = fitting(f, combine(f, OP_MUL, x, bound_value(b, term->tile)), ELEM_I32);
    for (int i = 0; i < MAX_FACTORS && term->scalars[i]; i++)
        x = fitting(f, combine(f, OP_MUL, x, bound_value(b, term->scalars[i])), ELEM_I32);
    return x;
}

HostBounds host_bounds(Formulas *f, const Frame *frame, const Polynomial *p)
{
    Bounder bounder = {f, frame, 0};
    HostBounds sum = p->too_large ? unknown : between(f, 0, 0);
    FOR_TERMS (term, p)
        sum = combine(f, term->coefficient < 0 ? OP_SUB : OP_ADD, sum, bound_term(&bounder, term));
    return fitting(f, sum, ELEM_I32);
}
