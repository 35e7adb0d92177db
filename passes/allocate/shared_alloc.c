/* Gives each user of shared memory a byte offset, and each channel as many stages as fit.
 *
 * Users that are never live together may overlap, so an epilogue can reuse the main loop's space. A buffer stays live
 * until the wait that retires its last asynchronous reader. Roles run at once, so what belongs to different roles, or
 * to a channel between them, never overlaps. */
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/estimate/estimate.h"
#include "passes/pass.h"

#include <limits.h>
#include <stdlib.h>

enum {
    /* Sharing bytes costs a barrier, which a reduction's few words are not worth. */
    SMALL_BYTES = 512,
    SMALL_TOTAL_BYTES = 2048,
    LISTED_USERS = 6,
};

typedef struct User {
    Op *op;
    const Op *role;
    int first, last; /* its life, in operations from the launch's start */
    Space space;
    int offset;
} User;

typedef VEC(User) Users;

static int number_ops(const Block *block, int next, int *ends)
{
    FOR_OPS (op, block) {
        next++;
        for (int i = 0; i < op_info[op->kind].regions; i++)
            next = number_ops(op->regions[i], next, ends);
        ends[op->id] = next;
    }
    return next;
}

static Users find_users(PassContext *cx, const Op *launch)
{
    int *ends = NEW_ARRAY(cx->scratch, int, cx->kernel->ids);
    number_ops(launch->regions[0], 0, ends);

    Users users = {0};
    int small_bytes = 0;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        User user = {op, op_enclosing(op, OP_ROLE), ends[op->id], ends[op->id], op_space(op), 0};
        if (!user.space.bytes)
            continue;
        const Op *last = op->kind == OP_BUFFER || op->kind == OP_RING ? last_user(result(op, 0), op->block) : NULL;
        user.last = last ? ends[last->id] : user.last;
        bool small = user.space.bytes <= SMALL_BYTES && small_bytes + user.space.bytes <= SMALL_TOTAL_BYTES;
        small_bytes += small ? user.space.bytes : 0;
        if (user.space.lasting || small) {
            user.first = 0;
            user.last = INT_MAX;
        }
        PUSH(cx->scratch, &users, user);
    }
    return users;
}

static bool interfere(const User *a, const User *b)
{
    if (is_bulk_store(a->op) && is_bulk_store(b->op))
        return a->role != b->role;
    return a->role != b->role || (a->first <= b->last && b->first <= a->last);
}

static int compare_users(const void *left, const void *right)
{
    const User *a = left;
    const User *b = right;
    return a->space.alignment != b->space.alignment ? b->space.alignment - a->space.alignment
           : a->space.bytes != b->space.bytes       ? b->space.bytes - a->space.bytes
                                                    : a->op->id - b->op->id;
}

/* First fit, the most aligned and largest first. Returns the bytes used. */
static int place_users(Users *users)
{
    FOR_EACH (user, users)
        user->space = op_space(user->op);
    if (users->count)
        qsort(users->items, (size_t)users->count, sizeof(User), compare_users);

    int total = 0;
    FOR_EACH (user, users) {
        user->offset = 0;
        for (bool moved = true; moved && user->offset < MAX_SPACE_BYTES;) {
            moved = false;
            for (const User *other = users->items; other < user; other++) {
                int end = other->offset + other->space.bytes;
                if (interfere(user, other) && user->offset < end && other->offset < user->offset + user->space.bytes) {
                    user->offset = least(round_up(end, user->space.alignment), MAX_SPACE_BYTES);
                    moved = true;
                }
            }
        }
        total = most(total, user->offset + user->space.bytes);
    }
    return total;
}

/* Deepens the open channels by turns, while everything fits. None gets a third stage before all have had the chance of
 * a second. */
static void deepen(Kernel *kernel, Ops channels, Users *users, int limit)
{
    for (int stages = 2, grew = true; grew || stages == 3; stages++) {
        grew = false;
        FOR_EACH (each, &channels) {
            if (stages_of(*each) != stages - 1 || stages > attr_int(*each, ATTR_MAX, 0))
                continue;
            attr_set(kernel, *each, ATTR_STAGES, stages);
            if (place_users(users) <= limit)
                grew = true;
            else
                attr_set(kernel, *each, ATTR_STAGES, stages - 1);
        }
    }
}

