/* Branches and loops that decide nothing. A loop that runs at most once becomes a branch, and a branch whose condition
 * is known becomes its arm, so a loop of exactly one trip, or none, goes in two steps. */
#include "passes/simplify/simplifier.h"

enum { MAX_SPECULATED = 8 }; /* operations in one arm; about what a branch itself costs */

/* Sends the uses of `value` to `equal`, and says whether it had any. */
static bool forward(Value *value, Value *equal)
{
    bool used = value->uses != NULL;
    replace_uses(value, equal);
    return used;
}

static bool is_negation(const Value *x, const Value *y)
{
    const Op *a = x->def, *b = y->def;
    if (a && a->kind == OP_NOT)
        return operand(a, 0) == y;
    if (!a || !b || !kind_compares(a->kind) || !kind_compares(b->kind))
        return false;
    bool straight = operand(a, 0) == operand(b, 0) && operand(a, 1) == operand(b, 1);
    bool crossed = operand(a, 0) == operand(b, 1) && operand(a, 1) == operand(b, 0);
    if (a->kind == OP_EQ || a->kind == OP_NE)
        return a->kind + b->kind == OP_EQ + OP_NE && (straight || crossed);
    return a->kind + b->kind == OP_LT + OP_LE && crossed && !elem_is(operand(a, 0)->type.elem, CLASS_FLOAT);
}

/* An early exit leaves `if c { } if !c { }`. As the arms of one branch, the two are known never to run together. */
static bool join_opposite_branch(Simplifier *s, Op *op)
{
    Op *first = op->prev && op->prev == operand(op, 0)->def ? op->prev->prev : op->prev;
    if (!first || first->kind != OP_IF || op->results.count || first->results.count ||
        !is_negation(operand(op, 0), operand(first, 0)))
        return false;
    for (int arm = 0; arm < 2; arm++) {
        Builder end = builder_before(s->at.kernel, first->regions[!arm]->last);
        move_body(&end, op->regions[arm]);
    }
    op_erase(op);
    return true;
}

static bool simplify_branch(Simplifier *s, Op *op)
{
    uint64_t truth = 0;
    if (constant_bits(operand(op, 0), &truth)) {
        Block *taken = op->regions[truth ? 0 : 1];
        move_body(&s->at, taken);
        for (int i = 0; i < op->results.count; i++)
            replace_uses(result(op, i), operand(taken->last, i));
        op_erase(op);
        return true;
    }
    bool changed = false;
    for (int i = 0; i < op->results.count; i++) {
        Value *yielded = operand(op->regions[0]->last, i);
        if (yielded == operand(op->regions[1]->last, i))
            changed |= forward(result(op, i), yielded);
    }
    return changed;
}

static bool can_speculate(const Block *arm, bool on_host)
{
    int cost = 0;
    FOR_OPS (op, arm) {
        if (op != arm->last && !(op_is(op, PURE) && op_info[op->kind].regions == 0))
            return false;
        if (!all_types(op, type_is_scalar))
            return false;
        if (op != arm->last && op->kind != OP_CONST)
            cost += op_is(op, COSTLY) ? MAX_SPECULATED + 1 : 1;
    }
    return on_host || cost <= MAX_SPECULATED;
}

/* The launcher has no branches, so outside grids an arm may be of any size. */
static bool is_on_host(const Op *op)
{
    while (op && op->kind == OP_IF)
        op = op_parent(op);
    return !op;
}

bool branch_to_select(Simplifier *s, Op *op)
{
    Block *yes = op->regions[0], *no = op->regions[1];
    if (!can_speculate(yes, is_on_host(op)) || !can_speculate(no, is_on_host(op)))
        return false;
    move_body(&s->at, yes);
    move_body(&s->at, no);
    for (int i = 0; i < op->results.count; i++)
        replace_uses(result(op, i), build_select(&s->at, operand(op, 0), operand(yes->last, i), operand(no->last, i)));
    op_erase(op);
    return true;
}

/* Replaces `loop` by a branch that runs its body once. */
static void loop_to_branch(Simplifier *s, Op *loop, Value *condition)
{
    Kernel *kernel = s->at.kernel;
    Op *branch = build_op(&s->at, OP_IF, OPERANDS(condition));
    Builder yes = builder_at_end(kernel, branch->regions[0]), no = builder_at_end(kernel, branch->regions[1]);
    move_body(&yes, loop->regions[0]);
    Op *ran = build_op(&yes, OP_YIELD, NULL, 0), *skipped = build_op(&no, OP_YIELD, NULL, 0);
    if (loop->kind == OP_FOR)
        replace_uses(argument(loop->regions[0], 0), operand(loop, 0));
    for (int i = 0; i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        op_add_operand(kernel, ran, carried.next->value);
        op_add_operand(kernel, skipped, carried.initial->value);
        replace_uses(carried.inside, carried.initial->value);
        replace_uses(carried.result, op_add_result(kernel, branch, carried.result->type));
    }
    op_erase(loop);
}

/* If a `for` cannot run twice, whether it runs at all; otherwise null. */
static Value *only_trip_of_for(Simplifier *s, const Op *loop)
{
    Value *low = operand(loop, 0), *high = operand(loop, 1);
    IntFacts step = facts_of(s->facts, operand(loop, 2));
    if ((step.min >= 0 || facts_prove_at_most(s->facts, low, high)) &&
        (step.max <= 0 || facts_prove_at_most(s->facts, high, low)))
        return build_bool(&s->at, false);

    IntFacts variable = facts_of(s->facts, argument(loop->regions[0], 0));
    uint64_t spread = (uint64_t)variable.max - (uint64_t)variable.min;
    if (step.min > 0 && spread < (uint64_t)step.min)
        return build_binary(&s->at, OP_LT, low, high);
    if (step.max < 0 && spread < -(uint64_t)step.max)
        return build_binary(&s->at, OP_LT, high, low);
    if (spread > 0 || step.min < 0)
        return NULL;
    Value *steps = build_binary(&s->at, OP_NE, operand(loop, 2), build_i64(&s->at, 0));
    return build_binary(&s->at, OP_AND, steps, build_binary(&s->at, OP_LT, low, high));
}

static Value *only_trip_of_while(const Op *loop)
{
    Value *enter = operand(loop, 0), *again = operand(loop->regions[0]->last, 0);
    return is_constant(enter, false) || is_constant(again, false) ? enter : NULL;
}

static bool is_invariant(Carried carried)
{
    Value *initial = carried.initial->value, *next = carried.next->value;
    uint64_t bits = 0;
    return next == carried.inside || next == initial || (constant_bits(initial, &bits) && is_constant(next, bits));
}

static bool simplify_loop(Simplifier *s, Op *loop)
{
    Value *runs = loop->kind == OP_FOR ? only_trip_of_for(s, loop) : only_trip_of_while(loop);
    if (runs) {
        loop_to_branch(s, loop, runs);
        return true;
    }
    bool changed = false;
    for (int i = 0; i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        if (is_invariant(carried)) {
            changed |= forward(carried.inside, carried.initial->value);
            changed |= forward(carried.result, carried.initial->value);
        }
    }
    return changed || (!s->laid_out && canonicalize_loop(s, loop));
}

bool simplify_control(Simplifier *s, Op *op)
{
    if (op->kind == OP_IF)
        return simplify_branch(s, op) || join_opposite_branch(s, op);
    if (op->kind == OP_FOR || op->kind == OP_WHILE)
        return simplify_loop(s, op);
    if (op->kind != OP_ASSERT || !is_constant(operand(op, 0), true))
        return false;
    op_erase(op);
    return true;
}
