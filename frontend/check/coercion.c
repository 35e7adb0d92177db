/* Implicit conversions: which element type widens to which, and how shapes broadcast. */
#include "frontend/check/checker.h"

#include "ir/core/scalar.h"

#include <math.h>

static const char *name_of(Elem elem)
{
    return elem_info[elem].name;
}

static uint64_t convert_bits(Elem to, Elem from, uint64_t bits)
{
    return to == from ? bits : scalar_evaluate(OP_CONVERT, to, from, &bits);
}

static Term convert_integer(Checker *cx, Integer integer, Elem elem)
{
    if (elem_is(elem, CLASS_INTEGER)) {
        Integer min = (int64_t)scalar_min(elem);
        Integer max = scalar_max(elem);
        if (integer < min || integer > max)
            return fail(cx, "%s does not fit in %s, which holds %s to %s", integer_string(cx, integer), name_of(elem),
                        integer_string(cx, min), integer_string(cx, max));
    }
    return term_constant(elem, convert_bits(elem, integer < 0 ? ELEM_I64 : ELEM_U64, (uint64_t)integer));
}

Term convert(Checker *cx, Term tile, Elem elem)
{
    switch (tile.kind) {
    case TERM_INTEGER: return convert_integer(cx, tile.integer, elem);
    case TERM_FLOAT: return term_constant(elem, scalar_from_double(elem, tile.real));
    case TERM_CONSTANT: return term_constant(elem, convert_bits(elem, tile.elem, tile.bits));
    case TERM_VALUE: return term_value(build_convert(&cx->b, tile.value, elem));
    default: return ERROR_TERM;
    }
}

Value *materialize(Checker *cx, Term tile)
{
    if (tile.kind == TERM_VALUE)
        return tile.value;
    Term constant = convert(cx, tile, tile.elem);
    return build_const(&cx->b, tile.elem, is_error(constant) ? 0 : constant.bits);
}

/* Whether arithmetic on the two types is done in the second. */
static bool promotes(Elem from, Elem to)
{
    if (from == to)
        return true;
    if (elem_is(from, CLASS_INTEGER) && elem_is(to, CLASS_FLOAT))
        return true;
    int wider = elem_is(from, CLASS_UNSIGNED) ? CLASS_INTEGER : elem_info[from].class & CLASS_NUMBER;
    return elem_is(to, wider) && elem_bytes(to) > elem_bytes(from);
}

static bool widens_exactly(Elem narrow, Elem to)
{
    return elem_is(narrow, CLASS_NARROW_FLOAT) && elem_is(to, CLASS_FLOAT) && !(narrow == ELEM_E8M0 && to == ELEM_F16);
}

/* Whether an extent is among the few operations that lead to `value`. */
static bool comes_from_extent(const Value *value, int depth)
{
    const Op *op = value->def;
    if (!op || !op_is(op, ELEMENTWISE) || depth == 0)
        return op && op->kind == OP_EXTENT;
    for (int i = 0; i < op->operand_count; i++) {
        if (operand(op, i)->type.elem == ELEM_I64 && comes_from_extent(operand(op, i), depth - 1))
            return true;
    }
    return false;
}

static Term widen_untyped(Checker *cx, Term number, Elem elem, const char *what)
{
    if (elem == ELEM_BOOL)
        return fail(cx, "%s is bool, but got %s; write true or false", what, describe(cx, number));
    if (number.kind == TERM_FLOAT && elem_is(elem, CLASS_INTEGER))
        return fail(cx, "%s is %s, but got %s; write %s(...) to truncate it", what, name_of(elem), describe(cx, number),
                    name_of(elem));
    double largest = scalar_to_double(elem, scalar_max(elem));
    if (number.kind == TERM_INTEGER && !elem_is(elem, CLASS_INTEGER) && fabs((double)number.integer) > largest)
        return fail(cx, "%s does not fit in %s, whose largest value is %.0f", integer_string(cx, number.integer),
                    name_of(elem), largest);
    return convert(cx, number, elem);
}

Term widen(Checker *cx, Term tile, Elem elem, const char *what)
{
    enum { EXTENT_SEARCH_DEPTH = 4 };
    if (!require_tile(cx, tile, what))
        return ERROR_TERM;
    if (is_untyped(tile))
        return widen_untyped(cx, tile, elem, what);
    if (!promotes(tile.elem, elem) && !widens_exactly(tile.elem, elem))
        return fail(cx, "%s is %s, but got %s, which does not widen to that; write %s(...) to convert it", what,
                    name_of(elem), describe(cx, tile), name_of(elem));
    if (elem == ELEM_F16 && tile.elem == ELEM_I64 && tile.kind == TERM_VALUE && shape_of(tile).rank == 0 &&
        comes_from_extent(tile.value, EXTENT_SEARCH_DEPTH))
        warning(cx, "an i64 extent becomes f16 here, which is inexact past 2048 and infinite past 65504; "
                    "keep it in f32, or write f16(...) if that is meant");
    return convert(cx, tile, elem);
}

