/* How the elements of a decoded operand lie in the 32-bit words that they are loaded in. */
#ifndef TILEC_PASSES_ANALYSIS_WORDS_H
#define TILEC_PASSES_ANALYSIS_WORDS_H

#include "passes/pass.h"

typedef struct WordRun {
    int length;  /* neighbours along the axis that come from one word: a power of two, and 1 if there is no load */
    bool whole;  /* they are all that the word holds */
    int bytes;   /* of each element that is loaded */
    Elem narrow; /* the type in which each is by itself, before it is widened */
} WordRun;

WordRun word_run(const Value *tile, int axis);

/* What it takes to reorder a product's terms so that each thread gets whole words of its first operand. The second
 * operand must follow, through registers. */
typedef enum {
    WORDS_NO_GAIN,
    WORDS_FREE,       /* it stays the same all through the loop, or passes through them anyway */
    WORDS_BY_DECODER, /* it pays only if a role of its own does that */
} WordReading;

WordReading word_reading(const Op *mma);

#endif
