/* Scalar arithmetic. The narrow floats are checked against a method that shares nothing with the real one: list every
 * value from the format's definition, and demand the nearer of each two neighbours on both sides of their midpoint. */
#include "ir/core/scalar.h"

#include <math.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

typedef struct Format {
    Elem elem;
    int fraction_bits, bias;
    uint64_t sign, largest;
} Format;

static const Format formats[] = {
    {ELEM_F16, 10, 15, 0x8000, 0x7bff},
    {ELEM_BF16, 7, 127, 0x8000, 0x7f7f},
    {ELEM_E4M3, 3, 7, 0x80, 0x7e},
    {ELEM_E5M2, 2, 15, 0x80, 0x7b},
};

/* As if the format had no infinities or NaNs. */
static double defined_value(const Format *f, uint64_t code)
{
    int exponent = (int)(code >> f->fraction_bits);
    double fraction = ldexp((double)(code % (1U << f->fraction_bits)), -f->fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - f->bias) : ldexp(fraction, 1 - f->bias);
}

static uint64_t saturated(const Format *f, uint64_t code)
{
    return code > f->largest && f->sign == 0x80 ? f->largest : code;
}

static uint64_t convert(Elem to, Elem from, uint64_t bits)
{
    return scalar_evaluate(OP_CONVERT, to, from, &bits);
}

static uint64_t apply(OpKind kind, Elem elem, uint64_t x, uint64_t y)
{
    bool compares = kind == OP_EQ || kind == OP_NE || kind == OP_LT || kind == OP_LE;
    return scalar_evaluate(kind, compares ? ELEM_BOOL : elem, elem, (uint64_t[]){x, y});
}

static uint64_t f32(float number)
{
    uint32_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed ^ *seed >> 32;
}

static void every_narrow_float_decodes(void **state)
{
    (void)state;
    for (const Format *f = formats; f < formats + LENGTH(formats); f++) {
        for (uint64_t code = 0; code < 2 * f->sign; code++) {
            uint64_t magnitude = code % f->sign;
            double number = scalar_to_double(f->elem, code);
            if (magnitude > f->largest + (f->elem != ELEM_E4M3)) {
                assert_true(isnan(number));
                assert_int_equal(convert(ELEM_F32, f->elem, code), 0x7fc00000);
                continue;
            }
            double wanted =
                copysign(magnitude > f->largest ? INFINITY : defined_value(f, magnitude), code < f->sign ? 1 : -1);
            assert_memory_equal(&number, &wanted, sizeof wanted);
            assert_int_equal(convert(ELEM_F32, f->elem, code), f32((float)wanted));
            assert_int_equal(scalar_from_double(f->elem, wanted), code);
        }
    }
}

static void assert_rounds_to(const Format *f, double number, uint64_t code)
{
    assert_int_equal(scalar_from_double(f->elem, number), saturated(f, code));
    assert_int_equal(scalar_from_double(f->elem, -number), saturated(f, code) | f->sign);
}

static void every_midpoint_rounds_to_even_and_its_neighbours_away(void **state)
{
    (void)state;
    for (const Format *f = formats; f < formats + LENGTH(formats); f++) {
        for (uint64_t code = 0; code <= f->largest; code++) {
            double middle = (defined_value(f, code) + defined_value(f, code + 1)) / 2;
            assert_rounds_to(f, nextafter(middle, 0), code);
            assert_rounds_to(f, middle, code + code % 2);
            assert_rounds_to(f, nextafter(middle, INFINITY), code + 1);
            assert_int_equal(convert(f->elem, ELEM_F32, f32((float)middle) - 1), code);
            assert_int_equal(convert(f->elem, ELEM_F32, f32((float)middle) + 1), saturated(f, code + 1));
        }
        assert_rounds_to(f, 1e300, f->largest + 1);
        assert_rounds_to(f, 1e-300, 0);
        assert_rounds_to(f, 5e-324, 0);
        assert_true(isnan(scalar_to_double(f->elem, scalar_from_double(f->elem, -NAN))));
        assert_int_equal(scalar_max(f->elem), f->largest);
        assert_int_equal(scalar_min(f->elem), f->largest | f->sign);
    }
    assert_int_equal(scalar_from_double(ELEM_E4M3, -INFINITY), 0xfe);
    assert_int_equal(convert(ELEM_E4M3, ELEM_E5M2, 0x7c), 0x7e);
}

