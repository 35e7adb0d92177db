/* Elementwise operations, with the language's answer wherever LLVM's would be undefined. */
#include "backend-ptx/arithmetic/arithmetic.h"

#include "ir/core/explicit.h"
#include "ir/core/scalar.h"

#include <assert.h>

/* What the integer operations need to know. */
typedef struct Integers {
    bool is_signed;
    bool natural; /* no operand is negative */
} Integers;

static Reg divide(Emitter *e, OpKind kind, Integers how, Reg a, Reg b)
{
    LLVMBuilderRef builder = e->builder;
    bool is_signed = how.is_signed && !how.natural;
    Reg zero = like(a, 0);
    Reg by_zero = equals(e, b, 0);
    Reg negates = is_signed ? equals(e, b, -1) : like(by_zero, 0); /* which overflows for the least integer */
    Reg safe = pick(e, LLVMBuildOr(builder, by_zero, negates, ""), like(b, 1), b);
    Reg quotient = is_signed ? LLVMBuildSDiv(builder, a, safe, "") : LLVMBuildUDiv(builder, a, safe, "");
    Reg remainder = sub(e, a, mul(e, quotient, safe));

    /* That truncated. If it was inexact, the floor of a negative quotient and the ceiling of a positive are one on. */
    Reg inexact = compare(e, LLVMIntNE, remainder, zero);
    Reg negative = is_signed ? below(e, LLVMBuildXor(builder, remainder, safe, ""), 0) : like(inexact, 0);
    Reg moves = LLVMBuildAnd(builder, inexact, kind == OP_CDIV ? LLVMBuildNot(builder, negative, "") : negative, "");
    if (kind == OP_MOD)
        return add(e, remainder, pick(e, moves, safe, zero));
    quotient = add(e, quotient, pick(e, moves, like(a, kind == OP_CDIV ? 1 : -1), zero));
    return pick(e, by_zero, zero, pick(e, negates, LLVMBuildNeg(builder, a, ""), quotient));
}

static Reg shift(Emitter *e, OpKind kind, bool is_signed, Reg a, Reg count)
{
    int width = (int)LLVMGetIntTypeWidth(LLVMTypeOf(a));
    Reg fits = compare(e, LLVMIntULT, count, like(count, width));
    if (width == 64 && !LLVMIsConstant(count)) {
        /* LLVM 22 turns the selects below into one shift by the count's low half, and so misses a huge count. */
        const char *text = kind == OP_SHL ? "shl.b64 $0, $1, $2;"
                           : is_signed    ? "shr.s64 $0, $1, $2;"
                                          : "shr.u64 $0, $1, $2;";
        return ptx_pure(e, e->i64, text, REGS(a, pick(e, fits, resize(e, count, e->i32), int32(e, width))));
    }
    count = pick(e, fits, count, like(count, width - 1));
    if (kind == OP_SHR && is_signed)
        return LLVMBuildAShr(e->builder, a, count, "");
    return pick(e, fits, (kind == OP_SHL ? LLVMBuildShl : LLVMBuildLShr)(e->builder, a, count, ""), like(a, 0));
}

static Reg multiply_high(Emitter *e, bool is_signed, Reg a, Reg b)
{
    unsigned width = LLVMGetIntTypeWidth(LLVMTypeOf(a));
    if (width == 64)
        return ptx_pure(e, e->i64, is_signed ? "mul.hi.s64 $0, $1, $2;" : "mul.hi.u64 $0, $1, $2;", REGS(a, b));
    LLVMTypeRef wide = LLVMIntTypeInContext(e->context, 2 * width);
    Reg product = mul(e, LLVMBuildIntCast2(e->builder, a, wide, is_signed, ""),
                      LLVMBuildIntCast2(e->builder, b, wide, is_signed, ""));
    return resize(e, LLVMBuildLShr(e->builder, product, like(product, width), ""), LLVMTypeOf(a));
}

/* LLVM would flip the sign of a loaded word with an `xor`, which ptxas cannot fold into the instruction that
 * follows. */
static Reg negate(Emitter *e, Reg x)
{
    if (LLVMTypeOf(x) == e->f32 && LLVMIsABitCastInst(x))
        return ptx_pure(e, e->f32, "neg.f32 $0, $1;", REGS(x));
    return LLVMBuildFNeg(e->builder, x, "");
}

