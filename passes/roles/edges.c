/* Spares a point at a tensor's edge most of its products. When few of the second operand's columns are in range, and
 * the store drops the same columns of the result, a copy of the loop with narrow products runs instead.
 *
 * That the others are zeros would not be enough: an infinity in the first operand makes NaNs of them. */
#include "passes/roles/pipeline.h"

/* Where a tile's columns start in their tensor, and that tensor's extent along them. */
typedef struct Edge {
    Value *index, *extent;
} Edge;

static Edge edge_of(const Op *op, int tile_axis)
{
    Access access = access_of(op);
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.box[axis] > 0 && access.step[axis] == 1 && access.tile_axis[axis] == tile_axis)
            return (Edge){access.index[axis], tensor_extent(access.source, axis)};
    }
    return (Edge){0};
}

/* Of the one copy that fills a product's second operand. */
static Edge operand_edge(const Value *tile)
{
    int axis = 1;
    for (; defined_by(tile, OP_PERMUTE); tile = operand(tile->def, 0))
        axis = 1 - axis;
    FOR_USES (use, tile) {
        if (use->user->kind == OP_COPY)
            return edge_of(use->user, axis);
    }
    return (Edge){0};
}

static bool is_dropped_beyond(const Value *tile, Edge edge)
{
    if (!has_one_use(tile))
        return false;
    const Op *user = tile->uses->user;
    if (op_is(user, ELEMENTWISE))
        return is_dropped_beyond(result(user, 0), edge);
    if (user->kind != OP_STORE || access_of(user).value != tile)
        return false;
    Edge stored = edge_of(user, 1);
    return stored.index == edge.index && stored.extent == edge.extent;
}

/* Whether the product adds to a value that the loop around it carries, and nothing else there uses that value. */
static bool only_accumulates_in_loop(const Op *mma)
{
    const Value *sum = result(mma, 0);
    return op_parent(mma) == source_loop(mma) && has_one_use(sum) && sum->uses->user == mma->block->last &&
           operand(mma, 2) == loop_carried(op_parent(mma), forwarding_of(sum->uses).index).inside &&
           has_one_use(operand(mma, 2));
}

NarrowEdge find_narrow_edge(PassContext *cx, Op *launch)
{
    Ops products = collect_ops(cx->scratch, launch->regions[0], OP_MMA);
    Op *mma = products.count == 1 ? products.items[0] : NULL;
    if (!mma || !may_run_behind(mma) || !only_accumulates_in_loop(mma) || attr_list(mma, ATTR_SPLIT).items[1] != 1 ||
        result(mma, 0)->type.shape.dim[1] < 2 * EDGE_COLUMNS)
        return (NarrowEdge){0};
    const Op *loop = op_parent(mma);
    Edge edge = operand_edge(operand(mma, 1));
    if (!edge.index || defined_inside(edge.index, loop) || defined_inside(edge.extent, loop) ||
        !is_dropped_beyond(result(loop, forwarding_of(result(mma, 0)->uses).index), edge))
        return (NarrowEdge){0};
    return (NarrowEdge){mma, edge.index, edge.extent};
}

void narrow_at_edge(PassContext *cx, NarrowEdge edge)
{
    Kernel *kernel = cx->kernel;
    Op *loop = op_parent(edge.product);
    Builder b = builder_before(kernel, loop);
    Value *last_wide = build_binary(&b, OP_SUB, edge.extent, build_i64(&b, EDGE_COLUMNS));
    Op *branch = build_op(&b, OP_IF, OPERANDS(build_binary(&b, OP_LT, edge.index, last_wide)));
    FOR_EACH (each, &loop->results)
        replace_uses(*each, op_add_result(kernel, branch, (*each)->type));

    ValueMap map = {.arena = cx->scratch};
    b = builder_at_end(kernel, branch->regions[1]);
    Op *narrow = op_clone(&b, loop, &map);
    build_op(&b, OP_YIELD, narrow->results.items, narrow->results.count);
    attr_set(kernel, value_map_find(&map, result(edge.product, 0))->def, ATTR_COLUMNS, EDGE_COLUMNS);
    b = builder_at_end(kernel, branch->regions[0]);
    op_move(&b, loop);
    build_op(&b, OP_YIELD, loop->results.items, loop->results.count);
}
