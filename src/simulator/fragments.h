/* The registers that mma.sync and wgmma take and give.
 *
 * In every fragment, lane 4g + q holds part of row g (and g + 8), and q chooses which 4 bytes of each 16 along it. */
#ifndef SIM_FRAGMENTS_H
#define SIM_FRAGMENTS_H

#include "tensor_core.h"

static inline bool is_sparse(const Opcode *op)
{
    return op->flags & FLAG_SPARSE;
}

static inline int accumulator_registers(const Opcode *op)
{
    return op->n / (op->types[0] == F16 ? 4 : 2);
}

void begin_product(const Opcode *op, Product *product);

/* Decodes an operand of so many rows, as [k][row]. */
void read_fragment(const Warp *warp, const Instr *in, int operand, int rows, float *out);

/* The metadata is this operand, and the selector the next. False after a fault. */
bool read_metadata(Warp *warp, const Instr *in, int operand, Product *product);

/* Sets the first operand to a * b + c, where c is an operand's number, or -1 for zero. */
void multiply_add(Warp *warp, const Instr *in, const Product *product, int c);

#endif
