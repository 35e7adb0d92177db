/* Finds the copies that are the same in all blocks along an axis of the cluster, so that each block can make a part of
 * one for all of them. The blocks then go through its channel in step, so nothing that differs within the cluster may
 * decide how often they do, or in which order. */
#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/roles/pipeline.h"

enum { EVERY_AXIS = -1 };

static Dependents add_block_differences(PassContext *cx, const Op *launch, int axis)
{
    Dependents dependents = dependents_create(cx->scratch, cx->kernel);
    dependents_add_unrepeatable(&dependents, launch->regions[0]);
    Ops ranks = collect_ops(cx->scratch, launch->regions[0], OP_CLUSTER_RANK);
    FOR_EACH (rank, &ranks) {
        if (axis == EVERY_AXIS || attr_int(*rank, ATTR_AXIS, 0) == axis)
            dependents_add(&dependents, result(*rank, 0));
    }
    return dependents;
}

Differences find_differences(PassContext *cx, const Op *launch, int axis)
{
    return (Differences){launch, axis, add_block_differences(cx, launch, axis),
                         add_block_differences(cx, launch, EVERY_AXIS)};
}

static bool goes_in_step(const Differences *differences, const Op *op)
{
    return !control_depends(&differences->anywhere, op, differences->launch);
}

bool may_multicast(const Differences *differences, const Op *copy)
{
    int blocks = cluster_length(differences->launch, differences->axis);
    return blocks > 1 && !copies_by_threads(copy) && tma_box(access_of(copy).value->type, blocks).rank &&
           !address_depends(&differences->along, copy) && goes_in_step(differences, copy);
}

void multicast_sends(PassContext *cx, Op *channel)
{
    int axis = (int)attr_int(channel, ATTR_MULTICAST, 0);
    Differences differences = find_differences(cx, op_parent(channel), axis);
    bool in_step = true;
    FOR_USES (use, result(channel, 0))
        in_step = in_step && (use->user->kind != OP_COMMIT || goes_in_step(&differences, use->user));

    bool found = false;
    Ops copies = collect_ops(cx->scratch, channel->block, OP_COPY);
    FOR_EACH (copy, &copies) {
        if (in_step && shared_channel(access_of(*copy).value) == channel && may_multicast(&differences, *copy)) {
            attr_set(cx->kernel, *copy, ATTR_MULTICAST, axis);
            found = true;
        }
    }
    if (found)
        return;
    attr_remove(channel, ATTR_MULTICAST);
    if (cluster_length(op_parent(channel), axis) > 1)
        report_warning(cx->diagnostics, channel->span,
                       "'multicast' is not honoured: the cluster's blocks send no TMA load alike and in step");
}
