/* Integer and bit instructions. Each is an expression on operands that have been widened to 64 bits, so one serves
 * every width; whoever reads the result ignores its excess bits. */
#include "machine.h"

typedef unsigned __int128 Wide;

/* Defines run_NAME. In the expression, a and b are extended by their type; x, y and z are operands 2 to 4 as they
 * are. Lanes that are not running compute on poison, so no expression may trap. */
#define INTEGER_OP(name, expression)                                                                                   \
    static void run_##name(Warp *warp, const Instr *in, Lanes lanes)                                                   \
    {                                                                                                                  \
        const TypeInfo type = type_info[in->op->types[0]];                                                             \
        const uint64_t *rows[4];                                                                                       \
        for (int i = 0; i < 4; i++)                                                                                    \
            rows[i] = source(warp, in, MIN(i + 1, in->operand_count - 1));                                             \
        Row result;                                                                                                    \
        for (int lane = 0; lane < WARP_SIZE; lane++) {                                                                 \
            __attribute__((unused)) uint64_t x = rows[1][lane], y = rows[2][lane], z = rows[3][lane],                  \
                                             a = extend(rows[0][lane], &type), b = extend(x, &type);                   \
            result[lane] = (expression);                                                                               \
        }                                                                                                              \
        put(warp, in, 0, lanes, result);                                                                               \
    }

static inline bool less(uint64_t a, uint64_t b, const TypeInfo *type)
{
    uint64_t flip = (uint64_t)(type->kind == KIND_SIGNED) << 63;
    return (a ^ flip) < (b ^ flip);
}

static inline uint64_t high_product(uint64_t a, uint64_t b, const TypeInfo *type)
{
    if (type->bits < 64)
        return a * b >> type->bits;
    return (uint64_t)((type->kind == KIND_SIGNED ? (Wide)((__int128)(int64_t)a * (int64_t)b) : (Wide)a * b) >> 64);
}

