/* Branches, and how the two sides of one join again.
 *
 * The IR has no jumps. A break, continue or return is only recorded in the checker's flow. Where paths that took
 * different jumps join, the jump taken becomes a run-time flag, and what follows is guarded by it:
 *
 *     if e < 0 { return; }  rest         becomes         if !(e < 0) { rest }
 *
 * Outside a grid, and in the function of a reduce or scan, nothing has side effects. There a branch is if-converted:
 * both sides are computed and their values selected. That keeps shapes and bounds in the straight-line code that the
 * launcher can evaluate. */
#include "frontend/check/checker.h"

typedef struct Fork {
    Op *op;
    Region sides[2];
    Flow flows[2];
    Values yields[2];
    bool speculated; /* both sides are computed ahead of the `if`, and joined by selects */
} Fork;

Term jump_taken(const Flow *flow, Jump jump)
{
    unsigned nearer = JUMP_BIT(jump) - 1;
    if (!(flow->jumps & nearer) || !(flow->jumps & ~nearer))
        return term_bool(!(flow->jumps & nearer));
    while (!(flow->jumps & JUMP_BIT(jump)))
        jump++;
    return term_value(flow->taken[jump]);
}

Value *build_zeros(Builder *b, Type type)
{
    Value *zeros = build_broadcast(b, build_const(b, type.elem, 0), type.shape);
    return type.kind == TYPE_FUTURE ? build_ready(b, zeros) : zeros;
}

static void open_side(Checker *cx, Fork *fork, int side, Flow flow)
{
    region_open(cx, &fork->sides[side], REGION_BRANCH, fork->op->regions[side]);
    cx->flow = flow;
}

static void close_side(Checker *cx, Fork *fork, int side)
{
    fork->flows[side] = cx->flow;
    region_close(cx, &fork->sides[side]);
}

/* Hoists both sides above the branch, if they are pure. Operations without results, such as asserts, stay in it. */
static bool speculate(Checker *cx, Op *branch)
{
    for (int side = 0; side < 2; side++) {
        FOR_OPS (op, branch->regions[side]) {
            if (!count_work(cx, 1) || (op->results.count && !op_is(op, PURE)))
                return false;
        }
    }
    Builder ahead = builder_before(cx->b.kernel, branch);
    for (int side = 0; side < 2; side++) {
        FOR_OPS (op, branch->regions[side]) {
            if (op->results.count)
                op_move(&ahead, op);
        }
    }
    return true;
}

static Term join_values(Checker *cx, Fork *fork, Value *a, Value *b)
{
    if (fork->speculated)
        return term_value(build_select(&cx->b, operand(fork->op, 0), a, b));
    PUSH(cx->arena, &fork->yields[0], a);
    PUSH(cx->arena, &fork->yields[1], b);
    return term_value(op_add_result(cx->b.kernel, fork->op, a->type));
}

/* Builds at the end of a side again; or after the `if`, if the sides were speculated. */
static void return_to_side(Checker *cx, const Fork *fork, int side)
{
    cx->b.block = fork->speculated ? fork->op->block : fork->op->regions[side];
}

static Term join_leaves(Checker *cx, void *context, Term a, Term b)
{
    Fork *fork = context;
    Term condition = term_value(operand(fork->op, 0));
    if (term_same(cx, a, b))
        return a;
    if (is_const_bool(a, true) && is_const_bool(b, false))
        return condition;
    if (is_const_bool(a, false) && is_const_bool(b, true))
        return logical_not(cx, condition);

    Term leaves[] = {a, b};
    Value *values[2];
    Elem elem;
    Shape shape;
    if (!common_elem(cx, leaves, 2, "a value that depends on a run-time branch", &elem) ||
        !common_shape(cx, leaves, 2, &shape))
        return ERROR_TERM;
    for (int side = 0; side < 2; side++) {
        return_to_side(cx, fork, side);
        values[side] = coerce(cx, leaves[side], elem, shape, "the value on the other path");
        values[side] = values[side] ? build_broadcast(&cx->b, values[side], shape) : NULL;
    }
    cx->b.block = fork->op->block;
    return values[0] && values[1] ? join_values(cx, fork, values[0], values[1]) : ERROR_TERM;
}

/* Makes a result of a value that only one side defines. The other side yields zeros. */
static Term lift_leaf(Checker *cx, void *context, Term leaf, Term same)
{
    (void)same;
    Fork *fork = context;
    if (leaf.kind != TERM_VALUE || value_block(leaf.value)->owner != fork->op)
        return leaf;
    bool first = value_block(leaf.value) == fork->op->regions[0];
    return_to_side(cx, fork, first);
    Value *zeros = build_zeros(&cx->b, leaf.value->type);
    cx->b.block = fork->op->block;
    return join_values(cx, fork, first ? leaf.value : zeros, first ? zeros : leaf.value);
}

static void join_variable(Checker *cx, Fork *fork, Binding *variable, Term a, Term b)
{
    if (term_same(cx, a, b)) {
        variable->value = a;
        return;
    }
    variable->value = term_zip(cx, a, b, join_leaves, fork, arena_format(cx->arena, "'%s'", variable->name.text));
}

