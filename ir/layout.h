/* Which thread and register holds each element of a tile.
 *
 * Take the accumulator of one mma.sync, a 16 x 8 tile over 32 lanes with 4 registers each. Register r of lane l holds
 *
 *     row = l / 4 + 8 * (r / 2)        column = r % 2 + 2 * (l % 4)
 *
 * Both numbers have been cut into digits, and each digit moves along one axis by some step:
 *
 *     register:  2 values along axis 1 by 1,  then 2 along axis 0 by 8
 *     lane:      4 values along axis 1 by 2,  then 8 along axis 0 by 1
 *
 * That list is the layout. Radices need not be powers of two, so 176 columns are simply a register digit of 22.
 * A digit with no axis replicates: its threads hold copies, and the copy at digit 0 is the owner.
 * The digits of an axis may reach past its extent. What lies there is padding: it holds anything, and has no owner. */
#ifndef TILEC_IR_LAYOUT_H
#define TILEC_IR_LAYOUT_H

#include "ir/type.h"

typedef enum { LEVEL_REGISTER, LEVEL_LANE, LEVEL_WARP, LEVEL_BLOCK } Level;

enum { LEVEL_COUNT = LEVEL_BLOCK + 1, WARP_LANES = 32, NO_AXIS = -1, MAX_DIGITS = 40 };

typedef struct Digit {
    Level level;
    int radix;
    int axis, step; /* NO_AXIS and 0 when it replicates */
} Digit;

/* Digits go by level, and within a level from the least significant. In the canonical form none has radix 1,
 * and no two neighbours could be one. */
struct Layout {
    int count;
    Digit digit[MAX_DIGITS];
};

/* Compares canonical layouts, either of which may be null. */
bool layout_equal(const Layout *a, const Layout *b);

/* Whether the digits are canonical, span 32 lanes, and name each position of `shape` once. */
bool layout_is_valid(const Layout *layout, Shape shape);

#endif
