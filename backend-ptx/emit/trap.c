#include "backend-ptx/emit/trap.h"

#include <string.h>

enum { GLOBAL_SPACE = 1 };

Reg string_constant(Emitter *e, const char *text)
{
    Reg bytes = LLVMConstStringInContext2(e->context, text, strlen(text), false);
    Reg global = LLVMAddGlobalInAddressSpace(e->module, LLVMTypeOf(bytes), "tilec$text", GLOBAL_SPACE);
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    return LLVMConstAddrSpaceCast(global, LLVMPointerTypeInContext(e->context, 0));
}

void fail_if(Emitter *e, Reg condition, Span span, const char *message)
{
    LLVMBasicBlockRef after = begin_if(e, condition);
    call(e, "__assertfail", LLVMVoidTypeInContext(e->context),
         REGS(string_constant(e, message), string_constant(e, span.source ? span.source->path : ""),
              int32(e, span.line), string_constant(e, e->entry->symbol), int64(e, 1)));
    end_if(e, after);
}
