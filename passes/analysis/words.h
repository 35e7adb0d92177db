/* How the elements of a decoded operand lie in the 32-bit words that they are loaded in. */
#ifndef TILEC_PASSES_ANALYSIS_WORDS_H
#define TILEC_PASSES_ANALYSIS_WORDS_H

#include "passes/pass.h"

typedef struct WordRun {
    int length;  /* neighbours along the axis that come from one word: a power of two, and 1 if there is no load */
    bool whole;  /* they are all that the word holds */
    Elem narrow; /* the type in which each is by itself, before it is widened */
} WordRun;

WordRun word_run(const Value *tile, int axis);

/* How many terms of a product a thread gets from each word of its first operand, if the terms are reordered so that it
 * gets whole words; or 0 if that would cost the second operand more than it saves. */
int terms_by_words(const Op *mma);

#endif