static Reg integer_operation(Emitter *e, OpKind kind, Integers how, Reg *x)
{
    LLVMBuilderRef b = e->builder;
    LLVMIntPredicate less = how.is_signed ? LLVMIntSLT : LLVMIntULT;
    switch (kind) {
    case OP_ADD: return add(e, x[0], x[1]);
    case OP_SUB: return sub(e, x[0], x[1]);
    case OP_MUL: return mul(e, x[0], x[1]);
    case OP_DIV:
    case OP_MOD:
    case OP_CDIV: return divide(e, kind, how, x[0], x[1]);
    case OP_MULHI: return multiply_high(e, how.is_signed, x[0], x[1]);
    case OP_MIN: return call_overloaded(e, how.is_signed ? "llvm.smin" : "llvm.umin", x, 2);
    case OP_MAX: return call_overloaded(e, how.is_signed ? "llvm.smax" : "llvm.umax", x, 2);
    case OP_AND: return LLVMBuildAnd(b, x[0], x[1], "");
    case OP_OR: return LLVMBuildOr(b, x[0], x[1], "");
    case OP_XOR: return LLVMBuildXor(b, x[0], x[1], "");
    case OP_SHL:
    case OP_SHR: return shift(e, kind, how.is_signed, x[0], x[1]);
    case OP_NOT: return LLVMBuildNot(b, x[0], "");
    case OP_POPCOUNT: return call_overloaded(e, "llvm.ctpop", x, 1);
    case OP_CLZ: return call_overloaded(e, "llvm.ctlz", REGS(x[0], LLVMConstInt(e->i1, false, false)));
    case OP_NEG: return LLVMBuildNeg(b, x[0], "");
    case OP_ABS: return pick(e, compare(e, less, x[0], like(x[0], 0)), LLVMBuildNeg(b, x[0], ""), x[0]);
    case OP_EQ: return compare(e, LLVMIntEQ, x[0], x[1]);
    case OP_NE: return compare(e, LLVMIntNE, x[0], x[1]);
    case OP_LT: return compare(e, less, x[0], x[1]);
    case OP_LE: return compare(e, how.is_signed ? LLVMIntSLE : LLVMIntULE, x[0], x[1]);
    default: assert(!"not an integer operation"); return NULL;
    }
}

/* Without flags, LLVM spells out the rounding of each of these, and then ptxas fuses none. */
Reg float_operation(Emitter *e, OpKind kind, Elem elem, Reg *x)
{
    LLVMBuilderRef b = e->builder;
    switch (kind) {
    case OP_ADD: return LLVMBuildFAdd(b, x[0], x[1], "");
    case OP_SUB: return LLVMBuildFSub(b, x[0], x[1], "");
    case OP_MUL: return LLVMBuildFMul(b, x[0], x[1], "");
    case OP_FMA: return call_overloaded(e, "llvm.fma", x, 3);
    case OP_MIN: return call_overloaded(e, "llvm.minimum", x, 2);
    case OP_MAX: return call_overloaded(e, "llvm.maximum", x, 2);
    case OP_MINNUM: return call_overloaded(e, "llvm.minimumnum", x, 2);
    case OP_MAXNUM: return call_overloaded(e, "llvm.maximumnum", x, 2);
    case OP_NEG: return negate(e, x[0]);
    case OP_ABS: return call_overloaded(e, "llvm.fabs", x, 1);
    case OP_EQ: return LLVMBuildFCmp(b, LLVMRealOEQ, x[0], x[1], "");
    case OP_NE: return LLVMBuildFCmp(b, LLVMRealUNE, x[0], x[1], "");
    case OP_LT: return LLVMBuildFCmp(b, LLVMRealOLT, x[0], x[1], "");
    case OP_LE: return LLVMBuildFCmp(b, LLVMRealOLE, x[0], x[1], "");
    default: break;
    }
    if (elem_bytes(elem) >= 4)
        return maths_function(e, kind, elem, x);
    Reg wide[2] = {0};
    for (int i = 0; i < op_info[kind].operands; i++)
        wide[i] = convert_element(e, x[i], elem, ELEM_F32);
    return convert_element(e, maths_function(e, kind, ELEM_F32, wide), ELEM_F32, elem);
}

static bool fits_32_bits(const Emitter *e, const Value *value)
{
    IntFacts facts = facts_of(e->facts, value);
    return facts.min >= (value->type.elem == ELEM_U64 ? 0 : INT32_MIN) && facts.max <= INT32_MAX;
}

static bool depends_on_width(OpKind kind)
{
    return kind == OP_MULHI || kind == OP_SHL || kind == OP_SHR || kind == OP_POPCOUNT || kind == OP_CLZ;
}

