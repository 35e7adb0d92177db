/* Expressions, evaluated from left to right. */
#include "frontend/check/checker.h"

#include "ir/core/scalar.h"

#include <string.h>

static Term check_sequence(Checker *cx, TermKind kind, Items exprs)
{
    Term *items = NEW_ARRAY(cx->arena, Term, exprs.count);
    for (int i = 0; i < exprs.count; i++)
        items[i] = check_expr(cx, exprs.items[i].expr);
    return term_group(cx, kind, items, exprs.count, NULL);
}

static Term check_unary(Checker *cx, const Expr *expr)
{
    if (expr->op == TOKEN_AMPERSAND)
        return check_view(cx, expr->base);
    Term x = check_expr(cx, expr->base);
    const char *what = token_info[expr->op].quoted;
    if (expr->op == TOKEN_MINUS)
        return apply(cx, OP_NEG, what, &x, 1);
    if (!require_class(cx, x, expr->op == TOKEN_BANG ? CLASS_BOOLEAN : CLASS_INTEGER, what))
        return ERROR_TERM;
    return apply(cx, OP_NOT, what, &x, 1);
}

static Term check_chain(Checker *cx, const Expr *chain)
{
    Term left = check_expr(cx, chain->base);
    FOR_EACH (item, &chain->items) {
        Term right = check_expr(cx, item->expr);
        set_span(cx, span_join(chain->base->span, item->expr->span));
        left = apply_operator(cx, item->op, left, right);
    }
    return left;
}

static Term untyped_limit(Elem elem, uint64_t bits)
{
    Integer integer;
    return known_integer(term_constant(elem, bits), &integer) ? term_integer(integer)
                                                              : term_float(scalar_to_double(elem, bits));
}

static Term type_member(Checker *cx, Elem elem, const char *member)
{
    if (strcmp(member, "bits") == 0)
        return term_integer(elem_bits(elem));
    bool max = strcmp(member, "max") == 0;
    if (!max && strcmp(member, "min") != 0)
        return fail(cx, "a type has .bits, .min and .max, but no .%s", member);
    return elem == ELEM_BOOL ? term_bool(max) : untyped_limit(elem, max ? scalar_max(elem) : scalar_min(elem));
}

Term shape_term(Checker *cx, Shape shape)
{
    Term *extents = NEW_ARRAY(cx->arena, Term, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        extents[axis] = term_integer(shape.dim[axis]);
    return term_group(cx, TERM_LIST, extents, shape.rank, NULL);
}

static Term transpose(Checker *cx, Term x)
{
    int rank = shape_of(x).rank;
    if (rank < 2)
        return fail(cx, ".T needs a tile with at least two axes, but got %s", describe(cx, x));
    int axes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return term_value(build_permute(&cx->b, x.value, axes));
}

static Term check_member(Checker *cx, const Expr *expr)
{
    Term x = check_expr(cx, expr->base);
    if (is_error(x))
        return x;
    if (x.kind == TERM_TYPE)
        return type_member(cx, x.elem, expr->text);
    if (x.kind == TERM_TENSOR_LIST && strcmp(expr->text, "dtype") == 0)
        return term_type(x.elem);
    if (!is_tile(x) && x.kind != TERM_TENSOR && !is_object(x, OP_ARRAY))
        return fail(cx, "%s has no .%s%s", describe(cx, x), expr->text, how_to_get_a_tile(x));
    if (strcmp(expr->text, "dtype") == 0)
        return term_type(x.elem);
    if (strcmp(expr->text, "shape") == 0)
        return x.kind == TERM_TENSOR ? tensor_shape(cx, x) : shape_term(cx, fixed_shape(x));
    if (strcmp(expr->text, "T") == 0)
        return transpose(cx, x);
    return fail(cx, "%s has .shape, .dtype%s, but no .%s%s", describe(cx, x), is_tile(x) ? ", .T" : "", expr->text,
                is_tile(x) ? "; there are no methods, so write sum(x) or f16(x)" : "");
}

static Term evaluate(Checker *cx, const Expr *expr)
{
    switch (expr->kind) {
    case EXPR_INTEGER: return term_integer(expr->integer);
    case EXPR_FLOAT: return term_float(expr->real);
    case EXPR_STRING: return (Term){TERM_STRING, .string = expr->text};
    case EXPR_NAME: return look_up(cx, expr->text);
    case EXPR_LIST: return check_sequence(cx, TERM_LIST, expr->items);
    case EXPR_TUPLE: return check_sequence(cx, TERM_TUPLE, expr->items);
    case EXPR_UNARY: return check_unary(cx, expr);
    case EXPR_CHAIN: return check_chain(cx, expr);
    case EXPR_CALL: return check_call(cx, expr);
    case EXPR_SUBSCRIPT: return check_subscript(cx, expr);
    case EXPR_MEMBER: return check_member(cx, expr);
    case EXPR_WHOLE:
    case EXPR_NEW_AXIS:
    case EXPR_WINDOW:
    case EXPR_RANGE: break;
    }
    return fail(cx, "'%s' can only subscript a tile or a tensor", span_excerpt(cx->arena, expr->span));
}

Term check_expr(Checker *cx, const Expr *expr)
{
    if (!descend(cx))
        return ERROR_TERM;
    Span before = set_span(cx, expr->span);
    Term term = evaluate(cx, expr);
    cx->b.span = before;
    cx->depth--;
    return term;
}
