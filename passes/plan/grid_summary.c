#include "passes/plan/grid_summary.h"

#include "ir/core/explicit.h"
#include "ir/core/mma_operands.h"
#include "ir/target/hardware_layouts.h"
#include "ir/target/transfer.h"
#include "passes/analysis/origins.h"
#include "passes/analysis/words.h"
#include "passes/estimate/estimate.h"

enum {
    CLUSTERED_WARPS = 4,     /* in a block that waits for its cluster: it takes more blocks to keep loads in flight */
    FULL_WARPS = 16,         /* whose crowded threads take all of an SM's registers */
    USUAL_ELEMENTS = 32,     /* a thread, of its largest tile: enough loads in flight to cover their latency */
    AMPLE_ELEMENTS = 48,     /* still better than twice the warps, which would each repeat the work for a row */
    CROWDED_ELEMENTS = 64,   /* beyond this, registers limit how many blocks overlap */
    ACCUMULATOR_WORDS = 128, /* a thread, leaving room for operands and addresses */
    WGMMA_ACCUMULATOR_WORDS = 192,
    FMA_ACCUMULATOR_WORDS = 64, /* already 16 FMAs for each load, and more warps hide more of its latency */
    F64_ACCUMULATOR_WORDS = 16, /* a lone warp leaves its scheduler's Tensor Core idle for a quarter of the time */
    VECTOR_ELEMENTS = 8,        /* of 16 bits */
};

static int accumulator_words(const Op *mma)
{
    Type type = result(mma, 0)->type;
    int m = type.shape.rank - 2;
    type.shape.dim[m] = round_up(type.shape.dim[m], FRAGMENT_M);
    type.shape.dim[m + 1] = round_up(type.shape.dim[m + 1], FRAGMENT_N);
    return shape_elements(type.shape) / 4 * elem_bytes(type.elem);
}

static bool carries_large_tile(const Op *loop)
{
    for (int i = 0; i < loop->results.count; i++) {
        if (shape_elements(result(loop, i)->type.shape) * elem_bytes(result(loop, i)->type.elem) >= STREAMED_BYTES)
            return true;
    }
    return false;
}

/* Many blocks on an SM hide a load's latency best, but not if the loop's tiles leave registers for few, or if another
 * loop reads the tensor again and must find it in L2. */
static void summarize_looped_load(GridSummary *summary, const Op *load)
{
    const Op *root = tensor_root(operand(load, 0));
    summary->looped_loads++;
    summary->unaligned_pitch_loads += attr_has(root, ATTR_UNALIGNED_PITCH);
    if (attr_int(root, ATTR_ALIGNED, 0) == VECTOR_BYTES && loaded_bytes(load) >= STREAMED_BYTES)
        summary->streams |= is_streamed_again(load) || carries_large_tile(source_loop(load));
}

/* Beside a decoder, two blocks have registers only for a small operand: with a larger one, ptxas serialises wgmma. */
static bool is_thin_and_decoded(const Op *mma)
{
    Origin first = origin_of(operand(mma, 0));
    if (word_reading(mma) == WORDS_BY_DECODER && shape_elements(operand(mma, 0)->type.shape) / 2 > SM_REGISTERS / 8)
        return false;
    bool decoded = first.kind == ORIGIN_DECODED && first.op->kind == OP_LOAD && source_loop(first.op);
    return is_thin_product(mma) && (decoded || word_reading(mma) == WORDS_BY_DECODER);
}

