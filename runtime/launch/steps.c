/* Walks a variant's steps. Without loops, every formula already has its value. With them, the formulas between two
 * steps are computed anew whenever the walk passes them, even where it skips a loop: later ones may use them. */
#include "runtime/launch/argument_checks.h"

enum { MOST_TRIPS = 1 << 22 };

/* How many steps of this size lead from the variable to the range's end or beyond: 0, 1, or 2 for any more. */
static int steps_left(const Call *call, const Step *repeat)
{
    int64_t at = (int64_t)call->slots[repeat->variable];
    int64_t high = (int64_t)call->slots[repeat->high];
    int64_t step = (int64_t)call->slots[repeat->step];
    if (step > 0 && at < high)
        return 1 + ((uint64_t)high - (uint64_t)at > (uint64_t)step);
    if (step < 0 && at > high)
        return 1 + ((uint64_t)at - (uint64_t)high > -(uint64_t)step);
    return 0;
}

/* Whether the loop has another trip, for which its values are then set. */
static bool end_trip(Call *call, const Step *repeat, const Step *again)
{
    bool goes_on = call->slots[again->goes_on] && steps_left(call, repeat) > 1;
    FOR_EACH (assignment, &again->assignments)
        call->slots[assignment->to] = call->slots[assignment->from];
    call->slots[repeat->variable] += goes_on ? call->slots[repeat->step] : 0;
    return goes_on;
}

const Step *call_advance(Call *call, Cursor *cursor)
{
    const KernelVariant *variant = call->variant;
    const Step *steps = variant->steps.items;
    while (cursor->next < variant->steps.count && cursor->trips <= MOST_TRIPS) {
        const Step *step = &steps[cursor->next++];
        if (variant->repeats)
            call_evaluate(call, variant, step == steps ? variant->forecast_formulas : step[-1].formulas,
                          step->formulas);
        if (step->kind == STEP_LAUNCH || step->kind == STEP_ASSERT)
            return step;
        if (step->kind == STEP_REPEAT && !steps_left(call, step)) {
            call_evaluate(call, variant, step->formulas, steps[step->index].formulas);
            cursor->next = step->index + 1;
        } else if (step->kind == STEP_AGAIN && end_trip(call, &steps[step->index], step)) {
            cursor->next = step->index + 1;
            cursor->trips++;
        }
    }
    return NULL;
}

bool call_rehearse(Call *call)
{
    Cursor cursor = {0};
    for (const Step *step; call->variant->repeats && (step = call_advance(call, &cursor));) {
        const Assertion *assertion = step->kind == STEP_ASSERT ? &call->variant->assertions.items[step->index] : NULL;
        if (assertion && !call->slots[assertion->holds])
            return call_refuse_assertion(call, assertion);
    }
    call->trips = cursor.trips;
    return cursor.trips <= MOST_TRIPS ||
           call_refuse(call, "the loops around its grids repeat more than %d times, which is the limit", MOST_TRIPS);
}
