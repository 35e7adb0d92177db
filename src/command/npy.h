/* NumPy's .npy files: every version, either byte order and either axis order. */
#ifndef TILEC_SRC_COMMAND_NPY_H
#define TILEC_SRC_COMMAND_NPY_H

#include "ir/type.h"

typedef struct Npy {
    Elem elem;
    int rank;
    int64_t shape[MAX_RANK];
    int64_t count;
    bool fortran_order, big_endian;
    const unsigned char *data; /* within the parsed bytes, and not aligned */
} Npy;

/* Parses a whole file, which may hold anything. Returns null, or what is wrong with it. */
const char *npy_parse(Arena *arena, const void *bytes, size_t length, Npy *npy);

/* Writes the elements to `to` as `elem`, in the file's order. A float rounds to any float type, and otherwise no value
 * may change. Returns null, or says which one would. */
const char *npy_convert(Arena *arena, const Npy *npy, Elem elem, void *to);

/* The type in which a file holds `elem`. */
Elem npy_saved_elem(Elem elem);

/* Appends all that comes before the elements of a row-major file. */
void npy_write_header(Text *out, Elem elem, int rank, const int64_t *shape);

#endif
