/* List scheduling: of the nodes whose predecessors have all been placed, the most urgent goes next.
 *
 * A receive may block, and a buffer or a wider type takes room, so each waits until a user is placed. Products retire
 * in order, so a wait brings the older ones with it, which frees their slots sooner. */
#include "passes/schedule/schedule.h"

#include "ir/core/explicit.h"

/* A third would keep the Tensor Cores no busier, and ptxas 13.0 then loses track of which have retired. */
enum { MOST_IN_FLIGHT = 2 };

typedef struct Entry {
    int key;
    Node *node;
} Entry;

typedef struct Lister {
    const Graph *graph;
    OrderRule rule;
    int first_wait, last_product; /* places, among the nodes of the current stage */
    int *waiting;                 /* by node: predecessors that are not yet done */
    bool *placed;
    VEC(Entry) ready; /* a binary heap, least key first */
    Nodes in_flight;  /* the waits of the products that have started */
    int retired;
    Nodes order;
} Lister;

static int index_of(const Graph *graph, const Node *node)
{
    return (int)(node - graph->nodes.items);
}

/* Whether both ends fall in one pass through the loop's body. */
static bool binds(const Edge *edge)
{
    bool carries_sum = edge->to->op->kind == OP_MMA_ASYNC && ends_product(edge->from) &&
                       edge->from->stage != edge->from->partner->stage;
    return edge->from->stage == edge->to->stage + edge->distance && !carries_sum &&
           (edge->kind != EDGE_PREFERRED || edge->from->stage == edge->to->stage);
}

static bool is_deferred(const Node *node)
{
    const Op *op = node->op;
    bool widens = op->kind == OP_CONVERT && register_words(result(op, 0)->type) > register_words(operand(op, 0)->type);
    return !node->fence && (op->kind == OP_RECEIVE || op->kind == OP_BUFFER || widens);
}

/* Places are counted in quarters of a node, which leaves room between those of the source. */
static int place_of(const Graph *graph, const Node *node)
{
    return 4 * index_of(graph, node);
}

/* Whether it only brings the next node an operand, which takes no registers if that node follows at once. */
static bool fetches_operand(const Node *node, const Node *wait)
{
    const Op *op = node->op;
    return node->floating || op->kind == OP_READ || (op->kind == OP_RELEASE && !node->fence) ||
           (op_is(op, ELEMENTWISE) && !op_is(op, COSTLY) &&
            shape_elements(result(op, 0)->type.shape) < shape_elements(result(wait->op, 0)->type.shape));
}

/* Just ahead of the first node that needs it, with its operands; or, if it gives nothing, just after the product that
 * takes the sum on. */
static int place_of_wait(const Graph *graph, const Node *wait)
{
    if (!wait->op->results.count)
        return place_of(graph, node_of(graph, result(result(wait->partner->op, 0)->uses->user, 0))) + 1;
    int first = 4 * graph->nodes.count;
    FOR_EACH (edge, &wait->out) {
        if (binds(edge) && (edge->to->fence || edge->to->op->kind != OP_RELEASE))
            first = least(first, place_of(graph, edge->to));
    }
    while (first > place_of(graph, wait) + 4 && fetches_operand(&graph->nodes.items[first / 4 - 1], wait))
        first -= 4;
    return first - 1;
}

/* For ORDER_BEHIND_LAST. A product that is behind starts just ahead of the current stage's last one. Its wait and its
 * users follow that one, as do the writes to channels, so that they run while the Tensor Cores work. */
static int place_near_end(const Lister *lister, const Node *node)
{
    const Graph *graph = lister->graph;
    int last = lister->last_product;
    if (node->stage == STAGE_CURRENT && (node->op->kind == OP_ACQUIRE || node->op->kind == OP_WRITE))
        return last + 3;
    if (node->stage == STAGE_CURRENT)
        return ends_product(node) ? place_of_wait(graph, node) : place_of(graph, node);
    if (node->op->kind == OP_MMA_ASYNC)
        return last - 1;
    return ends_product(node) ? last + 2 : most(place_of(graph, node), last + 4);
}

static int urgency(const Lister *lister, const Node *node)
{
    const Graph *graph = lister->graph;
    int span = 4 * graph->nodes.count + 4;
    int place = place_of(graph, node);
    if (node->op->kind == OP_RELEASE && !node->fence)
        return place - 2 * span;
    if (lister->rule == ORDER_BEHIND_LAST)
        return place_near_end(lister, node);
    if (lister->rule == ORDER_OF_SOURCE && ends_product(node))
        return place_of_wait(graph, node);
    if (lister->rule == ORDER_OF_SOURCE)
        return node->stage == STAGE_BEHIND ? least(place, lister->first_wait - 1) : place;
    if (ends_product(node))
        return node->stage != node->partner->stage ? span + place : 2 * span + lister->in_flight.count;
    return node->op->kind == OP_MMA_ASYNC || node->op->kind == OP_WRITE ? place - span : place;
}

