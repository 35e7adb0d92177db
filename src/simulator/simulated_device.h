/* The simulated GPU as the host sees it: its settings, limits and global memory. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "containers.h"

/* The Driver API's result codes. */
typedef enum {
    SUCCESS = 0,
    ERROR_INVALID_VALUE = 1,
    ERROR_OUT_OF_MEMORY = 2,
    ERROR_NOT_INITIALIZED = 3,
    ERROR_INVALID_DEVICE = 101,
    ERROR_INVALID_CONTEXT = 201,
    ERROR_INVALID_PTX = 218,
    ERROR_INVALID_HANDLE = 400,
    ERROR_NOT_FOUND = 500,
    ERROR_ILLEGAL_ADDRESS = 700,
    ERROR_LAUNCH_TIMEOUT = 702,
    ERROR_ASSERT = 710,
    ERROR_ILLEGAL_INSTRUCTION = 715,
    ERROR_MISALIGNED_ADDRESS = 716,
    ERROR_LAUNCH_FAILED = 719,
    ERROR_NOT_SUPPORTED = 801,
    ERROR_INVALID_CLUSTER_SIZE = 912,
} Result;

typedef enum { SCHEDULE_SEEDED, SCHEDULE_EARLIEST, SCHEDULE_LATEST } Schedule;
typedef enum { ALLOW_RACES = 1, ALLOW_UNWRITTEN = 2, ALLOW_WGMMA_FENCE = 4, ALLOW_TCGEN05_FENCE = 8 } Allowance;

typedef struct Settings {
    int capability; /* 90 for 9.0 */
    int sm_count;
    Schedule schedule;
    uint64_t seed;
    uint64_t step_limit;
    uint64_t traced_thread; /* counted across blocks; UINT64_MAX for none */
    unsigned allowed;       /* Allowances: checks that are switched off */
} Settings;

typedef struct Allocation {
    uint64_t address, size;
    uint8_t *bytes;
    uint64_t written_by[2]; /* the last even and the last odd launch that wrote to it */
} Allocation;

typedef struct Device {
    Settings settings;
    Allocation *allocations; /* by address */
    size_t allocation_count;
    uint64_t address_space_used;
    uint64_t launches;
} Device;

enum {
    MAX_THREADS = 1024,
    SM_REGISTERS = 65536,
    RESERVED_SHARED = 1024, /* the first bytes of a block's shared memory belong to the system */
    DEFAULT_SHARED_LIMIT = 48 * 1024,
};

/* Prints why a call is refused, and returns `result`. */
PRINTF_LIKE(2) Result refuse(Result result, const char *format, ...);

/* Reads the TILEC_SIM_ variables. */
Result device_configure(Device *device);
int device_shared_per_sm(const Device *device);
int device_threads_per_sm(const Device *device);

/* Memory full of poison, at an address that is never used again and has no neighbours. NULL if there is too little. */
Allocation *device_allocate(Device *device, uint64_t size);
bool device_release(Device *device, uint64_t address);
/* The last allocation that starts at or before an address, or NULL. It moves when another is made or released. */
Allocation *device_allocation_before(const Device *device, uint64_t address);
/* NULL unless one allocation holds all of the bytes. */
uint8_t *device_bytes(const Device *device, uint64_t address, uint64_t size);

static inline bool allocation_holds(const Allocation *allocation, uint64_t address, uint64_t size)
{
    return allocation && size <= allocation->size && address - allocation->address <= allocation->size - size;
}

#endif
