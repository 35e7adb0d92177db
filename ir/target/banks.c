#include "ir/target/banks.h"

#include "ir/support/integers.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

enum { BANKS = 32, WORD_BYTES = 4, MATRIX_ROWS = 8 };

static Position lane_position(const Layout *layout, int lane)
{
    Position position = {{0}};
    FOR_DIGITS (digit, layout) {
        if (digit->level != LEVEL_LANE)
            continue;
        if (digit->axis != NO_AXIS)
            position.at[digit->axis] += lane % digit->radix * digit->step;
        lane /= digit->radix;
    }
    return position;
}

static int swizzled_offset(Type shared, Position position)
{
    int offset = shared_offset(shared, position);
    int twist = offset / WIDEST_SWIZZLE * VECTOR_BYTES & (shared.shared.swizzle - VECTOR_BYTES);
    return shared.shared.swizzle ? offset ^ twist : offset;
}

/* For accesses of `bytes` at these offsets. Lanes that want the same word share it. */
static int count_wavefronts(const int *offsets, int count, int bytes)
{
    int groups = BANKS / divide_up(bytes, WORD_BYTES);
    int size = BANKS / groups * WORD_BYTES;
    int wavefronts = 0;
    for (int first = 0; first < count; first += groups) {
        int wanted[BANKS] = {0};
        int deepest = 0;
        for (int i = first; i < least(count, first + groups); i++) {
            bool repeats = false;
            for (int j = first; j < i; j++)
                repeats |= offsets[j] / size == offsets[i] / size;
            deepest = repeats ? deepest : most(deepest, ++wanted[offsets[i] / size % groups]);
        }
        wavefronts += deepest;
    }
    return wavefronts;
}

/* The axis along which the rows of `ldmatrix.trans` follow each other, if the layout is made of its matrices. */
static int transposed_matrix_axis(Type tile, Type shared)
{
    int inner = shared.shared.inner;
    Position step = lane_position(tile.layout, 1);
    int axis = 0;
    while (axis < tile.shape.rank && !step.at[axis])
        axis++;
    bool suits = elem_bytes(tile.elem) == 2 && axis < tile.shape.rank && axis != inner &&
                 layout_run(tile.layout, axis, LEVEL_REGISTER) == 2 && lane_position(tile.layout, 3).at[axis] == 6 &&
                 lane_position(tile.layout, WARP_LANES - 4).at[inner] == MATRIX_ROWS - 1 &&
                 shared.shape.dim[inner] % MATRIX_ROWS == 0;
    return suits ? axis : NO_AXIS;
}

SharedTraffic shared_traffic(Type tile, Type shared)
{
    int inner = shared.shared.inner;
    int bytes = elem_bytes(tile.elem);
    int registers = layout_size(tile.layout, LEVEL_REGISTER);
    int offsets[WARP_LANES];
    int across = transposed_matrix_axis(tile, shared);
    if (across != NO_AXIS) {
        for (int row = 0; row < MATRIX_ROWS; row++) {
            Position position = {{0}};
            position.at[across] = row;
            offsets[row] = swizzled_offset(shared, position);
        }
        int each = count_wavefronts(offsets, MATRIX_ROWS, VECTOR_BYTES);
        return (SharedTraffic){divide_up(registers, MATRIX_ROWS), registers / 2 * each, each};
    }

    int run = power_of_two_in(layout_run(tile.layout, inner, LEVEL_REGISTER),
                              power_of_two_in(shared.shape.dim[inner], VECTOR_BYTES / bytes));
    for (int lane = 0; lane < WARP_LANES; lane++)
        offsets[lane] = swizzled_offset(shared, lane_position(tile.layout, lane));
    int each = count_wavefronts(offsets, WARP_LANES, run * bytes);
    return (SharedTraffic){registers / run, registers / run * each, each / divide_up(run * bytes, WORD_BYTES)};
}
