/* What the interpreter finds wrong in an explicit grid: deadlock, imbalance, use after release, and races.
 *
 * Races are found with vector clocks, so they show whichever way the actors happened to take turns. */
#include "ir/interpret/actors.h"

#include <inttypes.h>

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static const char *what_it_awaits(Arena *arena, const Actor *actor)
{
    const Op *op = actor->stopped_at;
    if (op->kind == OP_CLUSTER_SYNC)
        return arena_format(arena, "for the others to reach their cluster_sync number %" PRId64, actor->syncs.seen);
    const Object *object = object_in(actor->cluster, actor->rank, operand(op, 0)->def);
    const char *name = object_string(arena, object->op);
    const char *step = object->multicast ? ", in step with the cluster" : "";
    int64_t seen = progress_with(actor, object->op)->seen;
    if (op->kind == OP_SEND)
        return arena_format(arena, "for a free slot of %s%s, after %" PRId64 " send%s", name, step, object->count,
                            plural(object->count));
    if (op->kind == OP_TAKE)
        return arena_format(arena, "to receive from %s%s, after %" PRId64 " slot%s", name, step, seen, plural(seen));
    int64_t arrivals = attr_int(object->op, ATTR_ARRIVALS, 1);
    return arena_format(arena, "for phase %" PRId64 " of %s, which has %" PRId64 " of its %" PRId64 " arrival%s",
                        seen + 1, name, object->count - seen * arrivals, arrivals, plural(arrivals));
}

void report_deadlock(Interpreter *in, const Cluster *cluster)
{
    report_error(in->diagnostics, in->actor->stopped_at->span, "deadlock: all that have not ended are waiting");
    FOR_EACH (actor, &cluster->actors) {
        const char *name = actor_name(in->arena, actor);
        if (actor->ended)
            report_note(in->diagnostics, (Span){0}, "%s has ended", name);
        else
            report_note(in->diagnostics, actor->stopped_at->span, "%s waits at line %u %s", name,
                        actor->stopped_at->span.line, what_it_awaits(in->arena, actor));
    }
}

__attribute__((format(printf, 4, 5))) static bool unbalanced(Interpreter *in, const Object *object, const Op *at,
                                                             const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report_error(in->diagnostics, at->span, "%s ends the point unbalanced: %s", object_string(in->arena, object->op),
                 arena_vformat(in->arena, format, arguments));
    va_end(arguments);
    return false;
}

static bool has_follower(const Cluster *cluster, const Object *object)
{
    FOR_EACH (actor, &cluster->actors) {
        if (progress_with(actor, object->op)->follows)
            return true;
    }
    return false;
}

static bool check_channel(Interpreter *in, const Actor *actor, const Object *channel)
{
    const Progress *progress = progress_with(actor, channel->op);
    int64_t sent = channel->count;
    if (sent && !has_follower(actor->cluster, channel))
        return unbalanced(in, channel, channel->last, "it has had %" PRId64 " send%s, but nothing receives from it",
                          sent, plural(sent));
    if (progress->follows && progress->seen < sent)
        return unbalanced(in, channel, channel->last, "it has had %" PRId64 " send%s, but %s received %" PRId64, sent,
                          plural(sent), actor_name(in->arena, actor), progress->seen);
    if (progress->released < progress->seen)
        return unbalanced(in, channel, progress->last_seen, "%s received %" PRId64 " slot%s, but released %" PRId64,
                          actor_name(in->arena, actor), progress->seen, plural(progress->seen), progress->released);
    return true;
}

static bool check_signal(Interpreter *in, const Actor *actor, const Object *signal)
{
    const Progress *progress = progress_with(actor, signal->op);
    int64_t arrivals = attr_int(signal->op, ATTR_ARRIVALS, 1);
    int64_t phases = signal->count / arrivals;
    if (signal->count % arrivals)
        return unbalanced(in, signal, signal->last, "its last phase has %" PRId64 " of its %" PRId64 " arrivals",
                          signal->count % arrivals, arrivals);
    if (progress->follows && progress->seen < phases)
        return unbalanced(in, signal, signal->last, "it has had %" PRId64 " phase%s, but %s waited for %" PRId64,
                          phases, plural(phases), actor_name(in->arena, actor), progress->seen);
    return true;
}

bool check_balance(Interpreter *in, const Actor *actor)
{
    const Cluster *cluster = actor->cluster;
    for (int i = 0; i < cluster->block_objects; i++) {
        const Object *object = object_in(cluster, actor->rank, cluster->objects.items[i].op);
        if ((object->op->kind == OP_CHANNEL && !check_channel(in, actor, object)) ||
            (object->op->kind == OP_SIGNAL && !check_signal(in, actor, object)))
            return false;
    }
    return true;
}

bool check_borrows(Interpreter *in, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        const Op *take = borrowed_from(operand(op, i));
        const Progress *progress = take ? progress_with(in->actor, operand(take, 0)->def) : NULL;
        if (progress && progress->released > in->actor->borrows[take->id]) {
            report_use_after_release(in->diagnostics, SEVERITY_ERROR, op, progress->last_release);
            return false;
        }
    }
    return true;
}

static void merge_clocks(const Cluster *cluster, int64_t *into, const int64_t *from)
{
    for (int i = 0; from && i < cluster->actors.count; i++)
        into[i] = from[i] > into[i] ? from[i] : into[i];
}

void publish(Actor *actor, Clock *clock)
{
    if (!*clock)
        *clock = NEW_ARRAY(actor->cluster->arena, int64_t, actor->cluster->actors.count);
    merge_clocks(actor->cluster, *clock, actor->clock);
    actor->clock[actor->index]++;
}

void observe(Actor *actor, const int64_t *clock)
{
    merge_clocks(actor->cluster, actor->clock, clock);
}

static bool is_unordered(const Actor *actor, Touch earlier)
{
    return earlier.epoch && earlier.epoch > actor->clock[earlier.actor->index];
}

void warn_of_race(Interpreter *in, const Op *op, const Object *array, int64_t position)
{
    Touch other = array->writes[position];
    bool both_atomic = op->kind == OP_UPDATE && other.op && other.op->kind == OP_UPDATE;
    if ((both_atomic || !is_unordered(in->actor, other)) && writes_array(op))
        other = array->reads[position];
    if (!is_unordered(in->actor, other) || in->raced[op->id])
        return;
    in->raced[op->id] = true;
    report_warning(
        in->diagnostics, op->span, "a race on %s: no barrier or channel orders this %s by %s with a %s by %s",
        object_string(in->arena, array->op), writes_array(op) ? "write" : "read", actor_name(in->arena, in->actor),
        writes_array(other.op) ? "write" : "read", actor_name(in->arena, other.actor));
    report_note(in->diagnostics, other.op->span, "that is here");
}
