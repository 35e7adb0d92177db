/* One walk down a kernel's body finds what the launcher can compute, since operands come before their users. */
#include "ir/analysis/host_values.h"

HostValues host_values(Arena *arena, const Kernel *kernel)
{
    bool *by_id = NEW_ARRAY(arena, bool, kernel->ids);

    FOR_OPS (op, kernel->body) {
        if (!op_is(op, HOST) || !type_is_scalar(result(op, 0)->type))
            continue;
        bool computed = true;
        for (int i = 0; i < op->operand_count; i++)
            computed = computed && by_id[operand(op, i)->id];
        by_id[result(op, 0)->id] = computed;
    }
    return (HostValues){by_id, kernel->ids};
}
