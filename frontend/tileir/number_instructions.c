/* Elementwise arithmetic, comparisons and conversions. */
#include "frontend/tileir/translator.h"

#include "ir/core/rounded.h"
#include "ir/core/scalar.h"

enum { FLUSHES = 1 };                        /* the flags of arithmetic */
enum { KEEPS_NAN = 1, EXTREME_FLUSHES = 2 }; /* of maxf and minf */

static Value *float_operand(Translator *t, int index)
{
    return tile_of(t, t->instruction->operands.items[index], CLASS_FLOAT);
}

static bool is_signed(const Instruction *instruction)
{
    return instruction->words[SIGNEDNESS] == SIGNED_WORD && instruction->code != CODE_MULHII;
}

static Value *integer_operand(Translator *t, int index)
{
    return integer_of(t, t->instruction->operands.items[index], is_signed(t->instruction));
}

static Value *bits_operand(Translator *t, int index)
{
    return tile_of(t, t->instruction->operands.items[index], CLASS_BITS);
}

/* For an instruction that is one of tilec's operations on its one or two operands. */
static void translate_directly(Translator *t, OpKind kind, Value *operand_of(Translator *t, int index))
{
    Value *x = operand_of(t, 0);
    bind_result(t, op_info[kind].operands == 1 ? build_unary(&t->b, kind, x)
                                               : build_binary(&t->b, kind, x, operand_of(t, 1)));
}

static Value *build_like(Builder *b, const Value *x, double number)
{
    return build_const(b, x->type.elem, scalar_from_double(x->type.elem, number));
}

static Value *build_reinterpreted(Builder *b, Value *x, Elem elem)
{
    return x->type.elem == elem ? x : build_bitcast(b, x, elem);
}

/* Whether an integer is negative, or a float has its sign bit. */
static Value *build_sign(Builder *b, Value *x)
{
    int bytes = elem_bytes(x->type.elem);
    if (elem_is(x->type.elem, CLASS_FLOAT))
        x = build_reinterpreted(b, x, bytes == 2 ? ELEM_I16 : bytes == 4 ? ELEM_I32 : ELEM_I64);
    return build_binary(b, OP_LT, x, build_like(b, x, 0));
}

static RoundingMode direction(Translator *t)
{
    static const RoundingMode modes[] = {
        [TO_NEAREST] = ROUNDING_NEAREST, [TO_ZERO] = ROUNDING_ZERO,        [DOWNWARD] = ROUNDING_DOWN,
        [UPWARD] = ROUNDING_UP,          [APPROXIMATE] = ROUNDING_NEAREST, [FULL_RANGE] = ROUNDING_NEAREST,
    };
    int word = t->instruction->words[ROUNDING];
    if (word < LENGTH(modes))
        return modes[word];
    unsupported(t, "'%s' that rounds %s", t->instruction->info->name, word == TIES_AWAY ? "ties away" : "to integers");
    return ROUNDING_NEAREST;
}

/* Floats */

/* tilec's functions are as exact as any that Tile IR asks for, and may flush where it allows that. */
void translate_float_function(Translator *t, const Instruction *instruction)
{
    translate_directly(t, instruction->info->kind, float_operand);
}

void translate_float_arithmetic(Translator *t, const Instruction *instruction)
{
    OpKind kind = instruction->info->kind;
    Elem elem = float_operand(t, 0)->type.elem;
    bool is_approximate = instruction->words[ROUNDING] == APPROXIMATE;
    Value *x[3], *value = NULL;
    for (int i = 0; i < instruction->operands.count; i++)
        x[i] = float_operand(t, i);
    for (Computes computes = COMPUTES_ADD; computes < COMPUTES_CONVERT; computes++) {
        if (nearest_kind(computes) == kind)
            value =
                build_rounded(&t->b, computes, elem, x, direction(t), instruction->flags & FLUSHES && !is_approximate);
    }
    value = value ? value : build_unary(&t->b, kind, x[0]);
    if (is_approximate && elem == ELEM_F32 && (kind == OP_DIV || kind == OP_SQRT || kind == OP_TANH))
        attr_set(t->b.kernel, value->def, ATTR_FAST, true);
    if (instruction->words[ROUNDING] == FULL_RANGE && elem == ELEM_F32 && defined_by(value, OP_DIV))
        attr_set(t->b.kernel, value->def, ATTR_FAST_MATH, true);
    bind_result(t, value);
}

/* It has the dividend's sign, where `mod` has the divisor's. */
void translate_float_remainder(Translator *t, const Instruction *instruction)
{
    Builder *b = &t->b;
    Value *x = float_operand(t, 0), *y = float_operand(t, 1);
    Value *size = build_binary(b, instruction->info->kind, build_unary(b, OP_ABS, x), build_unary(b, OP_ABS, y));
    bind_result(t, build_select(b, build_sign(b, x), build_unary(b, OP_NEG, size), size));
}

