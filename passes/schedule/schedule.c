/* Schedules each block that multiplies or loads. For a loop, it lists candidates, expands each on a copy, and keeps the
 * one that the estimate finds fastest among those whose registers fit. */
#include "passes/schedule/schedule.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "passes/analysis/registers.h"
#include "passes/roles/pipeline.h"
#include "passes/simplify/simplify.h"

#include <math.h>

enum {
    FEW_REGISTERS = 4,      /* of a load that costs next to nothing to keep */
    TRADE_REGISTERS = 8,    /* for the addresses in a trade's slot, and the parities of its channel */
    MOST_PRODUCTS = 8,      /* in a loop whose products are each tried a stage behind */
    MOST_OPERATIONS = 4096, /* in a loop that has more than one candidate */
};

/* What a candidate must gain over the best before it, and what one must that repeats the loop's code. */
static const double least_gain = 1.005, gain_for_prologue = 1.05;
static const double worth_a_remark = 1.1;

/* The share of its products' time that a loop's special functions must take: for warpgroups to take turns at them, and
 * for a turn at the products to last until them. */
static const double share_for_turns = 0.75, share_for_longer_turns = 0.95;

typedef struct Candidate {
    OrderRule rule;
    int ahead;       /* loads of at most so many registers go a stage ahead */
    unsigned behind; /* these products go a stage behind, by their number in the loop */
    bool waits_behind;
    bool trades_behind; /* see trades.c */
} Candidate;

typedef struct Scheduler {
    PassContext *cx;
    Op *launch;
    Facts *facts;
    Pressure pressure;    /* of the actor, before any of it was scheduled */
    bool splits_products; /* false where the author's futures have said what overlaps */
} Scheduler;

typedef struct Outcome {
    Op *loop; /* null if the candidate is not allowed */
    bool has_prologue;
} Outcome;

static bool assign_stages(Graph *graph, Candidate candidate, bool obeys_author)
{
    int product = 0;
    FOR_EACH (node, &graph->nodes) {
        bool chosen = node->op->kind == OP_MMA_ASYNC && product < MOST_PRODUCTS && candidate.behind >> product++ & 1;
        bool asked = obeys_author && !node->floating && attr_int(node->op, ATTR_STAGE, 0) == STAGE_BEHIND;
        if ((chosen || asked) && !put_behind(graph, node))
            return false;
    }
    if (candidate.trades_behind && !put_trades_behind(graph))
        return false;
    return !candidate.waits_behind || (!has_prologue(graph) && put_waits_behind(graph));
}

/* Work that is held back is only worth it if the sender can still be a slot ahead. */
static bool channels_suffice(const Scheduler *s, const Graph *graph, Nodes order)
{
    int spare = has_prologue(graph);
    int64_t room = spare ? shared_limit(s->cx->target, s->launch) - least_shared_bytes(s->launch) : 0;
    FOR_EACH (node, &graph->nodes) {
        if (node->op->kind != OP_RECEIVE || node->fence)
            continue;
        const Op *channel = operand(node->op, 0)->def;
        int lacking = stages_needed(graph, order, channel) + spare - least_stages(channel);
        for (int i = 0; lacking > 0 && !channel_carries_sums(channel) && channel_ring(channel, i); i++)
            room -= shared_bytes(result(channel_ring(channel, i), 0)->type);
        if (lacking > (spare && attr_has(channel, ATTR_MAX) && room >= 0))
            return false;
    }
    return true;
}

/* Whether a product that is behind starts only after a wait. It then hides nothing.
 */
static bool starts_late_product_late(Nodes order)
{
    bool waited = false;
    FOR_EACH (each, &order) {
        if (waited && (*each)->op->kind == OP_MMA_ASYNC && (*each)->stage == STAGE_BEHIND)
            return true;
        waited |= (*each)->op->kind == OP_WAIT;
    }
    return false;
}

static void remark_on_fence(PassContext *cx, const Graph *graph)
{
    const Op *fence = NULL;
    bool multiplies = false;
    FOR_EACH (node, &graph->nodes) {
        fence = !fence && node->fence ? node->op : fence;
        multiplies |= node->op->kind == OP_MMA_ASYNC;
    }
    if (!fence || !multiplies || attr_has(op_enclosing(fence, OP_LAUNCH), ATTR_AUTHORED))
        return;
    const char *what = op_contains(fence, MULTIPLIES) ? "a branch with a product; make that product regardless"
                                                      : "an operation that waits for them; move it out of the loop";
    remark(cx, graph->loop, "products across iterations",
           arena_format(cx->kernel->arena, "line %u has %s", fence->span.line, what));
}

