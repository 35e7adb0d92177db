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
#ifndef TILEC_IR_CORE_LAYOUT_H
#define TILEC_IR_CORE_LAYOUT_H

#include "ir/core/type.h"

typedef enum { LEVEL_REGISTER, LEVEL_LANE, LEVEL_WARP, LEVEL_BLOCK } Level;

enum { LEVEL_COUNT = LEVEL_BLOCK + 1, WARP_LANES = 32, NO_AXIS = -1, MAX_DIGITS = 40 };

typedef struct Digit {
    Level level;
    int radix;
    int axis, step; /* NO_AXIS and 0 when it replicates */
} Digit;

/* Digits go by level, and within a level from the least significant. In the canonical form none has radix 1, no two
 * neighbours could be one, and register digits go from the last axis to the first, each by rising step. */
struct Layout {
    int count;
    Digit digit[MAX_DIGITS];
};

/* A null layout has no digits. */
#define FOR_DIGITS(each, of) for (const Digit *each = layout_first(of); each; each = layout_next(of, each))

static inline const Digit *layout_first(const Layout *layout)
{
    return layout && layout->count ? layout->digit : NULL;
}

static inline const Digit *layout_next(const Layout *layout, const Digit *digit)
{
    return digit + 1 < layout->digit + layout->count ? digit + 1 : NULL;
}

/* Compares canonical layouts, either of which may be null. */
bool layout_equal(const Layout *a, const Layout *b);

/* Whether the digits are canonical, span 32 lanes, and name each position of `shape` once. */
bool layout_is_valid(const Layout *layout, Shape shape);

/* Coordinates in a tile. */
typedef struct Position {
    int at[MAX_RANK];
} Position;

typedef VEC(Position) Positions;

bool position_equal(Position a, Position b);

/* Adds a most significant digit to its level. */
void layout_add(Layout *layout, Level level, int radix, int axis, int step);

/* A canonical copy. */
const Layout *layout_keep(Arena *arena, const Layout *layout);

/* How many registers, lanes, warps or blocks there are; 1 for a null layout, which is a scalar's. */
int layout_size(const Layout *layout, Level level);

/* What one of its digits counts for in the number of a register, lane, warp or block. */
int layout_weight(const Layout *layout, const Digit *digit);

/* The size of a level, not counting copies. */
int layout_distinct(const Layout *layout, Level level);

bool layout_replicates(const Layout *layout);

/* The extent of an axis with its padding, and of them all. */
int layout_reach(const Layout *layout, int axis);
Shape layout_shape(const Layout *layout, int rank);
bool layout_pads(const Layout *layout, Shape shape);

/* How many consecutive positions along `axis` the levels up to `level` span. For registers, that is the vector. */
int layout_run(const Layout *layout, int axis, Level level);

/* The largest coordinate on `axis` that the levels from `level` up contribute. */
int layout_span(const Layout *layout, int axis, Level level);

/* Whether a cut across `axis` at this position leaves each register on one side, the same in every thread. */
bool layout_cuts_between_registers(const Layout *layout, int axis, int position);

/* The axis along which a warp's neighbouring elements lie. */
int layout_fastest_axis(const Layout *layout, int rank);

/* What a register contributes to its element's coordinates. */
Position layout_position(const Layout *layout, int reg);

/* The register that contributes `position`, ignoring axes that have no register digits. */
int layout_register(const Layout *layout, Position position);

/* Axis i becomes to[i]. Where that is NO_AXIS, registers go and threads replicate. */
const Layout *layout_rename(Arena *arena, const Layout *layout, const int *to);
const Layout *layout_without(Arena *arena, const Layout *layout, int axis);

/* What is left when the levels up to `level` combine their elements along `axis`. */
const Layout *layout_fold(Arena *arena, const Layout *layout, int axis, Level level);

/* The same digits for another extent of `axis`. A longer axis takes more registers. A shorter one loses its top digits:
 * registers go, and threads replicate. */
const Layout *layout_resize(Arena *arena, const Layout *layout, int axis, int extent);

/* A longer axis again, but first over the lanes that hold copies, as far as that makes whole parts of it. */
const Layout *layout_spread(Arena *arena, const Layout *layout, int axis, int extent);

/* The layout in which a row-major reshape moves nothing, or null if there is none. */
const Layout *layout_reshape(Arena *arena, const Layout *layout, Shape from, Shape to);

/* The layout after each element splits into `parts` neighbours along `axis`, and after that many neighbours join.
 * They cannot join, which gives null, unless one thread holds them. */
const Layout *layout_split(Arena *arena, const Layout *layout, int axis, int parts);
const Layout *layout_join(Arena *arena, const Layout *layout, int axis, int parts);

#endif
