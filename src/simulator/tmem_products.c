/* tcgen05.mma and tcgen05.cp, which one thread issues, and whose operands are described by numbers that ptxas cannot
 * check.
 *
 * Row m of D, and of an A in tensor memory, is in lane m if a block has 128 rows. A block on its own keeps 64 rows in
 * one band of each quarter. A block of a pair keeps them in lanes 0 to 63 for the first half of N, and again in 64 to
 * 127 for the second. Each block of a pair has its own rows of A, and half of B's. */
#include "tensor_core.h"
#include "tmem.h"

#include <inttypes.h>

typedef enum { MMA_F16, MMA_TF32, MMA_F8F6F4, MMA_I8, MMA_MXF8F6F4, MMA_MXF4 } MmaKind;
enum { OPERAND_D, OPERAND_A, OPERAND_B, OPERAND_DESCRIPTOR, OPERAND_A_SCALES, OPERAND_B_SCALES };

/* The types that a kind's codes stand for. PRED, which is 0, marks a code that it lacks. */
static const struct {
    Type inputs[8], results[4];
} kinds[] = {
    [MMA_F16] = {{F16, BF16}, {F16, F32}},
    [MMA_TF32] = {{[2] = TF32}, {[1] = F32}},
    [MMA_F8F6F4] = {{E4M3, E5M2, [3] = E2M3, E3M2, E2M1}, {F16, F32}},
    [MMA_I8] = {{U8, S8}, {[2] = S32}},
    [MMA_MXF8F6F4] = {{E4M3, E5M2, [3] = E2M3, E3M2, E2M1}, {F32, F32, F32, F32}},
    [MMA_MXF4] = {{[1] = E2M1}, {F32, F32, F32, F32}},
};

/* One thread's mma. */
typedef struct Mma {
    Warp *warp;
    unsigned lane;
    const Opcode *op;
    Block *blocks;
    int block_count;

    int m, n;
    Type a_type, b_type, d_type, scale_type;
    bool negates, transposes_a, transposes_b, saturates;
    int scales, a_scale_id, b_scale_id;

    Touch reads_shared;
    Use *accumulator, *a_use, *scales_use;
    SharedMatrix a, b;
} Mma;

static int field(uint32_t bits, int first, int count)
{
    return (int)zero_extend(bits >> first, count);
}

static uint32_t operand_of(const Mma *mma, int operand)
{
    return (uint32_t)address_of(mma->warp, mma->warp->in, operand, mma->lane);
}

static bool a_is_shared(const Mma *mma)
{
    return mma->warp->in->operands[OPERAND_A].shape != SHAPE_ADDRESS;
}

static const char *check_types(const Mma *mma)
{
    if (!mma->a_type || !mma->b_type || !mma->d_type)
        return "has a type that its kind lacks";
    if (type_info[mma->a_type].bits == 16 &&
        (mma->a_type != mma->b_type || (mma->a_type == BF16 && mma->d_type != F32)))
        return "has types that do not go together";
    if ((mma->transposes_a && (type_info[mma->a_type].bits < 8 || !a_is_shared(mma))) ||
        (mma->transposes_b && type_info[mma->b_type].bits < 8))
        return "makes an operand MN-major that is in tensor memory or narrower than a byte";
    if (mma->scales && mma->scale_type == UE4M3 && mma->scales != MAX_SCALES)
        return "has ue4m3 scales, which need blocks of 16";
    if (mma->scales && (mma->a_scale_id % mma->scales || mma->b_scale_id % mma->scales))
        return "has a scale ID that is not a multiple of the number of scales";
    return NULL;
}

static const char *check_shape(const Mma *mma)
{
    int rows = mma->m / mma->block_count;
    bool coarse = (mma->transposes_b && type_info[mma->b_type].bits == 8) ||
                  (mma->d_type == S32 && (mma->n > 32 || mma->block_count > 1));
    if (rows != 128 && (rows != 64 || mma->scales))
        return mma->scales ? "must give each block 128 rows" : "must give each block 64 or 128 rows";
    if (!mma->n || mma->n > MAX_N || mma->n % ((coarse ? 16 : 8) * mma->block_count))
        return "has an N that the instruction lacks";
    return NULL;
}

