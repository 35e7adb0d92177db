/* Lets wgmma run while its warps do something else.
 *
 * ptxas serialises every wgmma of a kernel if an accumulator in flight is so much as copied. So a future feeds only the
 * next product on the same accumulator, a wait, or the next iteration of a loop that does nothing else with it. */
#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "passes/schedule/pipeline.h"

bool may_run_behind(const Op *mma)
{
    return unit_of(mma) == UNIT_WGMMA && !promotes_sums(mma);
}

static bool may_be_asynchronous(const Op *op)
{
    return op->kind == OP_MMA && may_run_behind(op);
}

static Type future_of(Type type)
{
    type.kind = TYPE_FUTURE;
    return type;
}

Op *build_wait(Builder *b, int pending)
{
    Op *wait = build_op(b, OP_WAIT, NULL, 0);
    attr_set(b->kernel, wait, ATTR_PENDING, pending);
    return wait;
}

/* Has `wait` give the tile that the users of `future` have so far taken it for. */
static void await_future(Kernel *kernel, Op *wait, Value *future)
{
    replace_uses(future, op_add_result(kernel, wait, future->type));
    future->type = future_of(future->type);
    op_add_operand(kernel, wait, future);
}

/* Products of one instruction shape may follow each other on an accumulator without a wait. */
bool may_chain(const Op *mma, const Op *next)
{
    return elem_bytes(operand(next, 0)->type.elem) == elem_bytes(operand(mma, 0)->type.elem) &&
           attr_list(next, ATTR_SPLIT).items[0] == attr_list(mma, ATTR_SPLIT).items[0];
}

static bool chains_on(const Op *next, const Op *mma)
{
    return may_be_asynchronous(next) && operand(next, 2) == result(mma, 0) && has_one_use(result(mma, 0)) &&
           may_chain(mma, next);
}

static void start_early(Kernel *kernel, Op *mma)
{
    const Op *user = first_user(result(mma, 0), mma->block);
    int pending = 0;
    Op *next = mma->next;
    for (; next != user && !op_is(next, CONTROL | TERMINATOR) && next->kind != OP_PRINT && next->kind != OP_RELEASE;
         next = next->next)
        pending += may_be_asynchronous(next);

    mma->kind = OP_MMA_ASYNC;
    if (chains_on(next, mma)) {
        result(mma, 0)->type.kind = TYPE_FUTURE;
        return;
    }
    Builder b = builder_before(kernel, next);
    b.span = mma->span;
    await_future(kernel, build_wait(&b, pending), result(mma, 0));
}

/* Products retire in order, so a wait for a later one has already done this one's job. Saying so there frees its
 * operands sooner. */
static void join_earlier_wait(Kernel *kernel, Op *wait)
{
    const Op *mma = operand(wait, 0)->def;
    for (Op *op = mma->next; op != wait; op = op->next) {
        if (op->kind == OP_WAIT && comes_before(mma, operand(op, 0)->def)) {
            Builder b = builder_after(kernel, op);
            op_move(&b, wait);
            attr_set(kernel, wait, ATTR_PENDING, attr_int(op, ATTR_PENDING, 0));
            return;
        }
    }
}

void start_products_early(PassContext *cx, Op *actor)
{
    if (!may_run_ahead(actor->kind == OP_ROLE ? op_parent(actor) : actor))
        return;
    FOR_NESTED_OPS (op, actor->regions[0]) {
        if (may_be_asynchronous(op))
            start_early(cx->kernel, op);
    }
    Ops waits = collect_ops(cx->scratch, actor->regions[0], OP_WAIT);
    FOR_EACH (each, &waits)
        join_earlier_wait(cx->kernel, *each);
}

bool outlasts_iteration(const Value *tile, const Op *loop)
{
    if (tile->type.kind != TYPE_SHARED)
        return false;
    const Op *channel = shared_channel(tile);
    return !defined_inside(result(shared_home(tile), 0), loop) && (!channel || has_spare_slot(channel));
}

/* Whether `wait` only ends a chain of products that goes from one of the loop's carried values back to it. */
static bool only_accumulates(const Op *wait, const Op *loop)
{
    const Value *sum = result(wait, 0);
    if (!has_one_use(sum) || sum->uses->user != loop->regions[0]->last)
        return false;
    const Value *start = operand(wait, 0);
    while (start->type.kind == TYPE_FUTURE)
        start = operand(start->def, 2);
    return start == loop_carried(loop, use_index(sum->uses)).inside && has_one_use(start);
}

