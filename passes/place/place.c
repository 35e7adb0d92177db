/* Decides which tiles live in shared memory, how they lie there and how they get there, from their consumers backwards.
 *
 * A product's operand that is just loaded never visits registers: the load becomes a copy, by the best of TMA, cp.async
 * and plain threads that its tensor allows, and a transposition on the way costs nothing. Anything else is computed in
 * registers and written. Subscripts of tiles read from shared memory too, since they may cross threads at will. */
#include "passes/place/place.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/dependence.h"
#include "passes/simplify/simplify.h"

enum { AFFORDABLE_BYTES = 16 * 1024, FEW_ELEMENTS = 512 };

Need plain_need(Shape shape)
{
    Need need = {.inner = EITHER_AXIS};
    for (int axis = 0; axis < shape.rank; axis++)
        need.run[axis] = shape.dim[axis];
    return need;
}

static bool swaps_last_axes(const Op *permute)
{
    IntList axes = attr_list(permute, ATTR_AXES);
    for (int i = 0; i < axes.count - 2; i++) {
        if (axes.items[i] != i)
            return false;
    }
    return axes.count >= 2 && axes.items[axes.count - 1] == axes.count - 2;
}

static int swap_axis(int axis, int rank)
{
    return axis < rank - 2 || axis == EITHER_AXIS ? axis : 2 * rank - 3 - axis;
}

static const Op *hint_on(const Value *value, AttrKey key)
{
    FOR_USES (use, value) {
        if (use->user->kind == OP_HINT && attr_has(use->user, key))
            return use->user;
    }
    return NULL;
}

static bool placed_by_author(const Value *value, Place place)
{
    const Op *hint = hint_on(value, ATTR_PLACE);
    return hint && attr_int(hint, ATTR_PLACE, 0) == place;
}

Op *plain_load(const Value *value)
{
    Op *load = defined_by(value, OP_LOAD);
    if (!load || value->type.shape.rank == 0 || value->type.elem == ELEM_BOOL ||
        placed_by_author(value, PLACE_REGISTERS))
        return NULL;
    Access access = access_of(load);
    return is_constant(access.mask, true) && is_constant(access.value, 0) ? load : NULL;
}

static bool tma_fills(const Placer *placer, const Access *access, Type to)
{
    return tma_box(to, 1).rank && placer->cx->target->has_tma && !placer->cx->options->no_tma &&
           attr_int(placer->launch, ATTR_SPECIALIZE, false) && access_suits_tma(placer->facts, access);
}

/* The elements that each cp.async would move, or 0 if it cannot: it takes 4 bytes at least. */
static int async_vector(const Placer *placer, const Access *access, Type to)
{
    Contiguity contiguity = access_contiguity(placer->facts, access);
    bool along = contiguity.source_axis >= 0 && contiguity.axis == to.shared.inner;
    int vector = along ? contiguity.vector : shape_elements(to.shape) <= FEW_ELEMENTS;
    return vector * elem_bytes(to.elem) >= 4 ? vector : 0;
}

bool copy_load(Placer *placer, Builder *b, Op *load, Value *buffer)
{
    Access access = access_of(load);
    Type to = buffer->type;
    int vector = async_vector(placer, &access, to);
    Via via = vector ? VIA_CP_ASYNC : VIA_THREADS;
    if (via == VIA_THREADS && access.gather_axis >= 0)
        return false;
    if (vector * elem_bytes(to.elem) == VECTOR_BYTES && tma_fills(placer, &access, to))
        via = VIA_TMA;

    access.value = buffer;
    Op *copy = build_access(b, OP_COPY, access);
    attr_set(b->kernel, copy, ATTR_VIA, via);
    if (via != VIA_THREADS)
        attr_set(b->kernel, copy, ATTR_VECTOR, vector);
    if (attr_has(load, ATTR_CACHE))
        attr_set(b->kernel, copy, ATTR_CACHE, attr_int(load, ATTR_CACHE, 0));
    return true;
}