static bool read_instruction_descriptor(Mma *mma)
{
    uint32_t bits = operand_of(mma, OPERAND_DESCRIPTOR);
    MmaKind kind = mma->op->form->variant;
    mma->d_type = kinds[kind].results[field(bits, 4, 2)];
    mma->a_type = kinds[kind].inputs[field(bits, 7, 3)];
    mma->b_type = kinds[kind].inputs[field(bits, 10, 3)];
    mma->saturates = field(bits, 3, 1);
    mma->negates = field(bits, 13, 1) != field(bits, 14, 1);
    mma->transposes_a = field(bits, 15, 1);
    mma->transposes_b = field(bits, 16, 1);
    mma->n = 8 * field(bits, 17, 6);
    mma->m = 16 * field(bits, 24, 5);
    mma->scales = scale_count(mma->op);
    mma->scale_type = field(bits, 23, 1) ? UE8M0 : UE4M3;
    mma->a_scale_id = field(bits, 29, 2);
    mma->b_scale_id = field(bits, 4, 2);
    uint32_t reserved = mma->scales ? 0x8000004f : kind == MMA_I8 ? 0xe0806047 : 0xe080004f;
    const char *problem = bits & reserved ? "sets a reserved bit" : check_types(mma);
    if (!problem)
        problem = check_shape(mma);
    if (problem)
        fault(mma->warp, 1U << mma->lane, ERROR_ILLEGAL_INSTRUCTION,
              "instruction descriptor 0x%08x (M = %d, N = %d) %s", bits, mma->m, mma->n, problem);
    return !problem;
}

static bool read_shared_descriptor(Warp *warp, unsigned lane, int operand, Type type, bool transposed, SharedMatrix *m)
{
    uint64_t bits = source(warp, warp->in, operand)[lane];
    *m = shared_matrix(warp->in->op, bits, type, transposed);
    const char *problem = field(bits >> 32, 14, 3) != 1                  ? "lacks the constant 1 in bits 46 to 48"
                          : bits & UINT64_C(0x1ff00000c000c000)          ? "sets a reserved bit"
                          : !m->width                                    ? "has a swizzle that does not exist"
                          : field(bits >> 32, 17, 3) && m->width > CHUNK ? "has a base offset, which is not simulated"
                          : m->wide_atoms != (transposed && type == TF32)
                              ? "must have swizzle 1 if, and only if, it is of MN-major tf32"
                              : NULL;
    if (problem)
        fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION, "shared descriptor 0x%016" PRIx64 " %s", bits, problem);
    return !problem;
}

/* Checks the use of an operand in tensor memory: of every band, or of one in each quarter if they `alternate`. */
static bool touch_operand(Use *use, Block *block, uint32_t address, bool alternate, int columns)
{
    uint32_t lane = lane_in(address);
    if (!lane || (alternate && lane == BAND))
        return tmem_touch(use,
                          (Region){block, alternate ? 0x55U << lane / BAND : ALL_BANDS, column_in(address), columns});
    fault(use->warp, use->lanes, ERROR_ILLEGAL_ADDRESS, "the address 0x%x in tensor memory must have lane 0%s", address,
          alternate ? " or 16" : "");
    return false;
}

/* Scale j of row r is byte `id + j` of column r / 32, in lane r % 32 of every quarter. */
static bool read_scales(const Mma *mma, Block *block, int operand, float scales[MAX_SCALES][MAX_N])
{
    int rows = operand == OPERAND_A_SCALES ? TMEM_LANES : mma->n;
    int id = operand == OPERAND_A_SCALES ? mma->a_scale_id : mma->b_scale_id;
    uint32_t address = operand_of(mma, operand);
    if (!touch_operand(mma->scales_use, block, address, false, (rows + QUARTER - 1) / QUARTER))
        return false;
    for (int row = 0; row < rows; row++) {
        uint32_t column = column_in(address) + row / QUARTER, word = block->tmem->cells[row % QUARTER][column];
        for (int lane = row % QUARTER + QUARTER; lane < TMEM_LANES; lane += QUARTER)
            if (zero_extend((block->tmem->cells[lane][column] ^ word) >> 8 * id, 8 * mma->scales))
                fault(mma->warp, 1U << mma->lane, ERROR_LAUNCH_FAILED,
                      "the scales in column %u of tensor memory differ between lanes %d and %d", column, row % QUARTER,
                      lane);
        for (int j = 0; j < mma->scales; j++)
            scales[j][row] = (float)float_decode(mma->scale_type, word >> 8 * (id + j));
    }
    return !mma->warp->launch->result;
}

static bool read_a(const Mma *mma, Block *block, int first_row, int first_lane, Product *product)
{
    Readers readers = {mma->warp, 1, mma->reads_shared, block->rank};
    if (a_is_shared(mma) && !shared_matrix_read(&readers, &mma->a, first_row, ROWS, product->a, ROWS))
        return false;
    int room = element_room(mma->op, mma->a_type);
    for (int row = 0; !a_is_shared(mma) && row < ROWS; row++) {
        const uint32_t *words = &block->tmem->cells[first_lane + row][column_in(operand_of(mma, OPERAND_A))];
        for (int i = 0; i < K_BYTES / 4; i++)
            decode_word(mma->a_type, room, words[i], &product->a[i * 32 / room * ROWS + row], ROWS);
    }
    for (int i = 0; mma->negates && i < product->k * ROWS; i++)
        product->a[i] = -product->a[i];
    return true;
}