void translate_float_extreme(Translator *t, const Instruction *instruction)
{
    OpKind kind = instruction->info->kind;
    if (!(instruction->flags & KEEPS_NAN))
        kind = kind == OP_MAX ? OP_MAXNUM : OP_MINNUM;
    Value *x = float_operand(t, 0);
    Value *extreme = build_binary(&t->b, kind, x, float_operand(t, 1));
    if (instruction->flags & EXTREME_FLUSHES)
        extreme = build_rounded(&t->b, COMPUTES_MUL, x->type.elem, (Value *[]){extreme, build_like(&t->b, x, 1)},
                                ROUNDING_NEAREST, true);
    bind_result(t, extreme);
}

/* The sign comes from the integer itself, since a large one is no longer odd as a float. */
void translate_integer_power(Translator *t, const Instruction *instruction)
{
    Builder *b = &t->b;
    Value *x = float_operand(t, 0), *n = integer_operand(t, 1);
    Elem elem = x->type.elem, wide = elem == ELEM_F64 ? ELEM_F64 : ELEM_F32;
    Value *base = build_unary(b, OP_ABS, build_convert(b, x, wide));
    Value *size = build_convert(b, build_binary(b, instruction->info->kind, base, build_convert(b, n, wide)), elem);
    Value *is_odd = build_convert(b, build_binary(b, OP_AND, n, build_like(b, n, 1)), ELEM_BOOL);
    Value *is_negative = build_binary(b, OP_AND, is_odd, build_sign(b, x));
    bind_result(t, build_select(b, is_negative, build_unary(b, OP_NEG, size), size));
}

/* Comparisons */

/* As in C: with a NaN, only "not equal" holds. */
static Value *build_comparison(Builder *b, int predicate, Value *x, Value *y)
{
    static const OpKind kinds[] = {OP_EQ, OP_NE, OP_LT, OP_LE, OP_LT, OP_LE};
    return predicate < IS_GREATER ? build_binary(b, kinds[predicate], x, y) : build_binary(b, kinds[predicate], y, x);
}

static Value *comparable_operand(Translator *t, int index)
{
    Value *x = tile_of(t, t->instruction->operands.items[index], CLASS_ANY_FLOAT);
    return elem_is(x->type.elem, CLASS_FLOAT) ? x : build_convert(&t->b, x, ELEM_F32);
}

void translate_float_comparison(Translator *t, const Instruction *instruction)
{
    Builder *b = &t->b;
    Value *x = comparable_operand(t, 0), *y = comparable_operand(t, 1);
    Value *truth = build_comparison(b, instruction->words[PREDICATE], x, y);
    bool holds_of_nan = instruction->words[ORDEREDNESS] == UNORDERED_WORD;
    if (holds_of_nan != (instruction->words[PREDICATE] == IS_NOT_EQUAL)) {
        Value *has_nan = build_binary(b, OP_OR, build_binary(b, OP_NE, x, x), build_binary(b, OP_NE, y, y));
        truth = build_select(b, has_nan, build_bool(b, holds_of_nan), truth);
    }
    bind_result(t, truth);
}

void translate_integer_comparison(Translator *t, const Instruction *instruction)
{
    int predicate = instruction->words[PREDICATE];
    Value *x[2];
    for (int i = 0; i < 2; i++)
        x[i] = predicate < IS_LESS ? bits_operand(t, i) : integer_operand(t, i);
    bind_result(t, build_comparison(&t->b, predicate, x[0], x[1]));
}

/* Integers */

void translate_integer_arithmetic(Translator *t, const Instruction *instruction)
{
    translate_directly(t, instruction->info->kind, integer_operand);
}

void translate_bitwise(Translator *t, const Instruction *instruction)
{
    translate_directly(t, instruction->info->kind, bits_operand);
}

static Value *signs_differ(Builder *b, Value *x, Value *y)
{
    Value *first = build_sign(b, x);
    return build_binary(b, OP_XOR, first, build_sign(b, y));
}

void translate_integer_quotient(Translator *t, const Instruction *instruction)
{
    Builder *b = &t->b;
    Value *x = integer_operand(t, 0), *y = integer_operand(t, 1);
    int rounding = instruction->words[ROUNDING];
    if (rounding != TO_ZERO && rounding != DOWNWARD && rounding != UPWARD)
        invalid(t, "rounds in a way that is only for floats");
    Value *quotient = build_binary(b, rounding == UPWARD ? OP_CDIV : OP_DIV, x, y);
    if (rounding == TO_ZERO && is_signed(instruction)) {
        Value *is_negative = signs_differ(b, x, y);
        quotient = build_select(b, is_negative, build_binary(b, OP_CDIV, x, y), quotient);
    }
    bind_result(t, quotient);
}

