/* Constant folding, and the identities that hold for every operand. Integers wrap, so the laws of a ring hold for them.
 * Few hold for floats: x + 0 is not x when x is -0, x * 0 is not 0 when x is NaN, and sums round.
 *
 * A constant goes to the right of an operation that commutes, and x - c becomes x + -c, so rules look for one form. */
#include "passes/simplify/simplifier.h"

#include "ir/core/mma_operands.h"
#include "ir/core/scalar.h"

#include <math.h>

static Value *fold_constants(Builder *b, const Op *op)
{
    uint64_t bits[3] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        if (!constant_bits(operand(op, i), &bits[i]) || attr_has(op, ATTR_GUARDED))
            return NULL;
    }
    return build_const(b, result(op, 0)->type.elem, op_evaluate(op, bits));
}

static uint64_t all_ones(Elem elem)
{
    return elem == ELEM_BOOL ? 1 : scalar_wrap(elem, UINT64_MAX);
}

/* Whether `x kind c` is x. */
static bool is_identity(OpKind kind, Elem elem, uint64_t c)
{
    if (elem_is(elem, CLASS_FLOAT)) {
        return (kind == OP_ADD && c == scalar_from_double(elem, -0.0)) || (kind == OP_SUB && c == 0) ||
               (kind == OP_MUL && c == scalar_from_double(elem, 1));
    }
    switch (kind) {
    case OP_ADD:
    case OP_SUB:
    case OP_OR:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR: return c == 0;
    case OP_MUL:
    case OP_DIV:
    case OP_CDIV: return c == 1;
    case OP_AND: return c == all_ones(elem);
    case OP_EQ: return elem == ELEM_BOOL && c == 1;
    case OP_NE: return elem == ELEM_BOOL && c == 0;
    default: return false;
    }
}

static bool associates(OpKind kind)
{
    return kind == OP_ADD || kind == OP_MUL || kind == OP_AND || kind == OP_OR || kind == OP_XOR || kind == OP_MIN ||
           kind == OP_MAX;
}

/* Division by a power of two is multiplication by its reciprocal, if the type holds that. */
static Value *exact_reciprocal(Builder *b, Elem elem, uint64_t c)
{
    int exponent = 0;
    double divisor = scalar_to_double(elem, c);
    uint64_t bits = scalar_from_double(elem, 1 / divisor);
    bool exact = fabs(frexp(divisor, &exponent)) == 0.5 && scalar_to_double(elem, bits) * divisor == 1;
    return exact ? build_const(b, elem, bits) : NULL;
}

static Value *with_constant(Builder *b, OpKind kind, Value *x, uint64_t c)
{
    Elem elem = x->type.elem;
    if (is_identity(kind, elem, c))
        return x;
    if (!elem_is(elem, CLASS_BITS)) {
        Value *reciprocal = kind == OP_DIV ? exact_reciprocal(b, elem, c) : NULL;
        return reciprocal ? build_binary(b, OP_MUL, x, reciprocal) : NULL;
    }
    if (kind == OP_SUB)
        return build_binary(b, OP_ADD, x, build_const(b, elem, scalar_wrap(elem, -c)));
    if (kind == OP_OR && c == all_ones(elem))
        return build_const(b, elem, c);
    if (kind == OP_XOR && c == all_ones(elem))
        return build_unary(b, OP_NOT, x);

    uint64_t both[2] = {0, c};
    if (!associates(kind) || !defined_by(x, kind) || !constant_bits(operand(x->def, 1), &both[0]))
        return NULL;
    return build_binary(b, kind, operand(x->def, 0), build_const(b, elem, scalar_evaluate(kind, elem, elem, both)));
}