/* Above 2^53, going through f64 would land on the midpoint itself. */
static void integers_round_once(void **state)
{
    (void)state;
    for (const Format *f = formats; f < formats + LENGTH(formats); f++) {
        for (uint64_t code = 0; code < f->largest; code++) {
            double middle = (defined_value(f, code) + defined_value(f, code + 1)) / 2;
            if (middle != floor(middle) || middle >= 0x1p64)
                continue;
            uint64_t whole = (uint64_t)middle;
            assert_int_equal(convert(f->elem, ELEM_U64, whole - 1), code);
            assert_int_equal(convert(f->elem, ELEM_U64, whole), code + code % 2);
            assert_int_equal(convert(f->elem, ELEM_U64, whole + 1), code + 1);
            if (middle < 0x1p63)
                assert_int_equal(convert(f->elem, ELEM_I64, -(whole + 1)), (code + 1) | f->sign);
        }
    }
    assert_int_equal(convert(ELEM_F32, ELEM_I64, 0x4000004000000001), f32(0x1.000002p62F));
    assert_int_equal(convert(ELEM_F32, ELEM_I64, (uint64_t)INT64_MIN), f32(-0x1p63F));
    assert_int_equal(convert(ELEM_F64, ELEM_U64, UINT64_MAX), 0x43f0000000000000);
    assert_int_equal(convert(ELEM_F16, ELEM_I32, 65520), 0x7c00);
    assert_int_equal(convert(ELEM_F16, ELEM_BOOL, 1), 0x3c00);
}

static void assert_same_float(uint64_t bits, float wanted)
{
    assert_int_equal(bits, isnan(wanted) ? 0x7fc00000 : f32(wanted));
}

static void f32_agrees_with_the_hardware(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 200000; i++) {
        uint64_t bits[3];
        float x[3];
        for (int j = 0; j < 3; j++) {
            uint32_t word = (uint32_t)next_random(&seed) & (i % 2 ? 0xc3ffffff : 0xffffffff);
            bits[j] = word;
            memcpy(&x[j], &word, sizeof word);
        }
        assert_same_float(apply(OP_ADD, ELEM_F32, bits[0], bits[1]), x[0] + x[1]);
        assert_same_float(apply(OP_MUL, ELEM_F32, bits[0], bits[1]), x[0] * x[1]);
        assert_same_float(apply(OP_DIV, ELEM_F32, bits[0], bits[1]), x[0] / x[1]);
        assert_same_float(apply(OP_SQRT, ELEM_F32, bits[0], 0), sqrtf(x[0]));
        assert_same_float(scalar_evaluate(OP_FMA, ELEM_F32, ELEM_F32, bits), fmaf(x[0], x[1], x[2]));
        uint64_t integer = next_random(&seed) >> i % 64;
        assert_same_float(convert(ELEM_F32, ELEM_U64, integer), (float)integer);
    }
}

/* 7 * 37 lies midway between 258 and 260, and an addend that f64 cannot hold beside it still decides. */
static void fma_rounds_once(void **state)
{
    (void)state;
    const double cases[][2] = {{0, 260}, {-0x1p-100, 258}, {0x1p-100, 260}};
    for (int i = 0; i < LENGTH(cases); i++) {
        uint64_t operands[] = {scalar_from_double(ELEM_BF16, 7), scalar_from_double(ELEM_BF16, 37),
                               scalar_from_double(ELEM_BF16, cases[i][0])};
        assert_int_equal(scalar_evaluate(OP_FMA, ELEM_BF16, ELEM_BF16, operands),
                         scalar_from_double(ELEM_BF16, cases[i][1]));
    }
}

static void floats_truncate_and_saturate_into_integers(void **state)
{
    (void)state;
    assert_int_equal(scalar_from_double(ELEM_I8, -2.9), -2);
    assert_int_equal(scalar_from_double(ELEM_I8, 300), 127);
    assert_int_equal(scalar_from_double(ELEM_I8, -INFINITY), -128);
    assert_int_equal(scalar_from_double(ELEM_U16, -0.5), 0);
    assert_int_equal(scalar_from_double(ELEM_I32, NAN), 0);
    assert_int_equal(scalar_from_double(ELEM_I64, 0x1p63), INT64_MAX);
    assert_int_equal(scalar_from_double(ELEM_U64, 0x1p63), UINT64_C(1) << 63);
    assert_int_equal(scalar_from_double(ELEM_U64, 0x1p64), UINT64_MAX);
    assert_int_equal(scalar_from_double(ELEM_BOOL, NAN), 1);
    assert_int_equal(scalar_from_double(ELEM_BOOL, -0.0), 0);
    assert_int_equal(convert(ELEM_BOOL, ELEM_I32, 256), 1);
    assert_int_equal(convert(ELEM_I8, ELEM_U16, 0x180), -128);
}

