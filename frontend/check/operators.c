/* The operators: elementwise operations and selection. */
#include "frontend/check/checker.h"

#include "ir/core/scalar.h"

static Value *operand_for(Checker *cx, Term tile, Shape shape)
{
    return shape_of(tile).rank ? build_broadcast(&cx->b, tile.value, shape) : materialize(cx, tile);
}

/* The operands have their types already. */
static Term emit(Checker *cx, OpKind kind, Elem elem, const Term *operands, int count)
{
    bool known = true;
    uint64_t bits[MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        known &= is_known(operands[i]);
        bits[i] = operands[i].bits;
    }
    if (known)
        return term_constant(elem, scalar_evaluate(kind, elem, operands[count - 1].elem, bits));

    Shape shape;
    if (!common_shape(cx, operands, count, &shape))
        return ERROR_TERM;
    Value *values[MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        values[i] = operand_for(cx, operands[i], shape);
    return term_value(build_value(&cx->b, kind, type_tile(elem, shape), values, count));
}

/* Folds `and` or `or` when the first operand is a constant. False if an operation is still needed, as to broadcast. */
static bool short_circuit(OpKind kind, Term known, Term other, Term *result)
{
    bool decides = is_const_bool(known, kind == OP_OR);
    *result = decides ? known : other;
    return decides ? shape_of(other).rank == 0 : is_const_bool(known, kind != OP_OR);
}

/* f16 is the one type of arithmetic that an integer can overflow. Converting N to it first would make `x / N` zero. */
static bool needs_f32(Elem common, const Term *tiles, int count)
{
    enum { F16_MAX = 65504 };
    bool overflows = false;
    for (int i = 0; i < count; i++)
        overflows |=
            !is_untyped(tiles[i]) && elem_is(tiles[i].elem, CLASS_INTEGER) && scalar_max(tiles[i].elem) > F16_MAX;
    return common == ELEM_F16 && overflows;
}

static Term apply_in_f32(Checker *cx, OpKind kind, Term *tiles, int count)
{
    for (int i = 0; i < count; i++)
        tiles[i] = convert(cx, tiles[i], ELEM_F32);
    if (kind_compares(kind))
        return emit(cx, kind, ELEM_BOOL, tiles, count);
    return convert(cx, emit(cx, kind, ELEM_F32, tiles, count), ELEM_F16);
}

Term apply(Checker *cx, OpKind kind, const char *what, const Term *operands, int count)
{
    bool floats_only = op_info[kind].classes == CLASS_FLOAT;
    bool untyped = true;
    Term tiles[MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        tiles[i] = operands[i];
        untyped &= is_untyped(tiles[i]);
        if (!require_class(cx, tiles[i], floats_only ? CLASS_NUMBER : op_info[kind].classes, what))
            return ERROR_TERM;
    }
    if (untyped)
        return fold_untyped(cx, kind, what, tiles, count);
    Elem common;
    if (!common_elem(cx, tiles, count, what, &common))
        return ERROR_TERM;
    if (needs_f32(common, tiles, count))
        return apply_in_f32(cx, kind, tiles, count);
    if (!unify(cx, tiles, count, what))
        return ERROR_TERM;
    for (int i = 0; floats_only && i < count; i++)
        tiles[i] = elem_is(tiles[i].elem, CLASS_INTEGER) ? convert(cx, tiles[i], ELEM_F32) : tiles[i];

    Term decided;
    if ((kind == OP_AND || kind == OP_OR) &&
        (short_circuit(kind, tiles[0], tiles[1], &decided) || short_circuit(kind, tiles[1], tiles[0], &decided)))
        return decided;
    return emit(cx, kind, kind_compares(kind) ? ELEM_BOOL : tiles[0].elem, tiles, count);
}

Term apply_binary(Checker *cx, OpKind kind, Term a, Term b)
{
    return apply(cx, kind, op_info[kind].name, (Term[]){a, b}, 2);
}

Term logical_not(Checker *cx, Term truth)
{
    const Op *negated = truth.kind == TERM_VALUE ? defined_by(truth.value, OP_NOT) : NULL;
    return negated ? term_value(operand(negated, 0)) : apply(cx, OP_NOT, "'!'", &truth, 1);
}

Term apply_select(Checker *cx, Term condition, Term a, Term b)
{
    if (!require_class(cx, condition, CLASS_BOOLEAN, "the condition of where") || is_error(a) || is_error(b))
        return ERROR_TERM;
    if (is_known(condition) && !is_tile(a) && !is_tile(b))
        return condition.bits ? a : b;
    if (is_known(condition) && is_untyped(a) && is_untyped(b)) {
        Term chosen = condition.bits ? a : b;
        return a.kind != b.kind && chosen.kind == TERM_INTEGER ? term_float((double)chosen.integer) : chosen;
    }

    Term tiles[] = {condition, a, b};
    if (!require_tile(cx, a, "where") || !require_tile(cx, b, "where") || !unify(cx, tiles + 1, 2, "where"))
        return ERROR_TERM;
    return emit(cx, OP_SELECT, tiles[1].elem, tiles, 3);
}

/* `==` and `!=` of types, lists and functions, which have no order. */
static Term compare_known(Checker *cx, TokenKind op, Term a, Term b)
{
    if (a.kind != b.kind || !is_known(a) || !is_known(b))
        return fail(cx, "'%s' cannot compare %s with %s", token_info[op].spelling, describe(cx, a), describe(cx, b));
    return term_bool(term_same(cx, a, b) == (op == TOKEN_EQUAL));
}

Term apply_operator(Checker *cx, TokenKind op, Term a, Term b)
{
    if (is_error(a) || is_error(b))
        return ERROR_TERM;
    OpKind kind = token_info[op].operation;
    if (kind == OP_MMA)
        return product(cx, a, b, NOTHING_TERM, allows_tf32(cx, a));
    if (kind == OP_ADD && (a.kind == TERM_FUTURE || b.kind == TERM_FUTURE))
        return a.kind == TERM_FUTURE ? add_to_future(cx, a, b) : add_to_future(cx, b, a);
    if ((kind == OP_EQ || kind == OP_NE) && !is_tile(a) && (!is_group(a) || is_sequence(a)))
        return compare_known(cx, op, a, b);

    const char *what = token_info[op].quoted;
    if ((op == TOKEN_AND_AND || op == TOKEN_OR_OR) &&
        !(require_class(cx, a, CLASS_BOOLEAN, what) && require_class(cx, b, CLASS_BOOLEAN, what)))
        return ERROR_TERM;
    bool exchanged = op == TOKEN_GREATER || op == TOKEN_GREATER_EQUAL;
    return apply(cx, kind, what, (Term[]){exchanged ? b : a, exchanged ? a : b}, 2);
}
