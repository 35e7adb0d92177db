/* What the lowerings of products share. */
#ifndef TILEC_BACKEND_PTX_PRODUCT_PRODUCT_H
#define TILEC_BACKEND_PTX_PRODUCT_PRODUCT_H

#include "backend-ptx/memory/shared.h"
#include "ir/target/hardware_layouts.h"

/* The terms whose k lies in first..end, of the sums whose registers lie in the window. */
typedef struct Terms {
    int first, end;
    Window window;
} Terms;

/* Adds those terms to `sums`. Null sums are zeros. */
typedef void Accumulate(Emitter *e, const Op *mma, Reg *sums, Terms terms);

/* It also waits for them. */
Accumulate accumulate_by_wgmma;

/* The elements of K that one instruction takes. */
static inline int k_step(const Op *mma)
{
    return FRAGMENT_K_BYTES / elem_bytes(operand(mma, 0)->type.elem);
}

/* `.bf16.bf16` */
const char *operand_types(Emitter *e, const Op *mma);

/* Those of an operand that is a tile, with zeros where they pad the summed axis. */
Reg *operand_registers(Emitter *e, const Op *mma, int which);

/* The words of one instruction's operand 0 (four) or 1 (two), for the fragment of the accumulator at `position`. */
void fragment_words(Emitter *e, Type type, const Reg *regs, int which, Position position, int k, Reg *words);

/* The register that is element i of a run of accumulator fragments, which starts at `position`. */
int fragment_register(Type accumulator, Position position, int i);

Lowering lower_mma;                   /* product.c */
Lowering lower_mma_async, lower_wait; /* wgmma.c */

#endif
