/* The language's scalar arithmetic, shared by the interpreter and every constant folder.
 *
 * A scalar is 64 bits: 0 or 1 for a bool, an integer extended by its own signedness, or a float's encoding. */
#ifndef TILEC_IR_CORE_SCALAR_H
#define TILEC_IR_CORE_SCALAR_H

#include "ir/core/ir.h"

/* One element of an elementwise operation's result. */
uint64_t op_evaluate(const Op *op, const uint64_t *operands);

/* Likewise for one that no attribute changes. `from` is the type of the last operand, and `to` that of the result. */
uint64_t scalar_evaluate(OpKind kind, Elem to, Elem from, const uint64_t *operands);

/* Cuts `bits` to the type's width and extends them again. */
uint64_t scalar_wrap(Elem elem, uint64_t bits);

/* The language's conversions from and to f64. */
uint64_t scalar_from_double(Elem elem, double number);
double scalar_to_double(Elem elem, uint64_t bits);

/* The nearest f32 whose lowest bits are 0, with ties to even: what a `fast` product takes of each operand. */
enum { TF32_DROPPED_BITS = 13 };
uint64_t scalar_to_tf32(uint64_t bits);

/* A subnormal becomes a zero of its sign. */
uint64_t scalar_flush(Elem elem, uint64_t bits);

/* T.min and T.max */
uint64_t scalar_min(Elem elem);
uint64_t scalar_max(Elem elem);

#endif
