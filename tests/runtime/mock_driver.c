/* See mock_driver.h. Handles are small numbers, but a function's is its name. */
#include "tests/runtime/mock_driver.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define DRIVER(field, symbol, ...) CuResult symbol(__VA_ARGS__);
#include "runtime/cuda/cuda_driver.def"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char lines[1 << 16], taken[sizeof lines];
static const char *failing;
static int successes_left;
static _Thread_local CuContext current;
static CuAddress next_address;
static CuStream capturing;
static uint64_t captures;
static struct {
    void (*destroy)(void *);
    void *pointer;
} objects[16];
static int object_count;
static _Atomic int encoded;
static uint64_t map_word;
MockGpu mock_gpu = MOCK_H100;

uint64_t mock_map_word(void)
{
    return map_word;
}

const char *mock_log(void)
{
    memcpy(taken, lines, sizeof taken);
    lines[0] = '\0';
    next_address = 0;
    return taken;
}

int mock_maps_encoded(void)
{
    return encoded;
}

void mock_fail(const char *symbol, int skip)
{
    failing = symbol;
    successes_left = skip;
}

void mock_enter(int context)
{
    current = driver_pointer((uint64_t)context);
}

static __attribute__((format(printf, 1, 2))) void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&lock);
    vsnprintf(lines + strlen(lines), sizeof lines - strlen(lines), format, arguments);
    pthread_mutex_unlock(&lock);
    va_end(arguments);
}

static CuResult outcome(const char *symbol)
{
    return failing && strcmp(failing, symbol) == 0 && successes_left-- <= 0;
}

static int number(const void *handle)
{
    return (int)(uintptr_t)handle;
}

static void note_words(CuAddress to, const uint64_t *words, size_t bytes, CuStream stream)
{
    note("upload 0x%llx on %d:", to, number(stream));
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        note(" %llx", (unsigned long long)words[i]);
    note("\n");
}

