/* Converts e2m1 and e8m0 to 16-bit floats, two at a time. Block-scaled weights spend most of their instructions here.
 *
 * The bits of an e2m1, moved to a wider float's sign and the bottom of its exponent, are its value times a power of
 * two, subnormals included. One integer multiplication makes both moves, and a packed one corrects the power. */
#include "backend-ptx/arithmetic/arithmetic.h"

#include "ir/core/scalar.h"

#include <math.h>

enum { BOTH_HALVES = 0x10001, SIGN_BIT = 15, E2M1_SIGN_BIT = 3 };

static Reg as_pair(Emitter *e, Elem elem, Reg word)
{
    return reinterpret(e, word, LLVMVectorType(elem_type(e, elem), 2));
}

static Reg constant_pair(Emitter *e, Elem elem, double number)
{
    return as_pair(e, elem, int32(e, (int64_t)scalar_from_double(elem, number) * BOTH_HALVES));
}

/* LLVM would make shifts of it, and those compete with the masks for the integer unit. */
static Reg multiplied(Emitter *e, Reg word, int factor)
{
    return ptx_pure(e, e->i32, "mul.lo.u32 $0, $1, $2;", REGS(word, int32(e, factor)));
}

/* An f16 has no room for a second copy of the code between its sign and the first. */
static Reg e2m1_pair(Emitter *e, Reg first, Reg second, Elem to)
{
    int lift = 0;
    Reg codes = fields_side_by_side(e, first, second, elem_bits(ELEM_E2M1), &lift);
    codes = bits_and(e, codes, (0xf << lift) * BOTH_HALVES);
    int place = elem_info[to].fraction_bits - 1;
    int64_t magnitude = (7LL << place) * BOTH_HALVES, sign = (1LL << SIGN_BIT) * BOTH_HALVES;
    int to_magnitude = 1 << (place - lift), to_sign = 1 << (SIGN_BIT - E2M1_SIGN_BIT - lift);
    Reg moved = to == ELEM_BF16 ? bits_and(e, multiplied(e, codes, to_magnitude + to_sign), magnitude | sign)
                                : LLVMBuildOr(e->builder, bits_and(e, times(e, codes, to_magnitude), magnitude),
                                              bits_and(e, times(e, codes, to_sign), sign), "");
    int bias = (1 << (elem_info[to].exponent_bits - 1)) - 1;
    return LLVMBuildFMul(e->builder, as_pair(e, to, moved), constant_pair(e, to, ldexp(1, bias - 1)), "");
}

/* As an exponent, code 0 would be zero and 255 infinite. A maximum mends the first, and x * 0 + x the second. */
static Reg e8m0_pair(Emitter *e, Reg first, Reg second)
{
    int lift = 0;
    Reg codes = bits_and(e, fields_side_by_side(e, first, second, elem_bits(ELEM_E8M0), &lift), 0xff * BOTH_HALVES);
    Reg moved = multiplied(e, codes, 1 << elem_info[ELEM_BF16].fraction_bits);
    Reg least = reinterpret(e, constant_pair(e, ELEM_BF16, scalar_to_double(ELEM_E8M0, 0)), e->i32);
    Reg scales = ptx_pure(e, e->i32, "max.bf16x2 $0, $1, $2;", REGS(moved, least));
    return ptx_pure(e, e->i32, "fma.rn.bf16x2 $0, $1, $2, $1;", REGS(scales, int32(e, 0)));
}

bool convert_microscaling(Emitter *e, const Op *op)
{
    const Value *from = operand(op, 0);
    Elem to = result(op, 0)->type.elem;
    bool is_e2m1 = from->type.elem == ELEM_E2M1;
    if (!elem_is(from->type.elem, CLASS_MICROSCALING) || (to != ELEM_BF16 && !(to == ELEM_F16 && is_e2m1)) ||
        register_count(from->type) % 2)
        return false;
    int apart = pair_distance(result(op, 0));
    Reg *regs = define_regs(e, result(op, 0));
    FOR_PAIRS (reg, from->type, apart) {
        Reg first = reg_of(e, from, reg), second = reg_of(e, from, reg + apart);
        define_pair(e, to, is_e2m1 ? e2m1_pair(e, first, second, to) : e8m0_pair(e, first, second), &regs[reg], apart);
    }
    return true;
}
