/* Interval arithmetic. Each operation is worked out on true integers, and then wrapped into its type. Wrapping loses
 * the range but keeps the divisor, since it only ever takes away a multiple of a power of two. */
#include "ir/analysis/interval.h"

#include "ir/core/scalar.h"

static Wide least(Wide a, Wide b)
{
    return a < b ? a : b;
}

static Wide most(Wide a, Wide b)
{
    return a > b ? a : b;
}

static Wide floor_divide(Wide a, Wide positive)
{
    return a / positive - (a % positive < 0);
}

static int64_t common_multiple(Interval a, Interval b)
{
    return a.multiple < b.multiple ? a.multiple : b.multiple;
}

static bool is_single(Interval x)
{
    return x.min == x.max;
}

static Interval single(Wide number)
{
    Wide lowest_bit = number & -number;
    return (Interval){number, number, number ? (int64_t)least(lowest_bit, MAX_MULTIPLE) : MAX_MULTIPLE};
}

/* Moves both ends in to the nearest multiple. They cross when there is none. */
static Interval tighten(Interval x)
{
    Wide mask = x.multiple - 1;
    x.min = (x.min + mask) & ~mask;
    x.max &= ~mask;
    return is_single(x) ? single(x.min) : x;
}

Interval interval_of_type(Elem elem)
{
    Wide half = (Wide)1 << (8 * elem_bytes(elem) - 1);
    if (elem == ELEM_BOOL)
        return (Interval){0, 1, 1};
    if (elem_is(elem, CLASS_UNSIGNED))
        return (Interval){0, 2 * half - 1, 1};
    if (elem_is(elem, CLASS_SIGNED))
        return (Interval){-half, half - 1, 1};
    return (Interval){INT64_MIN, INT64_MAX, 1};
}

Interval interval_of_bits(Elem elem, uint64_t bits)
{
    return single(elem == ELEM_U64 ? (Wide)bits : (Wide)(int64_t)bits);
}

Interval interval_wrap(Elem elem, Interval x)
{
    Interval all = interval_of_type(elem);
    if (x.min >= all.min && x.max <= all.max)
        return tighten(x);
    if (is_single(x))
        return interval_of_bits(elem, scalar_wrap(elem, (uint64_t)x.min));
    return tighten((Interval){all.min, all.max, x.multiple});
}

Interval interval_join(Interval a, Interval b)
{
    return (Interval){least(a.min, b.min), most(a.max, b.max), common_multiple(a, b)};
}

Interval interval_meet(Interval a, Interval b)
{
    Interval both = tighten((Interval){most(a.min, b.min), least(a.max, b.max), (int64_t)most(a.multiple, b.multiple)});
    return both.min <= both.max ? both : a;
}

static Interval negate(Interval x)
{
    return (Interval){-x.max, -x.min, x.multiple};
}

static Interval add(Interval a, Interval b)
{
    return (Interval){a.min + b.min, a.max + b.max, common_multiple(a, b)};
}

static Interval absolute(Interval x)
{
    return (Interval){most(0, most(x.min, -x.max)), most(x.max, -x.min), x.multiple};
}

static Interval multiply(Elem elem, Interval a, Interval b)
{
    Interval product = interval_of_type(elem);
    product.multiple = (int64_t)least((Wide)a.multiple * b.multiple, MAX_MULTIPLE);
    Wide largest = 0;
    if (__builtin_mul_overflow(absolute(a).max, absolute(b).max, &largest))
        return product;
    product.min = least(least(a.min * b.min, a.min * b.max), least(a.max * b.min, a.max * b.max));
    product.max = most(most(a.min * b.min, a.min * b.max), most(a.max * b.min, a.max * b.max));
    return product;
}

static Interval divide(Interval a, Interval b)
{
    if (b.min < 0)
        return (Interval){-absolute(a).max, absolute(a).max, 1};
    Wide low = most(b.min, 1), high = most(b.max, 1);
    Interval quotient = {least(floor_divide(a.min, low), floor_divide(a.min, high)),
                         most(floor_divide(a.max, low), floor_divide(a.max, high)), 1};
    if (low == high && a.multiple % low == 0)
        quotient.multiple = a.multiple / (int64_t)low;
    return b.min == 0 ? interval_join(quotient, single(0)) : quotient;
}

static Interval modulo(Interval a, Interval b)
{
    Interval remainder = {least(b.min + 1, 0), most(b.max - 1, 0), common_multiple(a, b)};
    if (a.min >= 0)
        remainder.max = least(remainder.max, a.max);
    return remainder;
}