/* Whether releasing a slot one iteration late cannot leave the author's roles waiting for each other. It cannot if the
 * loop waits for nothing but its next slot, holds no other, and has another role fill it. */
static bool may_release_late(const Op *loop)
{
    const Op *receive = NULL;
    int steps = 0;
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (!op_coordinates(op) && !op_is(op, LOOP | WRITES))
            continue;
        receive = receive ? receive : op;
        if (op_parent(op) != loop || op->kind != (steps++ ? OP_RELEASE : OP_RECEIVE) ||
            operand(op, 0) != operand(receive, 0))
            return false;
    }
    if (steps != 2)
        return steps == 0;
    FOR_USES (use, operand(receive, 0)) {
        if (op_coordinates(use->user) && op_parent(use->user) != loop && actor_of(use->user) == actor_of(loop))
            return false;
    }
    return true;
}

static int count_overlapping_products(const Op *loop)
{
    int products = 0;
    FOR_NESTED_OPS (op, loop->regions[0]) {
        bool is_product = op->kind == OP_MMA_ASYNC;
        if ((op_is(op, MULTIPLIES) && !is_product) || op->kind == OP_PRINT || op->kind == OP_ASSERT ||
            (op->kind == OP_WAIT && (op->operand_count != 1 || !only_accumulates(op, loop))) ||
            (is_product && !(outlasts_iteration(operand(op, 0), loop) && outlasts_iteration(operand(op, 1), loop))))
            return 0;
        products += is_product;
    }
    return products;
}

static void release_if(Builder *b, Value *held, Values channels)
{
    Op *branch = build_op(b, OP_IF, OPERANDS(held));
    Builder inside = builder_at_end(b->kernel, branch->regions[0]);
    FOR_EACH (channel, &channels)
        build_op(&inside, OP_RELEASE, channel, 1);
    close_regions(b->kernel, branch);
}

/* Carries the future itself in place of the tile that `wait` gave, and has `last` wait for it after the loop. */
static void carry_future(Kernel *kernel, Op *loop, Op *wait, Op *last)
{
    Carried carried = loop_carried(loop, use_index(result(wait, 0)->uses));
    Builder b = builder_before(kernel, loop);
    carried.inside->type.kind = TYPE_FUTURE;
    use_set(carried.initial, build_value(&b, OP_READY, carried.inside->type, OPERANDS(carried.initial->value)));
    op_replace(wait, operand(wait, 0));
    await_future(kernel, last, carried.result);
}

/* Each iteration waits only for the one before it, and then frees that one's slots. */
static void overlap(PassContext *cx, Op *loop, int products)
{
    Kernel *kernel = cx->kernel;
    Block *body = loop->regions[0];
    Builder after = builder_after(kernel, loop);
    Op *last = build_wait(&after, 0);
    Values channels = {0};
    bool retired = false;
    FOR_OPS (op, body) {
        retired |= op->kind == OP_WAIT;
        if (op->kind == OP_WAIT) {
            carry_future(kernel, loop, op, last);
        } else if (op->kind == OP_RELEASE && retired && has_spare_slot(operand(op, 0)->def)) {
            PUSH(cx->scratch, &channels, operand(op, 0));
            op_erase(op);
        }
    }

    Builder before = builder_before(kernel, loop);
    Builder end = builder_before(kernel, body->last);
    end.span = loop->span;
    op_add_operand(kernel, loop, build_bool(&before, false));
    build_wait(&end, products);
    release_if(&end, block_add_argument(kernel, body, type_scalar(ELEM_BOOL)), channels);
    op_add_operand(kernel, body->last, build_bool(&end, true));
    release_if(&after, op_add_result(kernel, loop, type_scalar(ELEM_BOOL)), channels);
}

void overlap_iterations(PassContext *cx, Op *actor)
{
    Ops loops = collect_ops(cx->scratch, actor->regions[0], OP_FOR);
    FOR_EACH (each, &loops) {
        int products = count_overlapping_products(*each);
        if (products && (!attr_has(op_enclosing(*each, OP_LAUNCH), ATTR_AUTHORED) || may_release_late(*each)))
            overlap(cx, *each, products);
    }
}
