/* Takes the bounds out of masks. A mask is a conjunction, and a comparison in it is a bound if one side is a scalar and
 * the other moves in step with a subscript. A bound that the source has already is dropped. Any other narrows the
 * source to a view, which costs a comparison for each axis, and which TMA can honour.
 *
 * A mask only matters where the subscripts are in range, so they are small there, whatever may wrap elsewhere. */
#include "passes/simplify/simplifier.h"

#include "ir/core/scalar.h"
#include "ir/support/integers.h"
#include "passes/analysis/memory_order.h"

enum { MAX_CONDITIONS = 32, MAX_CHAIN = 8 };

typedef struct Absorber {
    Builder *b;
    Frame frame;
    const Access *access;
    Value *low[MAX_RANK], *high[MAX_RANK]; /* positions from `low` up to `high` pass; null for no limit */
    int conditions;
} Absorber;

/* `moving < fixed + slack`, or with `above`, `moving >= fixed + slack`. */
typedef struct Comparison {
    Value *moving, *fixed;
    int slack;
    bool above;
    Placement placement;
} Comparison;

static Value *build_clamp(Builder *b, Value *x, Value *low, Value *high)
{
    return build_binary(b, OP_MIN, build_binary(b, OP_MAX, x, low), high);
}

/* What the moving side is beside a subscript v in range: `sign * v + rest`. */
typedef struct Relation {
    int sign;
    Polynomial rest;
} Relation;

static bool relate(const Absorber *a, const Comparison *c, const Index *moving, int axis, Relation *relation)
{
    Index subscript = subscript_of(&a->frame, a->access, axis);
    Interval positions = positions_along(a->frame.facts, a->access->source, axis);
    for (int sign = 1; sign >= -1; sign -= 2) {
        *relation = (Relation){sign, moving->polynomial};
        polynomial_add(&relation->rest, &subscript.polynomial, -sign);
        Interval sum = polynomial_range(&a->frame, &relation->rest);
        *(sign > 0 ? &sum.max : &sum.min) += sign * positions.max;
        if (polynomial_is_uniform(&relation->rest))
            return congruent_is_equal(range_of(&a->frame, c->moving), sum, least(moving->bits, subscript.bits));
    }
    return false;
}

/* The position at which the comparison changes its answer. */
static Polynomial threshold(const Polynomial *fixed, const Comparison *c, const Relation *relation)
{
    Polynomial limit = polynomial_of_number(relation->sign > 0 ? c->slack : 1 - c->slack);
    polynomial_add(&limit, fixed, relation->sign);
    polynomial_add(&limit, &relation->rest, -relation->sign);
    return limit;
}

static bool is_implied(const Absorber *a, int axis, Polynomial limit, bool is_low)
{
    if (is_low)
        return polynomial_range(&a->frame, &limit).max <= 0;
    const Value *source = a->access->source;
    Polynomial extent = source->type.kind == TYPE_TENSOR ? exactly(&a->frame, tensor_extent(source, axis))
                                                         : polynomial_of_number(source->type.shape.dim[axis]);
    polynomial_add(&limit, &extent, -1);
    return polynomial_range(&a->frame, &limit).min >= 0;
}

/* The threshold as an i64, or null if it may overflow. Beyond the moving side's range, one fixed side is as good as
 * another; and unless the rest is near that range too, no position is in range, and any threshold will do. */
static Value *build_threshold(Absorber *a, const Comparison *c, const Relation *relation, int axis)
{
    Polynomial fixed = exactly(&a->frame, c->fixed), limit = threshold(&fixed, c, relation);
    if (range_fits(polynomial_range(&a->frame, &limit), ELEM_I64))
        return build_polynomial(a->b, &a->frame, &limit, ELEM_I64);

    Interval moving = range_of(&a->frame, c->moving);
    Wide reach = moving.max - moving.min + positions_along(a->frame.facts, a->access->source, axis).max + 2;
    if (!range_fits((Interval){moving.min - reach, moving.max + reach, 1}, ELEM_I64))
        return NULL;
    Value *near = build_clamp(a->b, build_convert(a->b, c->fixed, ELEM_I64), build_i64(a->b, (int64_t)moving.min - 1),
                              build_i64(a->b, (int64_t)moving.max + 1));
    fixed = polynomial_of_value(near, (Placement){0});
    limit = threshold(&fixed, c, relation);
    return limit.too_large ? NULL : build_polynomial(a->b, &a->frame, &limit, ELEM_I64);
}

