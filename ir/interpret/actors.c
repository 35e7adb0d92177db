/* The scheduler. Each actor runs the whole body of its grid, and skips the other roles. It stops ahead of every
 * operation that may have to wait, and ahead of every atomic, since it may be spinning on one. The actors then take
 * turns in a fixed order, so a run is repeatable.
 *
 * An actor needs no stack of its own. The IR is structured and all its state is in the pool, so stopping is an early
 * return, and going on is a descent through the regions around the operation: see `resume` in interpreter.h. */
#include "ir/interpret/actors.h"

#include <stdlib.h>
#include <string.h>

void *cluster_allocate(Interpreter *in, Cluster *cluster, const Op *op, size_t count, size_t item_bytes)
{
    void *memory = spend_work(in, op, (int64_t)count)
                       ? allocate_zeroed(in, op->span, count, item_bytes, "the roles and shared memory of a point")
                       : NULL;
    PUSH(cluster->arena, &cluster->allocations, memory);
    return memory;
}

const char *actor_name(Arena *arena, const Actor *actor)
{
    if (actor->cluster->blocks == 1)
        return actor_string(arena, actor->op);
    if (actor->op->kind != OP_ROLE)
        return arena_format(arena, "block %d", actor->rank);
    return arena_format(arena, "%s of block %d", actor_string(arena, actor->op), actor->rank);
}

bool is_padding(const Interpreter *in)
{
    return in->actor && in->actor->padding;
}

bool run_role(Interpreter *in, const Op *op)
{
    return op != in->actor->op || run_block(in, op->regions[0]);
}

void run_cluster_rank(Interpreter *in, const Op *op)
{
    const Op *grid = op_enclosing(op, OP_GRID);
    int axis = (int)attr_int(op, ATTR_AXIS, 0);
    int rank = in->actor->rank;
    for (int later = grid->regions[0]->arguments.count - 1; later > axis; later--)
        rank /= cluster_length(grid, later);
    *cells(in, result(op, 0)) = (Cell)(rank % cluster_length(grid, axis));
}

bool actor_reaches(Interpreter *in, const Op *op)
{
    Actor *actor = in->actor;
    if (in->resume) {
        in->resume = op == in->resume ? NULL : in->resume;
        return true;
    }
    if (!check_borrows(in, op))
        return false;
    if (op->kind != OP_SEND && op->kind != OP_TAKE && op->kind != OP_AWAIT && op->kind != OP_CLUSTER_SYNC &&
        op->kind != OP_ATOMIC && op->kind != OP_UPDATE)
        return true;
    if (op->kind == OP_CLUSTER_SYNC)
        publish(actor, &actor->cluster->synced[actor->syncs.seen++ % CLOCK_TURNS]);
    actor->stopped_at = op;
    return false;
}

/* Gives the actor's grid variables their values. */
static void place_actor(const Interpreter *in, const GridWalk *walk, Actor *actor)
{
    const Block *body = walk->grid->regions[0];
    for (int axis = body->arguments.count - 1, rank = actor->rank; axis >= 0; axis--) {
        Range range = walk->ranges[axis];
        Cell within = (Cell)(rank % walk->cluster[axis]);
        rank /= walk->cluster[axis];
        actor->padding |= within >= range.trips - walk->trip[axis];
        actor->pool[in->slots[argument(body, axis)->id].offset] = range.low + (walk->trip[axis] + within) * range.step;
    }
}

static bool create_actor(Interpreter *in, const GridWalk *walk, Cluster *cluster, const Op *op, int rank)
{
    Actor actor = {.cluster = cluster, .op = op, .index = cluster->actors.count, .rank = rank};
    actor.pool = cluster_allocate(in, cluster, op, in->pool_cells, sizeof(Cell));
    actor.borrows = actor.pool ? cluster_allocate(in, cluster, op, (size_t)in->ids, sizeof *actor.borrows) : NULL;
    if (!actor.borrows)
        return false;
    memcpy(actor.pool, in->pool, in->pool_cells * sizeof(Cell));
    actor.tensors = arena_copy(cluster->arena, in->tensors, (size_t)in->tensor_count * sizeof(Array));
    place_actor(in, walk, &actor);

    actor.progress = NEW_ARRAY(cluster->arena, Progress, cluster->block_objects);
    FOR_NESTED_OPS (inner, op->regions[0]) {
        if (inner->kind == OP_TAKE || inner->kind == OP_AWAIT)
            progress_with(&actor, operand(inner, 0)->def)->follows = true;
        actor.syncs.follows |= inner->kind == OP_CLUSTER_SYNC;
    }
    PUSH(cluster->arena, &cluster->actors, actor);
    return true;
}

