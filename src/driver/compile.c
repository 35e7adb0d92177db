/* From an instance to text: choose each kernel's variants, take them through the passes, and emit the result. */
#include "backend-ptx/backend.h"
#include "backend-ptx/describe/describe.h"
#include "ir/support/integers.h"
#include "ir/text/print.h"
#include "runtime/description/checksum.h"
#include "src/driver/assumptions.h"
#include "src/driver/driver.h"
#include "src/driver/invariance.h"
#include "src/driver/stages.h"
#include "src/driver/stats.h"
#include "src/driver/variants.h"

#include <string.h>

/* Of a kernel's alternatives. The driver assembles all that a file holds. */
enum { MOST_AHEAD_OF_TIME = 12, MOST_FOR_ODD_PITCHES = 2 };

/* Where facts would change the bits of an invariant grid, the variant does without them. */
static Kernel *invariant_variant(Call *call, const PassOptions *passes, Kernel *variant)
{
    if (!has_invariant_grid(variant) || !variant_has_facts(variant))
        return variant;
    PassOptions all = {passes->target, .debug = passes->debug};
    Diagnostics ignored = {.arena = call->arena};
    Kernel *general = variant_general(call->arena, variant);
    const Kernel *ours = passes_run(call->arena, &ignored, &all, variant, NULL);
    const Kernel *theirs = passes_run(call->arena, &ignored, &all, general, NULL);
    return ours && theirs && rounds_alike(call->arena, ours, theirs) ? variant : general;
}

/* The variant that also assumes something of its integers, after the passes; null if there is none, or they refuse it.
 */
static Kernel *advance_assuming(Call *call, Diagnostics *diagnostics, const PassOptions *passes, const Kernel *variant,
                                const Compiled *to)
{
    Kernel *assuming = variant_assuming(call->arena, variant, to->arguments.items, to->arguments.count);
    Diagnostics own = {.arena = call->arena};
    Kernel *advanced = assuming ? passes_run(call->arena, &own, passes, assuming, NULL) : NULL;
    if (advanced || own.bugs)
        diagnostics_merge(diagnostics, &own);
    return advanced;
}

/* Adds the kernel to `to`, after the passes that `passes` selects. As a mere fallback it gives no warnings. */
static bool add_variant(Call *call, Diagnostics *diagnostics, const PassOptions *passes, const Kernel *kernel,
                        const char *stage, Compiled *to)
{
    Kernel *assuming = stage ? NULL : advance_assuming(call, diagnostics, passes, kernel, to);
    bool falls_back = !assuming || !call->options.no_fallback;
    Diagnostics own = {.arena = call->arena};
    Kernel *advanced =
        falls_back ? passes_run(call->arena, assuming ? &own : diagnostics, passes, kernel, stage) : assuming;
    if (!advanced)
        diagnostics_merge(diagnostics, &own);
    if (!advanced)
        return false;
    PUSH(call->arena, &to->module.kernels, advanced);
    PUSH(call->arena, &to->suits, (Suitability){0});
    PUSH(call->arena, &to->assuming, falls_back ? assuming : NULL);
    PUSH(call->arena, &to->portable, stage ? NULL : kernel);
    return true;
}

/* The general variant is expected to miss fast paths, so beside a fast one its warnings are only noise. */
static void add_fallback(Call *call, const PassOptions *passes, const Kernel *kernel, Compiled *to)
{
    Diagnostics own = {.arena = call->arena};
    if (add_variant(call, &own, passes, variant_general(call->arena, kernel), NULL, to))
        return;
    diagnostics_merge(&call->diagnostics, &own);
    report_note(&call->diagnostics, NOWHERE, "that is in the variant of '%s' for tensors of any strides and alignment",
                kernel->name);
}

static bool wants_both(const Call *call, Arguments arguments)
{
    return call->options.variant == VARIANT_BOTH && !arguments.items;
}

