/* How far a call is from a shape that was tuned: the product of this over the extents. The launcher and the compiler
 * must agree on it. */
#ifndef TILEC_RUNTIME_LAUNCH_DISTANCE_H
#define TILEC_RUNTIME_LAUNCH_DISTANCE_H

#include <stdint.h>

/* The larger over the smaller, where 0 counts as 1. */
static inline double extent_distance(int64_t a, int64_t b)
{
    double x = a > 1 ? (double)a : 1, y = b > 1 ? (double)b : 1;
    return x > y ? x / y : y / x;
}

#endif
