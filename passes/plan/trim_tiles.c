/* Cuts off the part of a tile that lies beyond its tensors, as that of 128 columns does for rows of at most 80.
 *
 * A class of axes is trimmed if every access along it has such a tail. Stores drop theirs, so only reductions could
 * tell that it is gone. But a loaded tail is all pad, and what is computed from such tails is the same at each of their
 * positions too. So one element stands for each, and a reduction adds in as many copies of it as there were. */
#include "passes/plan/trim_tiles.h"

#include "ir/target/transfer.h"
#include "passes/analysis/axis_classes.h"
#include "passes/plan/tiling.h"
#include "passes/simplify/simplify.h"

enum { LENGTH_GRAIN = 4, LENGTHS_AN_OCTAVE = 4, MOST_TRIMMED = 8 /* classes of a grid */ };

IntFacts extents_trimmed_alike(int64_t extent)
{
    int step = most(LENGTH_GRAIN, power_of_two_above((int)extent) / 2 / LENGTHS_AN_OCTAVE);
    int length = round_up((int)extent, step);
    return (IntFacts){length - step + 1, length, 1};
}

bool may_trim_tiles(const Op *grid)
{
    return !op_contains(grid, MULTIPLIES | EXPLICIT | VISIBLE);
}

/* A bound on `end - start`. The view that stands for a mask ends at `start + length`, or where its tensor does. */
static int64_t most_between(const Facts *facts, const Value *start, const Value *end)
{
    for (int side = 0; side < 2 && defined_by(end, OP_ADD); side++) {
        if (operand(end->def, side) == start)
            return facts_of(facts, operand(end->def, !side)).max;
    }
    int64_t bound = facts_of(facts, start).min >= 0 ? facts_of(facts, end).max : INT64_MAX;
    for (int side = 0; side < 2 && defined_by(end, OP_MIN); side++) {
        int64_t own =
            defined_by(operand(end->def, side), OP_ADD) ? most_between(facts, start, operand(end->def, side)) : bound;
        bound = own < bound ? own : bound;
    }
    return bound;
}

/* The length that would do for an axis of the accessed tile. */
static int needed_length(const Facts *facts, const Access *access, int tile_axis)
{
    int length = access->shape.dim[tile_axis];
    for (int axis = 0; axis < access->rank; axis++) {
        if (access->box[axis] <= 0 || access->tile_axis[axis] != tile_axis)
            continue;
        int64_t in_range = most_between(facts, access->index[axis], tensor_extent(access->source, axis));
        if (in_range <= 0 || in_range >= length)
            continue;
        /* Lanes that take aligned vectors would pad seven eighths of a power of two to the whole again. */
        int needed = (int)extents_trimmed_alike(in_range).max, whole = power_of_two_above(needed);
        const Op *root = tensor_root(access->source);
        bool is_aligned = attr_int(root, ATTR_ALIGNED, 0) == VECTOR_BYTES && attr_has(root, ATTR_WHOLE);
        return least(length, is_aligned && 8 * needed == 7 * whole ? whole : needed);
    }
    return length;
}

static bool has_long_box(const Facts *facts, const Op *grid)
{
    FOR_NESTED_OPS (op, grid->regions[0]) {
        Access access = op_is(op, READS | WRITES) ? access_of(op) : (Access){0};
        for (int axis = 0; axis < access.shape.rank; axis++) {
            if (needed_length(facts, &access, axis) < access.shape.dim[axis])
                return true;
        }
    }
    return false;
}

typedef struct Trimmer {
    Kernel *kernel;
    const Facts *facts;
    Ops ops;
    AxisClasses classes;
    int which, length; /* the class, and what is left of it */
    ValueMap tails;    /* of the tiles that are uniform there: each has the class's axis as 1 */
} Trimmer;

static bool is_in_class(const Trimmer *t, const Value *value)
{
    return value_axis_in(&t->classes, t->which, value) >= 0;
}