GridSummary summarize_grid(const PassContext *cx, Op *grid)
{
    GridSummary summary = {.largest_tile = 1};
    FOR_NESTED_OPS (op, grid->regions[0]) {
        Shape shape = op_is(op, ACCESS)   ? access_of(op).shape
                      : op->results.count ? result(op, 0)->type.shape
                                          : (Shape){0};
        summary.largest_tile = most(summary.largest_tile, shape_elements(shape));
        if (op->kind == OP_HINT && !summary.split.count)
            summary.split = attr_list(op, ATTR_SPLIT);
        summary.has_aligned_loads |= op->kind == OP_LOAD && attr_has(tensor_root(operand(op, 0)), ATTR_ALIGNED);
        if (op->kind == OP_LOAD && source_loop(op))
            summarize_looped_load(&summary, op);
        summary.role_warps += op->kind == OP_ROLE ? (int)attr_int(op, ATTR_WARPS, 0) : 0;
        summary.collects |= op_is(op, COLLECTS);
        summary.cooperates |=
            op_declares(op) || op->kind == OP_ROLE || op->kind == OP_CLUSTER_SYNC || op->kind == OP_CLUSTER_RANK;
        if (op->kind == OP_PEER || op->kind == OP_CLUSTER_SYNC)
            summary.reaches_peer = op;
        if (op_is(op, MULTIPLIES)) {
            bool chained = operand(op, 2)->def && op_is(operand(op, 2)->def, MULTIPLIES);
            bool passes_on = promotes_sums(op) || (source_loop(op) && is_constant(operand(op, 2), 0));
            int copies = chained ? 0 : passes_on ? 2 : 1;
            summary.sum_words = least(summary.sum_words + copies * accumulator_words(op), SM_REGISTERS);
            summary.result_words = least(summary.result_words + !chained * accumulator_words(op), SM_REGISTERS);
            summary.has_loop_of_products |= source_loop(op) && suits_tensor_cores(op);
            summary.has_loop_of_wide_products |= source_loop(op) && has_wide_operands(op);
            summary.has_loop_of_scaled_products |= source_loop(op) && is_block_scaled(op);
            summary.has_wgmma |= suits_wgmma(cx, op);
            summary.decodes_operand |= source_loop(op) && suits_wgmma(cx, op) &&
                                       (lies_across(op, 1) || origin_of(operand(op, 1)).kind == ORIGIN_DECODED);
            summary.wants_decoder |= suits_wgmma(cx, op) && word_reading(op) == WORDS_BY_DECODER;
            summary.streams_decoded |= source_loop(op) && suits_wgmma(cx, op) && is_thin_and_decoded(op);
            summary.looped_wgmmas += source_loop(op) && suits_wgmma(cx, op);
            summary.has_one_row_group |= suits_wgmma(cx, op) && result(op, 0)->type.shape.dim[0] <= WGMMA_M;
            if (!summary.product || accumulator_words(op) > accumulator_words(summary.product))
                summary.product = op;
        }
    }
    return summary;
}

static int warps_for_products(const PassContext *cx, const GridSummary *summary)
{
    const Op *mma = summary->product;
    int words = accumulator_words(mma) / WARP_LANES;
    if (suits_wgmma(cx, mma)) {
        /* Two warpgroups keep the Tensor Cores busier than one, unless they must share some product's rows. */
        if (summary->has_one_row_group &&
            summary->result_words <= WARPGROUP_WARPS * WARP_LANES * WGMMA_ACCUMULATOR_WORDS)
            return WARPGROUP_WARPS;
        int row_groups = divide_up(result(mma, 0)->type.shape.dim[0], WGMMA_M);
        words = row_groups * WGMMA_M * round_up(result(mma, 0)->type.shape.dim[1], FRAGMENT_N) / WARP_LANES;
        int warps = WARPGROUP_WARPS * (row_groups % 2 == 0 ? 2 : row_groups == 3 ? 3 : 1);
        return words > warps * WGMMA_ACCUMULATOR_WORDS ? 2 * warps : warps;
    }
    int fragments = divide_up(shape_elements(result(mma, 0)->type.shape), FRAGMENT_M * FRAGMENT_N);
    int warps = most(least(WARPGROUP_WARPS, fragments), divide_up(words, ACCUMULATOR_WORDS));
    int usual = !suits_tensor_cores(mma) ? FMA_ACCUMULATOR_WORDS
                : has_wide_operands(mma) ? F64_ACCUMULATOR_WORDS
                                         : ACCUMULATOR_WORDS;
    warps = most(warps, least(USUAL_WARPS, divide_up(summary->sum_words / WARP_LANES, usual)));
    return least(power_of_two_above(warps), 16);
}

