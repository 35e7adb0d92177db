/* Loops and branches that hold grids. They are checked like any others, and then become the brackets that
 * ir/core/repetition.h describes, from the outermost in:
 *
 *     for i in a..b by s { x }       repeat a, b, s;  x;  again true
 *     while c { x }                  repeat 0, (c ? endless : 0), 1;  x;  again c
 *     if c { x } else { y }          repeat 0, c, 1;  x;  again false;  repeat 0, !c, 1;  y;  again false
 */
#include "frontend/check/checker.h"

#include "ir/analysis/host_values.h"
#include "ir/core/repetition.h"

/* A value that the launcher must compute, for the statement at `span`. */
typedef struct Need {
    Value *value;
    Span span;
    const char *what;
} Need;

typedef struct Flattener {
    Checker *cx;
    VEC(Need) needs;
    bool *holds_grid; /* by the id of an operation */
} Flattener;

static void need(Flattener *f, const Op *op, Value *value, const char *what)
{
    PUSH(f->cx->arena, &f->needs, (Need){value, op->span, what});
}

/* Makes the brackets around a region's operations. Gives the `again`. */
static Op *bracket(Builder *b, Block *region, Value *low, Value *high, Value *step, Value *goes_on)
{
    Op *repeat = build_op(b, OP_REPEAT, OPERANDS(low, high, step));
    op_add_result(b->kernel, repeat, low->type);
    move_body(b, region);
    return build_op(b, OP_AGAIN, OPERANDS(goes_on));
}

static void flatten_branch(Flattener *f, Builder *b, Op *branch)
{
    Value *condition = operand(branch, 0);
    for (int side = 0; side < 2; side++) {
        Block *arm = branch->regions[side];
        if (arm->first == arm->last)
            continue;
        Value *trips = build_convert(b, side ? build_unary(b, OP_NOT, condition) : condition, ELEM_I64);
        Value *zero = build_i64(b, 0);
        Value *one = build_i64(b, 1);
        bracket(b, arm, zero, trips, one, build_bool(b, false));
    }
    need(f, branch, condition, "this condition");
    FOR_EACH (each, &branch->results) {
        int i = (*each)->index;
        Value *chosen =
            build_select(b, condition, operand(branch->regions[0]->last, i), operand(branch->regions[1]->last, i));
        replace_uses(*each, chosen);
        if (chosen->uses)
            need(f, branch, chosen, "each var that this branch assigns");
    }
}

static void flatten_loop(Flattener *f, Builder *b, Op *loop)
{
    Block *body = loop->regions[0];
    Op *again = NULL;
    if (loop->kind == OP_FOR) {
        again = bracket(b, body, operand(loop, 0), operand(loop, 1), operand(loop, 2), build_bool(b, true));
        replace_uses(argument(body, 0), result(enclosing_repeat(again), 0));
    } else {
        Value *zero = build_i64(b, 0);
        Value *trips = build_select(b, operand(loop, 0), build_i64(b, INT64_MAX), zero);
        again = bracket(b, body, zero, trips, build_i64(b, 1), operand(body->last, 0));
    }
    Op *repeat = enclosing_repeat(again);
    for (int i = 0; i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        op_add_operand(b->kernel, repeat, carried.initial->value);
        op_add_operand(b->kernel, again, carried.next->value);
        replace_uses(carried.inside, op_add_result(b->kernel, repeat, carried.inside->type));
        replace_uses(carried.result, op_add_result(b->kernel, again, carried.inside->type));
    }
    if (loop->attrs) {
        set_span(f->cx, loop->span);
        warning(f->cx, "this loop's options have no effect, because it holds a grid");
    }
}

static void check_needs(Flattener *f)
{
    Checker *cx = f->cx;
    FOR_OPS (op, cx->b.kernel->body) {
        int deciding = op->kind == OP_REPEAT ? REPEAT_BOUNDS : 1;
        for (int i = 0; i < op->operand_count && op_steers_launcher(op); i++)
            need(f, op, operand(op, i), i < deciding ? "how often this loop runs" : "each var that this loop assigns");
    }
    HostValues host = host_values(cx->arena, cx->b.kernel);
    FOR_EACH (each, &f->needs) {
        if (host_computes(host, each->value) && type_is_scalar(each->value->type))
            continue;
        set_span(cx, each->span);
        fail(cx,
             "this holds a grid, so the launcher must compute %s, which it can do with arithmetic on scalars, but not "
             "with tiles, loops that hold no grid, or functions such as exp and log",
             each->what);
        if (!host_computes(host, each->value))
            note(cx, host_obstacle(host, each->value)->span, "it cannot compute this");
        return;
    }
}

void flatten_launch_control(Checker *cx)
{
    Kernel *kernel = cx->b.kernel;
    Flattener f = {cx, .holds_grid = NEW_ARRAY(cx->arena, bool, kernel->ids)};
    Ops holders = {0};
    FOR_NESTED_OPS (op, kernel->body) {
        for (Op *around = op; op->kind == OP_GRID && (around = op_parent(around));)
            f.holds_grid[around->id] = true;
    }
    FOR_NESTED_OPS (op, kernel->body) {
        if (f.holds_grid[op->id])
            PUSH(cx->arena, &holders, op);
    }
    FOR_EACH (each, &holders) {
        Builder b = builder_before(kernel, *each);
        ((*each)->kind == OP_IF ? flatten_branch : flatten_loop)(&f, &b, *each);
        op_erase(*each);
    }
    if (holders.count)
        check_needs(&f);
}
