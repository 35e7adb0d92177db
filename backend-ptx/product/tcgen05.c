/* Products on tcgen05. One thread starts all of a product's instructions, whichever warps will read its sum. */
#include "backend-ptx/product/product.h"
#include "backend-ptx/sync/tcgen05_sync.h"

#include "ir/target/tensor_memory.h"

typedef struct Batch {
    const Op *mma;
    Descriptor a, b;
    int rows, columns; /* of each instruction, in each of its blocks */
    int blocks;
} Batch;

static const char *kind_of(Emitter *e, const Op *mma)
{
    Elem elem = operand(mma, 0)->type.elem;
    if (is_block_scaled(mma))
        return arena_format(e->arena, "%s.block_scale.block%d", scaled_kind(mma), scales_per_step(mma) == 4 ? 16 : 32);
    return elem == ELEM_F32 ? "tf32" : elem_bytes(elem) == 2 ? "f16" : "f8f6f4";
}

static uint32_t type_code(Elem elem)
{
    return elem == ELEM_F32 ? 2 : elem == ELEM_BF16 || elem == ELEM_E5M2 || elem == ELEM_E2M1X2;
}

/* A scaled product starts with this byte of each cell of scales. */
static uint32_t instruction_descriptor(const Batch *batch, uint32_t scale_byte)
{
    enum { F32_SUMS = 1 << 4, E8M0_SCALES = 1 << 23 };
    const Op *mma = batch->mma;
    uint32_t bits = type_code(operand(mma, 0)->type.elem) << 7 | type_code(operand(mma, 1)->type.elem) << 10 |
                    (uint32_t)batch->a.transposed << 15 | (uint32_t)batch->b.transposed << 16 |
                    (uint32_t)batch->columns / 8 << 17 | (uint32_t)(batch->rows * batch->blocks) / 16 << 24;
    if (!is_block_scaled(mma))
        return bits | F32_SUMS;
    return bits | scale_byte << 4 | scale_byte << 29 | (scales_of(mma, 0)->type.elem == ELEM_E8M0 ? E8M0_SCALES : 0);
}

static void issue_one(Emitter *e, const Batch *batch, Position position, int k)
{
    const Op *mma = batch->mma;
    const Value *a = operand(mma, 0);
    Reg row = int32(e, position.at[0]);
    int scale = is_block_scaled(mma) ? k / k_step(mma) * scales_per_step(mma) : 0;
    Reg inputs[7] = {plus(e, tmem_address(e, operand(mma, 2), row), position.at[1]),
                     in_tmem(a) ? plus(e, tmem_address(e, a, row), k / word_terms(a->type.elem))
                                : descriptor_at(e, &batch->a, 0, position, k),
                     descriptor_at(e, &batch->b, 1, position, k),
                     int32(e, instruction_descriptor(batch, (uint32_t)scale % SCALES_PER_CELL)),
                     equals(e, k ? int32(e, 1) : scalar_of(e, operand(mma, 2)), 1)};
    int count = 5;
    for (int which = 0; which < 2 && is_block_scaled(mma); which++) {
        const Value *scales = scales_of(mma, which);
        int column = scale / SCALES_PER_CELL * tmem_scales_width(tmem_home(scales)) + position.at[which] / WARP_LANES;
        inputs[count++] = plus(e, tmem_start(e, scales), column);
    }
    ptx_do(e, NULL,
           arena_format(e->arena, "tcgen05.mma.cta_group::%d.kind::%s [$0], %s, $2, $3, %s$4;", cta_group(e),
                        kind_of(e, mma), in_tmem(a) ? "[$1]" : "$1", is_block_scaled(mma) ? "[$5], [$6], " : ""),
           inputs, count);
}

static void issue(Emitter *e, const Op *mma)
{
    IntList split = attr_list(mma, ATTR_SPLIT);
    Shape sum = padded_accumulator(result(mma, 0)->type.shape, split);
    const Value *a = operand(mma, 0);
    Batch batch = {mma, .b = describe_operand(e, mma, 1), .rows = instruction_rows(UNIT_TCGEN05, sum, split),
                   .columns =
                       sum.dim[1] <= TCGEN05_N ? sum.dim[1] : wgmma_columns(sum.dim[1] / split.items[1], a->type.elem)};
    batch.blocks = cta_group(e);
    if (!in_tmem(a))
        batch.a = describe_operand(e, mma, 0);
    fence_after_sync(e);
    for (int k = 0; k < term_count(mma); k += k_step(mma)) {
        for (int m = 0; m < sum.dim[0]; m += batch.rows) {
            for (int n = 0; n < sum.dim[1]; n += batch.columns)
                issue_one(e, &batch, (Position){{m, n}}, k);
        }
    }
}

void lower_tcgen05(Emitter *e, const Op *op)
{
    *define_regs(e, result(op, 0)) = int32(e, 1);
    if (!starts_in_step(op)) {
        issue(e, op);
        return;
    }
    Reg barrier = count_product(e, op);
    Alone alone = begin_alone(e);
    issue(e, op);
    arrive_on_retiring(e, barrier, 1);
    end_alone(e, alone);
    if (op->kind == OP_MMA)
        await_retirement(e, op, 0);
}

void lower_tcgen05_wait(Emitter *e, const Op *op)
{
    await_retirement(e, op, (int)attr_int(op, ATTR_PENDING, 0));
    for (int i = 0; i < op->operand_count; i++)
        e->values[result(op, i)->id] = regs_of(e, operand(op, i));
}