static Outcome follow(const Scheduler *s, Op *loop, Candidate candidate, bool obeys_author)
{
    PassContext *cx = s->cx;
    if (!load_ahead(cx, s->facts, loop, candidate.ahead) && candidate.ahead >= 0)
        return (Outcome){0};
    if (!s->splits_products)
        return (Outcome){candidate.behind || candidate.waits_behind ? NULL : loop, false};
    if (candidate.trades_behind && !trade_through_channels(cx, loop))
        return (Outcome){0};
    Graph graph = build_graph(cx->scratch, cx->kernel, s->facts, loop->regions[0]);
    remark_on_fence(cx, &graph);
    if (!assign_stages(&graph, candidate, obeys_author))
        return (Outcome){0};
    Nodes order = order_nodes(&graph, candidate.rule);
    if (!channels_suffice(s, &graph, order) || (candidate.behind && starts_late_product_late(order)))
        return (Outcome){0};
    return (Outcome){expand(cx->kernel, &graph, order), has_prologue(&graph)};
}

typedef struct Score {
    double cycles; /* infinite if the candidate is not allowed */
    int registers;
} Score;

static Score score(const Scheduler *s, Op *loop, int around, Candidate candidate, bool obeys_author)
{
    PassContext *cx = s->cx;
    const Op *role = op_enclosing(loop, OP_ROLE);
    const Op *last_object = role ? role->prev : NULL; /* the candidate may declare channels */
    Builder b = builder_before(cx->kernel, loop);
    Op *trial = build_op(&b, OP_IF, OPERANDS(operand(loop, 0)));
    close_regions(cx->kernel, trial);
    b = builder_before(cx->kernel, trial->regions[0]->last);
    Outcome outcome = follow(s, op_clone(&b, loop, &(ValueMap){.arena = cx->scratch}), candidate, obeys_author);

    Score score = {INFINITY, 0};
    if (outcome.loop) {
        score.registers = around + register_pressure(cx->scratch, trial->regions[0]).peak + WORKING_REGISTERS;
        score.registers += candidate.trades_behind ? TRADE_REGISTERS : 0;
        int resident = first_role(s->launch) ? (int)attr_int(s->launch, ATTR_BLOCKS_PER_SM, 1)
                                             : resident_blocks(cx->target, s->launch, score.registers);
        score.cycles = timing_cycles(time_iteration(cx->scratch, cx->target, outcome.loop), resident);
        score.cycles *= outcome.has_prologue ? gain_for_prologue : 1;
    }
    op_erase(trial);
    while (role && role->prev != last_object)
        op_erase(role->prev);
    return score;
}

typedef struct Contents {
    int products, operations;
    bool has_loads, has_loops, has_trades;
    const Op *pinned; /* an operation that the author puts behind */
} Contents;

static Contents contents_of(const Block *block)
{
    Contents contents = {0};
    FOR_NESTED_OPS (op, block) {
        contents.operations++;
        contents.has_loops |= op->kind == OP_FOR;
        if (op->block != block)
            continue;
        contents.products += op->kind == OP_MMA && may_run_behind(op);
        contents.has_trades |= is_trade(op);
        contents.has_loads |= op->kind == OP_LOAD;
        contents.pinned = attr_int(op, ATTR_STAGE, 0) == STAGE_BEHIND ? op : contents.pinned;
    }
    return contents;
}

typedef VEC(Candidate) Candidates;

/* The plainest come first. Products go behind one by one, and from each one to the last. */
static Candidates list_candidates(const Scheduler *s, Contents contents)
{
    int products = contents.products;
    Arena *arena = s->cx->scratch;
    Candidates list = {0};
    const int ahead[] = {-1, FEW_REGISTERS, THREAD_REGISTERS};
    bool delays = products <= MOST_PRODUCTS && !attr_has(s->launch, ATTR_AUTHORED);
    for (int i = 0; i < (contents.has_loads ? LENGTH(ahead) : 1); i++) {
        PUSH(arena, &list, (Candidate){ORDER_OF_SOURCE, .ahead = ahead[i]});
        if (!products)
            continue;
        PUSH(arena, &list, (Candidate){ORDER_EAGER, ahead[i], .waits_behind = true});
        PUSH(arena, &list, (Candidate){ORDER_EAGER, .ahead = ahead[i]});
        if (delays && contents.has_trades)
            PUSH(arena, &list, (Candidate){ORDER_BEHIND_LAST, ahead[i], .trades_behind = true});
        for (int first = products - 1; delays && first >= 0; first--) {
            for (OrderRule rule = ORDER_OF_SOURCE; rule <= ORDER_EAGER; rule++) {
                PUSH(arena, &list, (Candidate){rule, ahead[i], .behind = (1U << products) - (1U << first)});
                if (first < products - 1)
                    PUSH(arena, &list, (Candidate){rule, ahead[i], .behind = 1U << first});
            }
        }
    }
    return list;
}

