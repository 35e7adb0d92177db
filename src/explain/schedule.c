/* Who runs what, and when: the launch, its roles, its channels' stages, and where threads wait for each other. */
#include "ir/shared.h"
#include "passes/registers.h"
#include "src/explain/explainer.h"

enum { AMPLE_STAGES = 4 /* more than this seldom gains anything */ };

static void explain_launch(Explainer *x, const Op *op)
{
    Text text = {.arena = x->arena};
    int blocks = (int)attr_int(op, ATTR_BLOCKS, 1), cluster = (int)attr_int(op, ATTR_CLUSTER_SIZE, 1);
    text_format(&text, "blocks of %s", count_string(x->arena, (int)attr_int(op, ATTR_WARPS, 1), "warp"));
    if (cluster > 1)
        text_format(&text, ", in clusters of %d that share %s", cluster, blocks > 1 ? "each point" : "their loads");
    text_put(&text,
             attr_has(op, ATTR_RESIDENT) ? "; they stay resident, and loop over the points" : "; each runs one point");
    add_finding(x, op, "launch", "%s", text_string(&text));
}

static bool holds(const Op *op, OpKind kind)
{
    FOR_NESTED_OPS (inner, op->regions[0]) {
        if (inner->kind == kind)
            return true;
    }
    return false;
}

static void explain_role(Explainer *x, const Op *op)
{
    const char *name = attr_string(op, ATTR_NAME);
    add_finding(
        x, op, "role", "%s: %s%s, with up to %d registers a thread%s",
        name                    ? name
        : holds(op, OP_RECEIVE) ? "consumer"
                                : "producer",
        attr_has(op, ATTR_SOLO) ? "one thread of " : "",
        count_string(x->arena, (int)attr_int(op, ATTR_WARPS, 1), "warp"), thread_registers(op->regions[0]->last),
        holds(op, OP_TAKE_TURN) ? "; its warpgroups take turns, so that one multiplies while another does the rest"
                                : "");
}

static void explain_channel(Explainer *x, const Op *op)
{
    int bytes = 0;
    Text tiles = {.arena = x->arena};
    FOR_NESTED_OPS (ring, x->grid->launch->regions[0]) {
        if (ring->kind == OP_RING && operand(ring, 0) == result(op, 0)) {
            bytes += shared_bytes(result(ring, 0)->type);
            text_format(&tiles, "%s%s", tiles.length ? " and " : "", span_excerpt(x->arena, ring->span));
        }
    }
    int stages = (int)attr_int(op, ATTR_STAGES, 1);
    Finding *finding =
        add_finding(x, op, "stages", "%d of %s%s, filled by %s", stages, bytes_string(x->arena, bytes),
                    attr_has(op, ATTR_NAME) ? "" : arena_format(x->arena, " for %s", text_string(&tiles)),
                    channel_joins_roles(op) ? "a producer" : "the same warps");
    if (stages >= AMPLE_STAGES && has_remark(finding, "another stage")) {
        finding->text = arena_format(x->arena, "%s; no more fit", finding->text);
        finding->remarks.count = 0;
    }
}

void explain_schedule(Explainer *x, const Op *op)
{
    if (op->kind == OP_LAUNCH)
        explain_launch(x, op);
    else if (op->kind == OP_ROLE)
        explain_role(x, op);
    else if (op->kind == OP_CHANNEL)
        explain_channel(x, op);
    else if (op->kind == OP_BARRIER)
        add_finding(x, op, "barrier", "the %s wait for each other",
                    attr_has(op, ATTR_ACROSS_BLOCKS) ? "cluster's blocks" : "warps");
}
