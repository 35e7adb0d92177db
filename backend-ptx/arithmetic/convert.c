/* Conversions between element types. Each rounds once: where the way leads through f32, the first step rounds to odd,
 * which keeps all that the second needs to round to nearest even. */
#include "backend-ptx/arithmetic/arithmetic.h"

#include "ir/core/scalar.h"

#include <math.h>

static Reg f32_bits(Emitter *e, Reg x)
{
    return reinterpret(e, x, e->i32);
}

static Reg f32_constant(const Emitter *e, double number)
{
    return LLVMConstReal(e->f32, number);
}

static Reg bits_or(Emitter *e, Reg a, Reg b)
{
    return LLVMBuildOr(e->builder, a, b, "");
}

static Reg is_nan(Emitter *e, Reg x)
{
    return LLVMBuildFCmp(e->builder, LLVMRealUNO, x, x, "");
}

static Reg to_odd_f32(Emitter *e, Reg x, Elem from)
{
    LLVMBuilderRef b = e->builder;
    bool is_signed = elem_is(from, CLASS_SIGNED);
    const char *type = from == ELEM_F64 ? "f" : is_signed ? "s" : "u";
    Reg cut =
        ptx_pure(e, e->f32, arena_format(e->arena, "cvt.rz.f32.%s%d $0, $1;", type, 8 * elem_bytes(from)), REGS(x));
    Reg inexact =
        from == ELEM_F64
            ? LLVMBuildFCmp(b, LLVMRealONE, LLVMBuildFPExt(b, cut, e->f64, ""), x, "")
            : compare(e, LLVMIntNE, (is_signed ? LLVMBuildFPToSI : LLVMBuildFPToUI)(b, cut, LLVMTypeOf(x), ""), x);
    return reinterpret(e, bits_or(e, f32_bits(e, cut), LLVMBuildZExt(b, inexact, e->i32, "")), e->f32);
}

/* An e5m2 is the high byte of an f16. An e4m3's bits, moved into an f16's fields, are 2^-8 of its value. */
static Reg float8_to_f16(Emitter *e, Reg x, Elem from)
{
    Reg wide = LLVMBuildZExt(e->builder, x, e->i16, "");
    if (from == ELEM_E5M2)
        return reinterpret(e, times(e, wide, 256), e->f16);
    if (e->target->has_fp8)
        return reinterpret(e, resize(e, ptx_pure(e, e->i32, "cvt.rn.f16x2.e4m3x2 $0, $1;", REGS(wide)), e->i16),
                           e->f16);
    Reg size = bits_and(e, wide, 0x7f);
    Reg moved = reinterpret(e, bits_or(e, times(e, size, 128), times(e, bits_and(e, wide, 0x80), 256)), e->f16);
    return pick(e, equals(e, size, 0x7f), elem_constant(e, ELEM_F16, 0x7e00),
                LLVMBuildFMul(e->builder, moved, LLVMConstReal(e->f16, 256), ""));
}

/* An e2m1's bits, moved into an f32's fields, are 2^-126 of its value. */
static Reg e2m1_to_f32(Emitter *e, Reg x)
{
    Reg code = LLVMBuildZExt(e->builder, x, e->i32, "");
    Reg moved = bits_and(e, times(e, code, (1 << 22) + (1 << 28)), 0x81c00000);
    return LLVMBuildFMul(e->builder, reinterpret(e, moved, e->f32), f32_constant(e, 0x1p126), "");
}

/* The least is subnormal, and the code of infinity stands for NaN; both need the top bit of the fraction. */
static Reg e8m0_to_f32(Emitter *e, Reg x)
{
    Reg moved = times(e, LLVMBuildZExt(e->builder, x, e->i32, ""), 1 << 23);
    Reg is_end = compare(e, LLVMIntULT, plus(e, x, 1), like(x, 2));
    return reinterpret(e, pick(e, is_end, plus(e, moved, 1 << 22), moved), e->f32);
}

/* All but the sign of the narrow float nearest to `x`, or of the largest. */
static Reg round_magnitude(Emitter *e, Reg x, Elem to)
{
    Reg largest = f32_constant(e, scalar_to_double(to, scalar_max(to)));
    Reg size = call_overloaded(e, "llvm.minnum", REGS(call_overloaded(e, "llvm.fabs", REGS(x)), largest));
    int dropped = elem_info[ELEM_F32].fraction_bits - elem_info[to].fraction_bits;
    int rebias = 127 - ((1 << (elem_info[to].exponent_bits - 1)) - 1);
    Reg bits = f32_bits(e, size);
    Reg odd = bits_and(e, over(e, bits, 1 << dropped), 1);
    Reg normal = over(e, add(e, plus(e, bits, (1 << (dropped - 1)) - 1 - (rebias << 23)), odd), 1 << dropped);

    /* Adding a number whose last place is the least subnormal has the hardware do the rounding. */
    Reg magic = elem_constant(e, ELEM_F32, (uint64_t)(rebias + 1 + dropped) << 23);
    Reg subnormal = sub(e, f32_bits(e, LLVMBuildFAdd(e->builder, size, magic, "")), f32_bits(e, magic));
    return pick(e, below(e, bits, (rebias + 1) << 23), subnormal, normal);
}

