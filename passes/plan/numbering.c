/* The orders in which points are numbered: by rows, by columns, or in bands.
 *
 * Where a point's work grows along an axis, as under a causal mask, that axis counts fastest and from both ends by
 * turns, so that neighbouring numbers make a long point and a short one. Sorting the whole grid by length would balance
 * too, but it would part the points that share their loads in L2. */
#include "passes/plan/numbering.h"

static int padding_along(IntList padding, int axis)
{
    return padding.count ? padding.items[axis] : 1;
}

static int64_t most_points(const Facts *facts, const Op *grid, IntList padding, int axis)
{
    int64_t span = 0;
    int64_t step = facts_of(facts, operand(grid, 3 * axis + 2)).min;
    if (__builtin_sub_overflow(facts_of(facts, operand(grid, 3 * axis + 1)).max,
                               facts_of(facts, operand(grid, 3 * axis)).min, &span))
        span = INT64_MAX;
    int64_t last = span <= 0 ? 0 : (span - 1) / (step > 1 ? step : 1), padded = 0;
    return __builtin_add_overflow(last, padding_along(padding, axis), &padded) ? INT64_MAX : padded;
}

int64_t most_grid_points(const Facts *facts, const Op *grid, IntList padding)
{
    int64_t points = 1;
    for (int axis = 0; axis < grid_rank(grid); axis++) {
        if (__builtin_mul_overflow(points, most_points(facts, grid, padding, axis), &points))
            return INT64_MAX;
    }
    return points;
}

Numbering count_points(Builder *b, const Facts *facts, const Op *grid, const Plan *plan, const ValueMap *map)
{
    Numbering numbering = {.rank = grid_rank(grid), .total = build_i64(b, 1)};
    numbering.most = most_grid_points(facts, grid, plan->padding);
    Value *zero = build_i64(b, 0);
    for (int i = 0; i < numbering.rank; i++) {
        Axis *axis = &numbering.axis[i];
        Value *high = value_map_apply(map, operand(grid, 3 * i + 1));
        axis->low = value_map_apply(map, operand(grid, 3 * i));
        axis->step = build_binary(b, OP_MAX, value_map_apply(map, operand(grid, 3 * i + 2)), zero);
        axis->span = build_binary(b, OP_SUB, build_binary(b, OP_MAX, high, axis->low), axis->low);
        axis->points = build_binary(b, OP_CDIV, axis->span, axis->step);
        axis->box = plan->cluster.count ? plan->cluster.items[i] : 1;
        axis->padding = padding_along(plan->padding, i);
        axis->boxes = build_binary(b, OP_CDIV, axis->points, build_i64(b, most(axis->box, axis->padding)));
        if (axis->padding > axis->box)
            axis->boxes = build_binary(b, OP_MUL, axis->boxes, build_i64(b, axis->padding));
        axis->most_points = most_points(facts, grid, plan->padding, i);
        numbering.total = build_binary(b, OP_MUL, numbering.total, axis->boxes);
    }
    numbering.host = builder_before(b->kernel, numbering.total->def);
    return numbering;
}

/* A divisor, with 2⁶⁴ over it. The launcher computes that, and a division takes the GPU a multiplication. */
typedef struct Radix {
    Value *value, *inverse;
} Radix;

static Radix radix_of(Builder *b, Value *value)
{
    return (Radix){value,
                   build_binary(b, OP_DIV, build_const(b, ELEM_U64, UINT64_MAX), build_convert(b, value, ELEM_U64))};
}

/* Takes the least significant digit off `*number`. The first guess at the rest may be one short. */
static Value *take_digit(Builder *b, Value **number, Radix radix)
{
    Value *guess =
        build_convert(b, build_binary(b, OP_MULHI, build_convert(b, *number, ELEM_U64), radix.inverse), ELEM_I64);
    Value *digit = build_binary(b, OP_SUB, *number, build_binary(b, OP_MUL, guess, radix.value));
    Value *right = build_binary(b, OP_LT, digit, radix.value);
    *number = build_select(b, right, guess, build_binary(b, OP_ADD, guess, build_i64(b, 1)));
    return build_select(b, right, digit, build_binary(b, OP_SUB, digit, radix.value));
}

