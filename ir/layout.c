#include "ir/layout.h"

#include <string.h>

bool layout_equal(const Layout *a, const Layout *b)
{
    if (!a || !b)
        return a == b;
    return a->count == b->count && memcmp(a->digit, b->digit, (size_t)a->count * sizeof(Digit)) == 0;
}

static bool continues(Digit low, Digit high)
{
    return low.level == high.level && low.axis == high.axis && (int64_t)low.step * low.radix == high.step;
}

/* Whether the digits on `axis` form one mixed-radix number that reaches `extent`. */
static bool covers_axis(const Layout *layout, int axis, int extent)
{
    int64_t reach = 1;
    for (int i = 0; i < layout->count; i++) {
        if (layout->digit[i].axis != axis)
            continue;
        int next = 0;
        while (next < layout->count && (layout->digit[next].axis != axis || layout->digit[next].step != reach))
            next++;
        if (next == layout->count)
            return false;
        reach *= layout->digit[next].radix;
    }
    return reach >= extent;
}

bool layout_is_valid(const Layout *layout, Shape shape)
{
    int64_t size[LEVEL_COUNT] = {1, 1, 1, 1};
    for (int i = 0; i < layout->count; i++) {
        Digit digit = layout->digit[i];
        if (digit.radix < 2 || digit.axis < NO_AXIS || digit.axis >= shape.rank)
            return false;
        if (digit.axis == NO_AXIS && (digit.step != 0 || digit.level == LEVEL_REGISTER))
            return false;
        if (i > 0 && (digit.level < layout->digit[i - 1].level || continues(layout->digit[i - 1], digit)))
            return false;
        size[digit.level] *= digit.radix;
        if (size[digit.level] > MAX_TILE_ELEMENTS)
            return false;
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!covers_axis(layout, axis, shape.dim[axis]))
            return false;
    }
    return size[LEVEL_LANE] == WARP_LANES;
}
