/* Each loop's schedule: what works on another iteration, and what the estimate says holds the loop up. */
#include "ir/core/explicit.h"
#include "ir/target/tensor_memory.h"
#include "passes/estimate/estimate.h"
#include "src/explain/explainer.h"

#include <math.h>
#include <string.h>

/* Whether it is an innermost loop of the source that works on tiles, and not one that the passes added beside it. */
static bool is_worth_a_line(const Op *loop)
{
    bool has_tiles = false;
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (op->kind == OP_FOR || attr_has(op, ATTR_COLUMNS))
            return false;
        has_tiles |= (op->results.count && result(op, 0)->type.layout) || op_is(op, MULTIPLIES);
    }
    return has_tiles && !attr_has(loop, ATTR_POINTS) && !defined_by(operand(loop, loop->kind == OP_FOR), OP_LOOKAHEAD);
}

/* The same loop of the source in another role, or null. */
static const Op *twin_in(const Op *role, const Op *loop)
{
    const Op *twin = NULL;
    FOR_NESTED_OPS (op, role->regions[0]) {
        if (op_is(op, LOOP) && op->span.source == loop->span.source && op->span.line == loop->span.line &&
            (!twin || op_ancestor_in(op, twin->regions[0])))
            twin = op;
    }
    return twin;
}

static Timing time_in_all_roles(Explainer *x, const Op *loop)
{
    const Op *launch = x->grid->launch;
    Timing timing = time_iteration(x->arena, x->options->target, loop);
    const Op *role = attr_has(launch, ATTR_AUTHORED) ? NULL : op_enclosing(loop, OP_ROLE);
    while (role && (role = role->next)->kind == OP_ROLE) {
        const Op *twin = twin_in(role, loop);
        if (twin)
            timing = timing_beside(timing, time_iteration(x->arena, x->options->target, twin));
    }
    return timing;
}

static void list_stage(Explainer *x, Text *text, const Op *loop, int stage, const char *heading)
{
    Text list = {.arena = x->arena};
    FOR_NESTED_OPS (op, loop->regions[0]) {
        bool waits = op->kind == OP_WAIT && !op->results.count;
        if (attr_int(op, ATTR_STAGE, 0) != stage || !(op_is(op, MULTIPLIES | ACCESS) || waits))
            continue;
        const char *name = waits ? "the wait for the products" : subject_string(x->arena, op);
        if (!strstr(text_string(&list), name))
            text_format(&list, "%s%s", list.length ? " and " : "", name);
    }
    if (list.length)
        text_format(text, "; %s: %s", heading, text_string(&list));
}

void explain_loop(Explainer *x, const Op *op)
{
    const Op *launch = x->grid->launch;
    const Op *role = op_enclosing(op, OP_ROLE);
    if (!op_is(op, LOOP) || !is_worth_a_line(op))
        return;
    bool is_issued = role && is_issuer(role) && !twin_in(first_role(launch), op);
    if (role != first_role(launch) && !is_issued && !attr_has(launch, ATTR_AUTHORED))
        return;
    Timing timing = time_in_all_roles(x, op);
    int blocks = x->resident_blocks;
    double cycles = timing_cycles(timing, blocks);
    Resource busiest = busiest_resource(timing);

    Text text = {.arena = x->arena};
    text_format(&text, "about %.0f cycles an iteration, limited by ", 10 * ceil(cycles / 10));
    if (timing.path / blocks > timing.busy[busiest])
        text_put(&text, "each warp's own waits, and then by ");
    text_format(&text, "%s (%.0f%% busy)", resource_names[busiest], 100 * timing.busy[busiest] / cycles);
    list_stage(x, &text, op, -1, "ahead");
    list_stage(x, &text, op, 1, "an iteration behind");
    add_finding(x, op, "schedule", "%s", text_string(&text));
}
