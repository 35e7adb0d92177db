#include "passes/taint.h"

#include "ir/transfer.h"
#include "passes/pass.h"

Taint taint_create(Arena *arena, const Kernel *kernel)
{
    return (Taint){arena, NEW_ARRAY(arena, bool, kernel->ids)};
}

static void mark(Taint *taint, Values *pending, Value *value)
{
    if (!taint->marked[value->id])
        PUSH(taint->arena, pending, value);
    taint->marked[value->id] = true;
}

static void mark_all(Taint *taint, Values *pending, const Values *values)
{
    FOR_EACH (each, values)
        mark(taint, pending, *each);
}

static void follow(Taint *taint, Values *pending, const Use *use)
{
    Passage passage = passage_of(use);
    const Op *op = passage.op;
    if (op_is(op, LOOP) && passage.index >= 0) {
        mark(taint, pending, loop_carried(op, passage.index).inside);
        mark(taint, pending, result(op, passage.index));
    } else if (op->kind == OP_IF && use->user != op) {
        mark(taint, pending, result(op, passage.index));
    } else {
        taint->marked[op->id] = true;
        mark_all(taint, pending, &op->results);
        if (op_is(op, LOOP))
            mark_all(taint, pending, &op->regions[0]->arguments);
    }
}

void taint_add(Taint *taint, Value *source)
{
    Values pending = {0};
    mark(taint, &pending, source);
    while (pending.count > 0) {
        const Value *value = pending.items[--pending.count];
        FOR_USES (use, value)
            follow(taint, &pending, use);
    }
}

static bool is_repeatable(const Op *op)
{
    if (op->kind == OP_LOAD)
        return !tensor_changes(op, operand(op, 0));
    /* Float tiles and folds may round differently in another layout. */
    Type type = result(op, 0)->type;
    bool rounds = type.kind != TYPE_TENSOR && type.shape.rank > 0 && elem_is(type.elem, CLASS_FLOAT);
    return op_is(op, CONTROL) || (op_is(op, PURE) && !op_is(op, COSTLY) && !rounds);
}

void taint_unrepeatable(Taint *taint, Block *block)
{
    FOR_NESTED_OPS (op, block) {
        if (op->results.count && !is_repeatable(op)) {
            FOR_EACH (each, &op->results)
                taint_add(taint, *each);
        }
    }
}

bool taint_reaches_address(const Taint *taint, const Op *copy)
{
    for (int i = 0; i < copy->operand_count - 1; i++) {
        if (taint->marked[operand(copy, i)->id])
            return true;
    }
    return false;
}

bool taint_reaches_control(const Taint *taint, const Op *copy, const Op *within)
{
    for (const Op *around = op_parent(copy); around != within; around = op_parent(around)) {
        if (taint->marked[around->id])
            return true;
    }
    return false;
}
