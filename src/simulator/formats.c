/* Every float format is decoded to a double, which holds it exactly, and encoded by one rounding routine. */
#include "formats.h"

#include <math.h>

#define X(name, spelling, kind, ...) {spelling, KIND_##kind, __VA_ARGS__},
const TypeInfo type_info[TYPE_COUNT] = {TYPES(X)};
#undef X

Type type_named(const char *name, size_t length)
{
    Type type = 0;
    while (type < TYPE_COUNT &&
           (strlen(type_info[type].name) != length || memcmp(type_info[type].name, name, length) != 0))
        type++;
    return type;
}

static int bias(const TypeInfo *format)
{
    return (1 << (format->exponent_bits - 1)) - 1;
}

/* The bits below the fraction that tf32 leaves unused. */
static int padding(const TypeInfo *format)
{
    return format->bits - 1 - format->exponent_bits - format->fraction_bits;
}

/* The first magnitude that is not finite. e4m3 has no infinity and only one NaN, and narrower types have neither. */
static uint64_t first_special(Type type)
{
    const TypeInfo *format = &type_info[type];
    if (format->bits < 8)
        return UINT64_C(1) << (format->bits - 1);
    return type == E4M3 ? 0x7f : zero_extend(UINT64_MAX, format->exponent_bits) << format->fraction_bits;
}

static double f64_of(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double power_of_two(int exponent)
{
    return f64_of((uint64_t)(exponent + 1023) << 52);
}

double float_decode(Type type, uint64_t bits)
{
    if (type == F64)
        return f64_of(bits);
    if (type == F32 || type == BF16)
        return f32_of(type == F32 ? bits : bits << 16);
    if (type == UE8M0)
        return (uint8_t)bits == 255 ? NAN : power_of_two((uint8_t)bits - 127);
    if (type == UE4M3) {
        type = E4M3;
        bits &= 0x7f;
    }
    const TypeInfo *format = &type_info[type];
    uint64_t magnitude = zero_extend(bits, format->bits - 1) >> padding(format);
    double sign = bits >> (format->bits - 1) & 1 ? -1 : 1;
    if (magnitude >= first_special(type))
        return magnitude == first_special(type) && type != E4M3 ? sign * INFINITY : NAN;
    int exponent = (int)(magnitude >> format->fraction_bits);
    uint64_t digits = zero_extend(magnitude, format->fraction_bits) | (uint64_t)(exponent > 0) << format->fraction_bits;
    return sign * (double)(int64_t)digits * power_of_two(MAX(exponent, 1) - bias(format) - format->fraction_bits);
}

static uint64_t assemble(const TypeInfo *format, bool negative, uint64_t magnitude)
{
    return (uint64_t)negative << (format->bits - 1) | magnitude << padding(format);
}

/* Whether to add one to `kept`, given the dropped bits as a fraction of 2^64. */
static bool rounds_up(Rounding rounding, bool negative, uint64_t kept, uint64_t dropped)
{
    const uint64_t half = UINT64_C(1) << 63;
    switch (rounding) {
    case ROUND_EVEN: return dropped > half || (dropped == half && kept & 1);
    case ROUND_AWAY: return dropped >= half;
    case ROUND_DOWN: return dropped && negative;
    case ROUND_UP: return dropped && !negative;
    case ROUND_ZERO: break;
    }
    return false;
}

/* Encodes digits * 2^scale. */
static uint64_t encode(Type type, bool negative, uint64_t digits, int scale, Rounding rounding)
{
    const TypeInfo *format = &type_info[type];
    if (!digits)
        return assemble(format, negative, 0);
    int zeros = __builtin_clzll(digits);
    digits <<= zeros;
    int exponent = scale + 63 - zeros + bias(format);
    int drop = 63 - format->fraction_bits + MAX(1 - exponent, 0);
    uint64_t kept = drop < 64 ? digits >> drop : 0;
    uint64_t dropped = drop <= 64 ? digits << (64 - drop) : 1;
    /* The leading digit adds the last one to the exponent, and so does a carry out of the fraction. */
    uint64_t magnitude = ((uint64_t)MAX(exponent - 1, 0) << format->fraction_bits) + kept;
    magnitude += rounds_up(rounding, negative, kept, dropped);
    if (magnitude >= first_special(type))
        magnitude = first_special(type) - !rounds_up(rounding, negative, 0, UINT64_MAX);
    return assemble(format, negative, magnitude);
}

/* ue8m0 has only powers of two, and NaN. The sign is dropped. */
static uint64_t encode_exponent(double value, Rounding rounding)
{
    if (!isfinite(value))
        return 255;
    int exponent;
    bool exact = frexp(fmax(fabs(value), power_of_two(-127)), &exponent) == 0.5;
    return MIN(exponent + 126 + (rounding == ROUND_UP && !exact), 255);
}

uint64_t float_encode(Type type, double value, Rounding rounding)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (type == F64)
        return bits;
    if (type == F32 && rounding == ROUND_EVEN)
        return bits_of_f32((float)value);
    if (type == UE8M0)
        return encode_exponent(value, rounding);
    const TypeInfo *format = &type_info[type];
    if (isnan(value))
        return assemble(format, false, zero_extend(UINT64_MAX, format->exponent_bits + format->fraction_bits));
    if (isinf(value))
        return assemble(format, value < 0, first_special(type));
    int exponent = (int)(bits >> 52 & 0x7ff);
    uint64_t digits = zero_extend(bits, 52) | (uint64_t)(exponent > 0) << 52;
    return encode(type, bits >> 63, digits, MAX(exponent, 1) - 1075, rounding);
}

uint64_t float_from_integer(Type type, bool negative, uint64_t magnitude, Rounding rounding)
{
    return encode(type, negative, magnitude, 0, rounding);
}

double float_largest(Type type)
{
    return float_decode(type, type == UE8M0 ? 254 : assemble(&type_info[type], false, first_special(type) - 1));
}

double float_flush(Type type, double value)
{
    return fabs(value) < power_of_two(1 - bias(&type_info[type])) ? copysign(0, value) : value;
}

double float_min(double a, double b)
{
    return a < b || isnan(b) || (a == b && signbit(a)) ? a : b;
}

double float_max(double a, double b)
{
    return a > b || isnan(b) || (a == b && !signbit(a)) ? a : b;
}
