/* Channels.
 *
 * Between roles, or in a role that is its own sender, each slot has two mbarriers. `full` completes when the sender has
 * committed and its copies have landed, and `empty` when every receiving warp has released the slot; with multicast,
 * those of the whole cluster, since a block's copies land in the others' slots too. Each end keeps a slot number and
 * the parity of its lap. The sender starts as if a lap had just ended, which a fresh barrier lets through.
 *
 * An issuer's commits and releases arrive once its products have retired, while it goes on. If it multiplies for a pair
 * of blocks they arrive in both, and both blocks' answers come to the first's barriers.
 *
 * Otherwise a commit closes a cp.async group, and a receive waits for the oldest and passes a barrier. */
#include "backend-ptx/sync/sync_ops.h"

#include "backend-ptx/sync/tcgen05_sync.h"
#include "ir/core/explicit.h"
#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"

/* The variables that a channel keeps. Each parity follows its slot. */
enum { SEND_SLOT, SEND_PARITY, RECEIVE_SLOT, RECEIVE_PARITY, RELEASE_SLOT, RELEASE_PARITY, VARIABLE_COUNT };

static Reg full_barrier(Emitter *e, const Op *channel, Reg slot)
{
    return add(e, space_address(e, channel), times(e, slot, MBARRIER_BYTES));
}

static Reg empty_barrier(Emitter *e, const Op *channel, Reg slot)
{
    return plus(e, full_barrier(e, channel, slot), (int64_t)stages_of(channel) * MBARRIER_BYTES);
}

static int paired_blocks(const Op *channel)
{
    return 1 + attr_has(channel, ATTR_ACROSS_BLOCKS);
}

static Reg at_issuer(Emitter *e, const Op *channel, Reg barrier)
{
    return paired_blocks(channel) > 1 ? peer_address(e, barrier, int32(e, 0)) : barrier;
}

Reg slot_barrier(Emitter *e, const Value *slot_tile)
{
    const Op *channel = shared_channel(slot_tile);
    return at_issuer(e, channel, full_barrier(e, channel, scalar_of(e, operand(slot_tile->def, 1))));
}

static int releasing_blocks(const Op *channel)
{
    return attr_has(channel, ATTR_MULTICAST) ? (int)attr_int(op_parent(channel), ATTR_CLUSTER_SIZE, 1) : 1;
}

/* A thread that works alone announces all of a slot's bytes when it commits, and an author's threads arrive after their
 * announcements. But nothing keeps the arrival of a cp.async behind one, and the slot could seem full before its bytes
 * are expected. So beside those, each announcement is an arrival itself. */
void announce_copy(Emitter *e, const Op *copy, Reg guard, int bytes)
{
    Reg full = slot_barrier(e, access_of(copy).value);
    if (!e->threads.one_thread && !attr_has(e->entry->launch, ATTR_AUTHORED))
        mbarrier_arrive_expecting(e, guard, full, int32(e, bytes));
    else if (!e->threads.one_thread && bytes)
        ptx_do(e, guard, arena_format(e->arena, "mbarrier.expect_tx.shared.b64 [$0], %d;", bytes), REGS(full));
}

void announce_trimmed_copy(Emitter *e, const Op *copy, Reg bytes)
{
    e->values[copy->id] = new_regs(e, 1);
    *e->values[copy->id] = bytes;
}

/* A slot that is sent. All of a channel's are filled by the same means. */
static const Value *sent_slot(const Op *channel)
{
    const Use *commit = result(channel, 0)->uses;
    while (commit->user->kind != OP_COMMIT)
        commit = commit->next;
    return operand(commit->user, 1);
}

/* One lane can commit for its warp what is written from registers, and read by wgmma alone. */
static bool commits_by_warps(const Op *channel)
{
    return !attr_has(op_parent(channel), ATTR_AUTHORED) && !attr_has(channel, ATTR_EACH_THREAD) &&
           slot_is_written(sent_slot(channel));
}

static int announcing_arrivals(const Op *channel)
{
    int count = 0;
    FOR_USES (use, sent_slot(channel))
        count += use->user->kind == OP_SLOT && via_of(result(use->user, 0)->uses->user) == VIA_TMA;
    return attr_has(op_parent(channel), ATTR_AUTHORED) ? 0 : count;
}

