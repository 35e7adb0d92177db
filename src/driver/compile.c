/* From an instance to text: choose each kernel's variants, take them through the passes, and emit the result. */
#include "backend-ptx/backend.h"
#include "backend-ptx/describe/describe.h"
#include "ir/text/print.h"
#include "runtime/description/checksum.h"
#include "src/driver/driver.h"
#include "src/driver/stages.h"
#include "src/driver/stats.h"
#include "src/driver/variants.h"

#include <string.h>

/* Adds the kernel to `to`, after the passes that `passes` selects. */
static bool add_variant(Call *call, Diagnostics *diagnostics, const PassOptions *passes, Kernel *kernel, Module *to)
{
    kernel = passes_run(call->arena, diagnostics, passes, kernel, NULL);
    if (kernel)
        PUSH(call->arena, &to->kernels, kernel);
    return kernel != NULL;
}

static void add_staged(Call *call, const PassOptions *passes, const Kernel *kernel, const char *stage, Module *to)
{
    Kernel *advanced = passes_run(call->arena, &call->diagnostics, passes, kernel, stage);
    if (advanced)
        PUSH(call->arena, &to->kernels, advanced);
}

/* The general variant is expected to miss fast paths, so beside a fast one its warnings are only noise. */
static void add_fallback(Call *call, const PassOptions *passes, const Kernel *kernel, Module *to)
{
    Diagnostics own = {.arena = call->arena};
    if (add_variant(call, &own, passes, variant_general(call->arena, kernel), to))
        return;
    diagnostics_merge(&call->diagnostics, &own);
    report_note(&call->diagnostics, NOWHERE, "that is in the variant of '%s' for tensors of any strides and alignment",
                kernel->name);
}

static bool wants_both(const Call *call, const TilecArgument *arguments)
{
    return call->options.variant == VARIANT_BOTH && !arguments;
}

static Kernel *first_variant(const Call *call, const Kernel *kernel, const TilecArgument *arguments, int count)
{
    if (call->options.variant == VARIANT_GENERAL)
        return variant_general(call->arena, kernel);
    if (call->options.variant == VARIANT_FAST || !arguments)
        return variant_fast(call->arena, kernel);
    return variant_for(call->arena, kernel, arguments, count);
}

static void add_variants(Call *call, const PassOptions *passes, const Kernel *kernel, const TilecArgument *arguments,
                         int count, Module *to)
{
    Kernel *first = first_variant(call, kernel, arguments, count);
    if (add_variant(call, &call->diagnostics, passes, first, to) && wants_both(call, arguments) &&
        variant_has_facts(first))
        add_fallback(call, passes, kernel, to);
}

/* A tuning file may be older than the compiler, or made for other strides, so what it asks for may be refused. */
static bool add_tuned(Call *call, const PassOptions *passes, Kernel *variant, Module *to)
{
    Diagnostics own = {.arena = call->arena};
    bool added = add_variant(call, &own, passes, variant, to);
    if (added || own.bugs)
        diagnostics_merge(&call->diagnostics, &own);
    else
        report_warning(&call->diagnostics, variant->span, "a tuned variant is left out, so tune again: %s",
                       first_error(&own));
    return added;
}

static void add_tuned_kernels(Call *call, const PassOptions *passes, const TilecInstance *instance, Module *to,
                              Tuned *tuned)
{
    FOR_EACH (each, &instance->tuned) {
        if (call->options.variant != VARIANT_GENERAL &&
            add_tuned(call, passes, variant_fast(call->arena, each->kernel), to))
            PUSH(call->arena, tuned, each->shapes);
    }
}

/* Past the portable form the kernels are variants already, whose facts the passes may have used, so they only go on
 * from where they are. */
bool compile_variants(Call *call, const TilecInstance *instance, const TilecArgument *arguments, int count, Module *to,
                      Tuned *tuned)
{
    const Module *from = &instance->module;
    const char *goal = call->options.emit_ir;
    if (goal && stage_index(goal) < stage_index(from->stage)) {
        report_error(&call->diagnostics, NOWHERE, "the IR is at the stage '%s', which comes after '%s'", from->stage,
                     goal);
        return false;
    }
    if (!check_target(call, from))
        return false;
    PassOptions passes = call->options.passes;
    bool is_there = goal && stage_index(goal) == stage_index(from->stage);
    passes.only = from->stage ? stages_between(call->arena, from->stage, is_there ? goal : NULL) : NULL;
    passes.stop_after = goal;
    to->stage = goal;
    to->target = passes.target->name;
    add_tuned_kernels(call, &passes, instance, to, tuned);
    FOR_EACH (kernel, &from->kernels) {
        if (from->stage)
            add_staged(call, &passes, *kernel, from->stage, to);
        else if (!instance->untuned)
            add_variants(call, &passes, *kernel, arguments, count, to);
        else if (!add_tuned(call, &passes, first_variant(call, *kernel, arguments, count), to))
            add_variants(call, &passes, instance->untuned, arguments, count, to);
        else if (wants_both(call, arguments))
            add_fallback(call, &passes, instance->untuned, to);
    }
    while (tuned->count < to->kernels.count)
        PUSH(call->arena, tuned, (TunedShapes){0});
    return !call->diagnostics.errors;
}

static void emit_code(Call *call, const Module *module, Tuned tuned, Text *out)
{
    const Options *options = &call->options;
    BackendOptions backend = {.target = options->passes.target,
                              .debug = options->passes.debug,
                              .lineinfo = options->lineinfo,
                              .emit_llvm = options->emit_llvm};
    int count = module->kernels.count;
    Variant *variants = NEW_ARRAY(call->arena, Variant, count);
    for (int i = 0; i < count; i++)
        variants[i].kernel = module->kernels.items[i];

    Text code = {.arena = call->arena};
    if (!backend_emit(call->arena, &call->diagnostics, &backend, variants, count, &code))
        return;
    if (!options->emit_llvm &&
        !describe_variants(call->arena, &call->diagnostics, backend.target->name, variants, tuned.items, count, out))
        return;
    if (!options->emit_llvm)
        text_format(out, CHECKSUM_OPENING "0x%08x\n\n", description_checksum(out->data, out->data + out->length));
    text_append(out, code.data, code.length);

    Text stats = {.arena = call->report->arena};
    if (options->stats &&
        stats_write(call->arena, &call->diagnostics, backend.target, variants, count, text_string(&code), &stats))
        call->report->stats = text_string(&stats);
}

static void compile(Call *call, const TilecInstance *instance, const TilecArgument *arguments, int count, Text *out)
{
    const char *emit_ir = call->options.emit_ir;
    if (emit_ir && instance->tuned.count) {
        report_error(&call->diagnostics, NOWHERE,
                     "IR cannot record a choice by shape, so --emit-ir does not go with --tuning");
        return;
    }
    if (emit_ir && !*emit_ir) {
        print_module(out, &instance->module);
        return;
    }
    Module advanced = {0};
    Tuned tuned = {0};
    if (!compile_variants(call, instance, arguments, count, &advanced, &tuned))
        return;
    if (emit_ir)
        print_module(out, &advanced);
    else
        emit_code(call, &advanced, tuned, out);
}

const char *tilec_compile(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                          const TilecArgument *arguments, int count)
{
    Call call;
    Text out = {.arena = report->arena};
    if (call_begin(&call, report, flags))
        compile(&call, instance, arguments, count, &out);
    return call_end(&call) ? text_string(&out) : NULL;
}
