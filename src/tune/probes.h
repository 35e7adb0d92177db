/* Fills and compares tensors where they lie, on the GPU. At the sizes that are tuned, doing either on the CPU would
 * take far longer than the whole search. */
#ifndef TILEC_SRC_TUNE_PROBES_H
#define TILEC_SRC_TUNE_PROBES_H

#include "ir/core/type.h"
#include "runtime/cuda/device.h"

/* Zeroed but for the device at first. The kernels for a type are compiled when they are first needed. */
typedef struct Probes {
    const Device *device;
    TilecModule *modules[ELEM_COUNT];
    uint64_t totals;
} Probes;

/* Values like those of tensor_fill_random. Tensors are dense, here and below. */
bool probe_fill(Probes *probes, const TilecTensor *tensor, int seed, TilecError *error);

typedef struct Tally {
    double wrong;           /* elements */
    double squares, finite; /* the sum and the count, over the finite expected elements */
} Tally;

/* By the rule of tensor_compare, where `scale` is the root mean square that an earlier tally gave. */
bool probe_compare(Probes *probes, const TilecTensor *got, const TilecTensor *expected, double tolerance, double scale,
                   Tally *tally, TilecError *error);

#endif
