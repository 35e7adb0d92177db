#include "passes/layout/cost.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/estimate/rates.h"
#include "passes/pass.h"

static int registers(Type tile)
{
    return layout_size(tile.layout, LEVEL_REGISTER);
}

double total_cycles(Cost cost)
{
    return cost.busy[RESOURCE_ISSUE] + cost.busy[RESOURCE_SPECIAL] + cost.busy[RESOURCE_SHARED] + cost.stall;
}

/* Each instruction takes a wavefront for every cache line that its lanes touch. */
double cache_line_cost(const Facts *facts, const Op *op, Type tile)
{
    Contiguity contiguity = direct_contiguity(facts, op);
    int vector = contiguity_in(contiguity, tile.layout).vector;
    int lines = 1;
    FOR_DIGITS (digit, tile.layout) {
        if (digit->level != LEVEL_LANE || digit->axis == NO_AXIS)
            continue;
        bool along = contiguity.source_axis >= 0 && digit->axis == contiguity.axis;
        int bytes = along ? least(digit->step * elem_bytes(tile.elem), LINE_BYTES) : LINE_BYTES;
        lines *= divide_up(digit->radix * bytes, LINE_BYTES);
    }
    return (double)registers(tile) / vector * (lines + 1) * WARP_SCHEDULERS +
           (result_is_shared_out(op) ? HANDOVER_CYCLES : 0);
}

static double cost_once(const Target *target, const Facts *facts, const Op *op)
{
    int carried = 0;
    for (int i = 0; op_is(op, LOOP) && i < op->results.count; i++)
        carried += registers(result(op, i)->type);
    if (carried)
        return carried * HOLDING_CYCLES * LIKELY_TRIPS;
    bool stores = op->kind == OP_STORE || op->kind == OP_PUT || op->kind == OP_WRITE;
    Type tile = stores ? operand(op, op->operand_count - 1)->type : op->results.count ? result(op, 0)->type : (Type){0};
    if (!tile.layout || op_is(op, MULTIPLIES))
        return 0;
    if (op_is(op, READS | WRITES) && via_of(op) == VIA_THREADS)
        return cache_line_cost(facts, op, tile);
    Cost cost = op_cost(target, op);
    cost.stall *= !op_is(op, ELEMENTWISE); /* more elements would hide it, but take no less time */
    return total_cycles(cost);
}

double layout_cost(const Target *target, const Facts *facts, const Op *op)
{
    double cost = cost_once(target, facts, op);
    for (const Op *around = op_parent(op); around && cost > 0; around = op_parent(around))
        cost *= op_is(around, LOOP) ? LIKELY_TRIPS : 1;
    return cost;
}
