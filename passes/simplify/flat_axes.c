/* Each term is cut into what the launcher knows, its stride, and the rest. A term that varies over the tile gets an
 * axis. Any other joins an axis whose stride divides its own by a number, or else gets one too. */
#include "passes/simplify/flat_axes.h"

#include "ir/support/integers.h"
#include "ir/target/transfer.h"

#include <string.h>

enum { MOST_DEPTH = 6 };

typedef struct Factored {
    Term stride; /* has the coefficient */
    Term rest;
} Factored;

static Factored factor(HostValues host, const Term *term)
{
    Factored parts = {{term->coefficient, .position = NO_POSITION},
                      {1, .position = term->position, term->tile, term->placement}};
    for (int i = 0, known = 0, others = 0; i < MAX_FACTORS && term->scalars[i]; i++) {
        if (host_foresees(host, term->scalars[i]))
            parts.stride.scalars[known++] = term->scalars[i];
        else
            parts.rest.scalars[others++] = term->scalars[i];
    }
    return parts;
}

static Index expose(HostValues host, const Frame *frame, const Index *index, int depth);

/* A sum that the launcher knows is a stride itself. */
static Index exposed_scalar(HostValues host, const Frame *frame, Value *scalar, int depth)
{
    Index itself = {{1, .terms = {{1, {scalar}, .position = NO_POSITION}}}, 64};
    if (scalar->type.elem != ELEM_I32 || depth == MOST_DEPTH)
        return itself;
    Index within = index_within(frame, scalar);
    within = within.polynomial.terms[0].scalars[0] == scalar ? within : expose(host, frame, &within, depth + 1);
    bool has_stride = false;
    FOR_TERMS (term, &within.polynomial)
        has_stride |= factor(host, term).stride.scalars[0] != NULL;
    bool is_sum = host_foresees(host, scalar) && within.polynomial.count > 1;
    return has_stride && !is_sum && !within.polynomial.too_large ? within : itself;
}

static Index expose(HostValues host, const Frame *frame, const Index *index, int depth)
{
    Index sum = {{.too_large = index->polynomial.too_large}, index->bits};
    FOR_TERMS (term, &index->polynomial) {
        Polynomial product = {1,
                              .terms = {{term->coefficient, .position = term->position, term->tile, term->placement}}};
        for (int i = 0; i < MAX_FACTORS && term->scalars[i]; i++) {
            Index scalar = exposed_scalar(host, frame, term->scalars[i], depth);
            product = polynomial_product(&product, &scalar.polynomial);
            sum.bits = least(sum.bits, scalar.bits);
        }
        polynomial_add(&sum.polynomial, &product, 1);
    }
    return sum;
}

Index expose_strides(HostValues host, const Frame *frame, Index index)
{
    Index exposed = expose(host, frame, &index, 0);
    return exposed.polynomial.too_large ? index : exposed;
}

static bool same_scalars(const Term *a, const Term *b)
{
    return memcmp((const void *)a->scalars, (const void *)b->scalars, sizeof a->scalars) == 0;
}

/* The one axis of the frame along which a term varies, through all of its tile; NO_POSITION if there is none. */
static int varying_axis(const Frame *frame, const Term *term)
{
    int found = term->position;
    for (int axis = 0; term->tile && axis < frame->shape.rank; axis++) {
        if (!term->placement.steps[axis])
            continue;
        if (found != NO_POSITION || shape_elements(term->tile->type.shape) != frame->shape.dim[axis])
            return NO_POSITION;
        found = axis;
    }
    return found;
}

/* In `(2 * x + tap) * pitch` with three taps, x takes every second position of the axis that `tap` is on. */
static Term finest_stride(HostValues host, const Frame *frame, const Polynomial *index, Term stride)
{
    int64_t own = stride.coefficient;
    FOR_TERMS (term, index) {
        Factored other = factor(host, term);
        int64_t finer = other.stride.coefficient;
        if (!stride.scalars[0] || !same_scalars(&other.stride, &stride) || finer < 1 || finer >= stride.coefficient ||
            own % finer || own / finer > TMA_MAX_STEP)
            continue;
        Interval range = polynomial_range(frame, &(Polynomial){1, .terms = {other.rest}});
        stride.coefficient = range.min < 0 || range.max >= own / finer ? finer : stride.coefficient;
    }
    return stride;
}