Type type_for_need(const Placer *placer, const Value *value, Need need)
{
    Shape shape = value->type.shape;
    int inner = need.inner == EITHER_AXIS ? shape.rank - 1 : need.inner;
    const Op *load = plain_load(value);
    if (load && need.inner == EITHER_AXIS) {
        Access access = access_of(load);
        inner = most(access_contiguity(placer->facts, &access).axis, shape.rank - 2);
    }
    return shared_type(value->type.elem, shape, inner, need.run[inner]);
}

static Value *to_shared(Placer *placer, Value *value, Need need);

static Value *transposed_in_shared(Placer *placer, Op *permute, Need need)
{
    int rank = result(permute, 0)->type.shape.rank;
    Need swapped = {.inner = swap_axis(need.inner, rank)};
    for (int axis = 0; axis < rank; axis++)
        swapped.run[axis] = need.run[swap_axis(axis, rank)];
    Value *source = to_shared(placer, operand(permute, 0), swapped);

    Type type = source->type;
    type.shape = result(permute, 0)->type.shape;
    type.shared.inner = swap_axis(type.shared.inner, rank);
    Builder b = builder_after(placer->cx->kernel, permute);
    Value *view = build_value(&b, OP_PERMUTE, type, OPERANDS(source));
    attrs_copy(b.kernel, view->def, permute);
    return view;
}

/* The load behind a reshape that only stacks its rows, if they are to be contiguous: the two then lie alike. */
static const Op *stacked_load(const Placer *placer, const Value *value, Need need)
{
    const Op *load = defined_by(value, OP_RESHAPE) ? plain_load(operand(value->def, 0)) : NULL;
    if (!load)
        return NULL;
    Access access = access_of(load);
    Shape shape = value->type.shape;
    int last = access.shape.rank - 1;
    bool keeps_rows =
        access.shape.dim[last] == shape.dim[shape.rank - 1] && access_contiguity(placer->facts, &access).axis == last;
    return keeps_rows && (need.inner == EITHER_AXIS || need.inner == shape.rank - 1) ? load : NULL;
}

static Value *stacked_in_shared(Placer *placer, Op *reshape, Need need)
{
    Type type = result(reshape, 0)->type;
    Need rows = {.inner = operand(reshape, 0)->type.shape.rank - 1};
    rows.run[rows.inner] = need.run[type.shape.rank - 1];
    Value *source = to_shared(placer, operand(reshape, 0), rows);
    Builder b = builder_after(placer->cx->kernel, reshape);
    return build_value(&b, OP_RESHAPE, shared_type(type.elem, type.shape, type.shape.rank - 1, rows.run[rows.inner]),
                       OPERANDS(source));
}

/* A tile in shared memory with the elements of `value`, made where that is. */
static Value *to_shared(Placer *placer, Value *value, Need need)
{
    if (defined_by(value, OP_HINT) && !is_lent(operand(value->def, 0)))
        return to_shared(placer, operand(value->def, 0), need);
    Value *slot = lent_slot(placer, value, need);
    if (slot)
        return slot;
    if (defined_by(value, OP_PERMUTE) && swaps_last_axes(value->def))
        return transposed_in_shared(placer, value->def, need);

    if (stacked_load(placer, value, need))
        return stacked_in_shared(placer, value->def, need);

    Type type = type_for_need(placer, value, need);
    Value *earlier = value_map_find(&placer->placed, value);
    if (earlier && type_equal(earlier->type, type))
        return earlier;

    Kernel *kernel = placer->cx->kernel;
    Builder b = value->def ? builder_after(kernel, value->def) : builder_at_start(kernel, value->block);
    Value *buffer = build_value(&b, OP_BUFFER, type, NULL, 0);
    Op *load = plain_load(value);
    bool stale = load && (earlier || !has_one_use(value)) && tensor_changes(load, operand(load, 0));
    if (!load || stale || !copy_load(placer, &b, load, buffer))
        build_op(&b, OP_WRITE, OPERANDS(buffer, value));
    value_map_set(&placer->placed, value, buffer);
    return buffer;
}

/* Tensor Cores take operand a from registers, which is where a computed one already is; unless several warps need each
 * of its rows, and would all have to compute them. */
