/* Elementwise operations on 16-bit floats, two to an instruction. Each half rounds just as it would alone. */
#include "backend-ptx/arithmetic/arithmetic.h"

#include "ir/core/scalar.h"
#include "ir/target/transfer.h"

static LLVMTypeRef pair_type(Emitter *e, Elem elem)
{
    return LLVMVectorType(elem_type(e, elem), 2);
}

static Reg operand_pair(Emitter *e, const Value *value, int reg)
{
    Elem elem = value->type.elem;
    return reinterpret(e, pack(e, elem, REGS(reg_of(e, value, reg), reg_of(e, value, reg + 1))), pair_type(e, elem));
}

/* Both nibbles of a byte. Put under the exponent at which a float counts in ones, each reads as a constant plus its
 * value; a signed one does once its top bit is flipped. Taking the constant away can take `less` with it. */
static Reg nibble_pair(Emitter *e, const Op *unpack4, Elem to, int reg, int less)
{
    int64_t half = (to == ELEM_BF16 ? 0x4300 : 0x6400) + (result(unpack4, 0)->type.elem == ELEM_I8 ? 8 : 0);
    Reg constant = int32(e, half * 0x10001);
    Reg spread = times(e, LLVMBuildZExt(e->builder, reg_of(e, operand(unpack4, 0), reg / 2), e->i32, ""), 0x1001);
    Reg biased =
        ptx_pure(e, e->i32, "lop3.b32 $0, $1, 0x000f000f, $2, 0x6a;", REGS(spread, constant)); /* (a & b) ^ c */
    return LLVMBuildFSub(e->builder, reinterpret(e, biased, pair_type(e, to)),
                         reinterpret(e, int32(e, (half + less) * 0x10001), pair_type(e, to)), "");
}

static const Op *converted_nibbles(const Value *value)
{
    return defined_by(value, OP_CONVERT) ? defined_by(operand(value->def, 0), OP_UNPACK4) : NULL;
}

/* The nibble that `op` subtracts from converted nibbles, or 0. */
static int zero_point(const Op *op)
{
    uint64_t bits = 0;
    if ((op->kind != OP_SUB && op->kind != OP_ADD) || !converted_nibbles(operand(op, 0)) ||
        !constant_bits(operand(op, 1), &bits))
        return 0;
    for (int zero = 1; zero < 16; zero++) {
        uint64_t number = (uint64_t)(int64_t)(op->kind == OP_SUB ? zero : -zero);
        if (bits == scalar_evaluate(OP_CONVERT, result(op, 0)->type.elem, ELEM_I64, &number))
            return zero;
    }
    return 0;
}

/* A bf16 is the upper half of an f32. The second spelling keeps ptxas from reusing the first one's result. */
static bool widen_pairs(Emitter *e, const Op *op)
{
    static const char *const halves[2][2] = {{"shl.b32 $0, $1, 16;", "and.b32 $0, $1, 0xffff0000;"},
                                             {"prmt.b32 $0, $1, 0, 0x1044;", "prmt.b32 $0, $1, 0, 0x3244;"}};
    const Value *narrow = operand(op, 0);
    int count = register_count(narrow->type);
    bool packed = narrow->type.elem == ELEM_BF16 && result(op, 0)->type.elem == ELEM_F32 && count % 2 == 0;
    for (int reg = 0; packed && reg < count; reg += 2)
        packed = unpacked_from(&regs_of(e, narrow)[reg], 2);
    Reg *regs = packed ? define_regs(e, result(op, 0)) : NULL;
    for (int reg = 0; packed && reg < count; reg++) {
        Reg word = pack(e, ELEM_BF16, &regs_of(e, narrow)[reg - reg % 2], 2);
        regs[reg] = ptx_pure(e, e->f32, halves[attr_has(op, ATTR_AGAIN)][reg % 2], REGS(word));
    }
    return packed;
}

/* Such a store branches after each piece. */
static bool goes_by_tma_to_view(const Value *tile)
{
    const Op *user = has_one_use(tile) ? tile->uses->user : NULL;
    if (user && op_is(user, REARRANGES))
        return goes_by_tma_to_view(result(user, 0));
    return user && is_bulk_store(user) && defined_by(operand(user, 0), OP_VIEW);
}

/* Left to ptxas, halves that are packed in a later basic block may be read from an accumulator that is still in flight,
 * which serialises the kernel's wgmmas. Elsewhere ptxas pairs them better, in fewer registers. */
static bool narrow_pairs(Emitter *e, const Op *op)
{
    const Value *wide = operand(op, 0);
    Elem to = result(op, 0)->type.elem;
    if (wide->type.elem != ELEM_F32 || (to != ELEM_F16 && to != ELEM_BF16) || register_count(wide->type) % 2 ||
        !goes_by_tma_to_view(result(op, 0)))
        return false;
    const char *text = arena_format(e->arena, "cvt.rn.%sx2.f32 $0, $2, $1;", elem_info[to].name);
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(wide->type); reg += 2)
        unpack(e, to, ptx_pure(e, e->i32, text, &regs_of(e, wide)[reg], 2), &regs[reg], 2);
    return true;
}

bool lower_in_pairs(Emitter *e, const Op *op)
{
    if (op->kind == OP_CONVERT && (widen_pairs(e, op) || narrow_pairs(e, op)))
        return true;
    Type type = result(op, 0)->type;
    int zero = zero_point(op);
    const Op *unpack4 = converted_nibbles(zero ? operand(op, 0) : result(op, 0));
    bool arithmetic = op->kind == OP_ADD || op->kind == OP_SUB || op->kind == OP_MUL || op->kind == OP_FMA;
    if ((type.elem != ELEM_F16 && type.elem != ELEM_BF16) || register_count(type) % 2 || !(unpack4 || arithmetic))
        return false;

    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(type); reg += 2) {
        Reg x[3] = {0};
        for (int i = 0; arithmetic && i < op->operand_count; i++)
            x[i] = operand_pair(e, operand(op, i), reg);
        Reg pair = unpack4 ? nibble_pair(e, unpack4, type.elem, reg, zero) : float_operation(e, op->kind, type.elem, x);
        unpack(e, type.elem, reinterpret(e, pair, e->i32), &regs[reg], 2);
    }
    return true;
}