static Value *with_itself(Builder *b, OpKind kind, Value *x)
{
    if (kind == OP_AND || kind == OP_OR || kind == OP_MIN || kind == OP_MAX)
        return x;
    if (!elem_is(x->type.elem, CLASS_BITS))
        return NULL;
    if (kind == OP_SUB || kind == OP_XOR || kind == OP_MOD)
        return build_const(b, x->type.elem, 0);
    return kind == OP_EQ || kind == OP_NE ? build_bool(b, kind == OP_EQ) : NULL;
}

/* If `value` is `part kind rest` or `rest kind part`, gives the rest. */
static Value *without(const Value *value, OpKind kind, const Value *part)
{
    const Op *op = defined_by(value, kind);
    if (op && operand(op, 1) == part)
        return operand(op, 0);
    return op && op_is(op, COMMUTES) && operand(op, 0) == part ? operand(op, 1) : NULL;
}

/* (a + y) - y and (a - y) + y are a; (a & y) & y is a & y. */
static Value *cancel(OpKind kind, Value *x, const Value *y)
{
    switch (kind) {
    case OP_SUB: return without(x, OP_ADD, y);
    case OP_ADD: return without(x, OP_SUB, y);
    case OP_XOR: return without(x, OP_XOR, y);
    case OP_AND:
    case OP_OR: return without(x, kind, y) ? x : NULL;
    default: return NULL;
    }
}

static Value *simpler_binary(Builder *b, const Op *op)
{
    Value *x = operand(op, 0), *y = operand(op, 1);
    uint64_t c = 0;
    if (constant_bits(y, &c))
        return with_constant(b, op->kind, x, c);
    if (op_is(op, COMMUTES) && constant_bits(x, &c))
        return build_binary(b, op->kind, y, x);
    if (x == y)
        return with_itself(b, op->kind, x);
    if (!elem_is(x->type.elem, CLASS_BITS))
        return NULL;
    Value *rest = cancel(op->kind, x, y);
    return rest || !op_is(op, COMMUTES) ? rest : cancel(op->kind, y, x);
}

static Value *simpler_select(Builder *b, Value *condition, Value *x, Value *y)
{
    uint64_t truth = 0;
    if (constant_bits(condition, &truth))
        return truth ? x : y;
    if (x == y)
        return x;
    if (defined_by(condition, OP_NOT))
        return build_select(b, operand(condition->def, 0), y, x);
    if (defined_by(x, OP_SELECT) && operand(x->def, 0) == condition)
        return build_select(b, condition, operand(x->def, 1), y);
    if (defined_by(y, OP_SELECT) && operand(y->def, 0) == condition)
        return build_select(b, condition, x, operand(y->def, 2));
    if (x->type.elem != ELEM_BOOL)
        return NULL;
    if (constant_bits(x, &truth))
        return truth ? build_binary(b, OP_OR, condition, y)
                     : build_binary(b, OP_AND, build_unary(b, OP_NOT, condition), y);
    if (constant_bits(y, &truth))
        return truth ? build_binary(b, OP_OR, build_unary(b, OP_NOT, condition), x)
                     : build_binary(b, OP_AND, condition, x);
    return NULL;
}

static Value *simpler_not(Builder *b, const Op *inner)
{
    switch (inner->kind) {
    case OP_NOT: return operand(inner, 0);
    case OP_EQ: return build_binary(b, OP_NE, operand(inner, 0), operand(inner, 1));
    case OP_NE: return build_binary(b, OP_EQ, operand(inner, 0), operand(inner, 1));
    case OP_LT:
    case OP_LE:
        if (!elem_is(operand(inner, 0)->type.elem, CLASS_INTEGER))
            return NULL; /* NaN fails a comparison and its opposite */
        return build_binary(b, inner->kind == OP_LT ? OP_LE : OP_LT, operand(inner, 1), operand(inner, 0));
    default: return NULL;
    }
}

