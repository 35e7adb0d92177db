/* The part of the CUDA Driver API (12.0 and later) that the runtime uses, declared here so that building needs no
 * toolkit. Nothing links with the driver: every call goes through a Driver, a table of entry points that is filled from
 * one library and never changes, so a simulator or a mock can take its place. cuda_driver.def lists them. A constant is
 * cuda.h's name without its `CU_` or `CUDA_`; a test compares the two headers. */
#ifndef TILEC_RUNTIME_CUDA_CUDA_DRIVER_H
#define TILEC_RUNTIME_CUDA_CUDA_DRIVER_H

#include "tilec/runtime.h"

typedef int CuDevice;
typedef unsigned long long CuAddress;
typedef struct CUctx_st *CuContext;
typedef struct CUmod_st *CuModule;
typedef struct CUfunc_st *CuFunction;
typedef struct CUstream_st *CuStream;
typedef struct CUevent_st *CuEvent;
typedef struct CUgraph_st *CuGraph;
typedef struct CUgraphExec_st *CuGraphExec;
typedef struct CUgraphNode_st *CuGraphNode;
typedef struct CUgraphEdgeData_st CuGraphEdge;
typedef struct CUuserObject_st *CuUserObject;

typedef unsigned CuResult; /* 0 for success */

typedef enum {
    DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE = 36,
    DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 37,
    DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
} CuDeviceAttribute;

typedef enum {
    FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,
} CuFunctionAttribute;

enum { STREAM_NON_BLOCKING = 1, USER_OBJECT_NO_DESTRUCTOR_SYNC = 1 };
typedef enum { STREAM_CAPTURE_MODE_THREAD_LOCAL = 1, STREAM_CAPTURE_MODE_RELAXED = 2 } CuCaptureMode;
typedef enum { STREAM_CAPTURE_STATUS_NONE = 0, STREAM_CAPTURE_STATUS_ACTIVE = 1 } CuCaptureStatus;
typedef enum { POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9 } CuPointerAttribute;
typedef enum { JIT_ERROR_LOG_BUFFER = 5, JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 } CuJitOption;

typedef enum {
    LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
    LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
} CuLaunchAttributeId;

/* NOLINTNEXTLINE(bugprone-tagged-union-member-count): `bytes` only gives the size */
typedef struct CuLaunchAttribute {
    CuLaunchAttributeId id;
    union {
        _Alignas(8) char bytes[64];
        unsigned cluster[3];
        int allowed;
    } value;
} CuLaunchAttribute;

typedef struct CuLaunchConfig {
    unsigned grid[3], block[3];
    unsigned shared_bytes;
    CuStream stream;
    CuLaunchAttribute *attributes;
    unsigned attribute_count;
} CuLaunchConfig;

typedef struct CuTensorMap {
    _Alignas(128) uint64_t opaque[16];
} CuTensorMap;

typedef enum {
    TENSOR_MAP_DATA_TYPE_UINT8 = 0,
    TENSOR_MAP_DATA_TYPE_UINT16 = 1,
    TENSOR_MAP_DATA_TYPE_UINT32 = 2,
    TENSOR_MAP_DATA_TYPE_INT32 = 3,
    TENSOR_MAP_DATA_TYPE_UINT64 = 4,
    TENSOR_MAP_DATA_TYPE_INT64 = 5,
    TENSOR_MAP_DATA_TYPE_FLOAT16 = 6,
    TENSOR_MAP_DATA_TYPE_FLOAT32 = 7,
    TENSOR_MAP_DATA_TYPE_FLOAT64 = 8,
    TENSOR_MAP_DATA_TYPE_BFLOAT16 = 9,
    TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ = 10,
    TENSOR_MAP_DATA_TYPE_TFLOAT32 = 11,
} CuMapType;

typedef enum {
    TENSOR_MAP_SWIZZLE_NONE = 0,
    TENSOR_MAP_SWIZZLE_32B = 1,
    TENSOR_MAP_SWIZZLE_64B = 2,
    TENSOR_MAP_SWIZZLE_128B = 3,
} CuMapSwizzle;

typedef enum { TENSOR_MAP_INTERLEAVE_NONE = 0 } CuMapInterleave;
typedef enum { TENSOR_MAP_L2_PROMOTION_L2_128B = 2 } CuMapPromotion;
typedef enum { TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0 } CuMapFill;

typedef struct Driver {
#define DRIVER(field, symbol, ...) CuResult (*field)(__VA_ARGS__);
#include "runtime/cuda/cuda_driver.def"
    int version; /* 12080 for CUDA 12.8; 0 if it does not tell */
} Driver;

/* Opens and initialises libcuda.so.1, or the library that TILEC_CUDA_DRIVER names. It stays open for good.
 * `graph_launch` is null unless it has every GRAPHS entry point, as those from CUDA 12.3 on do. */
bool driver_open(Driver *driver, TilecError *error);

/* The same for the library at this path. */
bool driver_open_library(Driver *driver, const char *path, TilecError *error);

/* `capability` is 90 for an H100. */
CuResult driver_describe(const Driver *driver, CuDevice device, int *capability, int *sm_count);

/* The driver takes some numbers as pointers. */
static inline void *driver_pointer(uint64_t number)
{
    return (void *)(uintptr_t)number; /* NOLINT(performance-no-int-to-ptr) */
}

/* Always false. The message is the formatted text, followed by the driver's name and words for `result`. */
bool driver_fail(const Driver *driver, CuResult result, TilecError *error, const char *format, ...)
    __attribute__((format(printf, 4, 5), cold));

#endif
