/* Dead code, by marking from the effects and sweeping the rest. Counting uses would not do: a carried value that only
 * feeds its own next value has a use, and is dead. */
#include "passes/simplify/simplify.h"

#include "ir/core/build.h"
#include "passes/pass.h"

typedef struct Marks {
    Arena *arena;
    bool *live; /* by the id of an operation or a value */
    Values pending;
} Marks;

static bool is_loop(const Op *op)
{
    return op->kind == OP_FOR || op->kind == OP_WHILE;
}

/* Whether each of its results is live or dead by itself. */
static bool is_divisible(const Op *op)
{
    return is_loop(op) || op->kind == OP_IF;
}

/* These must keep their place, but need not run. Once a wait has its count, others may rely on it; and a commit
 * relies on the products into its slot. */
static bool only_gives_results(const Op *op)
{
    return op->kind == OP_READ || (op->kind == OP_MMA_ASYNC && result(op, 0)->type.kind == TYPE_FUTURE) ||
           (op->kind == OP_WAIT && !attr_has(op, ATTR_PENDING));
}

/* A grid counts, so that a kernel's launches do not depend on what is left in them. */
static bool has_effect(const Op *op)
{
    if (is_divisible(op) || op->kind == OP_YIELD || op_is(op, PURE) || only_gives_results(op))
        return false;
    return !op_is(op, READS) || op_is(op, WRITES | VISIBLE | CONTROL | INTERFACE);
}

static void mark_value(Marks *marks, Value *value)
{
    if (!marks->live[value->id])
        PUSH(marks->arena, &marks->pending, value);
    marks->live[value->id] = true;
}

static void mark_operands(Marks *marks, const Op *op, int count)
{
    for (int i = 0; i < count; i++)
        mark_value(marks, operand(op, i));
}

/* Marks `op`, the operations around it, and what they need whichever of their results are used. */
static void mark_operation(Marks *marks, const Op *op)
{
    for (; op && !marks->live[op->id]; op = op_parent(op)) {
        marks->live[op->id] = true;
        mark_operands(marks, op, op->operand_count - (is_loop(op) ? op->results.count : 0));
        for (int i = 0; i < op_info[op->kind].regions; i++) {
            const Op *last = op->regions[i]->last;
            if (!last || last->kind != OP_YIELD)
                continue;
            marks->live[last->id] = true;
            mark_operands(marks, last, last->operand_count - (is_divisible(op) ? op->results.count : 0));
        }
    }
}

static void mark_fills(Marks *marks, const Value *buffer)
{
    FOR_USES (use, buffer) {
        if (is_fill(use->user))
            mark_operation(marks, use->user);
    }
}

static void mark_sources(Marks *marks, const Value *value)
{
    const Op *op = value->def ? value->def : value->block->owner;
    mark_operation(marks, op);
    int index = value->def ? value->index : value->index - (op->kind == OP_FOR);
    if (op->kind == OP_BUFFER) {
        mark_fills(marks, value);
    } else if (op->kind == OP_IF) {
        mark_value(marks, operand(op->regions[0]->last, index));
        mark_value(marks, operand(op->regions[1]->last, index));
    } else if (is_loop(op) && index >= 0) {
        Carried carried = loop_carried(op, index);
        mark_value(marks, carried.initial->value);
        mark_value(marks, carried.next->value);
        mark_value(marks, carried.result);
    }
}

static void remove_result(Op *op, int index)
{
    if (is_loop(op)) {
        Carried carried = loop_carried(op, index);
        op_remove_operand(op, use_index(carried.initial));
        op_remove_operand(carried.next->user, use_index(carried.next));
        block_remove_argument(op->regions[0], carried.inside->index);
    } else {
        op_remove_operand(op->regions[0]->last, index);
        op_remove_operand(op->regions[1]->last, index);
    }
    op_remove_result(op, index);
}

static void sweep(const Marks *marks, Block *block)
{
    FOR_OPS_REVERSE (op, block) {
        if (!marks->live[op->id]) {
            op_erase(op);
            continue;
        }
        for (int i = 0; i < op_info[op->kind].regions; i++)
            sweep(marks, op->regions[i]);
        for (int i = op->results.count - 1; i >= 0 && is_divisible(op); i--) {
            if (!marks->live[result(op, i)->id])
                remove_result(op, i);
        }
    }
}

void remove_all_but(Arena *scratch, Kernel *kernel, Block *block, Ops effects)
{
    Marks marks = {.arena = scratch, .live = NEW_ARRAY(scratch, bool, kernel->ids)};
    FOR_EACH (each, &effects)
        mark_operation(&marks, *each);
    while (marks.pending.count > 0)
        mark_sources(&marks, marks.pending.items[--marks.pending.count]);
    sweep(&marks, block);
}

void remove_dead_code(Arena *scratch, Kernel *kernel)
{
    Ops effects = {0};
    FOR_NESTED_OPS (op, kernel->body) {
        if (has_effect(op))
            PUSH(scratch, &effects, op);
    }
    remove_all_but(scratch, kernel, kernel->body, effects);
}
