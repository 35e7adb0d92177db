/* Finds the products that need no warps at all, and puts a ring in tensor memory between them and the rest.
 *
 * One thread starts tcgen05. So a sum that starts from zeros, and whose operands all come through channels, can be left
 * to a role of its own, the issuer. With two slots it computes the next sum while the consumer works on this one. That
 * overlaps a product's epilogue with the next point's loop, attention's softmax with the next scores, and the promotion
 * of 8-bit sums with the next terms. */
#include "passes/roles/issuing.h"

#include "ir/analysis/facts.h"
#include "ir/target/tensor_memory.h"
#include "passes/roles/pipeline.h"
#include "passes/roles/sum_chains.h"

enum { SUM_SLOTS = 2, MOST_WARPS = 20 /* that leave enough registers beside one more warpgroup */ };

typedef struct Router {
    PassContext *cx;
    Op *role;
    const Facts *facts;
    Dependents unrepeatable;
} Router;

static bool counts_up(const Router *router, const Op *loop)
{
    return loop->kind == OP_FOR && facts_of(router->facts, operand(loop, 2)).min > 0;
}

/* Whether some product is sure to have been added between the chain's start and this state. A loop's body is asked
 * about its own. */
static bool has_been_added_to(const Router *router, const Chain *chain, const Value *state)
{
    const Op *op = state->def;
    if (!op || state == chain->start->value)
        return false;
    if (op->kind == OP_IF)
        return has_been_added_to(router, chain, operand(op->regions[0]->last, state->index)) &&
               has_been_added_to(router, chain, operand(op->regions[1]->last, state->index));
    if (!op_is(op, LOOP))
        return true;
    Carried carried = loop_carried(op, state->index);
    return (counts_up(router, op) && facts_prove_less(router->facts, operand(op, 0), operand(op, 1)) &&
            has_been_added_to(router, chain, carried.next->value)) ||
           has_been_added_to(router, chain, carried.initial->value);
}

/* Whether the chain is one loop, which adds to the sum unless its range is empty. */
static bool adds_if_it_runs(const Router *router, const Chain *chain)
{
    const Op *loop = chain->end->def;
    return loop == chain->start->user && counts_up(router, loop) &&
           has_been_added_to(router, chain, loop_carried(loop, chain->end->index).next->value);
}

static const char *why_not_issued(const Router *router, const Chain *chain)
{
    const Op *first = chain->products.items[0];
    FOR_EACH (each, &chain->products) {
        const Op *mma = *each;
        for (int i = 0; i < mma->operand_count; i++) {
            if (i != 2 && (operand(mma, i)->type.kind != TYPE_SHARED || !shared_channel(operand(mma, i))))
                return "an operand comes from the consumer's own warps";
        }
        if (mma->kind != OP_MMA)
            return "the source says when to wait for it";
        if (!may_chain(first, mma))
            return "the products of its sum have operands of different widths";
        if (control_depends(&router->unrepeatable, mma, router->role))
            return "whether it happens depends on what the consumer computes";
    }
    if (!is_constant(chain->start->value, 0))
        return "its sum does not start from zeros; add the rest after the products";
    if (!has_been_added_to(router, chain, chain->end) && !adds_if_it_runs(router, chain))
        return "a branch or an inner loop may skip all the products of its sum";
    return NULL;
}

/* A slot is never free for anything else, so all the role's tiles must fit side by side. */
static const char *why_no_issuer(const Router *router, const Chains *chains)
{
    const Op *launch = op_parent(router->role);
    int columns = 0;
    FOR_EACH (chain, chains) {
        IntList split = attr_list(chain->products.items[0], ATTR_SPLIT);
        columns += tmem_columns(chain->end->type, split);
        FOR_EACH (mma, &chain->products)
            columns += operand(*mma, 0)->type.kind == TYPE_TILE ? tmem_columns(operand(*mma, 0)->type, split) : 0;
    }
    if (columns > TMEM_COLUMNS)
        return "tensor memory has no room for a ring; smaller tiles make room";
    if (attr_int(launch, ATTR_BLOCKS_PER_SM, 1) > 1 ||
        attr_int(launch, ATTR_WARPS, 1) + (1 + attr_has(launch, ATTR_DECODER)) * WARPGROUP_WARPS > MOST_WARPS)
        return "the SM has too few registers for its warps";
    return orders_copies(router->role) ? "the grid writes what it loads, or has ordered atomics" : NULL;
}

