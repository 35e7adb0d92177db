/* Successive halving. A GPU at its power limit drifts by a tenth within a third of a second, so times from different
 * moments say little. Each round therefore runs every contender once, in a new order, and a contender counts by its
 * ratio to the incumbent over the rounds that both ran. After each heat of a few rounds the slower half goes. */
#include "src/tensors/host_tensor.h"
#include "src/tune/tuner.h"

#include <math.h>
#include <stdlib.h>

enum { LEADERS = 3, HEAT_ROUNDS = 3, LEAST_FINAL_ROUNDS = 5, MOST_FINAL_ROUNDS = 200 };

/* A trial is one call from the host, so it only tells who is far behind. */
static const double hopeless_ratio = 1.6, launch_microseconds = 10;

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
        for (int i = 0; i < tuner->family->settings.count; i++)
            each->score *= each->candidate->picks[i] && tuner->family->settings.items[i].grid ? 1 + option_penalty : 1;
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

/* Counts the rounds after the first `warming`. `spoilt` says that a contender failed, and nothing was counted. */
static bool run_heat(Tuner *tuner, Contenders *contenders, int warming, int rounds, bool *spoilt)
{
    int count = contenders->count, *places = draw_order(tuner, count, warming + rounds);
    Candidates order = {0};
    for (int i = 0; i < count * (warming + rounds); i++)
        PUSH(tuner->arena, &order, contenders->items[places[i]].candidate);
    show_progress(tuner, true, "racing %d", count);
    const double *times;
    if (!worker_race(tuner, order, &times))
        return false;
    *spoilt = !times;
    for (int i = count * warming; times && i < order.count; i++)
        PUSH(tuner->arena, &contenders->items[places[i]].times, times[i]);
    return true;
}

static Contenders admit(Tuner *tuner, const Candidate *incumbent, bool final, Candidates field)
{
    double best = INFINITY;
    FOR_EACH (each, &field)
        best = (*each)->dropped ? best : fmin(best, (*each)->trial_microseconds);
    Contenders contenders = {0};
    FOR_EACH (each, &field) {
        Candidate *candidate = *each;
        candidate->microseconds = candidate->trial_microseconds;
        candidate->ratio = INFINITY;
        bool hopeless = candidate->trial_microseconds > hopeless_ratio * best + launch_microseconds;
        if (!candidate->dropped && (candidate == incumbent || final || !hopeless))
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

static void list_times(const Tuner *tuner, Candidates field)
{
    FOR_EACH (each, &field) {
        if (!(*each)->dropped)
            show_progress(tuner, false, "%10.2f us  %s%s", (*each)->microseconds, candidate_name(tuner, *each),
                          isfinite((*each)->ratio) ? "" : " (one call)");
    }
}

bool race(Tuner *tuner, Candidate *incumbent, bool final, Candidates *field)
{
    if (!worker_try(tuner, *field))
        return false;
    if (incumbent->dropped) {
        incumbent = untuned_of(tuner);
        if (!is_among(*field, incumbent))
            PUSH(tuner->arena, field, incumbent);
        return race(tuner, incumbent, final, field);
    }
    Contenders contenders = admit(tuner, incumbent, final, *field);
    for (bool last = false; !last;) {
        last = final || contenders.count <= LEADERS + 1;
        int rounds = final ? final_rounds(contenders) : HEAT_ROUNDS;
        bool spoilt;
        if (!run_heat(tuner, &contenders, final && rounds > LEAST_FINAL_ROUNDS ? rounds : 0, rounds, &spoilt))
            return false;
        if (spoilt)
            return race(tuner, incumbent, final, field);
        rank(tuner, incumbent, &contenders);
        halve(incumbent, &contenders);
    }
    if (tuner->command->options.verbose)
        list_times(tuner, *field);
    *field = (Candidates){0};
    FOR_EACH (each, &contenders)
        PUSH(tuner->arena, field, each->candidate);
    return true;
}
