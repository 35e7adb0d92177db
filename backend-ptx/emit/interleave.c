#include "backend-ptx/emit/interleave.h"

/* Appends an instruction that was taken out, after those that it needs. */
static void put_back(Emitter *e, Reg value)
{
    if (!LLVMIsAInstruction(value) || LLVMGetInstructionParent(value))
        return;
    for (int i = 0; i < LLVMGetNumOperands(value); i++)
        put_back(e, LLVMGetOperand(value, (unsigned)i));
    LLVMInsertIntoBuilder(e->builder, value);
}

Reg mark_place(Emitter *e)
{
    return LLVMBuildFreeze(e->builder, LLVMGetPoison(e->i1), "");
}

void sink_to_stores(Emitter *e, Reg mark)
{
    if (LLVMGetInstructionParent(mark) != LLVMGetInsertBlock(e->builder))
        return;
    Regs taken = {0};
    for (Reg next; (next = LLVMGetNextInstruction(mark));) {
        PUSH(e->arena, &taken, next);
        LLVMInstructionRemoveFromParent(next);
    }
    FOR_EACH (each, &taken) {
        if (LLVMGetTypeKind(LLVMTypeOf(*each)) == LLVMVoidTypeKind)
            put_back(e, *each);
    }
    FOR_EACH (each, &taken)
        put_back(e, *each);
}
