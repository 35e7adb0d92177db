/* The model of this folder: one call of a kernel goes through these steps, of which only the last needs the driver.
 *
 *     prepare.c           each argument by itself, against its parameter
 *     choose_variant.c    the variant that suits the arguments and the GPU, and the values of its formulas
 *     shape_checks.c      shapes, assertions and the sizes of scratch tensors
 *     list_checks.c       that lists agree item by item
 *     steps.c             the launcher's loops, which are run once to check them and once to launch
 *     placement_checks.c  addresses, and that a written tensor overlaps nothing
 *     launch.c            scratch memory, tensor maps and launches, in the module's code for the current context
 *
 * Nothing is queued until every check has passed. The outcome depends only on the description, the arguments and the
 * GPU, which is what lets memo.h skip the steps for a call that repeats. A call's state is on its own stack, so threads
 * share only a LoadedModule's memos and workspace. */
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
    int trips;                          /* that its loops make, after the first of each */
    TilecTensor scratch[LIMIT_SCRATCH]; /* whose addresses count from the start of one block */
    size_t scratch_bytes[LIMIT_SCRATCH];
    CuAddress columns;                /* likewise: see columns.h */
    size_t block_bytes, zeroed_bytes; /* the tensors that start as zeros come first */
} Call;

/* A place among a variant's steps. It starts as all zeros. */
typedef struct Cursor {
    int next, trips;
} Cursor;

/* Gives the next launch or assertion, with the call's slots as they are there; or null at the end. */
const Step *call_advance(Call *call, Cursor *cursor);

/* Fills in `call`, making every check that comes before a launch. */
bool call_prepare(Call *call, const TilecKernel *kernel, const TilecArgument *arguments, int count, Gpu gpu,
                  TilecError *error);

/* Not for a list. */
static inline const TilecTensor *call_tensor(const Call *call, int tensor)
{
    int parameters = call->kernel->parameters.count;
    return tensor < parameters ? &call->arguments[tensor].tensor : &call->scratch[tensor - parameters];
}

#endif
