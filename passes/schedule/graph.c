/* The dependence graph of a block.
 *
 * ptxas serialises every wgmma of a kernel if an accumulator in flight is so much as copied. So a product's result
 * feeds only its wait, or the next product on the same accumulator; and a tile that passes from one stage to the next
 * is not made again until its reader has retired, so that it can keep its registers. */
#include "passes/schedule/schedule.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/roles/pipeline.h"

enum { MAX_FLOATING_DEPTH = 32 };

Node *node_of(const Graph *graph, const Value *value)
{
    return value->def && value->def->block == graph->block ? graph->by_id[value->def->id - graph->ids.first] : NULL;
}

bool ends_product(const Node *node)
{
    return node->op->kind == OP_WAIT && node->partner;
}

Carried carried_in(const Graph *graph, const Value *value)
{
    if (!graph->loop || value->block != graph->block)
        return (Carried){0};
    int index = value->index - (graph->block->arguments.count - graph->loop->results.count);
    return index < 0 ? (Carried){0} : loop_carried(graph->loop, index);
}

/* Whether the slots of an author's loop may be held for longer, with no danger that the roles wait for each other. They
 * may if it waits for nothing but its next slot, holds no other, and has another role fill it. */
static bool only_passes_slots(const Op *loop)
{
    const Op *receive = NULL;
    int steps = 0;
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (!op_coordinates(op) && !op_is(op, LOOP | WRITES))
            continue;
        receive = receive ? receive : op;
        if (op_parent(op) != loop || op->kind != (steps++ ? OP_RELEASE : OP_RECEIVE) ||
            operand(op, 0) != operand(receive, 0))
            return false;
    }
    if (steps != 2)
        return false;
    FOR_USES (use, operand(receive, 0)) {
        if (op_coordinates(use->user) && op_parent(use->user) != loop && actor_of(use->user) == actor_of(loop))
            return false;
    }
    return true;
}

/* Whether all that it depends on shows in its operands, or in the order of accesses to global memory. */
static bool is_plain(const Op *op)
{
    if (op->kind == OP_COPY)
        return !shared_channel(access_of(op).value);
    if (op->kind == OP_WHILE)
        return !op_contains(op, WRITES | VISIBLE | COSTLY);
    return (op_is(op, PURE | READS | WRITES) && !is_ordered_atomic(op)) || op->kind == OP_IF || op->kind == OP_YIELD ||
           op->kind == OP_BUFFER || op->kind == OP_READ || (op->kind == OP_WRITE && !shared_channel(operand(op, 0)));
}

static bool is_fence(const Op *op, bool slots_are_free)
{
    if (sends_trade(op))
        return false;
    if (op->kind == OP_RECEIVE || op->kind == OP_RELEASE)
        return !slots_are_free;
    if (op_is(op, MULTIPLIES)) /* any that is left whole waits for all in flight */
        return op->kind != OP_MMA_ASYNC && has_async_unit(op) && !(op->kind == OP_MMA && may_run_behind(op));
    if (op->kind == OP_WAIT) /* one that ends an inner loop's products stays where it is */
        return !op->prev || op->prev->kind != OP_MMA_ASYNC;
    FOR_OP_AND_NESTED (inner, op) {
        if (op_is(inner, MULTIPLIES) || !is_plain(inner))
            return true;
    }
    return false;
}

static bool feeds_next_product(const Op *mma, bool slots_are_free)
{
    const Use *use = result(mma, 0)->uses;
    if (!has_one_use(result(mma, 0)) || use_index(use) != 2 || use->user->kind != OP_MMA ||
        use->user->block != mma->block || !may_run_behind(use->user) || !may_chain(mma, use->user))
        return false;
    const Op *op = mma->next;
    while (op != use->user && !is_fence(op, slots_are_free))
        op = op->next;
    return op == use->user;
}

/* A product that hands its sum to the next gets a wait with no result, after which its operands are free. */
static void split_product(Kernel *kernel, Op *mma, bool slots_are_free)
{
    Value *sum = result(mma, 0);
    Builder b = builder_after(kernel, mma);
    b.span = mma->span;
    bool chained = feeds_next_product(mma, slots_are_free);
    Op *wait = build_wait(&b, 0);
    if (!chained) {
        replace_uses(sum, op_add_result(kernel, wait, sum->type));
        op_add_operand(kernel, wait, sum);
    }
    mma->kind = OP_MMA_ASYNC;
    sum->type.kind = TYPE_FUTURE;
}

