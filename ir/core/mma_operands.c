#include "ir/core/mma_operands.h"

#include "ir/core/scalar.h"

bool has_scales(const Op *scaled, int which)
{
    const Value *scales = scales_of(scaled, which);
    return !is_constant(scales, scalar_from_double(scales->type.elem, 1));
}

static bool is_byte(Elem elem)
{
    return elem == ELEM_I8 || elem == ELEM_U8;
}

bool can_multiply(Elem a, Elem b)
{
    if (elem_is(a, CLASS_FLOAT))
        return a == b;
    return elem_is(a, CLASS_FLOAT8) ? elem_is(b, CLASS_FLOAT8) : is_byte(a) && is_byte(b);
}

Elem sum_elem(Elem a)
{
    return is_byte(a) ? ELEM_I32 : a == ELEM_F64 ? ELEM_F64 : ELEM_F32;
}

static bool is_half(Elem elem)
{
    return elem == ELEM_F16 || elem == ELEM_BF16;
}

bool multiplies_scaled(Elem a, Elem b)
{
    return can_have_scales(a) ? can_have_scales(b) || is_half(b) : is_half(a) && can_have_scales(b);
}

bool has_native_format(const Op *scaled)
{
    enum { STEP_BITS = 256, MX_BLOCK = 32, NV_BLOCK = 16 };
    Type a = operand(scaled, 0)->type, b = operand(scaled, 1)->type;
    Type left = scales_of(scaled, 0)->type, right = scales_of(scaled, 1)->type;
    Elem four_bits = scaled->kind == OP_MMA_SCALED ? ELEM_E2M1 : ELEM_E2M1X2;
    bool is_fp4 = a.elem == four_bits && b.elem == four_bits;
    bool is_fp8 = elem_is(a.elem, CLASS_FLOAT8) && elem_is(b.elem, CLASS_FLOAT8);
    int bits = a.shape.dim[1] * elem_bits(a.elem);
    int block = left.elem == ELEM_E8M0 ? MX_BLOCK : NV_BLOCK;
    return (left.elem == ELEM_E8M0 ? is_fp4 || is_fp8 : left.elem == ELEM_E4M3 && is_fp4) && right.elem == left.elem &&
           a.shape.rank == 2 && bits % STEP_BITS == 0 &&
           shape_equal(left.shape, (Shape){2, {a.shape.dim[0], bits / (is_fp4 ? 4 : 8) / block}}) &&
           shape_equal(right.shape, (Shape){2, {left.shape.dim[1], b.shape.dim[1]}});
}

/* bf16 has too few digits for an f16 operand, and f16 has the range of a scaled one only in NVFP4. */
Elem scaled_elem(const Op *scaled)
{
    for (int which = 0; which < 2; which++) {
        bool is_nvfp4 =
            operand(scaled, which)->type.elem == ELEM_E2M1 && scales_of(scaled, which)->type.elem == ELEM_E4M3;
        if (operand(scaled, !which)->type.elem == ELEM_F16)
            return is_nvfp4 || !has_scales(scaled, which) ? ELEM_F16 : ELEM_F32;
    }
    return ELEM_BF16;
}
