/* Element types, and the arithmetic of a description's formulas.
 *
 * A number is 64 bits, as a kernel takes it: 0 or 1 for a bool, an integer extended by its own signedness, or a
 * float's encoding. Results equal the compiler's bit for bit; the runtime links none of the compiler, so a test holds
 * the two together. */
#ifndef TILEC_RUNTIME_DESCRIPTION_NUMBER_H
#define TILEC_RUNTIME_DESCRIPTION_NUMBER_H

#include "runtime/cuda/cuda_driver.h"

enum { NUMBER_TYPES = TILEC_E2M1X2 + 1 };

typedef struct NumberType {
    const char *name;
    int bytes;
    bool is_signed; /* an integer */
    int digits;     /* of a float, with the leading one; otherwise 0 */
    CuMapType map_type;
} NumberType;

extern const NumberType number_types[NUMBER_TYPES];

/* Enumerator, spelling, operands. */
/* clang-format off */
#define FORMULA_OPERATIONS(X) \
    X(CONST, const, 0) X(SM_COUNT, sm_count, 0) X(ADD, add, 2) X(SUB, sub, 2) X(MUL, mul, 2) X(DIV, div, 2) \
    X(MOD, mod, 2) X(CDIV, cdiv, 2) X(MULHI, mulhi, 2) X(MIN, min, 2) X(MAX, max, 2) X(AND, and, 2) X(OR, or, 2) \
    X(XOR, xor, 2) X(SHL, shl, 2) X(SHR, shr, 2) X(NOT, not, 1) X(NEG, neg, 1) X(ABS, abs, 1) X(EQ, eq, 2) \
    X(NE, ne, 2) X(LT, lt, 2) X(LE, le, 2) X(SELECT, select, 3) X(CONVERT, convert, 1) X(FLOOR, floor, 1) \
    X(CEIL, ceil, 1) X(ROUND, round, 1) X(SQRT, sqrt, 1)
/* clang-format on */

typedef enum {
#define X(id, ...) FORMULA_##id,
    FORMULA_OPERATIONS(X)
#undef X
} FormulaKind;

/* Applies an operation that has operands. `from` is the type of the last one, and `to` that of the result. */
uint64_t number_evaluate(FormulaKind kind, TilecType to, TilecType from, const uint64_t operands[3]);

uint64_t number_convert(TilecType to, TilecType from, uint64_t bits);

/* Cuts `bits` to the type's width and extends them again. */
uint64_t number_wrap(TilecType type, uint64_t bits);

#endif