static bool absorb_along(Absorber *a, const Comparison *c, const Index *moving, int axis)
{
    Relation relation;
    if (!relate(a, c, moving, axis, &relation))
        return false;
    bool is_low = c->above == (relation.sign > 0);
    Polynomial fixed = exactly(&a->frame, c->fixed);
    if (is_implied(a, axis, threshold(&fixed, c, &relation), is_low))
        return true;

    /* A view that starts anywhere along the contiguous axis would lose the access its alignment. */
    const Value *source = a->access->source;
    if (source->type.kind != TYPE_TENSOR || polynomial_is_uniform(&moving->polynomial) ||
        (is_low && attr_int(tensor_root(source), ATTR_CONTIGUOUS, -1) == axis))
        return false;
    Value *limit = build_threshold(a, c, &relation, axis);
    Value **side = is_low ? &a->low[axis] : &a->high[axis];
    if (limit)
        *side = *side ? build_binary(a->b, is_low ? OP_MAX : OP_MIN, *side, limit) : limit;
    return limit != NULL;
}

static bool absorb_comparison(Absorber *a, Comparison c)
{
    Interval moving = range_of(&a->frame, c.moving), fixed = range_of(&a->frame, c.fixed);
    if (!type_is_scalar(c.fixed->type) || !range_fits(moving, ELEM_I64) || !range_fits(fixed, ELEM_I64) ||
        ++a->conditions > MAX_CONDITIONS)
        return false;
    if (c.above ? moving.min >= fixed.max + c.slack : moving.max < fixed.min + c.slack)
        return true;

    if (defined_by(c.fixed, c.above ? OP_MAX : OP_MIN)) {
        Absorber both = *a;
        Comparison first = c, second = c;
        first.fixed = operand(c.fixed->def, 0);
        second.fixed = operand(c.fixed->def, 1);
        bool absorbed = absorb_comparison(&both, first) && absorb_comparison(&both, second);
        a->conditions = both.conditions;
        if (absorbed) {
            *a = both;
            return true;
        }
    }
    Index index = index_of(&a->frame, c.moving, c.placement);
    for (int axis = 0; axis < a->access->rank; axis++) {
        if (absorb_along(a, &c, &index, axis))
            return true;
    }
    return false;
}

/* Of a comparison that is wanted to have this truth. */
static bool absorb_order(Absorber *a, const Op *op, bool truth, Placement placement)
{
    Value *x = operand(op, 0), *y = operand(op, 1);
    bool strict = op->kind == OP_LT;
    return elem_is(x->type.elem, CLASS_INTEGER) &&
           (absorb_comparison(a, (Comparison){x, y, !strict, !truth, placement}) ||
            absorb_comparison(a, (Comparison){y, x, strict, truth, placement}));
}

/* What is left of the condition that `mask` has this truth; null if nothing is, and `mask` itself if all is. */
static Value *absorb(Absorber *a, Value *mask, bool truth, Placement placement)
{
    const Op *op = mask->def;
    if (!op || ++a->conditions > MAX_CONDITIONS || !all_types(op, type_is_tile))
        return mask;
    if (op->kind == OP_LT || op->kind == OP_LE)
        return absorb_order(a, op, truth, placement) ? NULL : mask;

    bool joins = op->kind == (truth ? OP_AND : OP_OR);
    if (!joins && op->kind != OP_NOT && !(op_is(op, REARRANGES) && place_operand(&a->frame, op, &placement)))
        return mask;
    Value *x = absorb(a, operand(op, 0), truth != (op->kind == OP_NOT), placement);
    Value *y = joins ? absorb(a, operand(op, 1), truth, placement) : NULL;
    if (x == operand(op, 0) && (!joins || y == operand(op, 1)))
        return mask;
    if (!x || (joins && !y)) {
        Value *left = x ? x : y;
        return left ? build_broadcast(a->b, left, mask->type.shape) : NULL;
    }
    Value *left = build_value(a->b, op->kind, mask->type, (Value *[]){x, y}, op->operand_count);
    attrs_copy(a->b->kernel, left->def, op);
    return left;
}

