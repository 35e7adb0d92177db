#include "passes/layout/cost.h"

#include "ir/target/banks.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/pass.h"

enum {
    COSTLY_CYCLES = 6,
    WAVEFRONT_CYCLES = 4, /* a shuffle, or 128 bytes of shared memory or L1: four schedulers share one such pipe */
    BARRIER_CYCLES = 40,
    HOLDING_CYCLES = 2, /* of a register through an iteration, since fewer warps then fit */
    WAVEFRONT_BYTES = 128,
    LIKELY_TRIPS = 8,
};

static int registers(Type tile)
{
    return layout_size(tile.layout, LEVEL_REGISTER);
}

static double shared_cost(Type tile, Type shared)
{
    return shared_traffic(tile, shared).wavefronts * WAVEFRONT_CYCLES;
}

double movement_cost(Movement movement)
{
    Route route = movement_route(movement);
    double moved = shape_elements(movement_overlap(movement).shape);
    double of_result = moved / shape_elements(movement.to.shape);
    if (route != ROUTE_SHARED) {
        double runs = of_result * registers(movement.to) / movement_run(movement);
        int fan_in = movement_fan_in(movement);
        return runs * (fan_in - 1 + (route == ROUTE_SHUFFLES ? fan_in * WAVEFRONT_CYCLES : 0));
    }
    Passage passage = movement_passage(movement);
    Shape shape = movement.to.shape;
    Type read = movement.reshapes ? shared_type(movement.to.elem, shape, shape.rank - 1, 1) : passage.space;
    return 2 * BARRIER_CYCLES * moved / shape_elements(passage.piece) +
           moved / shape_elements(movement.from.shape) * shared_cost(movement.from, passage.space) +
           of_result * shared_cost(movement.to, read);
}

static double fold_cost(const Op *fold)
{
    Type tile = operand(fold, 0)->type;
    int axis = (int)attr_int(fold, ATTR_AXIS, 0);
    int spread[LEVEL_COUNT] = {1, 1, 1, 1};
    FOR_DIGITS (digit, tile.layout)
        spread[digit->level] *= digit->axis == axis && digit->level <= fold_top_level(fold) ? digit->radix : 1;

    /* In order, only the registers below the first thread digit combine before threads trade. */
    bool any_order = fold->kind == OP_REDUCE && attr_has(fold, ATTR_COMMUTATIVE);
    int partials =
        registers(tile) / (any_order ? spread[LEVEL_REGISTER] : layout_run(tile.layout, axis, LEVEL_REGISTER));
    int warps = spread[LEVEL_WARP] * spread[LEVEL_BLOCK];
    int trades = warps > 1 ? 1 + warps : 0;
    for (int lanes = spread[LEVEL_LANE]; lanes > 1; lanes /= 2)
        trades++;
    return fold->operand_count * (registers(tile) + (double)partials * trades * (WAVEFRONT_CYCLES + 1)) +
           (warps > 1 ? BARRIER_CYCLES : 0);
}

/* Each instruction takes a wavefront for every cache line that its lanes touch. */
double access_cost(const Facts *facts, const Op *op, Type tile)
{
    Contiguity contiguity = direct_contiguity(facts, op);
    if (via_of(op) != VIA_THREADS)
        return shared_cost(tile, shared_type(tile.elem, tile.shape, contiguity.axis, tile.shape.dim[contiguity.axis]));
    int vector = contiguity_in(contiguity, tile.layout).vector;
    int lines = 1;
    FOR_DIGITS (digit, tile.layout) {
        if (digit->level != LEVEL_LANE || digit->axis == NO_AXIS)
            continue;
        bool along = contiguity.source_axis >= 0 && digit->axis == contiguity.axis;
        int bytes = along ? least(digit->step * elem_bytes(tile.elem), WAVEFRONT_BYTES) : WAVEFRONT_BYTES;
        lines *= divide_up(digit->radix * bytes, WAVEFRONT_BYTES);
    }
    return (double)registers(tile) / vector * (lines + 1) * WAVEFRONT_CYCLES +
           (result_is_shared_out(op) ? 2 * BARRIER_CYCLES : 0);
}

static double cost_once(const Facts *facts, const Op *op)
{
    int carried = 0;
    for (int i = 0; op_is(op, LOOP) && i < op->results.count; i++)
        carried += registers(result(op, i)->type);
    if (carried)
        return carried * HOLDING_CYCLES * LIKELY_TRIPS;
    bool stores = op->kind == OP_STORE || op->kind == OP_PUT || op->kind == OP_WRITE;
    Type tile = stores ? operand(op, op->operand_count - 1)->type : op->results.count ? result(op, 0)->type : (Type){0};
    if (!tile.layout)
        return 0;
    if (op_moves(op))
        return movement_cost(movement_of(op));
    if (op->kind == OP_REDUCE || op->kind == OP_SCAN)
        return fold_cost(op);
    if (op_is(op, READS | WRITES))
        return access_cost(facts, op, tile);
    if (op->kind == OP_READ || op->kind == OP_WRITE)
        return shared_cost(tile, operand(op, 0)->type);
    if (op_is(op, ACCESS))
        return registers(tile) * WAVEFRONT_CYCLES;
    return op_is(op, ELEMENTWISE) ? registers(tile) * (op_is(op, COSTLY) ? COSTLY_CYCLES : 1) : 0;
}

double layout_cost(const Facts *facts, const Op *op)
{
    double cost = cost_once(facts, op);
    for (const Op *around = op_parent(op); around && cost > 0; around = op_parent(around))
        cost *= op_is(around, LOOP) ? LIKELY_TRIPS : 1;
    return cost;
}
