#include "passes/registers.h"

#include "ir/integers.h"
#include "ir/layout.h"

enum { REGISTER_GRAIN = 8, SCHEDULERS = 4 };

int register_budget(const Op *launch, int warps)
{
    /* Each scheduler has its own share of the register file, so the fullest one sets the limit. */
    int resident = round_up((int)attr_int(launch, ATTR_BLOCKS_PER_SM, 1) * warps, SCHEDULERS);
    return least(THREAD_REGISTERS, SM_REGISTERS / WARP_LANES / resident / REGISTER_GRAIN * REGISTER_GRAIN);
}

int thread_registers(const Op *op)
{
    const Op *launch = op_enclosing(op, OP_LAUNCH);
    const Op *role = op_enclosing(op, OP_ROLE);
    int start = register_budget(launch, (int)attr_int(launch, ATTR_WARPS, 1));
    return role ? (int)attr_int(role, ATTR_REGISTERS, start) : start;
}

int consumer_registers(const Target *target, const Op *launch, int kept)
{
    int warps = (int)attr_int(launch, ATTR_WARPS, 1);
    int start = register_budget(launch, warps + WARPGROUP_WARPS);
    if (!target->has_wgmma || warps % WARPGROUP_WARPS || start == THREAD_REGISTERS || start <= kept)
        return start;
    return start + (start - kept) * WARPGROUP_WARPS / warps / REGISTER_GRAIN * REGISTER_GRAIN;
}
