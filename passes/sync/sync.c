/* Puts barriers and proxy fences where the threads of a role would otherwise race.
 *
 * It walks each role in order, with the set of effects since the last barrier. An operation that conflicts with one
 * of them gets a barrier ahead of it. A loop is walked until the set at its head stops growing, since a write in one
 * iteration may conflict with a read in the one before. Global memory is treated like shared memory, because a point's
 * accesses take effect in source order whichever threads make them; but between points it needs no order. */
#include "passes/sync/effects.h"
#include "passes/sync/fences.h"

enum { MAX_PENDING = 64 /* past this, a barrier is cheaper than the bookkeeping */ };

typedef struct Syncer {
    PassContext *cx;
    bool across_blocks; /* a point's global accesses come from several blocks */
    Effects *heads;     /* by a loop's id: its set when last walked, or loops d deep would be walked 2^d times */
    const Facts *facts;
} Syncer;

/* The global effects, or the shared ones. Sets are never changed in place, so that branches can share them. */
static Effects only(const Syncer *syncer, Effects effects, bool global)
{
    Effects kept = {0};
    FOR_EACH (effect, &effects) {
        if (effect->global == global)
            PUSH(syncer->cx->scratch, &kept, *effect);
    }
    return kept;
}

static bool includes(Effects effects, const Effect *wanted)
{
    FOR_EACH (effect, &effects) {
        if (effect->op == wanted->op && effect->home == wanted->home && effect->writes == wanted->writes &&
            effect->stale >= wanted->stale)
            return true;
    }
    return false;
}

static Effects join(const Syncer *syncer, Effects a, Effects b, bool b_is_stale)
{
    a.capacity = a.count;
    FOR_EACH (each, &b) {
        Effect effect = *each;
        effect.stale |= b_is_stale && effect.global;
        if (!includes(a, &effect))
            PUSH(syncer->cx->scratch, &a, effect);
    }
    return a;
}

static Effects after_barrier(const Syncer *syncer, Effects pending, const Op *barrier)
{
    return syncer->across_blocks && !attr_has(barrier, ATTR_ACROSS_BLOCKS) ? only(syncer, pending, true) : (Effects){0};
}

static Op *build_barrier(const Syncer *syncer, Builder b, bool global)
{
    Op *barrier = build_op(&b, OP_BARRIER, NULL, 0);
    if (global && syncer->across_blocks)
        attr_set(b.kernel, barrier, ATTR_ACROSS_BLOCKS, true);
    return barrier;
}

/* Puts a barrier ahead of `op` if any of these effects must wait for a pending one. */
static Effects separate(const Syncer *syncer, Op *op, Effects pending, Effects coming)
{
    bool global = pending.count > MAX_PENDING && coming.count > 0;
    bool conflict = global;
    FOR_EACH (earlier, &pending) {
        FOR_EACH (later, &coming) {
            bool found = effects_conflict(syncer->facts, earlier, later);
            conflict |= found;
            global |= found && later->global;
        }
    }
    if (!conflict)
        return pending;
    return after_barrier(syncer, pending, build_barrier(syncer, builder_before(syncer->cx->kernel, op), global));
}

static Effects sync_op(const Syncer *syncer, Op *op, Effects pending)
{
    Footprint footprint = op_footprint(syncer->cx->scratch, op);
    pending = join(syncer, separate(syncer, op, pending, footprint.before), footprint.before, false);
    return join(syncer, footprint.has_barrier ? after_barrier(syncer, pending, op) : pending, footprint.after, false);
}

static Effects sync_block(const Syncer *syncer, Block *block, Effects pending);

/* What an iteration must wait for that was done before the loop, it waits for there, once. */
static Effects enter_loop(const Syncer *syncer, Op *loop, Effects pending)
{
    for (Op *op = loop->regions[0]->first; op && pending.count; op = op->next) {
        Footprint footprint = op_is(op, CONTROL) ? (Footprint){0} : op_footprint(syncer->cx->scratch, op);
        pending = separate(syncer, loop, pending, footprint.before);
        if (footprint.has_barrier)
            break;
    }
    return pending;
}

