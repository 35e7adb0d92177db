/* What is known about integer values: their range and divisibility. A tile's facts hold for each of its elements. */
#ifndef TILEC_IR_ANALYSIS_FACTS_H
#define TILEC_IR_ANALYSIS_FACTS_H

#include "ir/core/ir.h"

/* The range is of the 64 bits read as signed, so a u64 that may reach 2^63 has the whole range. */
typedef struct IntFacts {
    int64_t min, max;
    int64_t multiple; /* a power of two that divides it, at most 2^30 */
} IntFacts;

enum { MAX_BOUNDED_EXTENT = 1 << 30 }; /* of a tensor that is `bounded` */

typedef struct Facts Facts;

/* Analyses the kernel as it is now, at any stage. A later value gets the facts of its type. */
Facts *facts_compute(Arena *arena, const Kernel *kernel);
IntFacts facts_of(const Facts *facts, const Value *value);

/* Works out the facts of the values that `op` defines from those of its operands, for a pass that rewrites as it goes.
 * What a loop carries is left as it is. */
void facts_update(Facts *facts, const Op *op);

/* Whether x < y, or x <= y, for every element of two integers of one type. Beyond their ranges, these know that a
 * loop's variable is below its bound. */
bool facts_prove_less(const Facts *facts, const Value *x, const Value *y);
bool facts_prove_at_most(const Facts *facts, const Value *x, const Value *y);

#endif
