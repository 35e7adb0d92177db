/* Layouts start at the operations that care, most demanding first: products, the author's `split`, then accesses from
 * the largest down. Each spreads through data flow, both ways, to every tile that has none yet. Where two meet, the
 * second half of the pass converts.
 *
 * The naive rule, that a layout simply flows forward from loads, fails on a transposition: the store would scatter its
 * lanes over as many cache lines. So an access takes a layout that reaches it only if that coalesces. */
#include "passes/layout/choose.h"

#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"
#include "passes/analysis/origins.h"
#include "passes/layout/access_layouts.h"

#include <limits.h>
#include <stdlib.h>

enum { MAX_SYMBOLIC_DEPTH = 24, SHORT_AXIS = 4 };

typedef struct Chooser {
    Choices choices;
    Arena *arena; /* the kernel's */
    Values pending;
} Chooser;

const Layout *default_layout(Arena *arena, Type type, Team team)
{
    int share = shape_elements(type.shape) / (team.warps * WARP_LANES);
    int vector = least(VECTOR_BYTES / most(4, elem_bytes(type.elem)), power_of_two_above(share));
    return blocked_layout(arena, (Blocked){type.shape, team, .axis = type.shape.rank - 1, .vector = vector});
}

static void offer(Chooser *chooser, Value *value, const Layout *layout)
{
    Choices *choices = &chooser->choices;
    if (!layout || !takes_layout(value) || choices->layout[value->id] || choices->symbolic[value->id] ||
        (value->def && !coalesces(choices, value->def, layout)))
        return;
    choices->layout[value->id] = layout;
    PUSH(choices->cx->scratch, &chooser->pending, value);
}

/* A reduction takes any layout, but a short axis is best in registers. */
static const Layout *before_reduction(Arena *arena, const Op *reduce, const Layout *layout)
{
    int axis = (int)attr_int(reduce, ATTR_AXIS, 0);
    int extent = operand(reduce, 0)->type.shape.dim[axis];
    return extent <= SHORT_AXIS && !layout_replicates(layout) ? layout_resize(arena, layout, axis, extent) : NULL;
}

static void offer_to_operands(Chooser *chooser, const Op *op, const Layout *layout)
{
    for (int i = 0; i < op->operand_count; i++) {
        if (takes_layout(operand(op, i)))
            offer(chooser, operand(op, i),
                  op->kind == OP_REDUCE ? before_reduction(chooser->arena, op, layout)
                                        : layout_backward(chooser->arena, op, i, layout));
    }
}

/* Offers `layout` to all that is result `index` of a loop, branch or wait at one time or another. */
static void offer_through(Chooser *chooser, const Op *op, int index, const Layout *layout)
{
    offer(chooser, result(op, index), layout);
    if (op_is(op, LOOP)) {
        Carried carried = loop_carried(op, index);
        offer(chooser, carried.inside, layout);
        offer(chooser, carried.initial->value, layout);
        offer(chooser, carried.next->value, layout);
    } else if (op->kind == OP_IF) {
        offer(chooser, operand(op->regions[0]->last, index), layout);
        offer(chooser, operand(op->regions[1]->last, index), layout);
    } else {
        offer(chooser, operand(op, index), layout);
    }
}

static bool passes_through(const Op *op)
{
    return op_is(op, CONTROL) || op->kind == OP_WAIT;
}

static void spread_to_user(Chooser *chooser, const Use *use, const Layout *layout)
{
    Op *user = use->user;
    Forwarding forwarding = forwarding_of(use);
    if (passes_through(forwarding.op)) {
        offer_through(chooser, forwarding.op, forwarding.index, layout);
        return;
    }
    const Layout *given = layout_forward(chooser->arena, user, use_index(use), layout);
    FOR_EACH (each, &user->results)
        offer(chooser, *each, given);
    if (user->kind == OP_REDUCE || op_is(user, COLLECTS)) {
        for (int i = 0; i < user->operand_count; i++)
            offer(chooser, operand(user, i), layout);
    }
    if ((user->kind == OP_STORE || user->kind == OP_PUT) && given && !chooser->choices.layout[user->id]) {
        const Layout *stored =
            coalesces(&chooser->choices, user, given) ? given : coalesced_layout(&chooser->choices, user, true);
        chooser->choices.layout[user->id] = stored;
        offer_to_operands(chooser, user, given);
    }
}

