/* Thin wrappers that give the driver's faults their context. */
#include "runtime/cuda/device.h"

#include "runtime/cuda/replay.h"

bool device_open(Device *device, int ordinal, TilecError *error)
{
    *device = (Device){0};
    Driver driver;
    return driver_open(&driver, error) && device_open_on(device, &driver, ordinal, error);
}

bool device_open_on(Device *device, const Driver *driver, int ordinal, TilecError *error)
{
    *device = (Device){.driver = *driver};
    CuResult result = driver->device_get(&device->handle, ordinal);
    if (!result)
        result = driver->device_name(device->name, (int)sizeof device->name - 1, device->handle);
    if (!result)
        result = driver_describe(driver, device->handle, &device->capability, &device->sm_count);
    if (!result)
        result = driver->primary_retain(&device->context, device->handle);
    return !result || driver_fail(driver, result, error, "cannot open GPU %d", ordinal);
}

void device_close(Device *device)
{
    if (device->context)
        device->driver.primary_release(device->handle);
    device->context = NULL;
}

/* Each wire moves two bits in a cycle. */
double device_bandwidth(const Device *device)
{
    int kilohertz = 0, wires = 0;
    if (device->driver.device_attribute(&kilohertz, DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, device->handle) ||
        device->driver.device_attribute(&wires, DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, device->handle))
        return 0;
    return 1e-9 * kilohertz * wires / 4;
}

bool device_select(const Device *device, TilecError *error)
{
    CuResult result = device->driver.context_set(device->context);
    return !result || driver_fail(&device->driver, result, error, "cannot select the %s", device->name);
}

bool device_alloc(const Device *device, size_t bytes, uint64_t *address, TilecError *error)
{
    CuAddress allocated = 0;
    CuResult result = bytes ? device->driver.alloc(&allocated, bytes) : 0;
    *address = result ? 0 : allocated;
    return !result ||
           driver_fail(&device->driver, result, error, "cannot allocate %zu bytes on the %s", bytes, device->name);
}

void device_free(const Device *device, uint64_t address)
{
    if (address)
        device->driver.free(address);
}

bool device_upload(const Device *device, uint64_t to, const void *from, size_t bytes, TilecError *error)
{
    CuResult result = bytes ? device->driver.upload(to, from, bytes) : 0;
    if (!result) /* a copy from pageable memory returns once it is staged */
        result = device->driver.stream_wait(NULL);
    return !result || driver_fail(&device->driver, result, error, "cannot copy %zu bytes to the GPU", bytes);
}

bool device_download(const Device *device, void *to, uint64_t from, size_t bytes, TilecError *error)
{
    CuResult result = bytes ? device->driver.download(to, from, bytes) : 0;
    return !result || driver_fail(&device->driver, result, error, "cannot copy %zu bytes from the GPU", bytes);
}

bool device_fill(const Device *device, uint64_t address, unsigned char byte, size_t bytes, TilecError *error)
{
    CuResult result = bytes ? device->driver.fill_8(address, byte, bytes, NULL) : 0;
    return !result || driver_fail(&device->driver, result, error, "cannot fill %zu bytes on the GPU", bytes);
}

bool device_wait(const Device *device, TilecError *error)
{
    CuResult result = device->driver.context_wait();
    return !result || driver_fail(&device->driver, result, error, "the kernel failed on the GPU");
}

bool device_time(const Device *device, const TilecKernel *kernel, const TilecArgument *arguments, int count,
                 int repeats, double *microseconds, TilecError *error)
{
    Replay replay = {kernel, arguments, count, .set_count = 1, .calls = repeats};
    return replays_time(device, (const Replay *[]){&replay}, 1, microseconds, error);
}