static bool better_in_registers(const Op *mma, const Value *a)
{
    while (defined_by(a, OP_HINT)) {
        if (attr_has(a->def, ATTR_PLACE))
            return attr_int(a->def, ATTR_PLACE, 0) == PLACE_REGISTERS;
        a = operand(a->def, 0);
    }
    bool invariant = op_parent(mma) != value_block(a)->owner;
    IntList split = attr_list(mma, ATTR_SPLIT);
    return !invariant && split.items[split.count - 1] == 1 && !is_merely_loaded(a) && !defined_by(a, OP_PERMUTE) &&
           !is_lent(a);
}

static void place_operands(Placer *placer, Op *mma)
{
    Unit unit = unit_of(mma);
    for (int which = 0; which < 2; which++) {
        Value *value = operand(mma, which);
        if (value->type.kind == TYPE_SHARED || (which == 0 && unit != UNIT_FMA && better_in_registers(mma, value)))
            continue;
        Shape shape = value->type.shape;
        Need need = plain_need(shape);
        if (unit != UNIT_FMA && elem_bytes(value->type.elem) != 2)
            need.inner = shape.rank - 1 - which; /* only 16-bit fragments can be read transposed */
        if (unit == UNIT_WGMMA) {
            need.run[which] = which
                                  ? wgmma_columns(shape.dim[1] / attr_list(mma, ATTR_SPLIT).items[1], value->type.elem)
                                  : WARPGROUP_WARPS * FRAGMENT_M;
        }
        use_set(&mma->operands[which], to_shared(placer, value, need));
    }
}

/* A window of `x`, as large as `shape`, in which `x` begins at `start` along `axis`. */
static Value *build_shifted(Builder *b, Value *x, Shape shape, int axis, int start, Value *pad)
{
    Access access = {.source = x, .rank = shape.rank, .mask = build_bool(b, true), .value = pad};
    for (int i = 0; i < shape.rank; i++) {
        access.index[i] = build_i64(b, i == axis ? -start : 0);
        access.box[i] = shape.dim[i];
    }
    return result(build_access(b, OP_EXTRACT, access), 0);
}

/* The second operand's window is the pad of the first's. */
static void expand_concat(Kernel *kernel, Op *concat)
{
    Builder b = builder_before(kernel, concat);
    Type type = result(concat, 0)->type;
    int axis = (int)attr_int(concat, ATTR_AXIS, 0);
    int start = operand(concat, 0)->type.shape.dim[axis];
    Value *tail = build_shifted(&b, operand(concat, 1), type.shape, axis, start, build_const(&b, type.elem, 0));
    op_replace(concat, build_shifted(&b, operand(concat, 0), type.shape, axis, 0, tail));
}

static void place_read_operands(Placer *placer, Op *op, int count)
{
    for (int i = 0; i < count; i++) {
        Value *value = operand(op, i);
        if (value->type.kind == TYPE_TILE && value->type.shape.rank > 0)
            use_set(&op->operands[i], to_shared(placer, value, plain_need(value->type.shape)));
    }
}

/* Sends the remaining users of `value` to shared memory, each just when it needs the tile. */
static void read_at_users(Placer *placer, Value *value, Value *shared)
{
    FOR_USES (use, value) {
        if (use->user->kind == OP_WRITE)
            continue;
        Builder b = builder_before(placer->cx->kernel, use->user);
        b.span = shared->def->span;
        use_set(use, build_value(&b, OP_READ, value->type, OPERANDS(shared)));
    }
}

/* Whether a producer could know the load's address, and would not need its result. */
static bool is_foreseeable(const Placer *placer, Op *load)
{
    Dependents sources = dependents_create(placer->cx->scratch, placer->cx->kernel);
    dependents_add_unrepeatable(&sources, op_parent(load)->regions[0]);
    Dependents users = dependents_create(placer->cx->scratch, placer->cx->kernel);
    dependents_add(&users, result(load, 0));
    FOR_NESTED_OPS (op, op_parent(load)->regions[0]) {
        if (op->kind == OP_COPY && address_depends(&users, op))
            return false;
    }
    return !address_depends(&sources, load);
}