static void nan_and_signed_zero(void **state)
{
    (void)state;
    const struct {
        OpKind kind;
        float x, y, wanted;
    } cases[] = {
        {OP_MIN, 0, -0.0F, -0.0F},
        {OP_MIN, -0.0F, 0, -0.0F},
        {OP_MAX, 0, -0.0F, 0},
        {OP_MAX, -0.0F, 0, 0},
        {OP_MIN, NAN, 1, NAN},
        {OP_MIN, 1, NAN, NAN},
        {OP_MAX, NAN, 1, NAN},
        {OP_MAX, 1, NAN, NAN},
        {OP_MOD, -1, 3, 2},
        {OP_MOD, 1, -3, -2},
        {OP_MOD, 3, -3, -0.0F},
        {OP_MOD, -3, 3, 0},
        {OP_MOD, 1, 0, NAN},
        {OP_NEG, 0, 0, -0.0F},
        {OP_ABS, -0.0F, 0, 0},
        {OP_ROUND, -0.5F, 0, -0.0F},
        {OP_ROUND, 3.5F, 0, 4},
        {OP_SUB, 1, 1, 0},
        {OP_RSQRT, -0.0F, 0, -INFINITY},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        assert_same_float(apply(cases[i].kind, ELEM_F32, f32(cases[i].x), f32(cases[i].y)), cases[i].wanted);
    assert_true(apply(OP_NE, ELEM_F32, f32(NAN), f32(NAN)));
    assert_false(apply(OP_LE, ELEM_F32, f32(NAN), f32(NAN)));
    assert_true(apply(OP_EQ, ELEM_F32, f32(0), f32(-0.0F)));
}

/* Doubles are exact at this width, so they can say what each operation should give. */
static void check_bytes(Elem elem, int x, int y)
{
    bool shifts_out = y < 0 || y >= 8;
    const struct {
        OpKind kind;
        double wanted;
    } cases[] = {
        {OP_DIV, y ? floor((double)x / y) : 0},
        {OP_CDIV, y ? ceil((double)x / y) : 0},
        {OP_MOD, y ? x - y * floor((double)x / y) : 0},
        {OP_MULHI, floor(x * y / 256.0)},
        {OP_SHL, shifts_out ? 0 : ldexp(x, y)},
        {OP_SHR, floor(ldexp(x, shifts_out ? -8 : -y))},
        {OP_MUL, x * y},
        {OP_SUB, x - y},
        {OP_ABS, fabs((double)x)},
        {OP_MAX, fmax(x, y)},
        {OP_LT, x < y},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        int wanted = (int)cases[i].wanted & 0xff;
        wanted -= elem == ELEM_I8 && wanted >= 128 ? 256 : 0;
        if (apply(cases[i].kind, elem, (uint64_t)x, (uint64_t)y) != (uint64_t)wanted)
            fail_msg("%s %s %d, %d should be %d", op_info[cases[i].kind].name, elem_info[elem].name, x, y, wanted);
    }
}

static void every_pair_of_bytes(void **state)
{
    (void)state;
    for (int x = 0; x < 256; x++) {
        for (int y = 0; y < 256; y++) {
            check_bytes(ELEM_U8, x, y);
            check_bytes(ELEM_I8, x - 128, y - 128);
        }
    }
}

static void the_widest_integers(void **state)
{
    (void)state;
    const uint64_t top = UINT64_C(1) << 63;
    const uint64_t ones = UINT64_MAX;
    assert_int_equal(apply(OP_DIV, ELEM_I64, top, ones), top);
    assert_int_equal(apply(OP_MOD, ELEM_I64, top, ones), 0);
    assert_int_equal(apply(OP_CDIV, ELEM_I64, top - 1, 2), top / 2);
    assert_int_equal(apply(OP_CDIV, ELEM_U64, ones, 2), top);
    assert_int_equal(apply(OP_MULHI, ELEM_U64, ones, ones), ones - 1);
    assert_int_equal(apply(OP_MULHI, ELEM_I64, top, top), top / 2);
    assert_int_equal(apply(OP_MULHI, ELEM_I64, ones, 1), ones);
    assert_int_equal(apply(OP_MULHI, ELEM_U32, UINT32_MAX, UINT32_MAX), UINT32_MAX - 1);
    assert_int_equal(apply(OP_SHL, ELEM_I64, 1, 64), 0);
    assert_int_equal(apply(OP_SHR, ELEM_I64, top, 64), ones);
    assert_int_equal(apply(OP_SHR, ELEM_U64, ones, top), 0);
    assert_int_equal(apply(OP_LT, ELEM_U64, 1, top), 1);
    assert_int_equal(apply(OP_NOT, ELEM_BOOL, 1, 0), 0);
    assert_int_equal(scalar_min(ELEM_I64), top);
    assert_int_equal(scalar_max(ELEM_U64), ones);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_narrow_float_decodes),
        cmocka_unit_test(every_midpoint_rounds_to_even_and_its_neighbours_away),
        cmocka_unit_test(integers_round_once),
        cmocka_unit_test(f32_agrees_with_the_hardware),
        cmocka_unit_test(fma_rounds_once),
        cmocka_unit_test(floats_truncate_and_saturate_into_integers),
        cmocka_unit_test(nan_and_signed_zero),
        cmocka_unit_test(every_pair_of_bytes),
        cmocka_unit_test(the_widest_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
