#include "fragments.h"

void begin_product(const Opcode *op, Product *product)
{
    product->n = op->n;
    product->sparse = is_sparse(op);
    product->k = op->k >> product->sparse;
    product->scales = scale_count(op);
}

/* A has registers for rows g and g + 8 of each 16 bytes of K, and B one for column g. */
void read_fragment(const Warp *warp, const Instr *in, int operand, int rows, float *out)
{
    Type type = in->op->types[operand];
    int room = element_room(in->op, type), per_word = 32 / room, halves = rows / 8;
    for (int j = 0; j < in->operands[operand].count; j++) {
        const uint64_t *words = element(warp, in, operand, j);
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            int row = lane / 4 + 8 * (j % halves), k = per_word * (lane % 4 + 4 * (j / halves));
            decode_word(type, room, (uint32_t)words[lane], &out[k * rows + row], rows);
        }
    }
}

/* Four bits give the places of two terms among four. With 16-bit elements, the selector picks two of each four lanes,
 * and each has 16 terms of row g, then of row g + 8. With bytes, lane q has 32 terms of row g + 8 (q % 2). */
bool read_metadata(Warp *warp, const Instr *in, int operand, Product *product)
{
    bool bytes = type_bytes(in->op->types[1]) == 1;
    int selector = (int)source(warp, in, operand + 1)[0];
    if (selector < 0 || selector > !bytes) {
        fault(warp, ALL_LANES, ERROR_ILLEGAL_INSTRUCTION, "its sparsity selector cannot be %d", selector);
        return false;
    }
    for (int i = 0; i < product->k / 2 * ROWS; i++) {
        int pair = i / ROWS, row = i % ROWS;
        int lane = 4 * (row % 8) + (bytes ? row / 8 + pair / 8 * 2 : 2 * selector + pair / 4);
        int places = (int)(source(warp, in, operand)[lane] >> 4 * (bytes ? pair % 8 : pair % 4 + row / 8 * 4) & 0xf);
        if (places % 4 >= places / 4) {
            fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION,
                  "its metadata has the positions %d and %d, which do not ascend", places % 4, places / 4);
            return false;
        }
        product->term[2 * pair * ROWS + row] = (uint8_t)(4 * pair + places % 4);
        product->term[(2 * pair + 1) * ROWS + row] = (uint8_t)(4 * pair + places / 4);
    }
    return true;
}

static uint64_t accumulate(const Opcode *op, uint64_t old, const float sums[2], int half)
{
    if (op->types[0] == F32)
        return bits_of_f32(f32_of(old) + sums[half]);
    if (op->types[0] == F16)
        return float_encode(F16, float_decode(F16, old) + sums[0], ROUND_EVEN) |
               float_encode(F16, float_decode(F16, old >> 16) + sums[1], ROUND_EVEN) << 16;
    int64_t total = sign_extend(old, 32) + (int64_t)sums[half];
    return (uint64_t)(op->flags & FLAG_SATFINITE ? MAX(MIN(total, INT32_MAX), INT32_MIN) : total);
}

/* Each lane has pairs of neighbouring columns: from rows g and g + 8 of the first 8 columns, then of the next 8. */
void multiply_add(Warp *warp, const Instr *in, const Product *product, int c)
{
    float sums[ROWS * MAX_N];
    product_multiply(product, sums);
    bool packed = in->op->types[0] == F16;
    Row results[MAX_N / 2];
    for (int j = 0; j < in->operands[0].count; j++) {
        int pair = packed ? j : j / 2;
        const uint64_t *old = c < 0 ? (const Row){0} : element(warp, in, c, j);
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            int row = lane / 4 + 8 * (pair % 2), column = 8 * (pair / 2) + 2 * (lane % 4);
            results[j][lane] = accumulate(in->op, old[lane], &sums[row * product->n + column], j % 2);
        }
    }
    for (int j = 0; j < in->operands[0].count; j++)
        put(warp, in, j, ALL_LANES, results[j]);
}
