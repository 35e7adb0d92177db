/* What mma.sync and tcgen05 share of block-scaled products. */
#include "backend-ptx/product/product.h"

#include "backend-ptx/arithmetic/arithmetic.h"

int scales_per_step(const Op *mma)
{
    return scales_of(mma, 0)->type.shape.dim[1] / (term_count(mma) / k_step(mma));
}

const char *scaled_kind(const Op *mma)
{
    return scales_per_step(mma) == 1 ? "mxf8f6f4" : scales_per_step(mma) == 2 ? "mxf4" : "mxf4nvf4";
}

Reg scales_word(Emitter *e, const Value *scales, int which, int row, int first)
{
    Type type = scales->type;
    Reg bytes[4];
    for (int i = 0; i < LENGTH(bytes); i++) {
        Position at = {{0}};
        at.at[which] = row;
        at.at[1 - which] = first + i;
        bool exists = row < layout_reach(type.layout, which) && first + i < type.shape.dim[1 - which];
        bytes[i] = exists ? reg_of(e, scales, layout_register(type.layout, at)) : elem_constant(e, type.elem, 0);
    }
    Reg word = pack(e, type.elem, bytes, LENGTH(bytes));
    return type.elem == ELEM_E4M3 ? bits_and(e, word, 0x7f7f7f7f) : word;
}
