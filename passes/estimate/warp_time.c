/* Follows one warp through a block. Its instructions go in order; loads and asynchronous products run beside them, and
 * hold it up only where it needs their results. A channel between roles is taken to be always full.
 *
 * Warps that barriers keep in step all want the same resource at the same time, and each step takes that much
 * longer. */
#include "passes/estimate/estimate.h"

#include "ir/core/access.h"
#include "ir/core/explicit.h"
#include "ir/support/integers.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "passes/estimate/rates.h"

#include <math.h>

enum { MOST_TRIPS = 1024 };

typedef struct Warp {
    Arena *arena;
    const Target *target;
    IdRange ids;
    double *arrival;      /* by value: when it can be used */
    VEC(double) retiring; /* when each asynchronous product is done, in order */
    double tensor_free;
    double crowd; /* the warps that run in step with it on its scheduler, itself included */
    Timing spent; /* its `path` is the time now */
} Warp;

static double *arrival_of(const Warp *warp, const Value *value)
{
    int index = value->id - warp->ids.first;
    return &warp->arrival[index >= 0 && index < warp->ids.count ? index : warp->ids.count];
}

static Timing between(Timing from, Timing to)
{
    for (int i = 0; i < RESOURCE_COUNT; i++)
        to.busy[i] -= from.busy[i];
    to.path -= from.path;
    return to;
}

static void spend(Timing *total, Timing part, double times)
{
    for (int i = 0; i < RESOURCE_COUNT; i++)
        total->busy[i] += times * part.busy[i];
    total->path += times * part.path;
}

static void run_block(Warp *warp, const Block *block);

static Timing run_iteration(Warp *warp, const Op *loop)
{
    Timing start = warp->spent;
    run_block(warp, loop->regions[0]);
    for (int i = 0; i < loop->results.count; i++)
        *arrival_of(warp, loop_carried(loop, i).inside) = *arrival_of(warp, loop_carried(loop, i).next->value);
    return between(start, warp->spent);
}

static bool is_innermost(const Op *loop)
{
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (op->kind == OP_FOR)
            return false;
    }
    return true;
}

/* NaN unless it is known. A loop that follows its prologue starts a step on from where it did. */
static double bound_of(const Value *value)
{
    uint64_t bits = 0;
    if (defined_by(value, OP_LOOKAHEAD))
        return (double)attr_int(value->def, ATTR_MAX, 1);
    if (defined_by(value, OP_ADD) && defined_by(operand(value->def, 1), OP_CONST))
        return bound_of(operand(value->def, 0)) + bound_of(operand(value->def, 1));
    return constant_bits(value, &bits) ? (double)(int64_t)bits : NAN;
}

/* A `while` over scalars alone is a search, and taken to be a short one. */
static double trips(const Op *loop)
{
    bool has_tiles = loop->kind == OP_FOR;
    FOR_NESTED_OPS (op, loop->regions[0])
        has_tiles |= op->results.count && result(op, 0)->type.shape.rank;
    if (attr_has(loop, ATTR_POINTS) || !has_tiles)
        return 1;
    if (loop->kind != OP_FOR)
        return USUAL_TRIPS;
    double count = (bound_of(operand(loop, 1)) - bound_of(operand(loop, 0))) / bound_of(operand(loop, 2));
    return isfinite(count) ? fmin(fmax(ceil(count), 0), MOST_TRIPS) : USUAL_TRIPS;
}

/* Within a role, channels run on mbarriers, and elsewhere on barriers. */
static bool lets_warps_drift(const Op *loop)
{
    return op_enclosing(loop, OP_ROLE) && is_innermost(loop) && !runs_in_step(loop->regions[0]);
}

/* What is in flight across iterations shows in the second. Only innermost loops get one, which keeps this linear. */
static void run_loop(Warp *warp, const Op *loop)
{
    int crowd = warp->crowd;
    warp->crowd = lets_warps_drift(loop) ? 1 : crowd;
    double left = trips(loop) - 1;
    Timing iteration = run_iteration(warp, loop);
    if (left >= 1 && !op_enclosing(loop, OP_WHILE) && is_innermost(loop)) {
        iteration = run_iteration(warp, loop);
        left--;
    }
    spend(&warp->spent, iteration, left);
    warp->crowd = crowd;
}

