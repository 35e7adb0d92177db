/* Float arithmetic that rounds in a given direction, or flushes subnormals to zero. It is one operation, `rounded`, of
 * f32 or f64, so that no identity or contraction that holds for rounding to nearest ever meets it. */
#ifndef TILEC_IR_CORE_ROUNDED_H
#define TILEC_IR_CORE_ROUNDED_H

#include "ir/core/build.h"

/* The last is for build_rounded alone, which makes it of other operations. */
typedef enum {
    COMPUTES_ADD,
    COMPUTES_SUB,
    COMPUTES_MUL,
    COMPUTES_DIV,
    COMPUTES_FMA,
    COMPUTES_SQRT,
    COMPUTES_CONVERT
} Computes;

typedef enum { ROUNDING_NEAREST, ROUNDING_ZERO, ROUNDING_DOWN, ROUNDING_UP } RoundingMode;

/* The operation that computes the same, rounding to nearest. */
OpKind nearest_kind(Computes computes);

/* Takes floats of any type, and gives the plain operation where that is the same. Only f32 arithmetic is flushed. */
Value *build_rounded(Builder *b, Computes computes, Elem to, Value *const *operands, RoundingMode rounding, bool flush);

#endif
