/* Channels, signals and arrays. Each is a few counters that only grow, so whether an actor must wait is a comparison.
 * The value of an object is the rank of the block that has it. */
#include "ir/interpret/actors.h"

#include "ir/core/scalar.h"

#include <string.h>

static int64_t stages_of(const Op *channel)
{
    return attr_int(channel, ATTR_STAGES, 1);
}

static bool create_channel(Interpreter *in, Cluster *cluster, Object *channel)
{
    for (int i = 0; channel_ring(channel->op, i); i++)
        channel->slot_cells += (size_t)shape_elements(result(channel_ring(channel->op, i), 0)->type.shape);
    FOR_USES (use, result(channel->op, 0))
        channel->multicast |= attr_has(use->user, ATTR_MULTICAST);
    size_t count = channel->slot_cells * (size_t)stages_of(channel->op);
    channel->data = cluster_allocate(in, cluster, channel->op, count, sizeof(Cell));
    return channel->data != NULL;
}

static size_t element_count(const Object *array)
{
    return (size_t)shape_elements(result(array->op, 0)->type.shape);
}

static void poison(Object *array)
{
    memset(array->data, POISON, element_count(array) * (size_t)elem_bytes(result(array->op, 0)->type.elem));
}

static bool create_array(Interpreter *in, Cluster *cluster, Object *array)
{
    size_t count = element_count(array);
    array->writes = cluster_allocate(in, cluster, array->op, 2 * count, sizeof(Touch));
    array->data = array->writes ? cluster_allocate(in, cluster, array->op, count, sizeof(Cell)) : NULL;
    if (!array->data)
        return false;
    array->reads = array->writes + count;
    poison(array);
    return true;
}

bool create_object(Interpreter *in, Cluster *cluster, const Op *declaration)
{
    PUSH(cluster->arena, &cluster->objects, (Object){.op = declaration});
    Object *object = &cluster->objects.items[cluster->objects.count - 1];
    if (declaration->kind == OP_CHANNEL)
        return create_channel(in, cluster, object);
    return declaration->kind != OP_ARRAY || create_array(in, cluster, object);
}

/* The object, of whichever block, that is the operation's first operand. */
static Object *object_of(const Interpreter *in, const Op *op)
{
    const Value *object = operand(op, 0);
    return object_in(in->actor->cluster, (int)i64_of(in, object), shared_object(object));
}

/* Whether that block's end of the channel holds up this actor's. */
static bool in_step(const Actor *actor, const Op *channel, int rank)
{
    return rank == actor->rank || object_in(actor->cluster, rank, channel)->multicast;
}

/* Without a receiver, no slot is ever freed. */
static bool can_send(const Actor *sender, const Op *channel)
{
    int64_t needed = object_in(sender->cluster, sender->rank, channel)->count - stages_of(channel) + 1;
    bool received = false;
    FOR_EACH (actor, &sender->cluster->actors) {
        const Progress *progress = progress_with(actor, channel);
        if (progress->follows && in_step(sender, channel, actor->rank) && progress->released < needed)
            return false;
        received |= progress->follows;
    }
    return received || needed <= 0;
}

static bool can_take(const Actor *actor, const Op *channel)
{
    for (int rank = 0; rank < actor->cluster->blocks; rank++) {
        if (in_step(actor, channel, rank) &&
            object_in(actor->cluster, rank, channel)->count <= progress_with(actor, channel)->seen)
            return false;
    }
    return true;
}

static bool has_phase(const Actor *actor, const Op *signal)
{
    int64_t phases = object_in(actor->cluster, actor->rank, signal)->count / attr_int(signal, ATTR_ARRIVALS, 1);
    return phases > progress_with(actor, signal)->seen;
}

static bool all_have_synced(const Actor *waiter)
{
    FOR_EACH (actor, &waiter->cluster->actors) {
        if (actor->syncs.follows && actor->syncs.seen < waiter->syncs.seen)
            return false;
    }
    return true;
}

bool can_go_on(const Actor *actor)
{
    const Op *op = actor->stopped_at;
    switch (op->kind) {
    case OP_SEND: return can_send(actor, operand(op, 0)->def);
    case OP_TAKE: return can_take(actor, operand(op, 0)->def);
    case OP_AWAIT: return has_phase(actor, operand(op, 0)->def);
    case OP_CLUSTER_SYNC: return all_have_synced(actor);
    default: return true;
    }
}

