/* Products, and the other operations that take elements from one thread to another. */
#include "ir/core/mma_operands.h"
#include "ir/support/integers.h"
#include "ir/target/collection_space.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "passes/pass.h"
#include "src/explain/explainer.h"

static const char *split_string(Arena *arena, IntList split)
{
    Text text = {.arena = arena};
    for (int i = 0; i < split.count; i++)
        text_format(&text, "%s%d", i ? " x " : "", split.items[i]);
    return text_string(&text);
}

static const char *operand_string(Arena *arena, const Value *tile)
{
    return arena_format(arena, "%s in %s", tile_string(arena, tile->type), memory_string(tile));
}

static const char *sum_string(Arena *arena, const Op *mma)
{
    Type sum = result(mma, 0)->type;
    IntList split = attr_list(mma, ATTR_SPLIT);
    if (sum.kind == TYPE_TMEM)
        return arena_format(arena, "started by %s, for %s warps; the sum takes %d columns of tensor memory",
                            starts_in_step(mma)                 ? "one of its own threads"
                            : attr_has(mma, ATTR_ACROSS_BLOCKS) ? "the issuer of a pair of blocks"
                                                                : "the issuer",
                            split_string(arena, split), tmem_columns(sum, split));
    return arena_format(
        arena, "on %s warps; the sum takes %s a thread", split_string(arena, split),
        count_string(arena, layout_size(sum.layout, LEVEL_REGISTER) * elem_bytes(sum.elem) / 4, "register"));
}

static void explain_product(Explainer *x, const Op *op)
{
    static const char *const units[] = {[UNIT_FMA] = "a loop of FMAs",
                                        [UNIT_MMA_SYNC] = "mma.sync",
                                        [UNIT_WGMMA] = "wgmma",
                                        [UNIT_TCGEN05] = "tcgen05"};
    Unit unit = (Unit)attr_int(op, ATTR_UNIT, UNIT_FMA);
    Type sum = result(op, 0)->type;
    IntList split = attr_list(op, ATTR_SPLIT);
    Shape padded = padded_accumulator(sum.shape, split);
    Finding *finding =
        add_finding(x, op, "product", "%s times %s, by %s%s%s, %s", operand_string(x->arena, operand(op, 0)),
                    operand_string(x->arena, operand(op, 1)), op->kind == OP_MMA_ASYNC ? "asynchronous " : "",
                    is_sparse(op)         ? "sparse "
                    : is_block_scaled(op) ? "block-scaled "
                                          : "",
                    units[unit], sum_string(x->arena, op));
    if (unit == UNIT_TCGEN05 && instruction_rows(unit, sum.shape, split) < TCGEN05_M)
        add_remark(x, finding, "the full rate", "it goes 64 rows at a time; give the left operand a multiple of 128");
    if (attr_has(op, ATTR_COLUMNS))
        finding->text = arena_format(x->arena, "for a point at the tensor's edge, only %d columns of %s",
                                     (int)attr_int(op, ATTR_COLUMNS, 0), finding->text);
    if (sum.layout ? layout_pads(sum.layout, sum.shape) : !shape_equal(padded, sum.shape))
        add_remark(
            x, finding, "all useful work",
            arena_format(x->arena, "the warps' fragments cover %s; use that shape, or fewer warps",
                         shape_string(x->arena, sum.layout ? layout_shape(sum.layout, sum.shape.rank) : padded)));
}

static void explain_fold(Explainer *x, const Op *op)
{
    static const char *const nouns[] = {"register", "lane", "warp", "block"};
    static const char *const means[] = {"", " by shuffles", " through shared memory", " of the cluster"};
    Type tile = operand(op, 0)->type;
    int axis = (int)attr_int(op, ATTR_AXIS, 0), spread[LEVEL_COUNT] = {1, 1, 1, 1};
    FOR_DIGITS (digit, tile.layout)
        spread[digit->level] *= digit->axis == axis && digit->level <= fold_top_level(op) ? digit->radix : 1;

    Text steps = {.arena = x->arena};
    for (int level = 0; level < LEVEL_COUNT; level++) {
        if (spread[level] > 1)
            text_format(&steps, "%s%s%s", steps.length ? ", then " : ", over ",
                        count_string(x->arena, spread[level], nouns[level]), means[level]);
    }
    if (steps.length || !attr_has(op, ATTR_WITHIN))
        add_finding(x, op, op_info[op->kind].name, "%s: axis %d of %s%s", subject_string(x->arena, op), axis,
                    tile_string(x->arena, tile), text_string(&steps));
}

