/* Gives each user of shared memory a byte offset, and each channel as many stages as fit.
 *
 * An epilogue can reuse the main loop's space. A buffer stays live until the wait that retires its last asynchronous
 * reader. */
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "passes/allocate/first_fit.h"
#include "passes/allocate/tmem_alloc.h"
#include "passes/estimate/estimate.h"
#include "passes/pass.h"

#include <limits.h>

enum {
    /* Sharing bytes costs a barrier, which a reduction's few words are not worth. */
    SMALL_BYTES = 512,
    SMALL_TOTAL_BYTES = 2048,
    LISTED_USERS = 6,
};

static Memory find_users(PassContext *cx, const Op *launch)
{
    int *ends = number_operations(cx, launch);
    Memory memory = {.space_of = op_space};
    int small_bytes = 0;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        User user = {op, op_enclosing(op, OP_ROLE), ends[op->id], ends[op->id], .space = op_space(op)};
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
        PUSH(cx->scratch, &memory.users, user);
    }
    return memory;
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

static void report_overflow(PassContext *cx, const Op *launch, Memory *memory, int limit)
{
    int total = place_users(memory);
    const User *largest = memory->users.items;
    FOR_EACH (user, &memory->users)
        largest = user->space.bytes > largest->space.bytes ? user : largest;
    Op *channel = largest->op->kind == OP_RING ? operand(largest->op, 0)->def : NULL;

    int resident = (int)attr_int(launch, ATTR_BLOCKS_PER_SM, 1);
    report_error(cx->diagnostics, channel ? channel->span : largest->op->span,
                 "kernel needs %s%s of shared memory, but %s has %s%s", total >= MAX_SPACE_BYTES ? "over " : "",
                 size_string(cx->scratch, least(total, MAX_SPACE_BYTES)), running_target(cx)->name,
                 size_string(cx->scratch, limit),
                 resident > 1 ? arena_format(cx->scratch, " for each of %d blocks", resident) : "");
    for (int i = 0; i < least(memory->users.count, LISTED_USERS); i++)
        describe_user(cx, &memory->users.items[i]);

    for (int stages = channel ? least(stages_of(channel) - 1, limit / shared_bytes(result(largest->op, 0)->type)) : 0;
         stages > 1; stages--) {
        attr_set(cx->kernel, channel, ATTR_STAGES, stages);
        if (place_users(memory) <= limit) {
            report_note(cx->diagnostics, (Span){0}, "%d stages would fit", stages);
            break;
        }
    }
}

static bool allocate(PassContext *cx, Op *launch)
{
    Ops channels = collect_ops(cx->scratch, launch->regions[0], OP_CHANNEL);
    FOR_EACH (each, &channels)
        attr_set(cx->kernel, *each, ATTR_STAGES, least_stages(*each));
    if (!allocate_tensor_memory(cx, launch))
        return false;
    int control = attr_has(launch, ATTR_COLUMNS) ? tmem_control_bytes(launch) : 0;
    int limit = shared_limit(running_target(cx), launch) - control;
    Memory memory = find_users(cx, launch);
    if (place_users(&memory) > limit) {
        report_overflow(cx, launch, &memory, limit);
        return false;
    }

    deepen(cx->kernel, channels, &memory, least(limit, shared_limit(cx->target, launch) - control));
    int bytes = settle_users(cx, channels, &memory, "shared memory has no room for it; smaller tiles make room");
    if (control) {
        attr_set(cx->kernel, launch, ATTR_OFFSET, round_up(bytes, MBARRIER_BYTES));
        bytes = most(round_up(bytes, MBARRIER_BYTES) + control, bytes_that_ration_tmem(cx->target, launch));
    }
    attr_set(cx->kernel, launch, ATTR_SHARED_BYTES, bytes);
    return true;
}

bool run_shared_alloc(PassContext *cx)
{
    return for_each_launch(cx, allocate);
}
