/* The scratch tensor through which the parts of a divided loop reach the grid that adds them up. */
#ifndef TILEC_PASSES_SIZES_PARTIAL_SUMS_H
#define TILEC_PASSES_SIZES_PARTIAL_SUMS_H

#include "ir/core/access.h"
#include "passes/sizes/forecaster.h"

typedef struct PartialSums {
    const Op *grid; /* as it was written */
    Type tile;
    Value *scratch;       /* [parts, points along the axes that place nothing, the tile's axes] */
    int placed[MAX_RANK]; /* for each axis of the tile, that of the grid whose variable gives its position, or -1 */
} PartialSums;

/* For a result of a loop that stands directly in the forecaster's grid. */
PartialSums declare_partial_sums(Forecaster *f, Value *parts, const Value *sum);

/* The whole tile, for one part of the point that `map` leads to. */
Access access_partial_sums(Builder *b, const PartialSums *sums, const ValueMap *map, Value *part);

#endif
