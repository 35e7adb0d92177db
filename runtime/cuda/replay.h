/* Timing without the host in the way: a run of calls is captured in a CUDA graph, and replayed between events. */
#ifndef TILEC_RUNTIME_CUDA_REPLAY_H
#define TILEC_RUNTIME_CUDA_REPLAY_H

#include "runtime/cuda/device.h"

typedef struct Replay {
    const TilecKernel *kernel;
    const TilecArgument *sets; /* the calls take these in turn, `count` arguments each */
    int count, set_count, calls;
    CuGraphExec graph; /* without one, the calls are launched one by one */
} Replay;

/* Gives the replay a graph, if the driver has them. The kernel must have been launched in this context before. */
bool replay_capture(const Device *device, Replay *replay, TilecError *error);
void replay_free(const Device *device, Replay *replay);

/* Runs the replays back to back, and gives the mean time of a call in each. */
bool replays_time(const Device *device, const Replay *const *replays, int count, double *microseconds,
                  TilecError *error);

/* The size of the L2 cache. A driver without graphs is a simulator, which has none. */
size_t replay_cache_bytes(const Device *device);

#endif
