/* Makes `flat[(m + arange(64))[:, none] * pitch + k + arange(32)]` the box of a matrix that lies in `flat`.
 *
 * The two differ at the edges: a column past the pitch is in the next row of one, and out of range in the other. So
 * each axis gets an extent that its subscript cannot pass unmasked: the mask's own bound, or else the most that the
 * loops reach. If that matrix lies within the flat tensor, both touch the same elements. One axis may instead end where
 * the flat tensor does, which serves for rows that overhang or are loaded. The launcher checks all this for each
 * call. */
#include "passes/simplify/flat_tensors.h"

#include "ir/analysis/indices.h"
#include "ir/target/transfer.h"
#include "passes/analysis/host_bounds.h"
#include "passes/pass.h"
#include "passes/simplify/flat_axes.h"

#include <string.h>

enum { MOST_ACCESSES = 64, MOST_STRIDED = 12 /* in a grid, which has few tensor maps */, MOST_CONDITIONS = 32 };

/* What an access will go through. */
typedef struct Restriding {
    Op *op;
    Value *flat;
    Formulas *f;
    Frame frame;
    int bits; /* of the type in which its subscript may wrap */
    FlatAxes axes;
    Value *extents[MAX_RANK], *strides[MAX_RANK], *offset;
    bool starts_at_zero[MAX_RANK]; /* no lower position is accessed */
    Value *holds;
    int conditions;
} Restriding;

static void require(Restriding *r, Value *condition)
{
    r->holds = formula_both(r->f, r->holds, condition);
}

/* Adds one side of a comparison to `sum`. False if it may have wrapped. */
static bool add_side(Restriding *r, Value *side, Placement placement, int sign, Polynomial *sum, Value **holds)
{
    Index index = index_of(&r->frame, side, placement);
    polynomial_add(sum, &index.polynomial, sign);
    if (index_is_exact(&r->frame, side, &index))
        return true;
    HostBounds bounds = host_bounds(r->f, &r->frame, &index.polynomial);
    *holds = formula_both(r->f, *holds, bounds.holds);
    return bounds.low && index.bits >= 32 && elem_is(side->type.elem, CLASS_SIGNED);
}

/* The comparison is true where `excess` is at most 0. */
static void read_comparison(Restriding *r, const Op *op, Placement placement)
{
    Polynomial excess = polynomial_of_number(op->kind == OP_LT);
    Value *exact = NULL;
    if (!add_side(r, operand(op, 0), placement, 1, &excess, &exact) ||
        !add_side(r, operand(op, 1), placement, -1, &excess, &exact))
        return;
    for (int axis = 0; axis < r->axes.rank; axis++) {
        Polynomial end = polynomial_of_number(1), start = excess;
        polynomial_add(&end, &r->axes.axis[axis].subscript, 1);
        polynomial_add(&end, &excess, -1);
        polynomial_add(&start, &r->axes.axis[axis].subscript, 1);
        int64_t first = 0;
        bool bounds_below = polynomial_is_number(&start, &first) && first >= 0;
        Value *extent = range_fits(polynomial_range(&r->frame, &end), ELEM_I64) ? formula_of(r->f, &end) : NULL;
        if (bounds_below || extent)
            require(r, exact);
        r->starts_at_zero[axis] |= bounds_below;
        r->extents[axis] = r->extents[axis] ? r->extents[axis] : extent;
    }
}

static void read_mask(Restriding *r, const Value *mask, Placement placement)
{
    const Op *op = mask->def;
    if (!op || ++r->conditions > MOST_CONDITIONS)
        return;
    if ((op->kind == OP_LT || op->kind == OP_LE) && elem_is(operand(op, 0)->type.elem, CLASS_INTEGER))
        read_comparison(r, op, placement);
    bool joins = op->kind == OP_AND || (op_is(op, REARRANGES) && place_operand(&r->frame, op, &placement));
    for (int i = 0; joins && i < op->operand_count; i++)
        read_mask(r, operand(op, i), placement);
}

static int multiple_of(const Restriding *r, const Polynomial *p, int limit)
{
    return least((int)polynomial_range(&r->frame, p).multiple, limit);
}

/* All rows start at multiples of so many elements. */
static int aligned_elements(const Restriding *r)
{
    const Value *flat = r->flat;
    int aligned = most(1, (int)attr_int(flat->def, ATTR_ALIGNED, 0) / elem_bytes(flat->type.elem));
    aligned = multiple_of(r, &r->axes.offset, aligned);
    for (int axis = 0; axis < r->axes.rank; axis++) {
        if (axis != r->axes.unit)
            aligned = multiple_of(r, &(Polynomial){1, .terms = {r->axes.axis[axis].stride}}, aligned);
    }
    return aligned;
}