static void narrow_source(const Absorber *a, Access *access)
{
    Builder *b = a->b;
    Value *source = access->source, *operands[1 + 2 * MAX_RANK] = {0};
    bool narrows = false;
    for (int axis = 0; axis < access->rank; axis++)
        narrows |= a->low[axis] || a->high[axis];
    if (!narrows)
        return;

    Value *zero = build_i64(b, 0);
    operands[0] = result(tensor_root(source), 0);
    for (int axis = 0; axis < access->rank; axis++) {
        Value *origin = tensor_origin(source, axis) ? tensor_origin(source, axis) : zero;
        Value *extent = tensor_extent(source, axis);
        Value *low = a->low[axis] ? build_clamp(b, a->low[axis], zero, extent) : zero;
        extent = a->high[axis] ? build_clamp(b, a->high[axis], low, extent) : extent;
        if (a->low[axis]) {
            origin = build_binary(b, OP_ADD, origin, low);
            extent = build_binary(b, OP_SUB, extent, low);
            access->index[axis] = build_binary(b, OP_SUB, access->index[axis], low);
        }
        operands[1 + 2 * axis] = origin;
        operands[2 + 2 * axis] = extent;
    }
    access->source = build_value(b, OP_VIEW, source->type, operands, 1 + 2 * access->rank);
}

static Absorber absorber_for(Simplifier *s, const Access *access)
{
    return (Absorber){.b = &s->at, .frame = {s->facts, access->shape}, .access = access};
}

/* The tile that `value` only converts or rearranges. */
static Value *before_rearranging(Value *value)
{
    for (int depth = 0; depth < MAX_CHAIN && value->def && all_types(value->def, type_is_tile); depth++) {
        if (value->def->kind != OP_CONVERT && !op_is(value->def, REARRANGES))
            break;
        value = operand(value->def, 0);
    }
    return value;
}

/* Does to `other` what was done to `origin` to make `value`. */
static Value *build_likewise(Builder *b, const Value *value, const Value *origin, Value *other)
{
    if (value == origin)
        return other;
    other = build_likewise(b, operand(value->def, 0), origin, other);
    Value *made = build_value(b, value->def->kind, value->type, OPERANDS(other));
    attrs_copy(b->kernel, made->def, value->def);
    return made;
}

/* Places that tile of a gather's index in the frame. False unless its elements are the positions themselves. */
static bool place_origin(const Frame *frame, const Access *access, int axis, Placement *placement)
{
    const Value *origin = before_rearranging(access->index[axis]);
    *placement = placement_at(frame, access->gather_axis, access->gather_shape.rank);
    for (const Value *at = access->index[axis]; at != origin; at = operand(at->def, 0)) {
        if (at->def->kind == OP_CONVERT ? at->type.elem != ELEM_I64 : !place_operand(frame, at->def, placement))
            return false;
    }
    return elem_is(origin->type.elem, CLASS_SIGNED);
}

