/* A staged search. Knobs matter most and depend on each other, so their combinations race first, with the compiler's
 * own schedule. Then come steps of one setting at a time from the leaders, until a step gains nothing. Settings of
 * different grids hardly affect each other, so all the steps that gained are also tried together. */
#include "src/tensors/host_tensor.h"
#include "src/tune/tuner.h"

#include <stdio.h>
#include <string.h>

enum { MOST_COMBINATIONS = 128, STEPS_FOR_ONE_GRID = 2, STEPS_FOR_SEVERAL = 4 };

/* A runner-up this near to the leader may pass it with another schedule. */
static const double within_reach = 1.1;

static const double least_gain = 0.995;

static int *copy_picks(Tuner *tuner, const Candidate *candidate)
{
    return arena_copy(tuner->arena, candidate->picks, (size_t)tuner->family->settings.count * sizeof(int));
}

static Candidate *step_from(Tuner *tuner, const Candidate *from, int setting, int pick)
{
    int *picks = copy_picks(tuner, from);
    picks[setting] = pick;
    return candidate_with(tuner, picks);
}

static void add_steps(Tuner *tuner, const Candidate *from, Candidates *field)
{
    for (int i = 0; i < tuner->family->settings.count; i++) {
        for (int pick = 0; pick <= tuner->family->settings.items[i].other_count; pick++)
            PUSH(tuner->arena, field, step_from(tuner, from, i, pick));
    }
}

/* All of them, or a sample that is the same at each shape. */
static void add_combinations(Tuner *tuner, Candidates *field)
{
    const Family *family = tuner->family;
    uint64_t count = 1, random = 0;
    FOR_EACH (setting, &family->settings)
        count *= setting->grid || count > MOST_COMBINATIONS ? 1 : (uint64_t)setting->other_count + 1;
    int *picks = copy_picks(tuner, untuned_of(tuner));
    for (uint64_t number = 0; number < count && number < MOST_COMBINATIONS; number++) {
        uint64_t digits = number;
        for (int i = 0; i < family->settings.count && !family->settings.items[i].grid; i++) {
            uint64_t choices = (uint64_t)family->settings.items[i].other_count + 1;
            picks[i] = (int)((count > MOST_COMBINATIONS ? next_random(&random) : digits) % choices);
            digits /= choices;
        }
        PUSH(tuner->arena, field, candidate_with(tuner, picks));
    }
}

static Candidate *stand_in(Candidate *candidate)
{
    return candidate->twin ? candidate->twin : candidate;
}

/* After a race of the steps from `from`: each setting at its best. */
static Candidate *best_steps_together(Tuner *tuner, const Candidate *from)
{
    int *picks = copy_picks(tuner, from);
    for (int i = 0; i < tuner->family->settings.count; i++) {
        double best = least_gain * from->ratio;
        for (int pick = 0; pick <= tuner->family->settings.items[i].other_count; pick++) {
            const Candidate *step = stand_in(step_from(tuner, from, i, pick));
            if (!step->unfit && !step->dropped && step->ratio < best) {
                best = step->ratio;
                picks[i] = pick;
            }
        }
    }
    return candidate_with(tuner, picks);
}

static bool check_untuned(Tuner *tuner)
{
    const Candidate *untuned = untuned_of(tuner);
    if (!untuned->unfit)
        return true;
    show_progress(tuner, true, "%s", "");
    fputs(untuned->messages, stderr);
    return command_fail(tuner->command, strstr(untuned->messages, "internal error: ") ? TILEC_BUG : TILEC_BAD_INPUT,
                        "the kernel must compile as it is, for the candidates to be compared with it");
}

/* Compiles and races the field with the incumbent, and leaves the leaders in it. */
static bool run_stage(Tuner *tuner, const char *stage, Candidate *incumbent, bool final, Candidates *field)
{
    double start = wall_clock();
    Candidates all = {0}, runners = {0};
    PUSH(tuner->arena, &all, incumbent);
    FOR_EACH (each, field)
        PUSH(tuner->arena, &all, *each);
    candidates_compile(tuner, all);
    double compiled = wall_clock();
    FOR_EACH (each, &all) {
        Candidate *runner = stand_in(*each);
        if (!runner->unfit && !runner->dropped && !is_among(runners, runner))
            PUSH(tuner->arena, &runners, runner);
    }
    *field = runners;
    if (!check_untuned(tuner) || !race(tuner, incumbent, final, field))
        return false;
    show_progress(tuner, false, "%s: %.2f us with %s, the best of %d (%.1f s compiling, %.1f s on the GPU)", stage,
                  field->items[0]->microseconds, candidate_name(tuner, field->items[0]), runners.count,
                  compiled - start, wall_clock() - compiled);
    return true;
}

Candidate *search(Tuner *tuner)
{
    Family *family = tuner->family;
    FOR_EACH (each, &family->candidates) {
        (*each)->tried_on = 0;
        (*each)->dropped = false;
    }
    Candidates leaders = {0};
    add_combinations(tuner, &leaders);
    FOR_EACH (winner, &family->winners)
        PUSH(tuner->arena, &leaders, *winner);
    if (!run_stage(tuner, "knobs", untuned_of(tuner), false, &leaders))
        return NULL;

    bool several = family->settings.count && family->settings.items[family->settings.count - 1].grid > 1;
    Candidate *best = NULL, *together = leaders.items[0];
    for (int step = 0; step < (several ? STEPS_FOR_SEVERAL : STEPS_FOR_ONE_GRID) && leaders.items[0] != best; step++) {
        best = leaders.items[0];
        Candidates field = {0};
        add_steps(tuner, best, &field);
        if (step == 0 && leaders.count > 1 && leaders.items[1]->ratio < within_reach * best->ratio)
            add_steps(tuner, leaders.items[1], &field);
        PUSH(tuner->arena, &field, together);
        if (!run_stage(tuner, "options", best, false, &field))
            return NULL;
        leaders = field;
        together = best_steps_together(tuner, best);
    }

    PUSH(tuner->arena, &leaders, together);
    if (!run_stage(tuner, "final", untuned_of(tuner), true, &leaders))
        return NULL;
    PUSH(tuner->arena, &family->winners, leaders.items[0]);
    return leaders.items[0];
}
