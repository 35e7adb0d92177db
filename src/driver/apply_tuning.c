/* `--tuning`: lowers a kernel again for the entries of a tuning file that are meant for it.
 *
 * Ahead of time every entry becomes a variant, and the launcher picks among them. When the arguments are known the
 * same choice is made here: the entry of the nearest shape whose kernel accepts them. Either way the untuned kernel
 * stays behind the tuned ones, so a tuning file never turns away a call that would have worked without it. */
#include "ir/core/access.h"
#include "ir/text/print.h"
#include "runtime/launch/distance.h"
#include "runtime/launch/lists.h"
#include "src/driver/driver.h"
#include "src/driver/invariance.h"

#include <stdlib.h>
#include <string.h>

/* One kernel of the instance, and the call that it is wanted for if that is known. */
typedef struct Tuning {
    Call *call;
    TilecInstance *instance;
    const TilecProgram *program;
    const Kernel *untuned;
    LowerOptions lower;
    KnobInfos knobs;
    const TilecKnown *known;
    int known_count;
} Tuning;

static const KnobInfo *find_knob(const Tuning *t, const char *name)
{
    FOR_EACH (knob, &t->knobs) {
        if (strcmp(knob->name, name) == 0)
            return knob;
    }
    return NULL;
}

/* An entry from before the knob was made `auto` has it as fixed, and so gives it that value. */
static bool is_open(const KnobInfo *knob)
{
    return knob->is_auto && !knob->defined;
}

/* An entry that -D contradicts is for another kernel too. */
static bool entry_applies(const Tuning *t, const TuningEntry *entry)
{
    bool applies = strcmp(entry->target, t->call->options.passes.target->name) == 0;
    FOR_EACH (fixed, &entry->fixed) {
        const KnobInfo *knob = find_knob(t, fixed->name);
        applies = applies && knob && (is_open(knob) || (knob->value && strcmp(knob->value, fixed->value) == 0));
    }
    FOR_EACH (tuned, &entry->knobs) {
        const KnobInfo *knob = find_knob(t, tuned->name);
        applies = applies && (!knob || !knob->defined || (knob->value && strcmp(knob->value, tuned->value) == 0));
    }
    return applies;
}

static void skip_entry(const Tuning *t, const TuningEntry *entry, const char *why)
{
    Span name = entry->span;
    name.length = (uint32_t)strlen("kernel");
    report_warning(&t->call->diagnostics, name, "this entry is not used, so tune again: %s", why);
}

/* Returns null, or how the source has changed since the entry was written. */
static const char *why_stale(const Tuning *t, const TuningEntry *entry)
{
    Arena *arena = t->call->arena;
    FOR_EACH (tuned, &entry->knobs) {
        const KnobInfo *knob = find_knob(t, tuned->name);
        if (!knob || knob->kind != KNOB_TUNABLE)
            return arena_format(arena, "kernel '%s' has no knob '%s' to tune", entry->kernel, tuned->name);
    }
    FOR_OPS (op, t->untuned->body) {
        if (op->kind == OP_EXTENT && !extent_value_of(entry->shape, attr_string(op, ATTR_NAME)))
            return arena_format(arena, "it gives no value to the extent '%s'", attr_string(op, ATTR_NAME));
    }
    return NULL;
}

/* Ahead of time, knobs that follow extents follow the entry's. Null after a warning. */
static Kernel *lower_entry(const Tuning *t, const TuningEntry *entry)
{
    Arena *arena = t->instance->arena;
    VEC(Definition) definitions = {0};
    VEC(KnownExtent) extents = {0};
    for (int i = 0; i < t->lower.definition_count; i++)
        PUSH(arena, &definitions, t->lower.definitions[i]);
    FOR_EACH (knob, &entry->fixed) {
        if (is_open(find_knob(t, knob->name)))
            PUSH(arena, &definitions, (Definition){knob->name, knob->value});
    }
    FOR_EACH (knob, &entry->knobs)
        PUSH(arena, &definitions, (Definition){knob->name, knob->value});
    FOR_EACH (extent, &entry->shape)
        PUSH(arena, &extents, (KnownExtent){extent->name, extent->value});
    LowerOptions lower = t->lower;
    lower.definitions = definitions.items;
    lower.definition_count = definitions.count;
    if (!t->known) {
        lower.extents = extents.items;
        lower.extent_count = extents.count;
    }

    Diagnostics own = {.arena = t->call->arena};
    Module *module = frontend_lower(arena, &own, t->program->parsed, &lower);
    if (!module) {
        skip_entry(t, entry, first_error(&own));
        return NULL;
    }
    Kernel *kernel = module->kernels.items[0];
    Diagnostics of_entry = {.arena = t->call->arena};
    schedule_apply(&of_entry, kernel, entry->schedule);
    if (!of_entry.list.count && schedule_apply(&own, kernel, t->call->options.schedule))
        return kernel;
    skip_entry(t, entry, of_entry.list.count ? of_entry.list.items[0].message : first_error(&own));
    return NULL;
}

