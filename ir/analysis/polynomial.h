/* Integer tiles as polynomials, so that two spellings of one index compare equal.
 *
 * A polynomial gives an integer for each position of a frame, which is the shape of the tile under study. Each term is
 * a coefficient, times a few scalars, times at most one factor that varies over the frame: the position along one of
 * its axes, or an element of a tile about which nothing more is known. With p0 and p1 for the positions,
 *
 *     (m + arange(64))[:, none] * pitch + arange(32)      is      m pitch + pitch p0 + p1
 *     rows[:, none] * 2 + 1                               is      2 rows[p0] + 1
 *
 * Its value is a true integer, which never wraps. */
#ifndef TILEC_IR_ANALYSIS_POLYNOMIAL_H
#define TILEC_IR_ANALYSIS_POLYNOMIAL_H

#include "ir/analysis/facts.h"
#include "ir/analysis/interval.h"
#include "ir/core/build.h"

enum { MAX_TERMS = 12, MAX_FACTORS = 4, NO_POSITION = -1 };

typedef struct Frame {
    const Facts *facts;
    Shape shape;
} Frame;

/* Which element of a tile each position of the frame sees: a step along the frame's axis i is `steps[i]` steps along
 * the tile's `axis[i]`. Both are 0 where the tile is broadcast. */
typedef struct Placement {
    int axis[MAX_TILE_RANK], steps[MAX_TILE_RANK];
} Placement;

typedef struct Term {
    int64_t coefficient;
    Value *scalars[MAX_FACTORS]; /* by falling id, and then nulls */
    int position;                /* an axis of the frame, or NO_POSITION */
    Value *tile;                 /* or null */
    Placement placement;         /* of the tile */
} Term;

typedef struct Polynomial {
    int count;
    bool too_large; /* it needed more terms, factors or bits than there is room for, and means nothing */
    Term terms[MAX_TERMS];
} Polynomial;

Polynomial polynomial_of_number(int64_t number);
Polynomial polynomial_of_value(Value *value, Placement placement);

/* sum += times * more */
void polynomial_add(Polynomial *sum, const Polynomial *more, int64_t times);
void polynomial_add_term(Polynomial *sum, Term term);
Polynomial polynomial_product(const Polynomial *a, const Polynomial *b);

static inline bool term_varies(const Term *term)
{
    return term->tile || term->position != NO_POSITION;
}

/* Whether one of its scalars may be another in each iteration. */
bool term_changes_in(const Term *term, const Op *loop);
bool polynomial_changes_in(const Polynomial *p, const Op *loop);

/* The terms that vary over the frame, or those that do not. */
Polynomial polynomial_part(const Polynomial *p, bool varying);

/* Whether it is the same all over the frame. */
bool polynomial_is_uniform(const Polynomial *p);

bool polynomial_is_number(const Polynomial *p, int64_t *number);

/* Holds its value at every position. */
Interval polynomial_range(const Frame *frame, const Polynomial *p);

/* Computes one that has no tile among its factors, wrapping in `elem`: a scalar, or else a tile of the frame's
 * shape. */
Value *build_polynomial(Builder *b, const Frame *frame, const Polynomial *p, Elem elem);

#define FOR_TERMS(term, p) for (const Term *term = (p)->terms; term < (p)->terms + (p)->count; term++)

#endif
