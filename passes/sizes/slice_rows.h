/* Restricts what a point does after a loop to some rows of its tiles, so that several blocks can share it. */
#ifndef TILEC_PASSES_SIZES_SLICE_ROWS_H
#define TILEC_PASSES_SIZES_SLICE_ROWS_H

#include "ir/core/build.h"

/* Takes `first +: rows` of the first axis of tiles that have `height` there. */
typedef struct Slicing {
    int height, rows;
    Value *first;    /* computed at the start of the grid's body */
    ValueMap slices; /* of tiles; the caller gives those of the loop's results */
} Slicing;

/* `loop` stands directly in a grid, and is taken to be run apart. False, leaving only dead code behind, if some row of
 * what is stored depends on another, through values or through memory. */
bool slice_epilogue(Kernel *kernel, Op *loop, Slicing *slicing);

#endif
