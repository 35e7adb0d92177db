/* Where the elements of a product's operand come from, which decides how they had best travel. */
#ifndef TILEC_PASSES_ANALYSIS_ORIGINS_H
#define TILEC_PASSES_ANALYSIS_ORIGINS_H

#include "passes/pass.h"

/* Where several meet in one tile, the latest of these counts. */
typedef enum {
    ORIGIN_OTHER,
    ORIGIN_LOADED,  /* and at most transposed, reshaped or cut */
    ORIGIN_DECODED, /* from a load, by operations that suit any layout */
    ORIGIN_PRODUCT, /* an accumulator, and elementwise work on it */
} OriginKind;

typedef struct Origin {
    OriginKind kind;
    Op *op;          /* the load, the `read` or the product */
    bool transposed; /* its last two axes have changed places on the way */
} Origin;

Origin origin_of(const Value *tile);

/* Whether it is a load's tile, at most transposed, reshaped or cut. */
bool is_merely_loaded(const Value *tile);

/* Which of the tile's last two axes is contiguous in the memory that it comes from; NO_AXIS if neither is known to
 * be. */
int stored_axis(const Value *tile);

/* Whether operand 0 or 1 of a product comes from a tensor whose contiguous axis is not the summed one, and has elements
 * that Tensor Cores cannot read transposed. */
bool lies_across(const Op *mma, int which);

/* Whether it has so few columns that it leaves the Tensor Cores mostly idle. */
bool is_thin_product(const Op *mma);

bool swaps_last_axes(const Op *permute);

/* Whether `op` takes a box that lies within a tile at constant positions, which it gives for all axes; and whether
 * that is a matrix along the last two. */
bool is_constant_box(const Op *op, int *starts);
bool is_constant_window(const Op *op, int *starts);

#endif
