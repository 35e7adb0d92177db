/* Computes a @ b as (bᵀ @ aᵀ)ᵀ where b is decoded from memory and a is merely loaded, as with quantised weights.
 *
 * Tensor Cores take only their first operand from registers, so b then never goes back to shared memory. Its columns
 * also become the rows, of which wgmma wants 64, while a few rows of a are enough for its columns. */
#include "ir/target/hardware_layouts.h"
#include "passes/plan/tiling.h"

enum { MAX_STEPS = 32 };

/* Whether it comes from loads and scalars by decoding alone. */
static bool is_decoded(const Value *value, int *steps)
{
    const Op *op = value->def;
    if (type_is_scalar(value->type) || defined_by(value, OP_LOAD) || defined_by(value, OP_IOTA))
        return true;
    bool simple = op && ++*steps <= MAX_STEPS && decodes(op);
    for (int i = 0; simple && i < op->operand_count; i++)
        simple = is_decoded(operand(op, i), steps);
    return simple;
}

static bool gains(const Op *mma)
{
    Shape c = result(mma, 0)->type.shape;
    const Value *b = operand(mma, 1);
    return c.rank == 2 && c.dim[0] % FRAGMENT_N == 0 && c.dim[1] % (WARPGROUP_WARPS * FRAGMENT_M) == 0 &&
           elem_bytes(b->type.elem) <= 2 && is_merely_loaded(operand(mma, 0)) && !is_merely_loaded(b) &&
           value_block(b) == mma->block && is_decoded(b, &(int){0});
}

static void transpose(Kernel *kernel, Op *mma)
{
    static const int swapped[] = {1, 0};
    Builder b = builder_before(kernel, mma);
    Value *operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = build_permute(&b, operand(mma, i < 2 ? 1 - i : i), swapped);
    Value *product = build_value(&b, OP_MMA, operands[2]->type, operands, 3);
    attrs_copy(kernel, product->def, mma);
    op_replace(mma, build_permute(&b, product, swapped));
}

/* All of a grid's products or none, so that their accumulators still lie alike; and none against the author's split. */
void transpose_products(PassContext *cx, Op *grid)
{
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if ((op_is(op, MULTIPLIES) && (op->kind != OP_MMA || !gains(op))) || attr_has(op, ATTR_SPLIT))
            return;
    }
    Ops products = collect_ops(cx->scratch, grid->regions[0], OP_MMA);
    FOR_EACH (each, &products)
        transpose(cx->kernel, *each);
}
