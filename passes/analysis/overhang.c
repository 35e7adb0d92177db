#include "passes/analysis/overhang.h"

#include "passes/pass.h"

enum { MOST_VISITED = 256 };

Edge edge_of(const Op *op, int tile_axis)
{
    Access access = access_of(op);
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.box[axis] > 0 && access.step[axis] == 1 && access.tile_axis[axis] == tile_axis)
            return (Edge){access.index[axis], tensor_extent(access.source, axis), axis};
    }
    return (Edge){0};
}

/* A tile of rank 2 whose positions past the edge, along this axis, may hold anything. */
typedef struct Tainted {
    const Value *tile;
    int axis;
} Tainted;

typedef struct Taint {
    Arena *arena;
    Edge edge;
    VEC(Tainted) reached;
} Taint;

static bool reach(Taint *taint, const Value *tile, int axis)
{
    FOR_EACH (each, &taint->reached) {
        if (each->tile == tile)
            return each->axis == axis;
    }
    PUSH(taint->arena, &taint->reached, (Tainted){tile, axis});
    return tile->type.shape.rank == 2 && taint->reached.count < MOST_VISITED;
}

/* False if the use could show those positions, or mix them with others. */
static bool follow(Taint *taint, const Use *use, int axis)
{
    const Op *user = use->user;
    int position = use_index(use);
    if (user->kind == OP_COPY)
        return position == user->operand_count - 1;
    if (user->kind == OP_STORE) {
        Edge stored = edge_of(user, axis);
        return position == user->operand_count - 1 && stored.index == taint->edge.index &&
               stored.extent == taint->edge.extent;
    }
    if (user->kind == OP_PERMUTE)
        return reach(taint, result(user, 0), attr_list(user, ATTR_AXES).items[0] == axis ? 0 : 1);
    if (user->kind == OP_MMA)
        return (position == axis || position == 2) && reach(taint, result(user, 0), axis);
    if (user->kind == OP_READ || user->kind == OP_HINT || (op_is(user, ELEMENTWISE) && user->kind != OP_INLINE))
        return reach(taint, result(user, 0), axis);
    if (user->kind != OP_YIELD && user->kind != OP_FOR)
        return false;
    Forwarding to = forwarding_of(use);
    return to.index >= 0 && reach(taint, result(to.op, to.index), axis) &&
           (!op_is(to.op, LOOP) ||
            (defined_outside(taint->edge, to.op) && reach(taint, loop_carried(to.op, to.index).inside, axis)));
}

bool is_dropped_beyond(Arena *arena, const Value *tile, int axis, Edge edge)
{
    Taint taint = {arena, .edge = edge};
    bool is_dropped = reach(&taint, tile, axis);
    for (int next = 0; is_dropped && next < taint.reached.count; next++) {
        Tainted each = taint.reached.items[next];
        FOR_USES (use, each.tile)
            is_dropped = is_dropped && follow(&taint, use, each.axis);
    }
    return is_dropped;
}

Edge idle_overhang(Arena *arena, const Op *access, const Value *tile, int axis)
{
    const Op *loop = source_loop(access);
    Edge edge = edge_of(access, axis);
    return loop && edge.index && defined_outside(edge, loop) && is_dropped_beyond(arena, tile, axis, edge) ? edge
                                                                                                           : (Edge){0};
}
