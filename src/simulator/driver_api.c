/* Entry points for the device, its context, memory, streams and events. */
#include "driver_api.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* The API has no handle to hang these on. */
static Device the_device;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local void *current_context;

Result driver_enter(Device **device)
{
    if (!current_context)
        return ERROR_INVALID_CONTEXT;
    pthread_mutex_lock(&lock);
    *device = &the_device;
    return SUCCESS;
}

Result driver_leave(Result result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

/* Each call reads the settings afresh. */
EXPORT cuInit(unsigned flags)
{
    pthread_mutex_lock(&lock);
    return driver_leave(flags ? ERROR_INVALID_VALUE : device_configure(&the_device));
}

static Result describe(Result result, const char **text, bool as_name)
{
#define ROW(result, words)                                                                                             \
    {                                                                                                                  \
        result, "CUDA_" #result, words                                                                                 \
    }
    static const struct {
        Result result;
        const char *name, *words;
    } results[] = {
        ROW(SUCCESS, "no error"),
        ROW(ERROR_INVALID_VALUE, "invalid argument"),
        ROW(ERROR_OUT_OF_MEMORY, "out of memory"),
        ROW(ERROR_NOT_INITIALIZED, "the simulator is not initialised"),
        ROW(ERROR_INVALID_DEVICE, "the simulator has one device"),
        ROW(ERROR_INVALID_CONTEXT, "no context is current"),
        ROW(ERROR_INVALID_PTX, "the simulator cannot read the PTX"),
        ROW(ERROR_INVALID_HANDLE, "invalid handle"),
        ROW(ERROR_NOT_FOUND, "no such kernel"),
        ROW(ERROR_ILLEGAL_ADDRESS, "illegal memory access"),
        ROW(ERROR_LAUNCH_TIMEOUT, "the kernel does not end"),
        ROW(ERROR_ASSERT, "an assertion failed"),
        ROW(ERROR_ILLEGAL_INSTRUCTION, "illegal instruction"),
        ROW(ERROR_MISALIGNED_ADDRESS, "misaligned address"),
        ROW(ERROR_LAUNCH_FAILED, "the simulator found a fault"),
        ROW(ERROR_NOT_SUPPORTED, "not simulated"),
        ROW(ERROR_INVALID_CLUSTER_SIZE, "invalid cluster size"),
    };
    for (int i = 0; i < COUNT_OF(results); i++) {
        if (results[i].result == result) {
            *text = as_name ? results[i].name : results[i].words;
            return SUCCESS;
        }
    }
    *text = NULL;
    return ERROR_INVALID_VALUE;
}

EXPORT cuGetErrorName(Result result, const char **name)
{
    return describe(result, name, true);
}

EXPORT cuGetErrorString(Result result, const char **words)
{
    return describe(result, words, false);
}

static Result check_device(int ordinal)
{
    pthread_mutex_lock(&lock);
    return driver_leave(!the_device.settings.sm_count ? ERROR_NOT_INITIALIZED
                        : ordinal                     ? ERROR_INVALID_DEVICE
                                                      : SUCCESS);
}

EXPORT cuDeviceGetCount(int *count)
{
    *count = 1;
    return check_device(0);
}

EXPORT cuDeviceGet(int *device, int ordinal)
{
    *device = 0;
    return check_device(ordinal);
}

EXPORT cuDeviceGetName(char *name, int capacity, int device)
{
    snprintf(name, (size_t)MAX(capacity, 0), "tilec simulator");
    return check_device(device);
}

EXPORT cuDeviceGetAttribute(int *value, int attribute, int device)
{
    enum {
        SM_COUNT = 16,
        MEMORY_CLOCK = 36,
        BUS_WIDTH = 37,
        MAJOR = 75,
        MINOR = 76,
        SHARED_PER_SM = 81,
        SHARED_PER_BLOCK = 97,
        MEMORY_POOLS = 115
    };
    Result result = check_device(device);
    pthread_mutex_lock(&lock);
    switch (attribute) {
    case SM_COUNT: *value = the_device.settings.sm_count; break;
    case MAJOR: *value = the_device.settings.capability / 10; break;
    case MINOR: *value = the_device.settings.capability % 10; break;
    case SHARED_PER_SM: *value = device_shared_per_sm(&the_device); break;
    case SHARED_PER_BLOCK: *value = device_shared_per_sm(&the_device) - RESERVED_SHARED; break;
    case MEMORY_POOLS: *value = 1; break;
    case MEMORY_CLOCK:
    case BUS_WIDTH: *value = 0; break;
    default: result = refuse(ERROR_NOT_SUPPORTED, "device attribute %d is not simulated", attribute);
    }
    return driver_leave(result);
}

EXPORT cuDevicePrimaryCtxRetain(void **context, int device)
{
    *context = &the_device;
    return check_device(device);
}

EXPORT cuDevicePrimaryCtxRelease_v2(int device)
{
    return check_device(device);
}

EXPORT cuCtxGetCurrent(void **context)
{
    *context = current_context;
    return check_device(0);
}

EXPORT cuCtxSetCurrent(void *context)
{
    if (context && context != &the_device)
        return ERROR_INVALID_CONTEXT;
    current_context = context;
    return SUCCESS;
}

EXPORT cuCtxGetId(void *context, unsigned long long *id)
{
    *id = 1;
    return (context ? context : current_context) == &the_device ? SUCCESS : ERROR_INVALID_CONTEXT;
}

EXPORT cuCtxSynchronize(void)
{
    return current_context ? SUCCESS : ERROR_INVALID_CONTEXT;
}

EXPORT cuCtxGetDevice(int *device)
{
    *device = 0;
    return cuCtxSynchronize();
}

EXPORT cuStreamSynchronize(void *stream)
{
    (void)stream;
    return cuCtxSynchronize();
}

EXPORT cuMemAlloc_v2(uint64_t *address, size_t bytes)
{
    if (!bytes)
        return ERROR_INVALID_VALUE;
    ENTER(device);
    const Allocation *allocation = device_allocate(device, bytes);
    *address = allocation ? allocation->address : 0;
    return driver_leave(allocation ? SUCCESS : ERROR_OUT_OF_MEMORY);
}

EXPORT cuMemFree_v2(uint64_t address)
{
    ENTER(device);
    if (!address || device_release(device, address))
        return driver_leave(SUCCESS);
    return driver_leave(refuse(ERROR_INVALID_VALUE, "0x%" PRIx64 " is freed, but is not an allocation", address));
}

EXPORT cuMemAllocAsync(uint64_t *address, size_t bytes, void *stream)
{
    (void)stream;
    *address = 0;
    return bytes ? cuMemAlloc_v2(address, bytes) : SUCCESS;
}

EXPORT cuMemFreeAsync(uint64_t address, void *stream)
{
    (void)stream;
    return cuMemFree_v2(address);
}

EXPORT cuPointerGetAttribute(void *value, int attribute, uint64_t address)
{
    enum { DEVICE_ORDINAL = 9 };
    if (attribute != DEVICE_ORDINAL)
        return refuse(ERROR_NOT_SUPPORTED, "pointer attribute %d is not simulated", attribute);
    *(int *)value = 0;
    pthread_mutex_lock(&lock);
    return driver_leave(device_bytes(&the_device, address, 1) ? SUCCESS : ERROR_INVALID_VALUE);
}

/* NULL after printing that the bytes are not all in one allocation. */
static uint8_t *host_view(const Device *device, uint64_t address, uint64_t size)
{
    uint8_t *bytes = device_bytes(device, address, size);
    if (!bytes)
        refuse(ERROR_INVALID_VALUE, "the host uses %" PRIu64 " bytes at 0x%" PRIx64 ", outside an allocation", size,
               address);
    return bytes;
}

EXPORT cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t size)
{
    ENTER(device);
    uint8_t *bytes = size ? host_view(device, to, size) : NULL;
    if (bytes)
        memcpy(bytes, from, size);
    return driver_leave(bytes || !size ? SUCCESS : ERROR_INVALID_VALUE);
}

