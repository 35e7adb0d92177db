/* Moves repeatable operations out of the loops that do not change their operands, each in one step. How far depends on
 * what it costs to run one needlessly, and to keep its result:
 *
 *     a scalar that the launcher can compute      leaves loops, branches and the grid
 *     any other scalar                            leaves loops and branches
 *     a load, a view or a tile                    leaves loops
 *     a tile made of iotas and scalars alone      stays, since its users recompute it; it follows a user that leaves
 *
 * Depths count the regions around a block, from 0 for the kernel's body. */
#include "passes/simplify/simplifier.h"

/* A block on the way to the current one, and the least depth that each kind of operation in it may go to. */
typedef struct Level {
    Block *block;
    int host_floor, scalar_floor, tile_floor;
} Level;

typedef struct Position {
    int depth;
    int earliest; /* the least depth at which the value could be had */
    bool recomputed;
} Position;

typedef struct Hoister {
    Arena *scratch;
    Kernel *kernel;
    VEC(Level) levels;
    Position *positions; /* by value */
    Ops moving;
    bool moved;
} Hoister;

static Level inner_level(Level outer, Block *block, int depth)
{
    OpKind kind = block->owner->kind;
    bool loops = kind == OP_FOR || kind == OP_WHILE;
    return (Level){
        .block = block,
        .host_floor = is_transparent(block->owner) ? outer.host_floor : depth,
        .scalar_floor = loops || kind == OP_IF ? outer.scalar_floor : depth,
        .tile_floor = loops ? outer.tile_floor : depth,
    };
}

static bool is_portable_type(Type type)
{
    return type.kind == TYPE_TILE || type.kind == TYPE_TENSOR;
}

static int earliest_depth(const Hoister *h, const Op *op)
{
    int depth = h->levels.count - 1;
    if (!is_repeatable(op) || !all_types(op, is_portable_type))
        return depth;
    Level level = h->levels.items[depth];
    int earliest = level.tile_floor;
    if (all_types(op, type_is_scalar))
        earliest = op_is(op, HOST) ? level.host_floor : level.scalar_floor;
    for (int i = 0; i < op->operand_count; i++) {
        int needed = h->positions[operand(op, i)->id].earliest;
        earliest = needed > earliest ? needed : earliest;
    }
    /* Leaving a branch pays only on the way out of a loop. */
    while (earliest < depth && h->levels.items[earliest + 1].block->owner->kind == OP_IF)
        earliest++;
    return earliest;
}

static bool is_recomputed(const Hoister *h, const Op *op)
{
    if (!op_is(op, PURE) || op->results.count == 0 || !all_types(op, type_is_tile) ||
        type_is_scalar(result(op, 0)->type))
        return false;
    for (int i = 0; i < op->operand_count; i++) {
        if (!type_is_scalar(operand(op, i)->type) && !h->positions[operand(op, i)->id].recomputed)
            return false;
    }
    return true;
}

/* An operand's definition that lies deeper than `depth`, or null. */
static Op *left_behind(const Hoister *h, const Op *op, int depth)
{
    for (int i = 0; i < op->operand_count; i++) {
        if (h->positions[operand(op, i)->id].depth > depth)
            return operand(op, i)->def;
    }
    return NULL;
}

/* Moves `op` out to `depth`, after the recomputed tiles that it needs there. */
static void move_out(Hoister *h, Op *op, int depth)
{
    Builder to = builder_before(h->kernel, h->levels.items[depth + 1].block->owner);
    PUSH(h->scratch, &h->moving, op);
    while (h->moving.count > 0) {
        Op *last = h->moving.items[h->moving.count - 1], *needed = left_behind(h, last, depth);
        if (needed) {
            PUSH(h->scratch, &h->moving, needed);
            continue;
        }
        op_move(&to, last);
        FOR_EACH (each, &last->results)
            h->positions[(*each)->id].depth = depth;
        h->moving.count--;
    }
    h->moved = true;
}

static void hoist_from(Hoister *h, Level level)
{
    int depth = h->levels.count;
    PUSH(h->scratch, &h->levels, level);
    FOR_EACH (each, &level.block->arguments)
        h->positions[(*each)->id] = (Position){depth, depth, false};
    FOR_OPS (op, level.block) {
        for (int i = 0; i < op_info[op->kind].regions; i++)
            hoist_from(h, inner_level(level, op->regions[i], depth + 1));
        Position position = {depth, earliest_depth(h, op), is_recomputed(h, op)};
        FOR_EACH (each, &op->results)
            h->positions[(*each)->id] = position;
        if (position.earliest < depth && !position.recomputed)
            move_out(h, op, position.earliest);
    }
    h->levels.count--;
}

bool hoist_invariants(Arena *scratch, Kernel *kernel)
{
    Hoister h = {.scratch = scratch, .kernel = kernel, .positions = NEW_ARRAY(scratch, Position, kernel->ids)};
    hoist_from(&h, (Level){.block = kernel->body});
    return h.moved;
}
