/* Tensor Core instructions: ldmatrix, stmatrix, mma.sync and wgmma.
 *
 * In every fragment, lane 4g + q holds part of row g (and g + 8), and q chooses which 4 bytes of each 16 along it. */
#include "tensor_core.h"

#include <inttypes.h>
#include <math.h>

static bool is_sparse(const Opcode *op)
{
    return op->flags & FLAG_SPARSE;
}

static void begin_product(const Opcode *op, Product *product)
{
    product->n = op->n;
    product->sparse = is_sparse(op);
    product->k = op->k >> product->sparse;
    product->scales = scale_count(op);
}

/* ldmatrix and stmatrix: lanes 8m to 8m + 7 give the rows of matrix m. */
static bool locate_rows(Warp *warp, const Instr *in, Lanes lanes, int address, Location rows[WARP_SIZE])
{
    if (!warp_converge_all(warp, lanes))
        return false;
    if (in->operands[!address].count != in->op->count)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "it needs %d registers", in->op->count);
    for (int row = 0; row < 8 * in->op->count; row++) {
        rows[row] = locate(warp, row, in->op->space, address_of(warp, in, address, row), CHUNK, CHUNK);
        if (rows[row].block != warp->block)
            fault(warp, 1U << row, ERROR_ILLEGAL_ADDRESS, "the row is not in the block's shared memory");
    }
    return !warp->launch->result;
}

/* The place in an 8 by 8 matrix of one half of a lane's register. */
static int matrix_index(const Instr *in, int lane, int half)
{
    int row = lane / 4, column = lane % 4 * 2 + half;
    return in->op->flags & FLAG_TRANSPOSE ? column * 8 + row : row * 8 + column;
}

static void run_ldmatrix(Warp *warp, const Instr *in, Lanes lanes)
{
    Location rows[WARP_SIZE];
    if (!locate_rows(warp, in, lanes, 1, rows))
        return;
    for (int m = 0; m < in->op->count; m++) {
        uint16_t matrix[64];
        for (int row = 0; row < 8; row++) {
            touch(warp, (Touch){.kind = TOUCH_WARP, .lanes = lanes}, rows[8 * m + row], CHUNK, NULL);
            memcpy(&matrix[8 * row], rows[8 * m + row].bytes, CHUNK);
        }
        for (int lane = 0; lane < WARP_SIZE; lane++)
            target(warp, in, m)[lane] = matrix[matrix_index(in, lane, 0)] | (uint64_t)matrix[matrix_index(in, lane, 1)]
                                                                                << 16;
    }
}

static void run_stmatrix(Warp *warp, const Instr *in, Lanes lanes)
{
    Location rows[WARP_SIZE];
    if (!locate_rows(warp, in, lanes, 0, rows))
        return;
    for (int m = 0; m < in->op->count; m++) {
        uint16_t matrix[64];
        for (int lane = 0; lane < WARP_SIZE; lane++)
            for (int half = 0; half < 2; half++)
                matrix[matrix_index(in, lane, half)] = (uint16_t)(element(warp, in, 1, m)[lane] >> 16 * half);
        for (int row = 0; row < 8; row++) {
            Touch how = {.kind = TOUCH_WARP | TOUCH_WRITE, .lanes = lanes};
            touch(warp, how, rows[8 * m + row], CHUNK, &matrix[8 * row]);
            memcpy(rows[8 * m + row].bytes, &matrix[8 * row], CHUNK);
        }
    }
}

/* A has registers for rows g and g + 8 of each 16 bytes of K, and B one for column g. */
static void read_fragment(const Warp *warp, const Instr *in, int operand, int rows, float *out)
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

/* The metadata is this operand, and the selector the next. Four bits give the places of two terms among four. With
 * 16-bit elements, the selector picks two of each four lanes, and each has 16 terms of row g, then of row g + 8. With
 * bytes, lane q has 32 terms of row g + 8 (q % 2). */
static bool read_metadata(Warp *warp, const Instr *in, int operand, Product *product)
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

static int accumulator_registers(const Opcode *op)
{
    return op->n / (op->types[0] == F16 ? 4 : 2);
}

/* Sets the first operand to a * b + c, where c is an operand's number, or -1 for zero. Each lane has pairs of
 * neighbouring columns: from rows g and g + 8 of the first 8 columns, then of the next 8. */
