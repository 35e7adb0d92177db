/* One call of a kernel: its arguments checked, its variant chosen, and its values computed. No driver is involved. */
#ifndef TILEC_RUNTIME_LAUNCH_PREPARE_H
#define TILEC_RUNTIME_LAUNCH_PREPARE_H

#include "runtime/description/description.h"

/* What a call needs to know of the GPU. */
typedef struct Gpu {
    int capability; /* 90 for an H100 */
    int sm_count;
    int shared_bytes; /* that a block may use */
} Gpu;

/* Large, and meant for the stack: only the part that a kernel uses is ever written. */
typedef struct Call {
    const TilecKernel *kernel;
    const TilecArgument *arguments;
    int count;
    Gpu gpu;
    TilecError *error;

    const KernelVariant *variant;
    uint64_t slots[LIMIT_SLOTS];
    TilecTensor scratch[LIMIT_SCRATCH]; /* whose addresses count from the start of one block */
    size_t scratch_bytes[LIMIT_SCRATCH];
    size_t block_bytes, zeroed_bytes; /* the tensors that start as zeros come first */
} Call;

/* Fills in `call`, making every check that comes before a launch. */
bool call_prepare(Call *call, const TilecKernel *kernel, const TilecArgument *arguments, int count, Gpu gpu,
                  TilecError *error);

static inline const TilecTensor *call_tensor(const Call *call, int tensor)
{
    int parameters = call->kernel->parameters.count;
    return tensor < parameters ? &call->arguments[tensor].tensor : &call->scratch[tensor - parameters];
}

#endif
