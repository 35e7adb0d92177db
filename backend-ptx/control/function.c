/* Makes the LLVM function for one launch.
 *
 * Its parameters are whatever its code turns out to need. So the code is first written into a draft that has none,
 * against stand-ins, and then moved into a function of the right type. */
#include "backend-ptx/control/function.h"
#include "backend-ptx/control/control.h"
#include "backend-ptx/emit/line_info.h"

#include "ir/core/explicit.h"

#include <string.h>

static unsigned attribute_kind(const char *name)
{
    return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

static void add_text_attribute(Emitter *e, Reg function, LLVMAttributeIndex index, const char *name, const char *value)
{
    LLVMAddAttributeAtIndex(
        function, index,
        LLVMCreateStringAttribute(e->context, name, (unsigned)strlen(name), value, (unsigned)strlen(value)));
}

/* A map is read where it lies, among the parameters, with no copy. */
static void mark_tensor_map(Emitter *e, Reg function, unsigned parameter)
{
    LLVMTypeRef bytes = LLVMArrayType2(e->i8, TENSOR_MAP_BYTES);
    LLVMAddAttributeAtIndex(function, parameter + 1,
                            LLVMCreateTypeAttribute(e->context, attribute_kind("byval"), bytes));
    LLVMAddAttributeAtIndex(function, parameter + 1,
                            LLVMCreateEnumAttribute(e->context, attribute_kind("align"), TENSOR_MAP_ALIGNMENT));
    add_text_attribute(e, function, parameter + 1, "nvvm.grid_constant", "");
}

static Reg declare_entry(Emitter *e)
{
    const Op *launch = e->entry->launch;
    LLVMTypeRef *types = NEW_ARRAY(e->arena, LLVMTypeRef, e->arguments.count);
    for (int i = 0; i < e->arguments.count; i++)
        types[i] = LLVMTypeOf(e->arguments.items[i]);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context), types, (unsigned)e->arguments.count, false);
    Reg function = LLVMAddFunction(e->module, e->entry->symbol, type);
    LLVMSetFunctionCallConv(function, LLVMPTXKernelCallConv);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(e->context, attribute_kind("convergent"), 0));
    add_text_attribute(e, function, LLVMAttributeFunctionIndex, "nvvm.maxntid",
                       arena_format(e->arena, "%d", e->threads.warps * WARP_LANES));

    /* Without this, ptxas may give a kernel fewer registers than its roles go on to trade, or spill to fit more
     * blocks than tensor memory serves. */
    int resident =
        (int)attr_int(launch, ATTR_BLOCKS_PER_SM, has_several_roles(launch) || attr_has(launch, ATTR_COLUMNS));
    if (resident)
        add_text_attribute(e, function, LLVMAttributeFunctionIndex, "nvvm.minctasm",
                           arena_format(e->arena, "%d", resident));
    return function;
}

void emit_entry(Emitter *e, const Kernel *kernel, Entry *entry, Reg shared)
{
    e->entry = entry;
    e->arguments = (Regs){0};
    e->values = NEW_ARRAY(e->arena, Reg *, kernel->ids);
    Reg draft = e->function =
        LLVMAddFunction(e->module, "", LLVMFunctionType(LLVMVoidTypeInContext(e->context), NULL, 0, false));
    enter_block(e, new_block(e));
    lines_begin_entry(e);
    e->shared = LLVMBuildPtrToInt(e->builder, shared, e->i32, "");
    lower_launch(e, entry->launch);

    Reg function = declare_entry(e);
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(draft); block; block = LLVMGetFirstBasicBlock(draft)) {
        LLVMRemoveBasicBlockFromParent(block);
        LLVMAppendExistingBasicBlock(function, block);
    }
    LLVMDeleteFunction(draft);
    for (int i = 0; i < e->arguments.count; i++) {
        LLVMReplaceAllUsesWith(e->arguments.items[i], LLVMGetParam(function, (unsigned)i));
        LLVMInstructionEraseFromParent(e->arguments.items[i]);
        if (entry->arguments.items[i].kind == ARGUMENT_MAP)
            mark_tensor_map(e, function, (unsigned)i);
    }
    lines_end_entry(e, function);
}