static void join_variables(Checker *cx, Fork *fork)
{
    FOR_EACH (outer, &fork->sides[1].outer_vars)
        outer->binding->in_else = outer;
    FOR_EACH (outer, &fork->sides[0].outer_vars) {
        const OuterVar *in_else = outer->binding->in_else;
        join_variable(cx, fork, outer->binding, outer->last, in_else ? in_else->last : outer->before);
        outer->binding->in_else = NULL;
    }
    FOR_EACH (outer, &fork->sides[1].outer_vars) {
        if (outer->binding->in_else)
            join_variable(cx, fork, outer->binding, outer->before, outer->last);
        outer->binding->in_else = NULL;
    }
}

static Flow join_flows(Checker *cx, Fork *fork)
{
    const Flow *a = &fork->flows[0];
    const Flow *b = &fork->flows[1];
    Flow flow = {.jumps = a->jumps | b->jumps};
    for (Jump jump = JUMP_CONTINUE; jump < JUMP_COUNT; jump++) {
        if ((flow.jumps & JUMP_BIT(jump)) && (flow.jumps & (JUMP_BIT(jump) - 1)))
            flow.taken[jump] = materialize(cx, join_leaves(cx, fork, jump_taken(a, jump), jump_taken(b, jump)));
    }
    if (a->jumps & b->jumps & JUMP_BIT(JUMP_RETURN)) {
        flow.result = term_zip(cx, a->result, b->result, join_leaves, fork, "the result");
    } else if (flow.jumps & JUMP_BIT(JUMP_RETURN)) {
        Term result = a->jumps & JUMP_BIT(JUMP_RETURN) ? a->result : b->result;
        flow.result = term_zip(cx, result, result, lift_leaf, fork, "");
    }
    return flow;
}

static void join(Checker *cx, Fork *fork, const Flow *known)
{
    Op *op = fork->op;
    fork->speculated = (!cx->in_grid || cx->in_fold) && speculate(cx, op);
    join_variables(cx, fork);
    cx->flow = known ? *known : join_flows(cx, fork);

    if (!op->results.count && !op->regions[0]->first && !op->regions[1]->first) {
        op_erase(op);
        return;
    }
    for (int side = 0; side < 2; side++) {
        Builder end = builder_at_end(cx->b.kernel, op->regions[side]);
        build_op(&end, OP_YIELD, fork->yields[side].items, fork->yields[side].count);
    }
}

void unless_jumped(Checker *cx, Continuation *rest, const void *context)
{
    Flow before = cx->flow;
    if (!(before.jumps & JUMP_BIT(JUMP_NONE)))
        return;
    if (before.jumps == JUMP_BIT(JUMP_NONE)) {
        rest(cx, context);
        return;
    }
    Value *not_jumped = materialize(cx, logical_not(cx, jump_taken(&before, JUMP_CONTINUE)));
    Fork fork = {.op = build_op(&cx->b, OP_IF, OPERANDS(not_jumped))};
    open_side(cx, &fork, 0, FALL_THROUGH);
    rest(cx, context);
    close_side(cx, &fork, 0);
    fork.flows[1] = before;
    fork.flows[1].jumps &= ~JUMP_BIT(JUMP_NONE);
    join(cx, &fork, fork.flows[0].jumps == JUMP_BIT(JUMP_NONE) ? &before : NULL);
}

Term check_condition(Checker *cx, const Expr *expr)
{
    Term condition = check_expr(cx, expr);
    Span before = set_span(cx, expr->span);
    if (shape_of(condition).rank > 0)
        condition = fail(cx,
                         "a condition must be a bool scalar, but it is %s; reduce it with any() or all(), or "
                         "choose element by element with where()",
                         describe(cx, condition));
    if (!require_scalar(cx, condition, CLASS_BOOLEAN, "a condition")) {
        condition = ERROR_TERM;
        cx->frame->failed = true;
    }
    cx->b.span = before;
    return condition;
}

static bool is_else_if(Body otherwise)
{
    return otherwise.count == 1 && otherwise.items[0]->kind == STMT_IF;
}

void check_if(Checker *cx, const Stmt *stmt)
{
    Term condition = check_condition(cx, stmt->value);
    while (is_const_bool(condition, false) && is_else_if(stmt->otherwise)) {
        stmt = stmt->otherwise.items[0];
        set_span(cx, stmt->span);
        condition = check_condition(cx, stmt->value);
    }
    if (condition.kind == TERM_CONSTANT)
        check_body(cx, condition.bits ? stmt->body : stmt->otherwise);
    if (condition.kind != TERM_VALUE)
        return;

    Fork fork = {.op = build_op(&cx->b, OP_IF, OPERANDS(condition.value))};
    for (int side = 0; side < 2; side++) {
        open_side(cx, &fork, side, FALL_THROUGH);
        check_body(cx, side ? stmt->otherwise : stmt->body);
        close_side(cx, &fork, side);
    }
    join(cx, &fork, NULL);
}
