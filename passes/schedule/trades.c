/* Warpgroups trade a tile when each writes its part, and then multiplies by what all have written.
 *
 * One buffer keeps them in step, with a barrier on either side of the write, so that all want the same unit at the same
 * time. A channel from the role to itself, with two slots that are read an iteration after they are written, lets them
 * drift apart until one's products run under the other's arithmetic. Each waits only for steps that come earlier in the
 * order that all of them follow, so the one that lags can always go on. */
#include "passes/schedule/schedule.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "passes/analysis/origins.h"
#include "passes/roles/pipeline.h"

enum { TRADE_STAGES = 2 };

/* A tile that comes from memory is better left to a decoder. */
bool is_trade(const Op *op)
{
    return op->kind == OP_WRITE && defined_by(operand(op, 0), OP_BUFFER) && read_by_wgmma(operand(op, 0)) &&
           op_enclosing(op, OP_ROLE) && team_of(op).warps > WARPGROUP_WARPS &&
           origin_of(operand(op, 1)).kind == ORIGIN_PRODUCT;
}

bool trade_through_channels(PassContext *cx, Op *loop)
{
    Ops writes = collect_ops(cx->scratch, loop->regions[0], OP_WRITE);
    FOR_EACH (each, &writes) {
        if (op_parent(*each) != loop || !is_trade(*each))
            continue;
        send_written_tile(cx, *each, builder_before(cx->kernel, *each));
        Op *channel = shared_channel(operand(*each, 0));
        attr_remove(channel, ATTR_MIN);
        attr_remove(channel, ATTR_MAX);
        attr_set(cx->kernel, channel, ATTR_STAGES, TRADE_STAGES);
    }
    const Op *launch = op_enclosing(loop, OP_LAUNCH);
    return least_shared_bytes(launch) <= shared_limit(cx->options->runs_on ? cx->options->runs_on : cx->target, launch);
}

bool sends_trade(const Op *op)
{
    const Op *channel = op->kind == OP_WRITE                              ? shared_channel(operand(op, 0))
                        : op->kind == OP_ACQUIRE || op->kind == OP_COMMIT ? operand(op, 0)->def
                                                                          : NULL;
    return channel && channel_joins_roles(channel) && !attr_has(op_parent(channel), ATTR_AUTHORED) &&
           actor_does(actor_of(op), OP_RECEIVE, result(channel, 0));
}

bool put_trades_behind(Graph *graph)
{
    FOR_EACH (node, &graph->nodes) {
        if (node->op->kind == OP_COMMIT && (node->fence || !put_behind(graph, node->partner)))
            return false;
    }
    FOR_EACH (node, &graph->nodes) {
        if (node->op->kind == OP_COMMIT && node->stage == STAGE_BEHIND)
            return false;
    }
    return true;
}