/* An entry point whose whole effect is one expression. */
#define ENTRY(symbol, effect, ...)                                                                                     \
    CuResult symbol(__VA_ARGS__)                                                                                       \
    {                                                                                                                  \
        if (outcome(#symbol))                                                                                          \
            return 1;                                                                                                  \
        (void)(effect);                                                                                                \
        return 0;                                                                                                      \
    }

ENTRY(cuInit, 0, unsigned flags)
ENTRY(cuGetErrorName, *name = "MOCK_ERROR", CuResult result, const char **name)
ENTRY(cuGetErrorString, *text = "planted fault", CuResult result, const char **text)
ENTRY(cuDeviceGet, *device = ordinal, CuDevice *device, int ordinal)
ENTRY(cuDeviceGetName, snprintf(name, (size_t)capacity, "mock GPU"), char *name, int capacity, CuDevice device)
ENTRY(cuDevicePrimaryCtxRetain, (note("retain\n"), *context = driver_pointer(1 + (uint64_t)device)), CuContext *context,
      CuDevice device)
ENTRY(cuDevicePrimaryCtxRelease_v2, note("release\n"), CuDevice device)
ENTRY(cuCtxGetCurrent, *context = current, CuContext *context)
ENTRY(cuCtxSetCurrent, current = context, CuContext context)
ENTRY(cuCtxGetDevice, *device = number(current) - 1, CuDevice *device)
ENTRY(cuCtxGetId, *id = (unsigned)number(context), CuContext context, unsigned long long *id)
ENTRY(cuCtxSynchronize, 0, void)
ENTRY(cuStreamSynchronize, note("wait for %d\n", number(stream)), CuStream stream)
ENTRY(cuModuleUnload, note("unload in %d\n", number(current)), CuModule module)
ENTRY(cuModuleGetFunction, *function = (CuFunction)name, CuFunction *function, CuModule module, const char *name)
ENTRY(cuFuncSetAttribute, note("attribute %d = %d\n", attribute, value), CuFunction function,
      CuFunctionAttribute attribute, int value)
ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, (note("occupancy\n"), *blocks = threads < 1024 ? 2 : 0), int *blocks,
      CuFunction function, int threads, size_t shared_bytes)
ENTRY(cuOccupancyMaxActiveClusters, (note("occupancy\n"), *clusters = 3), int *clusters, CuFunction function,
      const CuLaunchConfig *config)
ENTRY(cuMemAlloc_v2, (*address = next_address + 0x1000, next_address += (bytes + 0xfff) & ~0xfffULL),
      CuAddress *address, size_t bytes)
ENTRY(cuMemFree_v2, note("free 0x%llx\n", address), CuAddress address)
ENTRY(cuMemAllocAsync, note("alloc 0x%llx %zu on %d\n", *address = next_address += 0x1000, bytes, number(stream)),
      CuAddress *address, size_t bytes, CuStream stream)
ENTRY(cuMemFreeAsync, note("free 0x%llx on %d\n", address, number(stream)), CuAddress address, CuStream stream)
ENTRY(cuMemcpyHtoD_v2, note("upload %zu\n", bytes), CuAddress to, const void *from, size_t bytes)
ENTRY(cuMemcpyHtoDAsync_v2, note_words(to, from, bytes, stream), CuAddress to, const void *from, size_t bytes,
      CuStream stream)
ENTRY(cuMemcpyDtoH_v2, note("download %zu\n", bytes), void *to, CuAddress from, size_t bytes)
ENTRY(cuMemsetD8Async, note("fill8 0x%llx %x %zu\n", address, value, count), CuAddress address, unsigned char value,
      size_t count, CuStream stream)
ENTRY(cuMemsetD16Async, note("fill16 0x%llx %x %zu\n", address, value, count), CuAddress address, unsigned short value,
      size_t count, CuStream stream)
ENTRY(cuMemsetD32Async, note("fill32 0x%llx %x %zu\n", address, value, count), CuAddress address, unsigned value,
      size_t count, CuStream stream)
ENTRY(cuMemsetD2D32Async, note("fill32 0x%llx %x %zux%zu by %zu\n", address, value, height, width, pitch),
      CuAddress address, size_t pitch, unsigned value, size_t width, size_t height, CuStream stream)
ENTRY(cuPointerGetAttribute, *(int *)value = 0, void *value, CuPointerAttribute attribute, CuAddress address)
ENTRY(cuEventCreate, *event = driver_pointer(1), CuEvent *event, unsigned flags)
ENTRY(cuEventDestroy_v2, note("destroy event\n"), CuEvent event)
ENTRY(cuEventRecord, note("record\n"), CuEvent event, CuStream stream)
ENTRY(cuEventSynchronize, 0, CuEvent event)
ENTRY(cuEventElapsedTime, *milliseconds = 3, float *milliseconds, CuEvent start, CuEvent end)
ENTRY(cuStreamCreate, *stream = driver_pointer(9), CuStream *stream, unsigned flags)
ENTRY(cuStreamDestroy_v2, note("destroy stream\n"), CuStream stream)
ENTRY(cuStreamBeginCapture_v2, (note("capture %d\n", number(stream)), capturing = stream, captures++), CuStream stream,
      CuCaptureMode mode)
ENTRY(cuStreamEndCapture, (note("end capture\n"), capturing = NULL, *graph = driver_pointer(1)), CuStream stream,
      CuGraph *graph)
ENTRY(cuGraphInstantiateWithFlags, *exec = driver_pointer(1), CuGraphExec *exec, CuGraph graph,
      unsigned long long flags)
ENTRY(cuGraphDestroy, note("destroy graph\n"), CuGraph graph)
ENTRY(cuGraphExecDestroy, note("destroy replay\n"), CuGraphExec exec)
ENTRY(cuGraphLaunch, note("replay on %d\n", number(stream)), CuGraphExec exec, CuStream stream)
ENTRY(cuGraphRetainUserObject, note("graph owns it\n"), CuGraph graph, CuUserObject object, unsigned count,
      unsigned flags)
ENTRY(cuUserObjectCreate, (objects[object_count].destroy = destroy, objects[object_count++].pointer = pointer),
      CuUserObject *object, void *pointer, void (*destroy)(void *), unsigned count, unsigned flags)
ENTRY(cuUserObjectRelease, 0, CuUserObject object, unsigned count)
ENTRY(cuStreamGetId, *id = (unsigned)number(stream), CuStream stream, unsigned long long *id)
ENTRY(cuStreamGetCaptureInfo_v3, (*status = capturing && stream == capturing, *id = captures), CuStream stream,
      CuCaptureStatus *status, uint64_t *id, CuGraph *graph, const CuGraphNode **last, const CuGraphEdge **edges,
      size_t *count)
ENTRY(cuThreadExchangeStreamCaptureMode, (note("mode %d\n", *mode), *mode ^= 2), CuCaptureMode *mode)

void mock_capture(int stream)
{
    capturing = driver_pointer((uint64_t)stream);
    captures++;
}

void mock_destroy_graphs(void)
{
    while (object_count--)
        objects[object_count].destroy(objects[object_count].pointer);
    object_count = 0;
}

CuResult cuDeviceGetAttribute(int *value, CuDeviceAttribute attribute, CuDevice device)
{
    switch (attribute) {
    case DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = MOCK_SMS; break;
    case DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
    case DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = 0; break;
    case DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = MOCK_CACHE_BYTES; break;
    case DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = mock_gpu.capability / 10; break;
    case DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = mock_gpu.capability % 10; break;
    case DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = mock_gpu.shared_bytes; break;
    case DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: *value = mock_gpu.has_pools; break;
    }
    return outcome(__func__);
}

CuResult cuModuleLoadDataEx(CuModule *module, const void *image, unsigned count, CuJitOption *options, void **values)
{
    if (outcome(__func__)) {
        if (count == 2 && options[0] == JIT_ERROR_LOG_BUFFER && options[1] == JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            snprintf(values[0], (size_t)number(values[1]), "line 7: unknown instruction");
        return 1;
    }
    note("load in %d\n", number(current));
    *module = driver_pointer(1);
    return 0;
}

/* The map holds its own description, from its third word on. */
CuResult cuTensorMapEncodeTiled(CuTensorMap *map, CuMapType type, uint32_t rank, void *address, const uint64_t *extents,
                                const uint64_t *strides, const uint32_t *box, const uint32_t *steps,
                                CuMapInterleave interleave, CuMapSwizzle swizzle, CuMapPromotion promotion,
                                CuMapFill fill)
{
    encoded++;
    map->opaque[1] = UINT64_MAX;
    FILE *text = fmemopen(&map->opaque[2], sizeof *map - 2 * sizeof *map->opaque, "w");
    fprintf(text, "0x%x type %d swizzle %d", (unsigned)number(address), type, swizzle);
    for (uint32_t i = 0; i < rank; i++)
        fprintf(text, ", %u of %" PRIu64 " by %" PRIu64, box[i], extents[i], i ? strides[i - 1] : 1);
    fclose(text);
    return outcome(__func__);
}

CuResult cuLaunchKernelEx(const CuLaunchConfig *config, CuFunction function, void **arguments, void **extra)
{
    const char *name = (const char *)function;
    if (outcome(__func__))
        return 1;
    note("%s %ux%u on %d", name, config->grid[0], config->block[0], number(config->stream));
    if (config->grid[1] != 1)
        note(" in %u rows", config->grid[1]);
    if (config->shared_bytes)
        note(" shared %u", config->shared_bytes);
    for (unsigned i = 0; i < config->attribute_count; i++)
        note(" %s %u", config->attributes[i].id == LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION ? "cluster" : "dependent",
             config->attributes[i].value.cluster[0]);
    for (int i = 0; name[i] == 'w' || name[i] == 'm'; i++) {
        const uint64_t *words = arguments[i];
        if (name[i] == 'm') {
            map_word = words[1];
            note(" (%s)", (const char *)&words[2]);
        } else {
            note(" %" PRIx64, words[0]);
        }
    }
    note("\n");
    return 0;
}