/* The values that need no more bits than those of `a` and `b` do. */
static Interval as_many_bits(Interval a, Interval b)
{
    Interval both = interval_join(a, b);
    Wide limit = 1;
    while (limit <= both.max || -limit > both.min)
        limit *= 2;
    return (Interval){both.min < 0 ? -limit : 0, limit - 1, both.multiple};
}

static Interval bitwise_and(Interval a, Interval b)
{
    Interval x = as_many_bits(a, b);
    x.multiple = (int64_t)most(a.multiple, b.multiple);
    if (a.min >= 0)
        x = (Interval){0, least(x.max, a.max), x.multiple};
    if (b.min >= 0)
        x = (Interval){0, least(x.max, b.max), x.multiple};
    return x;
}

static Interval bitwise_or(Interval a, Interval b)
{
    Interval x = as_many_bits(a, b);
    if (x.min == 0)
        x.min = most(a.min, b.min);
    return x;
}

static Interval shift(OpKind kind, Elem elem, Interval a, Interval count)
{
    if (count.min >= 0 && count.max < (Wide)8 * elem_bytes(elem)) {
        Interval factor = interval_join(single((Wide)1 << (int)count.min), single((Wide)1 << (int)count.max));
        return kind == OP_SHL ? multiply(elem, a, factor) : divide(a, factor);
    }
    Interval all = interval_of_type(elem);
    return kind == OP_SHL ? (Interval){all.min, all.max, a.multiple} : (Interval){least(a.min, 0), most(a.max, 0), 1};
}

static Interval truth(bool always, bool never)
{
    return (Interval){always, !never, 1};
}

static bool excludes(Interval a, Interval b)
{
    return a.max < b.min || (is_single(a) && a.multiple < b.multiple);
}

static Interval differ(Interval a, Interval b)
{
    return truth(excludes(a, b) || excludes(b, a), is_single(a) && is_single(b) && a.min == b.min);
}

static Interval invert(Elem elem, Interval x)
{
    Wide ones = elem_is(elem, CLASS_SIGNED) ? -1 : interval_of_type(elem).max;
    return (Interval){ones - x.max, ones - x.min, 1};
}

static Interval before_wrapping(OpKind kind, Elem elem, const Interval *x)
{
    switch (kind) {
    case OP_ADD: return add(x[0], x[1]);
    case OP_SUB: return add(x[0], negate(x[1]));
    case OP_MUL: return multiply(elem, x[0], x[1]);
    case OP_DIV: return divide(x[0], x[1]);
    case OP_CDIV: return negate(divide(negate(x[0]), x[1]));
    case OP_MOD: return modulo(x[0], x[1]);
    case OP_MIN: return (Interval){least(x[0].min, x[1].min), least(x[0].max, x[1].max), common_multiple(x[0], x[1])};
    case OP_MAX: return (Interval){most(x[0].min, x[1].min), most(x[0].max, x[1].max), common_multiple(x[0], x[1])};
    case OP_AND: return bitwise_and(x[0], x[1]);
    case OP_OR: return bitwise_or(x[0], x[1]);
    case OP_XOR: return as_many_bits(x[0], x[1]);
    case OP_SHL:
    case OP_SHR: return shift(kind, elem, x[0], x[1]);
    case OP_NOT: return invert(elem, x[0]);
    case OP_POPCOUNT:
    case OP_CLZ: return (Interval){0, (Wide)8 * elem_bytes(elem), 1};
    case OP_NEG: return negate(x[0]);
    case OP_ABS: return absolute(x[0]);
    case OP_EQ: return invert(ELEM_BOOL, differ(x[0], x[1]));
    case OP_NE: return differ(x[0], x[1]);
    case OP_LT: return truth(x[0].max < x[1].min, x[0].min >= x[1].max);
    case OP_LE: return truth(x[0].max <= x[1].min, x[0].min > x[1].max);
    case OP_SELECT: return is_single(x[0]) ? x[x[0].min ? 1 : 2] : interval_join(x[1], x[2]);
    case OP_CONVERT: return elem == ELEM_BOOL ? differ(x[0], single(0)) : x[0];
    case OP_BITCAST: return x[0];
    default: return interval_of_type(elem);
    }
}

Interval interval_evaluate(OpKind kind, Elem to, Elem from, const Interval *operands)
{
    if (!elem_is(from, CLASS_BITS))
        return interval_of_type(to);
    uint64_t bits[3] = {0};
    for (int i = 0; i < op_info[kind].operands; i++) {
        if (!is_single(operands[i]))
            return interval_wrap(to, before_wrapping(kind, to, operands));
        bits[i] = (uint64_t)operands[i].min;
    }
    return interval_of_bits(to, scalar_evaluate(kind, to, from, bits));
}
