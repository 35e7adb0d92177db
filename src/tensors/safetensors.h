/* .safetensors files. One may hold a whole model, so only its header and the wanted tensor are read. */
#ifndef TILEC_SRC_TENSORS_SAFETENSORS_H
#define TILEC_SRC_TENSORS_SAFETENSORS_H

#include "src/tensors/stored.h"

/* The tensor that is wanted, and what was found of it. Each function returns null, or what is wrong. */
typedef struct Lookup {
    const char *name;
    bool or_only; /* a file of one tensor may call it anything */
    StoredTensor tensor;
    uint64_t offset; /* of its elements, from the header's end */
} Lookup;

/* Looks in a header's JSON, which may be anything, and which `data_bytes` follow in the file. Sets no `data`. */
const char *safetensors_find(Arena *arena, const char *json, size_t length, uint64_t data_bytes, Lookup *lookup);

/* Reads up to `limit` bytes of elements too. Once `data` is set, it is for the caller to free. */
const char *safetensors_read(Arena *arena, const char *path, size_t limit, Lookup *lookup);

#endif
