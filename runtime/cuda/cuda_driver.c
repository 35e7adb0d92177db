/* Opens the CUDA driver. Its symbols carry their versions, so dlsym finds exactly what cuda_driver.def declares. */
#include "runtime/cuda/cuda_driver.h"

#include "runtime/error.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *symbol;
    size_t offset;
    bool for_graphs;
} entry_points[] = {
#define DRIVER(field, symbol, ...) {#symbol, offsetof(Driver, field), false},
#define GRAPHS(field, symbol, ...) {#symbol, offsetof(Driver, field), true},
#include "runtime/cuda/cuda_driver.def"
};

/* It is only reported, so a stand-in for the driver need not have one. */
static int version_of(void *library)
{
    void *function = dlsym(library, "cuDriverGetVersion");
    CuResult (*get)(int *version);
    memcpy((void *)&get, (const void *)&function, sizeof function);
    int version;
    return get && !get(&version) ? version : 0;
}

/* `origin` follows "the CUDA driver" in a message. */
static bool open_library(Driver *driver, const char *path, const char *origin, TilecError *error)
{
    /* The driver starts threads, so its code must outlive the handle. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return FAIL(error, "cannot open the CUDA driver%s: %s", origin, dlerror());

    const char *missing = NULL;
    bool has_graphs = true;
    for (size_t i = 0; i < sizeof entry_points / sizeof *entry_points && !missing; i++) {
        void *function = dlsym(library, entry_points[i].symbol);
        memcpy((char *)driver + entry_points[i].offset, (const void *)&function, sizeof function);
        missing = function || entry_points[i].for_graphs ? NULL : entry_points[i].symbol;
        has_graphs = has_graphs && function;
    }
    if (!has_graphs)
        driver->graph_launch = NULL;
    driver->version = version_of(library);
    dlclose(library);
    if (missing)
        return FAIL(error, "the CUDA driver %s lacks %s; one for CUDA 12.0 or later is needed", path, missing);

    CuResult result = driver->init(0);
    return !result || driver_fail(driver, result, error, "cannot start the CUDA driver %s", path);
}

bool driver_open_library(Driver *driver, const char *path, TilecError *error)
{
    return open_library(driver, path, "", error);
}

bool driver_open(Driver *driver, TilecError *error)
{
    const char *named = getenv("TILEC_CUDA_DRIVER");
    return named && *named ? open_library(driver, named, " that TILEC_CUDA_DRIVER names", error)
                           : driver_open_library(driver, "libcuda.so.1", error);
}

CuResult driver_describe(const Driver *driver, CuDevice device, int *capability, int *sm_count)
{
    int major = 0;
    int minor = 0;
    CuResult result = driver->device_attribute(&major, DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    if (!result)
        result = driver->device_attribute(&minor, DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    *capability = 10 * major + minor;
    return result ? result : driver->device_attribute(sm_count, DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
}

bool driver_fail(const Driver *driver, CuResult result, TilecError *error, const char *format, ...)
{
    error_set(error, "%s", "");
    va_list arguments;
    va_start(arguments, format);
    error_vappend(error, format, arguments);
    va_end(arguments);

    const char *name = NULL;
    const char *words = NULL;
    if (driver->error_name(result, &name) || driver->error_string(result, &words) || !name || !words)
        error_append(error, ": CUDA error %u", result);
    else
        error_append(error, ": %s (%s)", words, name);
    return false;
}
