/* Histograms, and what sorting.tile builds its functions on. */
#include "frontend/check/builtin.h"

/* An integer of any width as a u32 that is below `bins` only if the integer is in range, and its mask true. */
static Term bin_numbers(Checker *cx, Term x, Term mask, int bins)
{
    Term outside = term_constant(ELEM_U32, (uint64_t)bins);
    Term numbers = convert(cx, x, ELEM_U32);
    if (elem_bytes(x.elem) > 4) {
        Term inside = apply_binary(cx, OP_LT, convert(cx, x, ELEM_U64), term_integer(bins));
        numbers = apply_select(cx, inside, numbers, outside);
    }
    return mask.kind == TERM_NOTHING ? numbers : apply_select(cx, mask, numbers, outside);
}

static bool require_mask(Checker *cx, Term mask, Term x)
{
    if (mask.kind == TERM_NOTHING)
        return true;
    if (!require_class(cx, mask, CLASS_BOOLEAN, "a mask"))
        return false;
    bool fits = broadcasts_to(shape_of(mask), shape_of(x));
    if (!fits)
        fail(cx, "the mask, %s, does not broadcast to %s", describe(cx, mask), shape_string(cx->arena, shape_of(x)));
    return fits;
}

Term builtin_histogram(Checker *cx, const Call *call)
{
    enum { X, BINS, MASK, AXIS };
    Term x = call->arguments[X];
    Shape shape = shape_of(x);
    bool has_axis = call->arguments[AXIS].kind != TERM_NOTHING;
    int bins;
    int axis = 0;
    if (!require_class(cx, x, CLASS_INTEGER, "histogram") || !require_mask(cx, call->arguments[MASK], x) ||
        !require_int_in(cx, call->arguments[BINS], "the number of bins", 1, MAX_TILE_ELEMENTS, &bins) ||
        (has_axis && !require_axis(cx, call->arguments[AXIS], shape, &axis)))
        return ERROR_TERM;
    Shape counted = has_axis ? shape : (Shape){.rank = 1};
    counted.dim[axis] = bins;
    Term numbers = bin_numbers(cx, is_untyped(x) ? convert(cx, x, x.elem) : x, call->arguments[MASK], bins);
    if (is_error(numbers) || !require_tile_limits(cx, counted))
        return ERROR_TERM;

    Value *keys = build_broadcast(&cx->b, materialize(cx, numbers), shape.rank ? shape : (Shape){1, {1}});
    Value *counts = build_value(&cx->b, OP_HISTOGRAM, type_tile(ELEM_I32, counted), OPERANDS(keys));
    if (has_axis)
        attr_set(cx->b.kernel, counts->def, ATTR_AXIS, axis);
    return term_value(counts);
}

Term builtin_lines(Checker *cx, const Call *call)
{
    Shape shape = shape_of(call->arguments[0]);
    int axis;
    return require_axis(cx, call->arguments[1], shape, &axis) ? term_integer(shape_elements(shape) / shape.dim[axis])
                                                              : ERROR_TERM;
}

Term builtin_is_tuple(Checker *cx, const Call *call)
{
    (void)cx;
    return term_bool(call->arguments[0].kind == TERM_TUPLE);
}

Term builtin_reordered(Checker *cx, const Call *call)
{
    const Group *tiles = call->arguments[0].group;
    Shape shape = shape_of(call->arguments[1]);
    Term *taken = NEW_ARRAY(cx->arena, Term, tiles->count);
    for (int i = 0; i < tiles->count; i++) {
        if (!require_tile(cx, tiles->items[i], "each of the values"))
            return ERROR_TERM;
        if (!broadcasts_to(shape_of(tiles->items[i]), shape))
            return fail(cx, "the values, %s, do not broadcast to the keys' shape, %s", describe(cx, tiles->items[i]),
                        shape_string(cx->arena, shape));
        Term whole = term_value(build_broadcast(&cx->b, materialize(cx, tiles->items[i]), shape));
        taken[i] = builtin_take(cx, &(Call){.arguments = (Term[]){whole, call->arguments[1], call->arguments[2]}});
    }
    return term_group(cx, TERM_TUPLE, taken, tiles->count, NULL);
}

/* The library has checked the arguments. */
Term builtin_collect(Checker *cx, const Call *call)
{
    OpKind kind = (OpKind)call->builtin->variant;
    const Group *tiles = call->arguments[0].group;
    Shape shape;
    int axis;
    if (!common_shape(cx, tiles->items, tiles->count, &shape) || !require_axis(cx, call->arguments[1], shape, &axis))
        return ERROR_TERM;
    Values operands = {0};
    for (int i = 0; i < tiles->count; i++)
        PUSH(cx->arena, &operands, build_broadcast(&cx->b, materialize(cx, tiles->items[i]), shape));
    Op *op = build_op(&cx->b, kind, operands.items, operands.count);
    attr_set(cx->b.kernel, op, ATTR_AXIS, axis);

    shape.dim[axis] = (int)call->arguments[2].integer;
    Term *results = NEW_ARRAY(cx->arena, Term, tiles->count);
    for (int i = kind == OP_COMPACT; i < tiles->count; i++) {
        Value *collected = op_add_result(cx->b.kernel, op, type_tile(tiles->items[i].elem, shape));
        results[collected->index] = term_value(collected);
    }
    return term_group(cx, TERM_TUPLE, results, op->results.count, NULL);
}
