#include "backend-ptx/product/accumulators.h"

#include "backend-ptx/emit/ptx.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

static bool is_fence(Reg instruction)
{
    Reg callee = LLVMIsACallInst(instruction) ? LLVMGetCalledValue(instruction) : NULL;
    size_t length = 0;
    return callee && LLVMIsAInlineAsm(callee) && strcmp(LLVMGetInlineAsmAsmString(callee, &length), WGMMA_FENCE) == 0;
}

/* A cast of its bits stays in the same register, and so may every use of a constant. A phi computes nothing. */
static bool has_other_readers(Reg value)
{
    if (LLVMIsConstant(value))
        return true;
    int readers = 0;
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use))
        readers += !LLVMIsAPHINode(LLVMGetUser(use));
    bool renames = LLVMIsABitCastInst(value) || LLVMIsAFreezeInst(value);
    return readers > 1 || (renames && has_other_readers(LLVMGetOperand(value, 0)));
}

static void separate_operands(Emitter *e, Reg fence)
{
    LLVMPositionBuilderBefore(e->builder, fence);
    LLVMSetCurrentDebugLocation2(e->builder, LLVMInstructionGetDebugLoc(fence));
    for (unsigned i = 0; i < LLVMGetNumArgOperands(fence); i++) {
        Reg value = LLVMGetOperand(fence, i), copy = NULL;
        if (!has_other_readers(value))
            continue;
        emit_ptx(e, (Ptx){"mov.b32 $0, $1;", NULL, &copy, 1, LLVMTypeOf(value), REGS(value), .early_clobber = true});
        LLVMSetOperand(fence, i, copy);
    }
}

void separate_accumulators(Emitter *e)
{
    for (Reg function = LLVMGetFirstFunction(e->module); function; function = LLVMGetNextFunction(function)) {
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
            for (Reg each = LLVMGetFirstInstruction(block); each; each = LLVMGetNextInstruction(each)) {
                if (is_fence(each))
                    separate_operands(e, each);
            }
        }
    }
}
