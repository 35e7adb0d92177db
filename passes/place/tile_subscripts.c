/* Subscripts of tiles, and `concat`.
 *
 * At constant positions they become slices, which stay in registers if the layout pass can arrange it. A subscript that
 * is known only at run time may name any thread's element, and so reads from shared memory. */
#include "ir/target/movement.h"
#include "passes/place/place.h"
#include "passes/simplify/simplify.h"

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
            access.index[axis] = build_binary(&b, OP_ADD, access.index[axis],
                                              build_i64(&b, (int64_t)start.at[along] * most(1, access.step[axis])));
        access.box[axis] = along >= 0 ? box.dim[along] : BOX_POINT;
    }
    return result(rebuild_access(&b, load, access), 0);
}

Value *build_slice(Builder *b, Value *x, Position start, Shape shape, Value *pad)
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

/* The tail, moved up, is the pad of the head. */
Value *build_join(Builder *b, Value *head, Value *tail, int axis)
{
    Position back = {{0}};
    Shape shape = tail->type.shape;
    back.at[axis] = -head->type.shape.dim[axis];
    shape.dim[axis] += head->type.shape.dim[axis];
    tail = build_slice(b, tail, back, shape, build_const(b, tail->type.elem, 0));
    return build_slice(b, head, (Position){{0}}, shape, tail);
}

/* What is narrowed moves afterwards. */
static void lower_concat(Kernel *kernel, Op *concat)
{
    Builder b = builder_before(kernel, concat);
    Value *joined = result(concat, 0);
    Op *last = has_one_use(joined) && op_narrows(joined->uses->user) ? joined->uses->user : concat;
    Elem elem = result(last, 0)->type.elem;
    Value *head = build_convert(&b, operand(concat, 0), elem);
    Value *tail = build_convert(&b, operand(concat, 1), elem);
    op_replace(last, build_join(&b, head, tail, (int)attr_int(concat, ATTR_AXIS, 0)));
    if (last != concat)
        op_erase(concat);
}

static bool constant_start(const Access *access, Position *start)
{
    for (int axis = 0; axis < access->rank; axis++) {
        uint64_t bits = 0;
        if (access->box[axis] != BOX_GATHER && !constant_bits(access->index[axis], &bits))
            return false;
        bool far = (int64_t)bits < -MAX_TILE_ELEMENTS || (int64_t)bits > MAX_TILE_ELEMENTS;
        start->at[axis] = far ? MAX_TILE_ELEMENTS : (int)(int64_t)bits;
    }
    return true;
}

static const char *why_not_in_registers(Placer *placer, Builder *b, Access *access, Position *start)
{
    if (!constant_start(access, start))
        return "where it starts is known only at run time, so the whole tile is written out; use a constant, as "
               "`static for` gives, or subscript the tensor itself";
    if (!resolve_gathers(b, placer->cx->scratch, access))
        return "its positions are not a regular pattern that is known when compiling, so the whole tile is written "
               "out and read an element at a time; if the tile is loaded, gather from the tensor itself";
    return NULL;
}

static void lower_extract(Placer *placer, Op *extract)
{
    Access access = access_of(extract);
    Position start = {{0}};
    if (access.source->type.kind != TYPE_TILE || access.rank == 0)
        return;
    Builder b = builder_before(placer->cx->kernel, extract);
    bool copied = access.gather_axis < 0 && !constant_start(&access, &start) && plain_load(placer, access.source);
    if (is_lent(access.source) || copied ||
        remark(placer->cx, extract, "in registers", why_not_in_registers(placer, &b, &access, &start))) {
        place_read_operands(placer, extract, 1);
        return;
    }

    Shape box = {.rank = access.rank};
    for (int axis = 0; axis < access.rank; axis++)
        box.dim[axis] = most(1, access.box[axis]);
    Value *pad = type_is_scalar(access.value->type) ? access.value : build_reshape(&b, access.value, box);
    Value *taken = build_reshape(&b, build_slice(&b, access.source, start, box, pad), access.shape);
    op_replace(extract, is_constant(access.mask, true) ? taken : build_select(&b, access.mask, taken, access.value));
}

/* Where slices are all that becomes of a load, and leave some of it out, each is a load of its own. */
static void load_only_parts(Kernel *kernel, Op *load)
{
    int64_t used = 0;
    FOR_USES (use, result(load, 0)) {
        if (use->user->kind != OP_SLICE || use_index(use) != 0)
            return;
        Movement slice = movement_of(use->user);
        if (!shape_equal(movement_overlap(slice).shape, slice.to.shape))
            return;
        used += shape_elements(slice.to.shape);
    }
    FOR_USES (use, result(load, 0)) {
        Movement slice = movement_of(use->user);
        Value *part =
            used < shape_elements(slice.from.shape) ? load_part(kernel, load, slice.start, slice.to.shape) : NULL;
        if (part)
            op_replace(use->user, part);
    }
}

void lower_tile_subscripts(Placer *placer)
{
    Ops concats = collect_ops(placer->cx->scratch, placer->launch->regions[0], OP_CONCAT);
    FOR_EACH (each, &concats)
        lower_concat(placer->cx->kernel, *each);
    Ops extracts = collect_ops(placer->cx->scratch, placer->launch->regions[0], OP_EXTRACT);
    FOR_EACH (each, &extracts)
        lower_extract(placer, *each);
    remove_dead_code(placer->cx->scratch, placer->cx->kernel);
    Ops loads = collect_ops(placer->cx->scratch, placer->launch->regions[0], OP_LOAD);
    FOR_EACH (each, &loads)
        load_only_parts(placer->cx->kernel, *each);
}

void place_read_operands(Placer *placer, Op *op, int count)
{
    for (int i = 0; i < count; i++) {
        Value *value = operand(op, i);
        if (value->type.kind == TYPE_TILE && value->type.shape.rank > 0)
            use_set(&op->operands[i], to_shared(placer, value, PLAIN_NEED));
    }
}
