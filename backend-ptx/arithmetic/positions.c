/* Integers that count positions. Along an axis on which a tile is affine, a thread's registers differ by constants, so
 * only the first of them need be computed: masks and conversions follow from it. */
#include "backend-ptx/arithmetic/arithmetic.h"

#include "ir/analysis/indices.h"

enum { FEWEST_REGISTERS = 16, WORD_BITS = 32, DEEPEST_MASK = 6, F32_DIGITS = 24 };

/* What one step along each axis adds to a tile, where that is a constant. */
typedef struct Strides {
    bool known[MAX_TILE_RANK];
    int64_t along[MAX_TILE_RANK];
} Strides;

static bool lies_within(const Emitter *e, const Value *value, int bits)
{
    IntFacts facts = facts_of(e->facts, value);
    return facts.min >= (value->type.elem == ELEM_U64 ? 0 : -(INT64_C(1) << bits)) && facts.max < INT64_C(1) << bits;
}

static Strides strides_of(const Emitter *e, Value *value, Shape shape)
{
    Frame frame = {e->facts, shape};
    Index index = index_of(&frame, value, placement_at(&frame, 0, value->type.shape.rank));
    bool exact = index_is_exact(&frame, value, &index);
    Strides strides = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        strides.known[axis] = exact;
        FOR_TERMS (term, &index.polynomial) {
            if (term->position == axis && !term->scalars[0])
                strides.along[axis] = term->coefficient;
            else if (term->position == axis || (term->tile && term->placement.steps[axis]))
                strides.known[axis] = false;
        }
    }
    return strides;
}

static Reg element_at(Emitter *e, const Value *value, Position position)
{
    return reg_of(e, value, value->type.layout ? layout_register(value->type.layout, position) : 0);
}

static Reg wide_element_at(Emitter *e, const Value *value, Position position)
{
    return convert_element(e, element_at(e, value, position), value->type.elem, ELEM_I64);
}

static int registers_along(const Layout *layout, int axis)
{
    int count = 1;
    FOR_DIGITS (digit, layout)
        count *= digit->level == LEVEL_REGISTER && digit->axis == axis ? digit->radix : 1;
    return count;
}

/* Up to 32 of a thread's registers that differ only along `axis`: those from number `skipped` on, after `first`. */
typedef struct Row {
    const Layout *layout;
    int axis;
    Position first;
    int skipped;
} Row;

/* A bit for each register of the row that lies fewer than `distance` positions, unsigned, after its first. */
static Reg bits_before(Emitter *e, Row row, Reg distance)
{
    Reg count = int32(e, -row.skipped);
    int weight = registers_along(row.layout, row.axis);
    for (const Digit *digit = row.layout->digit + row.layout->count; digit-- > row.layout->digit;) {
        if (digit->level != LEVEL_REGISTER || digit->axis != row.axis)
            continue;
        Reg passed = call_overloaded(e, "llvm.umin", REGS(over(e, distance, digit->step), int32(e, digit->radix - 1)));
        distance = sub(e, distance, times(e, passed, digit->step));
        count = add(e, count, times(e, passed, weight /= digit->radix));
    }
    count = add(e, count, call_overloaded(e, "llvm.umin", REGS(distance, int32(e, 1))));
    count = row.skipped ? call_overloaded(e, "llvm.smax", REGS(count, int32(e, 0))) : count;
    return LLVMBuildNot(e->builder, ptx_pure(e, e->i32, "shl.b32 $0, -1, $1;", REGS(count)), ""); /* 0 from 32 on */
}