static void explain_collection(Explainer *x, const Op *op)
{
    Collection c = collection_of(op);
    const char *how = op->kind == OP_SORT      ? "a bitonic network"
                      : op->kind == OP_COMPACT ? "one atomic a thread"
                      : c.copies > 1           ? "one atomic a key, on a copy of the bins for each lane,"
                                               : "one atomic a key";
    add_finding(x, op, op_info[op->kind].name, "%s: %s to %s, by %s in %s of shared memory%s",
                subject_string(x->arena, op), tile_string(x->arena, operand(op, op->kind == OP_COMPACT)->type),
                tile_string(x->arena, result(op, 0)->type), how, bytes_string(x->arena, op_space(op).bytes),
                collects_across_blocks(op) ? " in each block of the cluster" : "");
}

/* What the author could do about a movement through shared memory; null for a relayout that runs only once. */
static const char *why_through_shared(Arena *arena, const Op *op)
{
    Movement movement = movement_of(op);
    if (movement.reshapes)
        return arena_format(arena, "the axes of %s cut across its threads' shares; load it in that shape",
                            shape_string(arena, movement.to.shape));
    FOR_DIGITS (digit, movement.from.layout) {
        if (op->kind != OP_SLICE || digit->level < LEVEL_WARP || digit->axis == NO_AXIS)
            continue;
        int period = digit->step * digit->radix;
        if (movement.start.at[digit->axis] % period || movement.to.shape.dim[digit->axis] < period)
            return arena_format(arena,
                                "warps divide axis %d of %s among them, %d at a time, and this cuts through that; cut "
                                "at multiples of %d or along another axis, or load and store the parts separately",
                                digit->axis, tile_string(arena, movement.from), period, period);
    }
    if (op->kind == OP_SLICE)
        return "the part and the whole are needed in layouts that do not match; load and store the parts separately";

    int rank = movement.to.shape.rank;
    if (!source_loop(op))
        return NULL;
    if (layout_fastest_axis(movement.from.layout, rank) != layout_fastest_axis(movement.to.layout, rank))
        return "it is made along one axis and used along another, in every iteration; transpose the tensor that it "
               "comes from or goes to";
    return "the warps divide it one way where it is made, and another where it is used, in every iteration";
}

static void explain_movement(Explainer *x, const Op *op)
{
    Movement movement = movement_of(op);
    Route route = movement_route(movement);
    if (route == ROUTE_REGISTERS)
        return;
    const char *how = "changes lanes by shuffles";
    if (route == ROUTE_SHARED) {
        Passage passage = movement_passage(movement);
        int pieces = divide_up(shape_elements(movement_overlap(movement).shape), shape_elements(passage.piece));
        how =
            arena_format(x->arena, "changes threads through shared memory, in %s of %s",
                         count_string(x->arena, pieces, "piece"), bytes_string(x->arena, shared_bytes(passage.space)));
    }
    const Value *from = operand(op, 0);
    Span origin = (from->def ? from->def : from->block->owner)->span;
    Finding *finding = op->kind == OP_SLICE ? add_finding(x, op, "slice", "%s %s", subject_string(x->arena, op), how)
                                            : add_finding(x, op, "relayout", "%s, from %s on line %u, %s",
                                                          tile_string(x->arena, from->type),
                                                          span_excerpt(x->arena, origin), origin.line, how);
    PUSH(x->arena, &finding->details, arena_format(x->arena, "from %s", layout_string(x->arena, from->type.layout)));
    PUSH(x->arena, &finding->details, arena_format(x->arena, "to   %s", layout_string(x->arena, movement.to.layout)));
    if (route == ROUTE_SHARED && shape_elements(movement_overlap(movement).shape) > 1)
        add_remark(x, finding, "free", why_through_shared(x->arena, op));
}

void explain_computation(Explainer *x, const Op *op)
{
    if (op_is(op, MULTIPLIES))
        explain_product(x, op);
    else if (op->kind == OP_REDUCE || op->kind == OP_SCAN)
        explain_fold(x, op);
    else if (op_is(op, COLLECTS))
        explain_collection(x, op);
    else if (op->kind == OP_COUNT)
        add_finding(x, op, "histogram",
                    "%s: %s, by one atomic a key, in bins that stay in shared memory until the loop ends",
                    subject_string(x->arena, op), tile_string(x->arena, operand(op, 1)->type));
    else if (op_moves(op))
        explain_movement(x, op);
}
