/* The timed loops of launch_c.py, as a shared library.
 *
 * A bare launch needs the function, grid and packed arguments that the runtime works out. So this library also poses
 * as the driver of a second copy of the module: it defines cuLaunchKernelEx, and every other entry point is found in
 * the real driver, which it is linked against. The bare loops run inside that call, on what it was given. */
#include <cuda.h>
#include <tilec/runtime.h>
#include <time.h>

enum { TENSORS = 3, SET_SPACING = 256 /* bytes */ };

/* As in launch_c.py. */
typedef struct Work {
    uint64_t addresses[TENSORS];
    int64_t side; /* every extent */
    int sets;     /* of tensors, which the calls take in turn */
    int turn;
} Work;

typedef __typeof__(cuLaunchKernelEx) LaunchEx;

static struct {
    LaunchEx *launch_ex; /* null for cuLaunchKernel */
    int calls;
    double microseconds;
} bare;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e6 * (double)time.tv_sec + 1e-3 * (double)time.tv_nsec;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams, void **extra)
{
    CUresult result = CUDA_SUCCESS;
    double start = now();
    for (int i = 0; i < bare.calls && !result; i++) {
        if (bare.launch_ex)
            result = bare.launch_ex(config, f, kernelParams, extra);
        else
            result = cuLaunchKernel(f, config->gridDimX, config->gridDimY, 1, config->blockDimX, 1, 1,
                                    config->sharedMemBytes, config->hStream, kernelParams, extra);
    }
    bare.microseconds = (now() - start) / bare.calls;
    return result;
}

/* Each gives the microseconds of one call, or a negative number with an error. This one fills in the arguments for each
 * call, as the launcher in a header does. */
double time_runtime(const TilecKernel *kernel, Work *work, int calls, TilecError *error)
{
    int count;
    const TilecParameter *parameters = tilec_kernel_parameters(kernel, &count);
    const int64_t shape[] = {work->side, work->side};
    double start = now();
    for (int call = 0; call < calls; call++) {
        TilecArgument arguments[TENSORS];
        for (int i = 0; i < TENSORS; i++) {
            tilec_set_tensor(&arguments[i], NULL, parameters[i].type, parameters[i].rank, shape, NULL);
            arguments[i].tensor.address = work->addresses[i] + (uint64_t)work->turn * SET_SPACING;
        }
        work->turn = work->turn + 1 < work->sets ? work->turn + 1 : 0;
        if (!tilec_launch(kernel, arguments, TENSORS, NULL, error))
            return -1;
    }
    return (now() - start) / calls;
}

/* `kernel` has this library for its driver. */
double time_bare(const TilecKernel *kernel, Work *work, int calls, TilecError *error, LaunchEx *launch_ex)
{
    bare.launch_ex = launch_ex;
    bare.calls = calls;
    return time_runtime(kernel, work, 1, error) < 0 ? -1 : bare.microseconds;
}
