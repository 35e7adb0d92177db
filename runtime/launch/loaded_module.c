/* Loads a module into each context that launches it. A LoadedModule is complete before it is published at the head of
 * the module's list, and only its memos change after that, so only loading takes the lock. */
#include "runtime/launch/loaded_module.h"

#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>

enum { PORTABLE_CLUSTER_BLOCKS = 8, JIT_LOG_BYTES = 1536 };

CuLaunchConfig launch_configure(const Launch *launch, unsigned blocks, CuStream stream, CuLaunchAttribute attributes[2])
{
    CuLaunchConfig config = {
        .grid = {blocks, 1, 1},
        .block = {(unsigned)launch->warps * WARP_THREADS, 1, 1},
        .shared_bytes = (unsigned)launch->shared_bytes,
        .stream = stream,
        .attributes = attributes,
    };
    if (launch->cluster > 1)
        attributes[config.attribute_count++] =
            (CuLaunchAttribute){LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {.cluster = {(unsigned)launch->cluster, 1, 1}}};
    if (launch->dependent)
        attributes[config.attribute_count++] =
            (CuLaunchAttribute){LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {.allowed = 1}};
    return config;
}

static CuResult count_resident_clusters(const Driver *driver, const Launch *launch, CuFunction function, int sm_count,
                                        int *clusters)
{
    if (launch->cluster == 1) {
        CuResult result =
            driver->resident_blocks(clusters, function, launch->warps * WARP_THREADS, (size_t)launch->shared_bytes);
        *clusters *= sm_count;
        return result;
    }
    CuLaunchAttribute attributes[2];
    CuLaunchConfig config = launch_configure(launch, (unsigned)launch->cluster, NULL, attributes);
    config.attribute_count = 1; /* only the cluster's size bears on it */
    return driver->resident_clusters(clusters, function, &config);
}