/* Walks a band of rows column by column, so that the blocks running at one time share rows and columns in L2. */
static void decode_grouped(Builder *b, Builder host, Value *rows, Value *columns, Value *number, int group,
                           Value **index)
{
    Radix usual = radix_of(&host, build_i64(&host, group));
    Radix last = radix_of(&host, build_binary(&host, OP_MOD, rows, usual.value));
    Value *in_band = take_digit(b, &number, radix_of(&host, build_binary(&host, OP_MUL, usual.value, columns)));

    Value *first_row = build_binary(b, OP_MUL, number, usual.value);
    Value *is_full = build_binary(b, OP_LE, usual.value, build_binary(b, OP_SUB, rows, first_row));
    Radix height = {build_select(b, is_full, usual.value, last.value),
                    build_select(b, is_full, usual.inverse, last.inverse)};
    index[0] = build_binary(b, OP_ADD, first_row, take_digit(b, &in_band, height));
    index[1] = in_band;
}

/* A last column of narrow points comes after all the bands, to fill the gaps that their last round leaves. */
static void decode_with_edge(Builder *b, const Numbering *numbering, Value *number, int group, Value **index)
{
    Builder host = numbering->host;
    const Axis *last = &numbering->axis[numbering->rank - 1];
    Value *rows = last[-1].boxes;
    Value *short_by = build_binary(&host, OP_SUB, last->span, build_i64(&host, EDGE_COLUMNS));
    Value *wide = build_binary(&host, OP_CDIV, short_by, last->step);
    wide = build_binary(&host, OP_CDIV, wide, build_i64(&host, last->box));
    Value *banded = build_binary(&host, OP_MUL, rows, wide);

    decode_grouped(b, host, rows, wide, number, group, index);
    Value *in_band = build_binary(b, OP_LT, number, banded);
    index[0] = build_select(b, in_band, index[0], build_binary(b, OP_SUB, number, banded));
    index[1] = build_select(b, in_band, index[1], wide);
}

/* Gives last, 0, last - 1, 1, and so on. */
static Value *from_both_ends(Builder *b, Value *turn, Value *count)
{
    Value *one = build_i64(b, 1);
    Value *half = build_binary(b, OP_SHR, turn, one);
    Value *is_odd = build_binary(b, OP_EQ, build_binary(b, OP_AND, turn, one), one);
    return build_select(b, is_odd, half, build_binary(b, OP_SUB, build_binary(b, OP_SUB, count, one), half));
}

static void decode_sloped(Builder *b, const Numbering *numbering, int slope, Value *number, Value **index)
{
    Builder host = numbering->host;
    Value *count = numbering->axis[slope].boxes;
    index[slope] = from_both_ends(b, take_digit(b, &number, radix_of(&host, count)), count);
    int slowest = slope == 0 ? 1 : 0;
    for (int axis = numbering->rank - 1; axis >= 0; axis--) {
        if (axis != slope)
            index[axis] =
                axis == slowest ? number : take_digit(b, &number, radix_of(&host, numbering->axis[axis].boxes));
    }
}

void decode_boxes(Builder *b, const Numbering *numbering, const Plan *plan, Value *number, Value **index)
{
    if (plan->slope != NO_SLOPE) {
        decode_sloped(b, numbering, plan->slope, number, index);
        return;
    }
    Builder host = numbering->host;
    int axis = numbering->rank - 1;
    if (axis > 0 && plan->order != ORDER_ROWS) {
        const Axis *rows = &numbering->axis[axis - 1];
        Value *columns = numbering->axis[axis].boxes;
        Value *in_plane =
            axis > 1 ? take_digit(b, &number, radix_of(&host, build_binary(&host, OP_MUL, rows->boxes, columns)))
                     : number;
        if (plan->narrow_last) {
            decode_with_edge(b, numbering, in_plane, divide_up(plan->group, rows->box), &index[axis - 1]);
        } else if (plan->order == ORDER_GROUPED) {
            decode_grouped(b, host, rows->boxes, columns, in_plane, divide_up(plan->group, rows->box),
                           &index[axis - 1]);
        } else {
            index[axis - 1] = take_digit(b, &in_plane, radix_of(&host, rows->boxes));
            index[axis] = in_plane;
        }
        axis -= 2;
    }
    for (; axis >= 0; axis--)
        index[axis] = axis ? take_digit(b, &number, radix_of(&host, numbering->axis[axis].boxes)) : number;
}
