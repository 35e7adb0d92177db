/* Runs within tiles that are not affine as a whole, such as `rows[:, none] * pitch + arange(64)`. A run is a power of
 * two of neighbouring positions along one axis of a frame, and starts at a multiple of its length. Such runs never
 * straddle the place where a type wraps. */
#ifndef TILEC_IR_ANALYSIS_CONSECUTIVE_H
#define TILEC_IR_ANALYSIS_CONSECUTIVE_H

#include "ir/analysis/indices.h"

/* The longest runs, up to `limit`, in which an integer tile counts up from a multiple of their length; 0 if it does not
 * count up along this axis at all. */
int consecutive_run(const Frame *frame, const Value *tile, Placement placement, int axis, int limit);

/* Whether a tile of any type is the same all through each run of this length. */
bool is_constant_in_runs(const Frame *frame, const Value *tile, Placement placement, int axis, int length);

#endif