static void multiply_add(Warp *warp, const Instr *in, const Product *product, int c)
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

/* Reads `rows` rows from `first` on as [k][row], on behalf of some warps. */
static bool read_shared(Warp *warps, int warp_count, int work, const SharedMatrix *m, int first, int rows, float *out)
{
    Readers readers = {
        warps, warp_count, {TOUCH_WARP | TOUCH_ASYNC | TOUCH_PROXY, ALL_LANES, work}, warps->block->rank};
    return shared_matrix_read(&readers, m, first, rows, out, rows);
}

/* The operands after the matrices and any metadata and selector: scale-d, then for floats scale-a and scale-b, then for
 * 16 bits trans-a (if A is shared) and trans-b. */
typedef struct WgmmaOptions {
    int scale_d; /* its number */
    bool negates, transposes_a, transposes_b;
} WgmmaOptions;

static bool read_options(Warp *warp, const Instr *in, WgmmaOptions *options)
{
    const Opcode *op = in->op;
    bool shared_a = in->operands[1].shape == SHAPE_SCALAR, scaled = type_info[op->types[1]].kind == KIND_FLOAT;
    bool transposable = type_bytes(op->types[1]) == 2;
    int first = is_sparse(op) ? 5 : 3, last = in->operand_count - 1;
    if (op->n % 8 || op->n < 8 || op->n > MAX_N || in->operands[0].count != accumulator_registers(op) ||
        in->operands[1].count != (shared_a ? 1 : 4) || last != first + 2 * scaled + transposable * (1 + shared_a)) {
        fault(warp, ALL_LANES, ERROR_ILLEGAL_INSTRUCTION, "its operands do not match its shape and types");
        return false;
    }
    *options =
        (WgmmaOptions){first, .negates = scaled && source(warp, in, first + 1)[0] != source(warp, in, first + 2)[0],
                       .transposes_a = transposable && shared_a && source(warp, in, first + 3)[0],
                       .transposes_b = transposable && source(warp, in, last)[0]};
    return true;
}

/* Every thread of the warpgroup must give the same descriptor. */
static uint64_t read_descriptor(Warp *group, const Instr *in, int operand)
{
    uint64_t bits = source(group, in, operand)[0];
    for (Warp *warp = group; warp < group + WARPGROUP_WARPS; warp++)
        for (int lane = 0; lane < WARP_SIZE; lane++)
            if (source(warp, in, operand)[lane] != bits)
                fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION,
                      "descriptor 0x%016" PRIx64 " differs from that of the warpgroup's first thread, 0x%016" PRIx64,
                      source(warp, in, operand)[lane], bits);
    if (bits & ~UINT64_C(0xc0003fff3fff3fff))
        fault(group, ALL_LANES, ERROR_NOT_SUPPORTED,
              "descriptor 0x%016" PRIx64 " has a base offset or bits outside its fields, which are not simulated",
              bits);
    return bits;
}

static void issue_wgmma(Warp *group, const Instr *in)
{
    const Opcode *op = in->op;
    WgmmaOptions options;
    if (!read_options(group, in, &options))
        return;
    bool shared_a = in->operands[1].shape == SHAPE_SCALAR;
    SharedMatrix a =
        shared_matrix(op, shared_a ? read_descriptor(group, in, 1) : 0, op->types[1], options.transposes_a);
    SharedMatrix b = shared_matrix(op, read_descriptor(group, in, 2), op->types[2], options.transposes_b);
    b.k_bytes <<= is_sparse(op);
    if (b.k_major && b.width > CHUNK && (int)b.width < b.k_bytes) {
        fault(group, ALL_LANES, ERROR_NOT_SUPPORTED, "B's swizzle is narrower than its %d bytes of K", b.k_bytes);
        return;
    }
    int work = work_begin(group);
    Product product;
    begin_product(op, &product);
    if (!read_shared(group, WARPGROUP_WARPS, work, &b, 0, op->n, product.b))
        return;
    for (int i = 0; i < WARPGROUP_WARPS; i++) {
        Warp *warp = &group[i];
        if (!shared_a)
            read_fragment(warp, in, 1, ROWS, product.a);
        else if (!read_shared(warp, 1, work, &a, i * ROWS, ROWS, product.a))
            return;
        if (product.sparse && !read_metadata(warp, in, 3, &product))
            return;
        for (int j = 0; options.negates && j < product.k * ROWS; j++)
            product.a[j] = -product.a[j];
        queue_add(warp, QUEUE_WGMMA, ALL_LANES, work);
        wgmma_hold_registers(warp, in);
        multiply_add(warp, in, &product, truth(warp, in, options.scale_d, 0) ? 0 : -1);
    }
}

