/* Integers are computed in 64 bits and wrapped. Floats are computed in f64 and rounded to their type: f64 has more
 * than twice the digits of any other, so for + - * / and sqrt the second rounding never shows. Where it would, in fma
 * and in conversions from 64-bit integers, the first rounding is to odd, which remembers that something was lost.
 *
 * Every NaN that is computed is the positive quiet one, so that results do not depend on the host. */
#include "ir/core/scalar.h"

#include "ir/core/rounded.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

enum { F64_FRACTION = 52, F64_BIAS = 1023, E8M0_NAN = 255 };

static uint64_t bits_of(double number)
{
    uint64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static double double_of(uint64_t bits)
{
    double number = 0;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static int width(Elem elem)
{
    return elem == ELEM_BOOL ? 1 : elem_bits(elem);
}

static uint64_t top_bit(Elem elem)
{
    return UINT64_C(1) << (width(elem) - 1);
}

static int bias(Elem elem)
{
    return (1 << (elem_info[elem].exponent_bits - 1)) - 1;
}

/* The encoding after the largest finite one: infinity; NaN in a type without that; -0 in e2m1, which has neither. */
static uint64_t past_finite(Elem elem)
{
    uint64_t ones = top_bit(elem) - 1;
    if (elem_is(elem, CLASS_MICROSCALING))
        return elem == ELEM_E8M0 ? E8M0_NAN : top_bit(elem);
    return elem == ELEM_E4M3 ? ones : ones >> elem_info[elem].fraction_bits << elem_info[elem].fraction_bits;
}

uint64_t scalar_wrap(Elem elem, uint64_t bits)
{
    uint64_t top = top_bit(elem);
    bits &= top | (top - 1);
    return elem_is(elem, CLASS_SIGNED) ? (bits ^ top) - top : bits;
}

uint64_t scalar_max(Elem elem)
{
    if (elem_is(elem, CLASS_ANY_FLOAT))
        return past_finite(elem) - 1;
    return elem_is(elem, CLASS_SIGNED) ? top_bit(elem) - 1 : scalar_wrap(elem, UINT64_MAX);
}

uint64_t scalar_min(Elem elem)
{
    if (elem_is(elem, CLASS_ANY_FLOAT))
        return elem == ELEM_E8M0 ? 0 : scalar_max(elem) | top_bit(elem);
    return elem_is(elem, CLASS_SIGNED) ? -top_bit(elem) : 0;
}

static double decode_float(Elem elem, uint64_t bits)
{
    if (elem == ELEM_E8M0)
        return bits == E8M0_NAN ? NAN : ldexp(1, (int)bits - bias(elem));
    int fraction = elem_info[elem].fraction_bits;
    uint64_t magnitude = bits & (top_bit(elem) - 1);
    double number = 0;
    if (magnitude >= past_finite(elem))
        number = magnitude == past_finite(elem) && elem != ELEM_E4M3 ? INFINITY : NAN;
    else if (magnitude >> fraction)
        number =
            double_of((magnitude << (F64_FRACTION - fraction)) + ((uint64_t)(F64_BIAS - bias(elem)) << F64_FRACTION));
    else
        number = (double)magnitude * double_of((uint64_t)(F64_BIAS + 1 - bias(elem) - fraction) << F64_FRACTION);
    return double_of(bits_of(number) | (bits >> (width(elem) - 1) << 63));
}

double scalar_to_double(Elem elem, uint64_t bits)
{
    if (elem == ELEM_F64)
        return double_of(bits);
    if (elem_is(elem, CLASS_ANY_FLOAT))
        return decode_float(elem, bits);
    return elem_is(elem, CLASS_SIGNED) ? (double)(int64_t)bits : (double)bits;
}

/* Rounds the encoding of a positive f64 to a narrower type's, to nearest even. The exponent may come out too large. */
static uint64_t narrow_magnitude(Elem elem, uint64_t magnitude)
{
    int fraction = elem_info[elem].fraction_bits;
    int exponent = (int)(magnitude >> F64_FRACTION) - F64_BIAS + bias(elem);
    int dropped = F64_FRACTION - fraction + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > F64_FRACTION + 1)
        return 0;
    uint64_t one = UINT64_C(1) << F64_FRACTION;
    uint64_t digits = (magnitude & (one - 1)) | one;
    digits += (UINT64_C(1) << (dropped - 1)) - 1 + (digits >> dropped & 1);
    /* The leading digit adds one to the exponent, and a carry out of the fraction another. */
    return (digits >> dropped) + ((uint64_t)(exponent < 1 ? 0 : exponent - 1) << fraction);
}

/* The power of two nearest to the magnitude, or the larger of two. */
static uint64_t encode_exponent(double number)
{
    uint64_t rounded = (bits_of(fabs(number)) + (UINT64_C(1) << (F64_FRACTION - 1))) >> F64_FRACTION;
    int code = (int)rounded - F64_BIAS + bias(ELEM_E8M0);
    return isnan(number) ? E8M0_NAN : code < 0 ? 0 : code < E8M0_NAN ? (uint64_t)code : E8M0_NAN - 1;
}

static uint64_t encode_float(Elem elem, double number)
{
    uint64_t limit = past_finite(elem);
    if (elem == ELEM_E8M0)
        return encode_exponent(number);
    if (isnan(number))
        return elem == ELEM_E2M1 ? limit - 1 : limit | UINT64_C(1) << (elem_info[elem].fraction_bits - 1);
    if (elem == ELEM_F64)
        return bits_of(number);
    uint64_t magnitude = narrow_magnitude(elem, bits_of(fabs(number)));
    if (magnitude >= limit) {
        bool saturates = elem_is(elem, CLASS_NARROW_FLOAT) && !(elem == ELEM_E5M2 && isinf(number));
        magnitude = saturates ? limit - 1 : limit;
    }
    return magnitude | (bits_of(number) >> 63 << (width(elem) - 1));
}

uint64_t scalar_from_double(Elem elem, double number)
{
    if (elem_is(elem, CLASS_ANY_FLOAT))
        return encode_float(elem, number);
    if (elem == ELEM_BOOL)
        return number != 0;
    if (isnan(number))
        return 0;
    if (number <= scalar_to_double(elem, scalar_min(elem)))
        return scalar_min(elem);
    if (number >= scalar_to_double(elem, scalar_max(elem)))
        return scalar_max(elem);
    return number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
}

uint64_t scalar_to_tf32(uint64_t bits)
{
    const uint64_t unit = UINT64_C(1) << TF32_DROPPED_BITS;
    return isnan(decode_float(ELEM_F32, bits)) ? bits : (bits + unit / 2 - 1 + bits / unit % 2) & -unit;
}

uint64_t scalar_flush(Elem elem, uint64_t bits)
{
    return (bits & ~top_bit(elem)) >> elem_info[elem].fraction_bits ? bits : bits & top_bit(elem);
}

static double integer_rounded_to_odd(Elem elem, uint64_t bits)
{
    const uint64_t excess = (UINT64_C(1) << (63 - F64_FRACTION)) - 1;
    bool negative = elem_is(elem, CLASS_SIGNED) && (int64_t)bits < 0;
    uint64_t magnitude = negative ? -bits : bits;
    if (magnitude >> (F64_FRACTION + 1) && (magnitude & excess))
        magnitude = (magnitude & ~excess) | (excess + 1);
    return negative ? -(double)magnitude : (double)magnitude;
}

static uint64_t convert(Elem to, Elem from, uint64_t bits)
{
    if (to == from)
        return bits;
    if (elem_is(from, CLASS_ANY_FLOAT) || to == ELEM_F64 || to == ELEM_BOOL)
        return scalar_from_double(to, scalar_to_double(from, bits));
    return elem_is(to, CLASS_ANY_FLOAT) ? encode_float(to, integer_rounded_to_odd(from, bits)) : scalar_wrap(to, bits);
}

/* For operands narrower than f64, whose product is exact. */
static double fma_rounded_to_odd(double x, double y, double z)
{
    double sum = x * y + z;
    double z_part = sum - x * y;
    double lost = (x * y - (sum - z_part)) + (z - z_part);
    if (!isfinite(sum) || lost == 0 || (bits_of(sum) & 1))
        return sum;
    return nextafter(sum, lost > 0 ? INFINITY : -INFINITY);
}

static double float_modulo(double x, double y)
{
    double rest = fmod(x, y);
    if (rest == 0)
        return copysign(0, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

static double float_minimum(double x, double y)
{
    return isnan(x) || x < y || (x == y && signbit(x)) ? x : y;
}

static double float_function(OpKind kind, double x, double y)
{
    switch (kind) {
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_DIV: return x / y;
    case OP_MOD: return float_modulo(x, y);
    case OP_MIN: return float_minimum(x, y);
    case OP_MAX: return -float_minimum(-x, -y);
    case OP_MINNUM: return isnan(x) || isnan(y) ? (isnan(x) ? y : x) : float_minimum(x, y);
    case OP_MAXNUM: return -float_function(OP_MINNUM, -x, -y);
    case OP_FLOOR: return floor(x);
    case OP_CEIL: return ceil(x);
    case OP_ROUND: return nearbyint(x);
    case OP_SQRT: return sqrt(x);
    case OP_RSQRT: return 1 / sqrt(x);
    case OP_EXP: return exp(x);
    case OP_EXP2: return exp2(x);
    case OP_EXPM1: return expm1(x);
    case OP_LOG: return log(x);
    case OP_LOG2: return log2(x);
    case OP_LOG1P: return log1p(x);
    case OP_POW: return pow(x, y);
    case OP_SIN: return sin(x);
    case OP_COS: return cos(x);
    case OP_TAN: return tan(x);
    case OP_ATAN2: return atan2(x, y);
    case OP_SINH: return sinh(x);
    case OP_COSH: return cosh(x);
    case OP_TANH: return tanh(x);
    case OP_ERF: return erf(x);
    case OP_ERFC: return erfc(x);
    default: return NAN;
    }
}

static uint64_t evaluate_float(OpKind kind, Elem elem, const uint64_t *operands)
{
    double x = scalar_to_double(elem, operands[0]);
    double y = op_info[kind].operands > 1 ? scalar_to_double(elem, operands[1]) : 0;
    switch (kind) {
    case OP_NEG: return operands[0] ^ top_bit(elem);
    case OP_ABS: return operands[0] & ~top_bit(elem);
    case OP_TF32: return isnan(x) ? encode_float(elem, x) : scalar_to_tf32(operands[0]);
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return x < y;
    case OP_LE: return x <= y;
    case OP_FMA: {
        double z = scalar_to_double(elem, operands[2]);
        return encode_float(elem, elem == ELEM_F64 ? fma(x, y, z) : fma_rounded_to_odd(x, y, z));
    }
    default: return encode_float(elem, float_function(kind, x, y));
    }
}

/* Holds any i64 and any u64. */
typedef __int128 Wide;

static Wide floor_quotient(Wide x, Wide y)
{
    if (y == 0)
        return 0;
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

static Wide integer_function(OpKind kind, int bits, Wide x, Wide y)
{
    bool shifts_out = y < 0 || y >= bits;
    switch (kind) {
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return (Wide)((uint64_t)x * (uint64_t)y);
    case OP_DIV: return floor_quotient(x, y);
    case OP_MOD: return y == 0 ? 0 : x - floor_quotient(x, y) * y;
    case OP_CDIV: return -floor_quotient(-x, y);
    case OP_MULHI: return (Wide)((unsigned __int128)x * (unsigned __int128)y >> bits);
    case OP_MIN: return x < y ? x : y;
    case OP_MAX: return x < y ? y : x;
    case OP_AND: return x & y;
    case OP_OR: return x | y;
    case OP_XOR: return x ^ y;
    case OP_SHL: return shifts_out ? 0 : (uint64_t)x << y;
    case OP_SHR: return x >> (shifts_out ? bits : y);
    case OP_NOT: return ~x;
    case OP_POPCOUNT: return __builtin_popcountll((uint64_t)x << (64 - bits));
    case OP_CLZ: return x ? __builtin_clzll((uint64_t)x << (64 - bits)) : bits;
    case OP_NEG: return -x;
    case OP_ABS: return x < 0 ? -x : x;
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return x < y;
    case OP_LE: return x <= y;
    default: return 0;
    }
}

static Wide widen(Elem elem, uint64_t bits)
{
    return elem_is(elem, CLASS_SIGNED) ? (Wide)(int64_t)bits : (Wide)bits;
}

uint64_t scalar_evaluate(OpKind kind, Elem to, Elem from, const uint64_t *operands)
{
    if (kind == OP_SELECT)
        return operands[operands[0] ? 1 : 2];
    if (kind == OP_CONVERT)
        return convert(to, from, operands[0]);
    if (kind == OP_BITCAST)
        return scalar_wrap(to, operands[0]);
    if (elem_is(from, CLASS_ANY_FLOAT))
        return evaluate_float(kind, from, operands);
    Wide y = op_info[kind].operands > 1 ? widen(from, operands[1]) : 0;
    return scalar_wrap(to, (uint64_t)integer_function(kind, width(from), widen(from, operands[0]), y));
}

/* What is volatile here keeps the arithmetic between the changes of mode. */
static double compute_directed(OpKind kind, Elem elem, RoundingMode rounding, const uint64_t *operands)
{
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    volatile double x[3] = {0};
    for (int i = 0; i < op_info[kind].operands; i++)
        x[i] = scalar_to_double(elem, operands[i]);
    int before = fegetround();
    fesetround(modes[rounding]);
    volatile double wide = kind == OP_FMA ? fma(x[0], x[1], x[2]) : float_function(kind, x[0], x[1]);
    volatile float narrow = (float)wide;
    fesetround(before);
    return elem == ELEM_F32 ? narrow : wide;
}

static uint64_t evaluate_rounded(const Op *op, Elem elem, const uint64_t *operands)
{
    OpKind kind = nearest_kind((Computes)attr_int(op, ATTR_COMPUTES, 0));
    RoundingMode rounding = (RoundingMode)attr_int(op, ATTR_ROUNDING, ROUNDING_NEAREST);
    bool flushes = attr_has(op, ATTR_FLUSH);
    uint64_t x[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        x[i] = flushes ? scalar_flush(elem, operands[i]) : operands[i];
    uint64_t bits = rounding == ROUNDING_NEAREST ? evaluate_float(kind, elem, x)
                                                 : encode_float(elem, compute_directed(kind, elem, rounding, x));
    return flushes ? scalar_flush(elem, bits) : bits;
}

uint64_t op_evaluate(const Op *op, const uint64_t *operands)
{
    Elem to = result(op, 0)->type.elem, from = operand(op, op->operand_count - 1)->type.elem;
    return op->kind == OP_ROUNDED ? evaluate_rounded(op, to, operands) : scalar_evaluate(op->kind, to, from, operands);
}
