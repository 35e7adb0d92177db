/* A driver that runs nothing, and writes a line for each call that matters. Its one GPU has 10 SMs, each with room
 * for 2 blocks, and 3 clusters fit on it. */
#ifndef TILEC_TESTS_RUNTIME_MOCK_DRIVER_H
#define TILEC_TESTS_RUNTIME_MOCK_DRIVER_H

#include "runtime/cuda/cuda_driver.h"

enum { MOCK_SMS = 10, MOCK_CACHE_BYTES = 1 << 20 };

/* An entry point's name spells its arguments, `w` for a word and `m` for a tensor map, up to any `_`. */

/* The lines since the last call. Allocations, which are 0x1000 apart, start again from 0x1000. */
const char *mock_log(void);

/* Makes the entry point with this symbol fail, after succeeding `skip` times. Null for none. */
void mock_fail(const char *symbol, int skip);

/* What the GPU says of itself. Tests may change it before a module is first launched. */
typedef struct MockGpu {
    int capability, shared_bytes;
    bool has_pools;
} MockGpu;
extern MockGpu mock_gpu;
#define MOCK_H100 {90, 227 * 1024, true} /* as it starts */

/* Gives the calling thread a context, where 0 is none. The primary one is 1. */
void mock_enter(int context);

/* Starts a new capture of the stream, or with 0 ends it. The other destroys every graph, and what those own. */
void mock_capture(int stream);
void mock_destroy_graphs(void);

int mock_maps_encoded(void);

/* The second word of the last tensor map that was launched with. The driver sets all of its bits. */
uint64_t mock_map_word(void);

#endif
