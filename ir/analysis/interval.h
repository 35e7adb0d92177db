/* Sets of integers, as a range and a divisor, and what each elementwise operation does to them.
 * Bounds are 128 bits wide, so every type's values stand as themselves, and an overflow can be seen before it wraps. */
#ifndef TILEC_IR_ANALYSIS_INTERVAL_H
#define TILEC_IR_ANALYSIS_INTERVAL_H

#include "ir/core/ir.h"

typedef __int128 Wide;

enum { MAX_MULTIPLE = 1 << 30 };

/* The multiples of `multiple`, a power of two, from `min` to `max`. */
typedef struct Interval {
    Wide min, max;
    int64_t multiple;
} Interval;

/* Every value of an integer or bool type; for a float, every i64. */
Interval interval_of_type(Elem elem);
Interval interval_of_bits(Elem elem, uint64_t bits);

/* The values of `x` once they have wrapped into the type. */
Interval interval_wrap(Elem elem, Interval x);

Interval interval_join(Interval a, Interval b);

/* What lies in both, or `a` when nothing does. */
Interval interval_meet(Interval a, Interval b);

/* As scalar_evaluate, for any elementwise operation whose result is an integer or a bool. */
Interval interval_evaluate(OpKind kind, Elem to, Elem from, const Interval *operands);

#endif
