#include "passes/sync/effects.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/aliasing.h"

static void add_shared(Arena *arena, Effects *effects, const Op *op, const Value *tile, bool writes)
{
    if (tile->type.kind == TYPE_SHARED &&
        (op->kind == OP_FETCH || writes_array(op) || !op_space(shared_home(tile)).lasting))
        PUSH(arena, effects, (Effect){.op = op, .home = shared_home(tile), .writes = writes});
}

static bool is_in_flight(const Value *sum)
{
    return sum->def && sum->type.kind != TYPE_TILE && (sum->def->kind == OP_MMA_ASYNC || op_is(sum->def, LOOP));
}

/* An asynchronous product reads until it retires, however many barriers have passed since it started. */
static void add_retired_reads(Arena *arena, Effects *effects, const Op *wait, const Value *future)
{
    while (is_in_flight(future)) {
        if (op_is(future->def, LOOP)) {
            add_retired_reads(arena, effects, wait, loop_carried(future->def, future->index).next->value);
            future = loop_carried(future->def, future->index).initial->value;
            continue;
        }
        add_shared(arena, effects, wait, operand(future->def, 0), false);
        add_shared(arena, effects, wait, operand(future->def, 1), false);
        future = operand(future->def, 2);
    }
}

/* Likewise a copy goes on until it is awaited. */
static void add_awaited_copies(Arena *arena, Effects *effects, const Op *await)
{
    for (const Op *op = await->prev; op && op->kind != OP_AWAIT_COPIES; op = op->prev) {
        Effects of_copy = op->kind == OP_COPY ? op_footprint(arena, op).before : (Effects){0};
        FOR_EACH (effect, &of_copy)
            PUSH(arena, effects, *effect);
    }
}

Footprint op_footprint(Arena *arena, const Op *op)
{
    Footprint footprint = {0};
    if (op->kind == OP_AWAIT_COPIES)
        add_awaited_copies(arena, &footprint.after, op);
    if (op_is(op, ACCESS) && operand(op, 0)->type.kind == TYPE_TENSOR && tensor_changes(op, operand(op, 0)))
        PUSH(arena, &footprint.before,
             (Effect){op, tensor_root(operand(op, 0)), .global = true, .writes = op_is(op, WRITES)});

    for (int i = 0; i < op->operand_count; i++) {
        if (op->kind == OP_WAIT)
            add_retired_reads(arena, &footprint.after, op, operand(op, i));
        else if (op->kind != OP_SLOT && !op_is(op, REARRANGES))
            add_shared(arena, &footprint.before, op, operand(op, i),
                       is_fill(op) || writes_array(op) || op->kind == OP_COUNT);
    }

    Space space = op_space(op);
    if (space.bytes && !space.lasting && op->kind != OP_BUFFER && op->kind != OP_RING) {
        PUSH(arena, &footprint.before, (Effect){.op = op, .home = op, .writes = true});
        PUSH(arena, &footprint.after, (Effect){.op = op, .home = op});
        footprint.has_barrier = via_of(op) != VIA_STAGING;
    }
    footprint.has_barrier |= (op->kind != OP_BUFFER && attr_has(op, ATTR_ALTERNATES)) || op->kind == OP_BARRIER ||
                             op->kind == OP_ARRIVE ||
                             (op->kind == OP_RECEIVE && !channel_joins_roles(operand(op, 0)->def));
    return footprint;
}

static const Layout *access_layout(const Op *op)
{
    return op->kind == OP_STORE ? access_of(op).value->type.layout : result(op, 0)->type.layout;
}

/* Whether each element is touched by the same one thread both times; or by the same warp, whose lanes meet ahead of a
 * TMA store. */
static bool same_threads(const Op *a, const Op *b)
{
    Access first = access_of(a);
    Access second = access_of(b);
    bool same = a->kind != OP_COPY && b->kind != OP_COPY &&
                (via_of(a) == via_of(b) || (is_bulk_store(b) && via_of(a) != VIA_STAGING)) &&
                first.source == second.source && first.gather_axis < 0 && !layout_replicates(access_layout(a)) &&
                layout_equal(access_layout(a), access_layout(b));
    for (int axis = 0; same && axis < first.rank; axis++)
        same = first.index[axis] == second.index[axis] && first.box[axis] == second.box[axis] &&
               first.step[axis] == second.step[axis];
    return same;
}

/* Nothing shows in which order two such updates happened. */
static bool updates_commute(const Op *a, const Op *b)
{
    Update update = (Update)attr_int(a, ATTR_UPDATE, UPDATE_ADD);
    return attr_has(a, ATTR_UPDATE) && attr_has(b, ATTR_UPDATE) && !result(a, 0)->uses && !result(b, 0)->uses &&
           update == attr_int(b, ATTR_UPDATE, UPDATE_ADD) && update != UPDATE_XCHG && update != UPDATE_CAS &&
           update != UPDATE_STORE;
}

static bool bytes_overlap(const Op *a, const Op *b)
{
    int64_t x = attr_int(a, ATTR_OFFSET, 0);
    int64_t y = attr_int(b, ATTR_OFFSET, 0);
    return x < y + op_space(b).bytes && y < x + op_space(a).bytes;
}

/* A copy that follows a receive refills the slot that the receive's barrier found free. */
static bool follows_receive(const Op *copy, const Op *ring)
{
    FOR_USES (use, operand(ring, 0)) {
        if (use->user->kind == OP_RECEIVE && op_ancestor_in(copy, use->user->block))
            return true;
    }
    return false;
}

bool effects_conflict(const Facts *facts, const Effect *earlier, const Effect *later)
{
    if (earlier->global != later->global || (!earlier->writes && !later->writes))
        return false;
    if (earlier->global) {
        if (tensor_is_aliased(operand(earlier->op, 0)))
            return tensor_is_aliased(operand(later->op, 0));
        return earlier->home == later->home && !updates_commute(earlier->op, later->op) &&
               (earlier->stale || !same_threads(earlier->op, later->op)) &&
               may_alias(may_alias_later(facts, earlier->op, later->op));
    }
    if (earlier->op->kind == OP_COUNT && later->op->kind == OP_COUNT && earlier->home == later->home)
        return false;
    if (earlier->home->kind == OP_ARRAY && later->home->kind == OP_ARRAY && updates_commute(earlier->op, later->op) &&
        operand(earlier->op, 0) == operand(later->op, 0))
        return false;
    /* What follows a copy into a ring touches another slot, or comes after a receive. */
    if (earlier->home == later->home && earlier->home->kind == OP_RING &&
        (earlier->writes || follows_receive(later->op, later->home)))
        return false;
    return bytes_overlap(earlier->home, later->home);
}
