/* Whether strided tensors share memory. They must have footprints, and be aligned to their elements. */
#ifndef TILEC_RUNTIME_LAUNCH_OVERLAP_SEARCH_H
#define TILEC_RUNTIME_LAUNCH_OVERLAP_SEARCH_H

#include "runtime/launch/strided.h"

/* The question is NP-complete, so a search that takes some milliseconds ends undecided. The other answers are exact. */
typedef enum { OVERLAP_NONE, OVERLAP_FOUND, OVERLAP_UNDECIDED } Overlap;

/* Whether two positions of the tensor are one element. */
Overlap overlap_within(const TilecTensor *tensor);

Overlap overlap_between(const TilecTensor *a, Footprint in_a, const TilecTensor *b, Footprint in_b);

#endif