static void add_to_axis(FlatAxis *axis, Factored parts)
{
    parts.rest.coefficient = parts.stride.coefficient / axis->stride.coefficient;
    polynomial_add_term(&axis->subscript, parts.rest);
}

static bool add_axis(FlatAxes *axes, int at, Term stride, Factored parts)
{
    if (axes->rank == MAX_RANK || stride.coefficient < 1)
        return false;
    memmove(&axes->axis[at + 1], &axes->axis[at], (size_t)(axes->rank++ - at) * sizeof(FlatAxis));
    axes->unit += at <= axes->unit;
    axes->axis[at] = (FlatAxis){.stride = stride};
    add_to_axis(&axes->axis[at], parts);
    return true;
}

static bool add_varying(HostValues host, const Frame *frame, const Polynomial *index, int along, FlatAxes *axes)
{
    int positions = 0;
    FOR_TERMS (term, index) {
        if (!term_varies(term))
            continue;
        Factored parts = factor(host, term);
        if (varying_axis(frame, term) == NO_POSITION || parts.rest.scalars[0])
            return false;
        if (varying_axis(frame, term) != along)
            continue;
        positions += !term->tile;
        if (positions > 1 || !add_axis(axes, axes->rank, finest_stride(host, frame, index, parts.stride), parts))
            return false;
        if (!parts.stride.scalars[0] && parts.stride.coefficient == 1 && (axes->unit < 0 || !term->tile))
            axes->unit = axes->rank - 1;
    }
    return true;
}

static bool add_uniform(HostValues host, const Frame *frame, const Polynomial *index, const Term *term, FlatAxes *axes)
{
    Factored parts = factor(host, term);
    FlatAxis *best = parts.stride.scalars[0] ? NULL : &axes->axis[axes->unit];
    for (FlatAxis *axis = axes->axis; axis < axes->axis + axes->rank; axis++) {
        if (same_scalars(&axis->stride, &parts.stride) && parts.stride.coefficient % axis->stride.coefficient == 0 &&
            (!best || axis->stride.coefficient > best->stride.coefficient))
            best = axis;
    }
    if (best)
        add_to_axis(best, parts);
    else if (parts.rest.scalars[0])
        return add_axis(axes, 0, finest_stride(host, frame, index, parts.stride), parts);
    else
        polynomial_add_term(&axes->offset, *term);
    return true;
}

bool find_flat_axes(HostValues host, const Frame *frame, const Polynomial *index, FlatAxes *axes)
{
    *axes = (FlatAxes){.unit = -1};
    bool found = !index->too_large;
    for (int along = 0; found && along < frame->shape.rank; along++)
        found = add_varying(host, frame, index, along, axes);
    found = found && axes->rank > 1 && axes->unit >= 0;

    /* What the launcher knows entirely makes no axis, so it waits for the others' axes. */
    for (int known = 0; known < 2; known++) {
        FOR_TERMS (term, index) {
            if (found && !term_varies(term) && known == !factor(host, term).rest.scalars[0])
                found = add_uniform(host, frame, index, term, axes);
        }
    }
    return found;
}

Value *build_flat_subscript(Builder *b, const Frame *frame, const Polynomial *subscript)
{
    Polynomial plain = {0};
    Value *sum = build_i64(b, 0);
    FOR_TERMS (term, subscript) {
        if (!term->tile) {
            polynomial_add_term(&plain, *term);
            continue;
        }
        Shape shape = frame->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dim[axis] = axis == varying_axis(frame, term) ? shape.dim[axis] : 1;
        Value *tile = build_convert(b, build_reshape(b, term->tile, shape), ELEM_I64);
        sum = build_broadcast(b, build_binary(b, OP_MUL, tile, build_i64(b, term->coefficient)), frame->shape);
    }
    return build_broadcast(b, build_binary(b, OP_ADD, sum, build_polynomial(b, frame, &plain, ELEM_I64)), frame->shape);
}
