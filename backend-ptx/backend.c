/* Drives LLVM: one module for all entries, a short fixed list of passes, and NVPTX. */
#include "backend-ptx/control/function.h"
#include "backend-ptx/emit/libdevice.h"
#include "backend-ptx/emit/line_info.h"
#include "backend-ptx/product/accumulators.h"
#include "backend-ptx/ptx_version.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>

enum { SHARED_SPACE = 3, SHARED_ALIGNMENT = 1024 /* the period of the widest swizzle */ };

static const char triple[] = "nvptx64-nvidia-cuda";

/* The tile passes have done what the loop and memory passes would, and ptxas repeats most of the rest. */
static const char tidying_passes[] =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,early-cse,adce)";
static const char libdevice_passes[] = "nvvm-reflect,function(simplifycfg),always-inline,globaldce";

const char *backend_llvm_version(void)
{
    return LLVM_VERSION_STRING;
}

/* NVPTX adds passes of its own that rework addresses, in time quadratic in their number, and to no gain here.
 * CodeGenPrepare starts over after each change, unless it takes the function for huge. Only a command line can alter
 * those; it reaches no one else, as this copy of LLVM is private. */
static void register_nvptx(void)
{
    static const char *const words[] = {"tilec", "-opt-disable=slsr,nary-reassociate,speculative-execution",
                                        "-cgpp-huge-func=100"};
    LLVMParseCommandLineOptions(LENGTH(words), words, NULL);
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
}

static LLVMTargetMachineRef create_machine(Arena *arena, const Target *target)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_nvptx);
    return LLVMCreateTargetMachine(LLVMGetTargetFromName("nvptx64"), triple, target->name,
                                   arena_format(arena, "+ptx%d", target->ptx_version), LLVMCodeGenLevelLess,
                                   LLVMRelocDefault, LLVMCodeModelDefault);
}

static void open_module(Emitter *e, LLVMTargetMachineRef machine)
{
    LLVMContextRef context = e->context = LLVMContextCreate();
    e->module = LLVMModuleCreateWithNameInContext("tilec", context);
    e->builder = LLVMCreateBuilderInContext(context);
    e->i1 = LLVMInt1TypeInContext(context);
    e->i8 = LLVMInt8TypeInContext(context);
    e->i16 = LLVMInt16TypeInContext(context);
    e->i32 = LLVMInt32TypeInContext(context);
    e->i64 = LLVMInt64TypeInContext(context);
    e->f16 = LLVMHalfTypeInContext(context);
    e->f32 = LLVMFloatTypeInContext(context);
    e->f64 = LLVMDoubleTypeInContext(context);
    LLVMSetTarget(e->module, triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(e->module, layout);
    LLVMDisposeTargetData(layout);
}

static void emit_variants(Emitter *e, Variant *variants, int count)
{
    Reg shared = LLVMAddGlobalInAddressSpace(e->module, LLVMArrayType2(e->i8, 0), "tilec$shared", SHARED_SPACE);
    LLVMSetAlignment(shared, SHARED_ALIGNMENT);
    if (e->options->lineinfo && count)
        lines_start(e, variants[0].kernel->span);
    for (int i = 0; i < count; i++) {
        Variant *variant = &variants[i];
        e->facts = facts_compute(e->arena, variant->kernel);
        FOR_OPS (op, variant->kernel->body) {
            if (op->kind != OP_LAUNCH)
                continue;
            const char *symbol = arena_format(e->arena, "%s_%d_%d", variant->kernel->name, i, variant->entries.count);
            PUSH(e->arena, &variant->entries, (Entry){.symbol = symbol, .launch = op});
            emit_entry(e, variant->kernel, &variant->entries.items[variant->entries.count - 1], shared);
        }
    }
    lines_finish(e);
}

/* Each step returns null, or what went wrong. */
static const char *take_message(Emitter *e, bool failed, char *message)
{
    const char *copy = failed ? arena_format(e->arena, "%s", message) : NULL;
    LLVMDisposeMessage(message);
    return copy;
}

static const char *verify(Emitter *e)
{
    char *message = NULL;
    bool failed = LLVMVerifyModule(e->module, LLVMReturnStatusAction, &message);
    return take_message(e, failed, message);
}

static const char *run_passes(Emitter *e, LLVMTargetMachineRef machine, const char *passes)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(e->module, passes, machine, options);
    LLVMDisposePassBuilderOptions(options);
    char *message = error ? LLVMGetErrorMessage(error) : NULL;
    const char *copy = error ? arena_format(e->arena, "%s", message) : NULL;
    LLVMDisposeErrorMessage(message);
    return copy;
}

/* The library is read lazily, and only what is called, which this linkage lets the linker tell, is ever parsed. */
static const char *link_libdevice(Emitter *e, LLVMTargetMachineRef machine)
{
    LLVMMemoryBufferRef bitcode = LLVMCreateMemoryBufferWithMemoryRange(
        tilec_libdevice, (size_t)(tilec_libdevice_end - tilec_libdevice), "libdevice", false);
    LLVMModuleRef library = NULL;
    if (LLVMGetBitcodeModuleInContext2(e->context, bitcode, &library))
        return "libdevice is damaged";
    LLVMSetTarget(library, triple);
    LLVMSetModuleDataLayout(library, LLVMGetModuleDataLayout(e->module));
    for (Reg function = LLVMGetFirstFunction(library); function; function = LLVMGetNextFunction(function)) {
        if (!LLVMIsDeclaration(function) && LLVMGetLinkage(function) == LLVMExternalLinkage)
            LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
    }
    return LLVMLinkModules2(e->module, library) ? "libdevice does not link" : run_passes(e, machine, libdevice_passes);
}

static const char *write_code(Emitter *e, LLVMTargetMachineRef machine, const Variant *variants, int count, Text *out)
{
    char *message = NULL;
    if (e->options->emit_llvm) {
        message = LLVMPrintModuleToString(e->module);
        text_put(out, message);
        return take_message(e, false, message);
    }
    LLVMMemoryBufferRef code = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, e->module, LLVMAssemblyFile, &message, &code))
        return take_message(e, true, message);
    put_with_version(out, arena_string(e->arena, LLVMGetBufferStart(code), LLVMGetBufferSize(code)), e->target,
                     variants, count);
    LLVMDisposeMemoryBuffer(code);
    return NULL;
}

bool backend_emit(Arena *arena, Diagnostics *diagnostics, const BackendOptions *options, Variant *variants, int count,
                  Text *out)
{
    Emitter e = {.arena = arena, .options = options, .target = options->target};
    LLVMTargetMachineRef machine = create_machine(arena, options->target);
    open_module(&e, machine);
    emit_variants(&e, variants, count);

    const char *fault = verify(&e);
    if (!fault && e.needs_libdevice)
        fault = link_libdevice(&e, machine);
    if (!fault)
        fault = run_passes(&e, machine, tidying_passes);
    if (!fault) {
        separate_accumulators(&e);
        fault = write_code(&e, machine, variants, count, out);
    }
    if (fault)
        report_bug(diagnostics, (Span){0}, "LLVM: %s", fault);

    LLVMDisposeBuilder(e.builder);
    LLVMDisposeModule(e.module);
    LLVMContextDispose(e.context);
    LLVMDisposeTargetMachine(machine);
    return !fault;
}
