#define _GNU_SOURCE /* NOLINT: for sched_getaffinity */
#include "src/support/cores.h"

#include <sched.h>

int usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}