/* The entry's extents in the kernel's order. */
static TunedShape shape_of(const Tuning *t, const TuningEntry *entry)
{
    TunedShape shape = {0};
    FOR_OPS (op, t->untuned->body) {
        if (op->kind == OP_EXTENT)
            PUSH(t->instance->arena, &shape, *extent_value_of(entry->shape, attr_string(op, ATTR_NAME)));
    }
    return shape;
}

static const char *kernel_text(Arena *arena, const Kernel *kernel)
{
    Text text = {.arena = arena};
    print_kernel(&text, kernel, NULL, NULL);
    return text_string(&text);
}

typedef VEC(const TuningEntry *) Entries;

/* Entries that come to the same kernel share a variant. */
static void tune_ahead_of_time(const Tuning *t, Entries entries)
{
    TilecInstance *instance = t->instance;
    Strings texts = {0};
    int first = instance->tuned.count;
    FOR_EACH (entry, &entries) {
        Kernel *kernel = lower_entry(t, *entry);
        if (!kernel)
            continue;
        const char *text = kernel_text(t->call->arena, kernel);
        int index = 0;
        while (index < texts.count && strcmp(texts.items[index], text) != 0)
            index++;
        if (index == texts.count) {
            PUSH(t->call->arena, &texts, text);
            PUSH(instance->arena, &instance->tuned, (TunedKernel){.kernel = kernel});
        }
        PUSH(instance->arena, &instance->tuned.items[first + index].shapes, shape_of(t, *entry));
    }
}

static const TilecArgument *known_argument(const Tuning *t, const char *name, TilecKind kind)
{
    for (int i = 0; i < t->known_count; i++) {
        if (strcmp(t->known[i].name, name) == 0 && (kind == TILEC_ABSENT || t->known[i].argument.kind == kind))
            return &t->known[i].argument;
    }
    return NULL;
}

/* As the launcher binds it, or -1. */
static int64_t known_extent(const Tuning *t, const Op *extent)
{
    FOR_OPS (op, extent->block) {
        int axis = axis_binding(op, result(extent, 0));
        const TilecArgument *given = axis >= 0 ? known_argument(t, attr_string(op, ATTR_NAME), TILEC_ABSENT) : NULL;
        int64_t value = given ? argument_extent(given, axis, axis_is_ragged(op, axis)) : NO_EXTENT;
        if (value != NO_EXTENT)
            return given->kind == TILEC_TENSOR && given->tensor.type == TILEC_E2M1X2 ? value * axis_packing(op, axis)
                                                                                     : value;
    }
    const TilecArgument *given = known_argument(t, attr_string(extent, ATTR_NAME), TILEC_INTEGER);
    return given ? given->integer : -1;
}

static double distance_to(const Tuning *t, const TuningEntry *entry)
{
    double distance = 1;
    FOR_OPS (op, t->untuned->body) {
        int64_t wanted = op->kind == OP_EXTENT ? known_extent(t, op) : -1;
        if (wanted >= 0)
            distance *= extent_distance(wanted, *extent_value_of(entry->shape, attr_string(op, ATTR_NAME)));
    }
    return distance;
}

