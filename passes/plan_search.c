/* Takes a grid through its plans. The first that works is the one to beat, and rivals are tried only if it spills or
 * leaves the Tensor Cores and memory idle for long. A plan that spills never beats one that does not. */
#include "passes/estimate/estimate.h"

/* The estimate is rough and does not know how many points there are, so a rival must win clearly. */
static const double clear_win = 1.12;

enum { MOST_IDS = 20000 /* of a kernel that is worth compiling several times */ };

/* False if the best is the plan that has just been made. */
static bool settle(Attempt *attempt)
{
    bool changes = attempt->plan != attempt->best;
    attempt->plan = attempt->best;
    attempt->settled = true;
    return changes;
}

bool decline_plan(Attempt *attempt, const Diagnostics *why)
{
    if (attempt->scored)
        return !attempt->settled && (++attempt->plan < attempt->plan_count || settle(attempt));
    FOR_EACH (each, &why->list) {
        if (each->severity == SEVERITY_ERROR && !attempt->reason)
            attempt->reason = each->message;
    }
    return ++attempt->plan < attempt->next_rival;
}

static bool beats(Estimate rival, Estimate best)
{
    if (rival.spilled || best.spilled)
        return rival.spilled < best.spilled / 2 + (rival.spilled == 0);
    return rival.cycles * clear_win < best.cycles;
}

bool rank_plan(PassContext *cx, Attempt *attempt, const Op *launch)
{
    if (attempt->settled)
        return false;
    Estimate estimate = estimate_launch(cx->scratch, cx->target, launch);
    if (attempt->scored && beats(estimate, attempt->estimate) && !attempt->lost)
        attempt->lost = attempt->estimate.spilled ? "it would spill registers" : "the estimate finds it slower";
    if (!attempt->scored || beats(estimate, attempt->estimate)) {
        attempt->best = attempt->plan;
        attempt->estimate = estimate;
        attempt->scored = true;
    }

    Estimate best = attempt->estimate;
    bool may_gain = best.spilled || (op_contains(launch, MULTIPLIES) && best.cycles > clear_win * best.floor);
    if (may_gain && attempt->next_rival < attempt->plan_count && cx->kernel->ids <= MOST_IDS) {
        attempt->plan = attempt->next_rival;
        return true;
    }
    return settle(attempt) || attempt->lost; /* the launch has yet to say why */
}
