/* Taking times, and summing them up. */
#ifndef TILEC_SRC_COMMAND_TIMING_H
#define TILEC_SRC_COMMAND_TIMING_H

/* Seconds from some fixed moment. */
double wall_clock(void);

/* For qsort. */
int compare_doubles(const void *a, const void *b);

/* Sorts one or more times in place, and gives their median. */
double sort_for_median(double *times, int count);

#endif
