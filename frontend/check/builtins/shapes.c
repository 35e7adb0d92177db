/* The built-in functions that make tiles, or move their elements. */
#include "frontend/check/builtin.h"

#include "ir/core/scalar.h"

static const char *shape_text(Checker *cx, Shape shape)
{
    return shape_string(cx->arena, shape);
}

static Term broadcast(Checker *cx, Term x, Shape shape)
{
    if (!broadcasts_to(shape_of(x), shape))
        return fail(cx, "%s does not broadcast to %s", describe(cx, x), shape_text(cx, shape));
    return shape.rank && !is_error(x) ? term_value(build_broadcast(&cx->b, materialize(cx, x), shape)) : x;
}

Term builtin_full(Checker *cx, const Call *call)
{
    Term type = call->arguments[call->count - 1];
    Term value = call->builtin->variant ? call->arguments[1] : term_integer(0);
    Shape shape;
    if (!require_shape(cx, call->arguments[0], &shape) || !require_type(cx, type, "the last argument") ||
        !require_tile(cx, value, "full"))
        return ERROR_TERM;
    return broadcast(cx, convert(cx, value, type.elem), shape);
}

Term builtin_arange(Checker *cx, const Call *call)
{
    Shape shape = {.rank = 1};
    if (!require_int_in(cx, call->arguments[0], "the length of arange", 1, MAX_TILE_ELEMENTS, &shape.dim[0]))
        return ERROR_TERM;
    return term_value(build_positions(&cx->b, shape, 0));
}

Term builtin_reshape(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    Shape shape;
    if (!require_tile(cx, x, "reshape") || !require_shape(cx, call->arguments[1], &shape))
        return ERROR_TERM;
    if (shape_elements(shape) != shape_elements(shape_of(x)))
        return fail(cx, "cannot reshape %s to %s: that would make %d elements of %d", shape_text(cx, shape_of(x)),
                    shape_text(cx, shape), shape_elements(shape), shape_elements(shape_of(x)));
    return term_value(build_reshape(&cx->b, materialize(cx, x), shape));
}

Term builtin_permute(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    Term list = call->arguments[1];
    if (!require_tile(cx, x, "permute"))
        return ERROR_TERM;
    Shape shape = shape_of(x);
    if (list.kind != TERM_LIST || list.group->count != shape.rank)
        return fail(cx, "permute needs a list of the %d axes of %s, but got %s", shape.rank, shape_text(cx, shape),
                    describe(cx, list));

    int axes[MAX_RANK];
    bool named[MAX_RANK] = {false};
    for (int i = 0; i < shape.rank; i++) {
        if (!require_axis(cx, list.group->items[i], shape, &axes[i]))
            return ERROR_TERM;
        if (named[axes[i]])
            return fail(cx, "permute names axis %d twice", axes[i]);
        named[axes[i]] = true;
    }
    return shape.rank ? term_value(build_permute(&cx->b, x.value, axes)) : x;
}

Term builtin_broadcast(Checker *cx, const Call *call)
{
    Shape shape;
    if (!require_tile(cx, call->arguments[0], "broadcast") || !require_shape(cx, call->arguments[1], &shape))
        return ERROR_TERM;
    return broadcast(cx, call->arguments[0], shape);
}

static Shape with_extent(Shape shape, int axis, int extent)
{
    shape.dim[axis] = extent;
    return shape;
}

Term builtin_concat(Checker *cx, const Call *call)
{
    Term tiles[] = {call->arguments[0], call->arguments[1]};
    Shape a = shape_of(tiles[0]);
    Shape b = shape_of(tiles[1]);
    int axis;
    if (!require_tile(cx, tiles[0], "concat") || !require_tile(cx, tiles[1], "concat") ||
        !require_axis(cx, call->arguments[2], a, &axis))
        return ERROR_TERM;
    if (!shape_equal(with_extent(a, axis, 1), with_extent(b, axis, 1)))
        return fail(cx, "cannot concat %s and %s along axis %d: their other axes must agree", shape_text(cx, a),
                    shape_text(cx, b), axis);
    Shape shape = with_extent(a, axis, a.dim[axis] + b.dim[axis]);
    if (!require_tile_limits(cx, shape) || !unify(cx, tiles, 2, "concat"))
        return ERROR_TERM;
    Value *both =
        build_value(&cx->b, OP_CONCAT, type_tile(tiles[0].elem, shape), OPERANDS(tiles[0].value, tiles[1].value));
    attr_set(cx->b.kernel, both->def, ATTR_AXIS, axis);
    return term_value(both);
}

