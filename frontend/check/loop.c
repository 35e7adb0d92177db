/* Loops and grids. A loop's body is checked before its operation is made, since only then is it known which vars it
 * assigns, and whether it can stop early. A `for` that can becomes a `while` with an induction variable. */
#include "frontend/check/builtin.h"

#include "ir/verify/verify.h"

typedef struct Bounds {
    Term low, high, step;
} Bounds;

typedef struct Loop {
    Region region;
    Flow flow; /* at the end of the body */
    Op *op, *yield;
    Value **replacements; /* for each placeholder: a loop-carried argument, or else its value before the loop */
} Loop;

static Term check_bound(Checker *cx, const Expr *expr, const char *what)
{
    Term bound = check_expr(cx, expr);
    Span before = set_span(cx, expr->span);
    bound = to_index(cx, bound, what);
    cx->b.span = before;
    return bound;
}

/* `end` stands in for the range's own, unless it is nothing. */
static Bounds check_bounds(Checker *cx, const LoopRange *range, Term end)
{
    Bounds bounds;
    bounds.low = check_bound(cx, range->low, "a range's start");
    bounds.high = end.kind == TERM_NOTHING ? check_bound(cx, range->high, "a range's end") : end;
    bounds.step = range->step ? check_bound(cx, range->step, "a range's step") : term_integer(1);
    return bounds;
}

static void open_loop(Checker *cx, Loop *loop)
{
    *loop = (Loop){.op = NULL};
    region_open(cx, &loop->region, REGION_LOOP, NEW(cx->b.kernel->arena, Block));
}

/* Ends the body with a yield of `next`, and makes the loop around it. */
static void close_loop(Checker *cx, Loop *loop, OpKind kind, const Values *operands, const Values *next)
{
    loop->yield = build_op(&cx->b, OP_YIELD, next->items, next->count);
    region_close(cx, &loop->region);
    loop->op = build_op(&cx->b, kind, operands->items, operands->count);
    loop->op->regions[0] = loop->region.block;
    loop->region.block->owner = loop->op;
}

/* Gives the loop's result, and in `inside` the body's argument. */
static Term carry(Checker *cx, Loop *loop, Value *initial, Value *next, Value **inside)
{
    Kernel *kernel = cx->b.kernel;
    op_add_operand(kernel, loop->op, initial);
    op_add_operand(kernel, loop->yield, next);
    *inside = block_add_argument(kernel, loop->region.block, initial->type);
    return term_value(op_add_result(kernel, loop->op, initial->type));
}

static Term carry_variable(Checker *cx, void *context, Term first, Term last)
{
    Loop *loop = context;
    if (first.kind != TERM_VALUE)
        return term_same(cx, first, last) ? first
                                          : fail(cx, "a var's view takes a whole axis of constant extent before this "
                                                     "loop, so the loop cannot narrow it; start it as a range");
    Value *initial = loop->region.initial.items[first.value->index];
    if (term_same(cx, first, last))
        return term_value(initial);
    Builder end = builder_before(cx->b.kernel, loop->yield);
    Value *next = last.kind == TERM_VALUE ? last.value : build_i64(&end, (int64_t)last.integer);
    return carry(cx, loop, initial, next, &loop->replacements[first.value->index]);
}

/* Makes a result of a value from the last iteration. It is zero if the loop never runs. */
static Term carry_out(Checker *cx, void *context, Term leaf, Term same)
{
    (void)same;
    Loop *loop = context;
    if (leaf.kind != TERM_VALUE)
        return leaf;
    Builder ahead = builder_before(cx->b.kernel, loop->op);
    Value *unused;
    return carry(cx, loop, build_zeros(&ahead, leaf.value->type), leaf.value, &unused);
}

static void carry_return(Checker *cx, Loop *loop, bool endless)
{
    cx->flow = FALL_THROUGH;
    if (!(loop->flow.jumps & JUMP_BIT(JUMP_RETURN)))
        return;
    cx->flow.result = term_zip(cx, loop->flow.result, loop->flow.result, carry_out, loop, "");
    if (endless && !(loop->flow.jumps & JUMP_BIT(JUMP_BREAK))) {
        cx->flow.jumps = JUMP_BIT(JUMP_RETURN);
        return;
    }
    Term returned = jump_taken(&loop->flow, JUMP_RETURN);
    Builder end = builder_before(cx->b.kernel, loop->yield);
    returned = returned.kind == TERM_VALUE ? returned : term_value(build_bool(&end, true));
    cx->flow.jumps |= JUMP_BIT(JUMP_RETURN);
    cx->flow.taken[JUMP_RETURN] = carry_out(cx, loop, returned, returned).value;
}

static void finish_loop(Checker *cx, Loop *loop, bool endless)
{
    const Values *initial = &loop->region.initial;
    loop->replacements = arena_copy(cx->arena, initial->items, (size_t)initial->count * sizeof(Value *));
    FOR_EACH (outer, &loop->region.outer_vars) {
        const char *what = arena_format(cx->arena, "'%s'", outer->binding->name.text);
        outer->binding->value = term_zip(cx, outer->first, outer->last, carry_variable, loop, what);
    }
    carry_return(cx, loop, endless);
    for (int i = 0; i < initial->count; i++)
        replace_uses(argument(&loop->region.placeholders, i), loop->replacements[i]);
}

