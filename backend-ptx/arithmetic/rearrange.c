/* Operations that only rename registers or cut them up, because the layout pass has arranged for that. */
#include "backend-ptx/arithmetic/arithmetic.h"

void lower_iota(Emitter *e, const Op *op)
{
    Type type = result(op, 0)->type;
    Reg first = thread_coordinate(e, type.layout, 0, LEVEL_LANE, LEVEL_BLOCK);
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(type); reg++)
        regs[reg] = plus(e, first, layout_position(type.layout, reg).at[0]);
}

/* Canonical registers go in row-major order, so a reshape keeps their numbers. */
int source_register(const Op *op, int reg)
{
    const Layout *from = operand(op, 0)->type.layout;
    if (!from || op->kind == OP_RESHAPE)
        return from ? reg : 0;
    Position position = layout_position(result(op, 0)->type.layout, reg);
    Position source = position;
    IntList axes = attr_list(op, ATTR_AXES);
    for (int i = 0; i < axes.count; i++)
        source.at[axes.items[i]] = position.at[i];
    return layout_register(from, source);
}

void lower_rearrangement(Emitter *e, const Op *op)
{
    Reg *from = regs_of(e, operand(op, 0));
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(result(op, 0)->type); reg++)
        regs[reg] = from[source_register(op, reg)];
}

static Reg *split_bytes(Emitter *e, const Reg *bytes, int count, bool is_signed)
{
    Reg *halves = new_regs(e, 2 * count);
    for (int i = 0; i < 2 * count; i++) {
        Reg byte = bytes[i / 2];
        Reg high = i % 2 ? byte : LLVMBuildShl(e->builder, byte, like(byte, 4), "");
        halves[i] = (is_signed ? LLVMBuildAShr : LLVMBuildLShr)(e->builder, high, like(high, 4), "");
    }
    return halves;
}

static Reg *join_halves(Emitter *e, const Reg *halves, int count)
{
    Reg *bytes = new_regs(e, count / 2);
    for (int i = 0; i < count; i += 2)
        bytes[i / 2] = LLVMBuildOr(e->builder, halves[i], times(e, halves[i + 1], 16), "");
    return bytes;
}

/* An e2m1 goes by way of the byte that holds two. */
void lower_repack(Emitter *e, const Op *op)
{
    Elem from = operand(op, 0)->type.elem;
    Elem to = result(op, 0)->type.elem;
    int bytes = register_count(operand(op, 0)->type) * elem_bits(from) / 8;
    int wide = most(elem_bytes(from), elem_bytes(to));
    int taken = wide / elem_bytes(from);
    int given = wide / elem_bytes(to);
    Reg *source = regs_of(e, operand(op, 0));
    source = from == ELEM_E2M1 ? join_halves(e, source, 2 * bytes) : source;
    Reg *regs = wide == 1 ? source : new_regs(e, bytes / elem_bytes(to));
    for (int word = 0; wide > 1 && word < bytes / wide; word++) {
        Reg whole = pack(e, from, &source[word * taken], taken);
        /* LLVM 22 may make vectors of a 16-bit float's bytes that it cannot select. */
        if ((from == ELEM_BF16 || from == ELEM_F16) && given > 1)
            whole = ptx_pure(e, e->i16, "mov.b16 $0, $1;", REGS(whole));
        unpack(e, to, whole, &regs[word * given], given);
    }
    e->values[result(op, 0)->id] = to == ELEM_E2M1 ? split_bytes(e, regs, bytes, false) : regs;
}

void lower_unpack4(Emitter *e, const Op *op)
{
    const Value *bytes = operand(op, 0);
    e->values[result(op, 0)->id] =
        split_bytes(e, regs_of(e, bytes), register_count(bytes->type), bytes->type.elem == ELEM_I8);
}
