#include "passes/analysis/origins.h"

enum { MAX_STEPS = 128 };

bool swaps_last_axes(const Op *permute)
{
    IntList axes = attr_list(permute, ATTR_AXES);
    for (int i = 0; i < axes.count - 2; i++) {
        if (axes.items[i] != i)
            return false;
    }
    return axes.count >= 2 && axes.items[axes.count - 1] == axes.count - 2;
}

bool is_constant_window(const Op *op, int *origin)
{
    if (op->kind != OP_EXTRACT)
        return false;
    Access access = access_of(op);
    bool inside = access.shape.rank == 2 && access.gather_axis < 0 && is_constant(access.mask, true);
    for (int axis = 0; inside && axis < access.rank; axis++) {
        uint64_t start = 0;
        int room = access.source->type.shape.dim[axis] - most(1, access.box[axis]);
        inside = (access.box[axis] == BOX_POINT) == (axis < access.rank - 2) && room >= 0 &&
                 constant_bits(access.index[axis], &start) && start <= (uint64_t)room;
        origin[axis] = (int)start;
    }
    return inside;
}

static Origin trace(const Value *tile, int *steps);

static int origin_elements(Origin origin)
{
    return origin.op ? shape_elements(result(origin.op, 0)->type.shape) : 0;
}

/* Of the operands that are not just repeated along an axis. */
static Origin trace_operands(const Op *op, int *steps)
{
    Origin best = {.kind = ORIGIN_OTHER};
    for (int i = 0; i < op->operand_count && best.kind != ORIGIN_PRODUCT; i++) {
        Origin origin = trace(operand(op, i), steps);
        origin.kind = origin.kind == ORIGIN_LOADED ? ORIGIN_DECODED : origin.kind;
        if (origin.kind > best.kind || (origin.kind == best.kind && origin_elements(origin) > origin_elements(best)))
            best = origin;
    }
    return best;
}

/* What a loop or a branch passes on stays in the registers of a product, or else in any. */
static Origin trace_passed(const Value *tile, int *steps)
{
    const Op *owner = tile->def ? tile->def : tile->block->owner;
    const Op *yield = owner->regions[0]->last;
    int from_end = (tile->def ? owner->results.count : tile->block->arguments.count) - tile->index;
    Origin origin = trace(operand(yield, yield->operand_count - from_end), steps);
    return origin.kind == ORIGIN_PRODUCT ? origin : (Origin){.kind = ORIGIN_OTHER};
}

static Origin trace(const Value *tile, int *steps)
{
    Op *op = tile->def;
    if (tile->type.shape.rank == 0 || defined_by(tile, OP_BROADCAST) || ++*steps > MAX_STEPS)
        return (Origin){.kind = ORIGIN_OTHER};
    if (!op || op_is(op, CONTROL))
        return trace_passed(tile, steps);
    if (op->kind == OP_LOAD || op_is(op, MULTIPLIES))
        return (Origin){op->kind == OP_LOAD ? ORIGIN_LOADED : ORIGIN_PRODUCT, op, false};
    if (op->kind == OP_HINT || op->kind == OP_WAIT)
        return trace(operand(op, tile->index), steps);
    if (op_is(op, REARRANGES) || is_constant_window(op, (int[MAX_RANK]){0})) {
        Origin origin = trace(operand(op, 0), steps);
        origin.transposed ^= op->kind == OP_PERMUTE && swaps_last_axes(op);
        return origin;
    }
    return decodes(op) || op->kind == OP_CONCAT ? trace_operands(op, steps) : (Origin){.kind = ORIGIN_OTHER};
}

Origin origin_of(const Value *tile)
{
    return trace(tile, &(int){0});
}

bool lies_across(const Op *mma, int which)
{
    Origin origin = origin_of(operand(mma, which));
    if (elem_bytes(operand(mma, which)->type.elem) == 2 || !origin.op || origin.op->kind != OP_LOAD)
        return false;
    Access access = access_of(origin.op);
    int contiguous = (int)attr_int(tensor_root(access.source), ATTR_CONTIGUOUS, -1);
    if (contiguous < 0 || access.box[contiguous] <= 0)
        return false;
    bool along_last = (access.tile_axis[contiguous] == access.shape.rank - 1) != origin.transposed;
    return along_last == (which == 1);
}
