/* Subscripts of tiles, and `concat`.
 *
 * At constant positions they become slices, which stay in registers if the layout pass can arrange it. A subscript that
 * is known only at run time may name any thread's element, and so reads from shared memory. */
#include "ir/target/movement.h"
#include "passes/place/place.h"

/* Whether the box is not one of equal parts that make up the tile, so that no layout holds both in the same threads. */
static bool is_off_grid(Shape tile, Position start, Shape box)
{
    for (int axis = 0; axis < tile.rank; axis++) {
        if (start.at[axis] % box.dim[axis] || tile.dim[axis] % box.dim[axis])
            return true;
    }
    return false;
}

/* A load of just this box of a load's tile, where that one stands; null if it gathers, or has a tile for a mask or pad.
 */
static Value *load_part(Kernel *kernel, Op *load, Position start, Shape box)
{
    Access access = access_of(load);
    if (access.gather_axis >= 0 || !type_is_scalar(access.mask->type) || !type_is_scalar(access.value->type))
        return NULL;
    Builder b = builder_before(kernel, load);
    for (int axis = 0; axis < access.rank; axis++) {
        int along = access.tile_axis[axis];
        if (along >= 0 && start.at[along])
            access.index[axis] = build_binary(&b, OP_ADD, access.index[axis], build_i64(&b, start.at[along]));
        access.box[axis] = along >= 0 ? box.dim[along] : BOX_POINT;
    }
    Op *part = build_access(&b, OP_LOAD, access);
    if (attr_has(load, ATTR_CACHE))
        attr_set(kernel, part, ATTR_CACHE, attr_int(load, ATTR_CACHE, 0));
    return result(part, 0);
}

static Value *build_slice(Builder *b, Value *x, Position start, Shape shape, Value *pad)
{
    Type type = type_tile(x->type.elem, shape);
    Overlap overlap = movement_overlap((Movement){x->type, type, .start = start});
    for (int axis = 0; axis < shape.rank; axis++) {
        if (overlap.shape.dim[axis] <= 0)
            return build_broadcast(b, pad, shape);
    }
    bool inside = shape_equal(overlap.shape, shape);
    if (inside && shape_equal(x->type.shape, shape))
        return x;
    bool reloads = inside && defined_by(x, OP_LOAD) && is_off_grid(x->type.shape, start, shape);
    Value *part = reloads ? load_part(b->kernel, x->def, start, shape) : NULL;
    if (part)
        return part;

    /* What is widened moves first, in its narrow type. */
    if (op_widens(x->def) && (inside || is_constant(pad, 0))) {
        Value *narrow = operand(x->def, 0);
        return build_convert(b, build_slice(b, narrow, start, shape, build_const(b, narrow->type.elem, 0)), type.elem);
    }
    Value *slice = build_value(b, OP_SLICE, type, OPERANDS(x, pad));
    attr_set_list(b->kernel, slice->def, ATTR_STARTS, start.at, shape.rank);
    return slice;
}

/* The second operand, moved up, is the pad of the first. */
static void lower_concat(Kernel *kernel, Op *concat)
{
    Builder b = builder_before(kernel, concat);
    Value *joined = result(concat, 0);
    Op *user = has_one_use(joined) ? joined->uses->user : NULL;
    Value *last = user && op_narrows(user) ? result(user, 0) : joined;
    Type type = last->type;

    int axis = (int)attr_int(concat, ATTR_AXIS, 0);
    Position back = {{0}};
    back.at[axis] = -operand(concat, 0)->type.shape.dim[axis];
    Value *head = build_convert(&b, operand(concat, 0), type.elem);
    Value *tail = build_convert(&b, operand(concat, 1), type.elem);
    tail = build_slice(&b, tail, back, type.shape, build_const(&b, type.elem, 0));
    op_replace(last->def, build_slice(&b, head, (Position){{0}}, type.shape, tail));
    if (last != joined)
        op_erase(concat);
}

static bool constant_start(const Access *access, Position *start)
{
    for (int axis = 0; axis < access->rank; axis++) {
        uint64_t bits = 0;
        if (access->box[axis] == BOX_GATHER || !constant_bits(access->index[axis], &bits))
            return false;
        bool far = (int64_t)bits < -MAX_TILE_ELEMENTS || (int64_t)bits > MAX_TILE_ELEMENTS;
        start->at[axis] = far ? MAX_TILE_ELEMENTS : (int)(int64_t)bits;
    }
    return true;
}

static void lower_extract(Placer *placer, Op *extract)
{
    Access access = access_of(extract);
    Position start = {{0}};
    if (access.source->type.kind != TYPE_TILE || access.rank == 0)
        return;
    bool constant = constant_start(&access, &start);
    if (!constant)
        remark(placer->cx, extract, "in registers",
               "its positions are known only at run time, so the whole tile is written out and read an element at a "
               "time; use constants, as `static for` gives, or subscript the tensor itself");
    if (!constant || is_lent(access.source)) {
        place_read_operands(placer, extract, 1);
        return;
    }

    Builder b = builder_before(placer->cx->kernel, extract);
    Shape box = {.rank = access.rank};
    for (int axis = 0; axis < access.rank; axis++)
        box.dim[axis] = most(1, access.box[axis]);
    Value *pad = type_is_scalar(access.value->type) ? access.value : build_reshape(&b, access.value, box);
    Value *taken = build_reshape(&b, build_slice(&b, access.source, start, box, pad), access.shape);
    op_replace(extract, is_constant(access.mask, true) ? taken : build_select(&b, access.mask, taken, access.value));
}

void lower_tile_subscripts(Placer *placer)
{
    Ops concats = collect_ops(placer->cx->scratch, placer->launch->regions[0], OP_CONCAT);
    FOR_EACH (each, &concats)
        lower_concat(placer->cx->kernel, *each);
    Ops extracts = collect_ops(placer->cx->scratch, placer->launch->regions[0], OP_EXTRACT);
    FOR_EACH (each, &extracts)
        lower_extract(placer, *each);
}

void place_read_operands(Placer *placer, Op *op, int count)
{
    for (int i = 0; i < count; i++) {
        Value *value = operand(op, i);
        if (value->type.kind == TYPE_TILE && value->type.shape.rank > 0)
            use_set(&op->operands[i], to_shared(placer, value, PLAIN_NEED));
    }
}
