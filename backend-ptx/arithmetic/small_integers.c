/* Converts small integers to floats without the conversion unit, which has an eighth of the rate. Quantised weights
 * spend most of their instructions here.
 *
 * Put under the exponent at which a float counts in ones, a few bits read as a constant plus their value, so a mask and
 * a subtraction convert them; two at a time for 16-bit floats. Signed ones do once their top bit is flipped. The bits
 * are taken from the word that they were loaded in, whatever shifts, masks and unpacking the source spelled out. */
#include "backend-ptx/arithmetic/arithmetic.h"

#include "ir/core/scalar.h"

#include <math.h>
#include <string.h>

enum {
    MOST_SLICES = 6, /* that a converted tile is followed through */
    MOST_STEPS = 12, /* from a read to its conversion */
};

/* An integer that equals `base` plus some bits of a word. */
typedef struct Field {
    Reg word;
    int offset, width;
    bool is_signed;
    int64_t base;
    int lift; /* it is to lie so many bits above the bottom of a float */
} Field;

static int bits_of(Reg x)
{
    return (int)LLVMGetIntTypeWidth(LLVMTypeOf(x));
}

static int bits_for(uint64_t number)
{
    return number ? 64 - __builtin_clzll(number) : 0;
}

/* The field of an operand whose low `kept` bits are all that its word has of it; above lie zeros or the sign. */
static bool step_within(Field *field, Reg source, int shift, int kept, bool zeros)
{
    int left = kept - field->offset;
    if (left <= 0 || (field->width > left && !zeros && !field->is_signed))
        return false;
    field->is_signed &= field->width <= left || !zeros;
    *field = (Field){source, field->offset + shift, least(field->width, left), field->is_signed, field->base, 0};
    return true;
}

/* Looks through the instruction that gives the word, if that only moves or clears bits. */
static bool step_back(Field *field)
{
    Reg word = field->word;
    if (!LLVMIsAInstruction(word) || LLVMGetNumOperands(word) == 0)
        return false;
    Reg source = LLVMGetOperand(word, 0);
    Reg second = LLVMGetNumOperands(word) == 2 ? LLVMIsAConstantInt(LLVMGetOperand(word, 1)) : NULL;
    uint64_t constant = second ? LLVMConstIntGetZExtValue(second) : 0;
    int count = (int)(constant % 64);
    int bits = bits_of(word);
    switch (LLVMGetInstructionOpcode(word)) {
    case LLVMZExt: return step_within(field, source, 0, bits_of(source), true);
    case LLVMSExt: return step_within(field, source, 0, bits_of(source), false);
    case LLVMTrunc: return !LLVMGetNUW(word) && bits_of(source) <= 32 && step_within(field, source, 0, bits, true);
    case LLVMAnd:
        return second && !(constant & (constant + 1)) && step_within(field, source, 0, bits_for(constant), true);
    case LLVMLShr: return second && step_within(field, source, count, bits - count, true);
    case LLVMAShr: return second && step_within(field, source, count, bits - count, false);
    case LLVMShl: return second && count <= field->offset && step_within(field, source, -count, bits, true);
    case LLVMExtractElement: {
        Reg whole = LLVMIsABitCastInst(source) ? LLVMGetOperand(source, 0) : NULL;
        return second && whole && LLVMGetTypeKind(LLVMTypeOf(whole)) == LLVMIntegerTypeKind && bits_of(whole) <= 32 &&
               step_within(field, whole, count * bits, bits, true);
    }
    default: return false;
    }
}

static Field trace(Field field)
{
    while (step_back(&field))
        continue;
    return field;
}

/* The narrower of what its instructions show and what its range does. */
static Field field_of(Emitter *e, const Value *tile, int reg)
{
    Reg x = reg_of(e, tile, reg);
    Field field = trace((Field){x, .width = bits_of(x), .is_signed = elem_is(tile->type.elem, CLASS_SIGNED)});
    IntFacts range = facts_of(e->facts, tile);
    int width = most(1, bits_for((uint64_t)(range.max - range.min)));
    if (width >= field.width)
        return field;
    int64_t base = range.min >= 0 && bits_for((uint64_t)range.max) == width ? 0 : range.min;
    bool added =
        LLVMIsAInstruction(x) && LLVMGetInstructionOpcode(x) == LLVMAdd && LLVMGetOperand(x, 1) == like(x, base);
    return trace((Field){added ? LLVMGetOperand(x, 0) : base ? plus(e, x, -base) : x, .width = width, .base = base});
}

