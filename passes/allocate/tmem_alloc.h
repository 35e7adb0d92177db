/* The part of allocation that lays out tensor memory. */
#ifndef TILEC_PASSES_ALLOCATE_TMEM_ALLOC_H
#define TILEC_PASSES_ALLOCATE_TMEM_ALLOC_H

#include "passes/pass.h"

/* Gives each of its tiles a column, each ring of sums a depth, and the launch its `columns` if it needs any. */
bool allocate_tensor_memory(PassContext *cx, Op *launch);

/* The shared memory that keeps an SM from taking more of the launch's blocks than its tensor memory serves. One more
 * would wait for its columns, while the others might be waiting for it. */
int bytes_that_ration_tmem(const Target *target, const Op *launch);

#endif
