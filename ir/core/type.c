#include "ir/core/type.h"

#include "ir/core/layout.h"

#include <string.h>

const ElemInfo elem_info[ELEM_COUNT] = {
#define ELEM(id, name, bits, class, exponent, fraction) {#name, bits, CLASS_##class, exponent, fraction},
#include "ir/core/elems.def"
#undef ELEM
};

bool shape_equal(Shape a, Shape b)
{
    return a.rank == b.rank && memcmp(a.dim, b.dim, (size_t)a.rank * sizeof *a.dim) == 0;
}

Shape shape_split(Shape shape, int axis, int length)
{
    for (int i = shape.rank++; i > axis; i--)
        shape.dim[i] = shape.dim[i - 1];
    shape.dim[axis] /= length;
    shape.dim[axis + 1] = length;
    return shape;
}

int shape_elements(Shape shape)
{
    int count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.dim[axis];
    return count;
}

const char *shape_string(Arena *arena, Shape shape)
{
    Text text = {.arena = arena};
    text_put(&text, "[");
    for (int axis = 0; axis < shape.rank; axis++)
        text_format(&text, "%s%d", axis ? ", " : "", shape.dim[axis]);
    text_put(&text, "]");
    return text_string(&text);
}

bool type_equal(Type a, Type b)
{
    return a.kind == b.kind && a.elem == b.elem && shape_equal(a.shape, b.shape) && layout_equal(a.layout, b.layout) &&
           a.shared.inner == b.shared.inner && a.shared.swizzle == b.shared.swizzle && a.shared.rows == b.shared.rows;
}
