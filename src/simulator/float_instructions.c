/* Floating-point arithmetic, comparisons and conversions.
 *
 * Operands are widened to doubles, and the result is rounded once more to its type. For a narrower type that gives
 * the correctly rounded sum, product, quotient and root; only fma needs more care. Approximate instructions are as
 * accurate as exact ones. */
#include "machine.h"

#include <fenv.h>
#include <math.h>

typedef double Values[WARP_SIZE];
typedef void Arithmetic(Values result, Values operands[3], const Instr *in);

/* Reads one element of each lane's operand. */
static void widen(Values values, const uint64_t *row, Type whole, int index, unsigned flags)
{
    Type type = type_info[whole].element;
    int shift = index * type_info[type].bits;
    if (type == F32 || type == BF16)
        for (int lane = 0; lane < WARP_SIZE; lane++)
            values[lane] = f32_of(row[lane] >> shift << (type == BF16 ? 16 : 0));
    else
        for (int lane = 0; lane < WARP_SIZE; lane++)
            values[lane] = float_decode(type, row[lane] >> shift);
    for (int lane = 0; flags & FLAG_FTZ && lane < WARP_SIZE; lane++)
        values[lane] = float_flush(type, values[lane]);
}

static double clamp(double value, Type type, unsigned flags)
{
    if (flags & FLAG_SAT)
        return value > 0 ? MIN(value, 1) : 0;
    if (flags & FLAG_RELU && signbit(value) && !isnan(value))
        return 0;
    if (flags & FLAG_SATFINITE && fabs(value) > float_largest(type))
        return copysign(float_largest(type), value);
    return value;
}

/* Rounds values into one element of a row. Element 0 comes first. */
static void narrow(Row row, const Values values, Type whole, int index, Rounding rounding, unsigned flags)
{
    Type type = type_info[whole].element;
    if (whole == F32 && rounding == ROUND_EVEN && !(flags & (FLAG_FTZ | FLAG_SAT))) {
        for (int lane = 0; lane < WARP_SIZE; lane++)
            row[lane] = bits_of_f32((float)values[lane]);
        return;
    }
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        uint64_t bits = float_encode(type, clamp(values[lane], type, flags), rounding);
        if (flags & FLAG_FTZ && float_flush(type, float_decode(type, bits)) == 0)
            bits &= UINT64_C(1) << (type_info[type].bits - 1);
        row[lane] = (index ? row[lane] : 0) | bits << index * type_info[type].bits;
    }
}

static void run_arithmetic(Warp *warp, const Instr *in, Lanes lanes, Arithmetic *volatile compute)
{
    static const int modes[] = {[ROUND_ZERO] = FE_TOWARDZERO, [ROUND_DOWN] = FE_DOWNWARD, [ROUND_UP] = FE_UPWARD};
    const Opcode *op = in->op;
    Row result;
    for (int index = 0; index < type_info[op->types[0]].elements; index++) {
        Values operands[3], values;
        for (int i = 1; i < in->operand_count; i++) {
            bool narrower = op->type_count > 1 && i + 1 < in->operand_count; /* all but the addend, in mixed forms */
            widen(operands[i - 1], source(warp, in, i), op->types[narrower], index, op->flags);
        }
        if (op->rounding)
            fesetround(modes[op->rounding]);
        compute(values, operands, in); /* volatile, so that no arithmetic moves across a change of mode */
        if (op->rounding)
            fesetround(FE_TONEAREST);
        narrow(result, values, op->types[0], index, op->rounding, op->flags);
    }
    put(warp, in, 0, lanes, result);
}

/* A product of narrow floats is exact in a double. An inexact sum is made odd, so that it cannot pass for a tie. */
static double fused(double a, double b, double c, const Opcode *op)
{
    if (op->types[0] == F64 || op->rounding)
        return fma(a, b, c);
    double product = a * b, sum = product + c, part = sum - product;
    double error = (product - (sum - part)) + (c - part);
    if (error == 0 || !isfinite(sum))
        return sum;
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    bits = (bits - ((error < 0) != (sum < 0))) | 1;
    memcpy(&sum, &bits, sizeof sum);
    return sum;
}