static Kernel *first_variant(const Call *call, const Kernel *kernel, Arguments arguments)
{
    if (call->options.variant == VARIANT_GENERAL)
        return variant_general(call->arena, kernel);
    if (call->options.variant == VARIANT_FAST || !arguments.items)
        return variant_fast(call->arena, kernel);
    Sizes sizes = sizes_of_call(call->arena, kernel, arguments, call->options.sm_count);
    return variant_aligned(call->arena, call->options.passes.target, kernel, arguments, sizes).kernel;
}

/* Nobody asked for an alternative, so one that cannot be compiled is left out in silence. Where it stands beside the
 * kernel as it was written, that one gives the warnings. */
static bool add_alternative(Call *call, const PassOptions *passes, const Kernel *variant, bool is_alone, Compiled *to)
{
    Diagnostics own = {.arena = call->arena};
    bool added = add_variant(call, &own, passes, variant, NULL, to);
    if ((added && is_alone) || own.bugs)
        diagnostics_merge(&call->diagnostics, &own);
    return added;
}

static void set_forecast(Compiled *to, int position, Forecast forecast, bool is_alternative)
{
    to->suits.items[position] =
        (Suitability){.forecast = forecast.kernel, .cycles = forecast.cycles, .is_alternative = is_alternative};
}

static void add_with_forecast(Call *call, const PassOptions *passes, const Kernel *variant, Forecast forecast,
                              Compiled *to)
{
    forecast = forecast_simplified(call->arena, forecast);
    if (is_within_limits(variant, forecast) && add_alternative(call, passes, variant, false, to))
        set_forecast(to, to->suits.count - 1, forecast, true);
}

/* The variant of a simplified kernel for tensors whose rows start anywhere, unless that is one of `known`'s. */
static void add_for_odd_pitches(Call *call, const PassOptions *passes, const Kernel *simple, OddTensors odd,
                                const Kernel *known, Compiled *to)
{
    Arguments examples = example_arguments(call->arena, simple, odd);
    Sizes sizes = {example_extents(call->arena, simple), USUAL_SM_COUNT};
    Kernel *variant = variant_aligned(call->arena, passes->target, simple, examples, sizes).kernel;
    if (!same_alignments(variant, variant_fast(call->arena, simple)) && !(known && same_alignments(variant, known)))
        add_with_forecast(call, passes, variant, forecast_for_choice(call->arena, passes->target, variant, true), to);
}

/* `written` is where the fast variant of the kernel as it was written stands. Without variants of their own, odd
 * pitches would go to the general one, where a product takes ten times as long. */
static void add_alternatives(Call *call, const PassOptions *passes, const Kernel *kernel, Alternatives alternatives,
                             int written, Compiled *to)
{
    int before = to->suits.count;
    bool serves_odd_pitches = has_loop_of_products(kernel) && !has_invariant_grid(kernel);
    if (!alternatives.count && serves_odd_pitches)
        PUSH(call->arena, &alternatives, alternative_of(call->arena, passes->target, (Kernel *)kernel));
    if (!alternatives.count)
        return;
    Forecast own = forecast_for_choice(call->arena, passes->target, alternatives.items[0].simple, false);
    own = forecast_simplified(call->arena, own);
    if (!is_within_limits(kernel, own))
        return;
    for (int i = 1; i < least(alternatives.count, MOST_AHEAD_OF_TIME) && !call->diagnostics.errors; i++) {
        const Alternative *each = &alternatives.items[i];
        add_with_forecast(call, passes, variant_fast(call->arena, each->kernel), each->forecast, to);
    }
    for (int i = 0; serves_odd_pitches && i < least(alternatives.count, MOST_FOR_ODD_PITCHES); i++) {
        int count = to->suits.count;
        add_for_odd_pitches(call, passes, alternatives.items[i].simple, ODD_ALL, NULL, to);
        if (!i && to->suits.count > count)
            add_for_odd_pitches(call, passes, alternatives.items[i].simple, ODD_WRITTEN, to->portable.items[count], to);
    }
    if (to->suits.count > before)
        set_forecast(to, written, own, false);
}

