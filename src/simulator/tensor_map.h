/* The simulator's own encoding of the 128 bytes of a tiled tensor map. */
#ifndef SIM_TENSOR_MAP_H
#define SIM_TENSOR_MAP_H

#include "formats.h"
#include "simulated_device.h"

enum { MAX_RANK = 5, MAP_BYTES = 128, MAP_ALIGNMENT = 64, MAP_TAG = 0x70616d74 };

typedef struct TensorMap {
    uint32_t tag;
    uint8_t type, rank, fills_nan;
    uint8_t swizzle; /* its width in bytes; 16 for none */
    uint64_t unused; /* launchers clear a bit of this word, to work around a fault of some drivers */
    uint64_t base;
    uint64_t extents[MAX_RANK], strides[MAX_RANK]; /* strides in bytes */
    uint16_t box[MAX_RANK];
    uint8_t steps[MAX_RANK];
    bool rounds, flushes; /* loads, to tf32; reductions, subnormals */
} TensorMap;

_Static_assert(sizeof(TensorMap) <= MAP_BYTES, "a tensor map has 128 bytes");

/* The arguments of cuTensorMapEncodeTiled. */
typedef struct MapRequest {
    unsigned type, rank;
    uint64_t base;
    const uint64_t *extents, *strides;
    const uint32_t *box, *steps;
    unsigned interleave, swizzle, promotion, fill;
} MapRequest;

Result tensor_map_encode(void *bytes, const MapRequest *request);

#endif