static Reg shifted(Emitter *e, Reg word, int count)
{
    return over(e, LLVMBuildZExtOrBitCast(e->builder, word, e->i32, ""), 1LL << count);
}

static const char doubling[] = "prmt.b32 $0, $1, 0, $2; // a byte in each half";

Reg doubled_byte(Emitter *e, Reg word, Reg number)
{
    Reg bytes[4];
    unpack(e, ELEM_U8, ptx_pure(e, e->i32, doubling, REGS(word, plus(e, times(e, number, 0x0101), 0x4040))), bytes, 4);
    return bytes[0];
}

static bool is_doubled_byte(Reg word)
{
    Reg instruction = LLVMIsACallInst(word) ? LLVMIsAInlineAsm(LLVMGetCalledValue(word)) : NULL;
    return instruction && strstr(LLVMGetInlineAsmAsmString(instruction, &(size_t){0}), doubling);
}

bool wants_doubled_bytes(const Value *tile)
{
    const Value *fields = tile;
    for (int steps = 0; steps < MOST_STEPS && elem_is(fields->type.elem, CLASS_INTEGER) && fields->uses; steps++) {
        const Op *user = fields->uses->user;
        if (!op_is(user, PURE) || op_is(user, COSTLY))
            return false;
        if (user->kind == OP_CONVERT && result(user, 0)->type.elem == ELEM_F16)
            return elem_bytes(tile->type.elem) == 1 && register_count(fields->type) == 2 * register_count(tile->type);
        fields = result(user, 0);
    }
    return false;
}

/* A word with one field at the bottom of each half, and anything above them. */
static Reg side_by_side(Emitter *e, Field low, Field high)
{
    int apart = high.offset - low.offset;
    if (low.word == high.word && (apart == 16 || (!low.offset && !apart && is_doubled_byte(low.word))))
        return shifted(e, low.word, low.offset);
    if (low.word == high.word && apart > 0 && bits_of(low.word) == 8)
        return shifted(e, times(e, shifted(e, low.word, 0), 1 + (1 << (16 - apart))), low.offset);
    int bytes[2] = {low.offset / 8, high.offset / 8};
    int selector = bytes[0] | least(bytes[0] + 1, 3) << 4 | (4 + bytes[1]) << 8 | (4 + least(bytes[1] + 1, 3)) << 12;
    return ptx_pure(e, e->i32, arena_format(e->arena, "prmt.b32 $0, $1, $2, 0x%04x;", selector),
                    REGS(shifted(e, low.word, low.offset % 8), shifted(e, high.word, high.offset % 8)));
}

Reg fields_side_by_side(Emitter *e, Reg first, Reg second, int width, int *offset)
{
    Field low = trace((Field){first, .width = width}), high = trace((Field){second, .width = width});
    if (low.width < width || high.width < width) { /* the bits above were cleared on the way */
        low = (Field){first, .width = width};
        high = (Field){second, .width = width};
    }
    bool in_place = low.word == high.word && high.offset == low.offset + 16 && low.offset % width == 0;
    *offset = in_place ? low.offset : 0;
    return in_place ? low.word : side_by_side(e, low, high);
}

/* The least float of those that count in ones. */
static double unit_binade(Elem elem)
{
    return 1 << elem_info[elem].fraction_bits;
}

static bool is_exact(Elem elem, double number)
{
    return scalar_to_double(elem, scalar_from_double(elem, number)) == number;
}

/* Of the float that the field reads as, above its value. */
static double excess(Field field, Elem to)
{
    return unit_binade(to) / (1 << field.lift) + (field.is_signed ? 1 << (field.width - 1) : 0) - (double)field.base;
}

