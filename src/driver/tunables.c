/* What a tuner may change in a kernel, and the knobs that say which kernel it is. */
#include "src/driver/driver.h"

#include <string.h>

typedef VEC(TilecSetting) Settings;

static const char *kept(Arena *arena, const char *text)
{
    return arena_string(arena, text, strlen(text));
}

static void add_knob(Arena *arena, const KnobInfo *knob, Settings *settings)
{
    Strings others = {0};
    FOR_EACH (choice, &knob->choices) {
        if (!knob->defined && strcmp(*choice, knob->value) != 0)
            PUSH(arena, &others, kept(arena, *choice));
    }
    PUSH(arena, settings,
         (TilecSetting){.name = kept(arena, knob->name),
                        .value = kept(arena, knob->value),
                        .fixed = knob->kind == KNOB_FIXED,
                        .others = others.items,
                        .other_count = others.count});
}

static void add_options(Arena *arena, const Kernel *kernel, Settings *settings)
{
    Schedule choices = schedule_choices(arena, kernel);
    for (int i = 0; i < choices.count;) {
        GridOption first = choices.items[i];
        Strings values = {0};
        for (; i < choices.count && choices.items[i].grid == first.grid && choices.items[i].key == first.key; i++)
            PUSH(arena, &values, choices.items[i].value);
        PUSH(
            arena, settings,
            (TilecSetting){attr_info[first.key].name, first.grid, .others = values.items, .other_count = values.count});
    }
}

static int64_t known_extent(const Op *extent, const TilecKnown *known, int count)
{
    for (const TilecKnown *each = known; each < known + count; each++) {
        if (each->argument.kind == TILEC_INTEGER && strcmp(each->name, attr_string(extent, ATTR_NAME)) == 0)
            return each->argument.integer;
        FOR_OPS (op, extent->block) {
            int axis = each->argument.kind == TILEC_TENSOR ? axis_binding(op, result(extent, 0)) : -1;
            if (axis >= 0 && axis < each->argument.tensor.rank && strcmp(each->name, attr_string(op, ATTR_NAME)) == 0)
                return each->argument.tensor.shape[axis] * axis_packing(op, axis);
        }
    }
    return -1;
}

/* The values that `auto` knobs take at the known sizes, or else at large ones. */
static const AutoPick *picks_at(Call *call, const TilecInstance *instance, const TilecKnown *known, int count)
{
    VEC(int64_t) extents = {0};
    bool are_known = instance->alternatives->count > 0;
    FOR_OPS (op, instance->module.kernels.items[0]->body) {
        if (op->kind == OP_EXTENT) {
            PUSH(call->arena, &extents, known_extent(op, known, count));
            are_known = are_known && extents.items[extents.count - 1] >= 0;
        }
    }
    int quickest =
        are_known ? quickest_alternative(call->arena, *instance->alternatives, extents.items, call->options.sm_count)
                  : 0;
    return quickest ? instance->alternatives->items[quickest].picks : instance->picks.items;
}

static void list_settings(Call *call, const TilecProgram *program, const TilecInstance *instance,
                          const TilecKnown *known, int count, Settings *settings)
{
    if (!program->parsed) {
        report_error(&call->diagnostics, NOWHERE,
                     "tuning needs tile source: the knobs of '%s' were fixed when it was written", program->path);
        return;
    }
    const Kernel *kernel = instance->module.kernels.items[0];
    LowerOptions lower = lower_options(call->arena, &call->options, known, count);
    lower.kernel = kernel->name;
    lower.picks = picks_at(call, instance, known, count);
    lower.pick_count = instance->picks.count;
    KnobInfos knobs = frontend_describe_knobs(call->arena, program->parsed, &lower);
    FOR_EACH (knob, &knobs) {
        if (knob->kind != KNOB_COMPUTED)
            add_knob(call->report->arena, knob, settings);
    }
    add_options(call->report->arena, kernel, settings);
}

const TilecSetting *tilec_settings(TilecReport *report, const TilecProgram *program, const char *const *flags,
                                   const TilecKnown *known, int count)
{
    TilecInstance *instance = tilec_instantiate(report, program, flags, known ? known : &(TilecKnown){0}, count);
    if (!instance)
        return NULL;
    Call call;
    Settings settings = {0};
    call_begin(&call, report, flags);
    list_settings(&call, program, instance, known, count, &settings);
    PUSH(report->arena, &settings, (TilecSetting){0});
    tilec_instance_free(instance);
    return call_end(&call) ? settings.items : NULL;
}
