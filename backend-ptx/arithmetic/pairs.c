/* Elementwise operations on 16-bit floats, two to an instruction. Each half rounds just as it would alone. */
#include "backend-ptx/arithmetic/arithmetic.h"

#include "ir/target/transfer.h"

enum { MOST_STEPS = 16 }; /* that a tile is followed, to see how it will be paired */

static LLVMTypeRef pair_type(Emitter *e, Elem elem)
{
    return LLVMVectorType(elem_type(e, elem), 2);
}

static int distance_of_neighbours(Type tile)
{
    FOR_DIGITS (digit, tile.layout) {
        if (digit->level == LEVEL_REGISTER && digit->step == 1 && digit->radix % 2 == 0)
            return layout_weight(tile.layout, digit);
    }
    return register_count(tile) % 2 ? 0 : 1;
}

/* What the tile next becomes, in as many registers; null if it goes anywhere else. */
static const Value *successor(const Value *tile)
{
    const Op *user = has_one_use(tile) ? tile->uses->user : NULL;
    if (!user)
        return NULL;
    const Op *loop = user->kind == OP_YIELD ? op_parent(user) : user;
    if (op_is(loop, LOOP))
        return loop_carried(loop, use_index(tile->uses) - (user->operand_count - loop->results.count)).inside;
    return op_is(user, ELEMENTWISE | REARRANGES) && register_count(result(user, 0)->type) == register_count(tile->type)
               ? result(user, 0)
               : NULL;
}

static int distance_at_end(const Value *tile, int steps)
{
    const Value *next = steps ? successor(tile) : NULL;
    if (!next || elem_bytes(next->type.elem) != 2)
        return distance_of_neighbours(tile->type);
    int apart = distance_at_end(next, steps - 1);
    apart = defined_by(next, OP_PERMUTE) ? source_register(next->def, apart) : apart;
    return apart && register_count(tile->type) % (2 * apart) == 0 ? apart : distance_of_neighbours(tile->type);
}

int pair_distance(const Value *tile)
{
    return distance_at_end(tile, MOST_STEPS);
}

void define_pair(Emitter *e, Elem elem, Reg pair, Reg *first, int apart)
{
    Reg halves[2];
    unpack(e, elem, reinterpret(e, pair, e->i32), halves, 2);
    first[0] = halves[0];
    first[apart] = halves[1];
}

Reg operand_pair(Emitter *e, const Value *value, int reg, int apart)
{
    Elem elem = value->type.elem;
    return reinterpret(e, pack(e, elem, REGS(reg_of(e, value, reg), reg_of(e, value, reg + apart))),
                       pair_type(e, elem));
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

/* A TMA store branches after each piece if that may cross a view's edge, or start at a negative position. */
static bool goes_to_branching_store(const Emitter *e, const Value *tile)
{
    const Op *user = has_one_use(tile) ? tile->uses->user : NULL;
    if (user && op_is(user, REARRANGES))
        return goes_to_branching_store(e, result(user, 0));
    if (!user || !is_bulk_store(user))
        return false;
    Access access = access_of(user);
    bool branches = defined_by(access.source, OP_VIEW);
    for (int axis = 0; axis < access.rank; axis++)
        branches |= facts_of(e->facts, access.index[axis]).min < 0;
    return branches;
}

/* ptxas converts where it packs. After the loop that waits for a slot, nothing else is left to overlap with that. */
static bool waits_to_be_multiplied(const Op *convert)
{
    const Op *user = has_one_use(result(convert, 0)) ? result(convert, 0)->uses->user : NULL;
    bool waits = false;
    for (const Op *op = convert; user && user->block == convert->block && op != user; op = op->next)
        waits |= op->kind == OP_RECEIVE;
    return waits && user->kind == OP_MMA_ASYNC;
}

/* Left to ptxas, halves that are packed in a later basic block may be read from an accumulator that is still in flight,
 * which serialises the kernel's wgmmas. Elsewhere ptxas pairs them better, in fewer registers. */
static bool narrow_pairs(Emitter *e, const Op *op)
{
    const Value *wide = operand(op, 0);
    Elem to = result(op, 0)->type.elem;
    if (wide->type.elem != ELEM_F32 || (to != ELEM_F16 && to != ELEM_BF16) || register_count(wide->type) % 2 ||
        !(goes_to_branching_store(e, result(op, 0)) || waits_to_be_multiplied(op)))
        return false;
    const char *text = arena_format(e->arena, "cvt.rn.%sx2.f32 $0, $2, $1;", elem_info[to].name);
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(wide->type); reg += 2)
        unpack(e, to, ptx_pure(e, e->i32, text, &regs_of(e, wide)[reg], 2), &regs[reg], 2);
    return true;
}

