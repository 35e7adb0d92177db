/* The extension's functions that call the CUDA driver. */
#ifndef TILEC_PYTHON_GPU_H
#define TILEC_PYTHON_GPU_H

#include "src/python/conversions.h"

#include "runtime/cuda/device.h"

/* Makes the device's primary context current, until context_pop restores the `previous` one. */
bool context_push(const Device *device, CuContext *previous, TilecError *error);
void context_pop(const Device *device, CuContext previous);

/* Keeps the thread's context if it is on the device, and otherwise borrows the device's primary one. */
bool launch_on(const Device *device, const TilecKernel *kernel, const TilecArgument *arguments, int count,
               CuStream stream, TilecError *error);

FUNCTION(launch);
FUNCTION(time_launch);
FUNCTION(wait_for_stream);
FUNCTION(open_driver);
FUNCTION(open_device);
FUNCTION(bandwidth);
FUNCTION(device_of);

#endif
