/* A reduction or scan on its way. reduce.c has the algorithm. */
#ifndef TILEC_BACKEND_PTX_COMPUTE_REDUCE_H
#define TILEC_BACKEND_PTX_COMPUTE_REDUCE_H

#include "backend-ptx/emit/vectors.h"
#include "ir/target/shared_geometry.h"

/* One element of each of the fold's operands. */
typedef Reg *Tuple;

typedef struct Fold {
    const Op *op;
    int width; /* of a tuple */
    int axis, extent;
    bool any_order, reverse;
    bool loops; /* its region has one */
    int trades; /* through shared memory, so far */

    /* The digits that are left, with the lane's as single bits. A folded register digit has radix 1, and a folded
     * thread digit replicates. */
    Layout left;
    Tuple *partials; /* one for each register of `left` */
    Tuple *prefixes; /* of a scan: one for each register of its operands */
} Fold;

/* What one step combines: for each partial result that will be left, `count` parts. */
typedef struct Round {
    int count;
    int *offsets; /* of each part's first element from the first part's, along the axis */
    Tuple **parts;
    Reg own; /* the part that this thread brought; null if it brought them all */
} Round;

Round round_create(Emitter *e, const Fold *fold, int count);

/* Gets the parts along a warp digit, or along all the warp and block digits if any order will do, and takes those
 * digits out of `left`. It may leave each lane just a share of the parts, and put lane bits back to combine them. */
Round trade_between_warps(Emitter *e, Fold *fold, Digit *digit);

/* An element as the 32 or 64 bits in which it travels, and back. */
Reg fold_word(Emitter *e, Elem elem, Reg element);
Reg fold_element(Emitter *e, Elem elem, Reg word);

Lowering lower_fold, prepare_fold;

#endif
