/* What an integer tile is in terms of positions: on each axis constant, affine or arbitrary.
 *
 * Integers wrap and polynomials do not, so a tile is only congruent to its polynomial, modulo the width of the
 * narrowest type in which it may have wrapped. That is mostly enough. With an i32 `start`, `start + arange(64)` may
 * wrap; but two congruent numbers are equal if they are close, so whenever either is a position in a tensor, the other
 * is the same. */
#ifndef TILEC_IR_ANALYSIS_INDICES_H
#define TILEC_IR_ANALYSIS_INDICES_H

#include "ir/analysis/polynomial.h"
#include "ir/core/access.h"

/* A value that equals `polynomial` modulo 2^bits. */
typedef struct Index {
    Polynomial polynomial;
    int bits;
} Index;

/* Of a tile whose axes are the frame's, from `first` on. */
Placement placement_at(const Frame *frame, int first, int rank);

/* Changes the placement of a rearrangement's result to its operand's. False if that has none. */
bool place_operand(const Frame *frame, const Op *rearrangement, Placement *placement);

/* Any integer has one: what cannot be looked into is a factor itself. The work is bounded. */
Index index_of(const Frame *frame, Value *value, Placement placement);

/* What a scalar is made of, even if it may have wrapped, for which `index_of` would take it as a factor. */
Index index_within(const Frame *frame, Value *scalar);

/* Whether the value equals its polynomial, and is not just congruent to it. */
bool index_is_exact(const Frame *frame, const Value *value, const Index *index);

/* The position that an access takes on one axis of its source. The frame is the accessed tile. */
Index subscript_of(const Frame *frame, const Access *access, int axis);

/* A polynomial that equals a scalar, with no wrapping. */
Polynomial exactly(const Frame *frame, Value *scalar);

Interval range_of(const Frame *frame, const Value *value);

/* All that may be in range on one axis of a tensor or a tile. */
Interval positions_along(const Facts *facts, const Value *source, int axis);

/* Whether two numbers from these ranges that are congruent modulo 2^bits must be equal. */
bool congruent_is_equal(Interval a, Interval b, int bits);

bool range_fits(Interval range, Elem elem);

#endif
