/* The part of DLPack 1.x that a consumer needs, in this project's spelling. Only the layouts are fixed. */
#ifndef TILEC_PYTHON_DLPACK_H
#define TILEC_PYTHON_DLPACK_H

#include "src/python/conversions.h"

enum { DLPACK_MAJOR = 1, DLPACK_CUDA = 2 };

typedef struct DlTensor {
    void *data;
    int32_t device_kind, device;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides; /* null strides are row-major */
    uint64_t byte_offset;
} DlTensor;

/* The C exchange API: a framework's functions that cost no Python call. One that fails returns -1 and has raised. */
typedef struct DlExchange {
    uint32_t major, minor;
    const struct DlExchange *older;
    void *allocate, *export_owned, *import_owned;
    int (*view)(PyObject *object, DlTensor *tensor); /* valid until Python next runs; may be null */
    int (*current_stream)(int32_t device_kind, int32_t device, void **stream);
} DlExchange;

/* False if tilec has no such type or rank. */
bool dlpack_convert(const DlTensor *from, TilecTensor *to);

/* The API of the object's class, with a `view`, or null. `attribute` is "__dlpack_c_exchange_api__". Never raises. */
const DlExchange *dlpack_exchange(PyObject *object, PyObject *attribute);

FUNCTION(read_dlpack);

#endif