static void find_floating(const Graph *graph, Node *node)
{
    const Op *op = node->op;
    bool renames = is_renaming(op) || op->kind == OP_VIEW || (op_is(op, PURE) && renames_shared(op));
    int depth = 0;
    for (int i = 0; i < op->operand_count; i++) {
        const Node *source = node_of(graph, operand(op, i));
        depth = most(depth, source ? source->floating : 0);
    }
    if (depth < MAX_FLOATING_DEPTH && (renames || (op->results.count && is_made_of_positions(result(op, 0)))))
        node->floating = depth + 1;
}

static void add_edge(const Graph *graph, Node *from, Node *to, int distance, EdgeKind kind)
{
    if (!from || !to || from == to)
        return;
    Edge edge = {from, to, distance, kind};
    PUSH(graph->arena, &from->out, edge);
    PUSH(graph->arena, &to->in, edge);
}

/* The node after which this one no longer needs its operands. */
static Node *completion(Node *node)
{
    return node->op->kind == OP_MMA_ASYNC ? node->partner : node;
}

static void add_source(const Graph *graph, Node *user, const Value *value, int distance, const Node **seen)
{
    Node *source = node_of(graph, value);
    if (!source) {
        Carried carried = carried_in(graph, value);
        if (carried.next && distance == 0)
            add_source(graph, user, carried.next->value, 1, seen);
    } else if (source->floating) {
        const Node **visitor = &seen[2 * (source - graph->nodes.items) + distance];
        for (int i = 0; *visitor != user && i < source->op->operand_count; i++)
            add_source(graph, user, operand(source->op, i), distance, seen);
        *visitor = user;
    } else if (source->op->kind == OP_BUFFER) {
        add_edge(graph, source, user, 0, EDGE_TIED);
        add_edge(graph, source->partner, user, 0, EDGE_TIED);
        source->partner = is_fill(user->op) ? user : source->partner;
    } else {
        add_edge(graph, source, user, distance, value->type.kind == TYPE_FUTURE ? EDGE_TIED : EDGE_FLOW);
        if (source->op->kind == OP_RECEIVE && !source->fence)
            add_edge(graph, completion(user), source->partner, 0, EDGE_FLOW);
        if (distance == 0 && value->type.kind == TYPE_TILE && value->type.shape.rank > 0)
            add_edge(graph, completion(user), source, 1, EDGE_FLOW);
    }
}

static void add_data_edges(const Graph *graph)
{
    const Node **seen = NEW_ARRAY(graph->arena, const Node *, 2 * graph->nodes.count);
    FOR_EACH (node, &graph->nodes) {
        if (ends_product(node)) {
            add_edge(graph, node->partner, node, 0, EDGE_TIED);
            continue;
        }
        FOR_OP_AND_NESTED (inner, node->op) {
            for (int i = 0; !node->floating && i < inner->operand_count; i++)
                add_source(graph, node, operand(inner, i), 0, seen);
        }
    }
}

/* Keeps the nodes in their order, within an iteration and from one to the next. */
static void add_sequence(const Graph *graph, Nodes nodes)
{
    for (int i = 0; i < nodes.count; i++)
        add_edge(graph, nodes.items[i], nodes.items[(i + 1) % nodes.count], i + 1 == nodes.count, EDGE_FLOW);
}

/* Slots come and go in order, and no more are held than the channel is sure to have. */
static void add_channel_edges(const Graph *graph, const Node *first)
{
    Nodes receives = {0};
    Nodes releases = {0};
    for (Node *node = (Node *)first; node < graph->nodes.items + graph->nodes.count; node++) {
        if (op_coordinates(node->op) && operand(node->op, 0) == operand(first->op, 0))
            PUSH(graph->arena, node->op->kind == OP_RECEIVE ? &receives : &releases, node);
    }
    int stages = least_stages(operand(first->op, 0)->def);
    for (int i = 0; i < receives.count; i++) {
        receives.items[i]->partner = releases.items[i];
        releases.items[i]->partner = receives.items[i];
        add_edge(graph, receives.items[i], releases.items[i], 0, EDGE_FLOW);
        add_edge(graph, i >= stages ? releases.items[i - stages] : NULL, receives.items[i], 0, EDGE_PREFERRED);
    }
    add_sequence(graph, receives);
    add_sequence(graph, releases);
}