/* False if the kernel as it was written suits the arguments best. */
static bool add_quickest(Call *call, const PassOptions *passes, Alternatives alternatives, Arguments arguments,
                         Compiled *to)
{
    if (!arguments.items || !alternatives.count)
        return false;
    Sizes sizes = sizes_of_call(call->arena, alternatives.items[0].kernel, arguments, call->options.sm_count);
    const Alternative *quickest =
        &alternatives.items[quickest_alternative(call->arena, alternatives, sizes.extents, sizes.sm_count)];
    to->chosen = alternatives.items;
    if (quickest == alternatives.items ||
        !add_alternative(call, passes, first_variant(call, quickest->kernel, arguments), true, to))
        return false;
    to->chosen = quickest;
    return true;
}

static void add_variants(Call *call, const PassOptions *passes, const Kernel *kernel, Alternatives alternatives,
                         Arguments arguments, Compiled *to)
{
    Kernel *first = invariant_variant(call, passes, first_variant(call, kernel, arguments));
    int position = to->suits.count;
    if (!add_variant(call, &call->diagnostics, passes, first, NULL, to) || !wants_both(call, arguments))
        return;
    if (variant_has_facts(first))
        add_fallback(call, passes, kernel, to);
    if (!to->one_size && !call->diagnostics.errors)
        add_alternatives(call, passes, kernel, alternatives, position, to);
}

/* Changes `to` only if all goes well, and gives the messages. */
static Diagnostics try_variants(const Call *call, const PassOptions *passes, const Kernel *kernel,
                                Alternatives alternatives, Compiled *to)
{
    Call trial = *call;
    trial.diagnostics = (Diagnostics){.arena = call->arena};
    Compiled grown = *to;
    add_variants(&trial, passes, kernel, alternatives, to->arguments, &grown);
    if (!trial.diagnostics.errors)
        *to = grown;
    return trial.diagnostics;
}

/* Only the passes know what fits, given the target and the options. If no values of the `auto` knobs do, the error is
 * that of the first. */
static void add_fitting(Call *call, const PassOptions *passes, const Kernel *kernel, Alternatives alternatives,
                        Alternatives runners_up, Compiled *to)
{
    Diagnostics said = try_variants(call, passes, kernel, alternatives, to);
    alternatives.items = arena_copy(call->arena, alternatives.items, alternatives.count * sizeof *alternatives.items);
    for (int i = 0; i < runners_up.count && said.errors && !said.bugs; i++) {
        const Alternative *next = &runners_up.items[i];
        if (alternatives.count)
            alternatives.items[0] = *next;
        to->chosen = to->arguments.items ? next : NULL;
        Diagnostics own = try_variants(call, passes, next->kernel, alternatives, to);
        said = own.errors && !own.bugs ? said : own;
    }
    diagnostics_merge(&call->diagnostics, &said);
}

/* A tuning file may be older than the compiler, or made for other strides, so what it asks for may be refused. */
static bool add_tuned(Call *call, const PassOptions *passes, Kernel *variant, Compiled *to)
{
    Diagnostics own = {.arena = call->arena};
    bool added = add_variant(call, &own, passes, variant, NULL, to);
    if (added || own.bugs)
        diagnostics_merge(&call->diagnostics, &own);
    else
        report_warning(&call->diagnostics, variant->span, "a tuned variant is left out, so tune again: %s",
                       first_error(&own));
    return added;
}

/* The tuner timed each kernel in the form that suited its shape, so the same is chosen here. */
static void add_tuned_kernel(Call *call, const PassOptions *passes, const TunedKernel *tuned, Compiled *to)
{
    Alternatives alternatives = list_alternatives(call->arena, passes->target, tuned->kernel, (Alternatives){0});
    for (int i = 0; i < most(alternatives.count, 1); i++) {
        TunedShapes shapes = {0};
        FOR_EACH (shape, &tuned->shapes) {
            if (quickest_alternative(call->arena, alternatives, shape->items, call->options.sm_count) == i)
                PUSH(call->arena, &shapes, *shape);
        }
        const Kernel *kernel = i ? alternatives.items[i].kernel : tuned->kernel;
        if (shapes.count && add_tuned(call, passes, variant_fast(call->arena, kernel), to))
            to->suits.items[to->suits.count - 1].tuned = shapes;
    }
}

