/* How many blocks fit an SM, and what a launch then comes to. */
#include "passes/estimate/estimate.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"
#include "passes/analysis/registers.h"

#include <math.h>

enum { ADDRESS_REGISTERS = 3, DOUBT = 16 /* the pressure may be out by one part in so many */ };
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
        if (op->kind == OP_RING && space.bytes)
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

int shared_share(const Target *target, int blocks)
{
    return (target->shared_bytes + RESERVED_BYTES) / blocks - RESERVED_BYTES;
}

int shared_limit(const Target *target, const Op *launch)
{
    return shared_share(target, (int)attr_int(launch, ATTR_BLOCKS_PER_SM, 1));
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

static int address_registers(const Op *actor)
{
    int registers = 0;
    FOR_NESTED_OPS (op, actor->regions[0]) {
        bool has_address = op->kind == OP_READ || op->kind == OP_WRITE || op->kind == OP_RELAYOUT ||
                           (op_is(op, READS | WRITES) && access_of(op).shape.rank);
        registers += has_address && source_loop(op) ? ADDRESS_REGISTERS : 0;
    }
    return registers;
}

/* Enough warps to keep up, with few enough rows to stay in L2. */
int streaming_blocks(int warps)
{
    enum { STREAMING_WARPS = 16 };
    return most(1, STREAMING_WARPS / warps);
}

Estimate estimate_launch(Arena *arena, const Target *target, const Op *launch)
{
    Estimate estimate = {.excess = -THREAD_REGISTERS};
    int start = register_budget(launch, (int)attr_int(launch, ATTR_WARPS, 1));
    int registers = 0;
    const Op *actor = first_role(launch) ? first_role(launch) : launch;
    do {
        int needed = register_pressure(arena, actor->regions[0]).peak + WORKING_REGISTERS;
        int excess = needed - thread_registers(actor->regions[0]->last);
        if (needed > WORKING_REGISTERS)
            estimate.excess = most(estimate.excess, excess);
        if (actor == launch || actor == first_role(launch)) /* the other roles are given what they need */
            estimate.worst_excess = excess + needed / DOUBT + address_registers(actor);
        registers = most(registers, attr_has(actor, ATTR_REGISTERS) ? start : least(needed, start));
        estimate.has_issuer |= is_issuer(actor);
        actor = actor->next;
    } while (actor && actor->kind == OP_ROLE);

    Timing timing = time_point(arena, target, launch);
    estimate.resident_blocks = resident_blocks(target, launch, registers);
    estimate.cycles = timing_cycles(timing, estimate.resident_blocks);
    estimate.floor = fmax(timing.busy[RESOURCE_TENSOR], timing.busy[RESOURCE_MEMORY]);
    return estimate;
}
