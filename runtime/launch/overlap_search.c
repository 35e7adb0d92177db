/* Comparing footprints is not enough: x[0::2] and x[1::2] have nearly the same one, and share nothing. Both questions
 * become a linear Diophantine equation with bounds,
 *
 *     sum(index[i] * stride[i]) = total,    0 <= index[i] <= most[i],
 *
 * which is solved depth first. An index must leave a rest that the other terms can reach, and that their greatest
 * common divisor divides. That decides two terms without search; with more, the search tries the one that has
 * the fewest candidates. */
#include "runtime/launch/overlap_search.h"

#include "runtime/description/number.h"

enum { MOST_TERMS = 2 * TILEC_MAX_RANK + 1, SEARCH_STEPS = 1 << 18 };

typedef struct Term {
    uint64_t stride, most;
} Term;

/* Footprints are below 2^62 bytes, so that no sum of its terms overflows. */
typedef struct Equation {
    Term terms[MOST_TERMS];
    int count;
} Equation;

/* The indices first, first + step, ... */
typedef struct Candidates {
    uint64_t first, step, count;
} Candidates;

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* By Euclid's extended algorithm. The two are coprime. */
static uint64_t modular_inverse(uint64_t number, uint64_t modulus)
{
    int64_t factor = 1, next_factor = 0;
    for (uint64_t a = number, b = modulus; b;) {
        uint64_t rest = a % b;
        int64_t rest_factor = factor - (int64_t)(a / b) * next_factor;
        a = b, factor = next_factor;
        b = rest, next_factor = rest_factor;
    }
    return (uint64_t)(factor < 0 ? factor + (int64_t)modulus : factor);
}

/* Whether the multiples of `small` fill the gaps between those of `large`, as a row does between the starts of rows. */
static bool fills_gaps(Term small, Term large)
{
    return large.stride <= small.stride * (small.most + 1) && large.stride % small.stride == 0;
}

/* Two terms of which one fills the other's gaps become one, so a dense tensor of any rank is a single term. */
static void add_term(Equation *equation, Term term)
{
    if (term.stride == 0 || term.most == 0)
        return;
    for (int i = 0; i < equation->count; i++) {
        Term other = equation->terms[i];
        Term small = other.stride < term.stride ? other : term, large = other.stride < term.stride ? term : other;
        if (fills_gaps(small, large)) {
            equation->terms[i] = equation->terms[--equation->count];
            add_term(equation, (Term){small.stride, small.most + large.stride / small.stride * large.most});
            return;
        }
    }
    equation->terms[equation->count++] = term;
}

static Candidates candidates_for(const Equation *equation, int at, uint64_t total)
{
    Term term = equation->terms[at];
    uint64_t reach = 0, divisor = 0; /* of the other terms */
    for (int i = 0; i < equation->count; i++)
        reach += i == at ? 0 : equation->terms[i].stride * equation->terms[i].most;
    uint64_t least = total > reach ? (total - reach - 1) / term.stride + 1 : 0;
    if (least > term.most || least * term.stride > total)
        return (Candidates){0};
    for (int i = 0; i < equation->count; i++)
        divisor = i == at ? divisor : common_divisor(equation->terms[i].stride, divisor);
    uint64_t most = total / term.stride < term.most ? total / term.stride : term.most;
    if (divisor == 1)
        return (Candidates){least, 1, most - least + 1};
    uint64_t common = common_divisor(term.stride, divisor);
    if (total % common)
        return (Candidates){0};

    /* index * stride = total, modulo the divisor */
    uint64_t step = divisor ? divisor / common : 1;
    uint64_t residue = (uint64_t)((__uint128_t)(total / common) * modular_inverse(term.stride / common, step) % step);
    uint64_t first = least + (residue + step - least % step) % step;
    return (Candidates){first, step, first > most ? 0 : (most - first) / step + 1};
}

