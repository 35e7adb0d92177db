/* Histograms, compactions and sorts. Each thread brings its elements to the operation's scratch space, which
 * ir/target/collection_space.h lays out, and takes its share of the results from there. */
#ifndef TILEC_BACKEND_PTX_REDUCE_COLLECT_H
#define TILEC_BACKEND_PTX_REDUCE_COLLECT_H

#include "backend-ptx/memory/shared.h"
#include "ir/target/collection_space.h"

/* The number of the line along `axis` that holds this thread's register at `position`. */
Reg line_number(Emitter *e, Type tile, int axis, Coordinates thread, Position position);

Lowering lower_histogram, lower_count, lower_compact; /* collect.c */
Lowering lower_sort;                                  /* bitonic_sort.c */

#endif
