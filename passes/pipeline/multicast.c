/* Finds the copies that are the same in all blocks along an axis of the cluster, so that each block can make a part of
 * one for all of them. The blocks then go through its channel in step, so nothing that differs within the cluster may
 * decide how often they do, or in which order. */
#include "ir/shared.h"
#include "ir/transfer.h"
#include "passes/pipeline/pipeline.h"

enum { EVERY_AXIS = -1 };

/* What may differ between the blocks along an axis. */
static Taint differences(PassContext *cx, const Op *launch, int axis)
{
    Taint taint = taint_create(cx->scratch, cx->kernel);
    taint_unrepeatable(&taint, launch->regions[0]);
    Ops ranks = collect_ops(cx->scratch, launch->regions[0], OP_CLUSTER_RANK);
    FOR_EACH (rank, &ranks) {
        if (axis == EVERY_AXIS || attr_int(*rank, ATTR_AXIS, 0) == axis)
            taint_add(&taint, result(*rank, 0));
    }
    return taint;
}

static bool goes_in_step(PassContext *cx, const Op *op)
{
    const Op *launch = op_enclosing(op, OP_LAUNCH);
    Taint any = differences(cx, launch, EVERY_AXIS);
    return !taint_reaches_control(&any, op, launch);
}

bool may_multicast(PassContext *cx, const Op *copy, int axis)
{
    const Op *launch = op_enclosing(copy, OP_LAUNCH);
    IntList cluster = attr_list(launch, ATTR_CLUSTER);
    if (axis >= cluster.count || cluster.items[axis] == 1 || copies_by_threads(copy) ||
        !tma_box(access_of(copy).value->type, cluster.items[axis]).rank)
        return false;
    Taint along = differences(cx, launch, axis);
    return !taint_reaches_address(&along, copy) && goes_in_step(cx, copy);
}

void multicast_sends(PassContext *cx, Op *channel)
{
    int axis = (int)attr_int(channel, ATTR_MULTICAST, 0);
    bool in_step = true;
    FOR_USES (use, result(channel, 0))
        in_step = in_step && (use->user->kind != OP_COMMIT || goes_in_step(cx, use->user));

    bool found = false;
    Ops copies = collect_ops(cx->scratch, channel->block, OP_COPY);
    FOR_EACH (copy, &copies) {
        if (in_step && shared_channel(access_of(*copy).value) == channel && may_multicast(cx, *copy, axis)) {
            attr_set(cx->kernel, *copy, ATTR_MULTICAST, axis);
            found = true;
        }
    }
    if (found)
        return;
    attr_remove(channel, ATTR_MULTICAST);
    IntList cluster = attr_list(op_parent(channel), ATTR_CLUSTER);
    if (axis < cluster.count && cluster.items[axis] > 1)
        report_warning(cx->diagnostics, channel->span,
                       "'multicast' is not honoured: the cluster's blocks send no TMA load alike and in step");
}
