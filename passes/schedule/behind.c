/* Gives nodes their stages. An edge is kept if its end, counted in iterations, comes no earlier than its start. */
#include "passes/schedule/schedule.h"

#include "ir/core/mma_operands.h"
#include "passes/roles/pipeline.h"

static void delay(const Graph *graph, Nodes *pending, Node *node)
{
    if (node->stage != STAGE_BEHIND)
        PUSH(graph->arena, pending, node);
    node->stage = STAGE_BEHIND;
}

static void delay_dependents(const Graph *graph, Nodes pending, bool with_ties)
{
    while (pending.count > 0) {
        const Node *node = pending.items[--pending.count];
        FOR_EACH (edge, &node->out) {
            if (edge->distance == 0 && edge->kind != EDGE_PREFERRED)
                delay(graph, &pending, edge->to);
        }
        FOR_EACH (edge, &node->in) {
            if (edge->kind == EDGE_TIED && with_ties)
                delay(graph, &pending, edge->from);
        }
    }
}

/* Whether it only fetches from a channel or from memory for nodes that are behind. It then goes with them, and its
 * result need not wait an iteration in registers or in a slot. */
static bool only_serves_late_nodes(const Node *node)
{
    bool serves = node->op->kind == OP_RECEIVE || node->op->kind == OP_READ;
    FOR_EACH (edge, &node->in)
        serves &= edge->kind != EDGE_TIED;
    FOR_EACH (edge, &node->out)
        serves &= edge->distance > 0 || edge->kind == EDGE_PREFERRED || edge->to->stage == STAGE_BEHIND;
    return serves;
}

/* Whether the loop can tell that it goes on without the nodes that are behind. */
static bool knows_its_end(const Graph *graph)
{
    const Node *decider = graph->loop->kind == OP_WHILE ? node_of(graph, operand(graph->block->last, 0)) : NULL;
    return !decider || (!decider->floating && decider->stage != STAGE_BEHIND);
}

bool put_behind(Graph *graph, Node *node)
{
    if (graph->has_fence || (graph->loop->kind == OP_FOR && !graph->direction))
        return false;
    Nodes pending = {0};
    delay(graph, &pending, node);
    delay_dependents(graph, pending, true);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        Node *each = &graph->nodes.items[i];
        if (each->stage != STAGE_BEHIND && only_serves_late_nodes(each)) {
            pending = (Nodes){0};
            delay(graph, &pending, each);
            delay_dependents(graph, pending, true);
        }
    }

    FOR_EACH (each, &graph->nodes) {
        bool stays = attr_int(each->op, ATTR_STAGE, STAGE_BEHIND) == STAGE_CURRENT;
        bool unnamed = !each->floating && each->op->results.count && result(each->op, 0)->type.kind == TYPE_SHARED &&
                       each->op->kind != OP_BUFFER; /* no loop can carry it */
        if (each->op->kind == OP_COPY || unnamed || (stays && each->stage == STAGE_BEHIND))
            return false;
    }
    return knows_its_end(graph);
}

/* Whether the wait only ends a chain of products that goes from one of the loop's carried values back to it. */
static bool only_accumulates(const Op *wait, const Op *loop)
{
    const Value *sum = result(wait, 0);
    if (!has_one_use(sum) || sum->uses->user != loop->regions[0]->last)
        return false;
    const Value *start = operand(wait, 0);
    while (start->type.kind == TYPE_FUTURE)
        start = operand(start->def, 2);
    return start == loop_carried(loop, forwarding_of(sum->uses).index).inside && has_one_use(start);
}

bool put_waits_behind(Graph *graph)
{
    Nodes waits = {0};
    FOR_EACH (node, &graph->nodes) {
        const Op *op = node->op;
        if (op_is(op, MULTIPLIES) &&
            (op->kind != OP_MMA_ASYNC || is_sparse(op) || !outlasts_iteration(operand(op, 0), graph->loop) ||
             !outlasts_iteration(operand(op, 1), graph->loop)))
            return false;
        if (op->kind != OP_WAIT || !op->results.count)
            continue;
        if (!only_accumulates(op, graph->loop))
            return false;
        delay(graph, &waits, node);
    }
    if (graph->has_fence || !waits.count)
        return false;
    delay_dependents(graph, waits, false);
    return true;
}
