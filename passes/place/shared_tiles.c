/* Puts a tile into shared memory in the form that its consumers need.
 *
 * A tile that is just loaded never visits registers: the load becomes a copy. A transposition, a stacking of rows or a
 * window on the way costs nothing, as it only names the same bytes anew. Anything else is computed and written.
 *
 * wgmma reads whole fragments, so a buffer may be larger than its tile. Along the summed axis the excess must be zeros
 * in both operands, since a zero does not cancel a NaN. A tensor's edge gives those for free, and a view makes one. */
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/origins.h"
#include "passes/place/place.h"

/* TMA moves a row of a panel at a time, and is slow with shorter ones than this. */
enum { FAST_PANEL_BYTES = 64 };

static int inner_axis(const Placer *placer, const Value *value, Need need)
{
    int last = value->type.shape.rank - 1;
    const Op *load = tile_load(value);
    if (need.inner != EITHER_AXIS || !load)
        return need.inner == EITHER_AXIS ? last : need.inner;
    Access access = access_of(load);
    return most(access_contiguity(placer->facts, &access).axis, last - 1);
}

/* Only the powers of two in a run matter, so an `or` gives their common divisor. */
static Type type_in_shape(Elem elem, Shape shape, int inner, Need need)
{
    return shared_type(elem, shape, inner, shape.dim[inner] | need.run[inner]);
}

Type type_for_need(const Placer *placer, const Value *value, Need need)
{
    return type_in_shape(value->type.elem, value->type.shape, inner_axis(placer, value, need), need);
}

bool meets_need(Type tile, Need need)
{
    int inner = tile.shared.inner;
    bool meets = (need.inner == EITHER_AXIS || need.inner == inner) &&
                 need.run[inner] * elem_bytes(tile.elem) % most(1, tile.shared.swizzle) == 0;
    for (int axis = 0; axis < tile.shape.rank; axis++)
        meets &= need.reach[axis] <= tile.shape.dim[axis];
    return meets;
}

static int swap_axis(int axis, int rank)
{
    return axis < rank - 2 || axis == EITHER_AXIS ? axis : 2 * rank - 3 - axis;
}

static Need before_transposition(Need need, int rank)
{
    Need swapped = {.inner = swap_axis(need.inner, rank)};
    for (int axis = 0; axis < rank; axis++) {
        swapped.run[axis] = need.run[swap_axis(axis, rank)];
        swapped.reach[axis] = need.reach[swap_axis(axis, rank)];
        swapped.zeros[axis] = need.zeros[swap_axis(axis, rank)];
    }
    return swapped;
}

/* A reshape that only stacks the rows of a load leaves them in place, if they are to be contiguous. */
static bool before_stacking(const Placer *placer, const Op *reshape, Need *need)
{
    const Op *load = plain_load(placer, operand(reshape, 0));
    if (!load)
        return false;
    Access access = access_of(load);
    Shape shape = result(reshape, 0)->type.shape;
    int last = access.shape.rank - 1;
    bool stays = access.shape.dim[last] == shape.dim[shape.rank - 1] &&
                 access_contiguity(placer->facts, &access).axis == last &&
                 (need->inner == EITHER_AXIS || need->inner == shape.rank - 1);
    for (int axis = 0; axis < shape.rank; axis++)
        stays &= need->reach[axis] <= shape.dim[axis];
    Need rows = {.inner = last};
    rows.run[last] = need->run[shape.rank - 1];
    *need = rows;
    return stays;
}

static bool comes_from_load(const Value *tile)
{
    Origin origin = origin_of(tile);
    return origin.op && origin.op->kind == OP_LOAD;
}

/* A window stays in place if a panel and a period of the swizzle can start with it. It has zeros after it only if it
 * ends with the tile. Windows of accumulators are better taken from registers. */
static bool before_window(const Op *extract, Need *need)
{
    int origin[MAX_RANK];
    if (!is_constant_window(extract, origin) || !comes_from_load(operand(extract, 0)))
        return false;
    Type whole = operand(extract, 0)->type;
    int dropped = whole.shape.rank - 2;
    int grain = most(SWIZZLE_ROWS, VECTOR_BYTES / elem_bytes(whole.elem));
    Need outer = {.inner = need->inner == EITHER_AXIS ? EITHER_AXIS : need->inner + dropped};
    bool stays = true;
    for (int i = 0, axis = dropped; i < 2; i++, axis++) {
        int extent = whole.shape.dim[axis];
        outer.run[axis] = need->run[i] | origin[axis];
        outer.reach[axis] = most(origin[axis] + need->reach[i], round_up(extent, grain));
        outer.zeros[axis] = need->zeros[i];
        stays &= origin[axis] % grain == 0 && !(dropped && outer.reach[axis] > extent) &&
                 (!need->zeros[i] || origin[axis] + result(extract, 0)->type.shape.dim[i] == extent);
    }
    *need = outer;
    return stays;
}