/* PTX leaves division by zero unspecified; the hardware gives all ones. */
static uint64_t quotient(uint64_t a, uint64_t b, const TypeInfo *type)
{
    if (!b)
        return UINT64_MAX;
    if (type->kind != KIND_SIGNED)
        return a / b;
    return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static inline uint64_t shift_right(uint64_t a, uint32_t count, const TypeInfo *type)
{
    uint64_t fill = type->kind == KIND_SIGNED ? -(a >> 63) : 0;
    return (count < 64 ? (a ^ fill) >> count : 0) ^ fill;
}

static uint64_t saturate32(uint64_t value)
{
    return (uint64_t)MAX(MIN((int64_t)value, INT32_MAX), INT32_MIN);
}

static uint64_t reverse(uint64_t a)
{
    a = (a >> 1 & 0x5555555555555555) | (a & 0x5555555555555555) << 1;
    a = (a >> 2 & 0x3333333333333333) | (a & 0x3333333333333333) << 2;
    return __builtin_bswap64((a >> 4 & 0x0f0f0f0f0f0f0f0f) | (a & 0x0f0f0f0f0f0f0f0f) << 4);
}

static int significant_bits(uint64_t a)
{
    return a ? 64 - __builtin_clzll(a) : 0;
}

static uint64_t find_top_bit(uint64_t a, const TypeInfo *type, bool as_shift)
{
    int bits = significant_bits(less(a, 0, type) ? ~a : a);
    return !bits ? UINT32_MAX : (uint64_t)(as_shift ? type->bits - bits : bits - 1);
}

static uint64_t extract_field(uint64_t a, uint8_t position, uint8_t length, const TypeInfo *type)
{
    TypeInfo field = {.kind = type->kind, .bits = MIN(length, 64)};
    return length ? extend(shift_right(a, position, type), &field) : 0;
}

static uint64_t insert_field(uint64_t field, uint64_t into, uint8_t position, uint8_t length)
{
    if (!length || position >= 64)
        return into;
    uint64_t mask = zero_extend(UINT64_MAX, MIN(length, 64)) << position;
    return (into & ~mask) | (field << position & mask);
}

static uint64_t permute(uint64_t bytes, uint64_t selectors)
{
    uint64_t result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = bytes >> 8 * (selectors & 7) & 0xff;
        result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

static uint64_t look_up_bits(uint64_t a, uint64_t b, uint64_t c, uint64_t table)
{
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

static uint32_t funnel_count(uint32_t count, bool clamps)
{
    return clamps ? MIN(count, 32) : count % 32;
}

/* add, min and max on two 16-bit elements. */
static uint64_t pairwise(uint64_t a, uint64_t b, const Opcode *op)
{
    Type type = type_info[op->types[0]].element;
    uint64_t result = 0;
    for (int shift = 0; shift < 32; shift += 16) {
        uint64_t half = combine(op->form->variant, type, a >> shift, b >> shift);
        result |= (op->flags & FLAG_RELU && half & 0x8000 ? 0 : half & 0xffff) << shift;
    }
    return result;
}

static uint64_t dot_bytes(uint64_t a, uint64_t b, const Opcode *op)
{
    TypeInfo left = {.kind = type_info[op->types[0]].kind, .bits = 8};
    TypeInfo right = {.kind = type_info[op->types[1]].kind, .bits = 8};
    uint64_t sum = 0;
    for (int shift = 0; shift < 32; shift += 8)
        sum += extend(a >> shift, &left) * extend(b >> shift, &right);
    return sum;
}

#define VARIANT (in->op->form->variant)

// clang-format off
INTEGER_OP(add, rows[0][lane] + x)
INTEGER_OP(sub, rows[0][lane] - x)
INTEGER_OP(add_sat, saturate32(a + b))
INTEGER_OP(sub_sat, saturate32(a - b))
INTEGER_OP(mad, a * b + (in->operand_count > 3 ? y : 0))
INTEGER_OP(mad_high, high_product(a, b, &type) + (in->operand_count > 3 ? y : 0))
INTEGER_OP(mad24, ((uint64_t)((int64_t)(extract_field(a, 0, 24, &type) * extract_field(b, 0, 24, &type)) >> VARIANT))
                      + (in->operand_count > 3 ? y : 0))
INTEGER_OP(div, quotient(a, b, &type))
INTEGER_OP(rem, b ? a - quotient(a, b, &type) * b : UINT64_MAX)
INTEGER_OP(neg, -a)
INTEGER_OP(abs, less(a, 0, &type) ? -a : a)
INTEGER_OP(sad, y + (less(a, b, &type) ? b - a : a - b))
INTEGER_OP(min, less(a, b, &type) ? a : b)
INTEGER_OP(max, less(a, b, &type) ? b : a)
INTEGER_OP(extreme_relu, (uint64_t)MAX(sign_extend(combine(VARIANT, S32, a, b), 32), 0))
INTEGER_OP(pairwise, pairwise(rows[0][lane], x, in->op))
INTEGER_OP(dp4a, y + dot_bytes(a, b, in->op))
INTEGER_OP(and, a & b)
INTEGER_OP(or, a | b)
INTEGER_OP(xor, a ^ b)
INTEGER_OP(not, ~a)
INTEGER_OP(cnot, !a)
INTEGER_OP(lop3, look_up_bits(a, b, y, z))
INTEGER_OP(shl, (uint32_t)x < 64 ? a << (uint32_t)x : 0)
INTEGER_OP(shr, shift_right(a, (uint32_t)x, &type))
INTEGER_OP(shf_left, (b << 32 | a) << funnel_count((uint32_t)y, VARIANT) >> 32)
INTEGER_OP(shf_right, (b << 32 | a) >> funnel_count((uint32_t)y, VARIANT))
INTEGER_OP(popc, (uint64_t)__builtin_popcountll(a))
INTEGER_OP(clz, (uint64_t)(type.bits - significant_bits(a)))
INTEGER_OP(bfind, find_top_bit(a, &type, VARIANT))
INTEGER_OP(brev, reverse(a) >> (64 - type.bits))
INTEGER_OP(bfe, extract_field(a, (uint8_t)x, (uint8_t)y, &type))
INTEGER_OP(bfi, insert_field(a, b, (uint8_t)y, (uint8_t)z))
INTEGER_OP(szext, extract_field(a, 0, (uint8_t)funnel_count((uint32_t)x, VARIANT), &type))
INTEGER_OP(bmsk, insert_field(UINT64_MAX, 0, (uint8_t)funnel_count((uint32_t)a, VARIANT),
                              (uint8_t)funnel_count((uint32_t)b, VARIANT)))
INTEGER_OP(prmt, permute(b << 32 | a, VARIANT ? 0x3210 + 0x1111 * (y & 3) : y))
INTEGER_OP(selp, (y ^ in->operands[3].negated) & 1 ? rows[0][lane] : x)
// clang-format on

enum { CARRY_IN = 1, SUBTRACTS = 2 };

static void run_with_carry(Warp *warp, const Instr *in, Lanes lanes)
{
    const TypeInfo *type = &type_info[in->op->types[0]];
    uint64_t *carries = warp->registers[SLOT_CARRY];
    FOR_LANES (lane, lanes) {
        uint64_t a = extend(source(warp, in, 1)[lane], type), b = extend(source(warp, in, 2)[lane], type);
        if (in->operand_count > 3) {
            a = in->op->flags & FLAG_HIGH ? high_product(a, b, type) : a * b;
            b = source(warp, in, 3)[lane];
        }
        Wide left = zero_extend(a, type->bits), right = zero_extend(b, type->bits);
        right += VARIANT & CARRY_IN ? carries[lane] : 0;
        Wide result = VARIANT & SUBTRACTS ? left - right : left + right;
        target(warp, in, 0)[lane] = (uint64_t)result;
        if (in->op->flags & FLAG_CARRY)
            carries[lane] = result >> type->bits != 0;
    }
}

#define LONG_TYPES "u32|s32|u64|s64"
#define SHORT_TYPES "u16|s16|u32|s32"

const Form integer_forms[] = {
    {"add", "", INTEGER_TYPES, "dss", .run = run_add},
    {"sub", "", INTEGER_TYPES, "dss", .run = run_sub},
    {"add", "sat", "s32", "dss", .run = run_add_sat},
    {"sub", "sat", "s32", "dss", .run = run_sub_sat},
    {"mul", "lo", INTEGER_TYPES, "dss", .run = run_mad},
    {"mad", "lo", INTEGER_TYPES, "dsss", .run = run_mad},
    {"mul", "wide", SHORT_TYPES, "dss", .run = run_mad},
    {"mad", "wide", SHORT_TYPES, "dsss", .run = run_mad},
    {"mul", "hi", INTEGER_TYPES, "dss", .run = run_mad_high},
    {"mad", "hi", INTEGER_TYPES, "dsss", .run = run_mad_high},
    {"mul24", "lo", "u32|s32", "dss", .run = run_mad24},
    {"mad24", "lo", "u32|s32", "dsss", .run = run_mad24},
    {"mul24", "hi", "u32|s32", "dss", .run = run_mad24, .variant = 16},
    {"mad24", "hi", "u32|s32", "dsss", .run = run_mad24, .variant = 16},
    {"add", "cc", LONG_TYPES, "dss", .run = run_with_carry},
    {"sub", "cc", LONG_TYPES, "dss", .run = run_with_carry, .variant = SUBTRACTS},
    {"mad", "lo|hi cc", LONG_TYPES, "dsss", .run = run_with_carry},
    {"addc", "cc?", LONG_TYPES, "dss", .run = run_with_carry, .variant = CARRY_IN},
    {"subc", "cc?", LONG_TYPES, "dss", .run = run_with_carry, .variant = CARRY_IN | SUBTRACTS},
    {"madc", "lo|hi cc?", LONG_TYPES, "dsss", .run = run_with_carry, .variant = CARRY_IN},
    {"div", "", INTEGER_TYPES, "dss", .run = run_div},
    {"rem", "", INTEGER_TYPES, "dss", .run = run_rem},
    {"neg", "", SIGNED_TYPES, "ds", .run = run_neg},
    {"abs", "", SIGNED_TYPES, "ds", .run = run_abs},
    {"sad", "", INTEGER_TYPES, "dsss", .run = run_sad},
    {"min", "", INTEGER_TYPES, "dss", .run = run_min},
    {"max", "", INTEGER_TYPES, "dss", .run = run_max},
    {"min", "relu", "s32", "dss", .run = run_extreme_relu, .variant = COMBINE_MIN},
    {"max", "relu", "s32", "dss", .run = run_extreme_relu, .variant = COMBINE_MAX},
    {"add", "", "u16x2|s16x2", "dss", .run = run_pairwise, .variant = COMBINE_ADD},
    {"min", "relu?", "u16x2|s16x2", "dss", .run = run_pairwise, .variant = COMBINE_MIN},
    {"max", "relu?", "u16x2|s16x2", "dss", .run = run_pairwise, .variant = COMBINE_MAX},
    {"dp4a", "", "u32|s32 u32|s32", "dsss", .run = run_dp4a},
    {"and", "", "pred|" BIT_TYPES, "dss", .run = run_and},
    {"or", "", "pred|" BIT_TYPES, "dss", .run = run_or},
    {"xor", "", "pred|" BIT_TYPES, "dss", .run = run_xor},
    {"not", "", "pred|" BIT_TYPES, "ds", .run = run_not},
    {"cnot", "", BIT_TYPES, "ds", .run = run_cnot},
    {"lop3", "", "b32", "dssss", .run = run_lop3},
    {"shl", "", BIT_TYPES, "dss", .run = run_shl},
    {"shr", "", BIT_TYPES "|" INTEGER_TYPES, "dss", .run = run_shr},
    {"shf", "l wrap", "b32", "dsss", .run = run_shf_left},
    {"shf", "r wrap", "b32", "dsss", .run = run_shf_right},
    {"shf", "l clamp", "b32", "dsss", .run = run_shf_left, .variant = true},
    {"shf", "r clamp", "b32", "dsss", .run = run_shf_right, .variant = true},
    {"popc", "", "b32|b64", "ds", .run = run_popc},
    {"clz", "", "b32|b64", "ds", .run = run_clz},
    {"bfind", "", LONG_TYPES, "ds", .run = run_bfind},
    {"bfind", "shiftamt", LONG_TYPES, "ds", .run = run_bfind, .variant = true},
    {"brev", "", "b32|b64", "ds", .run = run_brev},
    {"bfe", "", LONG_TYPES, "dsss", .run = run_bfe},
    {"bfi", "", "b32|b64", "dssss", .run = run_bfi},
    {"szext", "wrap", "u32|s32", "dss", .run = run_szext},
    {"szext", "clamp", "u32|s32", "dss", .run = run_szext, .variant = true},
    {"bmsk", "wrap", "b32", "dss", .run = run_bmsk},
    {"bmsk", "clamp", "b32", "dss", .run = run_bmsk, .variant = true},
    {"prmt", "", "b32", "dsss", .run = run_prmt},
    {"prmt", "f4e", "b32", "dsss", .run = run_prmt, .variant = true},
    {"selp", "", BIT_TYPES "|" INTEGER_TYPES "|f32|f64", "dsss", .run = run_selp},
    {0},
};