/* 0 if the class cannot be trimmed. */
static int choose_length(const Trimmer *t)
{
    int length = 0;
    FOR_EACH (each, &t->ops) {
        const Op *op = *each;
        for (int i = 0; i < op->operand_count; i++) {
            if (is_in_class(t, operand(op, i)) && !defined_inside(operand(op, i), op_enclosing(op, OP_GRID)))
                return 0;
        }
        FOR_EACH (value, &op->results) {
            if (value_axis_in(&t->classes, t->which, *value) == MAX_RANK)
                return 0;
        }
        Access access = op_is(op, READS | WRITES) ? access_of(op) : (Access){0};
        int axis = axis_in(&t->classes, t->which, op->id, access.shape);
        if (axis == MAX_RANK)
            return 0;
        length = axis < 0 ? length : most(length, needed_length(t->facts, &access, axis));
    }
    return length < t->classes.length[t->which] ? length : 0;
}

/* Null if it varies along the tail. */
static Value *tail_of(const Trimmer *t, Value *value)
{
    return is_in_class(t, value) ? value_map_find(&t->tails, value) : value;
}

static bool counts_positions(const Trimmer *t, const Value *tile)
{
    while (tile->def && is_in_class(t, tile) &&
           (op_is(tile->def, REARRANGES) || (tile->def->kind == OP_CONVERT && tile->type.elem == ELEM_I64)))
        tile = operand(tile->def, 0);
    return defined_by(tile, OP_IOTA) && is_in_class(t, tile);
}

/* The tail of a mask such as `arange(128) < N`, if all of it lies past the bound. */
static Value *tail_of_bound(const Trimmer *t, Builder *b, const Op *op)
{
    for (int side = 0; side < 2 && (op->kind == OP_LT || op->kind == OP_LE); side++) {
        bool takes_equal = (op->kind == OP_LE) != side;
        if (counts_positions(t, operand(op, side)) &&
            facts_of(t->facts, operand(op, !side)).max <= t->length - takes_equal)
            return build_bool(b, side);
    }
    return NULL;
}

static Value *build_tail(Trimmer *t, Builder *b, const Op *op, Shape shape)
{
    Value *uniform = op->kind == OP_LOAD ? tail_of(t, access_of(op).value) : tail_of_bound(t, b, op);
    if (uniform)
        return build_broadcast(b, uniform, shape);
    if (!op_is(op, ELEMENTWISE | REARRANGES))
        return NULL;
    for (int i = 0; i < op->operand_count; i++) {
        if (!tail_of(t, operand(op, i)))
            return NULL;
    }
    Value *tail = result(op_clone(b, op, &t->tails), 0);
    tail->type.shape = shape;
    return tail;
}

static bool reduces_class(const Trimmer *t, const Op *op)
{
    return op->kind == OP_REDUCE && value_axis_in(&t->classes, t->which, operand(op, 0)) == attr_int(op, ATTR_AXIS, 0);
}

/* False if a reduction takes a tile whose tail is not uniform. */
static bool build_tails(Trimmer *t)
{
    FOR_EACH (each, &t->ops) {
        Op *op = *each;
        for (int i = 0; reduces_class(t, op) && i < op->operand_count; i++) {
            if (!tail_of(t, operand(op, i)))
                return false;
        }
        if (op->results.count != 1 || !is_in_class(t, result(op, 0)))
            continue;
        Shape shape = result(op, 0)->type.shape;
        shape.dim[value_axis_in(&t->classes, t->which, result(op, 0))] = 1;
        Builder b = builder_after(t->kernel, op);
        value_map_set(&t->tails, result(op, 0), build_tail(t, &b, op, shape));
    }
    return true;
}

/* Applies the reduction's function to whole tiles. */
static Values combine(const Trimmer *t, Builder *b, const Op *reduce, Values left, Values right)
{
    const Block *function = reduce->regions[0];
    Shape shape = result(reduce, 0)->type.shape;
    ValueMap map = {.arena = t->tails.arena};
    for (int i = 0; i < left.count; i++) {
        value_map_set(&map, argument(function, i), left.items[i]);
        value_map_set(&map, argument(function, left.count + i), right.items[i]);
    }
    for (const Op *op = function->first; op != function->last; op = op->next) {
        Value *value = result(op_clone(b, op, &map), 0);
        if (op->operand_count)
            value->type.shape = shape;
        else
            value_map_set(&map, result(op, 0), build_broadcast(b, value, shape));
    }
    Values combined = {0};
    for (int i = 0; i < left.count; i++)
        PUSH(map.arena, &combined, value_map_find(&map, operand(function->last, i)));
    return combined;
}

