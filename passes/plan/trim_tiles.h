/* Shortens tiles that are known to be longer than their tensors. */
#ifndef TILEC_PASSES_PLAN_TRIM_TILES_H
#define TILEC_PASSES_PLAN_TRIM_TILES_H

#include "ir/analysis/facts.h"
#include "passes/pass.h"

void trim_tiles(PassContext *cx);

bool may_trim_tiles(const Op *grid);

/* The extents for which tiles get the same length as for this one, which is the greatest of them. */
IntFacts extents_trimmed_alike(int64_t extent);

#endif
