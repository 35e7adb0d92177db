/* Tile IR's tiles may have more axes than tilec's. Such a tile is held with its leading axes merged, which is all that
 * elementwise instructions need. The others work on one axis at a time, and see the rest as two: before it, and
 * after. */
#include "frontend/tileir/translator.h"

/* The elements in the axes from `first` up to `end`. */
static int elements_in(Shape shape, int first, int end)
{
    int elements = 1;
    for (int axis = first; axis < end; axis++)
        elements *= shape.dim[axis];
    return elements;
}

Shape held_shape(Shape shape)
{
    int spare = shape.rank - MAX_TILE_RANK;
    if (spare <= 0)
        return shape;
    Shape held = {MAX_TILE_RANK, {elements_in(shape, 0, spare + 1)}};
    for (int axis = 1; axis < held.rank; axis++)
        held.dim[axis] = shape.dim[spare + axis];
    return held;
}

static Shape shape_around(Shape shape, int axis)
{
    return (Shape){3, {elements_in(shape, 0, axis), shape.dim[axis], elements_in(shape, axis + 1, shape.rank)}};
}

Value *tile_along_axis(Translator *t, const DecodedValue *value, int *axis)
{
    Value *tile = whole_tile_of(t, value);
    Shape shape = shape_from(t, value->type->shape);
    if (t->instruction->number >= (uint64_t)shape.rank)
        invalid(t, "names an axis that is not there");
    *axis = t->failed ? 0 : (int)t->instruction->number;
    if (shape.rank <= MAX_TILE_RANK)
        return tile;
    tile = build_reshape(&t->b, tile, shape_around(shape, *axis));
    *axis = 1;
    return tile;
}

Value *broadcast_by_axes(Builder *b, Value *x, Shape from, Shape to)
{
    for (int axis = 0; axis < to.rank; axis++) {
        if (from.dim[axis] == to.dim[axis])
            continue;
        x = build_reshape(b, x, shape_around(from, axis));
        from.dim[axis] = to.dim[axis];
        x = build_broadcast(b, x, shape_around(from, axis));
    }
    return build_reshape(b, x, held_shape(to));
}

/* Each step brings the next axis of the result forward, past those that are still to come. */
Value *permute_by_axes(Builder *b, Value *x, Shape shape, const int *axes)
{
    int origin[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (int to = 0; to < shape.rank; to++) {
        int from = to;
        while (origin[from] != axes[to])
            from++;
        if (from == to)
            continue;
        int length = shape.dim[from];
        Shape parts = {
            4, {elements_in(shape, 0, to), elements_in(shape, to, from), length, shape_around(shape, from).dim[2]}};
        x = build_permute(b, build_reshape(b, x, parts), (int[]){0, 2, 1, 3});
        for (; from > to; from--) {
            origin[from] = origin[from - 1];
            shape.dim[from] = shape.dim[from - 1];
        }
        shape.dim[to] = length;
    }
    return build_reshape(b, x, held_shape(shape));
}

Value *extract_by_axes(Builder *b, Value *x, Shape from, Shape to, Value *const *starts)
{
    for (int axis = 0; axis < to.rank; axis++) {
        if (from.dim[axis] == to.dim[axis])
            continue;
        Shape around = shape_around(from, axis);
        Value *zero = build_i64(b, 0), *source = build_reshape(b, x, around), *all = build_bool(b, true);
        Access access = {source,
                         3,
                         {zero, starts[axis], zero},
                         {around.dim[0], to.dim[axis], around.dim[2]},
                         .mask = all,
                         .value = build_const(b, x->type.elem, 0)};
        x = result(build_access(b, OP_EXTRACT, access), 0);
        from.dim[axis] = to.dim[axis];
    }
    return build_reshape(b, x, held_shape(to));
}