/* The last warp of the four to arrive runs the instruction for them all. */
static void run_wgmma(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!warp_converge_all(warp, lanes))
        return;
    int first = warp->index - warp->index % WARPGROUP_WARPS;
    if (first + WARPGROUP_WARPS > warp->launch->warps_per_block) {
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the warp is not part of a whole warpgroup");
        return;
    }
    Warp *group = &warp->block->warps[first];
    warp->at_wgmma = true;
    for (int i = 0; i < WARPGROUP_WARPS; i++) {
        if (!group[i].at_wgmma || group[i].in != in) {
            warp_stall(warp, lanes);
            return;
        }
    }
    issue_wgmma(group, in);
    for (int i = 0; i < WARPGROUP_WARPS; i++) {
        group[i].at_wgmma = false;
        warp_jump(&group[i], ALL_LANES, pc_of(warp, in) + 1);
    }
}

static void run_wgmma_fence(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in;
    warp->wgmma_fences += warp_converge_all(warp, lanes);
}

static void run_wgmma_commit(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in;
    if (warp_converge_all(warp, lanes))
        queue_commit(warp, QUEUE_WGMMA, lanes);
}

static void run_wgmma_wait(Warp *warp, const Instr *in, Lanes lanes)
{
    if (warp_converge_all(warp, lanes))
        queue_wait(warp, QUEUE_WGMMA, CURSOR_WAITED, lanes, source(warp, in, 0)[0]);
}

#define MATRICES "sync aligned m8n8 x1|x2|x4 trans? " OWN_SHARED "?"
#define MMA "sync aligned row col "
#define NARROW "e4m3|e5m2|e3m2|e2m3|e2m1 "
#define SCALED MMA "block_scale kind::"
#define WGMMA "mma_async sync aligned "
#define WGMMA_OPERANDS "DSss?ssss"
#define SPARSE_OPERANDS "DSssss?ssss"

const Form matrix_forms[] = {
    {"ldmatrix", MATRICES, "b16", "Da", .run = run_ldmatrix},
    {"stmatrix", MATRICES, "b16", "aS", .run = run_stmatrix},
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
    {"wgmma", WGMMA "sp m64n#k32", "f32 f16|bf16 f16|bf16", SPARSE_OPERANDS, .run = run_wgmma},
    {"wgmma", WGMMA "sp m64n#k64", "f32 e4m3|e5m2 e4m3|e5m2", SPARSE_OPERANDS, .run = run_wgmma},
    {"wgmma", WGMMA "sp m64n#k64 satfinite?", "s32 s8|u8 s8|u8", SPARSE_OPERANDS, .run = run_wgmma},
    {"wgmma", WGMMA "m64n#k16", "f16|f32 f16 f16", WGMMA_OPERANDS, .run = run_wgmma},
    {"wgmma", WGMMA "m64n#k16", "f32 bf16 bf16", WGMMA_OPERANDS, .run = run_wgmma},
    {"wgmma", WGMMA "m64n#k8", "f32 tf32 tf32", WGMMA_OPERANDS, .run = run_wgmma},
    {"wgmma", WGMMA "m64n#k32", "f16|f32 e4m3|e5m2 e4m3|e5m2", WGMMA_OPERANDS, .run = run_wgmma},
    {"wgmma", WGMMA "m64n#k32 satfinite?", "s32 s8|u8 s8|u8", WGMMA_OPERANDS, .run = run_wgmma},
    {"wgmma", "fence sync aligned", "", "", .run = run_wgmma_fence},
    {"wgmma", "commit_group sync aligned", "", "", .run = run_wgmma_commit},
    {"wgmma", "wait_group sync aligned", "", "s", .run = run_wgmma_wait},
    {0},
};
