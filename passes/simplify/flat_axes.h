/* Reads the subscript of a one-axis tensor as an offset and a sum of subscripts times strides:
 *
 *     start + (m + p0) * pitch + k + p1        is        offset start, strides [pitch, 1], subscripts [m + p0, k + p1]
 *
 * The launcher can compute the offset and the strides. */
#ifndef TILEC_PASSES_SIMPLIFY_FLAT_AXES_H
#define TILEC_PASSES_SIMPLIFY_FLAT_AXES_H

#include "ir/analysis/host_values.h"
#include "ir/analysis/indices.h"

typedef struct FlatAxis {
    Term stride;
    Polynomial subscript;
} FlatAxis;

/* Scalar subscripts come first, and then the others in the order of the tile's axes. */
typedef struct FlatAxes {
    int rank;
    int unit; /* the axis of stride 1 */
    FlatAxis axis[MAX_RANK];
    Polynomial offset;
} FlatAxes;

/* Takes apart the narrow scalars that hide a stride, as `i * pitch` does where it may wrap. */
Index expose_strides(HostValues host, const Frame *frame, Index index);

/* False unless one of the tile's axes counts in ones, and something else varies too. */
bool find_flat_axes(HostValues host, const Frame *frame, const Polynomial *index, FlatAxes *axes);

/* One of the subscripts, as an i64 tile of the frame's shape. */
Value *build_flat_subscript(Builder *b, const Frame *frame, const Polynomial *subscript);

#endif
