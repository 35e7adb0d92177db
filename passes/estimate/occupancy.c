/* How many blocks fit an SM, and what a launch then comes to. */
#include "passes/estimate/estimate.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/registers.h"

#include <math.h>

enum { REGISTER_DOUBT = 8 /* by which ptxas often does better than the estimate */ };
enum { RESERVED_BYTES = 1024 /* that the driver takes for each block */, MOST_RESIDENT_BLOCKS = 32 };

int least_stages(const Op *channel)
{
    return (int)attr_int(channel, ATTR_MIN, stages_of(channel));
}

/* Buffers and rings may all be live at once. Other space is used by one operation at a time. */
int least_shared_bytes(const Op *launch)
{
    int total = 0;
    int passing = 0;
    int staging = 0;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        Space space = op_space(op);
        int64_t bytes = space.bytes;
        if (op->kind == OP_RING)
            bytes = (int64_t)shared_bytes(result(op, 0)->type) * least_stages(operand(op, 0)->def);
        if (is_bulk_store(op))
            staging = space.bytes;
        else if (space.lasting || op->kind == OP_BUFFER || op->kind == OP_RING)
            total = bytes < MAX_SPACE_BYTES - total ? total + (int)bytes : MAX_SPACE_BYTES;
        else
            passing = most(passing, space.bytes);
    }
    return total + passing + staging;
}

int shared_limit(const Target *target, const Op *launch)
{
    return (target->shared_bytes + RESERVED_BYTES) / (int)attr_int(launch, ATTR_BLOCKS_PER_SM, 1) - RESERVED_BYTES;
}

int resident_blocks(const Target *target, const Op *launch, int registers)
{
    int warps = (int)attr_int(launch, ATTR_WARPS, 1);
    int bytes =
        attr_has(launch, ATTR_SHARED_BYTES) ? (int)attr_int(launch, ATTR_SHARED_BYTES, 0) : least_shared_bytes(launch);
    int blocks = least(MOST_RESIDENT_BLOCKS, target->sm_warps / warps);
    blocks = least(blocks, (target->shared_bytes + RESERVED_BYTES) / (bytes + RESERVED_BYTES));
    while (blocks > 1 && allotted_registers(blocks * warps) < registers)
        blocks--;
    return most(blocks, 1);
}

Estimate estimate_launch(Arena *arena, const Target *target, const Op *launch)
{
    Estimate estimate = {0};
    int registers = 0;
    const Op *actor = first_role(launch) ? first_role(launch) : launch;
    do {
        int needed = register_pressure(arena, actor->regions[0]).peak + WORKING_REGISTERS;
        estimate.spilled = most(estimate.spilled, needed - REGISTER_DOUBT - thread_registers(actor->regions[0]->last));
        int start = register_budget(launch, (int)attr_int(launch, ATTR_WARPS, 1));
        registers = most(registers, attr_has(actor, ATTR_REGISTERS) ? start : least(needed, start));
        actor = actor->next;
    } while (actor && actor->kind == OP_ROLE);

    Timing timing = time_point(arena, target, launch);
    estimate.cycles = timing_cycles(timing, resident_blocks(target, launch, registers));
    estimate.floor = fmax(timing.busy[RESOURCE_TENSOR], timing.busy[RESOURCE_MEMORY]);
    return estimate;
}