EXPORT cuMemcpyDtoH_v2(void *to, uint64_t from, size_t size)
{
    ENTER(device);
    const uint8_t *bytes = size ? host_view(device, from, size) : NULL;
    if (bytes)
        memcpy(to, bytes, size);
    return driver_leave(bytes || !size ? SUCCESS : ERROR_INVALID_VALUE);
}

static Result fill(uint64_t address, size_t pitch, uint32_t value, size_t size, size_t width, size_t height)
{
    if (address % size || pitch % size || (height > 1 && pitch < width * size))
        return refuse(ERROR_INVALID_VALUE, "a memset of %zu-byte values has address 0x%" PRIx64 " and pitch %zu", size,
                      address, pitch);
    if (!width || !height)
        return SUCCESS;
    ENTER(device);
    uint8_t *bytes = host_view(device, address, (height - 1) * pitch + width * size);
    for (size_t row = 0; bytes && row < height; row++)
        for (size_t i = 0; i < width; i++)
            memcpy(bytes + row * pitch + i * size, &value, size);
    return driver_leave(bytes ? SUCCESS : ERROR_INVALID_VALUE);
}

EXPORT cuMemsetD8Async(uint64_t address, unsigned char value, size_t count, void *stream)
{
    (void)stream;
    return fill(address, 0, value, 1, count, 1);
}

EXPORT cuMemsetD16Async(uint64_t address, unsigned short value, size_t count, void *stream)
{
    (void)stream;
    return fill(address, 0, value, 2, count, 1);
}

EXPORT cuMemsetD32Async(uint64_t address, unsigned value, size_t count, void *stream)
{
    (void)stream;
    return fill(address, 0, value, 4, count, 1);
}

EXPORT cuMemsetD2D32Async(uint64_t address, size_t pitch, unsigned value, size_t width, size_t height, void *stream)
{
    (void)stream;
    return fill(address, pitch, value, 4, width, height);
}

/* An event is the host's time when it was recorded. */
EXPORT cuEventCreate(struct timespec **event, unsigned flags)
{
    (void)flags;
    *event = calloc(1, sizeof **event);
    return *event ? SUCCESS : ERROR_OUT_OF_MEMORY;
}

EXPORT cuEventDestroy_v2(struct timespec *event)
{
    Result result = event ? SUCCESS : ERROR_INVALID_HANDLE;
    free(event);
    return result;
}

EXPORT cuEventRecord(struct timespec *event, void *stream)
{
    (void)stream;
    return event && timespec_get(event, TIME_UTC) ? SUCCESS : ERROR_INVALID_HANDLE;
}

EXPORT cuEventSynchronize(const struct timespec *event)
{
    return event ? SUCCESS : ERROR_INVALID_HANDLE;
}

EXPORT cuEventElapsedTime(float *milliseconds, const struct timespec *start, const struct timespec *end)
{
    if (!start || !end || !start->tv_sec || !end->tv_sec)
        return ERROR_INVALID_HANDLE;
    *milliseconds = (float)(end->tv_sec - start->tv_sec) * 1e3F + (float)(end->tv_nsec - start->tv_nsec) / 1e6F;
    return SUCCESS;
}