/* Whether converting from `from` through `middle` to `to` is the same as going straight there. */
static bool can_skip(Elem from, Elem middle, Elem to)
{
    if (elem_is(from, CLASS_BITS) && elem_is(middle, CLASS_INTEGER) && elem_is(to, CLASS_INTEGER))
        return elem_bytes(to) <= elem_bytes(middle);
    return from == to && elem_is(from, CLASS_FLOAT) && elem_is(middle, CLASS_FLOAT) &&
           elem_bytes(middle) > elem_bytes(from);
}

static Value *simpler_unary(Builder *b, const Op *op)
{
    Value *x = operand(op, 0);
    Type type = result(op, 0)->type;
    if ((op->kind == OP_CONVERT || op->kind == OP_BITCAST) && x->type.elem == type.elem)
        return x;
    if (op->kind == OP_NOT && x->def)
        return simpler_not(b, x->def);
    if (!defined_by(x, op->kind))
        return NULL;

    Value *first = operand(x->def, 0);
    switch (op->kind) {
    case OP_NEG: return first;
    case OP_ABS:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_TF32:
    case OP_ROUND: return x;
    case OP_BITCAST:
        if (elem_bits(x->type.elem) < elem_bits(first->type.elem))
            return NULL;
        return first->type.elem == type.elem ? first : build_value(b, OP_BITCAST, type, OPERANDS(first));
    case OP_CONVERT:
        return can_skip(first->type.elem, x->type.elem, type.elem) ? build_convert(b, first, type.elem) : NULL;
    default: return NULL;
    }
}

Value *simpler_by_algebra(Simplifier *s, Op *op)
{
    Value *constant = fold_constants(&s->at, op);
    if (constant)
        return constant;
    if (op->kind == OP_SELECT)
        return simpler_select(&s->at, operand(op, 0), operand(op, 1), operand(op, 2));
    if (op->operand_count == 2)
        return simpler_binary(&s->at, op);
    return op->operand_count == 1 ? simpler_unary(&s->at, op) : NULL;
}

/* The tile before it was rounded to tf32, rearranged alike; or null. */
static Value *before_tf32(Builder *b, Value *tile)
{
    if (defined_by(tile, OP_TF32))
        return operand(tile->def, 0);
    Value *source = tile->def && op_is(tile->def, REARRANGES) ? before_tf32(b, operand(tile->def, 0)) : NULL;
    if (!source)
        return NULL;
    Value *rearranged = build_value(b, tile->def->kind, tile->type, OPERANDS(source));
    attrs_copy(b->kernel, rearranged->def, tile->def);
    return rearranged;
}

bool drop_operand_rounding(Simplifier *s, Op *op)
{
    for (int i = 0; i < 2 && attr_has(op, ATTR_FAST) && !s->laid_out; i++) {
        Value *unrounded = before_tf32(&s->at, operand(op, i));
        if (unrounded) {
            use_set(&op->operands[i], unrounded);
            return true;
        }
    }
    return false;
}

/* The language lets sums be reassociated, so the addend of a product can be its accumulator. The product moves down to
 * the sum, which must not take it into a loop. */
Value *simpler_as_product(Simplifier *s, Op *op)
{
    for (int side = 1; side >= 0 && op->kind == OP_ADD; side--) {
        Value *product = operand(op, side);
        const Op *mma = defined_by(product, OP_MMA);
        if (!mma || !has_one_use(product) || mma->block != op->block || !is_constant(operand(mma, 2), 0) ||
            !all_types(mma, type_is_tile))
            continue;
        Builder b = s->at;
        b.span = mma->span;
        Value *addend = build_broadcast(&b, operand(op, 1 - side), product->type.shape);
        Op *sum = build_op(&b, OP_MMA, OPERANDS(operand(mma, 0), operand(mma, 1), addend));
        for (int i = sum->operand_count; i < mma->operand_count; i++)
            op_add_operand(b.kernel, sum, operand(mma, i));
        attrs_copy(b.kernel, sum, mma);
        sum->remarks = mma->remarks;
        return op_add_result(b.kernel, sum, product->type);
    }
    return NULL;
}
