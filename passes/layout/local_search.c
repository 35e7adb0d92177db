/* The layout pass: a local search for the layouts that cost least.
 *
 * Spreading layouts from the accesses serves most kernels, but it is blind to what lies further on: it may divide among
 * warps the very axis that is later sliced or summed. So the pass lays out a copy of the kernel and looks at where
 * elements cross threads. Each such place proposes a layout in which they would not. A proposal is tried on another
 * copy, and kept if the whole launch then costs less. */
#include "ir/target/shared_geometry.h"
#include "passes/layout/assign.h"
#include "passes/layout/cost.h"

#include <math.h>

enum {
    MAX_TRIALS = 16,
    MAX_TRIAL_VALUES = 40000, /* over all trials, which bounds the time for a huge kernel */
    SMALL_TILE = 512,         /* elements that each warp might as well hold for itself */
    EVERY_AXIS = (1 << MAX_RANK) - 1,
};

static const double worthwhile = 0.97; /* of the cost so far; the costs are too rough to act on less */

typedef struct Proposal {
    Preference preference;
    double at_stake; /* the cost of the operation that it should mend */
} Proposal;

typedef VEC(Proposal) Proposals;

typedef struct Trial {
    double cost;
    Proposals proposals;
} Trial;

/* A tile of the launch, and its counterpart in a copy that has layouts. */
typedef struct Subject {
    Arena *arena;
    Proposals *proposals;
    const Target *target;
    const Facts *facts; /* of the copy */
    Value *original;
    Type tile;
} Subject;

static void propose(const Subject *subject, const Op *cause, const Layout *layout)
{
    if (layout && !layout_equal(layout, subject->tile.layout))
        PUSH(subject->arena, subject->proposals,
             (Proposal){{subject->original, layout_keep(subject->arena, layout)},
                        layout_cost(subject->target, subject->facts, cause)});
}

/* A blocked layout with the vectors of `like`, as far as every thread gets one. */
static void propose_blocked(const Subject *subject, const Op *cause, const Layout *like, unsigned unshared)
{
    Shape shape = subject->tile.shape;
    Team team = team_of(cause);
    int axis = layout_fastest_axis(like, shape.rank);
    int threads = WARP_LANES * (unshared == EVERY_AXIS ? 1 : team.warps * team.blocks);
    int vector = power_of_two_in(layout_run(like, axis, LEVEL_REGISTER),
                                 power_of_two_above(divide_up(shape_elements(shape), threads)));
    propose(subject, cause, blocked_layout(subject->arena, (Blocked){shape, team, axis, vector, .unshared = unshared}));
}

static void propose_copy_in_each_warp(const Subject *subject, const Op *cause)
{
    if (shape_elements(subject->tile.shape) <= SMALL_TILE)
        propose_blocked(subject, cause, subject->tile.layout, EVERY_AXIS);
}

static int distinct_threads(const Layout *layout)
{
    return layout_distinct(layout, LEVEL_LANE) * layout_distinct(layout, LEVEL_WARP);
}

/* If the part is laid out for itself, the whole is just more registers. If it is shifted, it at least stays in warps
 * that have all of that axis. */
static void propose_for_slice(const Subject *subject, const Op *slice, const Layout *whole)
{
    Movement movement = movement_of(slice);
    Route route = movement_route(movement);
    if (route == ROUTE_REGISTERS && distinct_threads(subject->tile.layout) >= distinct_threads(whole))
        return;
    propose_blocked(subject, slice, whole, 0);
    unsigned cut = 0;
    for (int axis = 0; axis < movement.to.shape.rank; axis++)
        cut |= (unsigned)(movement.from.shape.dim[axis] != movement.to.shape.dim[axis] || movement.start.at[axis])
               << axis;
    if (route == ROUTE_SHARED)
        propose_blocked(subject, slice, whole, cut);
}

static void propose_for_use(const Subject *subject, const Use *use)
{
    const Op *user = use->user;
    int axis = (int)attr_int(user, ATTR_AXIS, 0);
    if ((user->kind == OP_REDUCE || user->kind == OP_SCAN) && layout_span(subject->tile.layout, axis, LEVEL_WARP)) {
        if (subject->tile.shape.dim[axis] < shape_elements(subject->tile.shape))
            propose_blocked(subject, user, subject->tile.layout, 1U << axis);
        propose_copy_in_each_warp(subject, user);
    }
    if (!op_moves(user) || use_index(use) != 0)
        return;
    Movement movement = movement_of(user);
    if (user->kind == OP_SLICE && shape_elements(movement.from.shape) < shape_elements(movement.to.shape))
        propose_for_slice(subject, user, movement.to.layout);
    if (movement_route(movement) != ROUTE_SHARED)
        return;
    propose_copy_in_each_warp(subject, user);
    if (user->kind == OP_RELAYOUT && !movement.reshapes)
        propose(subject, user, movement.to.layout);
}

