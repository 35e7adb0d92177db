#include "passes/roles/sum_chains.h"

#include "ir/target/tensor_memory.h"

typedef struct Walk {
    Arena *arena;
    Chain chain;
} Walk;

/* The one operation of the block that uses the value, itself or in its regions; null if there are several, or none. */
static Op *only_user(const Value *value, const Block *block)
{
    Op *only = NULL;
    FOR_USES (use, value) {
        Op *user = op_ancestor_in(use->user, block);
        if (user && only && (user != only || user->kind != OP_IF))
            return NULL;
        only = user ? user : only;
    }
    return only;
}

static Use *use_by(const Value *value, const Op *user)
{
    FOR_USES (use, value) {
        if (use->user == user)
            return use;
    }
    return NULL;
}

static Value *follow(Walk *walk, Value *state, const Block *block);

/* The result of the block's owner that the state becomes, or -1. */
static int yielded_as(Walk *walk, Value *state, const Block *block)
{
    state = follow(walk, state, block);
    return only_user(state, block) == block->last ? forwarding_of(use_by(state, block->last)).index : -1;
}

static Value *pass_through(Walk *walk, const Use *use)
{
    Op *op = use->user;
    int index = forwarding_of(use).index;
    if (op_is(op, MULTIPLIES) && unit_of(op) == UNIT_TCGEN05 && index == 0) {
        PUSH(walk->arena, &walk->chain.products, op);
        return result(op, 0);
    }
    if (op_is(op, LOOP) && index >= 0) {
        PUSH(walk->arena, &walk->chain.states, loop_carried(op, index).inside);
        return yielded_as(walk, loop_carried(op, index).inside, op->regions[0]) == index ? result(op, index) : NULL;
    }
    return op->kind == OP_WAIT || op->kind == OP_READY ? result(op, index) : NULL;
}

static Value *next_state(Walk *walk, Value *state, const Block *block)
{
    Op *user = only_user(state, block);
    if (user && user->kind == OP_IF) {
        int index = yielded_as(walk, state, user->regions[0]);
        return index >= 0 && yielded_as(walk, state, user->regions[1]) == index ? result(user, index) : NULL;
    }
    const Use *use = user ? use_by(state, user) : NULL;
    return use ? pass_through(walk, use) : NULL;
}

/* Gives the last state that this one becomes within the block. */
static Value *follow(Walk *walk, Value *state, const Block *block)
{
    for (;;) {
        int states = walk->chain.states.count;
        int products = walk->chain.products.count;
        Value *next = next_state(walk, state, block);
        if (!next) {
            walk->chain.states.count = states;
            walk->chain.products.count = products;
            return state;
        }
        PUSH(walk->arena, &walk->chain.states, next);
        state = next;
    }
}

/* It has no products if none starts here. */
static Chain chain_from(Arena *arena, Use *start)
{
    Walk walk = {arena, {.start = start}};
    Value *first = pass_through(&walk, start);
    if (!first)
        return (Chain){0};
    PUSH(arena, &walk.chain.states, first);
    walk.chain.end = follow(&walk, first, start->user->block);
    return walk.chain;
}

Chains find_chains(PassContext *cx, const Op *actor)
{
    Chains chains = {0};
    bool *taken = NEW_ARRAY(cx->scratch, bool, cx->kernel->ids);
    FOR_NESTED_OPS (op, actor->regions[0]) {
        for (int i = 0; (op_is(op, MULTIPLIES | LOOP) || op->kind == OP_READY) && i < op->operand_count; i++) {
            Type type = operand(op, i)->type;
            int index = forwarding_of(&op->operands[i]).index;
            if (type.kind != TYPE_TILE || type.shape.rank != 2 || index < 0 || taken[result(op, index)->id])
                continue;
            Chain chain = chain_from(cx->scratch, &op->operands[i]);
            if (!chain.products.count)
                continue;
            FOR_EACH (state, &chain.states)
                taken[(*state)->id] = true;
            PUSH(cx->scratch, &chains, chain);
        }
    }
    return chains;
}

Value *build_tmem(Builder *b, Value *channel, Type tile, const Op *mma)
{
    IntList split = attr_list(mma, ATTR_SPLIT);
    b->span = mma->span;
    Value *home = build_value(b, channel ? OP_RING : OP_BUFFER, type_tmem(tile), &channel, channel != NULL);
    attr_set_list(b->kernel, home->def, ATTR_SPLIT, split.items, split.count);
    return home;
}

void move_chain(const Chain *chain, Value *tile)
{
    use_set(chain->start, tile);
    FOR_EACH (state, &chain->states) {
        (*state)->type = tile->type;
        if (defined_by(*state, OP_READY))
            op_replace((*state)->def, operand((*state)->def, 0));
    }
}