static bool fits(Field field, Elem to)
{
    return field.width <= elem_info[to].fraction_bits && is_exact(to, excess(field, to));
}

/* (word & mask) ^ flips, which ptxas would make two instructions for the sake of its two constants. */
static Reg mask_and_flip(Emitter *e, Reg word, int64_t mask, int64_t flips)
{
    return ptx_pure(e, e->i32, "lop3.b32 $0, $1, $2, $3, 0x6a;", REGS(word, int32(e, mask), int32(e, flips)));
}

/* `spread` has the fields at the bottom of its `count` equal parts. */
static Reg read_as_floats(Emitter *e, Reg spread, const Field *fields, int count, Elem to)
{
    int64_t mask = 0;
    int64_t exponents = 0;
    Reg excesses[2];
    for (int i = 0; i < count; i++) {
        mask |= ((1LL << fields[i].width) - 1) << (16 * i + fields[i].lift);
        exponents |= (int64_t)scalar_from_double(to, excess(fields[i], to) + (double)fields[i].base) << 16 * i;
        excesses[i] = elem_constant(e, to, scalar_from_double(to, excess(fields[i], to)));
    }
    Reg biased = mask_and_flip(e, spread, mask, exponents);
    Reg constant = count == 1 ? excesses[0] : LLVMConstVector(excesses, 2);
    return LLVMBuildFSub(e->builder, reinterpret(e, biased, LLVMTypeOf(constant)), constant, "");
}

/* A field of one bit more than a 16-bit float has room for: its top bit counts for as much as the binade itself. Put in
 * the exponent's place, it makes what is subtracted from the other bits one binade, or two. */
static Reg read_with_top_bit(Emitter *e, Reg spread, bool is_signed, Elem to)
{
    LLVMTypeRef type = LLVMVectorType(elem_type(e, to), 2);
    int64_t top = (int64_t)unit_binade(to) * 0x10001;
    int64_t binade = (int64_t)scalar_from_double(to, unit_binade(to)) * 0x10001;
    Reg rest =
        LLVMBuildFSub(e->builder, reinterpret(e, mask_and_flip(e, spread, top - 0x10001, binade), type),
                      reinterpret(e, mask_and_flip(e, spread, top, is_signed ? binade : binade ^ top), type), "");
    return is_signed ? rest : LLVMBuildFAdd(e->builder, rest, reinterpret(e, int32(e, binade), type), "");
}

/* A field that a float has room for where it lies needs no shift: a smaller exponent makes its bits count in ones. So
 * the fields of each byte, or for an f32 of each half, share one. The field then begins with that byte or half. */
static Field left_in_place(Field field, Elem to)
{
    Field left = field;
    left.lift = field.offset % (4 * elem_bytes(to));
    left.offset -= left.lift;
    return left.lift + left.width <= elem_info[to].fraction_bits && is_exact(to, excess(left, to)) ? left : field;
}

/* Null if they are too wide. */
static Reg read_pair(Emitter *e, const Field *fields, Elem to)
{
    Field left[] = {left_in_place(fields[0], to), left_in_place(fields[1], to)};
    if (fits(fields[0], to) && fits(fields[1], to))
        return read_as_floats(e, side_by_side(e, left[0], left[1]), left, 2, to);
    bool bytes = to == ELEM_BF16 && fields[0].is_signed == fields[1].is_signed;
    for (int i = 0; i < 2; i++)
        bytes &= fields[i].width == elem_info[to].fraction_bits + 1 && !fields[i].base;
    return bytes ? read_with_top_bit(e, side_by_side(e, fields[0], fields[1]), fields[0].is_signed, to) : NULL;
}

static Reg convert_one(Emitter *e, const Value *from, int reg, Elem to)
{
    Field field = field_of(e, from, reg);
    if (elem_bytes(from->type.elem) == 4 || !fits(field, ELEM_F32))
        return convert_element(e, reg_of(e, from, reg), from->type.elem, to);
    field = left_in_place(field, ELEM_F32);
    return convert_element(e, read_as_floats(e, shifted(e, field.word, field.offset), &field, 1, ELEM_F32), ELEM_F32,
                           to);
}