/* Indices are 64 bits wide in the language, but the GPU's integers are 32. */
static bool can_narrow(const Emitter *e, const Op *op)
{
    bool narrow = !depends_on_width(op->kind) && fits_32_bits(e, result(op, 0));
    for (int i = 0; i < op->operand_count; i++)
        narrow &= elem_bytes(operand(op, i)->type.elem) == 8 && fits_32_bits(e, operand(op, i));
    return narrow;
}

static Reg lower_integers(Emitter *e, const Op *op, Reg *x)
{
    Elem to = result(op, 0)->type.elem;
    Integers how = {elem_is(operand(op, 0)->type.elem, CLASS_SIGNED), true};
    bool narrow = can_narrow(e, op);
    for (int i = 0; i < op->operand_count; i++) {
        how.natural &= facts_of(e->facts, operand(op, i)).min >= 0;
        x[i] = narrow ? resize(e, x[i], e->i32) : x[i];
    }
    return resize(e, integer_operation(e, op->kind, how, x), elem_type(e, to));
}

static Reg run_inline(Emitter *e, const Op *op, Reg *x)
{
    Elem to = result(op, 0)->type.elem;
    for (int i = 0; i < op->operand_count; i++)
        x[i] = elem_bytes(operand(op, i)->type.elem) == 2 ? reinterpret(e, x[i], e->i16) : x[i];
    LLVMTypeRef type = elem_bytes(to) == 2 ? e->i16 : elem_type(e, to);
    return reinterpret(e, ptx_pure(e, type, attr_string(op, ATTR_TEXT), x, op->operand_count), elem_type(e, to));
}

static Reg round_as_told(Emitter *e, const Op *op, Reg *x)
{
    static const char *const modes[] = {"rn", "rz", "rm", "rp"};
    static const char *const operands[] = {"$1", "$1, $2", "$1, $2, $3"};
    Elem elem = result(op, 0)->type.elem;
    const char *text =
        arena_format(e->arena, "%s.%s%s.%s $0, %s;", attr_info[ATTR_COMPUTES].words[attr_int(op, ATTR_COMPUTES, 0)],
                     modes[attr_int(op, ATTR_ROUNDING, 0)], attr_has(op, ATTR_FLUSH) ? ".ftz" : "",
                     elem_info[elem].name, operands[op->operand_count - 1]);
    return ptx_pure(e, elem_type(e, elem), text, x, op->operand_count);
}

static Reg nearest_tf32(Emitter *e, Reg x)
{
    Reg bits = reinterpret(e, round_to_tf32(e, x), e->i32);
    return reinterpret(e, bits_and(e, bits, -(1 << TF32_DROPPED_BITS)), e->f32);
}

static Reg lower_element(Emitter *e, const Op *op, Reg *x)
{
    Elem from = operand(op, 0)->type.elem;
    Elem to = result(op, 0)->type.elem;
    if (op->kind == OP_INLINE)
        return run_inline(e, op, x);
    if (op->kind == OP_SELECT)
        return pick(e, x[0], x[1], x[2]);
    if (op->kind == OP_CONVERT)
        return convert_element(e, x[0], from, to);
    if (op->kind == OP_BITCAST)
        return to == ELEM_E2M1 ? bits_and(e, x[0], 0xf) : reinterpret(e, x[0], elem_type(e, to));
    if (!elem_is(from, CLASS_FLOAT))
        return lower_integers(e, op, x);
    if (op->kind == OP_ROUNDED)
        return round_as_told(e, op, x);
    if (op->kind == OP_TF32)
        return nearest_tf32(e, x[0]);
    if (from == ELEM_F32 && is_approximate(op))
        return approximate_function(e, op, x);
    return float_operation(e, op->kind, from, x);
}

void lower_elementwise(Emitter *e, const Op *op)
{
    if (attr_has(op, ATTR_GUARDED)) {
        lower_guarded_fma(e, op);
        return;
    }
    if (lower_in_pairs(e, op) || (op->kind == OP_DIV && lower_shared_division(e, op)) ||
        (op->kind == OP_SELECT && lower_masked_select(e, op)) || (op->kind == OP_CONVERT && convert_positions(e, op)) ||
        (op->kind == OP_AND && lower_low_bits(e, op)) ||
        ((op->kind == OP_EQ || op->kind == OP_NE) && compare_positions(e, op)))
        return;
    Reg *regs = new_regs(e, register_count(result(op, 0)->type));
    for (int reg = 0; reg < register_count(result(op, 0)->type); reg++) {
        Reg x[MAX_INLINE_OPERANDS] = {0};
        for (int i = 0; i < op->operand_count; i++)
            x[i] = reg_of(e, operand(op, i), reg);
        regs[reg] = lower_element(e, op, x);
    }
    e->values[result(op, 0)->id] = regs;
}