static const char *size_string(Arena *arena, int bytes)
{
    return bytes % 1024 && bytes < 10 * 1024 ? arena_format(arena, "%d bytes", bytes)
                                             : arena_format(arena, "%d KiB", divide_up(bytes, 1024));
}

static void describe_user(PassContext *cx, const User *user)
{
    const Op *op = user->op;
    const char *what = span_excerpt(cx->scratch, op->span);
    if (op->kind == OP_RING)
        report_note(cx->diagnostics, (Span){0}, "%s takes %s a stage, for %d stages", what,
                    size_string(cx->scratch, shared_bytes(result(op, 0)->type)), stages_of(operand(op, 0)->def));
    else
        report_note(cx->diagnostics, (Span){0}, "%s, on line %u, takes %s%s", what, op->span.line,
                    size_string(cx->scratch, user->space.bytes),
                    op->kind == OP_BUFFER || op_is(op, EXPLICIT) ? "" : " to pass between threads");
}

static const Target *running_target(const PassContext *cx)
{
    return cx->options->runs_on ? cx->options->runs_on : cx->target;
}

static void report_overflow(PassContext *cx, const Op *launch, Users *users, int limit)
{
    int total = place_users(users);
    const User *largest = users->items;
    FOR_EACH (user, users)
        largest = user->space.bytes > largest->space.bytes ? user : largest;
    Op *channel = largest->op->kind == OP_RING ? operand(largest->op, 0)->def : NULL;

    int resident = (int)attr_int(launch, ATTR_BLOCKS_PER_SM, 1);
    report_error(cx->diagnostics, channel ? channel->span : largest->op->span,
                 "kernel needs %s%s of shared memory, but %s has %s%s", total >= MAX_SPACE_BYTES ? "over " : "",
                 size_string(cx->scratch, least(total, MAX_SPACE_BYTES)), running_target(cx)->name,
                 size_string(cx->scratch, limit),
                 resident > 1 ? arena_format(cx->scratch, " for each of %d blocks", resident) : "");
    for (int i = 0; i < least(users->count, LISTED_USERS); i++)
        describe_user(cx, &users->items[i]);

    for (int stages = channel ? least(stages_of(channel) - 1, limit / shared_bytes(result(largest->op, 0)->type)) : 0;
         stages > 1; stages--) {
        attr_set(cx->kernel, channel, ATTR_STAGES, stages);
        if (place_users(users) <= limit) {
            report_note(cx->diagnostics, (Span){0}, "%d stages would fit", stages);
            break;
        }
    }
}

static bool allocate_shared(PassContext *cx, Op *launch)
{
    int limit = shared_limit(running_target(cx), launch);
    Ops channels = collect_ops(cx->scratch, launch->regions[0], OP_CHANNEL);
    FOR_EACH (each, &channels)
        attr_set(cx->kernel, *each, ATTR_STAGES, least_stages(*each));
    Users users = find_users(cx, launch);
    if (place_users(&users) > limit) {
        report_overflow(cx, launch, &users, limit);
        return false;
    }

    deepen(cx->kernel, channels, &users, least(limit, shared_limit(cx->target, launch)));
    attr_set(cx->kernel, launch, ATTR_SHARED_BYTES, place_users(&users));
    FOR_EACH (user, &users)
        attr_set(cx->kernel, user->op, ATTR_OFFSET, user->offset);
    FOR_EACH (each, &channels) {
        if (stages_of(*each) < attr_int(*each, ATTR_MAX, 0))
            remark(cx, *each, "another stage", "shared memory has no room for it; smaller tiles make room");
        attr_remove(*each, ATTR_MIN);
        attr_remove(*each, ATTR_MAX);
    }
    return true;
}

bool run_shared_alloc(PassContext *cx)
{
    return for_each_launch(cx, allocate_shared);
}