/* False if the axis's subscript may be anything. */
static bool bound_axis(Restriding *r, int axis)
{
    Formulas *f = r->f;
    if (r->extents[axis] && r->starts_at_zero[axis])
        return true;
    HostBounds bounds = host_bounds(f, &r->frame, &r->axes.axis[axis].subscript);
    if (!bounds.low)
        return false;
    require(r, bounds.holds);
    if (!r->starts_at_zero[axis])
        require(r, formula(f, OP_LE, formula_number(f, 0), bounds.low));
    r->starts_at_zero[axis] = true;

    /* Rows may as well end between vectors, if the tensor does. */
    int grain = axis == r->axes.unit && attr_has(r->flat->def, ATTR_WHOLE) ? aligned_elements(r) : 1;
    if (!r->extents[axis])
        r->extents[axis] =
            formula(f, OP_AND, formula(f, OP_ADD, bounds.high, formula_number(f, grain)), formula_number(f, -grain));
    return true;
}

/* From the axis's first position to its last. */
static Value *reach_of(const Restriding *r, int axis)
{
    return formula(r->f, OP_MUL, formula(r->f, OP_SUB, r->extents[axis], formula_number(r->f, 1)), r->strides[axis]);
}

static Value *last_position(const Restriding *r, int without)
{
    Value *last = r->offset;
    for (int axis = 0; axis < r->axes.rank; axis++)
        last = axis == without ? last : formula(r->f, OP_ADD, last, reach_of(r, axis));
    return last;
}

/* Ends the axis with the flat tensor. What lies beyond must be out of range there too, and not wrap back in. */
static bool end_with_tensor(Restriding *r, int axis, const Polynomial *index)
{
    Formulas *f = r->f;
    if (r->extents[axis] && r->starts_at_zero[axis])
        require(r, formula_both(f, formula_within(f, r->extents[axis], 1, INT32_MAX),
                                formula_within(f, last_position(r, NO_AXIS), 0, r->bits < 64 ? INT32_MAX : INT64_MAX)));
    else if (r->bits == 64 && range_fits(polynomial_range(&r->frame, index), ELEM_I64))
        require(r, formula(f, OP_LT, last_position(r, axis), r->strides[axis]));
    else
        return false;
    Value *room = formula(f, OP_SUB, tensor_extent(r->flat, 0), r->offset);
    Value *rows = formula(f, OP_CDIV, room, r->strides[axis]);
    r->extents[axis] = r->extents[axis] ? formula(f, OP_MIN, r->extents[axis], rows) : rows;
    return true;
}

static bool find_extents(Restriding *r, const Polynomial *index)
{
    int open = NO_AXIS;
    if (r->axes.rank == 2 && !r->extents[!r->axes.unit])
        open = !r->axes.unit;
    for (int axis = 0; axis < r->axes.rank; axis++) {
        if (bound_axis(r, axis))
            continue;
        if (axis == r->axes.unit || (open != NO_AXIS && open != axis))
            return false;
        open = axis;
    }
    return open == NO_AXIS || end_with_tensor(r, open, index);
}

/* Each axis must step over all that those of smaller strides span. */
static void require_no_overlap(Restriding *r)
{
    Formulas *f = r->f;
    Value *zero = formula_number(f, 0);
    for (int axis = 0; axis < r->axes.rank; axis++) {
        Value *spanned = zero;
        for (int other = 0; other < r->axes.rank; other++) {
            Value *is_inner = formula(f, OP_LE, r->strides[other], r->strides[axis]);
            if (other != axis)
                spanned = formula(f, OP_ADD, spanned, formula_select(f, is_inner, reach_of(r, other), zero));
        }
        Value *never_steps = formula(f, OP_LE, r->extents[axis], formula_number(f, 1));
        require(r, formula(f, OP_OR, never_steps, formula(f, OP_LT, spanned, r->strides[axis])));
    }
}

static void require_fit(Restriding *r)
{
    Formulas *f = r->f;
    for (int axis = 0; axis < r->axes.rank; axis++)
        require(r, formula_within(f, r->extents[axis], 1, MAX_BOUNDED_EXTENT - 1));
    Value *last = last_position(r, NO_AXIS);
    require(r, formula(f, OP_LT, last, tensor_extent(r->flat, 0)));
    if (r->bits < 64)
        require(r, formula_within(f, last, 0, INT32_MAX));
    if (!tensor_is_read_only(r->flat))
        require_no_overlap(r);
}

/* An i32 that is congruent to a position below 2^31 is that position. An i64 made of i32s is if none of them wraps. */
static bool require_no_partial_wrap(Restriding *r, Value *index)
{
    if (r->bits == 64 || range_fits(range_of(&r->frame, index), ELEM_I32))
        return true;
    Polynomial whole = polynomial_of_value(index, (Placement){0});
    HostBounds bounds = host_bounds(r->f, &r->frame, &whole);
    require(r, bounds.holds);
    return bounds.low != NULL;
}

