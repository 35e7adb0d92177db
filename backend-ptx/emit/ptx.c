#include "backend-ptx/emit/ptx.h"

#include <string.h>

static char constraint(const Emitter *e, LLVMTypeRef type)
{
    if (type == e->f32 || type == e->f64)
        return type == e->f32 ? 'f' : 'd';
    if (type == e->i1 || type == e->i32)
        return type == e->i1 ? 'b' : 'r';
    return type == e->i64 || LLVMGetTypeKind(type) == LLVMPointerTypeKind ? 'l' : 'h';
}

static void add_call_attribute(Emitter *e, Reg call, const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(e->context, kind, 0));
}

/* Moves a constant that was added to an address into the text, as `[$1+64]`. LLVM might turn the addition into an `or`,
 * which ptxas cannot fold, so that each address would take an instruction and a register. */
static void fold_offset(Emitter *e, const char **text, int number, Reg *address)
{
    int64_t offset = 0;
    Reg base = *address;
    while (LLVMIsAInstruction(base) && LLVMGetInstructionOpcode(base) == LLVMAdd &&
           LLVMIsAConstantInt(LLVMGetOperand(base, 1))) {
        offset = (int64_t)((uint64_t)offset + LLVMConstIntGetSExtValue(LLVMGetOperand(base, 1)));
        base = LLVMGetOperand(base, 0);
    }
    const char *place =
        offset > 0 && offset <= INT32_MAX ? strstr(*text, arena_format(e->arena, "[$%d]", number)) : NULL;
    if (place) {
        const char *end = strchr(place, ']');
        *text = arena_format(e->arena, "%.*s+%d%s", (int)(end - *text), *text, (int)offset, end);
        *address = base;
    }
}

void emit_ptx(Emitter *e, Ptx ptx)
{
    Text constraints = {.arena = e->arena};
    Regs arguments = {0};
    LLVMTypeRef *types = NEW_ARRAY(e->arena, LLVMTypeRef, 2 * ptx.output_count + ptx.input_count + 1);
    for (int i = 0; i < ptx.output_count; i++) {
        types[i] = ptx.output_type ? ptx.output_type : LLVMTypeOf(ptx.outputs[i]);
        text_format(&constraints, "=%s%c,", ptx.early_clobber ? "&" : "", constraint(e, types[i]));
    }
    LLVMTypeRef returned = ptx.output_count > 1
                               ? LLVMStructTypeInContext(e->context, types, (unsigned)ptx.output_count, false)
                           : ptx.output_count ? types[0]
                                              : LLVMVoidTypeInContext(e->context);

    for (int i = 0; i < ptx.input_count + (ptx.guard != NULL); i++) {
        PUSH(e->arena, &arguments, i < ptx.input_count ? ptx.inputs[i] : ptx.guard);
        fold_offset(e, &ptx.text, ptx.output_count + i, &arguments.items[i]);
        text_format(&constraints, "%c,", constraint(e, LLVMTypeOf(arguments.items[i])));
    }
    for (int i = 0; i < ptx.output_count && !ptx.output_type; i++) {
        PUSH(e->arena, &arguments, ptx.outputs[i]);
        text_format(&constraints, "%d,", i);
    }
    for (int i = 0; i < arguments.count; i++)
        types[i] = LLVMTypeOf(arguments.items[i]);

    const char *text =
        ptx.guard ? arena_format(e->arena, "@$%d %s", ptx.output_count + ptx.input_count, ptx.text) : ptx.text;
    LLVMTypeRef signature = LLVMFunctionType(returned, types, (unsigned)arguments.count, false);
    Reg code = LLVMGetInlineAsm(signature, text, strlen(text), text_string(&constraints),
                                constraints.length ? constraints.length - 1 : 0, !ptx.pure, false,
                                LLVMInlineAsmDialectATT, false);
    Reg made = LLVMBuildCall2(e->builder, signature, code, arguments.items, (unsigned)arguments.count, "");
    add_call_attribute(e, made, "nounwind");
    add_call_attribute(e, made, ptx.pure ? "willreturn" : "convergent");
    if (ptx.pure)
        add_call_attribute(e, made, "memory"); /* with the value 0: none */
    for (int i = 0; i < ptx.output_count; i++)
        ptx.outputs[i] = ptx.output_count > 1 ? LLVMBuildExtractValue(e->builder, made, (unsigned)i, "") : made;
}

void ptx_do(Emitter *e, Reg guard, const char *text, Reg *inputs, int count)
{
    emit_ptx(e, (Ptx){.text = text, .guard = guard, .inputs = inputs, .input_count = count});
}

Reg ptx_get(Emitter *e, LLVMTypeRef type, const char *text, Reg *inputs, int count)
{
    Reg output = NULL;
    emit_ptx(e, (Ptx){text, NULL, &output, 1, type, inputs, count, .pure = false});
    return output;
}

Reg ptx_pure(Emitter *e, LLVMTypeRef type, const char *text, Reg *inputs, int count)
{
    Reg output = NULL;
    emit_ptx(e, (Ptx){text, NULL, &output, 1, type, inputs, count, .pure = true});
    return output;
}

void tie_through(Emitter *e, const char *text, Reg *regs, int count)
{
    emit_ptx(e, (Ptx){.text = text, .outputs = regs, .output_count = count});
}

const char *ptx_list(Emitter *e, int first, int count)
{
    Text text = {.arena = e->arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s$%d", i ? ", " : "{", first + i);
    text_put(&text, "}");
    return text_string(&text);
}