static void spread(Chooser *chooser)
{
    for (int next = 0; next < chooser->pending.count; next++) {
        Value *value = chooser->pending.items[next];
        const Layout *layout = chooser->choices.layout[value->id];
        const Op *source = value->def ? value->def : value->block->owner;
        int among = value->def ? source->results.count : value->block->arguments.count;
        if (passes_through(source))
            offer_through(chooser, source, value->index - (among - source->results.count), layout);
        else
            offer_to_operands(chooser, source, layout);
        FOR_USES (use, value)
            spread_to_user(chooser, use, layout);
    }
    chooser->pending.count = 0;
}

/* An accumulator in flight cannot be converted, so it has its product's layout all the way to its wait. */
static void seed_product(Chooser *chooser, const Op *mma)
{
    const Layout *layout =
        accumulator_layout(chooser->arena, unit_of(mma), result(mma, 0)->type.shape, attr_list(mma, ATTR_SPLIT));
    offer(chooser, result(mma, 0), layout);
    for (const Value *future = result(mma, 0); future->type.kind == TYPE_FUTURE && future->uses;) {
        Forwarding forwarding = forwarding_of(future->uses);
        if (!passes_through(forwarding.op))
            return;
        offer_through(chooser, forwarding.op, forwarding.index, layout);
        future = result(forwarding.op, forwarding.index);
    }
}

static void seed_received_sum(Chooser *chooser, const Op *read)
{
    IntList split = attr_list(tmem_home(operand(read, 0)), ATTR_SPLIT);
    offer(chooser, result(read, 0),
          accumulator_layout(chooser->arena, UNIT_TCGEN05, result(read, 0)->type.shape, split));
}

static void find_symbolic(Choices *choices, const Op *launch)
{
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->results.count != 1 || !takes_layout(result(op, 0)))
            continue;
        bool cheap = op->kind == OP_IOTA || (op_is(op, ELEMENTWISE | REARRANGES) && !op_is(op, COSTLY));
        int depth = 1;
        for (int i = 0; cheap && i < op->operand_count; i++) {
            cheap = type_is_scalar(operand(op, i)->type) || choices->symbolic[operand(op, i)->id];
            depth = most(depth, 1 + choices->symbolic[operand(op, i)->id]);
        }
        choices->symbolic[result(op, 0)->id] = cheap && depth <= MAX_SYMBOLIC_DEPTH ? depth : 0;
    }
}

static void seed_split(Chooser *chooser, const Op *hint)
{
    Value *value = result(hint, 0);
    IntList split = attr_list(hint, ATTR_SPLIT);
    Team team = team_of(hint);
    int64_t warps = 1;
    for (int i = 0; i < split.count; i++)
        warps *= split.items[i];
    if (warps != team.warps || split.count != value->type.shape.rank) {
        report_warning(chooser->choices.cx->diagnostics, hint->span,
                       "'split' is not honoured: it lists %lld warps, but the grid has %d", (long long)warps,
                       team.warps);
        return;
    }
    int vector = VECTOR_BYTES / most(4, elem_bytes(value->type.elem));
    offer(chooser, value,
          blocked_layout(chooser->arena, (Blocked){value->type.shape, team, split.count - 1, vector, .split = split}));
    spread(chooser);
}

/* A tile that is written with another axis contiguous than the one that it was read with. */
static void seed_transposition(Chooser *chooser, const Op *write)
{
    Type to = operand(write, 0)->type;
    Value *tile = operand(write, 1);
    to.shape = tile->type.shape;
    if (to.shape.rank == 2 && (elem_bytes(to.elem) == 1 || elem_bytes(to.elem) == 4) && team_of(write).blocks == 1 &&
        stored_axis(tile) == 1 - to.shared.inner)
        offer(chooser, tile, transposing_layout(chooser->arena, to, team_of(write)));
}

/* Each block of a cluster has all of such a result anyway, and what is sorted or scanned next must not span blocks. */
static void seed_in_each_block(Chooser *chooser, const Op *op)
{
    Team team = team_of(op);
    FOR_EACH (each, &op->results) {
        Layout layout = *default_layout(chooser->arena, (*each)->type, (Team){team.warps, 1});
        layout_add(&layout, LEVEL_BLOCK, team.blocks, NO_AXIS, 0);
        offer(chooser, *each, layout_keep(chooser->arena, &layout));
    }
}

/* A tile whose terms were reordered for a first operand's sake is best held as that is. */
static void seed_reordering(Chooser *chooser, const Op *write)
{
    Type to = operand(write, 0)->type;
    Value *tile = operand(write, 1);
    to.shape = tile->type.shape;
    if (to.shape.rank == 2 && elem_bytes(to.elem) == 2 && team_of(write).blocks == 1 && defined_by(tile, OP_RESHAPE) &&
        defined_by(operand(tile->def, 0), OP_PERMUTE) && to.shape.dim[to.shared.inner] % FRAGMENT_M == 0)
        offer(chooser, tile, matrices_layout(chooser->arena, to, team_of(write)));
}

