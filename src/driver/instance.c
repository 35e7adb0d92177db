/* From a program to an instance: portable IR with its knobs fixed and its options set. After this file nothing tells
 * tile source from IR that was read. */
#include "backend-ptx/describe/describe.h"
#include "ir/core/build.h"
#include "ir/verify/verify.h"
#include "src/driver/driver.h"
#include "src/driver/stages.h"
#include "src/driver/variants.h"

#include <string.h>

static bool select_kernels(Call *call, TilecInstance *instance, const TilecProgram *program, const TilecKnown *known,
                           int count)
{
    const Module *module = NULL;
    if (program->parsed) {
        LowerOptions lower = lower_options(instance->arena, &call->options, known, count);
        module = frontend_lower(instance->arena, &call->diagnostics, program->parsed, &lower);
        if (!module || !verify_module(&call->diagnostics, SEVERITY_BUG, module))
            return false;
    } else if (!(module = program_ir(instance->arena, call, program))) {
        return false;
    }
    instance->module.stage = module->stage;
    instance->module.target = module->target;
    FOR_EACH (kernel, &module->kernels) {
        if (!call->options.kernel || strcmp((*kernel)->name, call->options.kernel) == 0)
            PUSH(instance->arena, &instance->module.kernels, *kernel);
    }
    if (!instance->module.kernels.count)
        report_error(&call->diagnostics, NOWHERE, "'%s' has no kernel", program->path);
    return !call->diagnostics.errors;
}

/* The stage after `--passes`. Each pass builds on the one before it, unless that is `simplify` or `schedule`, which
 * only make code faster. */
static const char *stage_reached(Call *call, const char *stage)
{
    Strings names = stage_list(call->arena, call->options.passes.only);
    for (int i = stage_index(stage) + 1; pass_name(i); i++) {
        bool listed = false;
        FOR_EACH (name, &names)
            listed |= stage_index(*name) == i;
        int needed = i - 1 - (i > 0 && strcmp(pass_name(i - 1), "schedule") == 0);
        if (listed && i > 1 && stage_index(stage) < needed)
            report_error(&call->diagnostics, NOWHERE, "the pass '%s' needs '%s' to run before it", pass_name(i),
                         pass_name(needed));
        stage = listed ? pass_name(i) : stage;
    }
    return stage;
}

static bool run_chosen_passes(Call *call, TilecInstance *instance)
{
    Module *module = &instance->module;
    const char *stage = stage_reached(call, module->stage);
    if (call->diagnostics.errors || !check_target(call, module))
        return false;
    FOR_EACH (kernel, &module->kernels) {
        if (call->options.variant == VARIANT_FAST && !module->stage)
            *kernel = variant_fast(instance->arena, *kernel);
        *kernel = passes_run(instance->arena, &call->diagnostics, &call->options.passes, *kernel, module->stage);
    }
    module->stage = stage;
    module->target = call->options.passes.target->name;
    return !call->diagnostics.errors;
}

static bool is_portable(const Module *module)
{
    FOR_EACH (kernel, &module->kernels) {
        FOR_NESTED_OPS (op, (*kernel)->body) {
            if (!op_info[op->kind].portable)
                return false;
        }
    }
    return true;
}

TilecModule *interface_of(Arena *arena, Diagnostics *diagnostics, Kernel *const *kernels, int count)
{
    Text description = {.arena = arena};
    if (!describe_portable(arena, diagnostics, kernels, count, &description))
        return NULL;
    TilecError error;
    TilecModule *interface = tilec_module_load(text_string(&description), description.length, &error);
    if (!interface)
        report_bug(diagnostics, NOWHERE, "the runtime refuses a kernel's description: %s", error.message);
    return interface;
}

static bool describe_interface(Call *call, TilecInstance *instance)
{
    const Module *module = &instance->module;
    tilec_module_free(instance->interface);
    instance->interface = interface_of(call->arena, &call->diagnostics, module->kernels.items, module->kernels.count);
    return instance->interface != NULL;
}

/* A program's IR is shared by its instances, so options go on a copy. */
static bool apply_schedule(Call *call, TilecInstance *instance)
{
    Schedule schedule = call->options.schedule;
    if (schedule.count && !is_portable(&instance->module)) {
        report_warning(&call->diagnostics, NOWHERE,
                       "scheduling options have no effect on IR of the stage '%s', which holds its own",
                       instance->module.stage);
        return true;
    }
    for (int i = 0; schedule.count && i < instance->module.kernels.count; i++) {
        Kernel **kernel = &instance->module.kernels.items[i];
        *kernel = kernel_clone(instance->arena, *kernel);
        schedule_apply(&call->diagnostics, *kernel, schedule);
    }
    return !call->diagnostics.errors;
}

/* A kernel that a tuning file has replaced keeps its knobs. `--variant` asks for no more than one variant of each. */
static void find_alternatives(Call *call, TilecInstance *instance, bool is_for_call)
{
    const Module *module = &instance->module;
    const Options *options = &call->options;
    bool is_wanted = !module->stage && !options->no_alternatives &&
                     (is_for_call || (options->variant == VARIANT_BOTH && !options->emit_ir));
    for (int i = 0; i < module->kernels.count; i++) {
        Alternatives candidates = instance->untuned ? (Alternatives){0} : instance->alternatives[i];
        instance->alternatives[i] = is_wanted ? list_alternatives(instance->arena, call->options.passes.target,
                                                                  module->kernels.items[i], candidates)
                                              : (Alternatives){0};
    }
}

static void instantiate(Call *call, TilecInstance *instance, const TilecProgram *program, const TilecKnown *known,
                        int count)
{
    const Options *options = &call->options;
    if (!check_selection(call, program, known != NULL) || !select_kernels(call, instance, program, known, count) ||
        !apply_schedule(call, instance))
        return;
    instance->target = options->passes.target;
    instance->alternatives = NEW_ARRAY(instance->arena, Alternatives, instance->module.kernels.count);
    instance->runners_up = NEW_ARRAY(instance->arena, Alternatives, instance->module.kernels.count);
    if (program->parsed)
        choose_auto_knobs(call, instance, program->parsed, lower_options(instance->arena, options, known, count));
    if (call->diagnostics.errors || (options->passes.only && !run_chosen_passes(call, instance)))
        return;
    if (is_portable(&instance->module) && describe_interface(call, instance) && options->tuning &&
        tuning_apply(call, instance, program, known, count) && instance->untuned)
        describe_interface(call, instance);
    if (!call->diagnostics.errors)
        find_alternatives(call, instance, known != NULL);
}

TilecInstance *tilec_instantiate(TilecReport *report, const TilecProgram *program, const char *const *flags,
                                 const TilecKnown *known, int count)
{
    Arena *arena = arena_create();
    TilecInstance *instance = NEW(arena, TilecInstance);
    instance->arena = arena;

    Call call;
    if (call_begin(&call, report, flags))
        instantiate(&call, instance, program, known, count);
    if (call_end(&call))
        return instance;
    tilec_instance_free(instance);
    return NULL;
}

void tilec_instance_free(TilecInstance *instance)
{
    if (!instance)
        return;
    tilec_module_free(instance->interface);
    arena_destroy(instance->arena);
}

const TilecModule *tilec_instance_interface(TilecReport *report, const TilecInstance *instance)
{
    if (instance->interface)
        return instance->interface;
    Call call;
    call_begin(&call, report, NULL);
    report_error(&call.diagnostics, NOWHERE, "IR of the stage '%s' is no longer portable; compile it, and run the .ptx",
                 instance->module.stage);
    call_end(&call);
    return NULL;
}
