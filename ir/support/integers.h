/* Arithmetic on the compiler's own sizes and counts, which are never negative. */
#ifndef TILEC_IR_SUPPORT_INTEGERS_H
#define TILEC_IR_SUPPORT_INTEGERS_H

#include <stdbool.h>

static inline int least(int a, int b)
{
    return a < b ? a : b;
}

static inline int most(int a, int b)
{
    return a > b ? a : b;
}

static inline int divide_up(int a, int b)
{
    return (a + b - 1) / b;
}

static inline int round_up(int a, int multiple)
{
    return divide_up(a, multiple) * multiple;
}

/* The remainder that is not negative, even where `a` is. */
static inline int wrap(int a, int period)
{
    return (a % period + period) % period;
}

static inline bool is_power_of_two(int a)
{
    return (a & (a - 1)) == 0;
}

/* The largest power of two that divides `a`, but no more than the power of two `limit`. */
static inline int power_of_two_in(int a, int limit)
{
    return (a | limit) & -(a | limit);
}

static inline int power_of_two_above(int a)
{
    int power = 1;
    while (power < a)
        power *= 2;
    return power;
}

#endif