/* Whether a copy into this ring or slot reads a tensor that may change. */
static bool holds_changing_memory(const Value *value)
{
    FOR_USES (use, value) {
        const Op *user = use->user;
        if (user->kind == OP_COPY
                ? tensor_changes(user, operand(user, 0))
                : (user->kind == OP_RING || user->kind == OP_SLOT) && holds_changing_memory(result(user, 0)))
            return true;
    }
    return false;
}

/* A receive stands for the copies that it waits for. */
static bool touches_changing_memory(const Op *op)
{
    if (op->kind == OP_RECEIVE)
        return holds_changing_memory(operand(op, 0));
    FOR_OP_AND_NESTED (inner, op) {
        if ((op_is(inner, READS | WRITES) || inner->kind == OP_COPY) && tensor_changes(inner, operand(inner, 0)))
            return true;
    }
    return false;
}

/* A write stands right between its acquire and its commit, and the receive follows. */
static void add_send_edges(const Graph *graph, Node *commit)
{
    add_edge(graph, node_of(graph, operand(commit->op, 1)), commit - 1, 0, EDGE_TIED);
    add_edge(graph, commit - 1, commit, 0, EDGE_TIED);
    Node *receive = commit;
    while (receive->op->kind != OP_RECEIVE || operand(receive->op, 0) != operand(commit->op, 0))
        receive++;
    add_edge(graph, commit, receive, 0, EDGE_FLOW);
    commit->partner = receive;
}

static void add_effect_edges(Graph *graph)
{
    Nodes accesses = {0};
    Node *receive = NULL;
    Node *fence = NULL;
    FOR_EACH (node, &graph->nodes) {
        if (node->floating)
            continue;
        add_edge(graph, fence, node, 0, EDGE_FLOW);
        for (Node *earlier = fence ? fence : graph->nodes.items; node->fence && earlier < node; earlier++)
            add_edge(graph, earlier->floating ? NULL : earlier, node, 0, EDGE_FLOW);
        fence = node->fence ? node : fence;

        if (!node->fence && touches_changing_memory(node->op))
            PUSH(graph->arena, &accesses, node);
        if (!node->fence && node->op->kind == OP_COMMIT)
            add_send_edges(graph, node);
        if (!node->fence && node->op->kind == OP_RECEIVE) {
            if (!node->partner)
                add_channel_edges(graph, node);
            add_edge(graph, receive, node, 0, EDGE_PREFERRED); /* the order in which they are sent */
            receive = node;
        }
    }
    add_sequence(graph, accesses);
    graph->has_fence = fence != NULL;
}

int loop_direction(const Facts *facts, const Op *loop)
{
    if (loop->kind != OP_FOR)
        return 0;
    IntFacts high = facts_of(facts, operand(loop, 1));
    IntFacts step = facts_of(facts, operand(loop, 2));
    if (step.min > 0 && step.max <= INT32_MAX && high.max <= INT64_MAX - step.max)
        return 1;
    return step.max < 0 && step.min >= INT32_MIN && high.min >= INT64_MIN - step.min ? -1 : 0;
}

Graph build_graph(Arena *arena, Kernel *kernel, const Facts *facts, Block *block)
{
    Op *loop = op_is(block->owner, LOOP) && !attr_has(block->owner, ATTR_POINTS) ? block->owner : NULL;
    bool slots_are_free =
        !attr_has(op_enclosing(block->last, OP_LAUNCH), ATTR_AUTHORED) || (loop && only_passes_slots(loop));
    FOR_OPS (op, block) {
        if (op->kind == OP_MMA && may_run_behind(op))
            split_product(kernel, op, slots_are_free);
    }

    Graph graph = {arena, block, loop, id_range(block), .direction = loop ? loop_direction(facts, loop) : 0};
    graph.by_id = NEW_ARRAY(arena, Node *, graph.ids.count);
    for (Op *op = block->first; op != block->last; op = op->next)
        PUSH(arena, &graph.nodes, (Node){.op = op, .fence = is_fence(op, slots_are_free)});
    FOR_EACH (node, &graph.nodes) {
        graph.by_id[node->op->id - graph.ids.first] = node;
        find_floating(&graph, node);
        if (node->op->kind == OP_MMA_ASYNC) {
            node->partner = node + 1;
            node[1].partner = node;
        }
    }
    add_effect_edges(&graph);
    add_data_edges(&graph);
    return graph;
}
