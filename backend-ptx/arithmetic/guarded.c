/* Operations with a short form that is right for ordinary magnitudes, and a branch to a longer one for the rest. What
 * an element comes to never depends on its neighbours, or on the way taken. */
#include "backend-ptx/arithmetic/arithmetic.h"

#include "ir/core/scalar.h"

#include <math.h>

enum { FEWEST_WORTH_A_BRANCH = 8, QUOTIENTS_A_BRANCH = 8 };

/* Near a smaller addend, a product's rounding error is within the bound of the exponential that takes the sum. */
static const double large_addend = 128;

static Reg magnitude(Emitter *e, Reg x)
{
    return call_overloaded(e, "llvm.fabs", REGS(x));
}

static Reg compare_with(Emitter *e, LLVMRealPredicate predicate, Reg x, double number)
{
    return LLVMBuildFCmp(e->builder, predicate, x, LLVMConstReal(LLVMTypeOf(x), number), "");
}

static Reg either(Emitter *e, Reg a, Reg b)
{
    return LLVMBuildOr(e->builder, a, b, "");
}

RarePath begin_rare_path(Emitter *e, Reg condition)
{
    LLVMBasicBlockRef skipping = LLVMGetInsertBlock(e->builder);
    return (RarePath){skipping, begin_if(e, condition)};
}

void end_rare_path(Emitter *e, RarePath path, Reg *regs, const Reg *changed, int count)
{
    LLVMBasicBlockRef from[] = {path.skipping, LLVMGetInsertBlock(e->builder)};
    end_if(e, path.after);
    for (int i = 0; i < count; i++) {
        Reg merged = LLVMBuildPhi(e->builder, LLVMTypeOf(regs[i]), "");
        LLVMAddIncoming(merged, (Reg[]){regs[i], changed[i]}, from, LENGTH(from));
        regs[i] = merged;
    }
}

Reg in_any_lane(Emitter *e, Reg condition)
{
    return LLVMIsConstant(condition) ? condition : ptx_get(e, e->i1, "vote.sync.any.pred $0, $1, -1;", REGS(condition));
}

static Reg is_large(Emitter *e, Reg addend)
{
    return compare_with(e, LLVMRealOGE, magnitude(e, addend), large_addend);
}

/* Whether it is in any row of the warp, which then stays together. */
static Reg any_is_large(Emitter *e, const Value *addends)
{
    const Value *distinct = defined_by(addends, OP_BROADCAST) ? operand(addends->def, 0) : addends;
    Reg any = is_large(e, reg_of(e, distinct, 0));
    for (int reg = 1; reg < register_count(distinct->type); reg++)
        any = either(e, any, is_large(e, reg_of(e, distinct, reg)));
    return in_any_lane(e, any);
}

/* In the rows with a large addend, the rare path multiplies in place and leaves a second factor of 1. */
void lower_guarded_fma(Emitter *e, const Op *op)
{
    int count = register_count(result(op, 0)->type);
    Reg one = LLVMConstReal(e->f32, 1);
    Reg *factors = new_regs(e, 2 * count), *changed = new_regs(e, 2 * count);
    for (int i = 0; i < 2 * count; i++)
        factors[i] = reg_of(e, operand(op, i / count), i % count);

    bool branches = count >= FEWEST_WORTH_A_BRANCH;
    RarePath path = branches ? begin_rare_path(e, any_is_large(e, operand(op, 2))) : (RarePath){0};
    for (int reg = 0; reg < count; reg++) {
        Reg large = is_large(e, reg_of(e, operand(op, 2), reg));
        changed[reg] = LLVMBuildFMul(e->builder, factors[reg], pick(e, large, factors[count + reg], one), "");
        changed[count + reg] = pick(e, large, one, factors[count + reg]);
    }
    if (branches)
        end_rare_path(e, path, factors, changed, 2 * count);
    else
        factors = changed;

    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < count; reg++)
        regs[reg] =
            call_overloaded(e, "llvm.fma", REGS(factors[reg], factors[count + reg], reg_of(e, operand(op, 2), reg)));
}

/* What the elements with one divisor share. NaN, which fails every comparison, sends them the long way. */
typedef struct Divisor {
    Reg given, value, reciprocal;
    Reg least_quotient; /* below it, the quotient or the remainder may have lost bits to underflow */
    Reg zero;           /* the dividend that is right though its quotient is less; a negative divisor flips its sign */
} Divisor;

