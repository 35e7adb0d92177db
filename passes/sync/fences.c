#include "passes/sync/fences.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/pass.h"

/* wgmma reads through the async proxy, so whoever wrote its operand by other means than TMA must fence. */
static void fence_for_wgmma(Kernel *kernel, Op *fill)
{
    Value *tile = filled_tile(fill);
    Via via = via_of(fill);
    if (tile->type.kind == TYPE_TMEM || (fill->kind == OP_COPY && !copies_by_threads(fill)) ||
        !read_by_wgmma(result(shared_home(tile), 0)))
        return;
    if (shared_channel(tile) && (fill->kind == OP_COPY || attr_has(op_enclosing(fill, OP_LAUNCH), ATTR_AUTHORED))) {
        FOR_USES (use, result(shared_channel(tile), 0)) {
            if (use->user->kind == OP_RECEIVE)
                attr_set(kernel, use->user, ATTR_FENCED, true);
        }
        return;
    }
    Op *done = fill;
    while (via == VIA_CP_ASYNC && done->kind != OP_AWAIT_COPIES && done->next->kind != OP_YIELD)
        done = done->next;
    Builder b = builder_after(kernel, done);
    if (done->next->kind != OP_PROXY_FENCE)
        build_op(&b, OP_PROXY_FENCE, NULL, 0);
}

/* Whether `within`, or anything inside it, reads the tile with ordinary loads. */
static bool is_read_by_threads(const Value *tile, const Op *within)
{
    FOR_USES (use, tile) {
        const Op *user = use->user;
        bool reads = !is_fill(user) && !has_async_unit(user);
        if (renames_shared(user) ? is_read_by_threads(result(user, 0), within)
                                 : reads && op_ancestor_in(user, within->block) == within)
            return true;
    }
    return false;
}

/* Whether a proxy fence already lies between the role's loads from a ring and this release. */
static bool follows_fence(const Op *release, const Op *ring)
{
    for (const Op *op = release->prev; op; op = op->prev) {
        if (op->kind == OP_PROXY_FENCE)
            return true;
        if (is_read_by_threads(result(ring, 0), op))
            return false;
    }
    return false;
}

static bool is_filled(const Value *tile, bool by_tma)
{
    FOR_USES (use, tile) {
        const Op *user = use->user;
        if (renames_shared(user) ? is_filled(result(user, 0), by_tma)
                                 : is_fill(user) && (via_of(user) == VIA_TMA) == by_tma)
            return true;
    }
    return false;
}

/* Keeps a fill behind the ordinary loads that went before its slot's release. TMA writes through the async proxy, and
 * would overtake them without a fence. Threads need nothing more, but NVIDIA's racecheck does not see that one lane
 * can arrive for its warp. */
static void order_refills(Kernel *kernel, const Op *ring)
{
    Op *channel = operand(ring, 0)->def;
    bool by_tma = is_filled(result(ring, 0), true);
    bool by_threads = is_filled(result(ring, 0), false);
    FOR_USES (use, result(channel, 0)) {
        if (use->user->kind != OP_RELEASE || !is_read_by_threads(result(ring, 0), actor_of(use->user)))
            continue;
        if (by_tma && !follows_fence(use->user, ring))
            attr_set(kernel, use->user, ATTR_FENCED, true);
        if (by_threads && !attr_has(channel, ATTR_MULTICAST))
            attr_set(kernel, channel, ATTR_EACH_THREAD, true);
    }
}

/* Those for wgmma go first, since one of them may serve a release too. */
void add_proxy_fences(Kernel *kernel, Op *launch)
{
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (is_fill(op))
            fence_for_wgmma(kernel, op);
    }
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind == OP_RING && channel_joins_roles(operand(op, 0)->def))
            order_refills(kernel, op);
    }
}