static double extreme(double (*choose)(double, double), double a, double b, const Opcode *op)
{
    return op->flags & FLAG_NAN && (isnan(a) || isnan(b)) ? NAN : choose(a, b);
}

/* The f64 approximations with .ftz read and write the upper 32 bits only. */
static double upper_word(double value)
{
    return isnan(value) ? value : float_decode(F64, float_encode(F64, value, ROUND_EVEN) >> 32 << 32);
}

#define FLOAT_OP(name, expression)                                                                                     \
    static void compute_##name(Values result, Values operands[3], __attribute__((unused)) const Instr *in)             \
    {                                                                                                                  \
        for (int lane = 0; lane < WARP_SIZE; lane++)                                                                   \
            result[lane] = (expression);                                                                               \
    }                                                                                                                  \
    static void run_##name(Warp *warp, const Instr *in, Lanes lanes)                                                   \
    {                                                                                                                  \
        run_arithmetic(warp, in, lanes, compute_##name);                                                               \
    }
#define A operands[0][lane]
#define B operands[1][lane]
#define C operands[2][lane]

// clang-format off
FLOAT_OP(add, A + B)
FLOAT_OP(sub, A - B)
FLOAT_OP(mul, A * B)
FLOAT_OP(fma, fused(A, B, C, in->op))
FLOAT_OP(div, A / B)
FLOAT_OP(div_approx, A * float_flush(F32, (float)(1 / B)))
FLOAT_OP(min, extreme(float_min, extreme(float_min, A, B, in->op), in->operand_count > 3 ? C : B, in->op))
FLOAT_OP(max, extreme(float_max, extreme(float_max, A, B, in->op), in->operand_count > 3 ? C : B, in->op))
FLOAT_OP(abs, fabs(A))
FLOAT_OP(neg, -A)
FLOAT_OP(rcp, 1 / A)
FLOAT_OP(rcp_upper_word, upper_word(1 / upper_word(A)))
FLOAT_OP(sqrt, sqrt(A))
FLOAT_OP(rsqrt, 1 / sqrt(A))
FLOAT_OP(rsqrt_upper_word, upper_word(1 / sqrt(upper_word(A))))
FLOAT_OP(ex2, exp2(A))
FLOAT_OP(lg2, log2(A))
FLOAT_OP(sin, sin(A))
FLOAT_OP(cos, cos(A))
FLOAT_OP(tanh, tanh(A))
// clang-format on

/* The sign comes from the first operand. */
static void run_copysign(Warp *warp, const Instr *in, Lanes lanes)
{
    uint64_t sign = UINT64_C(1) << (type_info[in->op->types[0]].bits - 1);
    FOR_LANES (lane, lanes)
        target(warp, in, 0)[lane] = (source(warp, in, 1)[lane] & sign) | (source(warp, in, 2)[lane] & ~sign);
}

enum { IS_NORMAL = 1, IS_SUBNORMAL = 2, IS_INFINITE = 4, IS_NAN = 8 };

/* testp counts zero as normal. */
static void run_testp(Warp *warp, const Instr *in, Lanes lanes)
{
    Type type = in->op->types[0];
    FOR_LANES (lane, lanes) {
        double a = float_decode(type, source(warp, in, 1)[lane]);
        int class = isnan(a) ? IS_NAN : isinf(a) ? IS_INFINITE : float_flush(type, a) != a ? IS_SUBNORMAL : IS_NORMAL;
        target(warp, in, 0)[lane] = (class & in->op->form->variant) != 0;
    }
}

static void compare(const Warp *warp, const Instr *in, Type type, int index, Row holds)
{
    const TypeInfo info = type_info[type];
    const uint64_t *left = source(warp, in, 1), *right = source(warp, in, 2);
    uint64_t wanted = in->op->comparison;
    if (info.kind == KIND_FLOAT) {
        Values a, b;
        widen(a, left, type, index, in->op->flags);
        widen(b, right, type, index, in->op->flags);
        for (int lane = 0; lane < WARP_SIZE; lane++)
            holds[lane] = (wanted & (a[lane] < b[lane]    ? LESS
                                     : a[lane] == b[lane] ? EQUAL
                                     : a[lane] > b[lane]  ? GREATER
                                                          : UNORDERED)) != 0;
        return;
    }
    uint64_t flip = (uint64_t)(info.kind == KIND_SIGNED) << (info.bits - 1);
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        uint64_t a = zero_extend(left[lane] ^ flip, info.bits), b = zero_extend(right[lane] ^ flip, info.bits);
        holds[lane] = wanted >> ((a >= b) + (a > b)) & 1;
    }
}