static void propose_for_value(Subject subject, Value *original, const Value *copy)
{
    subject.original = original;
    subject.tile = copy->type;
    if (copy->type.kind != TYPE_TILE || !copy->type.layout || !copy->uses ||
        !shape_equal(copy->type.shape, original->type.shape))
        return;
    const Op *slice = defined_by(copy, OP_SLICE);
    if (slice && shape_elements(copy->type.shape) <= shape_elements(operand(slice, 0)->type.shape))
        propose_for_slice(&subject, slice, operand(slice, 0)->type.layout);
    if (defined_by(copy, OP_RELAYOUT)) {
        Type from = operand(copy->def, 0)->type;
        propose(&subject, copy->def, layout_reshape(subject.arena, from.layout, from.shape, copy->type.shape));
    }
    FOR_USES (use, copy)
        propose_for_use(&subject, use);
}

/* Lays out a copy. The cost is infinite if it does not fit. */
static Trial try_preferences(const PassContext *cx, const Op *launch, Preferences preferences)
{
    Arena *arena = arena_create();
    Diagnostics unheard = {.arena = arena};
    PassContext of_copy = {cx->options, cx->target, &unheard, arena,
                           .kernel = kernel_create(arena, cx->kernel->name, launch->span)};
    Builder b = builder_at_end(of_copy.kernel, of_copy.kernel->body);
    ValueMap map = {.arena = arena};
    FOR_OPS (op, cx->kernel->body) {
        if (op->kind != OP_LAUNCH)
            op_clone(&b, op, &map);
    }
    Op *copy = op_clone(&b, launch, &map);
    Preferences copied = {0};
    FOR_EACH (each, &preferences)
        PUSH(arena, &copied, (Preference){value_map_find(&map, each->value), each->layout});

    Trial trial = {.cost = assign_layouts(&of_copy, copy, copied) ? 0 : INFINITY};
    Subject subject = {cx->scratch, &trial.proposals, cx->target, .facts = facts_compute(arena, of_copy.kernel)};
    FOR_NESTED_OPS (op, copy->regions[0])
        trial.cost += layout_cost(cx->target, subject.facts, op);
    FOR_NESTED_OPS (op, launch->regions[0]) {
        FOR_EACH (each, &op->results)
            propose_for_value(subject, *each, value_map_find(&map, *each));
        for (int i = 0; op_is(op, LOOP) && i < op->results.count; i++)
            propose_for_value(subject, loop_carried(op, i).inside, value_map_find(&map, loop_carried(op, i).inside));
    }
    arena_destroy(arena);
    return trial;
}

/* The one with most at stake. Tiles of one shape tend to share a layout, so each layout is tried once for a shape. */
static const Proposal *next_proposal(Proposals proposals, Preferences tried)
{
    const Proposal *next = NULL;
    FOR_EACH (proposal, &proposals) {
        bool is_new = true;
        FOR_EACH (each, &tried)
            is_new &= !layout_equal(each->layout, proposal->preference.layout) ||
                      !shape_equal(each->value->type.shape, proposal->preference.value->type.shape);
        if (is_new && (!next || proposal->at_stake > next->at_stake))
            next = proposal;
    }
    return next;
}

/* Whether elements may cross threads at all, and the author has left the layouts to the compiler. */
static bool worth_searching(const Op *launch)
{
    bool crosses = false;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind == OP_HINT && attr_has(op, ATTR_SPLIT))
            return false;
        crosses |= op->kind == OP_SLICE || op->kind == OP_REDUCE || op->kind == OP_SCAN || op_is(op, REARRANGES);
    }
    return crosses;
}

static Preferences search(const PassContext *cx, const Op *launch)
{
    Preferences kept = {0};
    Preferences tried = {0};
    int trials = least(MAX_TRIALS, MAX_TRIAL_VALUES / cx->kernel->ids);
    Trial best = trials > 1 && worth_searching(launch) ? try_preferences(cx, launch, kept) : (Trial){0};
    for (const Proposal *next; tried.count < trials && (next = next_proposal(best.proposals, tried));) {
        PUSH(cx->scratch, &tried, next->preference);
        Preferences with = {0};
        PUSH(cx->scratch, &with, next->preference);
        FOR_EACH (each, &kept)
            PUSH(cx->scratch, &with, *each);
        Trial trial = try_preferences(cx, launch, with);
        if (trial.cost < worthwhile * best.cost) {
            best = trial;
            kept = with;
        }
    }
    return kept;
}

static bool lay_out_launch(PassContext *cx, Op *launch)
{
    return assign_layouts(cx, launch, search(cx, launch));
}

bool run_layout(PassContext *cx)
{
    return for_each_launch(cx, lay_out_launch);
}