/* The value in whose bytes this one can lie, with the need turned into one of that. Null if it takes its own. */
static Value *source_in_place(const Placer *placer, const Value *value, Need *need)
{
    const Op *op = value->def;
    Need before = *need;
    bool stays = false;
    if (defined_by(value, OP_HINT))
        stays = !is_lent(operand(op, 0));
    else if (defined_by(value, OP_RESHAPE))
        stays = before_stacking(placer, op, &before);
    else if (defined_by(value, OP_EXTRACT))
        stays = before_window(op, &before);
    else if (defined_by(value, OP_PERMUTE) && (stays = swaps_last_axes(op)))
        before = before_transposition(before, value->type.shape.rank);
    *need = stays ? before : *need;
    return stays ? operand(op, 0) : NULL;
}

Value *build_window(Builder *b, Value *whole, const int *origin, Shape shape)
{
    if (shape_equal(whole->type.shape, shape))
        return whole;
    Value *window = build_value(b, OP_WINDOW, window_type(whole->type, shape), OPERANDS(whole));
    attr_set_list(b->kernel, window->def, ATTR_STARTS, origin, whole->type.shape.rank);
    return window;
}

/* Does to a tile in shared memory what `op` does to one in registers. */
static Value *rename_in_place(Kernel *kernel, Op *op, Value *source)
{
    Builder b = builder_after(kernel, op);
    Type type = source->type;
    type.shape = result(op, 0)->type.shape;
    int origin[MAX_RANK];
    if (op->kind == OP_HINT)
        return source;
    if (is_constant_window(op, origin))
        return build_window(&b, source, origin, type.shape);
    type.shared.inner = op->kind == OP_PERMUTE ? swap_axis(type.shared.inner, type.shape.rank) : type.shape.rank - 1;
    Value *renamed = build_value(&b, op->kind, type, OPERANDS(source));
    attrs_copy(kernel, renamed->def, op);
    return renamed;
}

/* The need, with what was announced for the value if the two agree. */
static Need joint_need(const Placer *placer, const Value *value, Need need)
{
    const Need *other = value->id < placer->ids ? placer->needs[value->id] : NULL;
    if (!other || (need.inner != other->inner && need.inner != EITHER_AXIS && other->inner != EITHER_AXIS))
        return need;
    need.inner = most(need.inner, other->inner);
    for (int axis = 0; axis < value->type.shape.rank; axis++) {
        need.run[axis] |= other->run[axis];
        need.reach[axis] = most(need.reach[axis], other->reach[axis]);
        need.zeros[axis] |= other->zeros[axis];
    }
    return need;
}

/* Whether any buffer of the value that was made for its announced need has the zeros that this one asks for. */
static bool has_zeros_for(const Placer *placer, const Value *value, Need need)
{
    const Need *announced = value->id < placer->ids ? placer->needs[value->id] : NULL;
    bool has = true;
    for (int axis = 0; axis < value->type.shape.rank; axis++)
        has &= !need.zeros[axis] || (announced && announced->inner == need.inner && announced->zeros[axis]);
    return has;
}

void announce_need(Placer *placer, Value *value, Need need)
{
    for (Value *source = value; source; source = source_in_place(placer, value, &need))
        value = source;
    need = joint_need(placer, value, need);
    placer->needs[value->id] = arena_copy(placer->cx->scratch, &need, sizeof need);
}

static bool ends_with_tensor(const Placer *placer, const Access *access, int axis)
{
    return facts_of(placer->facts, access->index[axis]).min >=
           facts_of(placer->facts, tensor_extent(access->source, axis)).max -
               (int64_t)access->box[axis] * access->step[axis];
}

/* The tile, what the need reaches past it, and more where that makes for wider panels: always in place of the
 * narrowest, and otherwise if there is nothing more to fetch. */
static Type buffer_type(const Placer *placer, const Value *value, Need need)
{
    Shape shape = value->type.shape;
    int inner = inner_axis(placer, value, need);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dim[axis] = most(shape.dim[axis], need.reach[axis]);
    Type exact = type_in_shape(value->type.elem, shape, inner, need);
    if (!plain_load(placer, value) || !need.reach[inner] ||
        shape.dim[inner] * elem_bytes(exact.elem) < FAST_PANEL_BYTES)
        return exact;

    Access access = access_of(value->def);
    Contiguity contiguity = access_contiguity(placer->facts, &access);
    shape.dim[inner] = round_up(shape.dim[inner], FAST_PANEL_BYTES / elem_bytes(exact.elem));
    Type wide = type_in_shape(exact.elem, shape, inner, need);
    bool pays = contiguity.source_axis >= 0 && access.box[contiguity.source_axis] > 0 && contiguity.axis == inner &&
                !tensor_origin(access.source, contiguity.source_axis) && wide.shared.swizzle > exact.shared.swizzle &&
                (exact.shared.swizzle == VECTOR_BYTES || ends_with_tensor(placer, &access, contiguity.source_axis));
    return pays ? wide : exact;
}

