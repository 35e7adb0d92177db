/* PTX's types, and the bits of its floating-point formats. */
#ifndef SIM_NUMBERS_H
#define SIM_NUMBERS_H

#include "containers.h"

typedef enum { KIND_BITS, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT } TypeKind;

/* name, spelling, kind, bits of an element, elements, element type, bits of exponent and of fraction */
#define TYPES(X)                                                                                                       \
    X(PRED, "pred", BITS, 1, 1, PRED, 0, 0)                                                                            \
    X(B8, "b8", BITS, 8, 1, B8, 0, 0)                                                                                  \
    X(B16, "b16", BITS, 16, 1, B16, 0, 0)                                                                              \
    X(B32, "b32", BITS, 32, 1, B32, 0, 0)                                                                              \
    X(B64, "b64", BITS, 64, 1, B64, 0, 0)                                                                              \
    X(U8, "u8", UNSIGNED, 8, 1, U8, 0, 0)                                                                              \
    X(U16, "u16", UNSIGNED, 16, 1, U16, 0, 0)                                                                          \
    X(U32, "u32", UNSIGNED, 32, 1, U32, 0, 0)                                                                          \
    X(U64, "u64", UNSIGNED, 64, 1, U64, 0, 0)                                                                          \
    X(S8, "s8", SIGNED, 8, 1, S8, 0, 0)                                                                                \
    X(S16, "s16", SIGNED, 16, 1, S16, 0, 0)                                                                            \
    X(S32, "s32", SIGNED, 32, 1, S32, 0, 0)                                                                            \
    X(S64, "s64", SIGNED, 64, 1, S64, 0, 0)                                                                            \
    X(U16X2, "u16x2", UNSIGNED, 16, 2, U16, 0, 0)                                                                      \
    X(S16X2, "s16x2", SIGNED, 16, 2, S16, 0, 0)                                                                        \
    X(E2M1, "e2m1", FLOAT, 4, 1, E2M1, 2, 1)                                                                           \
    X(E2M3, "e2m3", FLOAT, 6, 1, E2M3, 2, 3)                                                                           \
    X(E3M2, "e3m2", FLOAT, 6, 1, E3M2, 3, 2)                                                                           \
    X(UE4M3, "ue4m3", FLOAT, 8, 1, UE4M3, 4, 3)                                                                        \
    X(UE8M0, "ue8m0", FLOAT, 8, 1, UE8M0, 8, 0)                                                                        \
    X(E4M3, "e4m3", FLOAT, 8, 1, E4M3, 4, 3)                                                                           \
    X(E5M2, "e5m2", FLOAT, 8, 1, E5M2, 5, 2)                                                                           \
    X(F16, "f16", FLOAT, 16, 1, F16, 5, 10)                                                                            \
    X(BF16, "bf16", FLOAT, 16, 1, BF16, 8, 7)                                                                          \
    X(TF32, "tf32", FLOAT, 32, 1, TF32, 8, 10)                                                                         \
    X(F32, "f32", FLOAT, 32, 1, F32, 8, 23)                                                                            \
    X(F64, "f64", FLOAT, 64, 1, F64, 11, 52)                                                                           \
    X(E2M1X2, "e2m1x2", FLOAT, 4, 2, E2M1, 2, 1)                                                                       \
    X(UE8M0X2, "ue8m0x2", FLOAT, 8, 2, UE8M0, 8, 0)                                                                    \
    X(E4M3X2, "e4m3x2", FLOAT, 8, 2, E4M3, 4, 3)                                                                       \
    X(E5M2X2, "e5m2x2", FLOAT, 8, 2, E5M2, 5, 2)                                                                       \
    X(F16X2, "f16x2", FLOAT, 16, 2, F16, 5, 10)                                                                        \
    X(BF16X2, "bf16x2", FLOAT, 16, 2, BF16, 8, 7)                                                                      \
    X(F32X2, "f32x2", FLOAT, 32, 2, F32, 8, 23)

#define X(name, ...) name,
typedef enum { TYPES(X) TYPE_COUNT } Type;
#undef X

typedef struct TypeInfo {
    const char *name;
    TypeKind kind;
    int bits, elements;
    Type element;
    int exponent_bits, fraction_bits;
} TypeInfo;

extern const TypeInfo type_info[TYPE_COUNT];

/* TYPE_COUNT if no type is spelled so. */
Type type_named(const char *name, size_t length);

static inline int type_bytes(Type type)
{
    return type_info[type].bits * type_info[type].elements / 8;
}

/* An integer element, widened as its type asks. */
static inline uint64_t extend(uint64_t value, const TypeInfo *type)
{
    uint64_t sign = (uint64_t)(type->kind == KIND_SIGNED) << (type->bits - 1);
    return (zero_extend(value, type->bits) ^ sign) - sign;
}

typedef enum { ROUND_EVEN, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } Rounding;

/* These take the type of one element. A NaN is encoded as the GPU's canonical one. */
double float_decode(Type type, uint64_t bits);
uint64_t float_encode(Type type, double value, Rounding rounding);
uint64_t float_from_integer(Type type, bool negative, uint64_t magnitude, Rounding rounding);
double float_largest(Type type);
/* A subnormal becomes a zero of its sign. */
double float_flush(Type type, double value);
/* The GPU's min and max: a NaN loses to a number, and -0 is less than +0. */
double float_min(double a, double b);
double float_max(double a, double b);

static inline float f32_of(uint64_t bits)
{
    uint32_t word = (uint32_t)bits;
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

static inline uint32_t bits_of_f32(float value)
{
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return value != value ? 0x7fffffff : word;
}

#endif
