/* One walk down a kernel's body finds what the launcher can compute, since operands come before their users. */
#include "ir/analysis/host_values.h"

#include "ir/core/repetition.h"

HostValues host_values(Arena *arena, const Kernel *kernel)
{
    bool *by_id = NEW_ARRAY(arena, bool, kernel->ids);
    bool *repeats = NEW_ARRAY(arena, bool, kernel->ids);

    FOR_OPS (op, kernel->body) {
        for (int i = 0; i < op->results.count && op_steers_launcher(op); i++)
            by_id[result(op, i)->id] = repeats[result(op, i)->id] = true;
        if (!op_is(op, HOST) || !type_is_scalar(result(op, 0)->type))
            continue;
        bool computed = true;
        for (int i = 0; i < op->operand_count; i++) {
            computed = computed && by_id[operand(op, i)->id];
            repeats[result(op, 0)->id] |= repeats[operand(op, i)->id];
        }
        by_id[result(op, 0)->id] = computed;
    }
    return (HostValues){by_id, repeats, kernel->ids};
}

const Op *host_obstacle(HostValues host, const Value *value)
{
    const Op *op = value->def;
    for (int i = 0; op && op_is(op, HOST) && i < op->operand_count; i++) {
        if (operand(op, i)->def && !host_computes(host, operand(op, i))) {
            op = operand(op, i)->def;
            i = -1;
        }
    }
    return op;
}