/* An element of D fills a cell, even if it is an f16. */
static void accumulate(const Mma *mma, uint32_t *restrict cells, const float *restrict sums, int count)
{
    if (!mma->accumulator->adds)
        memset(cells, 0, count * sizeof *cells);
    for (int i = 0; mma->d_type == F32 && i < count; i++)
        cells[i] = bits_of_f32(f32_of(cells[i]) + sums[i]);
    for (int i = 0; mma->d_type == F16 && i < count; i++)
        cells[i] = (uint32_t)float_encode(F16, float_decode(F16, cells[i]) + sums[i], ROUND_EVEN);
    for (int i = 0; mma->d_type == S32 && i < count; i++) {
        int64_t total = sign_extend(cells[i], 32) + (int64_t)sums[i];
        cells[i] = (uint32_t)(mma->saturates ? MAX(MIN(total, INT32_MAX), INT32_MIN) : total);
    }
}

/* Computes one block's rows, a band at a time. The product already has all of B. */
static bool multiply_in_block(const Mma *mma, Block *block, Product *product)
{
    bool alternate = mma->m == 64, folded = mma->m / mma->block_count == 64 && !alternate;
    int columns = mma->n >> folded;
    uint32_t d = operand_of(mma, OPERAND_D), a = operand_of(mma, OPERAND_A);
    float a_scales[MAX_SCALES][MAX_N];
    if ((!a_is_shared(mma) && !touch_operand(mma->a_use, block, a, alternate, K_BYTES / 4)) ||
        (mma->scales && (!read_scales(mma, block, OPERAND_A_SCALES, a_scales) ||
                         !read_scales(mma, block, OPERAND_B_SCALES, product->b_scales))) ||
        !touch_operand(mma->accumulator, block, d, alternate, columns))
        return false;
    if (!a_is_shared(mma) && lane_in(a) != lane_in(d))
        return !fault(mma->warp, 1U << mma->lane, ERROR_ILLEGAL_ADDRESS,
                      "A and D are in different lanes of tensor memory");
    for (int lane = (int)lane_in(d); lane < TMEM_LANES; lane += alternate ? QUARTER : BAND) {
        int first_row = alternate ? lane / QUARTER * BAND : folded ? lane % 64 : lane;
        int first_column = folded ? lane / 64 * columns : 0;
        if (!read_a(mma, block, first_row, lane, product))
            return false;
        for (int j = 0; j < mma->scales; j++)
            memcpy(product->a_scales[j], &a_scales[j][first_row], sizeof product->a_scales[j]);
        float sums[ROWS * MAX_N];
        product_multiply(product, sums);
        for (int row = 0; row < ROWS; row++)
            accumulate(mma, &block->tmem->cells[lane + row][column_in(d)], &sums[row * mma->n + first_column], columns);
    }
    return true;
}

/* The last operand says whether to add to D. Before it, an unscaled product may have a mask of lanes to leave alone. */
static bool read_operands(Mma *mma)
{
    Warp *warp = mma->warp;
    const Instr *in = warp->in;
    int last = in->operand_count - 1;
    bool masked = !scale_count(in->op) && last > OPERAND_A_SCALES;
    for (int i = 0; masked && i < in->operands[last - 1].count; i++)
        if (in->operands[last - 1].shape != SHAPE_VECTOR || (uint32_t)element(warp, in, last - 1, i)[mma->lane])
            fault(warp, 1U << mma->lane, ERROR_NOT_SUPPORTED, "disabled lanes and a scaled D are not simulated");
    if (warp->launch->result || !read_instruction_descriptor(mma) ||
        !read_shared_descriptor(warp, mma->lane, OPERAND_B, mma->b_type, mma->transposes_b, &mma->b) ||
        (a_is_shared(mma) &&
         !read_shared_descriptor(warp, mma->lane, OPERAND_A, mma->a_type, mma->transposes_a, &mma->a)))
        return false;
    mma->reads_shared = stream_issue(warp, mma->lane);
    mma->a_use = stream_use(warp, mma->lane, USE_A);
    mma->scales_use = stream_use(warp, mma->lane, USE_SCALES);
    mma->accumulator = stream_use(warp, mma->lane, USE_ACCUMULATOR);
    mma->accumulator->adds = truth(warp, in, last, mma->lane);
    mma->accumulator->accumulator =
        (uint64_t)operand_of(mma, OPERAND_D) << 32 | in->op->form->variant << 20 | mma->m << 10 | mma->n;
    return true;
}

