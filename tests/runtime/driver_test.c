/* The runtime's own declarations of the driver agree with cuda.h. */
#include "runtime/cuda/cuda_driver.h"
#include "tests/runtime/support.h"

#if __has_include(<cuda.h>)
#include <cuda.h>

#define SAME_CONSTANT(name) assert_int_equal(name, CU_##name)
#define SAME_SIZE(ours, theirs) assert_int_equal(sizeof(ours), sizeof(theirs))
#define SAME_FIELD(ours, field, theirs, their_field)                                                                   \
    assert_int_equal(offsetof(ours, field), offsetof(theirs, their_field))

static void constants_agree(void **state)
{
    (void)state;
    SAME_CONSTANT(DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    SAME_CONSTANT(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    SAME_CONSTANT(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    SAME_CONSTANT(DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    SAME_CONSTANT(DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    SAME_CONSTANT(DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
    SAME_CONSTANT(STREAM_NON_BLOCKING);
    SAME_CONSTANT(STREAM_CAPTURE_MODE_THREAD_LOCAL);
    SAME_CONSTANT(USER_OBJECT_NO_DESTRUCTOR_SYNC);
    SAME_CONSTANT(STREAM_CAPTURE_MODE_RELAXED);
    SAME_CONSTANT(STREAM_CAPTURE_STATUS_NONE);
    SAME_CONSTANT(STREAM_CAPTURE_STATUS_ACTIVE);
    SAME_CONSTANT(FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    SAME_CONSTANT(FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
    SAME_CONSTANT(POINTER_ATTRIBUTE_DEVICE_ORDINAL);
    SAME_CONSTANT(JIT_ERROR_LOG_BUFFER);
    SAME_CONSTANT(JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    SAME_CONSTANT(LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    SAME_CONSTANT(LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_UINT8);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_UINT16);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_UINT32);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_INT32);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_UINT64);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_INT64);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_FLOAT16);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_FLOAT32);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_FLOAT64);
    SAME_CONSTANT(TENSOR_MAP_DATA_TYPE_BFLOAT16);
    SAME_CONSTANT(TENSOR_MAP_SWIZZLE_NONE);
    SAME_CONSTANT(TENSOR_MAP_SWIZZLE_32B);
    SAME_CONSTANT(TENSOR_MAP_SWIZZLE_64B);
    SAME_CONSTANT(TENSOR_MAP_SWIZZLE_128B);
    SAME_CONSTANT(TENSOR_MAP_INTERLEAVE_NONE);
    SAME_CONSTANT(TENSOR_MAP_L2_PROMOTION_L2_128B);
    SAME_CONSTANT(TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static void layouts_agree(void **state)
{
    (void)state;
    SAME_SIZE(CuResult, CUresult);
    SAME_SIZE(CuTensorMap, CUtensorMap);
    assert_true(_Alignof(CuTensorMap) >= _Alignof(CUtensorMap));
    SAME_SIZE(CuLaunchAttribute, CUlaunchAttribute);
    SAME_FIELD(CuLaunchAttribute, value.cluster[2], CUlaunchAttribute, value.clusterDim.z);
    SAME_FIELD(CuLaunchAttribute, value.allowed, CUlaunchAttribute, value.programmaticStreamSerializationAllowed);
    SAME_SIZE(CuLaunchConfig, CUlaunchConfig);
    SAME_FIELD(CuLaunchConfig, grid, CUlaunchConfig, gridDimX);
    SAME_FIELD(CuLaunchConfig, block, CUlaunchConfig, blockDimX);
    SAME_FIELD(CuLaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
    SAME_FIELD(CuLaunchConfig, stream, CUlaunchConfig, hStream);
    SAME_FIELD(CuLaunchConfig, attributes, CUlaunchConfig, attrs);
    SAME_FIELD(CuLaunchConfig, attribute_count, CUlaunchConfig, numAttrs);
}

/* With our enumerations and structures replaced by cuda.h's, each prototype is exactly theirs. */
static void prototypes_agree(void **state)
{
    (void)state;
    typedef CUdevice_attribute CuDeviceAttribute;
    typedef CUfunction_attribute CuFunctionAttribute;
    typedef CUpointer_attribute CuPointerAttribute;
    typedef CUstreamCaptureMode CuCaptureMode;
    typedef CUstreamCaptureStatus CuCaptureStatus;
    typedef CUjit_option CuJitOption;
    typedef CUlaunchConfig CuLaunchConfig;
    typedef CUtensorMap CuTensorMap;
    typedef CUtensorMapDataType CuMapType;
    typedef CUtensorMapInterleave CuMapInterleave;
    typedef CUtensorMapSwizzle CuMapSwizzle;
    typedef CUtensorMapL2promotion CuMapPromotion;
    typedef CUtensorMapFloatOOBfill CuMapFill;
#define DRIVER(field, symbol, ...) assert_true(__builtin_types_compatible_p(__typeof__(symbol), CUresult(__VA_ARGS__)));
#include "runtime/cuda/cuda_driver.def"
}

static const struct CMUnitTest tests[] = {cmocka_unit_test(constants_agree), cmocka_unit_test(layouts_agree),
                                          cmocka_unit_test(prototypes_agree)};
#else
static void needs_cuda_h(void **state)
{
    (void)state;
    skip();
}

static const struct CMUnitTest tests[] = {cmocka_unit_test(needs_cuda_h)};
#endif

int main(void)
{
    return cmocka_run_group_tests(tests, NULL, NULL);
}
