/* A tensor as a file holds it. */
#ifndef TILEC_SRC_TENSORS_STORED_H
#define TILEC_SRC_TENSORS_STORED_H

#include "ir/core/type.h"

typedef struct StoredTensor {
    Elem elem;
    int rank;
    int64_t shape[MAX_RANK];
    int64_t count;
    bool fortran_order, big_endian;
    const unsigned char *data; /* not aligned; e2m1 comes two to a byte */
} StoredTensor;

/* Sets the count from the shape. Returns null, or why the elements are not `data_bytes` long. */
const char *stored_count(Arena *arena, StoredTensor *tensor, uint64_t data_bytes);

/* Writes the elements to `to` as `elem`, in the file's order. A float rounds to any float type, and otherwise no value
 * may change. Returns null, or says which one would. As e2m1x2, the last extent must be even. */
const char *stored_convert(Arena *arena, const StoredTensor *tensor, Elem elem, void *to);

uint64_t read_unsigned(const unsigned char *bytes, int count, bool big_endian);

#endif