void translate_integer_remainder(Translator *t, const Instruction *instruction)
{
    Builder *b = &t->b;
    Value *x = integer_operand(t, 0), *y = integer_operand(t, 1), *rest = build_binary(b, OP_MOD, x, y);
    if (is_signed(instruction)) {
        Value *is_left = build_binary(b, OP_NE, rest, build_like(b, rest, 0));
        Value *overshoots = build_binary(b, OP_AND, signs_differ(b, x, y), is_left);
        rest = build_select(b, overshoots, build_binary(b, OP_SUB, rest, y), rest);
    }
    bind_result(t, rest);
}

static const DecodedValue *operand_at(const Instruction *instruction, int index)
{
    return instruction->operands.items[index];
}

static bool compares_with_zero(const Translator *t, const DecodedValue *truth, int predicate, const DecodedValue *x)
{
    const Instruction *test = result_of(truth, CODE_CMPI);
    return test && test->words[PREDICATE] == predicate && is_signed(test) && operand_at(test, 0) == x &&
           is_constant(t->bindings[operand_at(test, 1)->id].value, 0);
}

/* Python's `x % y` arrives as r = remi(x, y), and then r + y where r is not 0 and its sign is not that of y. That is
 * `mod`, which the index analysis can see through. Gives the `remi` of such a `select`. */
static const Instruction *floored_remainder(const Translator *t, const Instruction *select)
{
    const DecodedValue *r = operand_at(select, 2);
    const Instruction *remainder = result_of(r, CODE_REMI), *sum = result_of(operand_at(select, 1), CODE_ADDI);
    const Instruction *both = result_of(operand_at(select, 0), CODE_ANDI);
    const Instruction *differ = both ? result_of(operand_at(both, 0), CODE_XORI) : NULL;
    if (!remainder || !sum || !differ || !is_signed(remainder))
        return NULL;
    const DecodedValue *y = operand_at(remainder, 1);
    bool matches = operand_at(sum, 0) == r && operand_at(sum, 1) == y &&
                   compares_with_zero(t, operand_at(both, 1), IS_NOT_EQUAL, r) &&
                   compares_with_zero(t, operand_at(differ, 0), IS_LESS, r) &&
                   compares_with_zero(t, operand_at(differ, 1), IS_LESS, y);
    return matches ? remainder : NULL;
}

void translate_select(Translator *t, const Instruction *instruction)
{
    const Instruction *remainder = floored_remainder(t, instruction);
    if (remainder) {
        Value *x = integer_of(t, operand_at(remainder, 0), true);
        bind_result(t, build_binary(&t->b, OP_MOD, x, integer_of(t, operand_at(remainder, 1), true)));
        return;
    }
    const DecodedValue *made = instruction->results.items[0];
    bool points = is_tile_of(made->type, TAG_POINTER);
    Value *condition = tile_of(t, operand_at(instruction, 0), CLASS_BOOLEAN), *sides[2];
    for (int i = 0; i < 2; i++) {
        const DecodedValue *side = operand_at(instruction, 1 + i);
        sides[i] = points ? address_of(t, pointer_of(t, side)) : tile_of(t, side, CLASS_ANY);
    }
    Value *chosen = build_select(&t->b, condition, sides[0], sides[1]);
    if (points)
        t->bindings[made->id] = unpack_binding(t, made->type, chosen);
    else
        bind_result(t, chosen);
}

/* Conversions */

void translate_integer_conversion(Translator *t, const Instruction *instruction)
{
    Elem to = result_type(t).elem;
    Value *x = bits_operand(t, 0);
    if (x->type.elem != ELEM_BOOL || is_signed(instruction))
        x = integer_operand(t, 0);
    bind_result(t, elem_is(to, CLASS_INTEGER) ? build_convert(&t->b, x, to) : x);
}

/* Rounds an f32 by adding to the bits that are then dropped. */
static Value *build_tf32(Translator *t, Value *x)
{
    Builder *b = &t->b;
    int rounding = t->instruction->words[ROUNDING];
    if (rounding != TIES_AWAY && direction(t) == ROUNDING_NEAREST)
        return build_unary(b, OP_TF32, x);
    const uint64_t unit = 1 << TF32_DROPPED_BITS;
    Value *carry = build_const(b, ELEM_U32, rounding == TIES_AWAY ? unit / 2 : rounding == TO_ZERO ? 0 : unit - 1);
    Value *none = build_const(b, ELEM_U32, 0);
    if (rounding == DOWNWARD || rounding == UPWARD)
        carry = build_select(b, build_sign(b, x), rounding == UPWARD ? none : carry, rounding == UPWARD ? carry : none);
    Value *bits = build_binary(b, OP_ADD, build_reinterpreted(b, x, ELEM_U32), carry);
    bits = build_binary(b, OP_AND, bits, build_const(b, ELEM_U32, (uint32_t)-unit));
    Value *is_nan = build_binary(b, OP_NE, x, x);
    return build_select(b, is_nan, x, build_reinterpreted(b, bits, ELEM_F32));
}

