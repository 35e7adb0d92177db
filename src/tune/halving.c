/* Successive halving. A GPU at its power limit drifts by a tenth within a third of a second, so times from different
 * moments say little. Each round therefore runs every contender once, in a new order, and a contender counts by its
 * ratio to the incumbent over the rounds that both ran. After every few rounds the slower half goes. */
#include "src/tensors/host_tensor.h"
#include "src/tune/tuner.h"

#include <math.h>
#include <stdlib.h>

enum { LEADERS = 3, ROUNDS_PER_HALVING = 3, LEAST_FINAL_ROUNDS = 5, MOST_FINAL_ROUNDS = 200 };

/* A trial is one call from the host, so it only tells who is far behind. */
static const double pruning_ratio = 1.6, launch_microseconds = 10;

/* Against each option that is set, so that noise does not fill the file with options that do nothing. */
static const double option_penalty = 0.003;

static const double replay_seconds = 5e-4, final_seconds = 0.15;

typedef struct Contender {
    Candidate *candidate;
    VEC(double) times;
    double score;
} Contender;

typedef VEC(Contender) Contenders;

static int compare_scores(const void *a, const void *b)
{
    const Contender *x = a, *y = b;
    int order = compare_doubles(&x->score, &y->score);
    return order ? order : x->candidate->number - y->candidate->number;
}

static void rank(Tuner *tuner, const Candidate *incumbent, Contenders *contenders)
{
    FOR_EACH (each, contenders)
        each->candidate->microseconds = sort_for_median(each->times.items, each->times.count);
    FOR_EACH (each, contenders) {
        each->score = each->candidate->ratio = each->candidate->microseconds / incumbent->microseconds;
        for (int i = 0; i < tuner->space->settings.count; i++)
            each->score *= each->candidate->choices[i] && tuner->space->settings.items[i].grid ? 1 + option_penalty : 1;
    }
    if (contenders->count > 1)
        qsort(contenders->items, (size_t)contenders->count, sizeof *contenders->items, compare_scores);
}

/* Each round is a new shuffle of the contenders' places. */
static int *draw_order(Tuner *tuner, int count, int rounds)
{
    int *order = NEW_ARRAY(tuner->arena, int, count *rounds);
    for (int *round = order; round < order + (ptrdiff_t)count * rounds; round += count) {
        for (int i = 0; i < count; i++) {
            int other = (int)(next_random(&tuner->random) % (uint64_t)(i + 1));
            round[i] = round[other];
            round[other] = i;
        }
    }
    return order;
}

/* Counts the rounds after the first `warm_up`. `failed` says that a contender failed, and nothing was counted. */
static bool run_rounds(Tuner *tuner, Contenders *contenders, int warm_up, int rounds, bool *failed)
{
    int count = contenders->count, *places = draw_order(tuner, count, warm_up + rounds);
    Candidates order = {0};
    for (int i = 0; i < count * (warm_up + rounds); i++)
        PUSH(tuner->arena, &order, contenders->items[places[i]].candidate);
    show_progress(tuner, true, "timing %d", count);
    const double *times;
    if (!worker_benchmark(tuner, order, &times))
        return false;
    *failed = !times;
    for (int i = count * warm_up; times && i < order.count; i++)
        PUSH(tuner->arena, &contenders->items[places[i]].times, times[i]);
    return true;
}

static Contenders choose_contenders(Tuner *tuner, const Candidate *incumbent, bool final, Candidates pool)
{
    double best = INFINITY;
    FOR_EACH (each, &pool)
        best = (*each)->dropped ? best : fmin(best, (*each)->trial_microseconds);
    Contenders contenders = {0};
    FOR_EACH (each, &pool) {
        Candidate *candidate = *each;
        candidate->microseconds = candidate->trial_microseconds;
        candidate->ratio = INFINITY;
        bool pruned = candidate->trial_microseconds > pruning_ratio * best + launch_microseconds;
        if (!candidate->dropped && (candidate == incumbent || final || !pruned))
            PUSH(tuner->arena, &contenders, (Contender){.candidate = candidate});
    }
    return contenders;
}

static void halve(const Candidate *incumbent, Contenders *contenders)
{
    int half = contenders->count / 2 > LEADERS ? contenders->count / 2 : LEADERS, kept = 0;
    for (int i = 0; i < contenders->count; i++) {
        if (i < half || contenders->items[i].candidate == incumbent)
            contenders->items[kept++] = contenders->items[i];
    }
    contenders->count = kept;
}

static int final_rounds(Contenders contenders)
{
    double seconds = 0;
    FOR_EACH (each, &contenders)
        seconds += fmax(replay_seconds, each->candidate->trial_microseconds * 1e-6);
    return (int)fmin(fmax(final_seconds / seconds, LEAST_FINAL_ROUNDS), MOST_FINAL_ROUNDS);
}

static void list_times(const Tuner *tuner, Candidates pool)
{
    FOR_EACH (each, &pool) {
        if (!(*each)->dropped)
            show_progress(tuner, false, "%10.2f us  %s%s", (*each)->microseconds, candidate_name(tuner, *each),
                          isfinite((*each)->ratio) ? "" : " (one call)");
    }
}

bool successive_halving(Tuner *tuner, Candidate *incumbent, bool final, Candidates *pool)
{
    if (!worker_try(tuner, *pool))
        return false;
    if (incumbent->dropped) {
        incumbent = untuned_of(tuner);
        if (!is_among(*pool, incumbent))
            PUSH(tuner->arena, pool, incumbent);
        return successive_halving(tuner, incumbent, final, pool);
    }
    Contenders contenders = choose_contenders(tuner, incumbent, final, *pool);
    for (bool last = false; !last;) {
        last = final || contenders.count <= LEADERS + 1;
        int rounds = final ? final_rounds(contenders) : ROUNDS_PER_HALVING;
        bool failed;
        if (!run_rounds(tuner, &contenders, final && rounds > LEAST_FINAL_ROUNDS ? rounds : 0, rounds, &failed))
            return false;
        if (failed)
            return successive_halving(tuner, incumbent, final, pool);
        rank(tuner, incumbent, &contenders);
        halve(incumbent, &contenders);
    }
    if (tuner->command->options.verbose)
        list_times(tuner, *pool);
    *pool = (Candidates){0};
    FOR_EACH (each, &contenders)
        PUSH(tuner->arena, pool, each->candidate);
    return true;
}