static int releases_from(const Op *role, const Op *channel)
{
    if (attr_has(role, ATTR_ONE_THREAD))
        return releasing_blocks(channel);
    return (int)attr_int(role, ATTR_WARPS, 1) * paired_blocks(channel) *
           (attr_has(channel, ATTR_EACH_THREAD) ? WARP_LANES : releasing_blocks(channel));
}

void lower_channel(Emitter *e, const Op *op)
{
    Reg *variables = e->values[op->id] = new_regs(e, VARIABLE_COUNT);
    for (int i = 0; i < VARIABLE_COUNT; i++) {
        variables[i] = variable(e, e->i32);
        variable_set(e, variables[i], int32(e, i == SEND_PARITY));
    }
    if (!channel_joins_roles(op))
        return;

    /* Every thread that waits for a slot also arrives, or the ring could gain two laps on one that lags. */
    int senders = channel_carries_sums(op) ? 1 : paired_blocks(op);
    int releasers = 0;
    for (const Op *role = first_role(op_parent(op)); role->kind == OP_ROLE; role = role->next) {
        int warps = (int)attr_int(role, ATTR_WARPS, 1);
        if (actor_does(role, OP_COMMIT, result(op, 0)) && !attr_has(role, ATTR_ONE_THREAD))
            senders = commits_by_warps(op) ? warps : warps * WARP_LANES + announcing_arrivals(op);
        if (actor_does(role, OP_RECEIVE, result(op, 0)))
            releasers += releases_from(role, op);
    }
    LLVMBasicBlockRef after = begin_if(e, equals(e, e->threads.thread, 0));
    for (int slot = 0; slot < stages_of(op); slot++) {
        mbarrier_init(e, full_barrier(e, op, int32(e, slot)), senders);
        mbarrier_init(e, empty_barrier(e, op, int32(e, slot)), releasers);
    }
    end_if(e, after);
}

typedef struct Cursor {
    Reg slot, parity;
} Cursor;

/* Gives one end's position, and moves it on. */
static Cursor advance(Emitter *e, const Op *channel, int end)
{
    Reg *variables = &e->values[channel->id][end];
    Cursor cursor = {variable_get(e, variables[0]), variable_get(e, variables[1])};
    Reg wraps = equals(e, cursor.slot, stages_of(channel) - 1);
    variable_set(e, variables[0], pick(e, wraps, int32(e, 0), plus(e, cursor.slot, 1)));
    variable_set(e, variables[1],
                 LLVMBuildXor(e->builder, cursor.parity, LLVMBuildZExt(e->builder, wraps, e->i32, ""), ""));
    return cursor;
}

void lower_acquire(Emitter *e, const Op *op)
{
    const Op *channel = operand(op, 0)->def;
    Cursor cursor = advance(e, channel, SEND_SLOT);
    *define_regs(e, result(op, 0)) = cursor.slot;
    if (channel_joins_roles(channel))
        mbarrier_wait(e, op, empty_barrier(e, channel, cursor.slot), cursor.parity, false);
}

/* What TMA will deliver to the slot. A box that is clipped still counts whole. */
static Reg expected_bytes(Emitter *e, const Value *slot)
{
    Reg bytes = int32(e, 0);
    FOR_USES (use, slot) {
        const Value *tile = use->user->kind == OP_SLOT ? result(use->user, 0) : NULL;
        const Op *fill = tile ? tile->uses->user : NULL;
        if (fill && attr_has(fill, ATTR_TRIMMED))
            bytes = add(e, bytes, *e->values[fill->id]);
        else if (fill && via_of(fill) == VIA_TMA)
            bytes = plus(e, bytes, (int64_t)shape_elements(tile->type.shape) * elem_bytes(tile->type.elem));
    }
    return bytes;
}

static bool has_async_copies(const Value *slot)
{
    FOR_USES (use, slot) {
        const Op *fill = use->user->kind == OP_SLOT ? result(use->user, 0)->uses->user : NULL;
        if (fill && via_of(fill) != VIA_THREADS && copies_by_threads(fill))
            return true;
    }
    return false;
}

