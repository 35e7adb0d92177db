/* Compiles candidates, a process each. What cannot fit ends in the passes, before LLVM. Many options change nothing in
 * the code, so only the first candidate with each text of PTX goes on to ptxas, which is the slow part. */
#include "src/support/ptxas.h"
#include "src/tune/tuner.h"

#include <stdio.h>
#include <string.h>

Candidate *candidate_with(Tuner *tuner, const int *choices)
{
    SearchSpace *space = tuner->space;
    size_t bytes = (size_t)space->settings.count * sizeof *choices;
    FOR_EACH (each, &space->candidates) {
        if (memcmp((*each)->choices, choices, bytes) == 0)
            return *each;
    }
    Candidate *candidate = NEW(tuner->arena, Candidate);
    *candidate = (Candidate){tuner->candidate_count++, .choices = arena_copy(tuner->arena, choices, bytes)};
    PUSH(tuner->arena, &space->candidates, candidate);
    return candidate;
}

const char *candidate_value(const SearchSpace *space, const Candidate *candidate, int setting)
{
    int choice = candidate->choices[setting];
    return choice ? space->settings.items[setting].others[choice - 1] : space->settings.items[setting].value;
}

const char *candidate_name(const Tuner *tuner, const Candidate *candidate)
{
    const SearchSpace *space = tuner->space;
    Text name = {.arena = tuner->arena};
    for (int i = 0; i < space->settings.count; i++) {
        const TilecSetting *setting = &space->settings.items[i];
        if (!candidate_value(space, candidate, i))
            continue;
        text_put(&name, name.length ? " " : "");
        if (setting->grid && space->settings.items[space->settings.count - 1].grid > 1)
            text_format(&name, "%d:", setting->grid);
        text_format(&name, "%s=%s", setting->name, candidate_value(space, candidate, i));
    }
    return name.length ? text_string(&name) : "the source's own settings";
}

typedef struct Batch {
    Tuner *tuner;
    Candidates candidates;
    int finished;
} Batch;

static const char *const *flags_of(const Tuner *tuner, const Candidate *candidate)
{
    Strings flags = {0};
    for (int i = 0; i < tuner->space->settings.count; i++) {
        const TilecSetting *setting = &tuner->space->settings.items[i];
        const char *value = candidate_value(tuner->space, candidate, i);
        if (setting->grid && value)
            PUSH(tuner->arena, &flags,
                 arena_format(tuner->arena, "--with=%d:%s=%s", setting->grid, setting->name, value));
        else if (value)
            PUSH(tuner->arena, &flags, arena_format(tuner->arena, "-D%s=%s", setting->name, value));
    }
    PUSH(tuner->arena, &flags, arena_format(tuner->arena, "--sm-count=%d", tuner->gpu.sm_count));
    PUSH(tuner->arena, &flags, "--no-fallback");
    PUSH(tuner->arena, &flags, NULL);
    return library_flags(tuner->command, flags.items);
}

typedef struct Estimated {
    int alternative;
    double microseconds;
} Estimated;

static TilecInstance *instance_of(const Tuner *tuner, TilecReport *report, const char *const *flags)
{
    return tilec_instantiate(report, tuner->command->program, flags, tuner->run->known, tuner->run->given.count);
}

static Bytes estimate_one(void *context, int index)
{
    const Batch *batch = context;
    const Tuner *tuner = batch->tuner;
    const Run *run = tuner->run;
    const char *const *flags = flags_of(tuner, batch->candidates.items[index]);
    TilecReport *report = tilec_report_create();
    TilecInstance *instance = instance_of(tuner, report, flags);
    Estimated *made = NEW(tuner->arena, Estimated);
    if (instance)
        *made = (Estimated){tilec_alternative(instance, run->arguments, run->count, tuner->gpu.sm_count),
                            tilec_estimate(report, instance, flags, run->arguments, run->count)};
    return (Bytes){(const char *)made, sizeof *made};
}

/* The worker knows code by its candidate's number. */
static void forget_code(Tuner *tuner, Candidate *candidate)
{
    *candidate = (Candidate){tuner->candidate_count++, candidate->choices, candidate->alternative,
                             .estimate = candidate->estimate};
    FOR_EACH (each, &tuner->space->candidates) {
        if ((*each)->duplicate_of == candidate)
            forget_code(tuner, *each);
    }
}

static void take_estimate(void *context, int index, Bytes made)
{
    Batch *batch = context;
    Candidate *candidate = batch->candidates.items[index];
    Estimated estimated = {0};
    if (made.length == sizeof estimated)
        memcpy(&estimated, made.data, sizeof estimated);
    if (candidate->compiled && candidate->alternative != estimated.alternative)
        forget_code(batch->tuner, candidate);
    candidate->alternative = estimated.alternative;
    candidate->estimate = estimated.microseconds;
}

