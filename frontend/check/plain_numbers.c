/* Arithmetic on numbers that have no type yet. Floats are f64. Integers are exact, and a result that is neither an
 * i64 nor a u64 is an error, since there is no width at which to wrap it. */
#include "frontend/check/checker.h"

#include "ir/core/scalar.h"

#define OUT_OF_RANGE ((Integer)1 << 64)

static unsigned __int128 magnitude(Integer x)
{
    return (unsigned __int128)(x < 0 ? -x : x);
}

static Integer multiply(Integer a, Integer b)
{
    return magnitude(a) * magnitude(b) > UINT64_MAX ? OUT_OF_RANGE : a * b;
}

static Integer multiply_high(Integer a, Integer b)
{
    return a < 0 || b < 0 ? a * b >> 64 : (Integer)(magnitude(a) * magnitude(b) >> 64);
}

static Integer floor_divide(Integer a, Integer b)
{
    return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

static bool shifts_all_out(Integer count)
{
    return count < 0 || count >= 64;
}

static Integer integer_result(OpKind kind, Integer a, Integer b)
{
    switch (kind) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return multiply(a, b);
    case OP_DIV: return floor_divide(a, b);
    case OP_MOD: return b ? a - floor_divide(a, b) * b : 0;
    case OP_CDIV: return -floor_divide(-a, b);
    case OP_MULHI: return multiply_high(a, b);
    case OP_MIN: return a < b ? a : b;
    case OP_MAX: return a < b ? b : a;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    case OP_SHL: return shifts_all_out(b) ? 0 : multiply(a, (Integer)1 << b);
    case OP_SHR: return a >> (shifts_all_out(b) ? 64 : b);
    case OP_NOT: return ~a;
    case OP_POPCOUNT:
    case OP_CLZ: return scalar_evaluate(kind, ELEM_U64, ELEM_U64, &(uint64_t){(uint64_t)a});
    case OP_NEG: return -a;
    case OP_ABS: return (Integer)magnitude(a);
    case OP_EQ: return a == b;
    case OP_NE: return a != b;
    case OP_LT: return a < b;
    case OP_LE: return a <= b;
    default: return OUT_OF_RANGE;
    }
}

Term fold_untyped(Checker *cx, OpKind kind, const char *what, const Term *operands, int count)
{
    bool integers = op_info[kind].classes & CLASS_INTEGER;
    uint64_t reals[MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        integers &= operands[i].kind == TERM_INTEGER;
        reals[i] = convert(cx, operands[i], ELEM_F64).bits;
    }
    if (!integers) {
        uint64_t bits = scalar_evaluate(kind, kind_compares(kind) ? ELEM_BOOL : ELEM_F64, ELEM_F64, reals);
        return kind_compares(kind) ? term_bool(bits) : term_float(scalar_to_double(ELEM_F64, bits));
    }

    Integer result = integer_result(kind, operands[0].integer, operands[count - 1].integer);
    if (result < INT64_MIN || result > UINT64_MAX)
        return fail(cx, "the result of %s fits in neither i64 nor u64; to have it wrap, give an operand a type", what);
    return kind_compares(kind) ? term_bool(result) : term_integer(result);
}
