/* Counts the products that may still run after each of the author's waits and releases.
 *
 * wgmma waits for all but its newest few products, so each wait is given the least number that can have started since
 * its own. A release needs a wait too, for the products that read its slot. */
#include "ir/target/shared_geometry.h"
#include "passes/roles/pipeline.h"

#include <limits.h>

enum { NO_WAIT = -1 };

Op *build_wait(Builder *b, int pending)
{
    Op *wait = build_op(b, OP_WAIT, NULL, 0);
    attr_set(b->kernel, wait, ATTR_PENDING, pending);
    return wait;
}

static void count_pending(Kernel *kernel, Op *wait)
{
    int pending = INT_MAX;
    for (int i = 0; i < wait->operand_count; i++) {
        int since = 0;
        for (const Op *op = wait->prev; op && op != operand(wait, i)->def; op = op->prev)
            since += op->kind == OP_MMA_ASYNC;
        pending = least(pending, since);
    }
    attr_set(kernel, wait, ATTR_PENDING, pending);
}

/* The operation that is sure to have run just before, looking out of branches but not of loops. */
static const Op *predecessor(const Op *op)
{
    while (!op->prev && op_parent(op)->kind == OP_IF)
        op = op_parent(op);
    return op->prev;
}

/* The `receive` from `channel` whose slot this tile lies in, or null. */
static const Op *receipt(const Value *tile, const Value *channel)
{
    if (tile->type.kind != TYPE_SHARED || shared_channel(tile) != channel->def)
        return NULL;
    while (!defined_by(tile, OP_SLOT))
        tile = operand(tile->def, 0);
    return operand(tile->def, 1)->def;
}

static bool holds_products_or_receives(const Op *op)
{
    FOR_OP_AND_NESTED (inner, op) {
        if (inner != op && (inner->kind == OP_MMA_ASYNC || inner->kind == OP_RECEIVE))
            return true;
    }
    return false;
}

/* How many products may still run when `release` frees a slot that is not that of `spared`; NO_WAIT if an earlier wait
 * has seen to it. */
static int pending_at(const Op *release, const Op *spared)
{
    int since = 0;
    int running = INT_MAX; /* products beyond so many are known to have retired */
    for (const Op *op = predecessor(release); op && !holds_products_or_receives(op); op = predecessor(op)) {
        if (op->kind == OP_WAIT)
            running = least(running, since + (int)attr_int(op, ATTR_PENDING, 0));
        if (op->kind != OP_MMA_ASYNC)
            continue;
        const Op *a = receipt(operand(op, 0), operand(release, 0));
        const Op *b = receipt(operand(op, 1), operand(release, 0));
        if ((a && a != spared) || (b && b != spared))
            break;
        since++;
    }
    return since >= running ? NO_WAIT : since;
}

static const Op *latest_receive(const Op *release)
{
    for (const Op *op = predecessor(release); op && !holds_products_or_receives(op); op = predecessor(op)) {
        if (op->kind == OP_RECEIVE && operand(op, 0) == operand(release, 0))
            return op;
    }
    return NULL;
}

static bool is_read_behind(const Op *actor, const Value *channel)
{
    FOR_NESTED_OPS (op, actor->regions[0]) {
        if (op->kind == OP_MMA_ASYNC && (receipt(operand(op, 0), channel) || receipt(operand(op, 1), channel)))
            return true;
    }
    return false;
}

/* Whether the oldest slot is also the newest may depend on the path taken, as under `if k > 0`, so the GPU is asked. */
static void wait_for_readers(Kernel *kernel, Op *release)
{
    int pending[] = {pending_at(release, latest_receive(release)), pending_at(release, NULL)};
    Builder b = builder_before(kernel, release);
    if (pending[0] == pending[1]) {
        if (pending[0] != NO_WAIT)
            build_wait(&b, pending[0]);
        return;
    }
    Value *several = build_value(&b, OP_HOLDS_SEVERAL, type_scalar(ELEM_BOOL), OPERANDS(operand(release, 0)));
    Op *branch = build_op(&b, OP_IF, OPERANDS(several));
    for (int i = 0; i < 2; i++) {
        b = builder_at_end(kernel, branch->regions[i]);
        if (pending[i] != NO_WAIT)
            build_wait(&b, pending[i]);
    }
    close_regions(kernel, branch);
}

bool settle_futures(PassContext *cx, Op *actor)
{
    choose_futures(cx, actor);
    Ops waits = collect_ops(cx->scratch, actor->regions[0], OP_WAIT);
    FOR_EACH (each, &waits)
        count_pending(cx->kernel, *each);
    Ops releases = collect_ops(cx->scratch, actor->regions[0], OP_RELEASE);
    FOR_EACH (each, &releases) {
        if (is_read_behind(actor, operand(*each, 0)))
            wait_for_readers(cx->kernel, *each);
    }
    return waits.count > 0;
}