static bool may_stop(const Flow *flow)
{
    return flow->jumps >= JUMP_BIT(JUMP_BREAK);
}

Term precedes(Checker *cx, Term a, Term b, Term step)
{
    Term up = apply_binary(cx, OP_LT, term_integer(0), step);
    Term down = apply_binary(cx, OP_LT, step, term_integer(0));
    if (!is_const_bool(up, false))
        up = apply_binary(cx, OP_AND, up, apply_binary(cx, OP_LT, a, b));
    if (!is_const_bool(down, false))
        down = apply_binary(cx, OP_AND, down, apply_binary(cx, OP_LT, b, a));
    return apply_binary(cx, OP_OR, up, down);
}

#define VALUES(...) (&(Values){OPERANDS(__VA_ARGS__), 0})

/* A step that wraps around the ends of i64 goes backwards, which ends the loop as well. */
static void close_as_while(Checker *cx, Loop *loop, Bounds bounds, Term variable)
{
    Term next = apply_binary(cx, OP_ADD, variable, bounds.step);
    Term more = precedes(cx, next, bounds.high, bounds.step);
    if (!term_same(cx, bounds.step, term_integer(1)))
        more = apply_binary(cx, OP_AND, more, precedes(cx, variable, next, bounds.step));
    more = apply_binary(cx, OP_AND, more, logical_not(cx, jump_taken(&loop->flow, JUMP_BREAK)));
    const Values *yielded = VALUES(materialize(cx, more), materialize(cx, next));

    cx->b.block = loop->region.outside;
    Value *enter = materialize(cx, precedes(cx, bounds.low, bounds.high, bounds.step));
    Value *low = materialize(cx, bounds.low);
    cx->b.block = loop->region.block;
    close_loop(cx, loop, OP_WHILE, VALUES(enter, low), yielded);
    op_add_result(cx->b.kernel, loop->op, low->type);
}

static void add_bounds(Checker *cx, Values *operands, Bounds bounds)
{
    PUSH(cx->arena, operands, materialize(cx, bounds.low));
    PUSH(cx->arena, operands, materialize(cx, bounds.high));
    PUSH(cx->arena, operands, materialize(cx, bounds.step));
}

static Term add_variable(Checker *cx, const LoopRange *range)
{
    Term variable = term_value(block_add_argument(cx->b.kernel, cx->b.block, type_scalar(ELEM_I64)));
    return bind_name(cx, BINDING_LET, range->variable, variable)->value;
}

void check_for(Checker *cx, const Stmt *stmt)
{
    Bounds bounds = check_bounds(cx, stmt->ranges.items, NOTHING_TERM);
    const Binding *newest = cx->newest;
    Loop loop;
    open_loop(cx, &loop);
    Term variable = add_variable(cx, stmt->ranges.items);
    check_body(cx, stmt->body);
    unbind_to(cx, newest);
    loop.flow = cx->flow;

    if (may_stop(&loop.flow)) {
        close_as_while(cx, &loop, bounds, variable);
    } else {
        Values operands = {0};
        cx->b.block = loop.region.outside;
        add_bounds(cx, &operands, bounds);
        cx->b.block = loop.region.block;
        close_loop(cx, &loop, OP_FOR, &operands, &(Values){0});
    }
    finish_loop(cx, &loop, false);

    apply_options(cx, stmt->options, OP_FOR, may_stop(&loop.flow) ? NULL : loop.op);
    if (stmt->options.count && may_stop(&loop.flow))
        warning(cx, "this loop's options have no effect, because 'break' or 'return' can end it early");
}

/* Control falls through again at a jump's target: the end of the body for `continue`, and of the loop for `break`. */
static void reach_jump_target(Flow *flow, Jump jump)
{
    if (flow->jumps & JUMP_BIT(jump))
        flow->jumps = (flow->jumps & ~JUMP_BIT(jump)) | JUMP_BIT(JUMP_NONE);
}

typedef struct Retest {
    const Expr *condition;
    Binding *again;
    bool *endless;
} Retest;

static void retest(Checker *cx, const void *context)
{
    const Retest *test = context;
    Term condition = check_condition(cx, test->condition);
    *test->endless &= is_const_bool(condition, true);
    assign_variable(cx, test->again, condition);
}

/* The condition is emitted twice: ahead of the loop, and at the end of each iteration that has not stopped it. */
void check_while(Checker *cx, const Stmt *stmt)
{
    Term enter = check_condition(cx, stmt->value);
    if (is_error(enter) || is_const_bool(enter, false))
        return;
    const Values *operands = VALUES(materialize(cx, enter));
    bool endless = is_known(enter);
    const Binding *newest = cx->newest;
    Loop loop;
    open_loop(cx, &loop);
    check_body(cx, stmt->body);
    reach_jump_target(&cx->flow, JUMP_CONTINUE);
    loop.flow = cx->flow;

    Binding *again = bind_name(cx, BINDING_VAR, (Name){"", stmt->span}, to_variable(cx, term_bool(false)));
    unless_jumped(cx, retest, &(Retest){stmt->value, again, &endless});
    const Values *next = VALUES(materialize(cx, again->value));
    unbind_to(cx, newest);
    close_loop(cx, &loop, OP_WHILE, operands, next);
    finish_loop(cx, &loop, endless);
}

