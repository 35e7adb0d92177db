/* Who runs what, and when: the launch, its roles, its channels' stages, and where threads wait for each other. */
#include "ir/core/explicit.h"
#include "ir/core/repetition.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "passes/analysis/registers.h"
#include "src/explain/explainer.h"

enum { AMPLE_STAGES = 4 /* more than this seldom gains anything */ };

static void explain_launch(Explainer *x, const Op *op)
{
    Text text = {.arena = x->arena};
    int blocks = (int)attr_int(op, ATTR_BLOCKS, 1), cluster = (int)attr_int(op, ATTR_CLUSTER_SIZE, 1);
    text_format(&text, "blocks of %s", count_string(x->arena, (int)attr_int(op, ATTR_WARPS, 1), "warp"));
    if (cluster > 1)
        text_format(&text, ", in clusters of %d", cluster);
    if (cluster > 1 && !attr_has(op, ATTR_AUTHORED))
        text_put(&text, blocks > 1 ? " that share each point" : " that share their loads");
    int packed = (int)attr_int(op, ATTR_PACKED, 1);
    if (attr_has(op, ATTR_RESIDENT))
        text_put(&text, "; they stay resident, and loop over the points");
    else if (packed == 1)
        text_put(&text, "; each runs one point");
    if (packed > 1)
        text_format(&text, "; each runs %d points together, which adds a first axis to their tiles", packed);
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

const char *role_string(Arena *arena, const Op *role)
{
    if (attr_has(role, ATTR_NAME))
        return arena_format(arena, "'%s'", attr_string(role, ATTR_NAME));
    if (!holds(role, OP_ACQUIRE) || role == first_role(op_parent(role)))
        return "the consumer";
    if (is_issuer(role))
        return "the issuer";
    return op_contains(role, MULTIPLIES) ? "the feeder" : holds(role, OP_RECEIVE) ? "the decoder" : "the producer";
}

static void explain_role(Explainer *x, const Op *op)
{
    if (op == first_role(x->grid->launch) && op->next->kind != OP_ROLE && !attr_has(op, ATTR_NAME))
        return; /* all of the warps */
    const char *turns = "; its warpgroups take turns, so that one multiplies while another does the rest";
    add_finding(x, op, "role", "%s is %s%s, with up to %d registers a thread%s", role_string(x->arena, op),
                attr_has(op, ATTR_ONE_THREAD) ? "one thread of " : "",
                count_string(x->arena, (int)attr_int(op, ATTR_WARPS, 1), "warp"),
                thread_registers(op->regions[0]->last), holds(op, OP_TAKE_TURN) ? turns : "");
}

static const Op *sender_of(const Op *channel)
{
    const Op *role = first_role(op_parent(channel));
    while (role->next->kind == OP_ROLE && !actor_does(role, OP_COMMIT, result(channel, 0)))
        role = role->next;
    return role;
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
    const char *size = channel_carries_sums(op) ? arena_format(x->arena, "%d columns of tensor memory",
                                                               tmem_space(channel_ring(op, 0)).bytes / stages)
                                                : bytes_string(x->arena, bytes);
    Finding *finding = add_finding(x, op, "stages", "%d of %s", stages, size);
    if (!attr_has(op, ATTR_NAME))
        finding->text = arena_format(x->arena, "%s for %s, filled by %s", finding->text, text_string(&tiles),
                                     channel_joins_roles(op) && has_several_roles(op_parent(op))
                                         ? role_string(x->arena, sender_of(op))
                                         : "the same warps");
    if (stages >= AMPLE_STAGES && has_remark(finding, "another stage")) {
        finding->text = arena_format(x->arena, "%s; no more fit", finding->text);
        finding->remarks.count = 0;
    }
}

static void explain_repetition(Explainer *x, const Op *launch)
{
    for (const Op *repeat = enclosing_repeat(launch); repeat; repeat = enclosing_repeat(repeat)) {
        bool loops = !is_constant(operand(closing_again(repeat), 0), false);
        const char *when = loops ? "in each iteration of the loop" : "only on its side of the branch";
        Finding *finding = &x->grid->findings.items[0];
        finding->text = arena_format(x->arena, "%s; launched %s on line %u", finding->text, when, repeat->span.line);
    }
}

void explain_schedule(Explainer *x, const Op *op)
{
    if (op->kind == OP_LAUNCH) {
        explain_launch(x, op);
        explain_repetition(x, op);
    } else if (op->kind == OP_ROLE) {
        explain_role(x, op);
    } else if (op->kind == OP_CHANNEL) {
        explain_channel(x, op);
    } else if (op->kind == OP_BARRIER) {
        add_finding(x, op, "barrier", "the %s wait for each other",
                    attr_has(op, ATTR_ACROSS_BLOCKS) ? "cluster's blocks" : "warps");
    }
}