/* Warpgroups that share no tile can take turns, from the start of `first` to the end of `last`. */
static void build_turn(Kernel *kernel, const Op *loop, Op *first, Op *last)
{
    if (!op_enclosing(loop, OP_ROLE) || team_of(loop).warps <= WARPGROUP_WARPS || runs_in_step(loop->regions[0]))
        return;
    Builder b = builder_before(kernel, first);
    build_op(&b, OP_TAKE_TURN, NULL, 0);
    b = builder_after(kernel, last);
    build_op(&b, OP_PASS_TURN, NULL, 0);
}

/* Where special functions begin that take at least this share of the time of the loop's products, or null. */
static Op *long_functions(const PassContext *cx, const Op *loop, double share)
{
    double tensor = 0;
    FOR_OPS (op, loop->regions[0])
        tensor += op_cost(cx->target, op).busy[RESOURCE_TENSOR];
    FOR_OPS (op, loop->regions[0]) {
        if (op_cost(cx->target, op).busy[RESOURCE_SPECIAL] >= share * tensor)
            return op->prev && op->prev->kind == OP_FMA ? op->prev : op;
    }
    return NULL;
}

/* They take turns to start their products, and one's then run under another's work. Short products would leave two
 * warpgroups too close, so a turn then goes on through a reduction that leads to long functions. */
static void take_turns(const PassContext *cx, const Op *loop)
{
    Op *first = NULL;
    Op *last = NULL;
    for (Op *op = loop->regions[0]->first; op && !(first && op->kind == OP_WAIT); op = op->next) {
        last = op->kind == OP_MMA_ASYNC ? op : last;
        first = first ? first : last;
    }
    Op *functions =
        team_of(loop).warps == 2 * WARPGROUP_WARPS ? long_functions(cx, loop, share_for_longer_turns) : NULL;
    bool reduces = false;
    for (const Op *op = last; functions && op && comes_before(op, functions); op = op->next)
        reduces |= op->kind == OP_REDUCE;
    build_turn(cx->kernel, loop, first, reduces ? functions->prev : last);
}

/* Where nothing overlaps within a warpgroup, all would want the same unit at the same time. Turns at long functions
 * keep them apart. */
static void take_turns_at_functions(const PassContext *cx, const Op *loop)
{
    Op *first = long_functions(cx, loop, share_for_turns);
    Op *product = first;
    while (product && product->kind != OP_MMA_ASYNC)
        product = product->next;
    if (product)
        build_turn(cx->kernel, loop, first, product->prev);
}

static Op *schedule_loop(const Scheduler *s, Op *loop, int around, Contents contents)
{
    Candidates list = list_candidates(s, contents);
    bool obeys = contents.pinned && isfinite(score(s, loop, around, list.items[0], true).cycles);
    if (contents.pinned && !obeys)
        report_warning(s->cx->diagnostics, contents.pinned->span,
                       "'stage' is not honoured: work can go a stage behind only in a straight loop whose tiles come "
                       "from a producer with a slot to spare");

    const Candidate *best = list.items;
    Score best_score = score(s, loop, around, *best, obeys);
    Score too_large = {INFINITY, 0};
    int budget = most(thread_registers(loop) + REGISTER_DOUBT - 1, best_score.registers);
    for (const Candidate *each = best + 1; each < list.items + list.count; each++) {
        Score other = score(s, loop, around, *each, obeys);
        if (other.registers <= budget && other.cycles * least_gain < best_score.cycles) {
            best = each;
            best_score = other;
        }
        too_large = other.registers > budget && other.cycles < too_large.cycles ? other : too_large;
    }
    if (!isfinite(best_score.cycles))
        return loop;
    if (too_large.cycles * worth_a_remark < best_score.cycles)
        remark(s->cx, loop, "a faster schedule",
               arena_format(s->cx->kernel->arena, "it needs about %d registers a thread, of %d; use smaller tiles",
                            too_large.registers, thread_registers(loop)));
    Outcome outcome = follow(s, loop, *best, obeys);
    if (best->trades_behind) /* its warpgroups find their own distance */
        return outcome.loop;
    if (outcome.has_prologue && contents.products > 1)
        take_turns(s->cx, outcome.loop);
    else if (contents.products > 1)
        take_turns_at_functions(s->cx, outcome.loop);
    return outcome.loop;
}

