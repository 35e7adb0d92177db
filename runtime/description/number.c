/* Integers are computed in 64 bits and wrapped. Floats are computed as doubles and then rounded, which is exact for
 * these operations because a double has more than twice the digits of any narrower type. */
#include "runtime/description/number.h"

#include <float.h>
#include <math.h>
#include <string.h>

const NumberType number_types[NUMBER_TYPES] = {
    [TILEC_BOOL] = {"bool", 1, false, 0, TENSOR_MAP_DATA_TYPE_UINT8},
    [TILEC_I8] = {"i8", 1, true, 0, TENSOR_MAP_DATA_TYPE_UINT8},
    [TILEC_I16] = {"i16", 2, true, 0, TENSOR_MAP_DATA_TYPE_UINT16},
    [TILEC_I32] = {"i32", 4, true, 0, TENSOR_MAP_DATA_TYPE_INT32},
    [TILEC_I64] = {"i64", 8, true, 0, TENSOR_MAP_DATA_TYPE_INT64},
    [TILEC_U8] = {"u8", 1, false, 0, TENSOR_MAP_DATA_TYPE_UINT8},
    [TILEC_U16] = {"u16", 2, false, 0, TENSOR_MAP_DATA_TYPE_UINT16},
    [TILEC_U32] = {"u32", 4, false, 0, TENSOR_MAP_DATA_TYPE_UINT32},
    [TILEC_U64] = {"u64", 8, false, 0, TENSOR_MAP_DATA_TYPE_UINT64},
    [TILEC_F16] = {"f16", 2, false, 11, TENSOR_MAP_DATA_TYPE_FLOAT16},
    [TILEC_BF16] = {"bf16", 2, false, 8, TENSOR_MAP_DATA_TYPE_BFLOAT16},
    [TILEC_F32] = {"f32", 4, false, 24, TENSOR_MAP_DATA_TYPE_FLOAT32},
    [TILEC_F64] = {"f64", 8, false, 53, TENSOR_MAP_DATA_TYPE_FLOAT64},
    [TILEC_E4M3] = {"e4m3", 1, false, 4, TENSOR_MAP_DATA_TYPE_UINT8},
    [TILEC_E5M2] = {"e5m2", 1, false, 3, TENSOR_MAP_DATA_TYPE_UINT8},
    [TILEC_E8M0] = {"e8m0", 1, false, 1, TENSOR_MAP_DATA_TYPE_UINT8},
    [TILEC_E2M1] = {"e2m1", 1, false, 2, TENSOR_MAP_DATA_TYPE_UINT8},
    [TILEC_E2M1X2] = {"e2m1x2", 1, false, 0, TENSOR_MAP_DATA_TYPE_UINT8},
};

enum { E8M0_BIAS = 127, E8M0_NAN = 255 };

const char *tilec_type_name(TilecType type)
{
    return (unsigned)type < NUMBER_TYPES ? number_types[type].name : NULL;
}

int tilec_type_bytes(TilecType type)
{
    return (unsigned)type < NUMBER_TYPES ? number_types[type].bytes : 0;
}

static int bit_width(TilecType type)
{
    return type == TILEC_BOOL ? 1 : type == TILEC_E2M1 ? 4 : 8 * number_types[type].bytes;
}

static uint64_t sign_bit(TilecType type)
{
    return UINT64_C(1) << (bit_width(type) - 1);
}

uint64_t number_wrap(TilecType type, uint64_t bits)
{
    int spare = 64 - bit_width(type);
    return number_types[type].is_signed ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits << spare >> spare;
}

/* Without its sign, a float's encoding counts the representable values up from 0. */
typedef struct FloatFormat {
    int fraction;
    int least_exponent; /* of a normal value */
    uint64_t overflow;  /* the first encoding that is not finite */
} FloatFormat;

static FloatFormat float_format(TilecType type)
{
    int fraction = number_types[type].digits - 1;
    int exponent_bits = bit_width(type) - 1 - fraction;
    uint64_t overflow = sign_bit(type) - (type == TILEC_E2M1 ? 0 : type == TILEC_E4M3 ? 1 : UINT64_C(1) << fraction);
    return (FloatFormat){fraction, 2 - (1 << (exponent_bits - 1)), overflow};
}

/* Forecasts are long formulas in f32, so the processor converts the values for which that is safe. Subnormal ones are
 * not: the caller may have had it flush them. */
static bool is_plain_f32(double number)
{
    return fabs(number) >= FLT_MIN && fabs(number) <= FLT_MAX;
}

