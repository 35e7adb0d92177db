#include "ir/analysis/polynomial.h"

#include "ir/core/scalar.h"

#include <string.h>

static Polynomial of_term(Term term)
{
    return (Polynomial){.count = term.coefficient != 0, .terms = {term}};
}

Polynomial polynomial_of_number(int64_t number)
{
    return of_term((Term){.coefficient = number, .position = NO_POSITION});
}

Polynomial polynomial_of_value(Value *value, Placement placement)
{
    if (type_is_scalar(value->type))
        return of_term((Term){.coefficient = 1, .scalars = {value}, .position = NO_POSITION});
    return of_term((Term){.coefficient = 1, .position = NO_POSITION, .tile = value, .placement = placement});
}

static bool same_factors(const Term *a, const Term *b)
{
    bool same = a->position == b->position && a->tile == b->tile;
    for (int i = 0; i < MAX_FACTORS; i++)
        same &= a->scalars[i] == b->scalars[i];
    return same && (!a->tile || memcmp(&a->placement, &b->placement, sizeof a->placement) == 0);
}

void polynomial_add_term(Polynomial *sum, Term term)
{
    for (Term *like = sum->terms; like < sum->terms + sum->count; like++) {
        if (!same_factors(like, &term))
            continue;
        sum->too_large |= __builtin_add_overflow(like->coefficient, term.coefficient, &like->coefficient);
        if (!like->coefficient)
            *like = sum->terms[--sum->count];
        return;
    }
    if (term.coefficient && sum->count == MAX_TERMS)
        sum->too_large = true;
    else if (term.coefficient)
        sum->terms[sum->count++] = term;
}

void polynomial_add(Polynomial *sum, const Polynomial *more, int64_t times)
{
    sum->too_large |= more->too_large;
    FOR_TERMS (term, more) {
        Term scaled = *term;
        sum->too_large |= __builtin_mul_overflow(term->coefficient, times, &scaled.coefficient);
        polynomial_add_term(sum, scaled);
    }
}

/* False if there is no room. */
static bool insert_scalar(Term *term, Value *scalar)
{
    for (int i = 0; i < MAX_FACTORS && scalar; i++) {
        Value *here = term->scalars[i];
        if (!here || here->id < scalar->id) {
            term->scalars[i] = scalar;
            scalar = here;
        }
    }
    return !scalar;
}

Polynomial polynomial_product(const Polynomial *a, const Polynomial *b)
{
    Polynomial product = {.too_large = a->too_large || b->too_large};
    FOR_TERMS (x, a) {
        FOR_TERMS (y, b) {
            const Term *uniform = term_varies(x) ? y : x;
            Term term = term_varies(x) ? *x : *y;
            product.too_large |= __builtin_mul_overflow(x->coefficient, y->coefficient, &term.coefficient);
            product.too_large |= term_varies(uniform);
            for (int i = 0; i < MAX_FACTORS; i++)
                product.too_large |= !insert_scalar(&term, uniform->scalars[i]);
            polynomial_add_term(&product, term);
        }
    }
    return product;
}

bool term_changes_in(const Term *term, const Op *loop)
{
    for (int i = 0; i < MAX_FACTORS && term->scalars[i]; i++) {
        if (defined_inside(term->scalars[i], loop))
            return true;
    }
    return false;
}

bool polynomial_changes_in(const Polynomial *p, const Op *loop)
{
    FOR_TERMS (term, p) {
        if (term_changes_in(term, loop))
            return true;
    }
    return false;
}

Polynomial polynomial_part(const Polynomial *p, bool varying)
{
    Polynomial part = {.too_large = p->too_large};
    FOR_TERMS (term, p) {
        if (term_varies(term) == varying)
            part.terms[part.count++] = *term;
    }
    return part;
}

bool polynomial_is_uniform(const Polynomial *p)
{
    FOR_TERMS (term, p) {
        if (term_varies(term))
            return false;
    }
    return !p->too_large;
}

bool polynomial_is_number(const Polynomial *p, int64_t *number)
{
    *number = p->count ? p->terms[0].coefficient : 0;
    return polynomial_is_uniform(p) && (p->count == 0 || (p->count == 1 && !p->terms[0].scalars[0]));
}

/* Far beyond any type's range, and yet a sum of such terms cannot overflow. */
static const Wide huge = (Wide)1 << 100;

static Interval scale_range(Interval x, IntFacts by)
{
    Wide multiple = (Wide)x.multiple * by.multiple;
    Interval product = {huge, -huge, multiple < MAX_MULTIPLE ? (int64_t)multiple : MAX_MULTIPLE};
    for (int corner = 0; corner < 4; corner++) {
        Wide end = 0;
        if (__builtin_mul_overflow(corner & 1 ? x.max : x.min, corner & 2 ? by.max : by.min, &end) || end >= huge ||
            end <= -huge)
            return (Interval){-huge, huge, product.multiple};
        product.min = end < product.min ? end : product.min;
        product.max = end > product.max ? end : product.max;
    }
    return product;
}

static Interval term_range(const Frame *frame, const Term *term)
{
    Interval range = interval_of_bits(ELEM_I64, (uint64_t)term->coefficient);
    for (int i = 0; i < MAX_FACTORS && term->scalars[i]; i++)
        range = scale_range(range, facts_of(frame->facts, term->scalars[i]));
    if (term->position != NO_POSITION)
        return scale_range(range, (IntFacts){0, frame->shape.dim[term->position] - 1, 1});
    return term->tile ? scale_range(range, facts_of(frame->facts, term->tile)) : range;
}

Interval polynomial_range(const Frame *frame, const Polynomial *p)
{
    if (p->too_large)
        return (Interval){-huge, huge, 1};
    Interval sum = {0, 0, MAX_MULTIPLE};
    FOR_TERMS (term, p) {
        Interval x = term_range(frame, term);
        sum = (Interval){sum.min + x.min, sum.max + x.max, x.multiple < sum.multiple ? x.multiple : sum.multiple};
    }
    return sum;
}

/* Null stands for the operation's identity. */
static Value *build_joined(Builder *b, OpKind kind, Value *so_far, Value *more)
{
    return so_far ? build_binary(b, kind, so_far, more) : more;
}

static Value *build_term(Builder *b, const Frame *frame, const Term *term, Elem elem)
{
    Value *product = NULL;
    for (int i = 0; i < MAX_FACTORS && term->scalars[i]; i++)
        product = build_joined(b, OP_MUL, product, build_convert(b, term->scalars[i], elem));
    if (term->position != NO_POSITION)
        product =
            build_joined(b, OP_MUL, product, build_convert(b, build_positions(b, frame->shape, term->position), elem));
    if (product && term->coefficient == 1)
        return product;
    return build_joined(b, OP_MUL, product, build_const(b, elem, scalar_wrap(elem, (uint64_t)term->coefficient)));
}

Value *build_polynomial(Builder *b, const Frame *frame, const Polynomial *p, Elem elem)
{
    Value *sum = NULL;
    FOR_TERMS (term, p)
        sum = build_joined(b, OP_ADD, sum, build_term(b, frame, term, elem));
    return sum ? sum : build_const(b, elem, 0);
}