/* A decoder's send, and an author's, publish what the role has done, for which the arrival of a cp.async does not
 * vouch. */
void lower_commit(Emitter *e, const Op *op)
{
    const Op *channel = operand(op, 0)->def;
    if (!channel_joins_roles(channel)) {
        ptx_do(e, NULL, "cp.async.commit_group;", NULL, 0);
        return;
    }
    Reg full = full_barrier(e, channel, scalar_of(e, operand(op, 1)));
    if (channel_carries_sums(channel)) {
        arrive_on_retiring(e, full, paired_blocks(channel));
    } else if (paired_blocks(channel) > 1) {
        ptx_do(e, NULL, "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [$0], $1;",
               REGS(at_issuer(e, channel, full), expected_bytes(e, operand(op, 1))));
    } else if (e->threads.one_thread) {
        mbarrier_arrive_expecting(e, NULL, full, expected_bytes(e, operand(op, 1)));
    } else if (commits_by_warps(channel)) {
        warp_barrier(e);
        ptx_do(e, equals(e, e->threads.lane, 0), "mbarrier.arrive.shared.b64 _, [$0];", REGS(full));
    } else if (!attr_has(e->entry->launch, ATTR_AUTHORED) && !slot_is_written(operand(op, 1))) {
        ptx_do(e, NULL, "cp.async.mbarrier.arrive.noinc.shared.b64 [$0];", REGS(full));
    } else {
        if (has_async_copies(operand(op, 1)))
            ptx_do(e, NULL, "cp.async.mbarrier.arrive.shared.b64 [$0];", REGS(full));
        ptx_do(e, NULL, "mbarrier.arrive.shared.b64 _, [$0];", REGS(full));
    }
}

void lower_receive(Emitter *e, const Op *op)
{
    const Op *channel = operand(op, 0)->def;
    Cursor cursor = advance(e, channel, RECEIVE_SLOT);
    *define_regs(e, result(op, 0)) = cursor.slot;
    if (channel_joins_roles(channel))
        mbarrier_wait(e, op, full_barrier(e, channel, cursor.slot), cursor.parity, false);
    else
        ptx_do(e, NULL, arena_format(e->arena, "cp.async.wait_group %d;", stages_of(channel) - 2), NULL, 0);
    if (attr_has(op, ATTR_FENCED))
        proxy_fence(e);
    if (!channel_joins_roles(channel))
        role_barrier(e);
}

void lower_holds_several(Emitter *e, const Op *op)
{
    const Op *channel = operand(op, 0)->def;
    Reg oldest = variable_get(e, e->values[channel->id][RELEASE_SLOT]);
    Reg second = pick(e, equals(e, oldest, stages_of(channel) - 1), int32(e, 0), plus(e, oldest, 1));
    *define_regs(e, result(op, 0)) =
        compare(e, LLVMIntNE, second, variable_get(e, e->values[channel->id][RECEIVE_SLOT]));
}

void lower_release(Emitter *e, const Op *op)
{
    const Op *channel = operand(op, 0)->def;
    if (!channel_joins_roles(channel))
        return;
    Reg empty = empty_barrier(e, channel, advance(e, channel, RELEASE_SLOT).slot);
    Reg lane = e->threads.lane;
    int blocks = releasing_blocks(channel);
    if (e->threads.one_thread) {
        arrive_on_retiring(e, empty, blocks * paired_blocks(channel));
        return;
    }
    if (attr_has(op, ATTR_FENCED))
        proxy_fence(e);
    bool by_warps = !attr_has(channel, ATTR_EACH_THREAD);
    if (by_warps)
        warp_barrier(e);
    if (paired_blocks(channel) > 1)
        ptx_do(e, equals(e, lane, 0), "mbarrier.arrive.shared::cluster.b64 _, [$0];",
               REGS(at_issuer(e, channel, empty)));
    else if (blocks == 1)
        ptx_do(e, by_warps ? equals(e, lane, 0) : NULL, "mbarrier.arrive.shared.b64 _, [$0];", REGS(empty));
    else
        ptx_do(e, below(e, lane, blocks), "mbarrier.arrive.shared::cluster.b64 _, [$0];",
               REGS(peer_address(e, empty, modulo(e, lane, blocks))));
}
