#include "ir/core/layout.h"

#include "ir/support/integers.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

bool layout_equal(const Layout *a, const Layout *b)
{
    if (!a || !b)
        return a == b;
    return a->count == b->count && memcmp(a->digit, b->digit, (size_t)a->count * sizeof(Digit)) == 0;
}

bool position_equal(Position a, Position b)
{
    return memcmp(&a, &b, sizeof a) == 0;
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

void layout_add(Layout *layout, Level level, int radix, int axis, int step)
{
    if (radix == 1 || (level == LEVEL_REGISTER && axis == NO_AXIS))
        return;
    assert(layout->count < MAX_DIGITS);
    int at = layout->count++;
    for (; at > 0 && layout->digit[at - 1].level > level; at--)
        layout->digit[at] = layout->digit[at - 1];
    layout->digit[at] = (Digit){level, radix, axis, axis == NO_AXIS ? 0 : step};
}

static int compare_registers(const void *left, const void *right)
{
    const Digit *a = left;
    const Digit *b = right;
    return a->axis != b->axis ? b->axis - a->axis : a->step - b->step;
}

const Layout *layout_keep(Arena *arena, const Layout *layout)
{
    Layout sorted = *layout;
    int registers = 0;
    while (registers < sorted.count && sorted.digit[registers].level == LEVEL_REGISTER)
        registers++;
    qsort(sorted.digit, (size_t)registers, sizeof(Digit), compare_registers);

    Layout *kept = NEW(arena, Layout);
    FOR_DIGITS (digit, &sorted) {
        if (kept->count > 0 && continues(kept->digit[kept->count - 1], *digit))
            kept->digit[kept->count - 1].radix *= digit->radix;
        else
            kept->digit[kept->count++] = *digit;
    }
    return kept;
}

int layout_size(const Layout *layout, Level level)
{
    int size = 1;
    FOR_DIGITS (digit, layout)
        size *= digit->level == level ? digit->radix : 1;
    return size;
}

int layout_weight(const Layout *layout, const Digit *digit)
{
    int weight = 1;
    for (const Digit *lower = layout->digit; lower < digit; lower++)
        weight *= lower->level == digit->level ? lower->radix : 1;
    return weight;
}

int layout_distinct(const Layout *layout, Level level)
{
    int size = 1;
    FOR_DIGITS (digit, layout)
        size *= digit->level == level && digit->axis != NO_AXIS ? digit->radix : 1;
    return size;
}

bool layout_replicates(const Layout *layout)
{
    FOR_DIGITS (digit, layout) {
        if (digit->axis == NO_AXIS)
            return true;
    }
    return !layout;
}

int layout_span(const Layout *layout, int axis, Level level)
{
    int span = 0;
    FOR_DIGITS (digit, layout)
        span += digit->axis == axis && digit->level >= level ? (digit->radix - 1) * digit->step : 0;
    return span;
}

int layout_reach(const Layout *layout, int axis)
{
    return layout_span(layout, axis, LEVEL_REGISTER) + 1;
}

Shape layout_shape(const Layout *layout, int rank)
{
    Shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dim[axis] = layout_reach(layout, axis);
    return shape;
}

bool layout_pads(const Layout *layout, Shape shape)
{
    return !shape_equal(layout_shape(layout, shape.rank), shape);
}

int layout_run(const Layout *layout, int axis, Level level)
{
    int run = layout_reach(layout, axis);
    FOR_DIGITS (digit, layout) {
        if (digit->axis == axis && digit->level > level && digit->step < run)
            run = digit->step;
    }
    return run;
}

bool layout_cuts_between_registers(const Layout *layout, int axis, int position)
{
    FOR_DIGITS (digit, layout) {
        if (digit->axis == axis && digit->level != LEVEL_REGISTER && position % (digit->step * digit->radix))
            return false;
    }
    return true;
}

int layout_fastest_axis(const Layout *layout, int rank)
{
    int best = rank - 1;
    for (Level level = LEVEL_REGISTER; level <= LEVEL_LANE; level++) {
        for (int axis = 0; axis < rank; axis++) {
            if (layout_run(layout, axis, level) > layout_run(layout, best, level))
                best = axis;
        }
        if (layout_run(layout, best, level) > 1)
            break;
    }
    return best;
}

Position layout_position(const Layout *layout, int reg)
{
    Position position = {0};
    FOR_DIGITS (digit, layout) {
        if (digit->level != LEVEL_REGISTER)
            break;
        position.at[digit->axis] += reg % digit->radix * digit->step;
        reg /= digit->radix;
    }
    return position;
}

int layout_register(const Layout *layout, Position position)
{
    int reg = 0;
    int weight = 1;
    FOR_DIGITS (digit, layout) {
        if (digit->level != LEVEL_REGISTER)
            break;
        reg += position.at[digit->axis] / digit->step % digit->radix * weight;
        weight *= digit->radix;
    }
    return reg;
}

const Layout *layout_rename(Arena *arena, const Layout *layout, const int *to)
{
    Layout renamed = {0};
    FOR_DIGITS (digit, layout)
        layout_add(&renamed, digit->level, digit->radix, digit->axis == NO_AXIS ? NO_AXIS : to[digit->axis],
                   digit->step);
    return layout_keep(arena, &renamed);
}

const Layout *layout_without(Arena *arena, const Layout *layout, int axis)
{
    int to[MAX_RANK];
    for (int i = 0; i < MAX_RANK; i++)
        to[i] = i == axis ? NO_AXIS : i;
    return layout_rename(arena, layout, to);
}

const Layout *layout_fold(Arena *arena, const Layout *layout, int axis, Level level)
{
    Layout left = {0};
    FOR_DIGITS (digit, layout) {
        if (digit->axis != axis)
            layout_add(&left, digit->level, digit->radix, digit->axis, digit->step);
        else
            layout_add(&left, digit->level, digit->radix, digit->level > level ? axis : NO_AXIS,
                       layout_reach(&left, axis));
    }
    return layout_keep(arena, &left);
}

const Layout *layout_resize(Arena *arena, const Layout *layout, int axis, int extent)
{
    Layout resized = {0};
    FOR_DIGITS (digit, layout) {
        int radix = digit->axis == axis ? least(digit->radix, divide_up(extent, digit->step)) : digit->radix;
        while (digit->level != LEVEL_REGISTER && digit->radix % radix)
            radix++;
        layout_add(&resized, digit->level, radix, digit->axis, digit->step);
        layout_add(&resized, digit->level, digit->radix / radix, NO_AXIS, 0);
    }
    int reach = layout_reach(&resized, axis);
    layout_add(&resized, LEVEL_REGISTER, divide_up(extent, reach), axis, reach);
    return layout_keep(arena, &resized);
}

const Layout *layout_spread(Arena *arena, const Layout *layout, int axis, int extent)
{
    Layout spread = {0};
    int reach = layout_reach(layout, axis);
    FOR_DIGITS (digit, layout) {
        bool takes = digit->axis == NO_AXIS && digit->level == LEVEL_LANE && extent % reach == 0;
        int radix = takes ? power_of_two_in(extent / reach, digit->radix) : 1;
        layout_add(&spread, digit->level, radix, axis, reach);
        layout_add(&spread, digit->level, digit->radix / radix, digit->axis, digit->step);
        reach *= radix;
    }
    return layout_resize(arena, &spread, axis, extent);
}

/* Whether the shapes differ only in axes of 1 on which the layout has no digits; if so, says where each axis goes. */
static bool match_axes(const Layout *layout, Shape from, Shape to, int *renamed)
{
    int next = 0;
    for (int axis = 0; axis < from.rank; axis++) {
        renamed[axis] = NO_AXIS;
        if (layout_reach(layout, axis) == 1)
            continue;
        while (next < to.rank && to.dim[next] == 1 && from.dim[axis] != 1)
            next++;
        if (next == to.rank || to.dim[next] != from.dim[axis])
            return false;
        renamed[axis] = next++;
    }
    return true;
}

/* Adds a digit whose step counts row-major positions of `shape`, cut where it crosses into the next axis. */
static bool add_flat_digit(Layout *layout, Digit digit, Shape shape)
{
    for (int axis = shape.rank - 1; digit.radix > 1; axis--) {
        int extent = shape.dim[axis];
        if (digit.step < extent) {
            int room = extent / digit.step;
            int radix = digit.radix < room ? digit.radix : room;
            if (extent % digit.step || room % radix || digit.radix % radix)
                return false;
            layout_add(layout, digit.level, radix, axis, digit.step);
            digit.radix /= radix;
            digit.step *= radix;
        }
        if (digit.radix > 1 && digit.step % extent)
            return false;
        digit.step /= extent;
    }
    return true;
}

/* Axes at either end that a reshape leaves alone may as well include their padding. */
static void pad_kept_axes(const Layout *layout, Shape *from, Shape *to)
{
    int first = 0, common = least(from->rank, to->rank);
    for (; first < common && from->dim[first] == to->dim[first]; first++)
        from->dim[first] = to->dim[first] = layout_reach(layout, first);
    for (int i = 1; i <= common - first && from->dim[from->rank - i] == to->dim[to->rank - i]; i++)
        from->dim[from->rank - i] = to->dim[to->rank - i] = layout_reach(layout, from->rank - i);
}

const Layout *layout_reshape(Arena *arena, const Layout *layout, Shape from, Shape to)
{
    int renamed[MAX_RANK];
    if (match_axes(layout, from, to, renamed))
        return layout_rename(arena, layout, renamed);
    pad_kept_axes(layout, &from, &to);
    if (layout_pads(layout, from))
        return NULL;

    Layout reshaped = {0};
    FOR_DIGITS (digit, layout) {
        Digit flat = *digit;
        for (int axis = digit->axis + 1; axis < from.rank; axis++)
            flat.step *= from.dim[axis];
        if (digit->axis == NO_AXIS)
            layout_add(&reshaped, digit->level, digit->radix, NO_AXIS, 0);
        else if (!add_flat_digit(&reshaped, flat, to))
            return NULL;
    }
    return layout_keep(arena, &reshaped);
}

const Layout *layout_split(Arena *arena, const Layout *layout, int axis, int parts)
{
    Layout split = {0};
    layout_add(&split, LEVEL_REGISTER, parts, axis, 1);
    FOR_DIGITS (digit, layout)
        layout_add(&split, digit->level, digit->radix, digit->axis, digit->step * (digit->axis == axis ? parts : 1));
    return layout_keep(arena, &split);
}

const Layout *layout_join(Arena *arena, const Layout *layout, int axis, int parts)
{
    if (layout_run(layout, axis, LEVEL_REGISTER) % parts)
        return NULL;
    Layout joined = {0};
    FOR_DIGITS (digit, layout) {
        if (digit->axis == axis && digit->step == 1)
            layout_add(&joined, digit->level, digit->radix / parts, axis, 1);
        else
            layout_add(&joined, digit->level, digit->radix, digit->axis,
                       digit->step / (digit->axis == axis ? parts : 1));
    }
    return layout_keep(arena, &joined);
}