/* Strides and offsets are limited so that no sum of theirs overflows, and are computed without wrapping. */
static bool find_strides(Restriding *r)
{
    const int64_t most_offset = INT64_C(1) << 40;
    bool exact = range_fits(polynomial_range(&r->frame, &r->axes.offset), ELEM_I64);
    r->offset = formula_of(r->f, &r->axes.offset);
    require(r, formula_within(r->f, r->offset, 0, most_offset));
    for (int axis = 0; axis < r->axes.rank; axis++) {
        Polynomial stride = {1, .terms = {r->axes.axis[axis].stride}};
        r->strides[axis] = formula_of(r->f, &stride);
        require(r, formula_within(r->f, r->strides[axis], 1, MAX_BOUNDED_EXTENT - 1));
    }
    return exact;
}

static bool require_not_negative(Restriding *r, Value *value, Value **high)
{
    Polynomial whole = polynomial_of_value(value, (Placement){0});
    HostBounds bounds = host_bounds(r->f, &r->frame, &whole);
    if (bounds.low)
        require(r, formula_both(r->f, bounds.holds, formula(r->f, OP_LE, formula_number(r->f, 0), bounds.low)));
    *high = bounds.high;
    return bounds.low != NULL;
}

/* A view of all that follows some position only adds that to the subscript, if neither is out of range before it. */
static bool add_origin(Restriding *r, const Access *access, Index *index)
{
    Value *origin = tensor_origin(access->source, 0), *length = tensor_extent(r->flat, 0), *high = NULL;
    if (!origin)
        return true;
    Polynomial rest = exactly(&r->frame, tensor_extent(access->source, 0));
    Polynomial start = exactly(&r->frame, origin), end = exactly(&r->frame, length);
    polynomial_add(&rest, &start, 1);
    polynomial_add(&rest, &end, -1);
    if (defined_by(origin, OP_MIN) && (operand(origin->def, 0) == length || operand(origin->def, 1) == length))
        origin = operand(origin->def, operand(origin->def, 0) == length);
    if (defined_by(origin, OP_MAX) && is_constant(operand(origin->def, 1), 0))
        origin = operand(origin->def, 0);
    if (rest.count || rest.too_large || !require_not_negative(r, access->index[0], &high) ||
        !require_not_negative(r, origin, &high))
        return false;
    require(r, formula(r->f, OP_LE, high, length));
    Index added = index_of(&r->frame, origin, (Placement){0});
    polynomial_add(&index->polynomial, &added.polynomial, 1);
    index->bits = least(index->bits, added.bits);
    return true;
}

static Restriding *plan_access(Formulas *f, const Facts *facts, Op *op)
{
    Access access = access_of(op);
    if (access.box[0] != BOX_GATHER)
        return NULL;
    Restriding *r = NEW(f->arena, Restriding);
    r->op = op;
    r->flat = result(tensor_root(access.source), 0);
    r->f = f;
    r->frame = (Frame){facts, access.shape};
    Index index = subscript_of(&r->frame, &access, 0);
    if (!add_origin(r, &access, &index))
        return NULL;
    index = expose_strides(f->host, &r->frame, index);
    r->bits = index.bits;
    if (index.bits < 32 || !find_flat_axes(f->host, &r->frame, &index.polynomial, &r->axes) || !find_strides(r))
        return NULL;
    read_mask(r, access.mask, placement_at(&r->frame, 0, access.mask->type.shape.rank));
    if (!find_extents(r, &index.polynomial) || !require_no_partial_wrap(r, access.index[0]))
        return NULL;
    require_fit(r);
    return r;
}

static bool lie_alike(const Restriding *a, const Restriding *b)
{
    return a->offset == b->offset &&
           memcmp((const void *)a->extents, (const void *)b->extents, sizeof a->extents) == 0 &&
           memcmp((const void *)a->strides, (const void *)b->strides, sizeof a->strides) == 0;
}

