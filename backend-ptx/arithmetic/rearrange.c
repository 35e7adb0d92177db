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
static int source_register(const Op *op, int reg)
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

void lower_repack(Emitter *e, const Op *op)
{
    Type from = operand(op, 0)->type;
    Type to = result(op, 0)->type;
    int wide = most(elem_bytes(from.elem), elem_bytes(to.elem));
    int taken = wide / elem_bytes(from.elem);
    int given = wide / elem_bytes(to.elem);
    Reg *source = regs_of(e, operand(op, 0));
    Reg *regs = define_regs(e, result(op, 0));
    for (int word = 0; word < register_count(from) / taken; word++) {
        Reg whole = pack(e, from.elem, &source[word * taken], taken);
        /* LLVM 22 may make vectors of a 16-bit float's bytes that it cannot select. */
        if ((from.elem == ELEM_BF16 || from.elem == ELEM_F16) && given > 1)
            whole = ptx_pure(e, e->i16, "mov.b16 $0, $1;", REGS(whole));
        unpack(e, to.elem, whole, &regs[word * given], given);
    }
}

void lower_unpack4(Emitter *e, const Op *op)
{
    Reg *source = regs_of(e, operand(op, 0));
    Reg *regs = define_regs(e, result(op, 0));
    bool is_signed = result(op, 0)->type.elem == ELEM_I8;
    for (int reg = 0; reg < register_count(result(op, 0)->type); reg++) {
        Reg byte = source[reg / 2];
        Reg high = reg % 2 ? byte : LLVMBuildShl(e->builder, byte, like(byte, 4), "");
        regs[reg] = (is_signed ? LLVMBuildAShr : LLVMBuildLShr)(e->builder, high, like(high, 4), "");
    }
}
