/* `auto` knobs: lowers a kernel for each combination of their values. The one that can best stand for them all
 * becomes the instance's kernel, which is what the interpreter, the general variant and `--emit-ir` see. The others
 * are candidates for its alternatives. */
#include "frontend/tile/limits.h"
#include "ir/support/integers.h"
#include "ir/verify/verify.h"
#include "src/driver/driver.h"

#include <string.h>

/* One kernel of the source. Ahead of time, knobs that follow extents may make several of the module's from it. */
typedef struct AutoKernel {
    Call *call;
    TilecInstance *instance;
    const Program *program;
    LowerOptions lower;
    int first, count; /* among the module's kernels */
    KnobInfos knobs;  /* those that are left to choose */
} AutoKernel;

/* The first knob counts slowest, so ties go to what the lists name first. */
static AutoPick *combination(const AutoKernel *k, int number)
{
    AutoPick *picks = NEW_ARRAY(k->instance->arena, AutoPick, k->knobs.count);
    for (int i = k->knobs.count - 1; i >= 0; i--) {
        const KnobInfo *knob = &k->knobs.items[i];
        picks[i] = (AutoPick){k->lower.kernel, knob->name, number % knob->choices.count};
        number /= knob->choices.count;
    }
    return picks;
}

/* A list may come to name one value twice, as `[minimum(B, 128), 128]` does. */
static bool repeats_earlier(const AutoKernel *k, const AutoPick *picks)
{
    for (int i = 0; i < k->knobs.count; i++) {
        const char *const *values = k->knobs.items[i].choices.items;
        for (int earlier = 0; earlier < picks[i].position; earlier++) {
            if (strcmp(values[earlier], values[picks[i].position]) == 0)
                return true;
        }
    }
    return false;
}

static const char *spell_picks(const AutoKernel *k, const AutoPick *picks)
{
    Text text = {.arena = k->instance->arena};
    for (int i = 0; i < k->knobs.count; i++)
        text_format(&text, ", %s = %s", picks[i].knob, k->knobs.items[i].choices.items[picks[i].position]);
    return text_string(&text);
}

/* A combination that the source or the options refuse is passed over. */
static bool add_combination(const AutoKernel *k, const AutoPick *picks)
{
    Call *call = k->call;
    Arena *arena = k->instance->arena;
    Diagnostics ignored = {.arena = call->arena};
    LowerOptions lower = k->lower;
    lower.picks = picks;
    lower.pick_count = k->knobs.count;
    Module *module = frontend_lower(arena, &ignored, k->program, &lower);
    if (!module || module->kernels.count != k->count)
        return false;
    FOR_EACH (kernel, &module->kernels) {
        if (call->options.schedule.count && !schedule_apply(&ignored, *kernel, call->options.schedule))
            return false;
    }
    for (int i = 0; i < k->count; i++) {
        Alternative candidate = alternative_of(arena, call->options.passes.target, module->kernels.items[i]);
        candidate.picks = picks;
        candidate.knobs = spell_picks(k, picks);
        PUSH(arena, &k->instance->alternatives[k->first + i], candidate);
    }
    return true;
}

static int count_combinations(const AutoKernel *k)
{
    int64_t count = 1;
    FOR_EACH (knob, &k->knobs)
        count = count > MAX_KNOB_CHOICES ? count : count * knob->choices.count;
    if (count * k->count <= MAX_KNOB_CHOICES)
        return (int)count;
    report_error(&k->call->diagnostics, k->instance->module.kernels.items[k->first]->span,
                 "this kernel's knobs have more than %d combinations, which is the limit; give the 'auto' ones shorter "
                 "lists, as in 'auto in [64, 128]', or fix some with -D",
                 MAX_KNOB_CHOICES);
    return 0;
}

static void choose_for_kernel(const AutoKernel *k)
{
    TilecInstance *instance = k->instance;
    VEC(const AutoPick *) accepted = {0};
    for (int number = 0, count = count_combinations(k); number < count; number++) {
        const AutoPick *picks = combination(k, number);
        if (!repeats_earlier(k, picks) && add_combination(k, picks))
            PUSH(k->call->arena, &accepted, picks);
    }
    if (!accepted.count)
        return;
    const int *ranking = rank_for_any_call(k->call->arena, instance->alternatives[k->first]);
    int best = ranking[0];
    for (int i = 0; i < k->knobs.count; i++)
        PUSH(instance->arena, &instance->picks, accepted.items[best][i]);
    for (int i = k->first; i < k->first + k->count; i++) {
        Alternative *candidates = instance->alternatives[i].items, chosen = candidates[best];
        for (int rank = 1; rank < least(accepted.count, MOST_ALTERNATIVES); rank++)
            PUSH(instance->arena, &instance->runners_up[i], candidates[ranking[rank]]);
        memmove(candidates + 1, candidates, (size_t)best * sizeof *candidates);
        candidates[0] = chosen;
        instance->module.kernels.items[i] = chosen.kernel;
        verify_kernel(&k->call->diagnostics, SEVERITY_BUG, chosen.kernel, NULL);
    }
}

void choose_auto_knobs(Call *call, TilecInstance *instance, const Program *program, LowerOptions lower)
{
    const Module *module = &instance->module;
    for (int first = 0, end = 0; first < module->kernels.count; first = end) {
        lower.kernel = module->kernels.items[first]->name;
        while (end < module->kernels.count && strcmp(module->kernels.items[end]->name, lower.kernel) == 0)
            end++;
        if (!program_has_auto_knob(program, lower.kernel))
            continue;
        AutoKernel k = {call, instance, program, lower, first, .count = end - first};
        KnobInfos knobs = frontend_describe_knobs(instance->arena, program, &lower);
        FOR_EACH (knob, &knobs) {
            if (knob->is_auto && !knob->defined && knob->choices.count)
                PUSH(call->arena, &k.knobs, *knob);
        }
        if (k.knobs.count)
            choose_for_kernel(&k);
    }
}
