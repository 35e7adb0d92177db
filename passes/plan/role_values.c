/* Makes a value that is computed outside the roles the same in all of them.
 *
 * Each role has its own copy of that code, and copies of an elementwise operation agree. But the order of a sum's terms
 * follows from the role's warps and layouts. So of the roles that need such a sum, the one with most warps computes it,
 * and sends it to the others. All roles pass these places in the same order, so none waits for ever. */
#include "ir/core/explicit.h"
#include "passes/plan/tiling.h"

bool depends_on_order(const Op *op)
{
    if (op_is(op, MULTIPLIES))
        return elem_is(result(op, 0)->type.elem, CLASS_FLOAT);
    if (op->kind != OP_REDUCE && op->kind != OP_SCAN)
        return false;
    FOR_NESTED_OPS (step, op->regions[0]) {
        bool selects = step->kind == OP_MIN || step->kind == OP_MAX || step->kind == OP_SELECT;
        if (op_is(step, ELEMENTWISE) && !selects && elem_is(result(step, 0)->type.elem, CLASS_ANY_FLOAT))
            return true;
    }
    return false;
}

static Value *declare_channel(Kernel *kernel, Op *launch, const Value *model)
{
    Builder b = builder_at_start(kernel, launch->regions[0]);
    b.span = model->def->span;
    Value *channel = build_value(&b, OP_CHANNEL, (Type){.kind = TYPE_CHANNEL}, NULL, 0);
    attr_set(kernel, channel->def, ATTR_STAGES, 1);
    Type slot = {.kind = TYPE_SHARED, .elem = model->type.elem, .shape = model->type.shape};
    build_value(&b, OP_RING, slot, OPERANDS(channel));
    return channel;
}

/* The hint makes a copy that outlasts the slot. */
static void receive_instead(Kernel *kernel, Value *value, Value *channel)
{
    Builder b = builder_after(kernel, value->def);
    Value *received = build_value(&b, OP_TAKE, value->type, OPERANDS(channel));
    Value *kept = build_value(&b, OP_HINT, value->type, OPERANDS(received));
    attr_set(kernel, kept->def, ATTR_PLACE, PLACE_REGISTERS);
    build_op(&b, OP_RELEASE, OPERANDS(channel));
    replace_uses(value, kept);
}

static int64_t warps_of(const Value *value)
{
    return attr_int(actor_of(value->def), ATTR_WARPS, 1);
}

void compute_once(Kernel *kernel, Op *launch, Values copies)
{
    Value *source = NULL, *channel = NULL;
    FOR_EACH (copy, &copies) {
        if ((*copy)->uses && (!source || warps_of(*copy) > warps_of(source)))
            source = *copy;
    }
    FOR_EACH (copy, &copies) {
        if (!(*copy)->uses || *copy == source)
            continue;
        if (!channel) {
            channel = declare_channel(kernel, launch, source);
            Builder b = builder_after(kernel, source->def);
            build_op(&b, OP_SEND, OPERANDS(channel, source));
        }
        receive_instead(kernel, *copy, channel);
    }
}
