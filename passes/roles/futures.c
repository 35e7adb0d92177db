/* Chooses which of the author's futures run behind their warps.
 *
 * A future can go anywhere in the language, but an accumulator in flight must not be so much as copied. So a future
 * stays one only if it has a single life: from product to product, perhaps round a loop, to one wait. The products
 * behind any other are finished at once, which is always right. */
#include "ir/core/mma_operands.h"
#include "ir/target/shared_geometry.h"
#include "passes/place/place.h"
#include "passes/roles/pipeline.h"

bool may_run_behind(const Op *mma)
{
    return has_async_unit(mma) && !promotes_sums(mma);
}

static bool scale_alike(const Op *a, const Op *b)
{
    if (!is_block_scaled(a) || !is_block_scaled(b))
        return is_block_scaled(a) == is_block_scaled(b);
    return operand(a, 0)->type.elem == operand(b, 0)->type.elem &&
           scales_of(a, 0)->type.elem == scales_of(b, 0)->type.elem;
}

/* Products of one instruction shape may follow each other on an accumulator without a wait. */
bool may_chain(const Op *mma, const Op *next)
{
    return elem_bytes(operand(next, 0)->type.elem) == elem_bytes(operand(mma, 0)->type.elem) &&
           is_sparse(next) == is_sparse(mma) && scale_alike(mma, next) &&
           attr_list(next, ATTR_SPLIT).items[0] == attr_list(mma, ATTR_SPLIT).items[0];
}

bool outlasts_iteration(const Value *tile, const Op *loop)
{
    if (tile->type.kind != TYPE_SHARED)
        return false;
    const Op *channel = shared_channel(tile);
    return !defined_inside(result(shared_home(tile), 0), loop) && (!channel || has_spare_slot(channel));
}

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
            Forwarding forwarding = forwarding_of(use);
            join_through(cx, &web, seen, forwarding.op, forwarding.index);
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
        return promotes_sums(mma)
                   ? "8-bit float sums move into f32 as they go, unless 'fast = true'"
                   : "only wgmma and tcgen05 run behind their warps, and this product does not suit them";
    if (!may_chain(first, mma))
        return "the products on one accumulator must have operands of one width, and all be dense or all sparse";
    const Op *wait = future_wait(result(mma, 0));
    if (is_sparse(mma) && !op_ancestor_in(wait, mma->block))
        return "a sparse product has its positions in registers, so it cannot run into the next iteration";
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

void choose_futures(PassContext *cx, Op *actor)
{
    bool *seen = NEW_ARRAY(cx->scratch, bool, cx->kernel->ids);
    FOR_NESTED_OPS (op, actor->regions[0]) {
        if ((op->kind != OP_MMA_ASYNC && op->kind != OP_READY) || seen[result(op, 0)->id])
            continue;
        Web web = find_web(cx, seen, result(op, 0));
        const char *why = why_finished_at_once(&web);
        if (why && web.products.count && may_use_wgmma(cx, actor))
            report_warning(cx->diagnostics, web.products.items[0]->span, "'async' is not honoured: %s", why);
        if (why || !web.products.count)
            finish_at_once(&web);
    }
    drop_idle_waits(cx, actor);
    promote_sums(cx, actor);
}
