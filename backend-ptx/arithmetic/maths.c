/* Division and the maths functions. The hardware's approximations serve where they meet the language's bounds, and
 * libdevice does the rest. */
#include "backend-ptx/arithmetic/arithmetic.h"

static const double log2_e = 1.4426950408889634;
static const double ln_2 = 0.6931471805599453;

static Reg libdevice(Emitter *e, const char *name, Elem elem, Reg *x, int count)
{
    e->needs_libdevice = true;
    return call(e, arena_format(e->arena, "__nv_%s%s", name, elem == ELEM_F32 ? "f" : ""), elem_type(e, elem), x,
                count);
}

static Reg approximate(Emitter *e, const char *instruction, Reg x)
{
    return ptx_pure(e, e->f32, arena_format(e->arena, "%s.f32 $0, $1;", instruction), REGS(x));
}

static Reg scaled(Emitter *e, Reg x, double factor)
{
    return LLVMBuildFMul(e->builder, x, LLVMConstReal(e->f32, factor), "");
}

/* fmod's remainder has the dividend's sign, and the language's the divisor's. */
static Reg floored_remainder(Emitter *e, Elem elem, Reg *x)
{
    LLVMBuilderRef b = e->builder;
    Reg zero = LLVMConstReal(elem_type(e, elem), 0);
    Reg remainder = libdevice(e, "fmod", elem, x, 2);
    Reg differs = LLVMBuildXor(b, LLVMBuildFCmp(b, LLVMRealOLT, remainder, zero, ""),
                               LLVMBuildFCmp(b, LLVMRealOLT, x[1], zero, ""), "");
    return pick(e, LLVMBuildFCmp(b, LLVMRealOEQ, remainder, zero, ""),
                call_overloaded(e, "llvm.copysign", REGS(zero, x[1])),
                pick(e, differs, LLVMBuildFAdd(b, remainder, x[1], ""), remainder));
}

/* The coefficients go from the highest power down. */
static Reg polynomial(Emitter *e, Reg x, const double *coefficients, int count)
{
    Reg sum = LLVMConstReal(e->f32, coefficients[0]);
    for (int i = 1; i < count; i++)
        sum = call_overloaded(e, "llvm.fma", REGS(sum, x, LLVMConstReal(e->f32, coefficients[i])));
    return sum;
}

/* Half of libdevice's instructions, which mostly select between two sets of coefficients. Near 0 it is the series, and
 * from 1/8 on 1 - 2^(t p(t)), with p a minimax fit up to 4 that leaves an error of 3e-7. */
static Reg error_function(Emitter *e, Reg x)
{
    static const double series[] = {0.11283792, -0.37612639, 1.12837917};
    static const double fit[] = {0.00015532244, -0.0037349013, 0.031032516, -0.14981684, -0.9181214, -1.6279306};
    LLVMBuilderRef b = e->builder;
    Reg size = call_overloaded(e, "llvm.fabs", REGS(x));
    Reg t = call_overloaded(e, "llvm.minnum", REGS(size, LLVMConstReal(e->f32, 4)));
    Reg tail = approximate(e, "ex2.approx.ftz", LLVMBuildFMul(b, t, polynomial(e, t, fit, LENGTH(fit)), ""));
    Reg far = call_overloaded(e, "llvm.copysign", REGS(LLVMBuildFSub(b, LLVMConstReal(e->f32, 1), tail, ""), x));
    Reg near = LLVMBuildFMul(b, x, polynomial(e, LLVMBuildFMul(b, x, x, ""), series, LENGTH(series)), "");
    return pick(e, LLVMBuildFCmp(b, LLVMRealOGE, size, LLVMConstReal(e->f32, 0.125), ""), far, near);
}

/* Null where there is no instruction for it. Rounding x log2(e) costs exp up to 4e-6 at the ends of its range. */
static Reg in_hardware(Emitter *e, OpKind kind, Reg *x, bool fast)
{
    switch (kind) {
    case OP_EXP: return approximate(e, "ex2.approx.ftz", scaled(e, x[0], log2_e));
    case OP_EXP2: return approximate(e, "ex2.approx.ftz", x[0]);
    case OP_ERF: return error_function(e, x[0]);
    case OP_RSQRT: return approximate(e, "rsqrt.approx", x[0]);
    case OP_DIV: return fast ? ptx_pure(e, e->f32, "div.full.f32 $0, $1, $2;", x, 2) : NULL;
    case OP_SQRT: return fast ? approximate(e, "sqrt.approx", x[0]) : NULL;
    case OP_LOG: return fast ? scaled(e, approximate(e, "lg2.approx", x[0]), ln_2) : NULL;
    case OP_LOG2: return fast ? approximate(e, "lg2.approx", x[0]) : NULL;
    case OP_TANH: return fast ? approximate(e, "tanh.approx", x[0]) : NULL;
    default: return NULL;
    }
}

bool is_approximate(const Op *op)
{
    return attr_has(op, ATTR_FAST) || attr_has(op, ATTR_FAST_MATH);
}

Reg approximate_function(Emitter *e, const Op *op, Reg *x)
{
    if (op->kind == OP_DIV && attr_has(op, ATTR_FAST))
        return LLVMBuildFMul(e->builder, x[0], approximate(e, "rcp.approx.ftz", x[1]), "");
    return in_hardware(e, op->kind, x, true);
}

Reg maths_function(Emitter *e, OpKind kind, Elem elem, Reg *x)
{
    Reg approximation = elem == ELEM_F32 ? in_hardware(e, kind, x, attr_has(e->entry->launch, ATTR_FAST_MATH)) : NULL;
    if (approximation)
        return approximation;
    switch (kind) {
    case OP_DIV: return LLVMBuildFDiv(e->builder, x[0], x[1], "");
    case OP_MOD: return floored_remainder(e, elem, x);
    case OP_FLOOR: return call_overloaded(e, "llvm.floor", x, 1);
    case OP_CEIL: return call_overloaded(e, "llvm.ceil", x, 1);
    case OP_ROUND: return call_overloaded(e, "llvm.rint", x, 1);
    case OP_SQRT: return call_overloaded(e, "llvm.sqrt", x, 1);
    default:
        return libdevice(e, op_info[kind].name, elem, x, op_info[kind].operands); /* it spells them as the IR does */
    }
}
