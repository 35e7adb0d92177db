#include "passes/analysis/registers.h"

#include "ir/support/integers.h"

int register_budget(const Op *launch, int warps)
{
    return least(THREAD_REGISTERS, allotted_registers((int)attr_int(launch, ATTR_BLOCKS_PER_SM, 1) * warps));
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
    if (!has_setmaxnreg(target) || warps % WARPGROUP_WARPS || start == THREAD_REGISTERS || start <= kept)
        return start;
    return start + (start - kept) * WARPGROUP_WARPS / warps / REGISTER_GRAIN * REGISTER_GRAIN;
}
