/* One GPU, for the command and the Python package, which own memory or choose devices. Not a public interface. */
#ifndef TILEC_RUNTIME_CUDA_DEVICE_H
#define TILEC_RUNTIME_CUDA_DEVICE_H

#include "runtime/cuda/cuda_driver.h"

typedef struct Device {
    Driver driver;
    CuDevice handle;
    CuContext context; /* the primary one */
    char name[128];
    int capability; /* 90 for an H100 */
    int sm_count;
} Device;

/* Opens the driver and retains the device's primary context, without making it current. */
bool device_open(Device *device, int ordinal, TilecError *error);
bool device_open_on(Device *device, const Driver *driver, int ordinal, TilecError *error);
void device_close(Device *device);

/* The peak rate of its memory in TB/s, or 0 if the driver does not tell. */
double device_bandwidth(const Device *device);

/* Makes the primary context current, as everything below needs. */
bool device_select(const Device *device, TilecError *error);

/* An allocation of 0 bytes has the address 0. Copies have finished when they return. */
bool device_alloc(const Device *device, size_t bytes, uint64_t *address, TilecError *error);
void device_free(const Device *device, uint64_t address);
bool device_upload(const Device *device, uint64_t to, const void *from, size_t bytes, TilecError *error);
bool device_download(const Device *device, void *to, uint64_t from, size_t bytes, TilecError *error);

/* Queued on the default stream. */
bool device_fill(const Device *device, uint64_t address, unsigned char byte, size_t bytes, TilecError *error);

/* Waits for all work, and reports a kernel's fault. */
bool device_wait(const Device *device, TilecError *error);

/* Launches `repeats` times on the default stream, between two events, and gives the mean time of one launch. */
bool device_time(const Device *device, const TilecKernel *kernel, const TilecArgument *arguments, int count,
                 int repeats, double *microseconds, TilecError *error);

#endif
