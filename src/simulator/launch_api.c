/* Entry points for modules, occupancy, tensor maps and launches, with the checks that the real driver makes. */
#include "driver_api.h"
#include "machine.h"
#include "tensor_map.h"

#include <stdlib.h>

enum { PORTABLE_CLUSTER = 8, LARGEST_CLUSTER = 16, MAX_RESIDENT_BLOCKS = 16 };
enum { ATTRIBUTE_CLUSTER = 4, ATTRIBUTE_PROGRAMMATIC = 6 };

/* CUlaunchAttribute and CUlaunchConfig. */
typedef struct LaunchAttribute {
    int id;
    _Alignas(8) unsigned value[16];
} LaunchAttribute;

typedef struct LaunchConfig {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    const LaunchAttribute *attributes;
    unsigned attribute_count;
} LaunchConfig;

EXPORT cuModuleLoadData(Module **module, const char *ptx)
{
    ENTER(device);
    *module = module_load(device, ptx);
    return driver_leave(*module ? SUCCESS : ERROR_INVALID_PTX);
}

/* Errors go to standard error like all others, and not to the caller's log. */
EXPORT cuModuleLoadDataEx(Module **module, const char *ptx, unsigned count, const int *options, void **values)
{
    (void)count, (void)options, (void)values;
    return cuModuleLoadData(module, ptx);
}

EXPORT cuModuleUnload(Module *module)
{
    if (!module)
        return ERROR_INVALID_HANDLE;
    ENTER(device);
    module_unload(device, module);
    return driver_leave(SUCCESS);
}

EXPORT cuModuleGetFunction(Function **kernel, const Module *module, const char *name)
{
    FOR_EACH (function, module->functions) {
        *kernel = *function;
        if ((*kernel)->is_kernel && (*kernel)->defined && strcmp((*kernel)->name, name) == 0)
            return SUCCESS;
    }
    *kernel = NULL;
    return ERROR_NOT_FOUND;
}

EXPORT cuFuncSetAttribute(Function *kernel, int attribute, int value)
{
    enum { MAX_DYNAMIC_SHARED = 8, SHARED_CARVEOUT = 9, LARGE_CLUSTERS = 14 };
    ENTER(device);
    int room = device_shared_per_sm(device) - RESERVED_SHARED - (int)kernel->shared_bytes;
    Result result = SUCCESS;
    if (attribute == MAX_DYNAMIC_SHARED && (value < 0 || value > room))
        result = refuse(ERROR_INVALID_VALUE, "%s asks for %d bytes of dynamic shared memory, but there are %d",
                        kernel->name, value, room);
    else if (attribute == MAX_DYNAMIC_SHARED)
        kernel->dynamic_shared_limit = value;
    else if (attribute == LARGE_CLUSTERS)
        kernel->large_clusters = value;
    else if (attribute != SHARED_CARVEOUT)
        result = refuse(ERROR_NOT_SUPPORTED, "function attribute %d is not simulated", attribute);
    return driver_leave(result);
}

static uint64_t shared_limit(const Function *kernel)
{
    return kernel->dynamic_shared_limit ? (uint64_t)kernel->dynamic_shared_limit
                                        : DEFAULT_SHARED_LIMIT - MIN(kernel->shared_bytes, DEFAULT_SHARED_LIMIT);
}

/* Registers are not allocated here, so a kernel is taken to use all that its directives allow. */
static int blocks_per_sm(const Device *device, const Function *kernel, uint64_t threads, uint64_t shared_bytes)
{
    if (!threads || threads > MAX_THREADS || shared_bytes > shared_limit(kernel))
        return 0;
    int rounded = (int)round_up(threads, WARP_SIZE);
    int by_registers = SM_REGISTERS / rounded / MAX(kernel_registers(kernel, (unsigned)threads), 8);
    int by_shared = device_shared_per_sm(device) / (int)(RESERVED_SHARED + kernel->shared_bytes + shared_bytes);
    return MIN(MIN(by_registers, by_shared), MIN(device_threads_per_sm(device) / rounded, MAX_RESIDENT_BLOCKS));
}

EXPORT cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const Function *kernel, int threads,
                                                   size_t shared_bytes)
{
    ENTER(device);
    *blocks = blocks_per_sm(device, kernel, (uint64_t)threads, shared_bytes);
    return driver_leave(SUCCESS);
}

static Result read_attributes(Launch *launch, const LaunchConfig *config)
{
    const Function *kernel = launch->kernel;
    for (int axis = 0; axis < 3; axis++)
        launch->cluster[axis] = MAX(kernel->cluster[axis], 1);
    for (unsigned i = 0; i < config->attribute_count; i++) {
        const LaunchAttribute *attribute = &config->attributes[i];
        if (attribute->id == ATTRIBUTE_CLUSTER)
            memcpy(launch->cluster, attribute->value, sizeof launch->cluster);
        else if (attribute->id == ATTRIBUTE_PROGRAMMATIC)
            launch->starts_early = attribute->value[0];
        else if (attribute->id)
            return refuse(ERROR_NOT_SUPPORTED, "launch attribute %d is not simulated", attribute->id);
    }
    uint64_t size = volume(launch->cluster), limit = kernel->large_clusters ? LARGEST_CLUSTER : PORTABLE_CLUSTER;
    if (launch->device->settings.capability < 90)
        limit = 1;
    if (kernel->cluster[0] && memcmp(kernel->cluster, launch->cluster, sizeof launch->cluster) != 0)
        return refuse(ERROR_INVALID_CLUSTER_SIZE, "%s is launched with other clusters than it requires", kernel->name);
    if (!size || size > limit)
        return refuse(ERROR_INVALID_CLUSTER_SIZE, "%s has clusters of %d blocks, outside 1..%d", kernel->name,
                      (int)size, (int)limit);
    return SUCCESS;
}

