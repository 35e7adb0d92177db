/* Fills and screens tensors where they lie, on the GPU. At the sizes that are tuned, doing either on the CPU would
 * take far longer than the whole search. */
#ifndef TILEC_SRC_TUNE_TENSOR_KERNELS_H
#define TILEC_SRC_TUNE_TENSOR_KERNELS_H

#include "ir/core/type.h"
#include "runtime/cuda/device.h"

/* Zeroed but for the device at first. The kernels for a type are compiled when they are first needed. */
typedef struct TensorKernels {
    const Device *device;
    TilecModule *modules[ELEM_COUNT];
} TensorKernels;

/* Values like those of tensor_fill_random. Tensors are dense, here and below. */
bool gpu_fill_random(TensorKernels *kernels, const TilecTensor *tensor, int seed, TilecError *error);

enum { CHUNK_ELEMENTS = 2048 };
enum { CHUNK_DIFFERS = 1, CHUNK_HAS_NUMBERS = 2 };

/* Gives each chunk of the tensors a byte of those flags, in the CPU's memory. One differs if an element does by the
 * rule of comparison.h, with the same `scale` for all. */
bool gpu_screen(TensorKernels *kernels, const TilecTensor *got, const TilecTensor *expected, double tolerance,
                double scale, uint8_t *flags, TilecError *error);

static inline size_t chunk_count(size_t elements)
{
    return (elements + CHUNK_ELEMENTS - 1) / CHUNK_ELEMENTS;
}

#endif
