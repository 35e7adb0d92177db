/* wgmma, which four warps issue together, with B and perhaps A in shared memory. */
#include "fragments.h"

#include <inttypes.h>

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

#define WGMMA "mma_async sync aligned "
#define WGMMA_OPERANDS "DSss?ssss"
#define SPARSE_OPERANDS "DSssss?ssss"

const Form wgmma_forms[] = {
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