static Overlap solve(const Equation *equation, uint64_t total, int *steps)
{
    if (equation->count == 0)
        return total == 0 ? OVERLAP_FOUND : OVERLAP_NONE;
    int chosen = 0;
    Candidates fewest = {.count = UINT64_MAX};
    for (int i = 0; i < equation->count && fewest.count > 1; i++) {
        Candidates candidates = candidates_for(equation, i, total);
        *steps += equation->count;
        if (candidates.count < fewest.count) {
            chosen = i;
            fewest = candidates;
        }
    }
    if (equation->count <= 2)
        return fewest.count ? OVERLAP_FOUND : OVERLAP_NONE;

    Equation rest = *equation;
    rest.terms[chosen] = rest.terms[--rest.count];
    Overlap overlap = OVERLAP_NONE;
    for (uint64_t i = 0; i < fewest.count && overlap == OVERLAP_NONE; i++) {
        uint64_t part = (fewest.first + i * fewest.step) * equation->terms[chosen].stride;
        overlap = *steps > SEARCH_STEPS ? OVERLAP_UNDECIDED : solve(&rest, total - part, steps);
    }
    return overlap;
}

static Term axis_term(const TilecTensor *tensor, int axis)
{
    return (Term){strided_stride_size(tensor, axis), (uint64_t)tensor->shape[axis] - 1};
}

/* Two positions are one element when sum(difference * stride) = 0. Of the axes on which they differ, call the one with
 * the largest stride `outer`. Its difference can be taken to lie in 1..most, and the others' lie in -most..most. */
static Overlap overlap_across(const Term *axes, int rank, int outer, int *steps)
{
    Term inner[TILEC_MAX_RANK];
    int count = 0;
    uint64_t reach = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (axis != outer && axes[axis].stride <= axes[outer].stride) {
            reach += axes[axis].stride * axes[axis].most;
            inner[count++] = (Term){axes[axis].stride, 2 * axes[axis].most};
        }
    }
    if (reach < axes[outer].stride)
        return OVERLAP_NONE;
    Equation equation = {0};
    add_term(&equation, (Term){axes[outer].stride, axes[outer].most - 1});
    for (int i = 0; i < count; i++)
        add_term(&equation, inner[i]);
    return solve(&equation, reach - axes[outer].stride, steps);
}

Overlap overlap_within(const TilecTensor *tensor)
{
    Term axes[TILEC_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++)
        axes[axis] = axis_term(tensor, axis);
    int steps = 0;
    Overlap overlap = OVERLAP_NONE;
    for (int outer = 0; outer < tensor->rank && overlap == OVERLAP_NONE; outer++)
        if (axes[outer].most)
            overlap = overlap_across(axes, tensor->rank, outer, &steps);
    return overlap;
}

/* An element that is wider than `unit` bytes has one more axis. */
static void add_tensor(Equation *equation, const TilecTensor *tensor, uint64_t unit)
{
    uint64_t width = (uint64_t)number_types[tensor->type].bytes / unit;
    add_term(equation, (Term){1, width - 1});
    for (int axis = 0; axis < tensor->rank; axis++) {
        Term term = axis_term(tensor, axis);
        add_term(equation, (Term){term.stride * width, term.most});
    }
}

/* Count a's memory up from its first byte and b's down from its last, in units of the narrower element. They meet when
 * the two offsets add up to the distance between those bytes. */
Overlap overlap_between(const TilecTensor *a, Footprint in_a, const TilecTensor *b, Footprint in_b)
{
    if (in_a.last < in_b.first || in_b.last < in_a.first)
        return OVERLAP_NONE;
    if (a->address == b->address)
        return OVERLAP_FOUND;
    int a_bytes = number_types[a->type].bytes, b_bytes = number_types[b->type].bytes;
    uint64_t unit = (uint64_t)(a_bytes < b_bytes ? a_bytes : b_bytes);
    Equation equation = {0};
    add_tensor(&equation, a, unit);
    add_tensor(&equation, b, unit);
    int steps = 0;
    return solve(&equation, (in_b.last - in_a.first) / unit, &steps);
}