static bool has_plain_functions(const Trimmer *t)
{
    FOR_EACH (each, &t->ops) {
        const Op *op = *each;
        if (reduces_class(t, op_parent(op)) && !op_is(op, ELEMENTWISE) && op->kind != OP_CONST && op->kind != OP_YIELD)
            return false;
    }
    return true;
}

/* The copies of a sum are a product. Others double, and each bit of their number adds one power to the total. */
static void add_tail(const Trimmer *t, Op *reduce)
{
    Builder b = builder_before(t->kernel, reduce);
    Values total = op_clone(&b, reduce, &(ValueMap){.arena = t->tails.arena})->results, power = {0};
    for (int i = 0; i < reduce->operand_count; i++)
        PUSH(t->tails.arena, &power, tail_of(t, operand(reduce, i)));
    int copies = t->classes.length[t->which] - t->length;
    Elem elem = result(reduce, 0)->type.elem;
    if (combines_by(reduce, OP_ADD) && elem_bytes(elem) >= 4) {
        power.items[0] = build_binary(&b, OP_MUL, power.items[0], build_convert(&b, build_i64(&b, copies), elem));
        copies = 1;
    }
    for (; copies; copies /= 2) {
        total = copies % 2 ? combine(t, &b, reduce, total, power) : total;
        power = combine(t, &b, reduce, power, power);
    }
    for (int i = 0; i < total.count; i++)
        replace_uses(result(reduce, i), total.items[i]);
}

static bool trim_class(Trimmer *t)
{
    t->length = choose_length(t);
    if (!t->length || !has_plain_functions(t) || !build_tails(t))
        return false;
    Ops reductions = {0};
    FOR_EACH (each, &t->ops) {
        if (reduces_class(t, *each))
            PUSH(t->tails.arena, &reductions, *each);
    }
    resize_class(&t->classes, t->which, t->kernel, t->ops, t->length);
    FOR_EACH (each, &reductions)
        add_tail(t, *each);
    return true;
}

static bool trim_some_class(PassContext *cx, Op *grid)
{
    Trimmer t = {cx->kernel, .classes = find_axis_classes(cx->scratch, cx->kernel, grid)};
    t.facts = facts_compute(cx->scratch, cx->kernel);
    FOR_NESTED_OPS (op, grid->regions[0])
        PUSH(cx->scratch, &t.ops, op);
    bool *tried = NEW_ARRAY(cx->scratch, bool, t.classes.count);
    FOR_EACH (each, &t.ops) {
        for (int axis = 0; op_is(*each, READS | WRITES) && axis < access_of(*each).shape.rank; axis++) {
            t.which = class_of(&t.classes, (*each)->id, axis);
            t.tails = (ValueMap){.arena = cx->scratch};
            if (!tried[t.which] && !t.classes.mixed[t.which] && trim_class(&t))
                return true;
            tried[t.which] = true;
        }
    }
    return false;
}

void trim_tiles(PassContext *cx)
{
    const Facts *facts = facts_compute(cx->scratch, cx->kernel);
    Ops grids = {0};
    FOR_OPS (op, cx->kernel->body) {
        if (op->kind == OP_GRID && may_trim_tiles(op) && has_long_box(facts, op))
            PUSH(cx->scratch, &grids, op);
    }
    if (!grids.count)
        return;
    sink_into_grids(cx);
    FOR_EACH (grid, &grids) {
        for (int round = 0; round < MOST_TRIMMED && trim_some_class(cx, *grid); round++)
            remove_dead_code(cx->scratch, cx->kernel);
    }
    simplify(cx->kernel);
}
