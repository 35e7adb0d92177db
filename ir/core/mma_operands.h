/* The rules of products that the checker, the verifier, the interpreter and the passes share.
 *
 * A sparse `mma` has a fourth operand. Its a keeps two of every four terms of each row, so it is half as long as b is
 * tall. Each u16 of `positions` says where 8 kept terms stand: two bits for each, the lowest first, give its place
 * among its four. The two places of a pair ascend, except that 0 and 0, which a load gives out of range, stand for 0
 * and 1.
 *
 * Where Tensor Cores take scales, tiling turns an `mma_scaled` into an `mma` with the same five operands. Its e2m1 stay
 * in pairs along the summed axis, so that to every later pass it is a product of bytes. It ignores the signs of e4m3
 * scales. */
#ifndef TILEC_IR_CORE_MMA_OPERANDS_H
#define TILEC_IR_CORE_MMA_OPERANDS_H

#include "ir/core/ir.h"

enum { POSITIONS_OPERAND = 3, SCALES_OPERAND = 3, KEPT_PER_POSITIONS = 8 };

static inline bool is_sparse(const Op *op)
{
    return (op->kind == OP_MMA || op->kind == OP_MMA_ASYNC) && op->operand_count == POSITIONS_OPERAND + 1;
}

static inline bool is_block_scaled(const Op *op)
{
    return (op->kind == OP_MMA || op->kind == OP_MMA_ASYNC) && op->operand_count > SCALES_OPERAND + 1;
}

/* How many of b's terms there are for each of a's. */
static inline int sparsity(const Op *product)
{
    return is_sparse(product) ? 2 : 1;
}

/* The scales of operand 0 or 1 of an `mma_scaled`. One that has none has the e4m3 scalar 1. */
static inline Value *scales_of(const Op *scaled, int which)
{
    return operand(scaled, SCALES_OPERAND + which);
}

bool has_scales(const Op *scaled, int which);

static inline bool can_be_sparse(Elem elem)
{
    return elem_bits(elem) == 8 || elem_bits(elem) == 16;
}

static inline bool can_have_scales(Elem elem)
{
    return elem == ELEM_E2M1 || elem_is(elem, CLASS_FLOAT8);
}

static inline bool can_be_scale(Elem elem)
{
    return elem == ELEM_E8M0 || elem == ELEM_E4M3;
}

/* Whether `mma` takes operands of these types; and the type of their sums. */
bool can_multiply(Elem a, Elem b);
Elem sum_elem(Elem a);

/* Whether `mma_scaled` takes operands of these types. */
bool multiplies_scaled(Elem a, Elem b);

/* Whether its operands and scales are those of MXFP8, MXFP4 or NVFP4, in whole instructions. */
bool has_native_format(const Op *scaled);

/* The type in which its operands meet their scales. It has all the digits of each such product, and so does tf32. */
Elem scaled_elem(const Op *scaled);

#endif