static double float_decode(TilecType type, uint64_t bits)
{
    if (type == TILEC_F32) {
        float single = 0;
        memcpy(&single, &(uint32_t){(uint32_t)bits}, sizeof single);
        if (bits == 0 || is_plain_f32(single))
            return single;
    }
    if (type == TILEC_E8M0)
        return bits == E8M0_NAN ? NAN : ldexp(1, (int)bits - E8M0_BIAS);
    FloatFormat format = float_format(type);
    uint64_t count = bits & (sign_bit(type) - 1);
    double magnitude = count == format.overflow && type != TILEC_E4M3 ? INFINITY : NAN;
    if (count < format.overflow) {
        uint64_t binade = count >> format.fraction ? (count >> format.fraction) - 1 : 0;
        magnitude =
            ldexp((double)(count - (binade << format.fraction)), (int)binade + format.least_exponent - format.fraction);
    }
    return bits & sign_bit(type) ? -magnitude : magnitude;
}

static uint64_t exponent_encode(double number)
{
    int exponent = 0;
    double fraction = frexp(fmin(fmax(fabs(number), 0x1p-127), 0x1p127), &exponent);
    return isnan(number) ? E8M0_NAN : (uint64_t)(exponent - (fraction < 0.75) + E8M0_BIAS);
}

static uint64_t float_encode(TilecType type, double number)
{
    if (type == TILEC_F32 && (number == 0 || is_plain_f32(number))) {
        uint32_t bits = 0;
        memcpy(&bits, &(float){(float)number}, sizeof bits);
        return bits;
    }
    if (type == TILEC_E8M0)
        return exponent_encode(number);
    FloatFormat format = float_format(type);
    if (isnan(number))
        return type == TILEC_E2M1 ? format.overflow - 1 : format.overflow | UINT64_C(1) << (format.fraction - 1);

    uint64_t count = format.overflow;
    if (isfinite(number)) {
        int exponent = number == 0 || ilogb(number) < format.least_exponent ? format.least_exponent : ilogb(number);
        double steps = nearbyint(ldexp(fabs(number), format.fraction - exponent));
        count = ((uint64_t)(exponent - format.least_exponent) << format.fraction) + (uint64_t)steps;
    }
    bool saturates = type == TILEC_E4M3 || type == TILEC_E2M1 || (type == TILEC_E5M2 && isfinite(number));
    uint64_t most = format.overflow - saturates;
    return (count < most ? count : most) | (signbit(number) ? sign_bit(type) : 0);
}

static uint64_t float_to_integer(TilecType type, double number)
{
    bool is_signed = number_types[type].is_signed;
    double limit = ldexp(1, bit_width(type) - is_signed);
    if (isnan(number))
        return 0;
    if (number >= limit)
        return UINT64_MAX >> (64 - bit_width(type) + is_signed);
    if (number >= 0)
        return (uint64_t)number;
    return is_signed ? (uint64_t)(int64_t)fmax(number, -limit) : 0;
}

/* On the way to a narrower float, the low bits of a large integer fold into one, so that it is rounded only once. */
static uint64_t integer_to_float(TilecType to, TilecType from, uint64_t bits)
{
    const uint64_t low = 0xfff;
    bool negative = number_types[from].is_signed && (int64_t)bits < 0;
    uint64_t magnitude = negative ? -bits : bits;
    if (to != TILEC_F64 && magnitude >> number_types[TILEC_F64].digits && (magnitude & low))
        magnitude = (magnitude & ~low) | (low + 1) / 2;
    return float_encode(to, negative ? -(double)magnitude : (double)magnitude);
}

uint64_t number_convert(TilecType to, TilecType from, uint64_t bits)
{
    if (to == from)
        return bits;
    if (number_types[from].digits) {
        double number = float_decode(from, bits);
        if (to == TILEC_BOOL)
            return number != 0;
        return number_types[to].digits ? float_encode(to, number) : float_to_integer(to, number);
    }
    if (to == TILEC_BOOL)
        return bits != 0;
    return number_types[to].digits ? integer_to_float(to, from, bits) : number_wrap(to, bits);
}

/* NaN wins, and -0 is less than +0. */
static double float_choose(double x, double y, bool least)
{
    if (isnan(x) || isnan(y))
        return NAN;
    bool x_is_less = x == y ? signbit(x) != 0 : x < y;
    return x_is_less == least ? x : y;
}

static double float_remainder(double x, double y)
{
    double rest = fmod(x, y);
    return rest != 0 && signbit(rest) != signbit(y) ? rest + y : copysign(rest, y);
}