static int warps_for_tiles(int elements, int usual)
{
    int warps = divide_up(elements, WARP_LANES * USUAL_ELEMENTS);
    warps = most(warps, least(WARPGROUP_WARPS, elements / (WARP_LANES * 8)));
    warps = most(least(warps, usual), divide_up(elements, WARP_LANES * CROWDED_ELEMENTS));
    return least(power_of_two_above(warps), BLOCK_WARPS);
}

/* Padding costs work, and a test in every step of a reduction. A few more warps may do without. */
static int warps_without_padding(int elements, int warps)
{
    for (int more = warps; warps >= CLUSTERED_WARPS && more < least(2 * warps, BLOCK_WARPS + 1); more++) {
        if (elements % (more * WARP_LANES * VECTOR_ELEMENTS) == 0)
            return more;
    }
    return warps;
}

int choose_warps(const PassContext *cx, const Op *grid, const GridSummary *summary, int blocks)
{
    int split = 1;
    for (int i = 0; i < summary->split.count && split <= BLOCK_WARPS; i++)
        split *= least(summary->split.items[i], 2 * BLOCK_WARPS);
    if (summary->role_warps)
        return summary->role_warps;
    if (attr_has(grid, ATTR_WARPS))
        return (int)attr_int(grid, ATTR_WARPS, 0);
    if (summary->split.count)
        return split;
    if (summary->product)
        return warps_for_products(cx, summary);
    int elements = summary->largest_tile / blocks;
    if (blocks > 1)
        return warps_without_padding(elements, warps_for_tiles(elements, CLUSTERED_WARPS));
    int warps = warps_for_tiles(elements, USUAL_WARPS);
    if (warps <= WARPGROUP_WARPS || attr_has(grid, ATTR_PACKED))
        return least(warps, WARPGROUP_WARPS);
    if (summary->looped_loads || elements >= warps * WARP_LANES * USUAL_ELEMENTS)
        return warps;
    return warps_without_padding(elements, most(WARPGROUP_WARPS, divide_up(elements, WARP_LANES * AMPLE_ELEMENTS)));
}

int choose_blocks(const PassContext *cx, const Op *grid, const GridSummary *summary)
{
    int warps = divide_up(summary->largest_tile, WARP_LANES * CROWDED_ELEMENTS);
    int in_each = summary->collects ? FULL_WARPS : CLUSTERED_WARPS;
    int blocks = warps > USUAL_WARPS ? power_of_two_above(divide_up(warps, in_each)) : 1;
    blocks =
        (int)attr_int(grid, ATTR_BLOCKS, attr_has(grid, ATTR_WARPS) ? 1 : least(blocks, cx->target->cluster_blocks));
    return summary->product || summary->cooperates || blocks > cx->target->cluster_blocks ? 1 : blocks;
}

bool streams_tiles(const PassContext *cx, const GridSummary *summary)
{
    return has_async_products(cx->target) && !summary->product && summary->streams;
}

/* A producer serves wgmma, Tensor Cores that take scales, and a loop that streams large tiles. It also serves products
 * that are too thin for wgmma, which memory bounds and whose registers are few, and products of f32 or f64, which have
 * no instructions or registers to spare for copies. */
bool wants_producer(const PassContext *cx, const Op *grid, const GridSummary *summary, int warps)
{
    bool thin = may_use_wgmma(cx, grid) && summary->has_loop_of_products &&
                summary->sum_words <= warps * WARP_LANES * ACCUMULATOR_WORDS / 2;
    bool wide = may_use_wgmma(cx, grid) && summary->has_loop_of_wide_products;
    return (summary->has_wgmma || summary->has_loop_of_scaled_products || thin || wide || streams_tiles(cx, summary)) &&
           summary->has_aligned_loads && warps % WARPGROUP_WARPS == 0;
}