static void join_with_predicate(const Warp *warp, const Instr *in, Row holds)
{
    for (int lane = 0; in->operand_count > 3 && lane < WARP_SIZE; lane++)
        holds[lane] = combine(in->op->combine, B32, holds[lane], truth(warp, in, 3, lane));
}

/* A second result is the second element's comparison, or else the first one's opposite. */
static void run_setp(Warp *warp, const Instr *in, Lanes lanes)
{
    Type type = in->op->types[0];
    Row holds[2];
    int count = in->operands[0].count;
    compare(warp, in, type, 0, holds[0]);
    if (type_info[type].elements > 1)
        compare(warp, in, type, 1, holds[1]);
    else
        for (int lane = 0; count > 1 && lane < WARP_SIZE; lane++)
            holds[1][lane] = !holds[0][lane];
    for (int i = 0; i < count; i++)
        join_with_predicate(warp, in, holds[i]);
    for (int i = 0; i < count; i++)
        put(warp, in, i, lanes, holds[i]);
}

static void run_set(Warp *warp, const Instr *in, Lanes lanes)
{
    const TypeInfo *to = &type_info[in->op->types[0]];
    int elements = type_info[in->op->types[1]].elements, bits = to->bits * to->elements / elements;
    uint64_t yes = to->kind == KIND_FLOAT ? float_encode(to->element, 1, ROUND_EVEN) : zero_extend(UINT64_MAX, bits);
    Row holds, result = {0};
    for (int index = 0; index < elements; index++) {
        compare(warp, in, in->op->types[1], index, holds);
        join_with_predicate(warp, in, holds);
        for (int lane = 0; lane < WARP_SIZE; lane++)
            result[lane] |= holds[lane] * yes << index * bits;
    }
    put(warp, in, 0, lanes, result);
}

static uint64_t largest_integer(const TypeInfo *type)
{
    return zero_extend(UINT64_MAX, type->bits - (type->kind == KIND_SIGNED));
}

static uint64_t least_integer(const TypeInfo *type)
{
    return type->kind == KIND_SIGNED ? ~largest_integer(type) : 0;
}

static void run_integer_to_integer(Warp *warp, const Instr *in, Lanes lanes)
{
    const TypeInfo to = type_info[in->op->types[0]], from = type_info[in->op->types[1]];
    const uint64_t *row = source(warp, in, 1);
    Row result;
    for (int lane = 0; lane < WARP_SIZE; lane++)
        result[lane] = extend(extend(row[lane], &from), &to);
    for (int lane = 0; in->op->flags & FLAG_SAT && lane < WARP_SIZE; lane++) {
        uint64_t value = extend(row[lane], &from);
        if (from.kind == KIND_SIGNED && (int64_t)value < 0)
            result[lane] = (uint64_t)MAX((int64_t)value, (int64_t)least_integer(&to));
        else
            result[lane] = MIN(value, largest_integer(&to));
    }
    put(warp, in, 0, lanes, result);
}

static void run_integer_to_float(Warp *warp, const Instr *in, Lanes lanes)
{
    const Opcode *op = in->op;
    const TypeInfo *from = &type_info[op->types[1]];
    FOR_LANES (lane, lanes) {
        uint64_t value = extend(source(warp, in, 1)[lane], from);
        bool negative = from->kind == KIND_SIGNED && (int64_t)value < 0;
        if (op->flags & FLAG_SAT)
            value = !negative && value;
        target(warp, in, 0)[lane] =
            float_from_integer(op->types[0], negative && value, negative ? -value : value, op->rounding);
    }
}