/* The clamps change no extent of a call that is served, and tell the facts so. */
static Op *build_strided(const Restriding *r)
{
    Formulas *f = r->f;
    Kernel *kernel = f->at.kernel;
    Value *flat = r->flat;
    Op *strided = build_op(&f->at, OP_STRIDED, NULL, 0);
    Builder b = builder_before(kernel, strided);
    for (int axis = 0; axis < r->axes.rank; axis++) {
        Value *extent = build_binary(&b, OP_MIN, r->extents[axis], build_i64(&b, MAX_BOUNDED_EXTENT));
        op_add_operand(kernel, strided, build_binary(&b, OP_MAX, extent, build_i64(&b, 0)));
    }
    for (int axis = 0; axis < r->axes.rank; axis++)
        op_add_operand(kernel, strided, r->strides[axis]);
    op_add_operand(kernel, strided, r->offset);
    op_add_operand(kernel, strided, r->holds);
    op_add_operand(kernel, strided, flat);
    op_add_result(kernel, strided, type_tensor(flat->type.elem, r->axes.rank));

    static const AttrKey inherited[] = {ATTR_ALIASED, ATTR_VOLATILE};
    for (int i = 0; i < LENGTH(inherited); i++) {
        if (attr_has(flat->def, inherited[i]))
            attr_set(kernel, strided, inherited[i], true);
    }
    attr_set_string(kernel, strided, ATTR_NAME, attr_string(flat->def, ATTR_NAME));
    attr_set(kernel, strided, ATTR_ACCESS, attr_int(flat->def, ATTR_ACCESS, ACCESS_IN));
    attr_set(kernel, strided, ATTR_CONTIGUOUS, r->axes.unit);
    attr_set(kernel, strided, ATTR_BOUNDED, true);
    int aligned = aligned_elements(r) * elem_bytes(flat->type.elem);
    if (aligned >= 4 && attr_has(flat->def, ATTR_ALIGNED))
        attr_set(kernel, strided, ATTR_ALIGNED, aligned);
    return strided;
}

/* Every subscript is a gather at first. `simplify` makes boxes of them, and drops the masks that the extents imply. */
static void redirect(const Restriding *r, Op *strided)
{
    Builder b = builder_before(r->f->at.kernel, r->op);
    Access access = access_of(r->op);
    access.source = result(strided, 0);
    access.rank = r->axes.rank;
    for (int axis = 0; axis < access.rank; axis++) {
        access.box[axis] = BOX_GATHER;
        access.step[axis] = 1;
        access.index[axis] = build_flat_subscript(&b, &r->frame, &r->axes.axis[axis].subscript);
    }
    Op *redirected = rebuild_access(&b, r->op, access);
    if (r->op->results.count)
        replace_uses(result(r->op, 0), result(redirected, 0));
    op_erase(r->op);
}

typedef VEC(Restriding *) Restridings;

/* Passes take two tensors to be apart, so one that is written changes for all of the grid's accesses, or for none. */
static Restridings plan_tensor(Formulas *f, const Facts *facts, const Op *grid, const Op *tensor)
{
    Restridings plans = {0};
    bool whole = true;
    int seen = 0;
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (!op_is(op, ACCESS) || operand(op, 0)->type.kind != TYPE_TENSOR || tensor_root(operand(op, 0)) != tensor)
            continue;
        Restriding *plan = ++seen <= MOST_ACCESSES ? plan_access(f, facts, op) : NULL;
        if (plan)
            PUSH(f->arena, &plans, plan);
        whole = whole && plan && lie_alike(plan, plans.items[0]);
    }
    return whole || tensor_is_read_only(result(tensor, 0)) ? plans : (Restridings){0};
}

/* Gives the first plan's tensor to all that lie alike, and takes those from the list. */
static bool carry_out_first(Restridings *plans, Oracle oracle)
{
    Restriding *first = plans->items[0];
    Restridings alike = {0}, others = {0};
    FOR_EACH (plan, plans)
        PUSH(first->f->arena, lie_alike(*plan, first) ? &alike : &others, *plan);
    *plans = others;
    FOR_EACH (plan, &alike)
        require(first, (*plan)->holds);
    if (!oracle.trusts(oracle.context, first->holds))
        return false;
    Op *strided = build_strided(first);
    FOR_EACH (plan, &alike)
        redirect(*plan, strided);
    return true;
}

static int restride_in_grid(Arena *scratch, Kernel *kernel, Op *grid, Oracle oracle)
{
    Formulas f = {scratch, builder_before(kernel, grid), .host = host_values(scratch, kernel)};
    Ops tensors = collect_ops(scratch, kernel->body, OP_TENSOR);
    int count = 0;
    FOR_EACH (tensor, &tensors) {
        if (tensor_rank(*tensor) != 1 || tensor_is_list(result(*tensor, 0)) || !attr_has(*tensor, ATTR_CONTIGUOUS))
            continue;
        Restridings plans = plan_tensor(&f, facts_compute(scratch, kernel), grid, *tensor);
        while (plans.count && count < MOST_STRIDED)
            count += carry_out_first(&plans, oracle);
    }
    return count;
}

/* The points that pad an explicit grid to whole clusters go past its bounds. */
bool restride_flat_tensors(Arena *scratch, Kernel *kernel, Oracle oracle)
{
    Ops grids = collect_ops(scratch, kernel->body, OP_GRID);
    int count = 0;
    FOR_EACH (grid, &grids)
        count += op_contains(*grid, EXPLICIT) ? 0 : restride_in_grid(scratch, kernel, *grid, oracle);
    return count > 0;
}