typedef struct Iteration {
    const Stmt *loop;
    Integer number;
} Iteration;

static void check_iteration(Checker *cx, const void *context)
{
    const Iteration *iteration = context;
    const Binding *newest = cx->newest;
    bind_name(cx, BINDING_LET, iteration->loop->ranges.items[0].variable, term_integer(iteration->number));
    check_body(cx, iteration->loop->body);
    unbind_to(cx, newest);
    reach_jump_target(&cx->flow, JUMP_CONTINUE);
}

void check_static_for(Checker *cx, const Stmt *stmt)
{
    int errors = cx->errors;
    Bounds bounds = check_bounds(cx, stmt->ranges.items, NOTHING_TERM);
    if (!is_known(bounds.low) || !is_known(bounds.high) || !is_known(bounds.step))
        fail(cx, "'static for' needs a range that is known at compile time; a plain 'for' takes any");
    apply_options(cx, stmt->options, OP_FOR, NULL);
    if (stmt->options.count)
        warning(cx, "this loop's options have no effect, because it is unrolled");
    if (cx->errors > errors || is_error(bounds.low) || is_error(bounds.high) || is_error(bounds.step)) {
        cx->frame->failed = true;
        return;
    }

    Integer step = bounds.step.integer;
    for (Integer i = bounds.low.integer; step > 0 ? i < bounds.high.integer : step < 0 && i > bounds.high.integer;
         i += step) {
        if (!count_work(cx, 1) || !(cx->flow.jumps & JUMP_BIT(JUMP_NONE)))
            break;
        unless_jumped(cx, check_iteration, &(Iteration){stmt, i});
        if (cx->errors > errors) {
            note(cx, stmt->ranges.items[0].variable.span, "that was with %s = %s", stmt->ranges.items[0].variable.text,
                 integer_string(cx, i));
            cx->frame->failed = true;
            break;
        }
    }
    reach_jump_target(&cx->flow, JUMP_BREAK);
}

/* An empty range may have any run-time step, since a step such as cdiv(N, sm_count) is 0 exactly when N is. */
static Term grid_step(Checker *cx, const LoopRange *range, Bounds bounds)
{
    Term step = bounds.step;
    Span before = set_span(cx, range->step->span);
    if (step.kind == TERM_INTEGER && step.integer <= 0) {
        fail(cx, "a grid's step must be positive, but it is %s", integer_string(cx, step.integer));
    } else if (step.kind == TERM_VALUE) {
        Term empty = apply_binary(cx, OP_LE, bounds.high, bounds.low);
        Term positive = apply_binary(cx, OP_LT, term_integer(0), step);
        emit_assert(cx, apply_binary(cx, OP_OR, positive, empty), "a grid's step must be positive");
        step = apply_binary(cx, OP_MAX, step, term_integer(1));
    }
    cx->b.span = before;
    return step;
}

void check_grid(Checker *cx, const Stmt *stmt)
{
    if (stmt->ranges.count > MAX_GRID_RANK)
        fail(cx, "this grid has %d axes, and the limit is %d", stmt->ranges.count, MAX_GRID_RANK);
    Values operands = {0};
    RaggedGrid ragged = {.items = -1};
    cx->ranged_grid = stmt;
    FOR_EACH (range, &stmt->ranges) {
        Bounds bounds = check_bounds(cx, range, find_ragged_end(cx, stmt, (int)(range - stmt->ranges.items), &ragged));
        if (range->step)
            bounds.step = grid_step(cx, range, bounds);
        add_bounds(cx, &operands, bounds);
    }
    cx->ranged_grid = NULL;
    bool is_ragged = ragged.items >= 0 && flatten_ragged_grid(cx, stmt, &ragged, operands.items);
    Op *grid = build_op(&cx->b, OP_GRID, operands.items, operands.count);
    apply_grid_options(cx, stmt->options, grid);

    Region region;
    const Binding *newest = cx->newest;
    region_open(cx, &region, REGION_GRID, grid->regions[0]);
    cx->in_grid = true;
    cx->grid = (GridState){.op = grid, .tf32 = attr_has(grid, ATTR_TF32)};
    attr_remove(grid, ATTR_TF32);
    FOR_EACH (range, &stmt->ranges)
        add_variable(cx, range);
    if (is_ragged)
        enter_ragged_grid(cx, stmt, ragged);
    check_body(cx, stmt->body);
    build_op(&cx->b, OP_YIELD, NULL, 0);
    cx->in_grid = false;
    cx->flow = FALL_THROUGH;
    unbind_to(cx, newest);
    region_close(cx, &region);
    finish_grid(cx);
}
