/* How the launcher must call what the back end made. */
#ifndef TILEC_BACKEND_PTX_ENTRY_H
#define TILEC_BACKEND_PTX_ENTRY_H

#include "ir/core/ir.h"

enum { MAX_MAP_RANK = 5, TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 64 };

/* What TMA does to f32 elements on their way. */
typedef enum { MAP_EXACT, MAP_ROUNDS_TO_TF32, MAP_FLUSHES_SUBNORMALS } MapRounding;

/* A tiled tensor map over a whole tensor, with zeros out of range. */
typedef struct TensorMap {
    int rank;
    int axis[MAX_MAP_RANK]; /* the tensor's axes, from the contiguous one out */
    int box[MAX_MAP_RANK];
    int step[MAX_MAP_RANK]; /* between the positions that the box takes */
    int swizzle;            /* in bytes, or 0 */
    MapRounding rounding;
    int remainder; /* 0, or the place at which the box has only the positions that whole boxes leave of the extent */
} TensorMap;

typedef enum {
    ARGUMENT_VALUE,   /* a scalar that the launcher computes: 8 bytes, encoded as in ir/core/scalar.h */
    ARGUMENT_ADDRESS, /* 8 bytes */
    ARGUMENT_STRIDE,  /* in elements: 8 bytes */
    ARGUMENT_STARTS,  /* of a list's items along a ragged axis: 8 bytes, as backend-ptx/memory/items.h says */
    ARGUMENT_MAP,     /* 128 bytes */
} ArgumentKind;

typedef struct EntryArgument {
    ArgumentKind kind;
    const Value *value; /* defined in the kernel's body: the scalar, or the result of a `tensor` or `scratch` */
    int axis;           /* of a stride, or of starts */
    TensorMap map;
} EntryArgument;

/* One `launch` operation. A resident one is right for any number of blocks from one cluster up. Any other needs all
 * the blocks that it wants; past 2^31 - 1 they come in rows, and a few spare ones do no harm. */
typedef struct Entry {
    const char *symbol;
    const Op *launch;
    VEC(EntryArgument) arguments;
} Entry;

/* One compilation of a kernel, for the facts on its `tensor` operations. */
typedef struct Variant {
    const Kernel *kernel;
    VEC(Entry) entries; /* in launch order */
} Variant;

#endif
