/* mma.sync, whose operands are all in one warp's registers. */
#include "fragments.h"

#include <math.h>

/* After C, A and then B have a register of scales and {byte, thread}. `thread` picks two of each four lanes to give
 * those of rows g and g + 8 of A, and one to give those of column g of B. */
static bool read_scales(Warp *warp, const Instr *in, bool of_b, Product *product)
{
    int operand = of_b ? 6 : 4, last = in->operands[operand + 1].count - 1;
    int byte = (uint16_t)element(warp, in, operand + 1, 0)[0],
        thread = (uint16_t)element(warp, in, operand + 1, last)[0];
    if (last != 1 || byte > 3 || byte % product->scales || thread > (of_b ? 3 : 1)) {
        fault(warp, ALL_LANES, ERROR_ILLEGAL_INSTRUCTION, "%s's scales cannot be selected by {%d, %d}",
              of_b ? "B" : "A", byte, thread);
        return false;
    }
    for (int row = 0; row < (of_b ? product->n : ROWS); row++) {
        uint64_t word = source(warp, in, operand)[4 * (row % 8) + (of_b ? thread : 2 * thread + row / 8)];
        for (int j = 0; j < product->scales; j++)
            (of_b ? product->b_scales[j] : product->a_scales[j])[row] =
                (float)float_decode(in->op->types[4], word >> 8 * (byte + j));
    }
    return true;
}

static void run_mma(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!warp_converge_all(warp, lanes))
        return;
    const Opcode *op = in->op;
    const Operand *operands = in->operands;
    int words = op->k * element_room(op, op->types[1]) / 8 / CHUNK;
    if (operands[1].count != 2 * words >> is_sparse(op) || operands[2].count != words || op->types[0] != op->types[3] ||
        operands[0].count != accumulator_registers(op) || operands[3].count != operands[0].count) {
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "its registers do not match its shape");
        return;
    }
    Product product;
    begin_product(op, &product);
    if (product.sparse && !read_metadata(warp, in, 4, &product))
        return;
    if (product.scales && !(read_scales(warp, in, false, &product) && read_scales(warp, in, true, &product)))
        return;
    read_fragment(warp, in, 1, ROWS, product.a);
    read_fragment(warp, in, 2, op->n, product.b);
    multiply_add(warp, in, &product, 3);
}

/* An f64 fills a register, so q chooses one of each 4 terms. The sums take their terms in order, as FMAs would. */
static void run_mma_f64(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!warp_converge_all(warp, lanes))
        return;
    const Operand *operands = in->operands;
    int halves = in->op->m / 8, steps = in->op->k / 4;
    if (operands[0].count != 2 * halves || operands[1].count != halves * steps || operands[2].count != steps ||
        operands[3].count != 2 * halves) {
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "its registers do not match its shape");
        return;
    }
    Row results[4];
    for (int j = 0; j < 2 * halves; j++) {
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            int row = lane / 4, column = 2 * (lane % 4) + j % 2;
            double sum = float_decode(F64, element(warp, in, 3, j)[lane]);
            for (int k = 0; k < in->op->k; k++)
                sum = fma(float_decode(F64, element(warp, in, 1, k / 4 * halves + j / 2)[4 * row + k % 4]),
                          float_decode(F64, element(warp, in, 2, k / 4)[4 * column + k % 4]), sum);
            results[j][lane] = float_encode(F64, sum, ROUND_EVEN);
        }
    }
    for (int j = 0; j < 2 * halves; j++)
        put(warp, in, j, ALL_LANES, results[j]);
}

#define MMA "sync aligned row col "
#define NARROW "e4m3|e5m2|e3m2|e2m3|e2m1 "
#define SCALED MMA "block_scale kind::"

const Form mma_forms[] = {
    {"mma", MMA "m16n8k8|m16n8k16", "f16|f32 f16 f16 f16|f32", "DSSS", .run = run_mma},
    {"mma", MMA "m16n8k8|m16n8k16", "f32 bf16 bf16 f32", "DSSS", .run = run_mma},
    {"mma", MMA "m16n8k4|m16n8k8", "f32 tf32 tf32 f32", "DSSS", .run = run_mma},
    {"mma", MMA "m8n8k4|m16n8k4|m16n8k8|m16n8k16", "f64 f64 f64 f64", "DSSS", .run = run_mma_f64},
    {"mma", MMA "m16n8k16|m16n8k32", "f16|f32 e4m3|e5m2 e4m3|e5m2 f16|f32", "DSSS", .run = run_mma},
    {"mma", MMA "m16n8k16|m16n8k32 satfinite?", "s32 s8|u8 s8|u8 s32", "DSSS", .run = run_mma},
    {"mma", MMA "sp|sp::ordered_metadata m16n8k32", "f32 f16|bf16 f16|bf16 f32", "DSSSss", .run = run_mma},
    {"mma", MMA "sp|sp::ordered_metadata m16n8k64 satfinite?", "s32 s8|u8 s8|u8 s32", "DSSSss", .run = run_mma},
    {"mma", MMA "kind::f8f6f4 m16n8k32", "f16|f32 " NARROW NARROW "f16|f32", "DSSS", .run = run_mma},
    {"mma", SCALED "mxf8f6f4 m16n8k32 scale_vec::1X?", "f32 " NARROW NARROW "f32 ue8m0", "DSSSSSSS", .run = run_mma},
    {"mma", SCALED "mxf4 m16n8k64 scale_vec::2X?", "f32 e2m1 e2m1 f32 ue8m0", "DSSSSSSS", .run = run_mma},
    {"mma", SCALED "mxf4nvf4 m16n8k64 scale_vec::2X", "f32 e2m1 e2m1 f32 ue8m0", "DSSSSSSS", .run = run_mma},
    {"mma", SCALED "mxf4nvf4 m16n8k64 scale_vec::4X", "f32 e2m1 e2m1 f32 ue4m3|ue8m0", "DSSSSSSS", .run = run_mma},
    {0},
};
