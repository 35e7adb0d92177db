/* Takes a grid through its plans. The first that works is the one to beat, and rivals are tried only if it spills or
 * leaves the Tensor Cores and memory idle for long. A plan that spills never beats one that does not. */
#include "passes/estimate/estimate.h"

/* The estimate is rough and does not know how many points there are, so a rival must win clearly. */
static const double clear_win = 1.12;

enum {
    MOST_IDS = 20000, /* of a kernel that is worth compiling several times */
    HEAVY_SPILL = 32, /* registers */
    MOST_HALVINGS = 3,
};

static void restart(Attempt *attempt, Attempt fresh)
{
    fresh.without_family = attempt->without_family;
    *attempt = fresh;
}

void stop_halving(Attempt *attempt)
{
    restart(attempt, (Attempt){.halving = {.times = attempt->halving.workable, .is_over = true}});
}

/* False if there is nothing more to try. */
static bool try_smaller_points(Attempt *attempt)
{
    Halving halving = attempt->halving;
    if (!halving.is_allowed || halving.is_over || (attempt->scored && halving.times == MOST_HALVINGS))
        return false;
    halving.workable = attempt->scored ? halving.times : halving.workable;
    halving.times++;
    restart(attempt, (Attempt){.halving = halving});
    if (halving.times > MOST_HALVINGS)
        stop_halving(attempt);
    return true;
}

static bool halves_to_spill_less(Attempt *attempt)
{
    return attempt->estimate.excess > HEAVY_SPILL && try_smaller_points(attempt);
}

/* False if the best is the plan that has just been made. */
static bool settle(Attempt *attempt)
{
    bool changes = attempt->plan != attempt->best;
    attempt->plan = attempt->best;
    attempt->settled = true;
    return changes;
}

/* Starts the search again with half as many points in a block, if it has several. */
static bool pack_fewer(Attempt *attempt)
{
    if (attempt->packed < 2)
        return false;
    restart(attempt, (Attempt){.repackings = attempt->repackings + 1});
    return true;
}

static bool try_without_family(Attempt *attempt)
{
    if (!attempt->uses_family)
        return false;
    *attempt = (Attempt){.without_family = attempt->reason};
    return true;
}

bool decline_plan(Attempt *attempt, const Diagnostics *why)
{
    if (attempt->scored)
        return !attempt->settled && (++attempt->plan < attempt->plan_count || settle(attempt));
    FOR_EACH (each, &why->list) {
        if (each->severity == SEVERITY_ERROR && !attempt->reason)
            attempt->reason = each->message;
    }
    return pack_fewer(attempt) || ++attempt->plan < attempt->next_rival || try_smaller_points(attempt) ||
           try_without_family(attempt);
}

static bool spills(Estimate estimate)
{
    return estimate.excess > REGISTER_DOUBT;
}

/* The doubt counts against the rival, unless both are in much the same doubt. The estimate has never been held to a GPU
 * with tcgen05, so time alone does not cost a plan its issuer. */
static bool beats(Estimate rival, Estimate best)
{
    if (spills(best)) {
        bool may_spill = rival.worst_excess > 2 * REGISTER_DOUBT;
        return rival.excess + 2 * REGISTER_DOUBT < best.excess && (!spills(rival) || 2 * rival.excess < best.excess) &&
               (!may_spill || rival.cycles < best.cycles * clear_win);
    }
    int allowed = best.worst_excess > 0 ? best.worst_excess + REGISTER_DOUBT / 2 : 0;
    return rival.has_issuer >= best.has_issuer && rival.worst_excess <= allowed &&
           rival.cycles * clear_win < best.cycles;
}

bool rank_plan(PassContext *cx, Attempt *attempt, const Op *launch)
{
    if (attempt->settled)
        return halves_to_spill_less(attempt);
    Estimate estimate = estimate_launch(cx->scratch, cx->target, launch);
    if (spills(estimate) && pack_fewer(attempt))
        return true;
    if (!attempt->scored || beats(estimate, attempt->estimate)) {
        if (attempt->scored && spills(attempt->estimate))
            attempt->lost = "it would spill registers";
        attempt->best = attempt->plan;
        attempt->estimate = estimate;
        attempt->scored = true;
    }

    Estimate best = attempt->estimate;
    bool may_gain = spills(best) || (op_contains(launch, MULTIPLIES) && best.cycles > clear_win * best.floor);
    if (may_gain && attempt->next_rival < attempt->plan_count && cx->kernel->ids <= MOST_IDS) {
        attempt->plan = attempt->next_rival;
        return true;
    }
    return halves_to_spill_less(attempt) || settle(attempt) || attempt->lost; /* the launch has yet to say why */
}