static void schedule_straight(const Scheduler *s, Block *block)
{
    Graph graph = build_graph(s->cx->scratch, s->cx->kernel, s->facts, block);
    expand(s->cx->kernel, &graph, order_nodes(&graph, ORDER_OF_SOURCE));
}

static void schedule_block(const Scheduler *s, Block *block);

static void schedule_op(const Scheduler *s, Op *op)
{
    PassContext *cx = s->cx;
    bool loops = op_is(op, LOOP) && !attr_has(op, ATTR_POINTS);
    int around = loops ? registers_around(&s->pressure, op) : 0;
    if (loops) {
        predicate_copies(cx, op);
        op = s->splits_products ? skip_idle_iterations(cx, s->facts, merge_inner_loop(cx, s->facts, op)) : op;
    }
    bool repeats = loops && !runs_at_most_once(s->facts, op);
    for (int i = 0; i < op_info[op->kind].regions; i++) {
        Contents contents = contents_of(op->regions[i]);
        schedule_block(s, op->regions[i]);
        if ((repeats || (loops && contents.pinned)) && !contents.has_loops && contents.operations <= MOST_OPERATIONS &&
            (contents.products || contents.has_loads || contents.pinned))
            op = schedule_loop(s, op, around, contents);
        else if (contents.products && s->splits_products)
            schedule_straight(s, op->regions[i]);
    }
}

/* Inner blocks go first. */
static void schedule_block(const Scheduler *s, Block *block)
{
    FOR_OPS (op, block) {
        if (op_is(op, CONTROL))
            schedule_op(s, op);
    }
}

static void schedule_actor(PassContext *cx, Op *launch, Op *actor)
{
    Block *body = actor->regions[0];
    Scheduler s = {cx, launch, facts_compute(cx->scratch, cx->kernel), register_pressure(cx->scratch, body),
                   !collect_ops(cx->scratch, body, OP_MMA_ASYNC).count};
    schedule_op(&s, actor);
}

/* Whether the loop takes tiles from a channel that was made for its loads. */
static bool loads_run_ahead(const Op *loop, bool authored)
{
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (op->kind == OP_RECEIVE && source_loop(op) == loop &&
            !(authored && channel_joins_roles(operand(op, 0)->def)))
            return true;
    }
    return false;
}

static void warn_of_idle_stages(PassContext *cx, const Op *launch, const Op *loop)
{
    const Op *role = op_enclosing(loop, OP_ROLE);
    bool authored = attr_has(launch, ATTR_AUTHORED);
    bool in_producer = !authored && role && role != first_role(launch);
    if (attr_int(loop, ATTR_STAGES, 1) == 1 || in_producer || loads_run_ahead(loop, authored))
        return;
    report_warning(cx->diagnostics, loop->span,
                   "'stages' is not honoured: no load of this loop can run ahead; that takes an aligned, "
                   "contiguous tile of a tensor that the grid does not write, at an address known in advance");
    if (authored)
        report_note(cx->diagnostics, (Span){0}, "what is sent runs ahead by its channel's own 'stages'");
}

static bool schedule_launch(PassContext *cx, Op *launch)
{
    if (may_run_ahead(launch) && !first_role(launch))
        schedule_actor(cx, launch, launch);
    for (Op *role = first_role(launch); may_run_ahead(launch) && role && role->kind == OP_ROLE; role = role->next)
        schedule_actor(cx, launch, role);

    const Facts *facts = facts_compute(cx->scratch, cx->kernel);
    advise_l2(cx, facts, launch);
    Ops loops = collect_ops(cx->scratch, launch->regions[0], OP_FOR);
    FOR_EACH (each, &loops) {
        copy_ahead(cx, facts, *each);
        warn_of_idle_stages(cx, launch, *each);
    }
    remove_dead_code(cx->scratch, cx->kernel);
    keep_sums_in_tmem(cx, launch);
    return true;
}

bool run_schedule(PassContext *cx)
{
    return for_each_launch(cx, schedule_launch);
}
