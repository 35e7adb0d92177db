/* A driver that passes the simulator off as a card. FAULT says what goes wrong, until the file `failed` exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SIMULATED(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static bool timing; /* which would take the simulator too long */

static bool fails_by(const char *fault)
{
    return strcmp(getenv("FAULT"), fault) == 0 && open("failed", O_CREAT | O_EXCL, 0600) >= 0;
}

int cuDeviceGetName(char *name, int capacity, int device)
{
    snprintf(name, (size_t)capacity, "Card %d", device);
    return 0;
}

int cuDriverGetVersion(int *version)
{
    *version = 12080;
    return 0;
}

int cuMemAlloc_v2(unsigned long long *address, size_t bytes)
{
    timing = bytes > 1 << 18;
    return SIMULATED(cuMemAlloc_v2)(address, bytes);
}

int cuLaunchKernelEx(const void *config, void *function, void **arguments, void **extra)
{
    if (fails_by("hang") || (timing && fails_by("late hang")))
        pause();
    if (fails_by("crash"))
        abort();
    return timing || fails_by("silence") ? 0 : SIMULATED(cuLaunchKernelEx)(config, function, arguments, extra);
}

/* For a whole batch of launches. */
int cuEventElapsedTime(float *milliseconds, void *start, void *end)
{
    (void)start, (void)end;
    *milliseconds = 100;
    return 0;
}