static void add_kernel(Call *call, const PassOptions *passes, const TilecInstance *instance, int position,
                       Arguments arguments, Compiled *to)
{
    const Kernel *kernel = instance->module.kernels.items[position];
    Alternatives alternatives = instance->alternatives[position];
    if (add_quickest(call, passes, alternatives, arguments, to))
        return;
    if (!instance->untuned)
        add_fitting(call, passes, kernel, alternatives, instance->runners_up[position], to);
    else if (!add_tuned(call, passes, first_variant(call, kernel, arguments), to))
        add_fitting(call, passes, instance->untuned, (Alternatives){0}, instance->runners_up[position], to);
    else if (wants_both(call, arguments))
        add_fallback(call, passes, instance->untuned, to);
}

/* The launcher takes the first variant that suits a call, so one that assumes more goes ahead of its fallback. */
static void insert_assuming_variants(Arena *arena, Compiled *to)
{
    Compiled plain = *to;
    to->module.kernels.items = NULL;
    to->module.kernels.count = to->module.kernels.capacity = 0;
    to->suits = (Suitabilities){0};
    to->portable = (Portables){0};
    for (int i = 0; i < plain.suits.count; i++) {
        Kernel *both[] = {plain.assuming.items[i], plain.module.kernels.items[i]};
        for (int which = !both[0]; which < 2; which++) {
            PUSH(arena, &to->module.kernels, both[which]);
            PUSH(arena, &to->suits, plain.suits.items[i]);
            PUSH(arena, &to->portable, plain.portable.items[i]);
        }
    }
}

/* Past the portable form the kernels are variants already, whose facts the passes may have used, so they only go on
 * from where they are. */
bool compile_variants(Call *call, const TilecInstance *instance, Arguments arguments, Compiled *to)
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
    to->arguments = arguments;
    to->module.stage = goal;
    to->module.target = passes.target->name;
    for (int i = 0; i < instance->tuned.count && call->options.variant != VARIANT_GENERAL; i++)
        add_tuned_kernel(call, &passes, &instance->tuned.items[i], to);
    for (int i = 0; i < from->kernels.count; i++) {
        if (from->stage)
            add_variant(call, &call->diagnostics, &passes, from->kernels.items[i], from->stage, to);
        else
            add_kernel(call, &passes, instance, i, arguments, to);
    }
    insert_assuming_variants(call->arena, to);
    return !call->diagnostics.errors;
}

static void emit_code(Call *call, const Compiled *compiled, Text *out)
{
    const Module *module = &compiled->module;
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
    if (!options->emit_llvm && !describe_variants(call->arena, &call->diagnostics, backend.target->name, variants,
                                                  compiled->suits.items, count, out))
        return;
    if (!options->emit_llvm)
        text_format(out, CHECKSUM_OPENING "0x%08x\n\n", description_checksum(out->data, out->data + out->length));
    text_append(out, code.data, code.length);

    Text stats = {.arena = call->report->arena};
    if (options->stats && stats_write(call->arena, &call->diagnostics, backend.target, variants, compiled->suits.items,
                                      count, text_string(&code), &stats))
        call->report->stats = text_string(&stats);
}

static void compile(Call *call, const TilecInstance *instance, Arguments arguments, Text *out)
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
    Compiled compiled = {.one_size = emit_ir || call->options.no_alternatives};
    if (!compile_variants(call, instance, arguments, &compiled))
        return;
    if (emit_ir)
        print_module(out, &compiled.module);
    else
        emit_code(call, &compiled, out);
}

const char *tilec_compile(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                          const TilecArgument *arguments, int count)
{
    Call call;
    Text out = {.arena = report->arena};
    if (call_begin(&call, report, flags))
        compile(&call, instance, (Arguments){arguments, count}, &out);
    return call_end(&call) ? text_string(&out) : NULL;
}