static bool issue_mma(Warp *warp, unsigned lane)
{
    Mma mma = {warp, lane, .op = warp->in->op};
    mma.block_count = tmem_blocks(warp, 1U << lane, &mma.blocks);
    if (!mma.block_count || !read_operands(&mma))
        return false;
    Product product;
    product.n = mma.n;
    product.k = 8 * K_BYTES / mma.b.room;
    product.sparse = false;
    product.scales = mma.scales;
    for (int i = 0, share = mma.n / mma.block_count; i < mma.block_count; i++) {
        Readers readers = {warp, 1, mma.reads_shared, mma.blocks[i].rank};
        if (!shared_matrix_read(&readers, &mma.b, 0, share, &product.b[i * share], mma.n))
            return false;
    }
    for (int i = 0; i < mma.block_count; i++)
        if (!multiply_in_block(&mma, &mma.blocks[i], &product))
            return false;
    return true;
}

static void run_mma(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in;
    FOR_LANES (lane, lanes)
        if (!issue_mma(warp, lane))
            return;
}

typedef enum { COPY_128X256, COPY_128X128, COPY_02_13, COPY_01_23, COPY_TO_ALL } CopyShape;

/* The chunks in a row of each shape, and which 32 rows each quarter gets. */
static const struct {
    int chunks, sources[TMEM_LANES / QUARTER];
} copy_shapes[] = {{2, {0, 1, 2, 3}}, {1, {0, 1, 2, 3}}, {1, {0, 1, 0, 1}}, {1, {0, 0, 1, 1}}, {1, {0, 0, 0, 0}}};

static bool issue_copy(Warp *warp, const Instr *in, unsigned thread)
{
    Block *blocks;
    SharedMatrix from;
    int block_count = tmem_blocks(warp, 1U << thread, &blocks), chunks = copy_shapes[in->op->form->variant].chunks;
    if (!block_count || !read_shared_descriptor(warp, thread, 1, B32, false, &from))
        return false;
    Readers readers = {warp, 1, .how = stream_issue(warp, thread)};
    Use *use = stream_use(warp, thread, USE_COPY);
    uint32_t address = (uint32_t)address_of(warp, in, 0, thread);
    for (Block *block = blocks; block < blocks + block_count; block++) {
        if (!touch_operand(use, block, address, false, chunks * CHUNK / 4))
            return false;
        readers.rank = block->rank;
        for (int i = 0; i < TMEM_LANES * chunks; i++) {
            int lane = i / chunks,
                row = copy_shapes[in->op->form->variant].sources[lane / QUARTER] * QUARTER + lane % QUARTER;
            const uint8_t *bytes = shared_matrix_chunk(&readers, &from, row, i % chunks, CHUNK);
            if (!bytes)
                return false;
            memcpy(&block->tmem->cells[lane][column_in(address) + i % chunks * CHUNK / 4], bytes, CHUNK);
        }
    }
    return true;
}

static void run_copy(Warp *warp, const Instr *in, Lanes lanes)
{
    FOR_LANES (lane, lanes)
        if (!issue_copy(warp, in, lane))
            return;
}

#define MMA "mma collector::a::discard? " CTA_GROUP " kind::"
#define SCALED " block_scale "
#define COPY "cp " CTA_GROUP " "

const Form tmem_product_forms[] = {
    {"tcgen05", MMA "f16", "", "aAssS?s", .run = run_mma, .variant = MMA_F16},
    {"tcgen05", MMA "tf32", "", "aAssS?s", .run = run_mma, .variant = MMA_TF32},
    {"tcgen05", MMA "f8f6f4", "", "aAssS?s", .run = run_mma, .variant = MMA_F8F6F4},
    {"tcgen05", MMA "i8", "", "aAssS?s", .run = run_mma, .variant = MMA_I8},
    {"tcgen05", MMA "mxf8f6f4" SCALED "scale_vec::1X|block32?", "", "aAssaas", .run = run_mma, .variant = MMA_MXF8F6F4},
    {"tcgen05", MMA "mxf4" SCALED "scale_vec::2X|block32?", "", "aAssaas", .run = run_mma, .variant = MMA_MXF4},
    {"tcgen05", MMA "mxf4nvf4" SCALED "scale_vec::2X|scale_vec::4X|block16|block32", "", "aAssaas", .run = run_mma,
     .variant = MMA_MXF4},
    {"tcgen05", COPY "128x256b", "", "as", .run = run_copy, .variant = COPY_128X256},
    {"tcgen05", COPY "128x128b", "", "as", .run = run_copy, .variant = COPY_128X128},
    {"tcgen05", COPY "64x128b warpx2::02_13", "", "as", .run = run_copy, .variant = COPY_02_13},
    {"tcgen05", COPY "64x128b warpx2::01_23", "", "as", .run = run_copy, .variant = COPY_01_23},
    {"tcgen05", COPY "32x128b warpx4", "", "as", .run = run_copy, .variant = COPY_TO_ALL},
    {0},
};