static bool is_small_integer_tile(const Value *value)
{
    return elem_is(value->type.elem, CLASS_INTEGER) && elem_bytes(value->type.elem) <= 4 &&
           register_count(value->type) > 1;
}

bool convert_small_integers(Emitter *e, const Op *op)
{
    const Value *from = operand(op, 0);
    Elem to = result(op, 0)->type.elem;
    if (!is_small_integer_tile(from) || !elem_is(to, CLASS_FLOAT) || to == ELEM_F64)
        return false;
    int apart = to == ELEM_F32 ? 0 : pair_distance(result(op, 0));
    Reg *regs = define_regs(e, result(op, 0));
    FOR_PAIRS (reg, from->type, apart) {
        Reg pair = read_pair(e, (Field[]){field_of(e, from, reg), field_of(e, from, reg + apart)}, to);
        if (pair)
            define_pair(e, to, pair, &regs[reg], apart);
    }
    for (int reg = 0; reg < register_count(from->type); reg++)
        regs[reg] = regs[reg] ? regs[reg] : convert_one(e, from, reg, to);
    return true;
}

/* Whether a float holds only whole numbers, in this range, and none of them was rounded. */
static bool whole_range(const Emitter *e, const Value *value, int slices, double *low, double *high)
{
    uint64_t bits = 0;
    if (constant_bits(value, &bits)) {
        *low = *high = scalar_to_double(value->type.elem, bits);
        return *low >= INT16_MIN && *low <= INT16_MAX && *low == (int)*low;
    }
    while (value->def && (op_is(value->def, REARRANGES) || value->def->kind == OP_RELAYOUT))
        value = operand(value->def, 0);
    double other[2];
    if (defined_by(value, OP_SLICE) && slices > 0) {
        if (!whole_range(e, operand(value->def, 0), slices - 1, low, high) ||
            !whole_range(e, operand(value->def, 1), slices - 1, other, other + 1))
            return false;
        *low = fmin(*low, other[0]);
        *high = fmax(*high, other[1]);
        return true;
    }
    if (!defined_by(value, OP_CONVERT) || !elem_is(operand(value->def, 0)->type.elem, CLASS_INTEGER))
        return false;
    IntFacts range = facts_of(e->facts, operand(value->def, 0));
    *low = (double)range.min;
    *high = (double)range.max;
    return -*low <= 2 * unit_binade(value->type.elem) && *high <= 2 * unit_binade(value->type.elem);
}

Reg fold_zero_point(Emitter *e, const Op *op, const Reg *pairs)
{
    Elem elem = result(op, 0)->type.elem;
    Reg converted = pairs[0];
    while (LLVMIsABitCastInst(converted))
        converted = LLVMGetOperand(converted, 0);
    double low = 0;
    double high = 0;
    if ((op->kind != OP_SUB && op->kind != OP_ADD) || !LLVMIsAInstruction(converted) ||
        LLVMGetInstructionOpcode(converted) != LLVMFSub || !whole_range(e, operand(op, 0), MOST_SLICES, &low, &high) ||
        !LLVMIsConstant(LLVMGetOperand(converted, 1)) || !whole_range(e, operand(op, 1), MOST_SLICES, &low, &high))
        return NULL;

    /* The excess and the zero point must add up exactly. */
    Reg excesses = LLVMGetOperand(converted, 1);
    for (unsigned i = 0; i < 2; i++) {
        double own = LLVMConstRealGetDouble(LLVMGetAggregateElement(excesses, i), &(LLVMBool){0});
        double least_sum = op->kind == OP_SUB ? own + low : own - high;
        if (least_sum <= 0 || least_sum + high - low > 2 * unit_binade(elem))
            return NULL;
    }
    Reg both = (op->kind == OP_SUB ? LLVMBuildFAdd : LLVMBuildFSub)(e->builder, excesses, pairs[1], "");
    return LLVMBuildFSub(e->builder, LLVMGetOperand(converted, 0), both, "");
}
