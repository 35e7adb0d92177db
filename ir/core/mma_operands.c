#include "ir/core/mma_operands.h"

#include "ir/core/scalar.h"

bool has_scales(const Op *scaled, int which)
{
    const Value *scales = scales_of(scaled, which);
    return !is_constant(scales, scalar_from_double(scales->type.elem, 1));
}

static bool is_half(Elem elem)
{
    return elem == ELEM_F16 || elem == ELEM_BF16;
}

bool multiplies_scaled(Elem a, Elem b)
{
    return can_have_scales(a) ? can_have_scales(b) || is_half(b) : is_half(a) && can_have_scales(b);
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
