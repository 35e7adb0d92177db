#include "backend-ptx/emit/line_info.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

/* LLVM's DebugDirectivesOnly, which its C API does not name. Anything more would switch off ptxas's optimiser. */
static const LLVMDWARFEmissionKind directives_only = (LLVMDWARFEmissionKind)3;

typedef struct Lines {
    LLVMDIBuilderRef builder;
    LLVMMetadataRef entry;
} Lines;

static LLVMMetadataRef file_of(Emitter *e, Span span)
{
    const char *path = span.source ? span.source->path : "unknown";
    return LLVMDIBuilderCreateFile(e->lines->builder, path, strlen(path), "", 0);
}

static Span place_of(const Emitter *e, const Op *op)
{
    return e->options->traced ? (Span){.line = (uint32_t)op->id + 1} : op->span;
}

void lines_start(Emitter *e, Span span)
{
    static const char flag[] = "Debug Info Version";
    e->lines = NEW(e->arena, Lines);
    e->lines->builder = LLVMCreateDIBuilder(e->module);
    LLVMAddModuleFlag(e->module, LLVMModuleFlagBehaviorWarning, flag, strlen(flag),
                      LLVMValueAsMetadata(int32(e, LLVMDebugMetadataVersion())));
    LLVMDIBuilderCreateCompileUnit(e->lines->builder, LLVMDWARFSourceLanguageC, file_of(e, span), "tilec",
                                   strlen("tilec"), true, "", 0, 0, "", 0, directives_only, 0, false, false, "", 0, "",
                                   0);
}

void lines_begin_entry(Emitter *e)
{
    if (!e->lines)
        return;
    Span span = place_of(e, e->entry->launch);
    LLVMMetadataRef file = file_of(e, span);
    LLVMMetadataRef type = LLVMDIBuilderCreateSubroutineType(e->lines->builder, file, NULL, 0, LLVMDIFlagZero);
    const char *name = e->entry->symbol;
    e->lines->entry = LLVMDIBuilderCreateFunction(e->lines->builder, file, name, strlen(name), name, strlen(name), file,
                                                  span.line, type, false, true, span.line, LLVMDIFlagZero, true);
    lines_move_to(e, e->entry->launch);
}

void lines_move_to(Emitter *e, const Op *op)
{
    if (!e->lines)
        return;
    Span span = place_of(e, op);
    LLVMMetadataRef scope =
        LLVMDIBuilderCreateLexicalBlockFile(e->lines->builder, e->lines->entry, file_of(e, span), 0);
    LLVMSetCurrentDebugLocation2(e->builder, LLVMDIBuilderCreateDebugLocation(e->context, span.line, 0, scope, NULL));
}

void lines_end_entry(Emitter *e, Reg function)
{
    if (e->lines)
        LLVMSetSubprogram(function, e->lines->entry);
}

void lines_finish(Emitter *e)
{
    if (e->lines) {
        LLVMDIBuilderFinalize(e->lines->builder);
        LLVMDisposeDIBuilder(e->lines->builder);
    }
}
