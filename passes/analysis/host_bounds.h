/* Bounds of an integer as formulas that the launcher computes. Facts know that `k + arange(64)` is below 2^31. These
 * know that it is below K rounded up to 64, provided that a condition holds, which the launcher computes too. */
#ifndef TILEC_PASSES_ANALYSIS_HOST_BOUNDS_H
#define TILEC_PASSES_ANALYSIS_HOST_BOUNDS_H

#include "ir/analysis/host_values.h"
#include "ir/analysis/polynomial.h"

/* Builds formulas in a kernel's body, each only once, so that equal ones are the same value. */
typedef struct Formulas {
    Arena *arena;
    Builder at;
    HostValues host; /* from before any were built */
    Values built;
} Formulas;

Value *formula_number(Formulas *f, int64_t number);
Value *formula(Formulas *f, OpKind kind, Value *x, Value *y); /* of i64s or bools */
Value *formula_select(Formulas *f, Value *condition, Value *x, Value *y);
Value *formula_both(Formulas *f, Value *x, Value *y); /* null stands for true */
Value *formula_within(Formulas *f, Value *x, int64_t low, int64_t high);

/* Null unless the launcher computes all of its factors. It wraps as an i64. */
Value *formula_of(Formulas *f, const Polynomial *p);

/* Where `holds` is true, every element lies from `low` to `high`, and those fit an i32. `low` is null if nothing is
 * known. */
typedef struct HostBounds {
    Value *low, *high, *holds;
} HostBounds;

HostBounds host_bounds(Formulas *f, const Frame *frame, const Polynomial *p);

#endif