static double round_whole(double value, Rounding rounding)
{
    return rounding == ROUND_ZERO   ? trunc(value)
           : rounding == ROUND_DOWN ? floor(value)
           : rounding == ROUND_UP   ? ceil(value)
                                    : rint(value);
}

/* NaN gives 0, unless either type has 64 bits: then it gives the top bit. */
static void run_float_to_integer(Warp *warp, const Instr *in, Lanes lanes)
{
    const Opcode *op = in->op;
    const TypeInfo *to = &type_info[op->types[0]];
    uint64_t from_nan = to->bits == 64 || op->types[1] == F64 ? UINT64_C(1) << (to->bits - 1) : 0;
    Values values;
    widen(values, source(warp, in, 1), op->types[1], 0, op->flags);
    FOR_LANES (lane, lanes) {
        double value = round_whole(values[lane], op->rounding);
        target(warp, in, 0)[lane] = isnan(value)                                  ? extend(from_nan, to)
                                    : value <= (double)(int64_t)least_integer(to) ? least_integer(to)
                                    : value >= (double)largest_integer(to)        ? largest_integer(to)
                                    : value < 0                                   ? (uint64_t)(int64_t)value
                                                                                  : (uint64_t)value;
    }
}

/* Of two sources, the first fills the upper element. .ftz concerns f32 alone. */
static void run_float_to_float(Warp *warp, const Instr *in, Lanes lanes)
{
    const Opcode *op = in->op;
    Type to = op->types[0], from = op->types[1];
    Row result;
    for (int index = 0; index < type_info[to].elements; index++) {
        Values values;
        bool two = in->operand_count > 2;
        widen(values, source(warp, in, two ? 2 - index : 1), from, two ? 0 : index, from == F32 ? op->flags : 0);
        for (int lane = 0; op->flags & FLAG_INTEGRAL && lane < WARP_SIZE; lane++)
            values[lane] = round_whole(values[lane], op->rounding);
        narrow(result, values, to, index, op->rounding, to == F32 ? op->flags : op->flags & ~FLAG_FTZ);
    }
    put(warp, in, 0, lanes, result);
}

#define FLOATS "f32|f64|f32x2|" HALF_TYPES
#define SCALAR_FLOATS "f16|bf16|f32|f64"
#define ALL_INTEGERS "u8|s8|" INTEGER_TYPES
#define WHOLE "rni|rzi|rmi|rpi"
#define ORDERS "eq|ne|lt|le|gt|ge"
#define INTEGER_TEST ORDERS "|lo|ls|hi|hs and|or|xor?"
#define FLOAT_TEST ORDERS "|equ|neu|ltu|leu|gtu|geu|num|nan and|or|xor? ftz?"