/* Whether all that becomes of the tile is a product's operand. */
static bool is_decoded_for_product(const Value *tile)
{
    if (!has_one_use(tile))
        return false;
    const Op *user = tile->uses->user;
    if (op_is(user, MULTIPLIES))
        return use_index(tile->uses) < 2;
    return decodes(user) && is_decoded_for_product(result(user, 0));
}

/* Whether a load whose users want it in registers had better go through a ring: because the author has asked for
 * stages, or because the loop's products would stand still while it waits. */
static bool runs_ahead(const Placer *placer, Op *load)
{
    const Op *loop = op_parent(load);
    if (loop != source_loop(load) || !plain_load(result(load, 0)))
        return false;
    Access access = access_of(load);
    bool small = shape_elements(access.shape) * elem_bytes(access.source->type.elem) <= AFFORDABLE_BYTES;
    bool affordable = (small || is_decoded_for_product(result(load, 0))) &&
                      !attr_has(placer->launch, ATTR_NO_STAGING) && op_contains(loop, MULTIPLIES);
    Type to = type_for_need(placer, result(load, 0), plain_need(access.shape));
    return attr_int(loop, ATTR_STAGES, affordable ? 2 : 1) > 1 && async_vector(placer, &access, to) &&
           !tensor_changes(load, access.source) && team_of(load).blocks == 1 && is_foreseeable(placer, load);
}

/* Moves a `cache` option to the load that it is about. */
static void apply_cache_hint(PassContext *cx, Op *hint)
{
    Value *value = operand(hint, 0);
    while (value->def && value->def->operand_count == 1 && op_is(value->def, PURE))
        value = operand(value->def, 0);
    if (defined_by(value, OP_LOAD))
        attr_set(cx->kernel, value->def, ATTR_CACHE, attr_int(hint, ATTR_CACHE, 0));
    else
        report_warning(cx->diagnostics, hint->span, "'cache' is not honoured: this value is not a load");
}

static void keep_in_shared(Placer *placer, Op *op)
{
    Value *value = result(op, 0);
    if (value->uses && op_is(value->uses->user, LOOP)) {
        report_warning(placer->cx->diagnostics, op->span,
                       "'place' is not honoured: a value that a loop changes stays in registers");
    } else if (value->uses && value->type.shape.rank > 0) {
        Value *placed = value_map_find(&placer->placed, op->kind == OP_HINT ? operand(op, 0) : value);
        read_at_users(placer, value, placed ? placed : to_shared(placer, value, plain_need(value->type.shape)));
    }
}

static bool place_launch(PassContext *cx, Op *launch)
{
    Placer placer = {cx, launch, NULL, {.arena = cx->scratch}};
    Block *body = launch->regions[0];
    Ops concats = collect_ops(cx->scratch, body, OP_CONCAT);
    FOR_EACH (each, &concats)
        expand_concat(cx->kernel, *each);
    Ops hints = collect_ops(cx->scratch, body, OP_HINT);
    FOR_EACH (each, &hints) {
        if (attr_has(*each, ATTR_CACHE))
            apply_cache_hint(cx, *each);
    }

    lower_takes(&placer);
    placer.facts = facts_compute(cx->scratch, cx->kernel);
    FOR_NESTED_OPS (op, body) {
        if (op_is(op, MULTIPLIES))
            place_operands(&placer, op);
        else if (op->kind == OP_EXTRACT || op->kind == OP_PRINT)
            place_read_operands(&placer, op, op->kind == OP_PRINT ? op->operand_count : 1);
    }
    lower_sends(&placer);
    remove_dead_code(cx->scratch, cx->kernel);

    FOR_NESTED_OPS (op, body) {
        if (op->kind == OP_HINT ? attr_int(op, ATTR_PLACE, PLACE_REGISTERS) == PLACE_SHARED
                                : op->kind == OP_LOAD && runs_ahead(&placer, op))
            keep_in_shared(&placer, op);
    }
    remove_dead_code(cx->scratch, cx->kernel);
    return true;
}

bool run_place(PassContext *cx)
{
    return for_each_launch(cx, place_launch);
}