static Divisor prepare_divisor(Emitter *e, Reg given, Elem elem, Elem wide)
{
    LLVMTypeRef type = elem_type(e, wide);
    int digits = elem_info[wide].fraction_bits + 1;
    double least_normal = scalar_to_double(wide, UINT64_C(1) << (digits - 1));
    Reg value = convert_element(e, given, elem, wide), nan = LLVMConstReal(type, NAN);
    Reg reciprocal = LLVMBuildFDiv(e->builder, LLVMConstReal(type, 1), value, "");
    Reg ordinary = both(e, compare_with(e, LLVMRealOGE, magnitude(e, value), least_normal),
                        compare_with(e, LLVMRealOLE, magnitude(e, value), 1 / least_normal));
    Reg for_remainder =
        LLVMBuildFMul(e->builder, magnitude(e, reciprocal), LLVMConstReal(type, ldexp(least_normal, digits + 2)), "");
    Reg least = call_overloaded(e, "llvm.maxnum", REGS(for_remainder, LLVMConstReal(type, 4 * least_normal)));
    return (Divisor){given, value, reciprocal, pick(e, ordinary, least, nan),
                     pick(e, both(e, ordinary, compare_with(e, LLVMRealOGT, value, 0)), LLVMConstReal(type, 0), nan)};
}

/* The product with the correctly rounded reciprocal, corrected by its remainder, is the correctly rounded quotient:
 * see Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the divisor is known
 * in advance". An infinity on the way gives NaN. */
static Reg short_quotient(Emitter *e, Reg x, const Divisor *divisor, Reg *right)
{
    LLVMBuilderRef b = e->builder;
    Reg guess = LLVMBuildFMul(b, x, divisor->reciprocal, "");
    Reg excess = call_overloaded(e, "llvm.fma", REGS(guess, divisor->value, LLVMBuildFNeg(b, x, "")));
    Reg quotient = call_overloaded(e, "llvm.fma", REGS(excess, LLVMBuildFNeg(b, divisor->reciprocal, ""), guess));
    *right = both(e, *right,
                  either(e, LLVMBuildFCmp(b, LLVMRealOGE, magnitude(e, quotient), divisor->least_quotient, ""),
                         LLVMBuildFCmp(b, LLVMRealOEQ, x, divisor->zero, "")));
    return quotient;
}

/* f32 has more than twice the digits of a narrower float, so the second rounding of one's quotient never shows. */
bool lower_shared_division(Emitter *e, const Op *op)
{
    const Value *by = operand(op, 1);
    Elem elem = by->type.elem, wide = elem == ELEM_F64 ? ELEM_F64 : ELEM_F32;
    int count = register_count(result(op, 0)->type);
    int distinct = register_count((defined_by(by, OP_BROADCAST) ? operand(by->def, 0) : by)->type);
    if (!elem_is(elem, CLASS_FLOAT) || count < 4 * distinct ||
        (wide == ELEM_F32 && (is_approximate(op) || attr_has(e->entry->launch, ATTR_FAST_MATH))))
        return false;

    Reg *regs = define_regs(e, result(op, 0));
    Divisor *divisors = NEW_ARRAY(e->arena, Divisor, count);
    for (int first = 0; first < count; first += QUOTIENTS_A_BRANCH) {
        int size = least(QUOTIENTS_A_BRANCH, count - first);
        Reg x[QUOTIENTS_A_BRANCH], exact[QUOTIENTS_A_BRANCH], right = NULL;
        for (int i = 0, reg = first; i < size; i++, reg++) {
            Reg given = reg_of(e, by, reg);
            const Divisor *same = divisors;
            while (same->given && same->given != given)
                same++;
            divisors[reg] = same->given ? *same : prepare_divisor(e, given, elem, wide);
            x[i] = convert_element(e, reg_of(e, operand(op, 0), reg), elem, wide);
            regs[reg] = short_quotient(e, x[i], &divisors[reg], &right);
        }
        RarePath path = begin_rare_path(e, right ? LLVMBuildNot(e->builder, right, "") : LLVMConstNull(e->i1));
        const char *text = arena_format(e->arena, "div.rn.%s $0, $1, $2;", elem_info[wide].name);
        for (int i = 0; i < size; i++) /* with an effect, so that LLVM leaves it in the branch */
            exact[i] = ptx_get(e, elem_type(e, wide), text, REGS(x[i], divisors[first + i].value));
        end_rare_path(e, path, &regs[first], exact, size);
        for (int reg = first; reg < first + size; reg++)
            regs[reg] = convert_element(e, regs[reg], wide, elem);
    }
    return true;
}
