/* A staged search. Knobs matter most and depend on each other, so the combinations that the estimate ranks best are
 * timed first, with the compiler's own schedule. Then come steps of one setting at a time from the leaders, until a
 * step gains nothing. Settings of different grids hardly affect each other, so all the steps that gained are also tried
 * together. */
#include "ir/support/integers.h"
#include "src/tensors/host_tensor.h"
#include "src/tune/tuner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COMBINATIONS = 512, MOST_UNRANKED = 128, MOST_RANKED = 32 };
enum { STEPS_FOR_ONE_GRID = 2, STEPS_FOR_SEVERAL = 4 };

/* A runner-up this near to the leader may pass it with another schedule. */
static const double runner_up_ratio = 1.1;

static const double least_gain = 0.995;

static int *copy_choices(Tuner *tuner, const Candidate *candidate)
{
    return arena_copy(tuner->arena, candidate->choices, (size_t)tuner->space->settings.count * sizeof(int));
}

static Candidate *step_from(Tuner *tuner, const Candidate *from, int setting, int choice)
{
    int *choices = copy_choices(tuner, from);
    choices[setting] = choice;
    return candidate_with(tuner, choices);
}

static void add_steps(Tuner *tuner, const Candidate *from, Candidates *pool)
{
    for (int i = 0; i < tuner->space->settings.count; i++) {
        for (int choice = 0; choice <= tuner->space->settings.items[i].other_count; choice++)
            PUSH(tuner->arena, pool, step_from(tuner, from, i, choice));
    }
}

/* All of them, or a sample that is the same at each shape. */
static void add_combinations(Tuner *tuner, Candidates *pool)
{
    const SearchSpace *space = tuner->space;
    uint64_t count = 1, random = 0;
    FOR_EACH (setting, &space->settings)
        count *= setting->grid || count > MOST_COMBINATIONS ? 1 : (uint64_t)setting->other_count + 1;
    int *choices = copy_choices(tuner, untuned_of(tuner));
    for (uint64_t number = 0; number < count && number < MOST_COMBINATIONS; number++) {
        uint64_t digits = number;
        for (int i = 0; i < space->settings.count && !space->settings.items[i].grid; i++) {
            uint64_t values = (uint64_t)space->settings.items[i].other_count + 1;
            choices[i] = (int)((count > MOST_COMBINATIONS ? next_random(&random) : digits) % values);
            digits /= values;
        }
        PUSH(tuner->arena, pool, candidate_with(tuner, choices));
    }
}

static int compare_estimates(const void *a, const void *b)
{
    const Candidate *x = *(Candidate *const *)a, *y = *(Candidate *const *)b;
    int order = (x->estimate == 0) - (y->estimate == 0);
    order = order ? order : compare_doubles(&x->estimate, &y->estimate);
    return order ? order : x->number - y->number;
}

/* The combinations with the best estimates. If the shapes do not tell the time, it is those that were listed first. */
static Candidates promising_combinations(Tuner *tuner)
{
    Candidates pool = {0};
    add_combinations(tuner, &pool);
    candidates_estimate(tuner, tuner->space->candidates);
    bool is_ranked = untuned_of(tuner)->estimate > 0;
    if (is_ranked) {
        qsort(pool.items, (size_t)pool.count, sizeof(Candidate *), compare_estimates);
        show_progress(tuner, false, "estimate: %.2f us with %s, the best of %d", pool.items[0]->estimate,
                      candidate_name(tuner, pool.items[0]), pool.count);
    }
    pool.count = least(pool.count, is_ranked ? MOST_RANKED : MOST_UNRANKED);
    return pool;
}

static Candidate *representative(Candidate *candidate)
{
    return candidate->duplicate_of ? candidate->duplicate_of : candidate;
}

/* After a benchmark of the steps from `from`: each setting at its best. */
static Candidate *best_steps_together(Tuner *tuner, const Candidate *from)
{
    int *choices = copy_choices(tuner, from);
    for (int i = 0; i < tuner->space->settings.count; i++) {
        double best = least_gain * from->ratio;
        for (int choice = 0; choice <= tuner->space->settings.items[i].other_count; choice++) {
            const Candidate *step = representative(step_from(tuner, from, i, choice));
            if (!step->rejection && !step->dropped && step->ratio < best) {
                best = step->ratio;
                choices[i] = choice;
            }
        }
    }
    return candidate_with(tuner, choices);
}

static bool check_untuned(Tuner *tuner)
{
    const Candidate *untuned = untuned_of(tuner);
    if (!untuned->rejection)
        return true;
    show_progress(tuner, true, "%s", "");
    fputs(untuned->messages, stderr);
    return command_fail(tuner->command, strstr(untuned->messages, "internal error: ") ? TILEC_BUG : TILEC_BAD_INPUT,
                        "the kernel must compile as it is, for the candidates to be compared with it");
}

/* Compiles and benchmarks the pool with the incumbent, and leaves the leaders in it. */
static bool run_stage(Tuner *tuner, const char *stage, Candidate *incumbent, bool final, Candidates *pool)
{
    double start = wall_clock();
    Candidates all = {0}, distinct = {0};
    PUSH(tuner->arena, &all, incumbent);
    FOR_EACH (each, pool)
        PUSH(tuner->arena, &all, *each);
    candidates_compile(tuner, all);
    double compiled = wall_clock();
    FOR_EACH (each, &all) {
        Candidate *candidate = representative(*each);
        if (!candidate->rejection && !candidate->dropped && !is_among(distinct, candidate))
            PUSH(tuner->arena, &distinct, candidate);
    }
    *pool = distinct;
    if (!check_untuned(tuner) || !successive_halving(tuner, incumbent, final, pool))
        return false;
    show_progress(tuner, false, "%s: %.2f us with %s, the best of %d (%.1f s compiling, %.1f s on the GPU)", stage,
                  pool->items[0]->microseconds, candidate_name(tuner, pool->items[0]), distinct.count, compiled - start,
                  wall_clock() - compiled);
    return true;
}

Candidate *search(Tuner *tuner)
{
    SearchSpace *space = tuner->space;
    FOR_EACH (each, &space->candidates) {
        (*each)->tried_on = 0;
        (*each)->dropped = false;
    }
    Candidates leaders = promising_combinations(tuner);
    FOR_EACH (winner, &space->winners)
        PUSH(tuner->arena, &leaders, *winner);
    if (!run_stage(tuner, "knobs", untuned_of(tuner), false, &leaders))
        return NULL;

    bool several = space->settings.count && space->settings.items[space->settings.count - 1].grid > 1;
    Candidate *best = NULL, *together = leaders.items[0];
    for (int step = 0; step < (several ? STEPS_FOR_SEVERAL : STEPS_FOR_ONE_GRID) && leaders.items[0] != best; step++) {
        best = leaders.items[0];
        Candidates pool = {0};
        add_steps(tuner, best, &pool);
        if (step == 0 && leaders.count > 1 && leaders.items[1]->ratio < runner_up_ratio * best->ratio)
            add_steps(tuner, leaders.items[1], &pool);
        PUSH(tuner->arena, &pool, together);
        if (!run_stage(tuner, "options", best, false, &pool))
            return NULL;
        leaders = pool;
        together = best_steps_together(tuner, best);
    }

    PUSH(tuner->arena, &leaders, together);
    if (!run_stage(tuner, "final", untuned_of(tuner), true, &leaders))
        return NULL;
    PUSH(tuner->arena, &space->winners, leaders.items[0]);
    return leaders.items[0];
}