/* Gathers on the axes from the first to the last along which the indices vary, and takes the outer ones whole. */
static Term take(Checker *cx, Value *x, Value *indices, int axis, Shape shape)
{
    Builder *b = &cx->b;
    int first = axis;
    int last = axis;
    for (int i = 0; i < shape.rank; i++) {
        first = i < first && indices->type.shape.dim[i] > 1 ? i : first;
        last = i > last && indices->type.shape.dim[i] > 1 ? i : last;
    }
    Shape gathered = {.rank = last - first + 1};
    Shape given = gathered;
    for (int i = first; i <= last; i++) {
        gathered.dim[i - first] = shape.dim[i];
        given.dim[i - first] = indices->type.shape.dim[i];
    }

    Access access = {
        .source = x, .rank = shape.rank, .mask = build_bool(b, true), .value = build_const(b, x->type.elem, 0)};
    for (int i = 0; i < shape.rank; i++) {
        bool outer = i < first || i > last;
        access.box[i] = outer ? shape.dim[i] : i != axis && x->type.shape.dim[i] == 1 ? BOX_POINT : BOX_GATHER;
        if (access.box[i] != BOX_GATHER) {
            access.index[i] = build_i64(b, 0);
            continue;
        }
        Value *index = i == axis ? build_reshape(b, indices, given) : build_positions(b, gathered, i - first);
        access.index[i] = build_broadcast(b, build_convert(b, index, ELEM_I64), gathered);
    }
    return term_value(result(build_access(b, OP_EXTRACT, access), 0));
}

Term builtin_take(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    Term indices = call->arguments[1];
    Shape from = shape_of(x);
    Shape shape = shape_of(indices);
    int axis;
    if (!require_tile(cx, x, "take") || !require_class(cx, indices, CLASS_INTEGER, "take's 'indices'") ||
        !require_axis(cx, call->arguments[2], from, &axis))
        return ERROR_TERM;
    for (int i = 0; i < shape.rank; i++)
        shape.dim[i] = i != axis && shape.dim[i] == 1 && i < from.rank ? from.dim[i] : shape.dim[i];
    if (shape.rank != from.rank || !broadcasts_to(with_extent(from, axis, 1), shape))
        return fail(cx,
                    "take needs indices of the same rank as %s, whose axes other than %d broadcast with it, "
                    "but got %s",
                    shape_text(cx, from), axis, describe(cx, indices));
    return require_tile_limits(cx, shape) ? take(cx, x.value, indices.value, axis, shape) : ERROR_TERM;
}

Term builtin_bitcast(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    Elem to = call->arguments[1].elem;
    if (!require_tile(cx, x, "bitcast") || !require_type(cx, call->arguments[1], "the second argument"))
        return ERROR_TERM;
    if (x.elem == ELEM_BOOL || to == ELEM_BOOL)
        return fail(cx, "a bool has no bits to cast; convert it, as in u8(x), or compare, as in x != 0");
    Shape shape = shape_of(x);
    if (elem_bits(x.elem) == elem_bits(to)) {
        x = convert(cx, x, x.elem);
        if (x.kind == TERM_CONSTANT)
            return term_constant(to, scalar_evaluate(OP_BITCAST, to, x.elem, &x.bits));
        return is_error(x) || x.elem == to ? x : term_value(build_bitcast(&cx->b, x.value, to));
    }

    int bits = shape.rank ? shape.dim[shape.rank - 1] * elem_bits(x.elem) : 1;
    if (shape.rank == 0 || bits % elem_bits(to) != 0)
        return fail(cx, "a bitcast to another width needs a last axis that is a whole number of %s, but got %s",
                    elem_info[to].name, describe(cx, x));
    shape.dim[shape.rank - 1] = bits / elem_bits(to);
    if (!require_tile_limits(cx, shape))
        return ERROR_TERM;
    return term_value(build_value(&cx->b, OP_REPACK, type_tile(to, shape), OPERANDS(x.value)));
}

Term builtin_unpack4(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    Shape shape = shape_of(x);
    if (shape.rank == 0 || (x.elem != ELEM_U8 && x.elem != ELEM_I8))
        return fail(cx, "unpack4 needs a tile of u8 or i8 with at least one axis, but got %s", describe(cx, x));
    shape.dim[shape.rank - 1] *= 2;
    if (!require_tile_limits(cx, shape))
        return ERROR_TERM;
    return term_value(build_value(&cx->b, OP_UNPACK4, type_tile(x.elem, shape), OPERANDS(x.value)));
}

Term builtin_positions(Checker *cx, const Call *call)
{
    Shape shape = shape_of(call->arguments[0]);
    int axis;
    if (!require_class(cx, call->arguments[0], CLASS_NUMBER, "it") ||
        !require_axis(cx, call->arguments[1], shape, &axis))
        return ERROR_TERM;
    for (int i = 0; i < shape.rank; i++)
        shape.dim[i] = i == axis ? shape.dim[i] : 1;
    return term_value(build_positions(&cx->b, shape, axis));
}

Term builtin_resized(Checker *cx, const Call *call)
{
    Shape shape = shape_of(call->arguments[0]);
    int axis;
    if (!require_axis(cx, call->arguments[1], shape, &axis) ||
        !require_int_in(cx, call->arguments[2], "the number to keep", 1, shape.dim[axis], &shape.dim[axis]))
        return ERROR_TERM;
    return shape_term(cx, shape);
}
