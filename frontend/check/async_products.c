/* `async` and `wait`. A product is checked like any other, and then made asynchronous. That changes it in place, which
 * is safe only while no name is bound to its result, so the current statement must have made it. */
#include "frontend/check/builtin.h"

static Term future_term(Checker *cx, Value *future)
{
    Term *item = NEW(cx->arena, Term);
    *item = future ? term_value(future) : NOTHING_TERM;
    return term_group(cx, TERM_FUTURE, item, 1, NULL);
}

Value *future_value(Term future)
{
    return future.group->items[0].kind == TERM_VALUE ? future.group->items[0].value : NULL;
}

Value *build_ready(Builder *b, Value *tile)
{
    Type type = tile->type;
    type.kind = TYPE_FUTURE;
    return build_value(b, OP_READY, type, OPERANDS(tile));
}

Term ready_future(Checker *cx, Value *tile)
{
    return future_term(cx, build_ready(&cx->b, tile));
}

static Op *fresh_operation(const Checker *cx, const Value *value, OpKind kind)
{
    return value->id >= cx->statement_start && value_block(value) == cx->b.block ? defined_by(value, kind) : NULL;
}

/* The product that gives `value`, if it adds to nothing and has at most the given user. */
static Op *bare_product(const Checker *cx, const Value *value, const Op *user)
{
    Op *mma = fresh_operation(cx, value, OP_MMA);
    bool alone = !value->uses || (has_one_use(value) && value->uses->user == user);
    return mma && alone && is_constant(operand(mma, 2), 0) ? mma : NULL;
}

static Term start_product(Checker *cx, Op *mma, Value *accumulator)
{
    op_move(&cx->b, mma);
    use_set(&mma->operands[2], accumulator);
    mma->kind = OP_MMA_ASYNC;
    result(mma, 0)->type.kind = TYPE_FUTURE;
    return future_term(cx, result(mma, 0));
}

Term add_to_future(Checker *cx, Term future, Term addend)
{
    Value *accumulator = future_value(future);
    Op *mma = addend.kind == TERM_VALUE ? bare_product(cx, addend.value, NULL) : NULL;
    if (!mma || !accumulator) {
        require_tile(cx, future, "'+'");
        return ERROR_TERM;
    }
    if (accumulator->type.elem != addend.elem || !shape_equal(accumulator->type.shape, shape_of(addend)))
        return fail(cx, "this product gives %s, so it cannot add to %s", describe(cx, addend), describe(cx, future));
    return start_product(cx, mma, accumulator);
}

/* `acc + a @ b`, in either order. Nothing if `sum` is not that. */
static Term start_sum(Checker *cx, Op *sum)
{
    for (int side = 1; side >= 0; side--) {
        Op *mma = bare_product(cx, operand(sum, side), sum);
        Value *accumulator = operand(sum, !side);
        if (mma) {
            op_erase(sum);
            return start_product(cx, mma, build_broadcast(&cx->b, accumulator, result(mma, 0)->type.shape));
        }
    }
    return NOTHING_TERM;
}

static Term start_tile(Checker *cx, Value *tile)
{
    Op *mma = tile->uses ? NULL : fresh_operation(cx, tile, OP_MMA);
    if (mma)
        return start_product(cx, mma, operand(mma, 2));
    Op *sum = tile->uses ? NULL : fresh_operation(cx, tile, OP_ADD);
    Term started = sum ? start_sum(cx, sum) : NOTHING_TERM;
    if (started.kind != TERM_NOTHING)
        return started;

    bool multiplies = defined_by(tile, OP_MMA);
    for (const Op *op = cx->b.block->last; op && op->id >= cx->statement_start; op = op->prev)
        multiplies |= op->kind == OP_MMA;
    if (multiplies)
        warning(cx, "this product is finished at once: async starts only 'a @ b', 'acc + a @ b' or 'mma(a, b, acc)', "
                    "written between its brackets");
    return ready_future(cx, tile);
}

Term builtin_async(Checker *cx, const Call *call)
{
    Term work = call->arguments[0];
    if (!require_in_grid(cx, call))
        return ERROR_TERM;
    if (!call->positional && work.kind == TERM_NOTHING)
        return fail(cx, "async needs a product, a store, an atomic add or a tile");
    if (work.kind == TERM_NOTHING)
        return future_term(cx, NULL);
    if (work.kind == TERM_FUTURE)
        return work;
    return require_tile(cx, work, "async") ? start_tile(cx, materialize(cx, work)) : ERROR_TERM;
}

static Term wait_for_future(Checker *cx, Term future)
{
    Value *value = future_value(future);
    if (!value)
        return NOTHING_TERM;
    return term_value(build_value(&cx->b, OP_WAIT, type_tile(value->type.elem, value->type.shape), OPERANDS(value)));
}

Term builtin_wait(Checker *cx, const Call *call)
{
    Term awaited = call->arguments[0];
    if (!require_in_grid(cx, call))
        return ERROR_TERM;
    if (awaited.kind == TERM_FUTURE)
        return wait_for_future(cx, awaited);
    if (!is_object(awaited, OP_SIGNAL))
        return fail(cx, "wait needs a future or a barrier, but got %s", describe(cx, awaited));
    if (is_peer(awaited))
        return fail(cx, "a block can arrive at a peer's barrier, but can wait only for its own");
    build_op(&cx->b, OP_AWAIT, OPERANDS(awaited.group->root));
    return NOTHING_TERM;
}