void candidates_estimate(Tuner *tuner, Candidates candidates)
{
    Batch batch = {tuner, .candidates = candidates};
    jobs_run(tuner->arena, &(Jobs){candidates.count, tuner->jobs, estimate_one, take_estimate, &batch});
}

/* Makes the messages, a zero byte, and any PTX. */
static Bytes compile_one(void *context, int index)
{
    const Batch *batch = context;
    const Tuner *tuner = batch->tuner;
    const Run *run = tuner->run;
    const char *const *flags = flags_of(tuner, batch->candidates.items[index]);
    TilecReport *report = tilec_report_create();
    TilecInstance *instance = instance_of(tuner, report, flags);
    const char *ptx = instance ? tilec_compile(report, instance, flags, run->arguments, run->count) : NULL;

    Text made = {.arena = tuner->arena};
    text_append(&made, tilec_report_messages(report), strlen(tilec_report_messages(report)) + 1);
    text_put(&made, ptx ? ptx : "");
    return (Bytes){made.data, made.length};
}

static void take_ptx(void *context, int index, Bytes made)
{
    Batch *batch = context;
    Candidate *candidate = batch->candidates.items[index];
    candidate->messages = made.data ? made.data : "internal error: the compiler crashed, or took too long\n";
    size_t skipped = strlen(candidate->messages) + 1;
    if (made.data)
        candidate->ptx = (Bytes){candidate->messages + skipped, made.length - skipped};
    show_progress(batch->tuner, true, "compiled %d of %d", ++batch->finished, batch->candidates.count);
}

/* Makes nothing when there is no ptxas, or it fails: the driver then has a try. */
static Bytes assemble_one(void *context, int index)
{
    const Batch *batch = context;
    Arena *arena = batch->tuner->arena;
    Text cubin = {.arena = arena};
    ptxas_cubin(&(Diagnostics){.arena = arena}, batch->candidates.items[index]->ptx.data, &cubin);
    return (Bytes){cubin.data, cubin.length};
}

static void take_cubin(void *context, int index, Bytes made)
{
    Batch *batch = context;
    batch->candidates.items[index]->cubin = made;
    show_progress(batch->tuner, true, "assembled %d of %d", ++batch->finished, batch->candidates.count);
}

static int count_of(const char *text, const char *words)
{
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

/* The rest of the first line that has these words. */
static const char *line_after(Arena *arena, const char *text, const char *words)
{
    const char *rest = strstr(text, words) ? strstr(text, words) + strlen(words) : text;
    return arena_string(arena, rest, strcspn(rest, "\n"));
}

/* An option that is not honoured would only put a warning in the tuning file's way. */
static void vet_candidate(Tuner *tuner, Candidate *candidate)
{
    if (!candidate->ptx.length)
        candidate->rejection = line_after(tuner->arena, candidate->messages, "error: ");
    else if (count_of(candidate->messages, "warning: ") > count_of(untuned_of(tuner)->messages, "warning: "))
        candidate->rejection = line_after(tuner->arena, candidate->messages, "warning: ");
    FOR_EACH (each, &tuner->space->candidates) {
        if (!candidate->rejection && !candidate->duplicate_of && (*each)->compiled && !(*each)->rejection &&
            !(*each)->duplicate_of && strcmp((*each)->ptx.data, candidate->ptx.data) == 0)
            candidate->duplicate_of = *each;
    }
    candidate->compiled = true;
    if (candidate->rejection && strstr(candidate->messages, "internal error: "))
        show_progress(tuner, false, "warning: %s is dropped, for a bug in tilec: %s", candidate_name(tuner, candidate),
                      candidate->rejection);
    else if (candidate->rejection && tuner->command->options.verbose)
        show_progress(tuner, false, "%s is dropped: %s", candidate_name(tuner, candidate), candidate->rejection);
}

void candidates_compile(Tuner *tuner, Candidates candidates)
{
    Batch fresh = {.tuner = tuner}, distinct = {.tuner = tuner};
    FOR_EACH (each, &candidates) {
        if (!(*each)->compiled && !is_among(fresh.candidates, *each))
            PUSH(tuner->arena, &fresh.candidates, *each);
    }
    candidates_estimate(tuner, fresh.candidates);
    jobs_run(tuner->arena, &(Jobs){fresh.candidates.count, tuner->jobs, compile_one, take_ptx, &fresh});
    FOR_EACH (each, &fresh.candidates) {
        vet_candidate(tuner, *each);
        if (tuner->assembles && !(*each)->rejection && !(*each)->duplicate_of)
            PUSH(tuner->arena, &distinct.candidates, *each);
    }
    jobs_run(tuner->arena, &(Jobs){distinct.candidates.count, tuner->jobs, assemble_one, take_cubin, &distinct});
}
