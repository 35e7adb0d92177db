/* Settles the author's futures.
 *
 * A future can go anywhere in the language, but an accumulator in flight must not be so much as copied. So a future
 * stays one only if it has a single life: from product to product, perhaps round a loop, to one wait. The products
 * behind any other are finished at once, which is always right.
 *
 * wgmma waits for all but its newest few products, so each wait is given the least number that can have started since
 * its own. A release needs a wait too, for the products that read its slot. */
#include "ir/explicit.h"
#include "ir/shared.h"
#include "passes/pipeline/pipeline.h"

#include <limits.h>

/* All the futures that hold one accumulator at one time or another. */
typedef struct Web {
    Values futures;
    Ops products;
} Web;

static void join(PassContext *cx, Web *web, bool *seen, Value *value)
{
    if (value->type.kind != TYPE_FUTURE || seen[value->id])
        return;
    seen[value->id] = true;
    PUSH(cx->scratch, &web->futures, value);
    if (defined_by(value, OP_MMA_ASYNC))
        PUSH(cx->scratch, &web->products, value->def);
}

/* Joins all that is result `index` of `op` at one time or another. */
static void join_through(PassContext *cx, Web *web, bool *seen, const Op *op, int index)
{
    join(cx, web, seen, result(op, index));
    if (op->kind == OP_MMA_ASYNC)
        join(cx, web, seen, operand(op, 2));
    for (int i = 0; i < 2 && op->kind == OP_IF; i++)
        join(cx, web, seen, operand(op->regions[i]->last, index));
    if (op_is(op, LOOP)) {
        Carried carried = loop_carried(op, index);
        join(cx, web, seen, carried.initial->value);
        join(cx, web, seen, carried.inside);
        join(cx, web, seen, carried.next->value);
    }
}

static Web find_web(PassContext *cx, bool *seen, Value *first)
{
    Web web = {0};
    join(cx, &web, seen, first);
    for (int i = 0; i < web.futures.count; i++) {
        const Value *future = web.futures.items[i];
        if (future->def)
            join_through(cx, &web, seen, future->def, future->index);
        FOR_USES (use, future) {
            const Op *op = use->user->kind == OP_YIELD ? op_parent(use->user) : use->user;
            int passed = use_index(use) - (use->user->operand_count - op->results.count);
            join_through(cx, &web, seen, op, passed);
        }
    }
    return web;
}

/* Whether the loop gives back the future that it was given, with only products and inner loops between. */
static bool comes_round(const Op *loop, int index)
{
    Carried carried = loop_carried(loop, index);
    const Value *future = carried.next->value;
    while (future->type.kind == TYPE_FUTURE && future->def && !defined_by(future, OP_READY) &&
           future->def->kind != OP_IF) {
        const Op *op = future->def;
        future = op_is(op, LOOP) ? loop_carried(op, future->index).initial->value : operand(op, 2);
    }
    return future == carried.inside;
}

static const char *why_not_kept(const Value *future)
{
    if (!has_one_use(future) || future->uses->user->block != value_block(future))
        return "its future must be used once, outside any further loop or branch";
    const Op *op = future->def;
    if (op && op_is(op, CONTROL) && (op->kind != OP_FOR || !comes_round(op, future->index)))
        return "only a 'for' that adds to a future can carry it";
    return NULL;
}

static const char *why_not_running(const Op *mma, const Op *first)
{
    if (!may_run_behind(mma))
        return promotes_sums(mma) ? "8-bit float sums move into f32 as they go, unless 'fast = true'"
                                  : "only wgmma runs behind its warps, and this product does not suit it";
    if (!may_chain(first, mma))
        return "the products on one accumulator must have operands of one width";
    const Op *wait = future_wait(result(mma, 0));
    for (int i = 0; i < 2; i++) {
        const Value *tile = operand(mma, i);
        bool lasts = true;
        for (const Op *loop = op_parent(mma); !op_ancestor_in(wait, loop->regions[0]); loop = op_parent(loop))
            lasts &= outlasts_iteration(tile, loop) || (tile->type.kind == TYPE_SHARED && shared_channel(tile));
        if (!lasts)
            return "a product that runs into the next iteration must take both operands from channels";
    }
    return NULL;
}

static const char *why_finished_at_once(const Web *web)
{
    const char *why = NULL;
    FOR_EACH (each, &web->futures)
        why = why ? why : why_not_kept(*each);
    FOR_EACH (each, &web->products)
        why = why ? why : why_not_running(*each, web->products.items[0]);
    return why;
}

static void finish_at_once(const Web *web)
{
    FOR_EACH (each, &web->products)
        (*each)->kind = OP_MMA;
    FOR_EACH (each, &web->futures)
        (*each)->type.kind = TYPE_TILE;
}

/* Removes what `finish_at_once` left with nothing to do. */
static void drop_idle_waits(PassContext *cx, Op *actor)
{
    Ops waits = collect_ops(cx->scratch, actor->regions[0], OP_WAIT);
    FOR_EACH (each, &waits) {
        for (int i = (*each)->operand_count - 1; i >= 0; i--) {
            if (operand(*each, i)->type.kind == TYPE_FUTURE)
                continue;
            replace_uses(result(*each, i), operand(*each, i));
            op_remove_result(*each, i);
            op_remove_operand(*each, i);
        }
        if (!(*each)->operand_count)
            op_erase(*each);
    }
    Ops readies = collect_ops(cx->scratch, actor->regions[0], OP_READY);
    FOR_EACH (each, &readies) {
        if (result(*each, 0)->type.kind == TYPE_TILE)
            op_replace(*each, operand(*each, 0));
    }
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
    for (const Op *inner = op; inner && op_ancestor_in(inner, op->block) == op;
         inner = op_next_nested(inner, op->block)) {
        if (inner != op && (inner->kind == OP_MMA_ASYNC || inner->kind == OP_RECEIVE))
            return true;
    }
    return false;
}

enum { NO_WAIT = -1 };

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

static void choose_futures(PassContext *cx, Op *actor)
{
    bool *seen = NEW_ARRAY(cx->scratch, bool, cx->kernel->ids);
    FOR_NESTED_OPS (op, actor->regions[0]) {
        if ((op->kind != OP_MMA_ASYNC && op->kind != OP_READY) || seen[result(op, 0)->id])
            continue;
        Web web = find_web(cx, seen, result(op, 0));
        const char *why = why_finished_at_once(&web);
        if (why && web.products.count && cx->target->has_wgmma && !cx->options->no_wgmma)
            report_warning(cx->diagnostics, web.products.items[0]->span, "'async' is not honoured: %s", why);
        if (why || !web.products.count)
            finish_at_once(&web);
    }
    drop_idle_waits(cx, actor);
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
