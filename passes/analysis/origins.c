#include "passes/analysis/origins.h"

#include "ir/core/layout.h"
#include "ir/target/tensor_memory.h"

enum { MAX_STEPS = 128, THIN_COLUMNS = 32 };

bool is_thin_product(const Op *mma)
{
    Shape sum = result(mma, 0)->type.shape;
    return sum.dim[sum.rank - 1] <= THIN_COLUMNS;
}

bool swaps_last_axes(const Op *permute)
{
    IntList axes = attr_list(permute, ATTR_AXES);
    for (int i = 0; i < axes.count - 2; i++) {
        if (axes.items[i] != i)
            return false;
    }
    return axes.count >= 2 && axes.items[axes.count - 1] == axes.count - 2;
}

bool is_constant_box(const Op *op, int *starts)
{
    if (op->kind != OP_EXTRACT)
        return false;
    Access access = access_of(op);
    bool inside = access.gather_axis < 0 && is_constant(access.mask, true);
    for (int axis = 0; inside && axis < access.rank; axis++) {
        uint64_t start = 0;
        int room = access.source->type.shape.dim[axis] - most(1, access.box[axis]);
        inside = room >= 0 && constant_bits(access.index[axis], &start) && start <= (uint64_t)room;
        starts[axis] = (int)start;
    }
    return inside;
}

bool is_constant_window(const Op *op, int *starts)
{
    IntList box = attr_list(op, ATTR_BOX);
    return is_constant_box(op, starts) && result(op, 0)->type.shape.rank == 2 &&
           box.items[box.count - 1] != BOX_POINT && box.items[box.count - 2] != BOX_POINT;
}

typedef struct Tracer {
    int steps;
    const Value *carried; /* the one whose next value is being traced, which may lead back to it */
} Tracer;

static Origin trace(const Value *tile, Tracer *tracer);

static int origin_elements(Origin origin)
{
    return origin.op ? shape_elements(result(origin.op, 0)->type.shape) : 0;
}

/* Of the operands that are not just repeated along an axis. */
static Origin trace_operands(const Op *op, Tracer *tracer)
{
    Origin best = {.kind = ORIGIN_OTHER};
    for (int i = 0; i < op->operand_count && best.kind != ORIGIN_PRODUCT; i++) {
        Origin origin = trace(operand(op, i), tracer);
        origin.kind = origin.kind == ORIGIN_LOADED ? ORIGIN_DECODED : origin.kind;
        if (origin.kind > best.kind || (origin.kind == best.kind && origin_elements(origin) > origin_elements(best)))
            best = origin;
    }
    return best;
}

/* What a loop or a branch passes on stays in the registers of a product, or else in any. */
static Origin trace_passed(const Value *tile, Tracer *tracer)
{
    const Op *owner = tile->def ? tile->def : tile->block->owner;
    const Op *yield = owner->regions[0]->last;
    int from_end = (tile->def ? owner->results.count : tile->block->arguments.count) - tile->index;
    const Value *outer = tracer->carried;
    tracer->carried = tile->def ? outer : tile;
    Origin origin = trace(operand(yield, yield->operand_count - from_end), tracer);
    tracer->carried = outer;
    return origin.kind == ORIGIN_PRODUCT ? origin : (Origin){.kind = ORIGIN_OTHER};
}

static Origin trace(const Value *tile, Tracer *tracer)
{
    Op *op = tile->def;
    if (tile->type.shape.rank == 0 || tile == tracer->carried || defined_by(tile, OP_BROADCAST) ||
        ++tracer->steps > MAX_STEPS)
        return (Origin){.kind = ORIGIN_OTHER};
    if (!op || op_is(op, CONTROL))
        return trace_passed(tile, tracer);
    if (op->kind == OP_LOAD || op->kind == OP_READ || op_is(op, MULTIPLIES))
        return (Origin){op_is(op, MULTIPLIES) || moves_tmem(op) ? ORIGIN_PRODUCT : ORIGIN_LOADED, op, false};
    if (op->kind == OP_HINT || op->kind == OP_WAIT)
        return trace(operand(op, tile->index), tracer);
    if (op_is(op, REARRANGES) || is_constant_window(op, (int[MAX_RANK]){0})) {
        Origin origin = trace(operand(op, 0), tracer);
        origin.transposed ^= op->kind == OP_PERMUTE && swaps_last_axes(op);
        return origin;
    }
    return decodes(op) || op->kind == OP_CONCAT ? trace_operands(op, tracer) : (Origin){.kind = ORIGIN_OTHER};
}

Origin origin_of(const Value *tile)
{
    return trace(tile, &(Tracer){0});
}

bool is_merely_loaded(const Value *tile)
{
    Origin origin = origin_of(tile);
    return origin.kind == ORIGIN_LOADED && origin.op->kind == OP_LOAD;
}

int stored_axis(const Value *tile)
{
    Origin origin = origin_of(tile);
    if (origin.kind != ORIGIN_LOADED && origin.kind != ORIGIN_DECODED)
        return NO_AXIS;
    int axis = operand(origin.op, 0)->type.shared.inner;
    if (origin.op->kind == OP_LOAD) {
        Access access = access_of(origin.op);
        int contiguous = (int)attr_int(tensor_root(access.source), ATTR_CONTIGUOUS, -1);
        axis = contiguous >= 0 && access.box[contiguous] > 0 ? access.tile_axis[contiguous] : NO_AXIS;
    }
    int from_last = result(origin.op, 0)->type.shape.rank - 1 - axis;
    return axis < 0 || from_last > 1 ? NO_AXIS : tile->type.shape.rank - 1 - (from_last != origin.transposed);
}

bool lies_across(const Op *mma, int which)
{
    Type type = operand(mma, which)->type;
    return elem_bytes(type.elem) != 2 && stored_axis(operand(mma, which)) == type.shape.rank - 2 + which;
}
