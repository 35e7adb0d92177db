/* What a box holds past its tensor's edge, and whether that reaches any result. The rows of `a` beyond M do not, in a
 * product: they make only rows of sums that the store drops. */
#ifndef TILEC_PASSES_ANALYSIS_OVERHANG_H
#define TILEC_PASSES_ANALYSIS_OVERHANG_H

#include "ir/core/ir.h"

/* Where a tile starts along one axis of its tensor, and the tensor's extent there. */
typedef struct Edge {
    Value *index, *extent;
    int axis; /* of the tensor */
} Edge;

/* Of an access. Its index is null unless that axis of the tile takes consecutive positions. */
Edge edge_of(const Op *op, int tile_axis);

static inline bool defined_outside(Edge edge, const Op *loop)
{
    return !defined_inside(edge.index, loop) && !defined_inside(edge.extent, loop);
}

/* Whether what the tile holds past the edge, along this axis, reaches only stores that drop it. */
bool is_dropped_beyond(Arena *arena, const Value *tile, int axis, Edge edge);

/* The edge of a load or a copy that gives `tile`, if it is the same in every trip of its loop, and all beyond it is
 * dropped. Otherwise its index is null. */
Edge idle_overhang(Arena *arena, const Op *access, const Value *tile, int axis);

#endif