const Form float_forms[] = {
    {"add", ROUNDINGS "? ftz? sat?", FLOATS, "dss", .run = run_add},
    {"sub", ROUNDINGS "? ftz? sat?", FLOATS, "dss", .run = run_sub},
    {"mul", ROUNDINGS "? ftz? sat?", FLOATS, "dss", .run = run_mul},
    {"fma|mad", ROUNDINGS " ftz? sat|relu?", FLOATS, "dsss", .run = run_fma},
    {"add", ROUNDINGS "? sat?", "f32 f16|bf16", "dss", .run = run_add},
    {"sub", ROUNDINGS "? sat?", "f32 f16|bf16", "dss", .run = run_sub},
    {"fma", ROUNDINGS " sat?", "f32 f16|bf16", "dsss", .run = run_fma},
    {"div", ROUNDINGS "|full ftz?", "f32|f64", "dss", .run = run_div},
    {"div", "approx ftz?", "f32", "dss", .run = run_div_approx},
    {"min", "ftz? NaN?", FLOATS, "dss?s", .run = run_min},
    {"max", "ftz? NaN?", FLOATS, "dss?s", .run = run_max},
    {"abs", "ftz?", FLOATS, "ds", .run = run_abs},
    {"neg", "ftz?", FLOATS, "ds", .run = run_neg},
    {"rcp", "approx ftz", "f64", "ds", .run = run_rcp_upper_word},
    {"rsqrt", "approx ftz", "f64", "ds", .run = run_rsqrt_upper_word},
    {"rcp", ROUNDINGS "|approx ftz?", "f32|f64", "ds", .run = run_rcp},
    {"sqrt", ROUNDINGS "|approx ftz?", "f32|f64", "ds", .run = run_sqrt},
    {"rsqrt", "approx ftz?", "f32|f64", "ds", .run = run_rsqrt},
    {"ex2", "approx ftz?", "f32|" HALF_TYPES, "ds", .run = run_ex2},
    {"lg2", "approx ftz?", "f32", "ds", .run = run_lg2},
    {"sin", "approx ftz?", "f32", "ds", .run = run_sin},
    {"cos", "approx ftz?", "f32", "ds", .run = run_cos},
    {"tanh", "approx", "f32|" HALF_TYPES, "ds", .run = run_tanh},
    {"copysign", "", "f32|f64", "dss", .run = run_copysign},
    {"testp", "finite", "f32|f64", "ds", .run = run_testp, .variant = IS_NORMAL | IS_SUBNORMAL},
    {"testp", "infinite", "f32|f64", "ds", .run = run_testp, .variant = IS_INFINITE},
    {"testp", "number", "f32|f64", "ds", .run = run_testp, .variant = ~IS_NAN},
    {"testp", "notanumber", "f32|f64", "ds", .run = run_testp, .variant = IS_NAN},
    {"testp", "normal", "f32|f64", "ds", .run = run_testp, .variant = IS_NORMAL},
    {"testp", "subnormal", "f32|f64", "ds", .run = run_testp, .variant = IS_SUBNORMAL},
    {"setp", INTEGER_TEST, BIT_TYPES "|" INTEGER_TYPES, "pss?s", .run = run_setp},
    {"setp", FLOAT_TEST, FLOATS, "pss?s", .run = run_setp},
    {"set", INTEGER_TEST, "u32|s32|f32|f16|bf16 " BIT_TYPES "|" INTEGER_TYPES, "dss?s", .run = run_set},
    {"set", FLOAT_TEST, "u16|s16|u32|s32|f32|" HALF_TYPES " " FLOATS, "dss?s", .run = run_set},
    {"cvt", "sat?", ALL_INTEGERS " " ALL_INTEGERS, "ds", .run = run_integer_to_integer},
    {"cvt", ROUNDINGS " ftz? sat?", SCALAR_FLOATS " " ALL_INTEGERS, "ds", .run = run_integer_to_float},
    {"cvt", WHOLE " ftz? sat?", ALL_INTEGERS " " SCALAR_FLOATS, "ds", .run = run_float_to_integer},
    {"cvt", ROUNDINGS "|" WHOLE "? ftz? sat?", SCALAR_FLOATS " " SCALAR_FLOATS, "ds", .run = run_float_to_float},
    {"cvt", "rn|rz|rna relu? satfinite?", "f16|bf16|tf32 f32", "ds", .run = run_float_to_float},
    {"cvt", "rn|rz relu? satfinite?", "f16x2|bf16x2 f32", "dss", .run = run_float_to_float},
    {"cvt", "rn relu? satfinite", "e4m3x2|e5m2x2|e2m1x2 f32", "dss", .run = run_float_to_float},
    {"cvt", "rn relu? satfinite", "e4m3x2|e5m2x2|e2m1x2 f16x2|bf16x2", "ds", .run = run_float_to_float},
    {"cvt", "rn relu?", "f16x2|bf16x2 e4m3x2|e5m2x2|e2m1x2", "ds", .run = run_float_to_float},
    {"cvt", "rz|rp satfinite?", "ue8m0x2 f32", "dss", .run = run_float_to_float},
    {"cvt", "rz|rp satfinite?", "ue8m0x2 bf16x2", "ds", .run = run_float_to_float},
    {"cvt", "rn", "bf16x2 ue8m0x2", "ds", .run = run_float_to_float},
    {0},
};
