/* The states of one accumulator, which tcgen05 can change in place.
 *
 * A state passes on to the next if it has no other use: through a product that adds to it, a wait, a loop that gives it
 * back, or a branch of which both arms do. The sum need be in registers only before the first and after the last. */
#ifndef TILEC_PASSES_ROLES_SUM_CHAINS_H
#define TILEC_PASSES_ROLES_SUM_CHAINS_H

#include "passes/pass.h"

typedef struct Chain {
    Use *start; /* of the first state */
    Values states;
    Value *end; /* the last, which is made in the same block as the first is used */
    Ops products;
} Chain;

typedef VEC(Chain) Chains;

/* The longest chains of an actor's products on tcgen05, in order, but for those that are in tensor memory already. */
Chains find_chains(PassContext *cx, const Op *actor);

/* Makes a `buffer`, or with a channel a `ring`, for a tile of this product. */
Value *build_tmem(Builder *b, Value *channel, Type tile, const Op *mma);

/* Makes all its states ones of this tile in tensor memory. Its end must have no use left. */
void move_chain(const Chain *chain, Value *tile);

#endif
