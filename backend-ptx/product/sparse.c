/* The metadata of sparse products, which mma.sp and wgmma.mma_async.sp lay out alike: see `positions_layout`. */
#include "backend-ptx/product/product.h"

enum { KEPT_PER_WORDS = 32 /* terms of a row, whose positions four lanes hold in a word each */ };

/* The ISA leaves a pair that does not ascend undefined, and padding and loads out of range give such pairs. So the
 * first position becomes at most 2, and the second at least one more. */
static Reg ascending(Emitter *e, Reg word)
{
    enum { EACH_PAIR = 0x11111111 };
    LLVMBuilderRef b = e->builder;
    Reg first_low = word, first_high = over(e, word, 2), second_low = over(e, word, 4), second_high = over(e, word, 8);
    Reg is_one = LLVMBuildNot(b, LLVMBuildOr(b, first_low, second_high, ""), "");
    Reg is_odd = LLVMBuildOr(b, is_one, LLVMBuildAnd(b, second_low, second_high, ""), "");
    Reg bits[] = {
        LLVMBuildAnd(b, first_low, LLVMBuildNot(b, first_high, ""), ""),
        first_high,
        LLVMBuildOr(b, first_high, is_odd, ""),
        LLVMBuildOr(b, second_high, LLVMBuildOr(b, first_low, first_high, ""), ""),
    };
    Reg valid = int32(e, 0);
    for (int i = 0; i < LENGTH(bits); i++)
        valid = LLVMBuildOr(b, valid, times(e, bits_and(e, bits[i], EACH_PAIR), 1 << i), "");
    return valid;
}

Reg metadata_word(Emitter *e, const Op *mma, Position position, int k)
{
    const Value *positions = operand(mma, POSITIONS_OPERAND);
    int last = positions->type.shape.rank - 1;
    position.at[last] = (k - k % KEPT_PER_WORDS) / KEPT_PER_POSITIONS;
    Position other = position;
    if (elem_bytes(operand(mma, 0)->type.elem) == 2)
        other.at[last - 1] += FRAGMENT_M / 2;
    else
        other.at[last]++;
    const Layout *layout = positions->type.layout;
    return ascending(e, pack(e, ELEM_U16,
                             REGS(reg_of(e, positions, layout_register(layout, position)),
                                  reg_of(e, positions, layout_register(layout, other)))));
}

int sparsity_selector(const Op *mma, int k)
{
    return k % KEPT_PER_WORDS / k_step(mma);
}
