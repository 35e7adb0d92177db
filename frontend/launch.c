/* Sees to it that the launcher can do its part: compute every tensor's shape, and check each assert whose condition is
 * known at launch. Such an assert may stand anywhere, so it moves into the kernel's body with the code for its
 * condition, weakened by the branches that it stood in. */
#include "frontend/checker.h"

#include "ir/host.h"

typedef struct Hoister {
    Checker *cx;
    bool *known; /* by id: the launcher could compute it, wherever it stands */
    bool *needed;
    Ops computations, asserts;
} Hoister;

static bool is_known_at_launch(const Hoister *h, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        if (!h->known[operand(op, i)->id])
            return false;
    }
    return true;
}

static bool can_hoist(const Hoister *h, const Op *assertion)
{
    for (const Op *around = op_parent(assertion); around; around = op_parent(around)) {
        if (around->kind == OP_IF && !is_known_at_launch(h, around))
            return false;
    }
    return is_known_at_launch(h, assertion);
}

static void survey(Hoister *h, Op *op)
{
    if (op_is(op, HOST) && type_is_scalar(result(op, 0)->type) && is_known_at_launch(h, op)) {
        h->known[result(op, 0)->id] = true;
        PUSH(h->cx->arena, &h->computations, op);
    }
    if (op->kind != OP_ASSERT || !op_parent(op) || !can_hoist(h, op))
        return;
    PUSH(h->cx->arena, &h->asserts, op);
    for (const Op *user = op; user; user = op_parent(user)) {
        if (user == op || user->kind == OP_IF)
            h->needed[operand(user, 0)->id] = true;
    }
}

/* Ahead of the operation in the kernel's body that holds `op`. */
static Builder ahead_of(Kernel *kernel, Op *op)
{
    Builder b = builder_before(kernel, op_ancestor_in(op, kernel->body));
    b.span = op->span;
    return b;
}

static void hoist_assert(Kernel *kernel, Op *assertion)
{
    Builder b = ahead_of(kernel, assertion);
    Value *holds = operand(assertion, 0);
    for (const Op *op = assertion; op_parent(op); op = op_parent(op)) {
        const Op *branch = op_parent(op);
        if (branch->kind != OP_IF)
            continue;
        Value *skipped =
            op->block == branch->regions[0] ? build_unary(&b, OP_NOT, operand(branch, 0)) : operand(branch, 0);
        holds = build_binary(&b, OP_OR, skipped, holds);
    }
    use_set(&assertion->operands[0], holds);
    op_move(&b, assertion);
}

static void hoist_asserts(Checker *cx)
{
    Kernel *kernel = cx->b.kernel;
    Hoister h = {cx, .known = NEW_ARRAY(cx->arena, bool, kernel->ids),
                 .needed = NEW_ARRAY(cx->arena, bool, kernel->ids)};
    FOR_NESTED_OPS (op, kernel->body)
        survey(&h, op);
    for (int i = h.computations.count - 1; i >= 0; i--) {
        const Op *op = h.computations.items[i];
        for (int j = 0; j < op->operand_count && h.needed[result(op, 0)->id]; j++)
            h.needed[operand(op, j)->id] = true;
    }

    FOR_EACH (op, &h.computations) {
        if (h.needed[result(*op, 0)->id] && op_parent(*op)) {
            Builder b = ahead_of(kernel, *op);
            op_move(&b, *op);
        }
    }
    FOR_EACH (op, &h.asserts) {
        if (spend(cx, 1))
            hoist_assert(kernel, *op);
    }
}

void prepare_for_launch(Checker *cx)
{
    hoist_asserts(cx);
    HostValues host = host_values(cx->arena, cx->b.kernel);
    FOR_OPS (op, cx->b.kernel->body) {
        bool computable = true;
        for (int i = 0; (op->kind == OP_TENSOR || op->kind == OP_SCRATCH) && i < op->operand_count; i++)
            computable &= host_computes(host, operand(op, i));
        move_to(cx, op->span);
        if (!computable)
            fail(cx,
                 "the launcher must compute this tensor's shape%s, which it can do with arithmetic on scalars, but "
                 "not with loops, tiles or functions such as exp and log",
                 op->kind == OP_SCRATCH ? " and fill" : "");
    }
}
