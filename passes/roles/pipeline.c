/* Divides a launch among roles, in the operations that an expert would use.
 *
 * Where the plan has a producer, it takes the copies that can run ahead, and feeds them to the other warps through
 * channels. Ring depths stay open until shared memory is allocated. What overlaps within a role is left to the
 * schedule pass. */
#include "passes/roles/pipeline.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "passes/simplify/simplify.h"

bool may_run_ahead(const Op *launch)
{
    return attr_int(launch, ATTR_STAGES, 0) != 1;
}

bool stays_in_buffer(const Op *op)
{
    return op->kind == OP_COPY && !shared_channel(access_of(op).value);
}

/* With a cache hint, ptxas 13.0 may assemble cp.async into an illegal instruction. */
static void drop_cache_option(PassContext *cx, Op *copy)
{
    remark(cx, copy, "its 'cache' option", "this load goes by cp.async, which takes none");
    attr_remove(copy, ATTR_CACHE);
}

static void connect_authored_roles(PassContext *cx, Op *launch)
{
    FOR_OPS (op, launch->regions[0]) {
        if (attr_has(op, ATTR_MULTICAST))
            multicast_sends(cx, op);
        if (op->kind == OP_ROLE) {
            settle_futures(cx, op);
            mark_one_thread(cx->kernel, op);
        }
    }
}

static bool assign_roles(PassContext *cx, Op *launch)
{
    bool has_futures = settle_futures(cx, launch);
    if (!attr_int(launch, ATTR_SPECIALIZE, false))
        return true;
    NarrowEdge edge = find_narrow_edge(cx, launch);
    trim_copies(cx, launch);
    if (!specialize(cx, launch))
        return false;
    shorten_rings(cx, launch);
    if (edge.product && !has_futures)
        narrow_at_edge(cx, edge);
    return true;
}

static bool pipeline_launch(PassContext *cx, Op *launch)
{
    if (attr_has(launch, ATTR_AUTHORED))
        connect_authored_roles(cx, launch);
    else if (!assign_roles(cx, launch))
        return false;

    /* TMA needs the barrier of a channel between roles, so elsewhere cp.async stands in. */
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (stays_in_buffer(op) && via_of(op) == VIA_TMA)
            attr_set(cx->kernel, op, ATTR_VIA, VIA_CP_ASYNC);
        if (attr_has(op, ATTR_TRIMMED) && !attr_has(op_enclosing(op, OP_ROLE), ATTR_ONE_THREAD))
            attr_remove(op, ATTR_TRIMMED);
        if (via_of(op) == VIA_CP_ASYNC && attr_has(op, ATTR_CACHE))
            drop_cache_option(cx, op);
    }
    remove_dead_code(cx->scratch, cx->kernel);
    return true;
}

bool run_pipeline(PassContext *cx)
{
    return for_each_launch(cx, pipeline_launch);
}
