/* Takes a grid through its plans. The first that works is the one to beat, and rivals are tried only if it spills or
 * leaves the Tensor Cores and memory idle for long. A plan that spills never beats one that does not. */
#include "passes/estimate/estimate.h"

/* The estimate is rough and does not know how many points there are, so a rival must win clearly. */
static const double clear_win = 1.12;

enum {
    MOST_IDS = 20000, /* of a kernel that is worth compiling several times */
    HEAVY_SPILL = 32, /* registers */
};

/* Forgets the plans that were tried, and the retreats that are milder than this one. */
static void restart(Attempt *attempt, RetreatKind kind)
{
    Attempt fresh = {0};
    for (; kind < RETREAT_KINDS; kind++)
        fresh.retreats[kind] = attempt->retreats[kind];
    *attempt = fresh;
}

/* False if it has no further step. */
static bool retreat(Attempt *attempt, RetreatKind kind)
{
    Retreat *way = &attempt->retreats[kind];
    if (!way->is_open || way->is_abandoned)
        return false;
    way->workable = attempt->scored ? way->steps : way->workable;
    way->why = attempt->reason;
    way->steps++;
    restart(attempt, kind);
    return true;
}

void abandon_retreat(Attempt *attempt, RetreatKind kind)
{
    attempt->retreats[kind] = (Retreat){attempt->retreats[kind].workable, .is_abandoned = true};
    restart(attempt, kind);
}

static bool halves_to_spill_less(Attempt *attempt)
{
    return attempt->estimate.excess > HEAVY_SPILL && retreat(attempt, RETREAT_HALVED_POINTS);
}

/* False if the best is the plan that has just been made. */
static bool settle(Attempt *attempt)
{
    bool changes = attempt->plan != attempt->best;
    attempt->plan = attempt->best;
    attempt->settled = true;
    return changes;
}

/* Packing is only worth the first plan, so it gives way before the fallbacks do. */
bool decline_plan(Attempt *attempt, const Diagnostics *why)
{
    if (attempt->scored)
        return !attempt->settled && (++attempt->plan < attempt->plan_count || settle(attempt));
    FOR_EACH (each, &why->list) {
        if (each->severity == SEVERITY_ERROR && !attempt->reason)
            attempt->reason = each->message;
    }
    return retreat(attempt, RETREAT_FEWER_PACKED) || ++attempt->plan < attempt->next_rival ||
           retreat(attempt, RETREAT_HALVED_POINTS) || retreat(attempt, RETREAT_NO_FAMILY);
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
    if (spills(estimate) && retreat(attempt, RETREAT_FEWER_PACKED))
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