/* Nothing has written the slot if the loop never ran. */
static Value *read_unless_empty(Builder *b, const Op *loop, Value *slot, Value *zeros)
{
    Op *branch = build_op(b, OP_IF, OPERANDS(build_binary(b, OP_LT, operand(loop, 0), operand(loop, 1))));
    Builder arm = builder_at_end(b->kernel, branch->regions[0]);
    build_op(&arm, OP_YIELD, OPERANDS(build_value(&arm, OP_READ, zeros->type, OPERANDS(slot))));
    arm = builder_at_end(b->kernel, branch->regions[1]);
    build_op(&arm, OP_YIELD, OPERANDS(zeros));
    return op_add_result(b->kernel, branch, zeros->type);
}

static void send_sum(const Router *router, const Chain *chain, bool may_be_empty)
{
    Kernel *kernel = router->cx->kernel;
    Type sum = chain->end->type;
    Builder b = builder_before(kernel, router->role);
    b.span = chain->products.items[0]->span;
    Value *channel = build_value(&b, OP_CHANNEL, (Type){.kind = TYPE_CHANNEL}, NULL, 0);
    attr_set(kernel, channel->def, ATTR_MIN, 1);
    attr_set(kernel, channel->def, ATTR_MAX, SUM_SLOTS);
    Value *ring = build_tmem(&b, channel, sum, chain->products.items[0]);

    b = (Builder){kernel, chain->start->user->block, chain->start->user, b.span};
    Value *acquired = build_value(&b, OP_ACQUIRE, type_scalar(ELEM_I32), OPERANDS(channel));
    Value *empty = build_value(&b, OP_SLOT, ring->type, OPERANDS(ring, acquired));

    /* The operands' slots go first, or the issuer would hold them while the consumer reads. */
    for (b.before = chain->end->def->next; b.before->kind == OP_RELEASE;)
        b.before = b.before->next;
    build_op(&b, OP_COMMIT, OPERANDS(channel, acquired));
    Value *received = build_value(&b, OP_RECEIVE, type_scalar(ELEM_I32), OPERANDS(channel));
    Value *full = build_value(&b, OP_SLOT, ring->type, OPERANDS(ring, received));
    replace_uses(chain->end, may_be_empty ? read_unless_empty(&b, chain->end->def, full, chain->start->value)
                                          : build_value(&b, OP_READ, sum, OPERANDS(full)));
    build_op(&b, OP_RELEASE, OPERANDS(channel));

    move_chain(chain, empty);
    FOR_EACH (mma, &chain->products)
        (*mma)->kind = OP_MMA_ASYNC;
}

bool route_issued_sums(PassContext *cx, Op *role)
{
    Chains chains = find_chains(cx, role);
    if (!chains.count)
        return false;
    Router router = {cx, role, facts_compute(cx->scratch, cx->kernel), dependents_create(cx->scratch, cx->kernel)};
    dependents_add_unrepeatable(&router.unrepeatable, role->regions[0]);
    const char *refusal = why_no_issuer(&router, &chains);
    bool routed = false;
    FOR_EACH (chain, &chains) {
        const char *why = why_not_issued(&router, chain);
        if (remark(cx, chain->products.items[0], "an issuer", why ? why : refusal))
            continue;
        send_sum(&router, chain, !has_been_added_to(&router, chain, chain->end));
        routed = true;
    }
    return routed;
}
