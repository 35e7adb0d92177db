/* Spares a point at a tensor's edge the work on what lies past it, where the store drops that anyway. That it is zeros
 * would not be enough: an infinity in the other operand makes NaNs of them.
 *
 * TMA takes several times as long to fill a row with zeros as to load one, so copies are trimmed to the rows in range.
 * And when few of the second operand's columns are in range, a copy of the loop with narrow products runs instead. */
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/overhang.h"
#include "passes/roles/pipeline.h"

/* Each trimmed copy takes a second tensor map, of which a launch has few. */
enum { MOST_TRIMMED = 4, MOST_ACCESSES = 24 };

void trim_copies(PassContext *cx, Op *launch)
{
    int accesses = 0, trimmed = 0;
    FOR_NESTED_OPS (op, launch->regions[0])
        accesses += op_is(op, ACCESS);
    FOR_NESTED_OPS (op, launch->regions[0]) {
        const Value *tile = op->kind == OP_COPY && !copies_by_threads(op) ? access_of(op).value : NULL;
        if (!tile || !defined_by(tile, OP_BUFFER) || accesses > MOST_ACCESSES || trimmed == MOST_TRIMMED)
            continue;
        int rows = tma_cut_axis(tile->type);
        Edge edge = idle_overhang(cx->scratch, op, tile, rows);
        uint64_t extent = 0;
        if (edge.index &&
            !(constant_bits(edge.extent, &extent) && extent % (uint64_t)tile->type.shape.dim[rows] == 0)) {
            attr_set(cx->kernel, op, ATTR_TRIMMED, edge.axis);
            trimmed++;
        }
    }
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
    if (!mma || unit_of(mma) != UNIT_WGMMA || !may_run_behind(mma) || !only_accumulates_in_loop(mma) ||
        attr_list(mma, ATTR_SPLIT).items[1] != 1 || result(mma, 0)->type.shape.dim[1] < 2 * EDGE_COLUMNS)
        return (NarrowEdge){0};
    const Op *loop = op_parent(mma);
    Edge edge = operand_edge(operand(mma, 1));
    if (!edge.index || !defined_outside(edge, loop) ||
        !is_dropped_beyond(cx->scratch, result(loop, forwarding_of(result(mma, 0)->uses).index), 1, edge))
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
