/* Gives each subscript its plainest form. A tile of positions that is the same all over is a point, one that is affine
 * along an axis of its own is a box, perhaps with a step, and the rest are gathers, over only the axes along which they
 * vary. So `x[rows[:, none], k + arange(64)]` gathers rows and not elements.
 *
 * Boxes come in the order of the source's axes, and may not lie between gathers. The tile is permuted to match, and
 * broadcast along the axes that no subscript follows. */
#include "passes/simplify/simplifier.h"

enum { MAX_ROW = 256 };

/* A set of a tile's axes, as bits. */
typedef unsigned Axes;

typedef struct Subscript {
    int box, step;
    Axes axes;       /* of the tile, along which it varies */
    Polynomial base; /* of a point or a box that was a gather */
    Elem wraps_in;
} Subscript;

/* The axes of the new tile, by their numbers in the old one. */
typedef struct Order {
    int count, axis[MAX_RANK];
    Axes set;
} Order;

static Axes varying_axes(Value *tile)
{
    Shape shape = unbroadcast(tile)->type.shape;
    Axes axes = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        axes |= (Axes)(shape.dim[axis] > 1) << axis;
    return axes;
}

/* Whether `base + moving` is in range just where the subscript is, and equals it there. If both have wrapped, the base
 * may have to wrap as well. */
static bool stands_for(const Frame *frame, const Access *access, int axis, const Index *index, Elem *wraps_in)
{
    Interval positions = positions_along(frame->facts, access->source, axis);
    Polynomial moving = polynomial_part(&index->polynomial, true);
    Interval wrapped = interval_of_type(ELEM_I32);
    wrapped.max += polynomial_range(frame, &moving).max;

    bool close = congruent_is_equal(polynomial_range(frame, &index->polynomial), positions, index->bits);
    *wraps_in = close || index->bits == 64 ? ELEM_I64 : ELEM_I32;
    return index->bits == 64 || (congruent_is_equal(range_of(frame, access->index[axis]), positions, index->bits) &&
                                 (close || congruent_is_equal(wrapped, positions, index->bits)));
}

static Subscript as_gather(const Access *access, int axis)
{
    return (Subscript){BOX_GATHER, 1, .axes = varying_axes(access->index[axis]) << access->gather_axis};
}

static Subscript classify(const Frame *frame, const Access *access, int axis, const Index *index)
{
    Subscript plain = {BOX_POINT, 1, .base = polynomial_part(&index->polynomial, false)};
    Polynomial moving = polynomial_part(&index->polynomial, true);
    if (!stands_for(frame, access, axis, index, &plain.wraps_in))
        return as_gather(access, axis);
    if (!moving.count)
        return plain;

    Term term = moving.terms[0];
    int longest = access->source->type.kind == TYPE_TENSOR ? MAX_BOX_STEP : 1;
    if (moving.count > 1 || term.tile || term.scalars[0] || term.coefficient < 1 || term.coefficient > longest)
        return as_gather(access, axis);
    plain.box = frame->shape.dim[term.position];
    plain.step = (int)term.coefficient;
    plain.axes = 1U << term.position;
    return plain;
}

/* Whether a box shares its axis with another subscript, or lies between gathers. */
static bool must_gather(const Subscript *subscripts, int count, int axis)
{
    bool shares = false, before = false, after = false;
    for (int other = 0; other < count; other++) {
        shares |= other != axis && subscripts[axis].axes & subscripts[other].axes;
        before |= other < axis && subscripts[other].box == BOX_GATHER;
        after |= other > axis && subscripts[other].box == BOX_GATHER;
    }
    return subscripts[axis].box > 0 && (shares || (before && after));
}

static void find_subscripts(const Frame *frame, const Access *access, Subscript *subscripts)
{
    for (int axis = 0; axis < access->rank; axis++) {
        Axes own = access->box[axis] > 0 ? 1U << access->tile_axis[axis] : 0;
        subscripts[axis] = (Subscript){access->box[axis], 1, .axes = own};
        if (access->box[axis] == BOX_GATHER) {
            Index index = subscript_of(frame, access, axis);
            subscripts[axis] = classify(frame, access, axis, &index);
        }
    }
    for (int axis = 0; axis < access->rank; axis++) {
        if (must_gather(subscripts, access->rank, axis)) {
            subscripts[axis] = as_gather(access, axis);
            axis = -1;
        }
    }
}