/* The arguments that are known, and 1 for a scalar that is not. */
static TilecArgument *guess_arguments(const Tuning *t, const TilecParameter *parameters, int count)
{
    TilecArgument *arguments = NEW_ARRAY(t->call->arena, TilecArgument, count);
    for (int i = 0; i < count; i++) {
        const TilecArgument *given = known_argument(t, parameters[i].name, TILEC_ABSENT);
        if (given)
            arguments[i] = *given;
        else if (parameters[i].role == TILEC_SCALAR)
            arguments[i] = (TilecArgument){.kind = TILEC_INTEGER, .integer = 1};
        if (arguments[i].kind == TILEC_TENSOR)
            arguments[i].tensor.type = parameters[i].type;
    }
    return arguments;
}

/* Whether the kernel's shapes and assertions let it stand in for the untuned one. */
static bool accepts_call(const Tuning *t, Kernel *kernel)
{
    Diagnostics ignored = {.arena = t->call->arena};
    TilecModule *interface = interface_of(t->call->arena, &ignored, &kernel, 1);
    const TilecKernel *untuned = tilec_module_kernel(t->instance->interface, 0);
    int count;
    const TilecParameter *parameters = tilec_kernel_parameters(untuned, &count);
    TilecArgument *arguments = guess_arguments(t, parameters, count);
    bool accepts = interface && (!tilec_infer(untuned, arguments, count, 1, NULL) ||
                                 tilec_infer(tilec_module_kernel(interface, 0), arguments, count, 1, NULL));
    tilec_module_free(interface);
    return accepts;
}

static Kernel *tune_for_call(const Tuning *t, Entries entries)
{
    while (entries.count) {
        int nearest = 0;
        for (int i = 1; i < entries.count; i++) {
            if (distance_to(t, entries.items[i]) < distance_to(t, entries.items[nearest]))
                nearest = i;
        }
        Kernel *kernel = lower_entry(t, entries.items[nearest]);
        if (kernel && accepts_call(t, kernel))
            return kernel;
        entries.count--;
        for (int i = nearest; i < entries.count; i++)
            entries.items[i] = entries.items[i + 1];
    }
    return NULL;
}

static Entries entries_for(const Tuning *t, const TuningFile *file)
{
    Entries entries = {0};
    int named = 0, applicable = 0;
    FOR_EACH (entry, &file->entries) {
        if (strcmp(entry->kernel, t->untuned->name) != 0)
            continue;
        named++;
        if (!entry_applies(t, entry))
            continue;
        applicable++;
        if (why_stale(t, entry))
            skip_entry(t, entry, why_stale(t, entry));
        else
            PUSH(t->call->arena, &entries, entry);
    }
    if (named && !applicable)
        report_warning(&t->call->diagnostics, NOWHERE, "'%s' tunes '%s', but not for %s with these knobs",
                       file->source->path, t->untuned->name, t->call->options.passes.target->name);
    return entries;
}

bool tuning_apply(Call *call, TilecInstance *instance, const TilecProgram *program, const TilecKnown *known, int count)
{
    TuningFile file;
    if (!tuning_read(instance->arena, &call->diagnostics, call->options.tuning, &file))
        return false;
    Module *module = &instance->module;
    Tuning t = {call, instance, program, .known = known, .known_count = count};
    t.lower = lower_options(instance->arena, &call->options, known, count);
    t.lower.picks = instance->picks.items;
    t.lower.pick_count = instance->picks.count;
    int messages = call->diagnostics.list.count;
    FOR_EACH (kernel, &module->kernels) {
        if (t.untuned && strcmp(t.untuned->name, (*kernel)->name) == 0)
            continue;
        t.untuned = *kernel;
        t.lower.kernel = (*kernel)->name;
        t.knobs = frontend_describe_knobs(call->arena, program->parsed, &t.lower);
        Entries entries = entries_for(&t, &file);
        if (entries.count && has_invariant_grid(*kernel)) {
            report_warning(&call->diagnostics, (*kernel)->span,
                           "'%s' is invariant, so it takes no knobs or options by shape; give them with -D and --with",
                           (*kernel)->name);
            continue;
        }
        Kernel *tuned = known && module->kernels.count == 1 ? tune_for_call(&t, entries) : NULL;
        if (tuned) {
            instance->untuned = *kernel;
            *kernel = tuned;
        } else if (!known) {
            tune_ahead_of_time(&t, entries);
        }
    }
    if (!known && !instance->tuned.count && call->diagnostics.list.count == messages)
        report_warning(&call->diagnostics, NOWHERE, "'%s' tunes no kernel that is being compiled", file.source->path);
    return true;
}
