/* How an SM's registers are shared among the threads of a launch. */
#ifndef TILEC_PASSES_ANALYSIS_REGISTERS_H
#define TILEC_PASSES_ANALYSIS_REGISTERS_H

#include "ir/core/ir.h"
#include "ir/target/target.h"

/* What a producer keeps: one thread that issues TMA, or a warpgroup that computes addresses. */
enum { ONE_THREAD_REGISTERS = 24, PRODUCER_REGISTERS = 56 };

/* ptxas needs a few more for such a thread on Blackwell, and as many for the one that issues tcgen05. */
static inline int one_thread_registers(const Target *target)
{
    return ONE_THREAD_REGISTERS + target->is_family * 2 * REGISTER_GRAIN;
}

/* What each thread starts with, in a block of so many warps. */
int register_budget(const Op *launch, int warps);

/* What each thread that runs `op` has. */
int thread_registers(const Op *op);

/* What each of the launch's computing threads can have once a producer warpgroup keeps only `kept`. */
int consumer_registers(const Target *target, const Op *launch, int kept);

#endif
