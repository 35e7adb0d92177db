/* The schedule of a block: for each operation, a stage and a place in the order.
 *
 * In a loop, stage 0 works on the current iteration, stage -1 on a later one, and stage 1 on the one before. A wgmma is
 * two operations, its start and its wait, and each has a stage and a place of its own. The familiar pipelines are then
 * just outcomes:
 *
 *     a product            stage 0: receive, start       stage 1: wait, release
 *     attention            stage 0: q·kᵀ, softmax        stage 1: p·v, which runs under the next softmax
 *     a row of scales      stage -1: its load
 *
 * Every schedule respects the block's dependence graph, and holds no more slots of a channel than it has. Among those,
 * the estimate chooses. Without this pass the code is still right, and nothing overlaps within a role. */
#ifndef TILEC_PASSES_SCHEDULE_SCHEDULE_H
#define TILEC_PASSES_SCHEDULE_SCHEDULE_H

#include "ir/analysis/facts.h"
#include "passes/estimate/estimate.h"
#include "passes/pass.h"

enum { STAGE_AHEAD = -1, STAGE_CURRENT = 0, STAGE_BEHIND = 1 };

enum { MOST_ADDRESS_OPERATIONS = 64 /* that are moved or copied for one access */ };

typedef struct Node Node;

typedef enum {
    EDGE_FLOW,      /* the later node needs what the earlier has done */
    EDGE_TIED,      /* and they must be of one stage, as all that touch one buffer */
    EDGE_PREFERRED, /* it only orders nodes of one stage */
} EdgeKind;

/* `to`, so many iterations on, must follow `from`. */
typedef struct Edge {
    Node *from, *to;
    int distance;
    EdgeKind kind;
} Edge;

typedef VEC(Edge) Edges;
typedef VEC(Node *) Nodes;

struct Node {
    Op *op;
    int stage;
    Edges in, out;

    /* A renaming, or a tile of positions, has no place of its own: it is made wherever it is needed. This is the depth
     * of such operations that ends in it, and 0 for any other. */
    int floating;

    /* A product and its wait have each other, as do a receive and its release. A buffer has its fill, and the commit
     * of a trade its receive. */
    Node *partner;
    bool fence; /* nothing crosses it, and no product is in flight there */
};

typedef struct Graph {
    Arena *arena;
    Block *block;
    Op *loop; /* whose body the block is, or null */
    IdRange ids;
    Node **by_id;
    VEC(Node) nodes; /* in the source's order, without the yield */
    bool has_fence;
    int direction; /* of the loop: see loop_direction */
} Graph;

/* graph.c */

/* Splits each wgmma of the block into its start and its wait, and finds the dependences. */
Graph build_graph(Arena *arena, Kernel *kernel, const Facts *facts, Block *block);

/* 1 or -1 for a `for` that is known to go up or down, by steps of 32 bits that cannot overflow; otherwise 0. */
int loop_direction(const Facts *facts, const Op *loop);

/* The node of the operation in the block that gives `value`, or null. */
Node *node_of(const Graph *graph, const Value *value);

/* Whether it is the wait of one of this block's own products. */
bool ends_product(const Node *node);

/* The value that the loop carries in this argument of its body; all null for any other value. */
Carried carried_in(const Graph *graph, const Value *value);

/* behind.c: each of these is false if the loop does not allow what it does. */

/* Puts the node a stage behind, with all that depends on it. */
bool put_behind(Graph *graph, Node *node);

/* Puts only the waits behind, in a loop whose products all add to sums that it carries. */
bool put_waits_behind(Graph *graph);

/* trades.c */

/* Whether it writes an operand, of which each warpgroup then reads what others wrote. */
bool is_trade(const Op *op);

/* Gives each of the loop's trades a channel. False if shared memory has no room for those. */
bool trade_through_channels(PassContext *cx, Op *loop);

/* Whether it is the acquire, the write or the commit of such a channel. */
bool sends_trade(const Op *op);

/* Puts their receives a stage behind. False if the loop does not allow it, or a send would go with them. */
bool put_trades_behind(Graph *graph);

/* list_order.c */

typedef enum {
    ORDER_OF_SOURCE,   /* each wait just ahead of its result's first use, and work that is behind at the first wait */
    ORDER_EAGER,       /* each product as soon as it can start, and a wait only when nothing else is left */
    ORDER_BEHIND_LAST, /* as the source, with work that is behind around the last product, where registers are free */
} OrderRule;

Nodes order_nodes(const Graph *graph, OrderRule rule);

/* The stages that a channel needs, so that its sender and this order never wait for each other in a circle. */
int stages_needed(const Graph *graph, Nodes order, const Op *channel);

/* expand.c: rewrites the block to follow the schedule. Gives the loop that then does the work, if it had one. */
Op *expand(Kernel *kernel, const Graph *graph, Nodes order);

/* Whether the schedule repeats code before and after its loop. */
bool has_prologue(const Graph *graph);

/* ahead.c */

/* Null if this load or copy, which stands directly in the `for`, could be made in an earlier iteration. */
const char *why_not_ahead(Arena *arena, Op *access, const Op *loop);

typedef struct Iteration {
    Value *variable, *exists;
} Iteration;

/* The iteration that comes `count` after the one whose variable is `from`. */
Iteration iteration_after(Builder *b, const Op *loop, bool upward, Value *from, Value *count);

/* Copies the accesses to `b`, for the iteration that has this variable. */
Ops repeat_accesses(Arena *arena, Builder *b, Ops accesses, Value *variable);

void mask_access(Kernel *kernel, Op *access, Value *condition);

/* Moves the loop's loads of at most so many registers a stage ahead. Gives their number. */
int load_ahead(PassContext *cx, const Facts *facts, Op *loop, int registers);

/* copy_ahead.c: has the loop issue its copies some iterations early, on its own warps. */
void copy_ahead(PassContext *cx, const Facts *facts, Op *loop);

/* resident_sums.c: puts the sums of tcgen05, and its operands that are in registers, in tensor memory. */
void keep_sums_in_tmem(PassContext *cx, Op *launch);

/* l2_cache.c: adds prefetches and cache priorities. */
void advise_l2(PassContext *cx, const Facts *facts, Op *launch);

/* straighten.c: these bring more of a loop into one straight block. */

/* Turns a loop whose work all stands under one condition into a loop over the iterations that meet it. Gives the new
 * loop, or else the old. */
Op *skip_idle_iterations(PassContext *cx, const Facts *facts, Op *loop);

/* Takes the loop's copies out of its branches, and masks them with the conditions. */
void predicate_copies(PassContext *cx, Op *loop);

/* Merges a loop with the one that is all of its body, where only the number of iterations matters. Gives the loop. */
Op *merge_inner_loop(PassContext *cx, Facts *facts, Op *loop);

/* Whether the loop's bounds show that it has one trip or none. */
bool runs_at_most_once(const Facts *facts, const Op *loop);

#endif
