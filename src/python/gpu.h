/* Contexts and launches, for the extension's other files. */
#ifndef TILEC_PYTHON_GPU_H
#define TILEC_PYTHON_GPU_H

#include "src/python/conversions.h"

#include "runtime/cuda/device.h"

/* Makes the device's primary context current, until context_pop restores the `previous` one. */
bool context_push(const Device *device, CuContext *previous, TilecError *error);
void context_pop(const Device *device, CuContext previous);

/* False without an exception if the launcher refuses the arguments, and then nothing was queued. */
bool launch_if_accepted(const Device *device, const TilecKernel *kernel, const TilecArgument *arguments, int count,
                        CuStream stream);

#endif