static uint64_t float_evaluate(FormulaKind kind, TilecType type, const uint64_t *operands)
{
    double x = float_decode(type, operands[0]);
    double y = float_decode(type, operands[1]);
    switch (kind) {
    case FORMULA_ADD: return float_encode(type, x + y);
    case FORMULA_SUB: return float_encode(type, x - y);
    case FORMULA_MUL: return float_encode(type, x * y);
    case FORMULA_DIV: return float_encode(type, x / y);
    case FORMULA_MOD: return float_encode(type, float_remainder(x, y));
    case FORMULA_MIN: return float_encode(type, float_choose(x, y, true));
    case FORMULA_MAX: return float_encode(type, float_choose(x, y, false));
    case FORMULA_FLOOR: return float_encode(type, floor(x));
    case FORMULA_CEIL: return float_encode(type, ceil(x));
    case FORMULA_ROUND: return float_encode(type, nearbyint(x));
    case FORMULA_SQRT: return float_encode(type, sqrt(x));
    case FORMULA_NEG: return operands[0] ^ sign_bit(type);
    case FORMULA_ABS: return operands[0] & ~sign_bit(type);
    case FORMULA_EQ: return x == y;
    case FORMULA_NE: return x != y;
    case FORMULA_LT: return x < y;
    case FORMULA_LE: return x <= y;
    default: return 0;
    }
}

typedef struct Division {
    uint64_t floor, rest;
} Division;

static Division divide(bool is_signed, uint64_t x, uint64_t y)
{
    if (y == 0)
        return (Division){0, 0};
    if (!is_signed)
        return (Division){x / y, x % y};
    if (y == UINT64_MAX) /* the least i64 over -1 would trap */
        return (Division){-x, 0};
    int64_t rest = (int64_t)x % (int64_t)y;
    uint64_t quotient = (uint64_t)((int64_t)x / (int64_t)y) - (rest != 0 && (rest < 0) != ((int64_t)y < 0));
    return (Division){quotient, x - quotient * y};
}

static uint64_t multiply_high(TilecType type, uint64_t x, uint64_t y)
{
    if (number_types[type].is_signed)
        return (uint64_t)((__int128)(int64_t)x * (int64_t)y >> bit_width(type));
    return (uint64_t)((unsigned __int128)x * y >> bit_width(type));
}

static uint64_t integer_evaluate(FormulaKind kind, TilecType type, uint64_t x, uint64_t y)
{
    bool is_signed = number_types[type].is_signed;
    bool less = is_signed ? (int64_t)x < (int64_t)y : x < y;
    uint64_t sign = is_signed && (int64_t)x < 0 ? UINT64_MAX : 0;
    bool shifts_out = y >= (uint64_t)bit_width(type);
    switch (kind) {
    case FORMULA_ADD: return x + y;
    case FORMULA_SUB: return x - y;
    case FORMULA_MUL: return x * y;
    case FORMULA_DIV: return divide(is_signed, x, y).floor;
    case FORMULA_MOD: return divide(is_signed, x, y).rest;
    case FORMULA_CDIV: {
        Division division = divide(is_signed, x, y);
        return division.floor + (division.rest != 0);
    }
    case FORMULA_MULHI: return multiply_high(type, x, y);
    case FORMULA_MIN: return less ? x : y;
    case FORMULA_MAX: return less ? y : x;
    case FORMULA_AND: return x & y;
    case FORMULA_OR: return x | y;
    case FORMULA_XOR: return x ^ y;
    case FORMULA_SHL: return shifts_out ? 0 : x << y;
    case FORMULA_SHR: return shifts_out ? sign : ((x ^ sign) >> y) ^ sign;
    case FORMULA_NOT: return ~x;
    case FORMULA_NEG: return -x;
    case FORMULA_ABS: return sign ? -x : x;
    case FORMULA_EQ: return x == y;
    case FORMULA_NE: return x != y;
    case FORMULA_LT: return less;
    case FORMULA_LE: return less || x == y;
    default: return 0;
    }
}

uint64_t number_evaluate(FormulaKind kind, TilecType to, TilecType from, const uint64_t operands[3])
{
    if (kind == FORMULA_SELECT)
        return operands[0] ? operands[1] : operands[2];
    if (kind == FORMULA_CONVERT)
        return number_convert(to, from, operands[0]);
    if (number_types[from].digits)
        return float_evaluate(kind, from, operands);
    return number_wrap(to, integer_evaluate(kind, from, operands[0], operands[1]));
}