static Reg comparison_bits(Emitter *e, const Op *op, Row row)
{
    int64_t gain = 0; /* of the left side on the right, with each step */
    bool narrow = true;
    for (int side = 0; side < 2; side++) {
        Value *x = operand(op, side);
        if (!elem_is(x->type.elem, CLASS_INTEGER) || !lies_within(e, x, 60))
            return NULL;
        Strides strides = strides_of(e, x, result(op, 0)->type.shape);
        if (!strides.known[row.axis])
            return NULL;
        gain += side ? -strides.along[row.axis] : strides.along[row.axis];
        narrow &= lies_within(e, x, 31) && facts_of(e->facts, x).max < INT32_MAX;
    }
    if (gain != 1 && gain != -1)
        return NULL;

    /* Where the left side falls, the comparison holds from where its opposite ends. */
    bool falls = gain < 0;
    LLVMTypeRef type = narrow ? e->i32 : e->i64;
    Reg low = resize(e, wide_element_at(e, operand(op, falls), row.first), type);
    Reg high =
        plus(e, resize(e, wide_element_at(e, operand(op, !falls), row.first), type), (op->kind == OP_LE) != falls);
    Reg lead = sub(e, call_overloaded(e, "llvm.smax", REGS(low, high)), low);
    Reg bits = bits_before(e, row, narrow ? lead : resize(e, clamp(e, lead, 0, INT32_MAX), e->i32));
    return falls ? LLVMBuildNot(e->builder, bits, "") : bits;
}

/* The mask's elements in the row, a bit each; null unless it is made of comparisons of positions. */
static Reg mask_bits(Emitter *e, const Value *mask, Row row, int depth)
{
    if (type_is_scalar(mask->type) || mask->type.shape.dim[row.axis] == 1)
        return LLVMBuildSExt(e->builder, element_at(e, mask, row.first), e->i32, "");
    const Op *op = mask->def;
    if (!op || depth > DEEPEST_MASK)
        return NULL;
    if (op->kind == OP_LT || op->kind == OP_LE)
        return comparison_bits(e, op, row);
    if (op->kind != OP_BROADCAST && op->kind != OP_NOT && op->kind != OP_AND && op->kind != OP_OR)
        return NULL;
    Reg x = mask_bits(e, operand(op, 0), row, depth + 1);
    if (!x || op->operand_count == 1)
        return x && op->kind == OP_NOT ? LLVMBuildNot(e->builder, x, "") : x;
    Reg y = mask_bits(e, operand(op, 1), row, depth + 1);
    return y ? (op->kind == OP_AND ? LLVMBuildAnd : LLVMBuildOr)(e->builder, x, y, "") : NULL;
}

/* ptxas moves a word's bits into predicates several at a time, which leaves about one instruction an element. */
bool lower_masked_select(Emitter *e, const Op *op)
{
    Type type = result(op, 0)->type;
    Row row = {.layout = type.layout};
    for (int axis = 1; axis < type.shape.rank; axis++)
        row.axis = registers_along(type.layout, axis) >= registers_along(type.layout, row.axis) ? axis : row.axis;
    int length = registers_along(type.layout, row.axis);
    if (length < FEWEST_REGISTERS || type_is_scalar(unbroadcast(operand(op, 0))->type))
        return false;

    int apart = 1;
    for (int axis = row.axis + 1; axis < type.shape.rank; axis++)
        apart *= registers_along(type.layout, axis);
    Reg *regs = new_regs(e, register_count(type)), *words = new_regs(e, register_count(type));
    for (int reg = 0; reg < register_count(type); reg++) {
        int number = reg / apart % length, bit = number % WORD_BITS;
        row.first = layout_position(type.layout, reg - number * apart);
        row.skipped = number;
        words[reg] = bit ? words[reg - apart] : mask_bits(e, operand(op, 0), row, 0);
        if (!words[reg])
            return false;
        Reg holds = compare(e, LLVMIntNE, bits_and(e, words[reg], INT64_C(1) << bit), int32(e, 0));
        regs[reg] = pick(e, holds, reg_of(e, operand(op, 1), reg), reg_of(e, operand(op, 2), reg));
    }
    e->values[result(op, 0)->id] = regs;
    return true;
}