static Effects sync_loop(const Syncer *syncer, Op *loop, Effects head)
{
    bool over_points = attr_has(loop, ATTR_POINTS);
    head = enter_loop(syncer, loop, head);
    head = join(syncer, head, syncer->heads[loop->id], false);
    for (int known = -1; known != head.count;) {
        known = head.count;
        Effects end = sync_block(syncer, loop->regions[0], head);
        head = join(syncer, head, over_points ? only(syncer, end, false) : end, true);
    }
    return syncer->heads[loop->id] = head;
}

static Effects sync_block(const Syncer *syncer, Block *block, Effects pending)
{
    FOR_OPS (op, block) {
        if (op_is(op, LOOP)) {
            pending = sync_loop(syncer, op, pending);
        } else if (op->kind == OP_IF) {
            Effects taken = sync_block(syncer, op->regions[0], pending);
            pending = join(syncer, taken, sync_block(syncer, op->regions[1], pending), false);
        } else if (op->kind == OP_ROLE) {
            sync_block(syncer, op->regions[0], (Effects){0});
        } else {
            pending = sync_op(syncer, op, pending);
        }
    }
    return pending;
}

/* An ordered atomic speaks for the whole point: a release for what every thread did before it, and an acquire for
 * what every thread does after. */
static void order_atomic(const Syncer *syncer, Op *atomic)
{
    Ordering ordering = (Ordering)attr_int(atomic, ATTR_ORDERING, ORDERING_RELAXED);
    if (ordering == ORDERING_RELEASE || ordering == ORDERING_ACQ_REL)
        build_barrier(syncer, builder_before(syncer->cx->kernel, atomic), true);
    if (ordering == ORDERING_ACQUIRE || ordering == ORDERING_ACQ_REL)
        build_barrier(syncer, builder_after(syncer->cx->kernel, atomic), true);
}

/* Whether a warpgroup may have to wait for others there. A branch that only computes, as for a mask, is safe. */
static bool may_meet(PassContext *cx, const Op *op)
{
    FOR_OP_AND_NESTED (inner, op) {
        bool computes = op_is(inner, PURE) || inner->kind == OP_IF || inner->kind == OP_YIELD;
        if (op_footprint(cx->scratch, inner).has_barrier || (op_is(op, CONTROL) && !computes))
            return true;
    }
    return false;
}

/* A warpgroup that met a barrier during its turn would wait for the others, which wait for their turns. */
static void clear_turn(PassContext *cx, Op *take)
{
    for (Op *op = take->next; op->kind != OP_PASS_TURN; op = op->next) {
        if (may_meet(cx, op)) {
            Builder b = builder_after(cx->kernel, op);
            op_move(&b, take);
            op = take;
        }
    }
}

static bool sync_launch(PassContext *cx, Op *launch)
{
    Syncer syncer = {cx, attr_int(launch, ATTR_BLOCKS, 1) > 1, NEW_ARRAY(cx->scratch, Effects, cx->kernel->ids), NULL};
    await_copies(cx->kernel, launch);
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind == OP_ATOMIC)
            order_atomic(&syncer, op);
    }
    order_bulk_stores(cx, launch);
    add_proxy_fences(cx->kernel, launch);
    order_tcgen05(cx->kernel, launch);
    syncer.facts = facts_compute(cx->scratch, cx->kernel);
    sync_block(&syncer, launch->regions[0], (Effects){0});
    Ops turns = collect_ops(cx->scratch, launch->regions[0], OP_TAKE_TURN);
    FOR_EACH (each, &turns)
        clear_turn(cx, *each);
    return true;
}

bool run_sync(PassContext *cx)
{
    return for_each_launch(cx, sync_launch);
}
