#include "src/command/timing.h"

#include <stdlib.h>
#include <time.h>

double wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double sort_for_median(double *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, compare_doubles);
    return (times[count / 2] + times[(count - 1) / 2]) / 2;
}
