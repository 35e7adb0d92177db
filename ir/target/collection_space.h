/* The scratch space of a `histogram`, a `compact` or a `sort`. Their tiles lie there line after line. */
#ifndef TILEC_IR_TARGET_COLLECTION_SPACE_H
#define TILEC_IR_TARGET_COLLECTION_SPACE_H

#include "ir/core/ir.h"

typedef struct Collection {
    int axis;   /* of the results */
    int lines;  /* along it */
    int length; /* the elements of a line that mean something */
    int pitch;  /* between lines, in elements */
    int cells;  /* that each result has room for, in whole vectors */

    /* Of a histogram: each lane may count in words of its own, which lie side by side and so in separate banks. */
    int copies;

    /* Whether threads fill a second area with the sums of all the copies, in all the blocks that share the operand. */
    bool merges;
} Collection;

/* How many copies of so many bins are worth having, given enough keys. */
int bin_copies(int bins);

Collection collection_of(const Op *op);

/* Where the cells of a result begin; or past the last, those of a `compact`'s counters, one for each line. */
int collection_offset(const Op *op, int result);

int64_t collection_bytes(const Op *op);

/* Whether the blocks of a cluster hold different parts of the operands. */
bool collects_across_blocks(const Op *op);

#endif