/* A subscript such as `where(rows < n, rows, -1)` is a mask in other words. */
static bool absorb_choice(Simplifier *s, Access *access, int axis)
{
    Value *index = access->index[axis], *chosen = before_rearranging(index);
    const Op *select = defined_by(chosen, OP_SELECT);
    if (!select || access->box[axis] != BOX_GATHER)
        return false;
    Absorber a = absorber_for(s, access);
    Placement placement;
    if (!place_origin(&a.frame, access, axis, &placement))
        return false;
    int wanted = facts_of(s->facts, operand(select, 2)).max < 0 ? 1 : 2;
    if (facts_of(s->facts, operand(select, 3 - wanted)).max >= 0 || type_is_scalar(operand(select, wanted)->type))
        return false;

    Access plainer = *access;
    plainer.index[axis] = build_likewise(&s->at, index, chosen, operand(select, wanted));
    a.access = &plainer;
    if (absorb(&a, operand(select, 0), wanted == 1, placement))
        return false;
    narrow_source(&a, &plainer);
    *access = plainer;
    return true;
}

bool simplify_mask(Simplifier *s, Op *op)
{
    Access access = access_of(op);
    Absorber a = absorber_for(s, &access);
    Value *left = absorb(&a, access.mask, true, placement_at(&a.frame, 0, access.mask->type.shape.rank));
    bool changed = left != access.mask;
    narrow_source(&a, &access);
    access.mask = left ? left : build_bool(&s->at, true);
    for (int axis = 0; axis < access.rank && !changed; axis++)
        changed = absorb_choice(s, &access, axis);
    if (!changed)
        return false;
    Op *plainer = rebuild_access(&s->at, op, access);
    if (op->results.count)
        replace_uses(result(op, 0), result(plainer, 0));
    op_erase(op);
    return true;
}

/* Follows a load's pad, and the places of its elements, to a tile that only converts or permutes it. */
static bool follow_load(const Value *tile, const Op *load, uint64_t *pad, Placement *placement)
{
    if (!has_one_use(tile) || tile->def == load)
        return has_one_use(tile);
    const Value *from = operand(tile->def, 0);
    if (!follow_load(from, load, pad, placement))
        return false;
    if (tile->def->kind == OP_CONVERT) {
        *pad = scalar_evaluate(OP_CONVERT, tile->type.elem, from->type.elem, pad);
        return true;
    }
    IntList axes = attr_list(tile->def, ATTR_AXES);
    Placement before = *placement;
    for (int i = 0; i < axes.count; i++) {
        for (int to = 0; to < axes.count && before.steps[i]; to++)
            placement->axis[i] = axes.items[to] == before.axis[i] ? to : placement->axis[i];
    }
    return tile->def->kind == OP_PERMUTE;
}

/* Whether a load may move down to a later operation. */
static bool may_sink(const Op *load, const Op *to)
{
    while (load && load != to && !orders_memory(load))
        load = load->next;
    return load == to;
}

/* `where(mask, x[...], 0)` is a masked load too. */
static Value *mask_loaded_side(Simplifier *s, const Op *select, int side)
{
    Value *mask = operand(select, 0), *tile = operand(select, side), *fill = operand(select, 3 - side);
    const Op *load = defined_by(before_rearranging(tile), OP_LOAD);
    if (!load || !is_repeatable(load) || type_is_scalar(mask->type) || type_is_scalar(tile->type))
        return NULL;
    Access access = access_of(load);
    Absorber a = absorber_for(s, &access);
    Placement placement = placement_at(&a.frame, 0, access.shape.rank);
    uint64_t pad = 0;
    if (!constant_bits(access.value, &pad) || !follow_load(tile, load, &pad, &placement) || !is_constant(fill, pad) ||
        !may_sink(load, select))
        return NULL;
    Value *left = absorb(&a, mask, side == 1, placement);
    if (left == mask)
        return NULL;
    narrow_source(&a, &access);
    if (access.source != operand(load, 0))
        tile = build_likewise(&s->at, tile, result(load, 0), result(rebuild_access(&s->at, load, access), 0));
    return left ? build_select(&s->at, left, side == 1 ? tile : fill, side == 1 ? fill : tile) : tile;
}

Value *simpler_as_masked_load(Simplifier *s, Op *op)
{
    if (op->kind != OP_SELECT || s->laid_out)
        return NULL;
    Value *simpler = mask_loaded_side(s, op, 1);
    return simpler ? simpler : mask_loaded_side(s, op, 2);
}