static const char *why_no_common_type(Elem a, Elem b)
{
    if (a == ELEM_BOOL || b == ELEM_BOOL)
        return "a bool needs a conversion, as in i32(x)";
    if (elem_is(a, CLASS_NARROW_FLOAT) || elem_is(b, CLASS_NARROW_FLOAT))
        return a == ELEM_E2M1 || b == ELEM_E2M1 ? "a 4-bit float needs a conversion, as in f32(x)"
                                                : "an 8-bit float needs a conversion, as in f32(x)";
    if (elem_is(a, CLASS_FLOAT))
        return "neither holds the other, so convert one, or both to f32";
    return "signed meets unsigned only if the signed type is wider, so convert one";
}

bool common_elem(Checker *cx, const Term *tiles, int count, const char *what, Elem *elem)
{
    const Term *widest = NULL;
    bool has_float = false;
    for (const Term *tile = tiles; tile < tiles + count; tile++) {
        has_float |= tile->kind == TERM_FLOAT;
        if (is_untyped(*tile) || (widest && promotes(tile->elem, widest->elem)))
            continue;
        if (widest && !promotes(widest->elem, tile->elem)) {
            fail(cx, "%s cannot mix %s with %s: %s", what, name_of(widest->elem), name_of(tile->elem),
                 why_no_common_type(widest->elem, tile->elem));
            return false;
        }
        widest = tile;
    }

    *elem = widest ? widest->elem : ELEM_I64;
    if (has_float && elem_is(*elem, CLASS_INTEGER))
        *elem = ELEM_F32;
    return true;
}

bool unify(Checker *cx, Term *tiles, int count, const char *what)
{
    Elem elem;
    if (!common_elem(cx, tiles, count, what, &elem))
        return false;
    for (int i = 0; i < count; i++) {
        tiles[i] = widen(cx, tiles[i], elem, "the other operand");
        if (is_error(tiles[i]))
            return false;
    }
    return true;
}

bool broadcasts_to(Shape from, Shape to)
{
    bool fits = from.rank <= to.rank;
    for (int back = 1; fits && back <= from.rank; back++)
        fits = from.dim[from.rank - back] == 1 || from.dim[from.rank - back] == to.dim[to.rank - back];
    return fits;
}

bool common_shape(Checker *cx, const Term *tiles, int count, Shape *shape)
{
    *shape = (Shape){0};
    for (int i = 0; i < count; i++) {
        Shape next = shape_of(tiles[i]);
        Shape both = next.rank > shape->rank ? next : *shape;
        Shape shorter = next.rank > shape->rank ? *shape : next;
        for (int back = 1; back <= shorter.rank; back++) {
            if (both.dim[both.rank - back] == 1)
                both.dim[both.rank - back] = shorter.dim[shorter.rank - back];
        }
        if (!broadcasts_to(shorter, both)) {
            fail(cx,
                 "the shapes %s and %s do not broadcast together: from the last axis back, extents must be equal "
                 "or 1",
                 shape_string(cx->arena, *shape), shape_string(cx->arena, next));
            return false;
        }
        *shape = both;
    }
    return require_tile_limits(cx, *shape);
}

Value *coerce(Checker *cx, Term tile, Elem elem, Shape shape, const char *what)
{
    if (!broadcasts_to(shape_of(tile), shape)) {
        fail(cx, "%s %s%s, but got %s, which does not broadcast to that", what,
             shape.rank ? "has shape " : "is a scalar", shape.rank ? shape_string(cx->arena, shape) : "",
             describe(cx, tile));
        return NULL;
    }
    tile = widen(cx, tile, elem, what);
    if (is_error(tile))
        return NULL;
    return shape_of(tile).rank ? build_broadcast(&cx->b, tile.value, shape) : materialize(cx, tile);
}

Term to_index(Checker *cx, Term scalar, const char *what)
{
    if (!require_scalar(cx, scalar, CLASS_INTEGER, what))
        return ERROR_TERM;
    if (scalar.elem == ELEM_U64)
        scalar = apply_binary(cx, OP_MIN, scalar, term_integer(INT64_MAX));
    Term index = convert(cx, scalar, ELEM_I64);
    return index.kind == TERM_CONSTANT ? term_integer((int64_t)index.bits) : index;
}
