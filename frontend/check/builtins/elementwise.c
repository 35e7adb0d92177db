/* The built-in functions that work element by element, and mma. */
#include "frontend/check/builtin.h"

/* Of an 8-bit float. A scale of e8m0 has none to lose. */
static Term without_sign(Checker *cx, Term x)
{
    if (x.elem == ELEM_E8M0)
        return x;
    Value *bits = build_bitcast(&cx->b, x.value, ELEM_U8);
    bits = build_binary(&cx->b, OP_AND, bits, build_const(&cx->b, ELEM_U8, INT8_MAX));
    return term_value(build_bitcast(&cx->b, bits, x.elem));
}

Term builtin_elementwise(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    if (call->builtin->variant == OP_ABS && x.kind == TERM_VALUE &&
        (elem_is(x.elem, CLASS_FLOAT8) || x.elem == ELEM_E8M0))
        return without_sign(cx, x);
    return apply(cx, (OpKind)call->builtin->variant, call->builtin->name, call->arguments, call->count);
}

static bool is_integer(Term x)
{
    return is_tile(x) && elem_is(x.elem, CLASS_INTEGER);
}

Term builtin_rounding(Checker *cx, const Call *call)
{
    return is_integer(call->arguments[0]) ? call->arguments[0] : builtin_elementwise(cx, call);
}

Term builtin_where(Checker *cx, const Call *call)
{
    return apply_select(cx, call->arguments[0], call->arguments[1], call->arguments[2]);
}

/* Gives three numbers their common type, unless none has a type. */
static bool unify_three(Checker *cx, const Call *call, Term *x)
{
    bool untyped = true;
    for (int i = 0; i < 3; i++) {
        x[i] = call->arguments[i];
        untyped &= is_untyped(x[i]);
        if (!require_class(cx, x[i], CLASS_NUMBER, call->builtin->name))
            return false;
    }
    return untyped || unify(cx, x, 3, call->builtin->name);
}

Term builtin_clamp(Checker *cx, const Call *call)
{
    Term x[3];
    return unify_three(cx, call, x) ? apply_binary(cx, OP_MIN, apply_binary(cx, OP_MAX, x[0], x[1]), x[2]) : ERROR_TERM;
}

Term builtin_fma(Checker *cx, const Call *call)
{
    const Term *given = call->arguments;
    if (!is_integer(given[0]) || !is_integer(given[1]) || !is_integer(given[2]))
        return apply(cx, OP_FMA, "fma", given, 3);
    Term x[3];
    return unify_three(cx, call, x) ? apply_binary(cx, OP_ADD, apply_binary(cx, OP_MUL, x[0], x[1]), x[2]) : ERROR_TERM;
}

Term builtin_isnan(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    if (!require_class(cx, x, CLASS_NUMBER, "isnan"))
        return ERROR_TERM;
    if (is_integer(x) && shape_of(x).rank == 0)
        return term_bool(false);
    return apply_binary(cx, OP_NE, x, x);
}

Term builtin_mma(Checker *cx, const Call *call)
{
    bool fast;
    if (!require_optional_flag(cx, call, 3, &fast))
        return ERROR_TERM;
    fast |= call->arguments[3].kind == TERM_NOTHING && allows_tf32(cx, call->arguments[0]);
    return product(cx, call->arguments[0], call->arguments[1], call->arguments[2], fast);
}

Term builtin_real(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    if (!require_class(cx, x, CLASS_NUMBER, "it"))
        return ERROR_TERM;
    if (is_untyped(x))
        return x.kind == TERM_INTEGER ? term_float((double)x.integer) : x;
    return x.elem == ELEM_F64 ? x : convert(cx, x, ELEM_F32);
}

Term builtin_quotient(Checker *cx, const Call *call)
{
    Term quotient = apply_binary(cx, OP_DIV, call->arguments[0], call->arguments[1]);
    if (quotient.kind == TERM_VALUE && defined_by(quotient.value, OP_DIV))
        attr_set(cx->b.kernel, quotient.value->def, ATTR_FAST, true);
    return quotient;
}

Term builtin_word(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    if (!require_class(cx, x, CLASS_INTEGER, "it"))
        return ERROR_TERM;
    return x.kind == TERM_INTEGER ? term_constant(ELEM_U64, (uint64_t)x.integer) : convert(cx, x, ELEM_U64);
}