static bool load_entry(const Driver *driver, const Launch *launch, LoadedModule *loaded, TilecError *error)
{
    EntryPoint *entry = &loaded->entries[launch->index];
    CuResult result = driver->module_function(&entry->function, loaded->code, launch->symbol);
    if (result)
        return driver_fail(driver, result, error, "cannot find the entry point %s", launch->symbol);

    if (launch->shared_bytes)
        result =
            driver->function_set(entry->function, FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch->shared_bytes);
    if (result)
        return driver_fail(driver, result, error, "this GPU cannot give %s its %d bytes of shared memory",
                           launch->symbol, launch->shared_bytes);

    if (launch->cluster > PORTABLE_CLUSTER_BLOCKS)
        result = driver->function_set(entry->function, FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    if (result)
        return driver_fail(driver, result, error, "this GPU cannot run %s in clusters of %d", launch->symbol,
                           launch->cluster);

    int clusters = launch->resident ? 0 : INT32_MAX / launch->cluster;
    if (launch->resident)
        result = count_resident_clusters(driver, launch, entry->function, loaded->gpu.sm_count, &clusters);
    if (result)
        return driver_fail(driver, result, error, "cannot tell how many blocks of %s fit on this GPU", launch->symbol);
    entry->most_blocks = (unsigned)clusters * (unsigned)launch->cluster;
    return true;
}

static bool load_entries(const TilecModule *module, LoadedModule *loaded, TilecError *error)
{
    FOR_EACH (kernel, &module->kernels)
        FOR_EACH (variant, &kernel->variants)
            FOR_EACH (launch, &variant->launches)
                if (variant->shared_bytes <= loaded->gpu.shared_bytes &&
                    !load_entry(&module->driver, launch, loaded, error))
                    return false;
    return true;
}

static bool load_code(const TilecModule *module, LoadedModule *loaded, TilecError *error)
{
    const Driver *driver = &module->driver;
    char log[JIT_LOG_BYTES] = "";
    CuJitOption options[] = {JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, driver_pointer(sizeof log - 1)};
    CuResult result =
        driver->module_load(&loaded->code, module->cubin ? module->cubin : module->text, 2, options, values);
    if (result) {
        driver_fail(driver, result, error, "cannot load code for %s on this sm_%d GPU", module->target,
                    loaded->gpu.capability);
        error_append(error, "%s%s", *log ? "\n" : "", log);
        return false;
    }
    if (load_entries(module, loaded, error))
        return true;
    driver->module_unload(loaded->code);
    return false;
}

static bool query_gpu(const Driver *driver, Gpu *gpu, int *has_pools, TilecError *error)
{
    CuDevice device = 0;
    CuResult result = driver->context_device(&device);
    if (!result)
        result = driver_describe(driver, device, &gpu->capability, &gpu->sm_count);
    if (!result)
        result =
            driver->device_attribute(&gpu->shared_bytes, DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device);
    if (!result)
        result = driver->device_attribute(has_pools, DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device);
    return !result || driver_fail(driver, result, error, "cannot query the current context's GPU");
}

static LoadedModule *look_up(TilecModule *module, unsigned long long context_id)
{
    LoadedModule *loaded = module->loaded;
    while (loaded && loaded->context_id != context_id)
        loaded = loaded->next;
    return loaded;
}

static LoadedModule *load_into_context(TilecModule *module, CuContext context, unsigned long long context_id,
                                       TilecError *error)
{
    LoadedModule *loaded = calloc(1, sizeof *loaded + (size_t)module->launch_count * sizeof(EntryPoint));
    if (!loaded) {
        error_set(error, "out of memory");
        return NULL;
    }
    loaded->next = module->loaded;
    loaded->context = context;
    loaded->context_id = context_id;
    int has_pools = 0;
    if (!query_gpu(&module->driver, &loaded->gpu, &has_pools, error) || !load_code(module, loaded, error)) {
        free(loaded);
        return NULL;
    }
    loaded->workspace = workspace_retain(context, context_id, has_pools);
    if (!loaded->workspace) {
        error_set(error, "out of memory");
        module->driver.module_unload(loaded->code);
        free(loaded);
        return NULL;
    }
    module->loaded = loaded;
    return loaded;
}

static bool open_driver(TilecModule *module, TilecError *error)
{
    if (strcmp(module->target, "portable") == 0)
        return FAIL(error, "this description is of portable kernels, and has no code to launch");
    pthread_mutex_lock(&module->lock);
    if (!module->has_driver)
        module->has_driver = driver_open(&module->driver, error);
    bool opened = module->has_driver;
    pthread_mutex_unlock(&module->lock);
    return opened;
}

/* As with the CUDA runtime, a primary context that a thread is given stays retained and current. */
static CuResult current_context(const Driver *driver, CuContext *context)
{
    CuResult result = driver->context_get(context);
    if (result || *context)
        return result;
    CuDevice device = 0;
    result = driver->device_get(&device, 0);
    if (!result)
        result = driver->primary_retain(context, device);
    return result ? result : driver->context_set(*context);
}

LoadedModule *loaded_module_find(TilecModule *module, TilecError *error)
{
    if (!module->has_driver && !open_driver(module, error))
        return NULL;
    CuContext context = NULL;
    unsigned long long id = 0;
    CuResult result = current_context(&module->driver, &context);
    if (!result)
        result = module->driver.context_id(context, &id);
    if (result) {
        driver_fail(&module->driver, result, error, "cannot get a CUDA context");
        return NULL;
    }

    LoadedModule *loaded = look_up(module, id);
    if (loaded)
        return loaded;
    pthread_mutex_lock(&module->lock);
    loaded = look_up(module, id);
    if (!loaded)
        loaded = load_into_context(module, context, id, error);
    pthread_mutex_unlock(&module->lock);
    return loaded;
}

void loaded_modules_free(TilecModule *module)
{
    const Driver *driver = &module->driver;
    for (LoadedModule *loaded = module->loaded, *next = NULL; loaded; loaded = next) {
        CuContext current = NULL;
        unsigned long long id = 0;
        bool alive = !driver->context_id(loaded->context, &id) && id == loaded->context_id;
        bool entered = alive && !driver->context_get(&current) && !driver->context_set(loaded->context);
        if (entered)
            driver->module_unload(loaded->code);
        workspace_release(loaded->workspace, entered ? driver : NULL);
        if (entered)
            driver->context_set(current);
        for (int i = 0; i < MEMO_COUNT; i++)
            memo_clear(&loaded->memos[i]);
        next = loaded->next;
        free(loaded);
    }
}