/* Each register's position is a constant away from the first one's, so one subtraction serves them all. */
bool compare_positions(Emitter *e, const Op *op)
{
    int side = type_is_scalar(operand(op, 0)->type);
    Value *tile = operand(op, side), *wanted = operand(op, !side);
    Type type = tile->type;
    if (type.elem != ELEM_I32 || !type_is_scalar(wanted->type) || register_count(type) < FEWEST_REGISTERS)
        return false;
    Strides strides = strides_of(e, tile, type.shape);
    for (int axis = 0; axis < type.shape.rank; axis++) {
        if (!strides.known[axis])
            return false;
    }
    /* In PTX, or LLVM would move each constant back to the other side. */
    Reg distance = ptx_pure(e, e->i32, "sub.s32 $0, $1, $2;", REGS(scalar_of(e, wanted), reg_of(e, tile, 0)));
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(type); reg++) {
        uint32_t offset = 0;
        for (int axis = 0; axis < type.shape.rank; axis++)
            offset += (uint32_t)strides.along[axis] * (uint32_t)layout_position(type.layout, reg).at[axis];
        regs[reg] = compare(e, op->kind == OP_EQ ? LLVMIntEQ : LLVMIntNE, distance, int32(e, (int32_t)offset));
    }
    return true;
}

/* `first + offset`, rounded once. A wide `first` is cut into two parts that f32 holds exactly, as it does the sum of
 * the low one and the offset. */
static Reg offset_to_f32(Emitter *e, Reg first, int64_t offset, bool wide)
{
    Reg low = wide ? bits_and(e, first, (1 << (F32_DIGITS - 1)) - 1) : first;
    /* In PTX, or LLVM would add the offset first and convert each sum. */
    Reg converted = ptx_pure(e, e->f32, "cvt.rn.f32.s32 $0, $1;", REGS(resize(e, low, e->i32)));
    Reg sum = LLVMBuildFAdd(e->builder, converted, LLVMConstReal(e->f32, (double)offset), "");
    return wide ? LLVMBuildFAdd(e->builder, sum, LLVMBuildSIToFP(e->builder, sub(e, first, low), e->f32, ""), "") : sum;
}

/* Registers at equal offsets, as along a diagonal, come to share their result. */
bool convert_positions(Emitter *e, const Op *op)
{
    Value *from = operand(op, 0);
    Type type = from->type;
    if (result(op, 0)->type.elem != ELEM_F32 || !elem_is(type.elem, CLASS_INTEGER) ||
        register_count(type) < FEWEST_REGISTERS || !lies_within(e, from, 2 * F32_DIGITS - 1))
        return false;
    Strides strides = strides_of(e, from, type.shape);
    int sharing = 1;
    for (int axis = 0; axis < type.shape.rank; axis++) {
        int most_stride = (1 << (F32_DIGITS - 1)) / MAX_TILE_RANK / layout_reach(type.layout, axis);
        strides.known[axis] &= strides.along[axis] >= -most_stride && strides.along[axis] <= most_stride;
        sharing *= strides.known[axis] ? registers_along(type.layout, axis) : 1;
    }
    if (sharing < FEWEST_REGISTERS)
        return false;

    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(type); reg++) {
        Position first = layout_position(type.layout, reg);
        int64_t offset = 0;
        for (int axis = 0; axis < type.shape.rank; axis++) {
            offset += strides.known[axis] ? strides.along[axis] * first.at[axis] : 0;
            first.at[axis] *= !strides.known[axis];
        }
        Reg x = wide_element_at(e, from, first);
        regs[reg] = offset_to_f32(e, lies_within(e, from, 31) ? resize(e, x, e->i32) : x, offset,
                                  !lies_within(e, from, F32_DIGITS));
    }
    return true;
}

bool lower_low_bits(Emitter *e, const Op *op)
{
    const Value *positions = operand(op, 0);
    Type type = result(op, 0)->type;
    uint64_t mask = 0;
    if (defined_by(positions, OP_CONVERT) && type.elem == ELEM_I64)
        positions = operand(positions->def, 0);
    if (!defined_by(positions, OP_IOTA) || !constant_bits(operand(op, 1), &mask) || mask >= MAX_TILE_ELEMENTS)
        return false;
    FOR_DIGITS (digit, type.layout) {
        if (digit->level != LEVEL_REGISTER && digit->step % power_of_two_above((int)mask + 1))
            return false;
    }
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(type); reg++)
        regs[reg] = elem_constant(e, type.elem, (uint64_t)layout_position(type.layout, reg).at[0] & mask);
    return true;
}
