#include "passes/analysis/dependence.h"

#include "ir/target/transfer.h"
#include "passes/pass.h"

Dependents dependents_create(Arena *arena, const Kernel *kernel)
{
    return (Dependents){arena, NEW_ARRAY(arena, bool, kernel->ids)};
}

static void mark(Dependents *dependents, Values *pending, Value *value)
{
    if (!dependents->marked[value->id])
        PUSH(dependents->arena, pending, value);
    dependents->marked[value->id] = true;
}

static void mark_all(Dependents *dependents, Values *pending, const Values *values)
{
    FOR_EACH (each, values)
        mark(dependents, pending, *each);
}

static void follow(Dependents *dependents, Values *pending, const Use *use)
{
    Forwarding forwarding = forwarding_of(use);
    const Op *op = forwarding.op;
    if (op_is(op, LOOP) && forwarding.index >= 0) {
        mark(dependents, pending, loop_carried(op, forwarding.index).inside);
        mark(dependents, pending, result(op, forwarding.index));
    } else if (op->kind == OP_IF && use->user != op) {
        mark(dependents, pending, result(op, forwarding.index));
    } else {
        dependents->marked[op->id] = true;
        mark_all(dependents, pending, &op->results);
        if (op_is(op, LOOP))
            mark_all(dependents, pending, &op->regions[0]->arguments);
    }
}

void dependents_add(Dependents *dependents, Value *source)
{
    Values pending = {0};
    mark(dependents, &pending, source);
    while (pending.count > 0) {
        const Value *value = pending.items[--pending.count];
        FOR_USES (use, value)
            follow(dependents, &pending, use);
    }
}

bool can_compute_early(const Op *op)
{
    if (op->kind == OP_LOAD)
        return !tensor_changes(op, operand(op, 0));
    /* Float tiles and folds may round differently in another layout. */
    Type type = result(op, 0)->type;
    bool rounds = type.kind != TYPE_TENSOR && type.shape.rank > 0 && elem_is(type.elem, CLASS_FLOAT);
    return op_is(op, CONTROL) || (op_is(op, PURE) && !op_is(op, COSTLY) && !rounds);
}

void dependents_add_unrepeatable(Dependents *dependents, Block *block)
{
    FOR_NESTED_OPS (op, block) {
        if (op->results.count && !can_compute_early(op)) {
            FOR_EACH (each, &op->results)
                dependents_add(dependents, *each);
        }
    }
}

bool address_depends(const Dependents *dependents, const Op *copy)
{
    for (int i = 0; i < copy->operand_count - 1; i++) {
        if (dependents->marked[operand(copy, i)->id])
            return true;
    }
    return false;
}

bool control_depends(const Dependents *dependents, const Op *copy, const Op *within)
{
    for (const Op *around = op_parent(copy); around != within; around = op_parent(around)) {
        if (dependents->marked[around->id])
            return true;
    }
    return false;
}