static Cell *slot_at(const Object *channel, int64_t turn)
{
    return (Cell *)channel->data + (size_t)(turn % stages_of(channel->op)) * channel->slot_cells;
}

void run_send(Interpreter *in, const Op *op)
{
    Actor *actor = in->actor;
    Object *channel = object_of(in, op);
    int64_t turn = channel->count++;
    int64_t replaced = turn - stages_of(channel->op);
    for (int rank = 0; rank < actor->cluster->blocks && replaced >= 0; rank++) {
        if (in_step(actor, channel->op, rank))
            observe(actor, object_in(actor->cluster, rank, channel->op)->freed[replaced % CLOCK_TURNS]);
    }
    Cell *slot = slot_at(channel, turn);
    for (int i = 1; i < op->operand_count; i++) {
        memcpy(slot, cells(in, operand(op, i)), (size_t)cell_count(in, operand(op, i)) * sizeof *slot);
        slot += cell_count(in, operand(op, i));
    }
    channel->last = op;
    publish(actor, &channel->filled[turn % CLOCK_TURNS]);
}

/* Counts a take or an await, and gives its number. */
static int64_t see_next(Interpreter *in, const Op *op)
{
    const Object *object = object_of(in, op);
    Progress *progress = progress_with(in->actor, object->op);
    observe(in->actor, object->filled[progress->seen % CLOCK_TURNS]);
    progress->last_seen = op;
    return progress->seen++;
}

void run_take(Interpreter *in, const Op *op)
{
    in->actor->borrows[op->id] = see_next(in, op);
    const Cell *slot = slot_at(object_of(in, op), in->actor->borrows[op->id]);
    FOR_EACH (each, &op->results) {
        memcpy(cells(in, *each), slot, (size_t)cell_count(in, *each) * sizeof *slot);
        slot += cell_count(in, *each);
    }
}

bool run_slot_release(Interpreter *in, const Op *op)
{
    Object *channel = object_of(in, op);
    Progress *progress = progress_with(in->actor, channel->op);
    if (progress->released == progress->seen) {
        report_error(in->diagnostics, op->span, "%s releases a slot of %s, but holds none",
                     actor_name(in->arena, in->actor), object_string(in->arena, channel->op));
        return false;
    }
    progress->last_release = op;
    publish(in->actor, &channel->freed[progress->released++ % CLOCK_TURNS]);
    return true;
}

void run_arrive(Interpreter *in, const Op *op)
{
    Object *signal = object_of(in, op);
    int64_t phase = signal->count++ / attr_int(signal->op, ATTR_ARRIVALS, 1);
    signal->last = op;
    publish(in->actor, &signal->filled[phase % CLOCK_TURNS]);
}

void run_await(Interpreter *in, const Op *op)
{
    see_next(in, op);
}

void run_cluster_sync(Interpreter *in)
{
    observe(in->actor, in->actor->cluster->synced[(in->actor->syncs.seen - 1) % CLOCK_TURNS]);
}

void run_declaration(Interpreter *in, const Op *op)
{
    *cells(in, result(op, 0)) = (Cell)in->actor->rank;
}

void run_peer(Interpreter *in, const Op *op)
{
    Cell operands[] = {*cells(in, operand(op, 1)), (Cell)in->actor->cluster->blocks};
    *cells(in, result(op, 0)) = scalar_evaluate(OP_MOD, ELEM_I64, ELEM_I64, operands);
}

char *array_data(const Interpreter *in, const Op *access)
{
    return object_of(in, access)->data;
}

/* A write through one array leaves the others in its bytes unspecified. */
static void occupy(Interpreter *in, const Op *op, Object *array)
{
    Object *first = object_in(in->actor->cluster, (int)i64_of(in, operand(op, 0)), array_root(array->op));
    Object *evicted = first->occupant;
    first->occupant = array;
    if (!evicted || evicted == array)
        return;
    poison(evicted);
    for (size_t i = 0; i < element_count(evicted); i++)
        warn_of_race(in, op, evicted, (int64_t)i);
}

void touch_array(Interpreter *in, const Op *op, const int64_t *positions, int count)
{
    Object *array = object_of(in, op);
    if (writes_array(op))
        occupy(in, op, array);
    Touch now = {in->actor, op, in->actor->clock[in->actor->index]};
    for (int i = 0; i < count; i++) {
        if (positions[i] == OUTSIDE)
            continue;
        warn_of_race(in, op, array, positions[i]);
        (writes_array(op) ? array->writes : array->reads)[positions[i]] = now;
    }
}