/* Something that gets a layout of its own if none reaches it: an access, or else any tile. Of two accesses alike in
 * size, the one with the shorter vector leads: the other still coalesces in its layout, and not the other way round. */
typedef struct Seed {
    Op *access;
    Value *value;
    int elements, vector, order;
} Seed;

static int compare_seeds(const void *left, const void *right)
{
    const Seed *a = left;
    const Seed *b = right;
    return a->elements != b->elements ? b->elements - a->elements
           : a->vector != b->vector   ? a->vector - b->vector
                                      : a->order - b->order;
}

typedef VEC(Seed) Seeds;

static Seeds rank_seeds(const Choices *choices, const Op *launch)
{
    Arena *scratch = choices->cx->scratch;
    Seeds seeds = {0};
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op_is(op, READS | WRITES) && access_of(op).shape.rank > 0) {
            Access access = access_of(op);
            Contiguity contiguity = direct_contiguity(choices->facts, op);
            int vector = contiguity.source_axis < 0 ? VECTOR_BYTES + 1 : op->kind == OP_ATOMIC ? 1 : contiguity.vector;
            PUSH(scratch, &seeds, (Seed){op, NULL, shape_elements(access.shape), vector, seeds.count});
        }
        FOR_EACH (each, &op->results) {
            if (takes_layout(*each))
                PUSH(scratch, &seeds, (Seed){NULL, *each, shape_elements((*each)->type.shape), INT_MAX, seeds.count});
        }
    }
    if (seeds.count)
        qsort(seeds.items, (size_t)seeds.count, sizeof(Seed), compare_seeds);
    return seeds;
}

static void plant(Chooser *chooser, const Seed *seed)
{
    Choices *choices = &chooser->choices;
    if (!seed->access) {
        if (!choices->layout[seed->value->id])
            offer(chooser, seed->value, default_layout(chooser->arena, seed->value->type, team_of(seed->value->def)));
    } else if (seed->access->kind != OP_STORE) {
        offer(chooser, result(seed->access, 0), coalesced_layout(choices, seed->access, false));
    } else if (!choices->layout[seed->access->id]) {
        choices->layout[seed->access->id] = coalesced_layout(choices, seed->access, false);
        offer_to_operands(chooser, seed->access, choices->layout[seed->access->id]);
    }
    spread(chooser);
}

/* Each spreads before the products' layouts do, and before the next. */
static void seed_preferences(Chooser *chooser, Preferences preferences)
{
    Values products = chooser->pending;
    chooser->pending = (Values){0};
    FOR_EACH (preference, &preferences) {
        offer(chooser, preference->value, layout_keep(chooser->arena, preference->layout));
        spread(chooser);
    }
    chooser->pending = products;
}

Choices choose_layouts(PassContext *cx, Op *launch, Preferences preferences)
{
    int ids = cx->kernel->ids;
    Chooser chooser = {.arena = cx->kernel->arena};
    chooser.choices = (Choices){cx, facts_compute(cx->scratch, cx->kernel), NEW_ARRAY(cx->scratch, const Layout *, ids),
                                NEW_ARRAY(cx->scratch, int, ids)};
    find_symbolic(&chooser.choices, launch);

    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op_is(op, MULTIPLIES))
            seed_product(&chooser, op);
        else if (op->kind == OP_READ && moves_tmem(op))
            seed_received_sum(&chooser, op);
    }
    seed_preferences(&chooser, preferences);
    spread(&chooser);
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind == OP_HINT && attr_has(op, ATTR_SPLIT))
            seed_split(&chooser, op);
        if (op_is(op, COLLECTS) && team_of(op).blocks > 1)
            seed_in_each_block(&chooser, op);
        if (op->kind == OP_WRITE) {
            seed_transposition(&chooser, op);
            seed_reordering(&chooser, op);
        }
        if (op->kind == OP_COPY && via_of(op) == VIA_CP_ASYNC)
            offer_to_operands(&chooser, op, copy_layout(chooser.arena, op));
    }
    spread(&chooser);
    Seeds seeds = rank_seeds(&chooser.choices, launch);
    FOR_EACH (seed, &seeds)
        plant(&chooser, seed);
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind == OP_PUT && access_of(op).shape.rank > 0 && !chooser.choices.layout[op->id])
            chooser.choices.layout[op->id] =
                default_layout(chooser.arena, type_tile(operand(op, 0)->type.elem, access_of(op).shape), team_of(op));
    }
    return chooser.choices;
}