static Reg f32_to_float8(Emitter *e, Reg x, Elem to)
{
    Reg size = call_overloaded(e, "llvm.fabs", REGS(x));
    Reg sign = bits_and(e, over(e, f32_bits(e, x), 1 << 24), 0x80);
    Reg code = NULL;
    if (e->target->has_fp8) {
        const char *text = arena_format(e->arena, "cvt.rn.satfinite.%sx2.f32 $0, $1, $1;", elem_info[to].name);
        code = resize(e, ptx_pure(e, e->i16, text, REGS(x)), e->i32);
    } else {
        code = pick(e, is_nan(e, x), int32(e, 0x7f), bits_or(e, sign, round_magnitude(e, x, to)));
    }
    if (to == ELEM_E5M2)
        code = pick(e, equals(e, f32_bits(e, size), 0x7f800000), bits_or(e, sign, int32(e, 0x7c)), code);
    return resize(e, code, e->i8);
}

static Reg f32_to_e2m1(Emitter *e, Reg x)
{
    Reg code = bits_or(e, bits_and(e, over(e, f32_bits(e, x), 1 << 28), 8), round_magnitude(e, x, ELEM_E2M1));
    return resize(e, pick(e, is_nan(e, x), int32(e, (int64_t)scalar_max(ELEM_E2M1)), code), e->i8);
}

/* Half a binade rounds the exponent. The least scale is a subnormal f32, so the next begins a quarter further on. */
static Reg f32_to_e8m0(Emitter *e, Reg x)
{
    Reg size = bits_and(e, f32_bits(e, x), INT32_MAX);
    Reg code = clamp(e, over(e, plus(e, size, 1 << 22), 1 << 23), 0, (int64_t)scalar_max(ELEM_E8M0));
    return resize(e, pick(e, is_nan(e, x), int32(e, 0xff), pick(e, below(e, size, 3 << 21), int32(e, 0), code)), e->i8);
}

/* Ties go to even, as they do in TMA; cvt.rna, which is all that there is before sm_90, sends them away from zero.
 * Adding half a unit does that too, unless it is skipped where the kept digit is even and nothing follows the half. The
 * sum with -0 makes a NaN quiet, so that it is still one without its low bits. */
Reg round_to_tf32(Emitter *e, Reg x)
{
    if (e->target->has_tma)
        return reinterpret(e, ptx_pure(e, e->i32, "cvt.rn.tf32.f32 $0, $1;", REGS(x)), e->f32);
    int unit = 1 << TF32_DROPPED_BITS;
    Reg quiet = ptx_pure(e, e->f32, "add.rn.f32 $0, $1, 0f80000000;", REGS(x));
    Reg adds = both(e, compare(e, LLVMIntNE, bits_and(e, f32_bits(e, x), unit + unit / 2 - 1), int32(e, 0)),
                    LLVMBuildNot(e->builder, is_nan(e, quiet), ""));
    Reg bits = f32_bits(e, quiet);
    emit_ptx(e, (Ptx){"add.s32 $0, $0, $1;", adds, &bits, 1, NULL, REGS(int32(e, unit / 2)), .pure = true});
    return reinterpret(e, bits, e->f32);
}

/* cvt saturates at 32 and 64 bits, but gives NaN no fixed answer for all of them. */
static Reg float_to_integer(Emitter *e, Reg x, Elem from, Elem to)
{
    int bits = most(32, 8 * elem_bytes(to));
    bool is_signed = elem_is(to, CLASS_SIGNED) || elem_bytes(to) < 4;
    const char *text =
        arena_format(e->arena, "cvt.rzi.%c%d.%s $0, $1;", is_signed ? 's' : 'u', bits, elem_info[from].name);
    Reg whole = ptx_pure(e, LLVMIntTypeInContext(e->context, (unsigned)bits), text, REGS(x));
    if (elem_bytes(to) < 4)
        whole = clamp(e, whole, (int64_t)scalar_min(to), (int64_t)scalar_max(to));
    return resize(e, pick(e, is_nan(e, x), like(whole, 0), whole), elem_type(e, to));
}

Reg convert_element(Emitter *e, Reg x, Elem from, Elem to)
{
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = elem_type(e, to);
    bool is_signed = elem_is(from, CLASS_SIGNED);
    if (from == to)
        return x;
    if (elem_is(from, CLASS_FLOAT8))
        return convert_element(e, float8_to_f16(e, x, from), ELEM_F16, to);
    if (elem_is(from, CLASS_MICROSCALING))
        return convert_element(e, (from == ELEM_E2M1 ? e2m1_to_f32 : e8m0_to_f32)(e, x), ELEM_F32, to);
    if (elem_is(from, CLASS_FLOAT) && elem_bytes(from) == 2)
        return convert_element(e, LLVMBuildFPExt(b, x, e->f32, ""), ELEM_F32, to);

    if (to == ELEM_BOOL)
        return elem_is(from, CLASS_FLOAT) ? LLVMBuildFCmp(b, LLVMRealUNE, x, LLVMConstNull(LLVMTypeOf(x)), "")
                                          : compare(e, LLVMIntNE, x, like(x, 0));
    if (elem_is(to, CLASS_INTEGER))
        return elem_is(from, CLASS_FLOAT) ? float_to_integer(e, x, from, to)
                                          : LLVMBuildIntCast2(b, x, type, is_signed, "");
    if (elem_bytes(to) >= 4)
        return elem_is(from, CLASS_FLOAT) ? LLVMBuildFPCast(b, x, type, "")
                                          : (is_signed ? LLVMBuildSIToFP : LLVMBuildUIToFP)(b, x, type, "");

    Reg single =
        from == ELEM_F32 || elem_bytes(from) < 4 ? convert_element(e, x, from, ELEM_F32) : to_odd_f32(e, x, from);
    if (elem_is(to, CLASS_MICROSCALING))
        return (to == ELEM_E2M1 ? f32_to_e2m1 : f32_to_e8m0)(e, single);
    return elem_is(to, CLASS_FLOAT8) ? f32_to_float8(e, single, to) : LLVMBuildFPTrunc(b, single, type, "");
}