/* Only e4m3 saturates as the instruction does. ptxas joins two results into a word for free, if it sees all at once. */
static bool narrow_to_float8(Emitter *e, const Op *op)
{
    Elem from = operand(op, 0)->type.elem;
    Type to = result(op, 0)->type;
    if (to.elem != ELEM_E4M3 || !elem_is(from, CLASS_FLOAT) || from == ELEM_F64 || !e->target->has_fp8 ||
        register_count(to) % 4)
        return false;
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(to); reg += 4) {
        Reg wide[4];
        Reg halves[2];
        for (int i = 0; i < 4; i++)
            wide[i] = convert_element(e, reg_of(e, operand(op, 0), reg + i), from, ELEM_F32);
        for (int i = 0; i < 2; i++)
            halves[i] = ptx_pure(e, e->i16, "cvt.rn.satfinite.e4m3x2.f32 $0, $2, $1;", &wide[2 * i], 2);
        unpack(e, to.elem, ptx_pure(e, e->i32, "mov.b32 $0, {$1, $2};", halves, 2), &regs[reg], 4);
    }
    return true;
}

/* Two bytes make a pair of f16. Any other type is made from their halves one by one, so there the bytes may pair up as
 * they lie. ptxas reads either half of a word in place, if it sees the word. */
static bool widen_float8_pairs(Emitter *e, const Op *op)
{
    Type to = result(op, 0)->type;
    Elem from = operand(op, 0)->type.elem;
    if (!elem_is(from, CLASS_FLOAT8) || !e->target->has_fp8 || register_count(to) % 2)
        return false;
    const Reg *bytes = regs_of(e, operand(op, 0));
    Reg *regs = define_regs(e, result(op, 0));
    const char *text = arena_format(e->arena, "cvt.rn.f16x2.%sx2 $0, $1;", elem_info[from].name);
    int apart = to.elem == ELEM_F16 ? pair_distance(result(op, 0)) : 1;
    FOR_PAIRS (reg, to, apart) {
        Reg pair[2];
        Reg both = pack_byte_pair(e, bytes[reg], bytes[reg + apart]);
        unpack(e, ELEM_F16, ptx_pure(e, e->i32, text, REGS(both)), pair, 2);
        for (int i = 0; i < 2; i++)
            regs[reg + i * apart] = convert_element(e, pair[i], ELEM_F16, to.elem);
    }
    return true;
}

bool lower_in_pairs(Emitter *e, const Op *op)
{
    if (op->kind == OP_CONVERT)
        return widen_pairs(e, op) || narrow_pairs(e, op) || narrow_to_float8(e, op) || widen_float8_pairs(e, op) ||
               convert_small_integers(e, op) || convert_microscaling(e, op);
    Type type = result(op, 0)->type;
    bool arithmetic = op->kind == OP_ADD || op->kind == OP_SUB || op->kind == OP_MUL || op->kind == OP_FMA;
    if ((type.elem != ELEM_F16 && type.elem != ELEM_BF16) || register_count(type) % 2 || !arithmetic)
        return false;
    if (op->kind == OP_MUL && lower_scaling(e, op))
        return true;

    Reg *regs = define_regs(e, result(op, 0));
    int apart = pair_distance(result(op, 0));
    FOR_PAIRS (reg, type, apart) {
        Reg x[3] = {0};
        for (int i = 0; i < op->operand_count; i++)
            x[i] = operand_pair(e, operand(op, i), reg, apart);
        Reg pair = fold_zero_point(e, op, x);
        pair = pair ? pair : float_operation(e, op->kind, type.elem, x);
        define_pair(e, type.elem, pair, &regs[reg], apart);
    }
    return true;
}