static void append(Order *order, Axes axes)
{
    for (int axis = 0; axis < MAX_RANK; axis++) {
        if ((axes & ~order->set) >> axis & 1)
            order->axis[order->count++] = axis;
    }
    order->set |= axes;
}

/* The place of one of its axes among the others, in the old tile. */
static int rank_in(const Order *order, int axis)
{
    return __builtin_popcount(order->set & ((1U << axis) - 1));
}

/* Takes a tile that lies along the old tile's axes from `first` on to the new one's. */
static Value *to_order(Builder *b, Value *tile, int first, const Order *order)
{
    if (type_is_scalar(tile->type))
        return tile;
    Shape kept = tile->type.shape, sorted = {.rank = order->count};
    int axes[MAX_RANK];
    for (int axis = 0; axis < kept.rank; axis++)
        kept.dim[axis] = order->set >> (first + axis) & 1 ? kept.dim[axis] : 1;
    for (int i = 0; i < order->count; i++) {
        axes[i] = rank_in(order, order->axis[i]);
        sorted.dim[axes[i]] = kept.dim[order->axis[i] - first];
    }
    return build_permute(b, build_reshape(b, build_broadcast(b, unbroadcast(tile), kept), sorted), axes);
}

static Value *from_order(Builder *b, Value *tile, const Order *order, Shape shape)
{
    Shape kept = shape;
    int axes[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        kept.dim[axis] = order->set >> axis & 1 ? shape.dim[axis] : 1;
    for (int i = 0; i < order->count; i++)
        axes[rank_in(order, order->axis[i])] = i;
    return build_broadcast(b, order->count ? build_reshape(b, build_permute(b, tile, axes), kept) : tile, shape);
}

/* Whether an access in this order does what the old one does: what it leaves out must be a mere repetition. */
static bool may_take_order(const Op *op, const Access *access, const Order *order)
{
    Axes needed = varying_axes(access->mask) | varying_axes(access->value);
    for (int axis = 0; axis < access->shape.rank && op_is(op, WRITES); axis++)
        needed |= (Axes)(access->shape.dim[axis] > 1) << axis;
    return !(needed & ~order->set);
}

static void rebuild(Simplifier *s, Op *op, const Subscript *subscripts, const Order *order, const Order *gathers)
{
    Builder *b = &s->at;
    Access old = access_of(op), access = old;
    Frame frame = {s->facts, old.shape};
    for (int axis = 0; axis < old.rank; axis++) {
        const Subscript *subscript = &subscripts[axis];
        if (old.box[axis] != BOX_GATHER)
            continue;
        access.box[axis] = subscript->box;
        access.step[axis] = subscript->box > 0 ? subscript->step : 1;
        access.index[axis] =
            subscript->box == BOX_GATHER
                ? to_order(b, old.index[axis], old.gather_axis, gathers)
                : build_convert(b, build_polynomial(b, &frame, &subscript->base, subscript->wraps_in), ELEM_I64);
    }
    access.mask = to_order(b, old.mask, 0, order);
    access.value = to_order(b, old.value, 0, order);
    access.expected = old.expected ? to_order(b, old.expected, 0, order) : NULL;
    Op *plainer = rebuild_access(b, op, access);
    if (op->results.count)
        replace_uses(result(op, 0), from_order(b, result(plainer, 0), order, old.shape));
    op_erase(op);
}

/* Whether threads compute with the elements, and do not just pass them on. */
static bool is_computed_with(const Value *tile)
{
    const Op *user = has_one_use(tile) ? tile->uses->user : NULL;
    return user && (op_is(user, REARRANGES) ? is_computed_with(result(user, 0)) : op_is(user, ELEMENTWISE));
}

/* Repeating a tile in registers beats gathering single elements, and whole rows too if it goes there anyway. */
static bool gains_by_repeating(const Op *op, const Access *access)
{
    int contiguous = op->kind == OP_LOAD ? (int)attr_int(tensor_root(access->source), ATTR_CONTIGUOUS, -1) : -1;
    return contiguous >= 0 && (access->box[contiguous] == BOX_GATHER || is_computed_with(result(op, 0))) &&
           type_is_scalar(access->mask->type) && type_is_scalar(access->value->type);
}

/* Whether gathers of one axis would all be boxes, were that axis cut into rows of this length. */
static bool are_boxes_in_rows(const Facts *facts, const Op *op, const Access *access, int length)
{
    Frame frame = {facts, shape_split(access->gather_shape, 0, length)};
    Axes taken = 0;
    for (int axis = 0; axis < access->rank; axis++) {
        if (access->box[axis] != BOX_GATHER)
            continue;
        Index index = index_of(&frame, access->index[axis], (Placement){.steps = {length, 1}});
        Subscript subscript = classify(&frame, access, axis, &index);
        if (subscript.box == BOX_GATHER || taken & subscript.axes)
            return false;
        taken |= subscript.axes;
    }
    return taken == 3 || gains_by_repeating(op, access);
}

static Value *build_split(Builder *b, Value *tile, Shape shape)
{
    return !tile || type_is_scalar(tile->type) ? tile : build_reshape(b, tile, shape);
}

/* `x[t / 16, t % 16]` is a box of rows of 16, reshaped; and `x[t / 16]` a short box, repeated. */
static bool split_gather(Simplifier *s, Op *op)
{
    Access access = access_of(op);
    int count = access.gather_shape.dim[0], length = 2;
    if (access.gather_shape.rank != 1 || access.shape.rank == MAX_TILE_RANK)
        return false;
    while (length <= MAX_ROW &&
           (length >= count || count % length || !are_boxes_in_rows(s->facts, op, &access, length)))
        length++;
    if (length > MAX_ROW)
        return false;

    Shape whole = access.shape, shape = shape_split(whole, access.gather_axis, length);
    for (int axis = 0; axis < access.rank; axis++)
        access.index[axis] = build_split(&s->at, access.index[axis], shape_split(access.gather_shape, 0, length));
    access.mask = build_split(&s->at, access.mask, shape);
    access.value = build_split(&s->at, access.value, shape);
    access.expected = build_split(&s->at, access.expected, shape);
    Op *split = rebuild_access(&s->at, op, access);
    if (op->results.count)
        replace_uses(result(op, 0), build_reshape(&s->at, result(split, 0), whole));
    op_erase(op);
    return true;
}

bool simplify_subscripts(Simplifier *s, Op *op)
{
    Access access = access_of(op);
    if (access.gather_axis < 0)
        return false;
    Frame frame = {s->facts, access.shape};
    Subscript subscripts[MAX_RANK];
    find_subscripts(&frame, &access, subscripts);

    Axes gathered = 0, repeated = 0;
    bool gathers_remain = false, gains = false;
    for (int axis = 0; axis < access.rank; axis++) {
        gathered |= subscripts[axis].box == BOX_GATHER ? subscripts[axis].axes : 0;
        gathers_remain |= subscripts[axis].box == BOX_GATHER;
        gains |= subscripts[axis].box != access.box[axis];
    }
    Order order = {0}, gathers = {0};
    append(&gathers, gathered);
    for (int axis = 0; axis < access.rank; axis++)
        append(&order, subscripts[axis].box == BOX_GATHER ? gathered : subscripts[axis].axes);
    for (int axis = 0; axis < access.shape.rank; axis++)
        repeated |= (Axes)(access.shape.dim[axis] > 1) << axis & ~order.set;

    if (!gains && !repeated)
        return split_gather(s, op);
    if ((gathers_remain && !gathered) || !may_take_order(op, &access, &order))
        return false;
    rebuild(s, op, subscripts, &order, &gathers);
    return true;
}
