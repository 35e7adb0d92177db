/* The GPUs that tilec compiles for. Every number that differs between them is in this table. */
#ifndef TILEC_IR_TARGET_TARGET_H
#define TILEC_IR_TARGET_TARGET_H

#include <stdbool.h>

typedef struct Target {
    const char *name;
    int capability;   /* 90 for sm_90a */
    int ptx_version;  /* the least that its code states: 80 for PTX 8.0 */
    int shared_bytes; /* that one block may use; an SM has 1 KiB more */
    int sm_warps;     /* resident on one SM */
    int cluster_blocks;
    int tensor_rate;         /* 16-bit multiply-adds in a cycle of one scheduler */
    int f32_rate, f64_rate;  /* multiply-adds in a cycle of one SM: on plain FMAs, and on Tensor Cores */
    double memory_rate;      /* bytes of DRAM in a cycle of one SM, with all of them at work */
    int megahertz;           /* under a moderate load */
    bool has_wgmma;          /* only on its own architecture */
    bool has_tma;            /* and stmatrix, try_wait, bf16 arithmetic and f64 fragments of 16 rows */
    bool has_fp8;            /* conversions and mma.sync */
    bool has_fast_multicast; /* sm_120 has it only as a routine of the driver */
    bool is_family;          /* its code runs on one major capability alone. It has block scales and setmaxnreg */
    bool has_tcgen05;        /* and tensor memory */
} Target;

enum { REGISTER_GRAIN = 8, WARP_SCHEDULERS = 4 };
enum { SM_REGISTERS = 65536, THREAD_REGISTERS = 255, BLOCK_WARPS = 32, WARPGROUP_WARPS = 4, NAMED_BARRIERS = 16 };

#define DEFAULT_TARGET "sm_90a"

extern const Target targets[];
extern const int target_count;

static inline bool has_setmaxnreg(const Target *target)
{
    return target->has_wgmma || target->is_family;
}

/* Whether it has Tensor Cores that run beside the warps. */
static inline bool has_async_products(const Target *target)
{
    return target->has_wgmma || target->has_tcgen05;
}

/* The registers that each thread is allotted, up to one more than it can use, when an SM holds so many warps. */
int allotted_registers(int resident_warps);

/* Null for an unknown name. */
const Target *target_named(const char *name);

/* The best target whose PTX runs on a GPU of this capability, or null. It is never a family's: those have not
 * run on a card, so they must be asked for by name. */
const Target *target_for_capability(int capability);

#endif