/* The dearer arm stands for both. */
static void run_branch(Warp *warp, const Op *branch)
{
    Warp before = *warp;
    run_block(warp, branch->regions[0]);
    Timing taken = warp->spent;
    warp->spent = before.spent;
    warp->tensor_free = before.tensor_free;
    run_block(warp, branch->regions[1]);
    if (taken.path > warp->spent.path)
        warp->spent = taken;
}

static void run_op(Warp *warp, const Op *op)
{
    double *now = &warp->spent.path;
    double operands = 0;
    for (int i = 0; i < op->operand_count; i++)
        operands = fmax(operands, *arrival_of(warp, operand(op, i)));
    if (is_renaming(op)) {
        *arrival_of(warp, result(op, 0)) = operands;
        return;
    }
    int running = warp->retiring.count - (int)attr_int(op, ATTR_PENDING, 0);
    *now = fmax(*now, op->kind == OP_WAIT && running > 0 ? warp->retiring.items[running - 1] : operands);

    Cost cost = op_cost(warp->target, op);
    double share = (double)team_of(op).warps / WARP_SCHEDULERS;
    for (int i = 0; i < RESOURCE_COUNT; i++) {
        warp->spent.busy[i] += cost.busy[i] * share;
        cost.busy[i] *= warp->crowd;
    }
    if (op->kind == OP_MMA_ASYNC) {
        warp->tensor_free = fmax(warp->tensor_free, *now) + cost.busy[RESOURCE_TENSOR];
        PUSH(warp->arena, &warp->retiring, warp->tensor_free + cost.latency);
        *now += cost.busy[RESOURCE_ISSUE];
        return;
    }
    double longest = cost.busy[RESOURCE_ISSUE] * (warp->crowd > 1 ? 1 : lone_issue_cycles);
    for (int i = 0; i < RESOURCE_MEMORY; i++)
        longest = fmax(longest, cost.busy[i]);
    *now += longest + cost.stall;
    if (op->kind == OP_COPY && defined_by(access_of(op).value, OP_BUFFER))
        *arrival_of(warp, access_of(op).value) = *now + cost.latency;
    FOR_EACH (each, &op->results)
        *arrival_of(warp, *each) = *now + cost.latency;
}

static void run_block(Warp *warp, const Block *block)
{
    FOR_OPS (op, block) {
        if (op_is(op, LOOP))
            run_loop(warp, op);
        else if (op->kind == OP_IF)
            run_branch(warp, op);
        else if (op->kind != OP_YIELD && op->kind != OP_ROLE)
            run_op(warp, op);
    }
}

bool runs_in_step(const Block *block)
{
    FOR_NESTED_OPS (op, block) {
        Space space = op_space(op);
        if ((space.bytes && !space.lasting && via_of(op) != VIA_STAGING) || starts_in_step(op))
            return true;
    }
    return false;
}

static Warp start_warp(Arena *arena, const Target *target, const Block *block)
{
    IdRange ids = id_range(block);
    int crowd = runs_in_step(block) ? divide_up(team_of(block->last).warps, WARP_SCHEDULERS) : 1;
    return (Warp){arena, target, ids, NEW_ARRAY(arena, double, ids.count + 1), .crowd = crowd};
}

Timing time_iteration(Arena *arena, const Target *target, const Op *loop)
{
    Warp warp = start_warp(arena, target, loop->regions[0]);
    run_iteration(&warp, loop);
    run_iteration(&warp, loop);
    return run_iteration(&warp, loop);
}

Timing timing_beside(Timing a, Timing b)
{
    double longest = fmax(a.path, b.path);
    spend(&a, b, 1);
    a.path = longest;
    return a;
}

Timing time_point(Arena *arena, const Target *target, const Op *launch)
{
    Timing total = {0};
    const Op *actor = first_role(launch) ? first_role(launch) : launch;
    do {
        Warp warp = start_warp(arena, target, actor->regions[0]);
        run_block(&warp, actor->regions[0]);
        total = timing_beside(total, warp.spent);
        actor = actor->next;
    } while (actor && actor->kind == OP_ROLE);
    return total;
}

Resource busiest_resource(Timing timing)
{
    Resource busiest = RESOURCE_ISSUE;
    for (int i = 0; i < RESOURCE_COUNT; i++)
        busiest = timing.busy[i] > timing.busy[busiest] ? (Resource)i : busiest;
    return busiest;
}

double timing_cycles(Timing timing, int resident_blocks)
{
    double busy = timing.busy[busiest_resource(timing)];
    double path = timing.path / resident_blocks;
    return sqrt(sqrt(busy * busy * busy * busy + path * path * path * path));
}
