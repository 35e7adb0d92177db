/* Orders TMA's stores with a point's other accesses to the same elements, which barriers alone do not.
 *
 * What follows such a store waits until every warp's have finished. A store that follows a load gets a proxy fence, and
 * the usual barrier if other warps made that load. */
#include "ir/core/explicit.h"
#include "ir/target/transfer.h"
#include "passes/analysis/aliasing.h"
#include "passes/sync/fences.h"

static void order_store(PassContext *cx, const Facts *facts, Op *store)
{
    FOR_NESTED_OPS (op, actor_of(store)->regions[0]) {
        if (!accesses_same_tensor(op, store) || (is_blind_addition(op) && is_blind_addition(store)))
            continue;
        if (!is_bulk_store(op) && may_alias(may_alias_later(facts, op, store)))
            attr_set(cx->kernel, store, ATTR_FENCED, true);
        bool awaited = op->prev && op->prev->prev && op->prev->prev->kind == OP_AWAIT_STORES;
        if (!awaited && may_alias(may_alias_later(facts, store, op))) {
            Builder b = builder_before(cx->kernel, op);
            build_op(&b, OP_AWAIT_STORES, NULL, 0);
            build_op(&b, OP_BARRIER, NULL, 0);
        }
    }
}

void order_bulk_stores(PassContext *cx, Op *launch)
{
    const Facts *facts = NULL;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (!is_bulk_store(op))
            continue;
        facts = facts ? facts : facts_compute(cx->scratch, cx->kernel);
        order_store(cx, facts, op);
    }
}
