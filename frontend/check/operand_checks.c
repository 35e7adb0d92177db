/* The requirements that constructs have of their operands, each with its message. */
#include "frontend/check/checker.h"

static const char *class_string(int classes)
{
    switch (classes) {
    case CLASS_BOOLEAN: return "bools";
    case CLASS_INTEGER: return "integers";
    case CLASS_FLOAT: return "floats";
    case CLASS_BITS: return "integers or bools";
    default: return "numbers";
    }
}

static bool reject_term(Checker *cx, Term term, const char *what, const char *wanted)
{
    if (!is_error(term))
        fail(cx, "%s must be %s, but it is %s%s", what, wanted, describe(cx, term),
             term.kind == TERM_FUTURE ? how_to_get_a_tile(term) : "");
    return false;
}

const char *how_to_get_a_tile(Term term)
{
    if (term.kind == TERM_FUTURE)
        return "; it cannot be read before its wait, so write wait(...) around it";
    if (is_object(term, OP_CHANNEL))
        return "; receive(...) gives its tiles";
    if (term.kind == TERM_TENSOR_LIST)
        return "; pick an item first, as in x[t][i +: 64]";
    return term.kind == TERM_TENSOR || is_object(term, OP_ARRAY) ? "; load a tile from it with a subscript" : "";
}

bool require_tile(Checker *cx, Term term, const char *what)
{
    if (is_tile(term) || is_error(term))
        return is_tile(term);
    fail(cx, "%s needs a tile or a number, but got %s%s", what, describe(cx, term), how_to_get_a_tile(term));
    return false;
}

bool require_class(Checker *cx, Term term, int classes, const char *what)
{
    if (!require_tile(cx, term, what))
        return false;
    if (elem_is(term.elem, classes))
        return true;
    const char *remedy = "";
    if (classes == CLASS_BOOLEAN)
        remedy = "; compare it, as in x != 0";
    else if (term.elem == ELEM_BOOL)
        remedy = "; convert it first, as in i32(x)";
    else if (term.elem == ELEM_E2M1)
        remedy = "; 4-bit floats have no arithmetic, so convert it first, as in f32(x)";
    else if (elem_is(term.elem, CLASS_NARROW_FLOAT))
        remedy = "; 8-bit floats have no arithmetic, so convert it first, as in f32(x)";
    fail(cx, "%s works on %s, but got %s%s", what, class_string(classes), describe(cx, term), remedy);
    return false;
}

bool require_scalar(Checker *cx, Term term, int classes, const char *what)
{
    if (is_tile(term) && shape_of(term).rank == 0 && elem_is(term.elem, classes))
        return true;
    return reject_term(cx, term, what, classes == CLASS_BOOLEAN ? "a bool scalar" : "an integer scalar");
}

bool require_type(Checker *cx, Term term, const char *what)
{
    return term.kind == TERM_TYPE || reject_term(cx, term, what, "an element type such as f32");
}

bool require_flag(Checker *cx, Term term, const char *what, bool *flag)
{
    *flag = is_const_bool(term, true);
    return *flag || is_const_bool(term, false) || reject_term(cx, term, what, "true or false, known at compile time");
}

bool require_int_in(Checker *cx, Term term, const char *what, int min, int max, int *count)
{
    Integer integer;
    if (term.kind == TERM_VALUE && shape_of(term).rank == 0) {
        fail(cx,
             "%s must be known at compile time, but it is %s; use a knob or a const, not an extent, a scalar parameter "
             "or a var",
             what, describe(cx, term));
        return false;
    }
    if (!known_integer(term, &integer))
        return reject_term(cx, term, what, "an integer");
    if (integer < min || integer > max) {
        fail(cx, "%s must be from %d to %d, but it is %s", what, min, max, integer_string(cx, integer));
        return false;
    }
    *count = (int)integer;
    return true;
}

bool require_axis(Checker *cx, Term term, Shape shape, int *axis)
{
    if (shape.rank == 0) {
        fail(cx, "this works along an axis, but a scalar has none");
        return false;
    }
    const char *what = arena_format(cx->arena, "an axis of %s", shape_string(cx->arena, shape));
    if (!require_int_in(cx, term, what, -shape.rank, shape.rank - 1, axis))
        return false;
    *axis += *axis < 0 ? shape.rank : 0;
    return true;
}

bool require_tile_limits(Checker *cx, Shape shape)
{
    if (shape.rank > MAX_TILE_RANK) {
        fail(cx, "this tile would have %d axes, and the limit is %d", shape.rank, MAX_TILE_RANK);
        return false;
    }
    int64_t elements = 1;
    for (int axis = 0; axis < shape.rank && elements <= MAX_TILE_ELEMENTS; axis++)
        elements *= shape.dim[axis];
    if (elements > MAX_TILE_ELEMENTS)
        fail(cx, "a tile of shape %s is too large: the limit is %d elements", shape_string(cx->arena, shape),
             MAX_TILE_ELEMENTS);
    return elements <= MAX_TILE_ELEMENTS;
}

bool require_shape(Checker *cx, Term term, Shape *shape)
{
    if (term.kind != TERM_LIST)
        return reject_term(cx, term, "a shape", "a list such as [64, 32]");
    *shape = (Shape){.rank = term.group->count};
    for (int axis = 0; axis < shape->rank && axis < MAX_RANK; axis++) {
        if (!require_int_in(cx, term.group->items[axis], "a tile's extent", 1, MAX_TILE_ELEMENTS, &shape->dim[axis]))
            return false;
    }
    return require_tile_limits(cx, *shape);
}
