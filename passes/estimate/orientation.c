/* Which way round a product of two loaded tiles suits its unit. The forecast must know before tiling decides. */
#include "ir/core/mma_operands.h"
#include "ir/target/hardware_layouts.h"
#include "passes/analysis/origins.h"
#include "passes/estimate/estimate.h"

bool runs_on_fmas(const Op *mma)
{
    return operand(mma, 0)->type.elem == ELEM_F32 && !attr_has(mma, ATTR_FAST);
}

bool runs_on_wgmma(const Target *target, const Op *mma)
{
    Shape sum = result(mma, 0)->type.shape;
    return target->has_wgmma && !runs_on_fmas(mma) && operand(mma, 0)->type.elem != ELEM_F64 && sum.rank == 2 &&
           sum.dim[0] > WGMMA_M / 2;
}

/* wgmma pads rows to 64, and columns only to 8. FMAs read a row from shared memory for half of what a column costs. */
bool is_quicker_transposed(const Target *target, const Op *mma)
{
    Shape sum = result(mma, 0)->type.shape;
    if (mma->kind != OP_MMA || sum.rank != 2 || sum.dim[1] % WGMMA_M || is_sparse(mma) || is_block_scaled(mma) ||
        !is_merely_loaded(operand(mma, 0)) || !is_merely_loaded(operand(mma, 1)))
        return false;
    return runs_on_fmas(mma) ? sum.dim[0] <= FRAGMENT_M : runs_on_wgmma(target, mma) && sum.dim[0] % WGMMA_M;
}