static void push_ready(Lister *lister, Node *node)
{
    Entry entry = {urgency(lister, node), node};
    PUSH(lister->graph->arena, &lister->ready, entry);
    Entry *heap = lister->ready.items;
    int at = lister->ready.count - 1;
    for (; at > 0 && heap[(at - 1) / 2].key > entry.key; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
}

static Node *pop_ready(Lister *lister)
{
    Entry *heap = lister->ready.items;
    Node *first = heap[0].node;
    Entry last = heap[--lister->ready.count];
    int at = 0;
    for (int child = 1; child < lister->ready.count; at = child, child = 2 * at + 1) {
        child += child + 1 < lister->ready.count && heap[child + 1].key < heap[child].key;
        if (last.key <= heap[child].key)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

/* Frees the node's successors. One that is deferred counts as done as soon as it could be. */
static void finish(Lister *lister, Node *node)
{
    Nodes done = {0};
    PUSH(lister->graph->arena, &done, node);
    for (int i = 0; i < done.count; i++) {
        FOR_EACH (edge, &done.items[i]->out) {
            if (!binds(edge) || --lister->waiting[index_of(lister->graph, edge->to)] > 0)
                continue;
            if (is_deferred(edge->to))
                PUSH(lister->graph->arena, &done, edge->to);
            else
                push_ready(lister, edge->to);
        }
    }
}

static void place(Lister *lister, Node *node)
{
    bool *placed = &lister->placed[index_of(lister->graph, node)];
    if (*placed)
        return;
    *placed = true;
    FOR_EACH (edge, &node->in) {
        if (binds(edge) && is_deferred(edge->from))
            place(lister, edge->from);
    }
    PUSH(lister->graph->arena, &lister->order, node);
    if (node->op->kind == OP_MMA_ASYNC && node->partner->stage == node->stage)
        PUSH(lister->graph->arena, &lister->in_flight, node->partner);
    if (!is_deferred(node))
        finish(lister, node);
}

static void retire_older(Lister *lister, const Node *wait)
{
    while (wait->stage == wait->partner->stage && lister->in_flight.items[lister->retired] != wait)
        place(lister, lister->in_flight.items[lister->retired++]);
}

Nodes order_nodes(const Graph *graph, OrderRule rule)
{
    Lister lister = {graph, rule, .first_wait = 4 * graph->nodes.count,
                     .waiting = NEW_ARRAY(graph->arena, int, graph->nodes.count),
                     .placed = NEW_ARRAY(graph->arena, bool, graph->nodes.count)};
    Nodes roots = {0};
    FOR_EACH (node, &graph->nodes) {
        FOR_EACH (edge, &node->in)
            lister.waiting[index_of(graph, node)] += binds(edge);
        if (ends_product(node) && node->stage == STAGE_CURRENT)
            lister.first_wait = least(lister.first_wait, place_of_wait(graph, node));
        if (node->op->kind == OP_MMA_ASYNC && node->stage == STAGE_CURRENT)
            lister.last_product = place_of(graph, node);
        if (!node->floating && !lister.waiting[index_of(graph, node)])
            PUSH(graph->arena, &roots, node);
    }
    FOR_EACH (root, &roots)
        (is_deferred(*root) ? finish : push_ready)(&lister, *root);

    while (lister.ready.count > 0) {
        Node *node = pop_ready(&lister);
        if (ends_product(node) && !lister.placed[index_of(graph, node)])
            retire_older(&lister, node);
        while (node->op->kind == OP_MMA_ASYNC && lister.in_flight.count - lister.retired >= MOST_IN_FLIGHT)
            place(&lister, lister.in_flight.items[lister.retired++]);
        place(&lister, node);
    }
    FOR_EACH (node, &graph->nodes) {
        if (!node->floating)
            place(&lister, node); /* a deferred node that only the next iteration uses */
    }
    return lister.order;
}

/* The sender fills slots in the source's order. So when a receive waits, all that was sent before its slot must have
 * had room: the channel's slots up to there, less those that have been released. */
int stages_needed(const Graph *graph, Nodes order, const Op *channel)
{
    int *sent_by = NEW_ARRAY(graph->arena, int, graph->nodes.count);
    int sent = 0;
    int held = 0;
    FOR_EACH (node, &graph->nodes) {
        bool ours = op_coordinates(node->op) && !node->fence && operand(node->op, 0)->def == channel;
        sent += ours && node->op->kind == OP_RECEIVE;
        held += ours && node->op->kind == OP_RELEASE ? node->stage : 0;
        sent_by[index_of(graph, node)] = sent;
    }
    int needed = 0;
    FOR_EACH (each, &order) {
        const Node *node = *each;
        if (node->op->kind == OP_RECEIVE)
            needed = most(needed, sent_by[index_of(graph, node)] - sent * node->stage + held);
        held -= node->op->kind == OP_RELEASE && operand(node->op, 0)->def == channel;
    }
    return needed;
}
