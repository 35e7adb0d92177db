/* Converts e2m1 and e8m0 to 16-bit floats, two at a time. Block-scaled weights spend most of their instructions here.
 *
 * The bits of an e2m1, moved to a wider float's sign and the bottom of its exponent, are its value times a power of
 * two, subnormals included. Shifts and masks move them, and a packed multiplication corrects the power. */
#include "backend-ptx/arithmetic/arithmetic.h"

#include "ir/core/scalar.h"

#include <math.h>

enum { BOTH_HALVES = 0x10001, SIGN_BIT = 15, E2M1_SIGN_BIT = 3 };

static const double bf16_correction = 0x1p126;

static Reg as_pair(Emitter *e, Elem elem, Reg word)
{
    return reinterpret(e, word, LLVMVectorType(elem_type(e, elem), 2));
}

static Reg constant_pair(Emitter *e, Elem elem, double number)
{
    return as_pair(e, elem, int32(e, (int64_t)scalar_from_double(elem, number) * BOTH_HALVES));
}

static Reg shifted_left(Emitter *e, Reg word, int count)
{
    return count >= 0 ? times(e, word, 1 << count) : over(e, word, 1 << -count);
}

/* Two shifts and a select part a code's sign from its magnitude. The same three do that for the code `apart` bits
 * below, which then lacks only a shift; LLVM finds that they are the same. */
static Reg e2m1_pair(Emitter *e, Reg first, Reg second, Elem to)
{
    int offset = 0, apart = to == ELEM_BF16 ? 4 : 8, place = elem_info[to].fraction_bits - 1;
    Reg word = fields_side_by_side(e, first, second, elem_bits(ELEM_E2M1), &offset);
    int upper = offset | apart;
    int64_t sign = (1LL << SIGN_BIT) * BOTH_HALVES, magnitude = (7LL << place) * BOTH_HALVES;
    Reg parted =
        ptx_pure(e, e->i32, "lop3.b32 $0, $1, $2, $3, 0xd8;",
                 REGS(shifted_left(e, word, place - upper), shifted_left(e, word, SIGN_BIT - E2M1_SIGN_BIT - upper),
                      int32(e, sign | sign >> apart)));
    Reg moved = bits_and(e, shifted_left(e, parted, upper - offset), sign | magnitude);
    int bias = (1 << (elem_info[to].exponent_bits - 1)) - 1;
    return LLVMBuildFMul(e->builder, as_pair(e, to, moved), constant_pair(e, to, ldexp(1, bias - 1)), "");
}

/* As an exponent, code 0 would be zero and 255 infinite. A maximum mends the first, and x * 0 + x the second. */
static Reg e8m0_pair(Emitter *e, Reg first, Reg second)
{
    int offset = 0, place = elem_info[ELEM_BF16].fraction_bits;
    Reg word = fields_side_by_side(e, first, second, elem_bits(ELEM_E8M0), &offset);
    Reg moved = bits_and(e, shifted_left(e, word, place - offset), (0xffLL << place) * BOTH_HALVES);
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

/* The `fmul` by which e2m1_pair corrected this pair's power, or null. */
static Reg correction_of(Emitter *e, Reg pair)
{
    while (LLVMIsABitCastInst(pair))
        pair = LLVMGetOperand(pair, 0);
    bool corrects = LLVMIsAInstruction(pair) && LLVMGetInstructionOpcode(pair) == LLVMFMul &&
                    LLVMGetOperand(pair, 1) == constant_pair(e, ELEM_BF16, bf16_correction);
    return corrects ? pair : NULL;
}

/* A scale below 2 can take in the correction, and those of real weights are far below. Otherwise the rare path corrects
 * the elements in place, and leaves the scales as they are. */
bool lower_scaling(Emitter *e, const Op *op)
{
    enum { FEWEST_SHARING = 8, FROM_TWO = 0x4000 * BOTH_HALVES };
    Type type = result(op, 0)->type;
    const Op *spread = defined_by(operand(op, 1), OP_BROADCAST);
    int count = register_count(type), scales = spread ? register_count(operand(spread, 0)->type) : count;
    if (type.elem != ELEM_BF16 || count % 2 || scales % 2 || scales * FEWEST_SHARING > count)
        return false;
    int apart = pair_distance(result(op, 0)), scales_apart = pair_distance(operand(spread, 0));
    Regs factors = {0};
    FOR_PAIRS (reg, type, apart) {
        Reg correction = correction_of(e, operand_pair(e, operand(op, 0), reg, apart));
        if (!correction)
            return false;
        PUSH(e->arena, &factors, LLVMGetOperand(correction, 0));
    }
    Reg any = int32(e, 0), correction = constant_pair(e, ELEM_BF16, bf16_correction);
    Reg *changed = new_regs(e, (count + scales) / 2);
    FOR_PAIRS (reg, operand(spread, 0)->type, scales_apart) {
        Reg pair = changed[factors.count] = operand_pair(e, operand(spread, 0), reg, scales_apart);
        any = LLVMBuildOr(e->builder, any, reinterpret(e, pair, e->i32), "");
        PUSH(e->arena, &factors, LLVMBuildFMul(e->builder, pair, correction, ""));
    }
    RarePath path = begin_rare_path(e, in_any_lane(e, compare(e, LLVMIntNE, bits_and(e, any, FROM_TWO), int32(e, 0))));
    for (int i = 0; i < count / 2; i++)
        changed[i] = LLVMBuildFMul(e->builder, factors.items[i], correction, "");
    end_rare_path(e, path, factors.items, changed, factors.count);

    Reg *next = factors.items + count / 2, *each = new_regs(e, scales), *regs = define_regs(e, result(op, 0));
    FOR_PAIRS (reg, operand(spread, 0)->type, scales_apart)
        define_pair(e, ELEM_BF16, *next++, &each[reg], scales_apart);
    next = factors.items;
    FOR_PAIRS (reg, type, apart) {
        Reg both =
            pack(e, ELEM_BF16, REGS(each[source_register(spread, reg)], each[source_register(spread, reg + apart)]));
        define_pair(e, ELEM_BF16, LLVMBuildFMul(e->builder, *next++, as_pair(e, ELEM_BF16, both), ""), &regs[reg],
                    apart);
    }
    return true;
}
