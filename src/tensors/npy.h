/* NumPy's .npy files: every version, either byte order and either axis order. */
#ifndef TILEC_SRC_TENSORS_NPY_H
#define TILEC_SRC_TENSORS_NPY_H

#include "src/tensors/stored.h"

/* Parses a whole file, which may hold anything, and points into it. Returns null, or what is wrong with it. */
const char *npy_parse(Arena *arena, const void *bytes, size_t length, StoredTensor *npy);

/* The type in which a file holds `elem`. */
Elem npy_saved_elem(Elem elem);

/* Appends all that comes before the elements of a row-major file. */
void npy_write_header(Text *out, Elem elem, int rank, const int64_t *shape);

#endif