/* One cluster always fits, however few SMs there are. */
EXPORT cuOccupancyMaxActiveClusters(int *clusters, const Function *kernel, const LaunchConfig *config)
{
    ENTER(device);
    Launch launch = {.device = device, .kernel = kernel};
    Result result = read_attributes(&launch, config);
    *clusters = result ? 0
                       : blocks_per_sm(device, kernel, volume(config->block), config->shared_bytes) *
                             MAX(device->settings.sm_count / (int)volume(launch.cluster), 1);
    return driver_leave(result);
}

static Result check_shape(const Launch *launch)
{
    const Function *kernel = launch->kernel;
    for (int axis = 0; axis < 3; axis++) {
        if (!launch->grid[axis] || launch->grid[axis] > (axis ? UINT16_MAX : INT32_MAX))
            return refuse(ERROR_INVALID_VALUE, "%s has %u blocks on axis %d", kernel->name, launch->grid[axis], axis);
        if (launch->grid[axis] % launch->cluster[axis])
            return refuse(ERROR_INVALID_CLUSTER_SIZE, "%s has %u blocks on axis %d, not a multiple of its cluster's %u",
                          kernel->name, launch->grid[axis], axis, launch->cluster[axis]);
    }
    uint64_t threads = volume(launch->block),
             limit = kernel->max_threads[0] ? volume(kernel->max_threads) : MAX_THREADS;
    if (!threads || threads > MIN(limit, MAX_THREADS))
        return refuse(ERROR_INVALID_VALUE, "%s has %d threads a block, outside 1..%d", kernel->name, (int)threads,
                      (int)MIN(limit, MAX_THREADS));
    if (kernel->required_threads[0] && memcmp(kernel->required_threads, launch->block, sizeof launch->block) != 0)
        return refuse(ERROR_INVALID_VALUE, "%s is launched with other blocks than its .reqntid", kernel->name);
    if (launch->dynamic_shared_bytes > shared_limit(kernel))
        return refuse(ERROR_INVALID_VALUE, "%s is given %u bytes of dynamic shared memory, but its limit is %d",
                      kernel->name, launch->dynamic_shared_bytes, (int)shared_limit(kernel));
    return SUCCESS;
}

static Result run_with_arguments(Launch *launch, void **arguments)
{
    const Function *kernel = launch->kernel;
    if (!arguments && kernel->parameters.count)
        return refuse(ERROR_INVALID_VALUE, "%s is launched without an array of arguments", kernel->name);
    launch->parameters = calloc(1, kernel->parameter_bytes + 1);
    if (!launch->parameters)
        return ERROR_OUT_OF_MEMORY;
    FOR_EACH (parameter, kernel->parameters)
        memcpy(launch->parameters + zero_extend(parameter->address, WINDOW_SHIFT), *arguments++, parameter->size);
    Result result = launch_run(launch);
    free(launch->parameters);
    return result;
}

static Result launch_configured(const LaunchConfig *config, const Function *kernel, void **arguments, void **extra)
{
    if (!config || !kernel || extra)
        return ERROR_INVALID_VALUE;
    ENTER(device);
    Launch launch = {.device = device, .kernel = kernel, .dynamic_shared_bytes = config->shared_bytes};
    memcpy(launch.grid, config->grid, sizeof launch.grid);
    memcpy(launch.block, config->block, sizeof launch.block);
    Result result = read_attributes(&launch, config);
    if (!result)
        result = check_shape(&launch);
    return driver_leave(result ? result : run_with_arguments(&launch, arguments));
}

EXPORT cuLaunchKernel(const Function *kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                      unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream,
                      void **arguments, void **extra)
{
    LaunchConfig config = {
        {blocks_x, blocks_y, blocks_z}, {threads_x, threads_y, threads_z}, shared_bytes, .stream = stream};
    return launch_configured(&config, kernel, arguments, extra);
}

EXPORT cuLaunchKernelEx(const LaunchConfig *config, const Function *kernel, void **arguments, void **extra)
{
    return launch_configured(config, kernel, arguments, extra);
}

EXPORT cuTensorMapEncodeTiled(void *map, unsigned type, unsigned rank, void *base, const uint64_t *extents,
                              const uint64_t *strides, const uint32_t *box, const uint32_t *steps, unsigned interleave,
                              unsigned swizzle, unsigned promotion, unsigned fill)
{
    ENTER(device);
    if (device->settings.capability < 90)
        return driver_leave(refuse(ERROR_NOT_SUPPORTED, "tensor maps need compute capability 9.0"));
    MapRequest request = {type,  rank,       (uintptr_t)base, extents,   strides, box,
                          steps, interleave, swizzle,         promotion, fill};
    return driver_leave(tensor_map_encode(map, &request));
}
