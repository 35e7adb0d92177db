/* What the lowerings of products share. */
#ifndef TILEC_BACKEND_PTX_PRODUCT_PRODUCT_H
#define TILEC_BACKEND_PTX_PRODUCT_PRODUCT_H

#include "backend-ptx/memory/shared.h"
#include "ir/core/mma_operands.h"
#include "ir/target/hardware_layouts.h"

static inline int term_count(const Op *mma)
{
    Shape a = operand(mma, 0)->type.shape;
    return a.dim[a.rank - 1];
}

/* The elements of K that one instruction takes from a. */
static inline int k_step(const Op *mma)
{
    return 8 * word_terms(operand(mma, 0)->type.elem);
}

/* `.bf16.bf16` */
const char *operand_types(Emitter *e, const Op *mma);

/* Those of an operand that is a tile, with zeros where they pad the summed axis. */
Reg *operand_registers(Emitter *e, const Value *value, int which);

/* The words of one instruction's operand 0 (four) or 1 (two), for the fragment of the accumulator at `position`. */
void fragment_words(Emitter *e, Type type, const Reg *regs, int which, Position position, int k, Reg *words);

/* The register that is element i of a run of accumulator fragments, which starts at `position`. */
int fragment_register(Type accumulator, Position position, int i);

/* descriptors.c. An operand in shared memory: the low word of its descriptor, and the high word. */
typedef struct Descriptor {
    Type type;
    Reg low;
    uint32_t high;
    bool transposed; /* M or N is contiguous, and not K */
} Descriptor;

Descriptor describe_operand(Emitter *e, const Op *mma, int which);

/* Of the part that starts at `position` in the accumulator, and at term `k`. */
Reg descriptor_at(Emitter *e, const Descriptor *descriptor, int which, Position position, int k);

/* tmem_access.c. The address of a tile in tensor memory; and of its row `row`, a multiple of 16. */
Reg tmem_start(Emitter *e, const Value *tile);
Reg tmem_address(Emitter *e, const Value *tile, Reg row);

/* block_scales.c. Of each row, for one instruction: 1, 2 or 4. */
int scales_per_step(const Op *mma);
const char *scaled_kind(const Op *mma);

/* Four scales of operand 0 or 1, from `first` on, of the row or column to which registers contribute `row`. */
Reg scales_word(Emitter *e, const Value *scales, int which, int row, int first);

/* sparse.c. The word that tells one instruction the positions of its terms, from `k` on in a, for the accumulator's
 * fragment at `position`; and which of the lanes it is to listen to. */
Reg metadata_word(Emitter *e, const Op *mma, Position position, int k);
int sparsity_selector(const Op *mma, int k);

/* Adds the whole product to a thread's sums; in fma.c. */
void accumulate_by_fma(Emitter *e, const Op *mma, Reg *sums);

Lowering lower_mma;                                          /* product.c */
Lowering lower_wgmma, lower_wait;                            /* wgmma.c */
Lowering lower_tcgen05, lower_tcgen05_wait;                  /* tcgen05.c */
Lowering lower_tmem_tile, lower_tmem_write, lower_tmem_read; /* tmem_access.c */

#endif