/* A view of the access's tensor that ends where its box does along one axis. */
static Value *build_clipped(Builder *b, const Access *access, int axis)
{
    Value *zero = build_i64(b, 0);
    Value *operands[1 + 2 * MAX_RANK] = {result(tensor_root(access->source), 0)};
    for (int i = 0; i < access->rank; i++) {
        operands[1 + 2 * i] = tensor_origin(access->source, i) ? tensor_origin(access->source, i) : zero;
        operands[2 + 2 * i] = tensor_extent(access->source, i);
    }
    Value *end =
        build_binary(b, OP_ADD, access->index[axis], build_i64(b, (int64_t)access->box[axis] * access->step[axis]));
    operands[2 + 2 * axis] = build_binary(b, OP_MIN, build_binary(b, OP_MAX, end, zero), operands[2 + 2 * axis]);
    return build_value(b, OP_VIEW, access->source->type, operands, 1 + 2 * access->rank);
}

/* Copies a box as large as the buffer. False if the load cannot grow so. */
static bool copy_padded(Placer *placer, Builder *b, Op *load, Value *buffer, Need need)
{
    Access access = access_of(load);
    Shape shape = buffer->type.shape;
    bool clipped = false;
    for (int axis = 0; axis < access.rank; axis++) {
        int along = access.tile_axis[axis];
        if (access.box[axis] <= 0 || access.box[axis] == shape.dim[along])
            continue;
        if (need.zeros[along] && !ends_with_tensor(placer, &access, axis)) {
            access.source = build_clipped(b, &access, axis);
            clipped = true;
        }
        access.box[axis] = shape.dim[along];
    }
    access_derive(&access);
    if (!shape_equal(access.shape, shape) || !type_is_scalar(access.mask->type) || !type_is_scalar(access.value->type))
        return !remark(
            placer->cx, load, "a copy",
            "wgmma pads an axis that it gathers; take whole fragments of it: 64 rows, 8 columns, 32 summed bytes");

    Op *padded = rebuild_access(b, load, access);
    for (const Op *op = buffer->def; op != padded; op = op->next)
        facts_update(placer->facts, op);
    if (!copy_load(placer, b, padded, buffer))
        return false;
    Op *copy = buffer->uses->user;
    if (clipped && via_of(copy) == VIA_TMA) {
        attr_set(b->kernel, copy, ATTR_VIA, VIA_CP_ASYNC);
        remark(placer->cx, copy, "TMA",
               "its product pads the summed axis with zeros, which TMA gives only past a tensor's edge; make that axis "
               "a multiple of 32 bytes");
    }
    return true;
}

static Value *fill_buffer(Placer *placer, Value *value, Type type, Need need)
{
    Kernel *kernel = placer->cx->kernel;
    Builder b = value->def ? builder_after(kernel, value->def) : builder_at_start(kernel, value->block);
    Value *buffer = build_value(&b, OP_BUFFER, type, NULL, 0);
    Op *load = plain_load(placer, value);
    bool stale = load && (value_map_find(&placer->placed, value) || !has_one_use(value)) &&
                 tensor_changes(load, operand(load, 0));
    bool copied = load && !stale &&
                  (shape_equal(type.shape, value->type.shape) ? copy_load(placer, &b, load, buffer)
                                                              : copy_padded(placer, &b, load, buffer, need));
    Op *write = copied ? NULL : build_op(&b, OP_WRITE, OPERANDS(buffer, value));
    if (write && defined_by(value, OP_EXTRACT) && is_merely_loaded(value))
        remark(
            placer->cx, write, "in place",
            "a part of a loaded tile is an operand where it lies only if it starts at multiples of 8 positions and 16 "
            "bytes, and has the summed axis in whole 32 bytes; cut it so, or load it by itself");
    return build_window(&b, buffer, (int[MAX_RANK]){0}, value->type.shape);
}

Value *to_shared(Placer *placer, Value *value, Need need)
{
    Value *source = source_in_place(placer, value, &need);
    if (source)
        return rename_in_place(placer->cx->kernel, value->def, to_shared(placer, source, need));
    Value *tile = lent_slot(placer, value, need);
    if (tile)
        return tile;

    need = joint_need(placer, value, need);
    Type type = buffer_type(placer, value, need);
    tile = value_map_find(&placer->placed, value);
    if (!tile || !type_equal(result(shared_home(tile), 0)->type, type) || !has_zeros_for(placer, value, need))
        value_map_set(&placer->placed, value, tile = fill_buffer(placer, value, type, need));
    return tile;
}