/* An e8m0 is the exponent of an f32 of any sign. Its least value, 2^-127, lies among the subnormals. */
static Value *build_e8m0(Builder *b, Value *x, RoundingMode rounding)
{
    enum { FRACTION_BITS = 23, LARGEST_CODE = 254, NAN_CODE = 255 };
    Value *size = build_unary(b, OP_ABS, x->type.elem == ELEM_F64 ? x : build_convert(b, x, ELEM_F32));
    size = build_rounded(b, COMPUTES_CONVERT, ELEM_F32, &size, rounding, false);
    Value *bits = build_reinterpreted(b, size, ELEM_U32);
    if (rounding == ROUNDING_UP) {
        Value *is_above_least = build_binary(b, OP_LT, build_const(b, ELEM_U32, 1 << (FRACTION_BITS - 1)), bits);
        Value *raised = build_binary(b, OP_ADD, bits, build_const(b, ELEM_U32, (1 << FRACTION_BITS) - 1));
        bits = build_select(b, is_above_least, raised, bits);
    }
    Value *code = build_binary(b, OP_SHR, bits, build_const(b, ELEM_U32, FRACTION_BITS));
    code = build_binary(b, OP_MIN, code, build_const(b, ELEM_U32, LARGEST_CODE));
    Value *is_nan = build_binary(b, OP_NE, size, size);
    code = build_select(b, is_nan, build_const(b, ELEM_U32, NAN_CODE), code);
    return build_reinterpreted(b, build_convert(b, code, ELEM_U8), ELEM_E8M0);
}

void translate_to_float(Translator *t, const Instruction *instruction)
{
    Elem to = result_type(t).elem;
    bool to_tf32 = is_tile_of(instruction->results.items[0]->type, TAG_TF32);
    Value *x = instruction->code == CODE_ITOF ? integer_operand(t, 0)
                                              : tile_of(t, operand_at(instruction, 0), CLASS_ANY_FLOAT);
    RoundingMode rounding = to_tf32 && instruction->words[ROUNDING] == TIES_AWAY ? ROUNDING_ZERO : direction(t);
    if ((instruction->code == CODE_ITOF || to == ELEM_E2M1) && rounding != ROUNDING_NEAREST)
        unsupported(t, "'%s' to %s with a directed rounding", instruction->info->name, elem_info[to].name);
    if (elem_is(to, CLASS_BITS))
        invalid(t, "gives no float");
    if (t->failed)
        return;
    if (to == ELEM_E8M0 && rounding != ROUNDING_NEAREST)
        x = build_e8m0(&t->b, x, rounding);
    else if (x->type.elem != to)
        x = build_rounded(&t->b, COMPUTES_CONVERT, to, &x, rounding, false);
    bind_result(t, to_tf32 ? build_tf32(t, x) : x);
}

/* Out of range, tilec saturates, which Tile IR asks for or leaves undefined. An i1 is whether it is not 0, as
 * cuTile expects. */
void translate_to_integer(Translator *t, const Instruction *instruction)
{
    Elem to = result_type(t).elem;
    Value *x = tile_of(t, operand_at(instruction, 0), CLASS_ANY_FLOAT);
    if (instruction->words[ROUNDING] != TO_INTEGER && instruction->words[ROUNDING] != TO_ZERO)
        unsupported(t, "'ftoi' that does not round towards zero");
    bind_result(t, build_convert(&t->b, x, with_sign(to, is_signed(instruction))));
}

void translate_reinterpretation(Translator *t, const Instruction *instruction)
{
    Type type = result_type(t);
    if (instruction->code == CODE_BITCAST) {
        bind_result(t, build_reinterpreted(&t->b, tile_of(t, operand_at(instruction, 0), CLASS_ANY), type.elem));
        return;
    }
    Value *x = whole_tile_of(t, operand_at(instruction, 0));
    if (x->type.elem == ELEM_BOOL || type.elem == ELEM_BOOL)
        unsupported(t, "'%s' of i1", instruction->info->name);
    bind_result(t, build_value(&t->b, OP_REPACK, type, OPERANDS(x)));
}