static bool create_block(Interpreter *in, const GridWalk *walk, Cluster *cluster, int rank)
{
    int objects = 0;
    FOR_OPS (op, walk->grid->regions[0]) {
        if (!op_declares(op) || op->kind == OP_RING)
            continue;
        cluster->object_numbers[op->id] = objects++;
        if (!create_object(in, cluster, op))
            return false;
    }
    cluster->block_objects = objects;

    const Op *role = first_role(walk->grid);
    if (!role)
        return create_actor(in, walk, cluster, walk->grid, rank);
    while (role->kind == OP_ROLE && create_actor(in, walk, cluster, role, rank))
        role = role->next;
    return role->kind != OP_ROLE;
}

static bool create_cluster(Interpreter *in, const GridWalk *walk, Cluster *cluster)
{
    for (int axis = 0; axis < walk->grid->regions[0]->arguments.count; axis++)
        cluster->blocks *= walk->cluster[axis];
    cluster->object_numbers = NEW_ARRAY(cluster->arena, int, in->ids);
    for (int rank = 0; rank < cluster->blocks; rank++) {
        if (!create_block(in, walk, cluster, rank))
            return false;
    }
    FOR_EACH (actor, &cluster->actors) {
        actor->clock = NEW_ARRAY(cluster->arena, int64_t, cluster->actors.count);
        actor->clock[actor->index] = 1;
    }
    return true;
}

static void switch_to(Interpreter *in, Actor *actor)
{
    in->actor = actor;
    in->pool = actor->pool;
    in->tensors = actor->tensors;
}

/* Runs the actor until it stops or ends. */
static bool take_turn(Interpreter *in, const Block *body, Actor *actor)
{
    switch_to(in, actor);
    in->resume = actor->stopped_at;
    actor->stopped_at = NULL;
    if (in->resume && in->resume->kind == OP_ATOMIC) {
        publish(actor, &actor->cluster->atomics);
        observe(actor, actor->cluster->atomics);
    }
    actor->ended = run_block(in, body);
    return actor->ended || actor->stopped_at;
}

/* After an error, the actor at fault is the running one. */
static bool run_actors(Interpreter *in, const Block *body, Cluster *cluster)
{
    for (bool moved = true; moved;) {
        moved = false;
        FOR_EACH (actor, &cluster->actors) {
            if (actor->ended || (actor->stopped_at && !can_go_on(actor)))
                continue;
            if (!take_turn(in, body, actor))
                return false;
            moved = true;
        }
    }
    FOR_EACH (actor, &cluster->actors) {
        switch_to(in, actor);
        if (!actor->ended) {
            report_deadlock(in, cluster);
            return false;
        }
    }
    FOR_EACH (actor, &cluster->actors) {
        switch_to(in, actor);
        if (!check_balance(in, actor))
            return false;
    }
    return true;
}

bool run_cluster(Interpreter *in, const GridWalk *walk)
{
    const Block *body = walk->grid->regions[0];
    Actor outside = {.pool = in->pool, .tensors = in->tensors};
    Cluster cluster = {.arena = arena_create(), .blocks = 1};
    bool finished = create_cluster(in, walk, &cluster) && run_actors(in, body, &cluster);

    /* A message will name the point at fault. */
    FOR_EACH (each, &body->arguments)
        outside.pool[in->slots[(*each)->id].offset] = *cells(in, *each);
    switch_to(in, &outside);
    in->actor = NULL;
    FOR_EACH (each, &cluster.allocations)
        free(*each);
    arena_destroy(cluster.arena);
    return finished;
}
