/* Devices, streams and launches. */
#include "src/python/gpu.h"

#include "ir/target/target.h"
#include "runtime/cuda/replay.h"
#include "src/python/gil.h"

UNWRAPPER(kernel)
UNWRAPPER(driver)
UNWRAPPER(device)

bool context_push(const Device *device, CuContext *previous, TilecError *error)
{
    CuResult result = device->driver.context_get(previous);
    return result ? driver_fail(&device->driver, result, error, "cannot get the current CUDA context")
                  : device_select(device, error);
}

void context_pop(const Device *device, CuContext previous)
{
    device->driver.context_set(previous);
}

/* Keeps the thread's context if it is on the device, and otherwise borrows the device's primary one. */
static bool launch_on(const Device *device, const TilecKernel *kernel, const TilecArgument *arguments, int count,
                      CuStream stream, TilecError *error)
{
    const Driver *driver = &device->driver;
    CuContext current = NULL;
    CuDevice handle = 0;
    CuResult result = driver->context_get(&current);
    if (result)
        return driver_fail(driver, result, error, "cannot get the current CUDA context");
    if (current == device->context || (current && !driver->context_device(&handle) && handle == device->handle))
        return tilec_launch(kernel, arguments, count, stream, error);
    bool launched = device_select(device, error) && tilec_launch(kernel, arguments, count, stream, error);
    driver->context_set(current);
    return launched;
}

bool launch_if_accepted(const Device *device, const TilecKernel *kernel, const TilecArgument *arguments, int count,
                        CuStream stream)
{
    TilecError error;
    bool launched = false;
    WITHOUT_GIL(launched = launch_on(device, kernel, arguments, count, stream, &error));
    if (!launched && tilec_check(kernel, arguments, count, device->sm_count, NULL))
        launch_error(&error);
    return launched;
}

FUNCTION(launch)
{
    const TilecKernel *kernel = NULL;
    const Device *device = NULL;
    ArgumentArray arguments;
    unsigned long long stream = 0;
    if (!PyArg_ParseTuple(args, "O&O&O&K", as_kernel, &kernel, as_arguments, &arguments, as_device, &device, &stream))
        return NULL;
    TilecError error;
    bool launched = false;
    WITHOUT_GIL(launched = launch_on(device, kernel, arguments.items, arguments.count, driver_pointer(stream), &error));
    PyMem_Free(arguments.items);
    return launched ? Py_NewRef(Py_None) : launch_error(&error);
}

typedef struct TimedLaunch {
    const TilecKernel *kernel;
    ArgumentArray arguments;
    CuStream stream;
    size_t flushed_bytes;
    float milliseconds;
} TimedLaunch;

/* The fill that empties L2 also keeps the GPU busy until the launch has been queued. */
static bool time_launch(const Device *device, TimedLaunch *timed, TilecError *error)
{
    const Driver *driver = &device->driver;
    CuAddress filler = 0;
    CuEvent events[2] = {0};
    CuResult result = timed->flushed_bytes ? driver->alloc(&filler, timed->flushed_bytes) : 0;
    for (int i = 0; i < 2 && !result; i++)
        result = driver->event_create(&events[i], 0);
    if (filler && !result)
        result = driver->fill_8(filler, 0, timed->flushed_bytes, timed->stream);
    result = result ? result : driver->event_record(events[0], timed->stream);
    bool launched =
        !result && tilec_launch(timed->kernel, timed->arguments.items, timed->arguments.count, timed->stream, error);
    if (launched) {
        result = driver->event_record(events[1], timed->stream);
        result = result ? result : driver->event_wait(events[1]);
        result = result ? result : driver->event_elapsed(&timed->milliseconds, events[0], events[1]);
    }
    for (int i = 0; i < 2 && events[i]; i++)
        driver->event_destroy(events[i]);
    device_free(device, filler);
    return result ? driver_fail(driver, result, error, "cannot time the kernel") : launched;
}

FUNCTION(time_launch)
{
    TimedLaunch timed = {0};
    const Device *device = NULL;
    unsigned long long stream = 0;
    int flushes = 0;
    if (!PyArg_ParseTuple(args, "O&O&O&Kp", as_kernel, &timed.kernel, as_arguments, &timed.arguments, as_device,
                          &device, &stream, &flushes))
        return NULL;
    timed.stream = driver_pointer(stream);
    timed.flushed_bytes = flushes ? 2 * replay_cache_bytes(device) : 0;
    CuContext previous = NULL;
    TilecError error;
    bool finished = context_push(device, &previous, &error);
    if (finished) {
        WITHOUT_GIL(finished = time_launch(device, &timed, &error));
        context_pop(device, previous);
    }
    PyMem_Free(timed.arguments.items);
    return finished ? PyFloat_FromDouble(1000.0 * timed.milliseconds) : launch_error(&error);
}

FUNCTION(wait_for_stream)
{
    const Device *device = NULL;
    unsigned long long stream = 0;
    if (!PyArg_ParseTuple(args, "O&K", as_device, &device, &stream))
        return NULL;
    const Driver *driver = &device->driver;
    CuContext previous = NULL;
    TilecError error;
    if (!context_push(device, &previous, &error))
        return launch_error(&error);
    CuResult result = 0;
    WITHOUT_GIL(result = driver->stream_wait(driver_pointer(stream)));
    context_pop(device, previous);
    if (!result)
        return Py_NewRef(Py_None);
    driver_fail(driver, result, &error, "cannot wait for stream 0x%llx", stream);
    return launch_error(&error);
}

FUNCTION(open_driver)
{
    Driver driver;
    TilecError error;
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "|y", &path))
        return NULL;
    bool opened = path ? driver_open_library(&driver, path, &error) : driver_open(&driver, &error);
    return opened ? wrap_copy("driver", &driver, sizeof driver, NULL) : launch_error(&error);
}

FUNCTION(open_device)
{
    const Driver *driver = NULL;
    int ordinal = 0;
    if (!PyArg_ParseTuple(args, "O&i", as_driver, &driver, &ordinal))
        return NULL;
    Device device;
    TilecError error;
    if (!device_open_on(&device, driver, ordinal, &error))
        return launch_error(&error);
    const Target *target = target_for_capability(device.capability);
    return Py_BuildValue("Nszi", wrap_copy("device", &device, sizeof device, NULL), device.name,
                         target ? target->name : NULL, device.sm_count);
}

FUNCTION(bandwidth)
{
    const Device *device = NULL;
    return PyArg_ParseTuple(args, "O&", as_device, &device) ? PyFloat_FromDouble(device_bandwidth(device)) : NULL;
}

FUNCTION(device_of)
{
    const Driver *driver = NULL;
    unsigned long long address = 0;
    if (!PyArg_ParseTuple(args, "O&K", as_driver, &driver, &address))
        return NULL;
    int ordinal = 0;
    CuResult result = driver->pointer_attribute(&ordinal, POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
    if (!result)
        return PyLong_FromLong(ordinal);
    TilecError error;
    driver_fail(driver, result, &error, "the address 0x%llx is not on a GPU", address);
    return launch_error(&error);
}
