/* Prepares what the launcher evaluates on the host: every tensor's shape, and each assert that needs only scalars.
 * Such an assert may stand anywhere, so it is hoisted into the kernel's body with the code for its condition. The
 * condition is weakened on the way, so that it holds whenever a grid, loop or branch around the assert would not be
 * entered. */
#include "frontend/check/checker.h"

#include "ir/analysis/host_values.h"
#include "ir/core/repetition.h"

typedef struct Hoister {
    Checker *cx;
    bool *known; /* by id: the launcher could compute it, wherever it stands */
    bool *needed;
    Ops computations, asserts;
} Hoister;

/* How many of an operation's first operands decide whether its region is entered, or its assertion holds. */
static int deciding_operands(const Op *op)
{
    return op->kind == OP_FOR ? 3 : op->kind == OP_WHILE ? 1 : op->operand_count;
}

static bool decided_at_launch(const Hoister *h, const Op *op)
{
    for (int i = 0; i < deciding_operands(op); i++) {
        if (!h->known[operand(op, i)->id])
            return false;
    }
    return true;
}

static void need_operands(Hoister *h, const Op *op)
{
    for (int i = 0; i < deciding_operands(op); i++)
        h->needed[operand(op, i)->id] = true;
}

static void collect_hoistable(Hoister *h, Op *op)
{
    for (int i = 0; i < op->results.count && op_steers_launcher(op); i++)
        h->known[result(op, i)->id] = true;
    if (op_is(op, HOST) && type_is_scalar(result(op, 0)->type) && decided_at_launch(h, op)) {
        h->known[result(op, 0)->id] = true;
        PUSH(h->cx->arena, &h->computations, op);
    }
    if (op->kind != OP_ASSERT || !op_parent(op))
        return;
    for (const Op *around = op; around; around = op_parent(around)) {
        if (!decided_at_launch(h, around))
            return;
    }
    PUSH(h->cx->arena, &h->asserts, op);
    for (const Op *around = op; around; around = op_parent(around))
        need_operands(h, around);
}

static Term is_entered(Checker *cx, const Block *region)
{
    const Op *op = region->owner;
    if (op->kind == OP_ROLE)
        return term_bool(true);
    Term first = term_value(operand(op, 0));
    if (op->kind == OP_IF || op->kind == OP_WHILE)
        return region == op->regions[0] ? first : logical_not(cx, first);
    Term entered = term_bool(true);
    for (int i = 0; i < deciding_operands(op); i += 3) {
        Term runs =
            precedes(cx, term_value(operand(op, i)), term_value(operand(op, i + 1)), term_value(operand(op, i + 2)));
        entered = apply_binary(cx, OP_AND, entered, runs);
    }
    return entered;
}

/* Builds ahead of the operation in the kernel's body that holds `op`. */
static void move_ahead_of(Checker *cx, Op *op)
{
    cx->b = builder_before(cx->b.kernel, op_ancestor_in(op, cx->b.kernel->body));
    cx->b.span = op->span;
}

static void hoist_assert(Checker *cx, Op *assertion)
{
    move_ahead_of(cx, assertion);
    Term holds = term_value(operand(assertion, 0));
    for (const Block *region = assertion->block; region->owner; region = region->owner->block)
        holds = apply_binary(cx, OP_OR, logical_not(cx, is_entered(cx, region)), holds);
    use_set(&assertion->operands[0], holds.value);
    op_move(&cx->b, assertion);
}

static void hoist_asserts(Checker *cx)
{
    int ids = cx->b.kernel->ids;
    Hoister h = {cx, .known = NEW_ARRAY(cx->arena, bool, ids), .needed = NEW_ARRAY(cx->arena, bool, ids)};
    FOR_NESTED_OPS (op, cx->b.kernel->body)
        collect_hoistable(&h, op);
    for (int i = h.computations.count - 1; i >= 0; i--) {
        if (h.needed[result(h.computations.items[i], 0)->id])
            need_operands(&h, h.computations.items[i]);
    }

    FOR_EACH (op, &h.computations) {
        if (h.needed[result(*op, 0)->id] && op_parent(*op)) {
            move_ahead_of(cx, *op);
            op_move(&cx->b, *op);
        }
    }
    FOR_EACH (op, &h.asserts) {
        if (count_work(cx, 1))
            hoist_assert(cx, *op);
    }
}

void prepare_for_launch(Checker *cx)
{
    hoist_asserts(cx);
    HostValues host = host_values(cx->arena, cx->b.kernel);
    FOR_OPS (op, cx->b.kernel->body) {
        bool computable = true;
        for (int i = 0; (op->kind == OP_TENSOR || op->kind == OP_SCRATCH) && i < op->operand_count; i++)
            computable &= host_foresees(host, operand(op, i));
        set_span(cx, op->span);
        if (!computable)
            fail(cx,
                 "the launcher must compute this tensor's shape%s, which it can do with arithmetic on scalars, but "
                 "not with loops, tiles or functions such as exp and log",
                 op->kind == OP_SCRATCH ? " and fill" : "");
    }
}
