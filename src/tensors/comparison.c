/* Magnitudes are counted by binade, so a median costs one pass and no sum can overflow. */
#include "src/tensors/comparison.h"

#include "ir/core/scalar.h"
#include "ir/text/print.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    /* Binade b holds the magnitudes just below 2^(b - UNIT_BINADE). Binade 0 is for zero. */
    UNIT_BINADE = DBL_MANT_DIG - DBL_MIN_EXP,
    BINADES = UNIT_BINADE + DBL_MAX_EXP + 1,
    GAP_BINADES = 8,
    SHORTEST_LINE = 8, /* whose median means something */
};

typedef struct Histogram {
    size_t up_to[BINADES]; /* the nonzero values in this binade and those below */
    int lowest;            /* the first binade that has any value, or BINADES */
} Histogram;

struct Reference {
    Arena *arena;
    TilecTensor tensor;
    size_t count;
    Histogram whole;
    double *line_scales[MAX_RANK]; /* of the lines along each axis; negative until one is needed */
};

static int binade_of(double finite)
{
    int exponent;
    return frexp(finite, &exponent) == 0 ? 0 : exponent + UNIT_BINADE;
}

static uint64_t element_at(const void *data, Elem elem, size_t offset)
{
    uint64_t bits = 0;
    memcpy(&bits, (const char *)data + offset * (size_t)elem_bytes(elem), (size_t)elem_bytes(elem));
    return scalar_wrap(elem, bits);
}

/* A run of one value counts once: it is a mask or a fill, and no sample of what the kernel computes. */
static void count_magnitudes(const TilecTensor *tensor, size_t start, size_t stride, size_t count, Histogram *histogram)
{
    *histogram = (Histogram){0};
    Elem elem = (Elem)tensor->type;
    double previous = NAN;
    for (size_t i = 0; i < count; i++) {
        double value = scalar_to_double(elem, element_at(tensor_data(tensor), elem, start + i * stride));
        if (isfinite(value) && value != previous)
            histogram->up_to[binade_of(value)]++;
        previous = value;
    }
    while (histogram->lowest < BINADES && !histogram->up_to[histogram->lowest])
        histogram->lowest++;
    histogram->up_to[0] = 0;
    for (int binade = 1; binade < BINADES; binade++)
        histogram->up_to[binade] += histogram->up_to[binade - 1];
}

static size_t count_up_to(const Histogram *histogram, int binade)
{
    return histogram->up_to[binade < BINADES ? binade : BINADES - 1];
}

/* The values too far below this binade to count with it. Those below 1 count with those near 1. */
static size_t count_far_below(const Histogram *histogram, int top)
{
    return top - GAP_BINADES > UNIT_BINADE ? count_up_to(histogram, top - GAP_BINADES) : 0;
}

/* Whether the values just up to this binade are a population of their own, and no tail of those above.
 *
 * Results that cancel are the rarer the smaller they are, so in a tail the binades grow fuller upward, and a population
 * ends where the next few hold no more values than the last few. Chance makes a gap of g binades above n values about
 * once in 2^(g n) tries, so one or two values need a wider one. */
static bool ends_population(const Histogram *histogram, int top)
{
    size_t below = count_up_to(histogram, top) - count_far_below(histogram, top);
    int gap = below == 1 || below == 2 ? 3 * GAP_BINADES / (int)below : GAP_BINADES;
    size_t above = count_up_to(histogram, top + gap) - count_up_to(histogram, top);
    return above <= below;
}

/* The median of the nonzero peers of a value in this binade, rounded up to a power of two. No population ends below 1,
 * as whole rows may be zero but for rounding. */
static double peer_scale(const Histogram *histogram, int binade)
{
    int top = binade > UNIT_BINADE ? binade : UNIT_BINADE;
    while (!ends_population(histogram, top))
        top++;
    size_t skipped = count_far_below(histogram, top), peers = count_up_to(histogram, top + GAP_BINADES) - skipped;
    int low = 1, high = BINADES - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (2 * histogram->up_to[middle] >= 2 * skipped + peers)
            high = middle;
        else
            low = middle + 1;
    }
    return peers ? fmin(ldexp(1, low - UNIT_BINADE), DBL_MAX) : 0;
}

/* Of the line through an element along this axis. It is that of the line's smallest value but zero, and so holds for
 * all of those.
 */
static double line_scale(Reference *reference, int axis, size_t offset)
{
    size_t length = (size_t)reference->tensor.shape[axis], stride = (size_t)reference->tensor.strides[axis];
    if (length < SHORTEST_LINE)
        return 0;
    if (!reference->line_scales[axis]) {
        reference->line_scales[axis] = NEW_ARRAY(reference->arena, double, reference->count / length);
        for (size_t i = 0; i < reference->count / length; i++)
            reference->line_scales[axis][i] = -1;
    }
    size_t outer = offset / stride / length, inner = offset % stride;
    double *scale = &reference->line_scales[axis][outer * stride + inner];
    if (*scale < 0) {
        Histogram line;
        count_magnitudes(&reference->tensor, outer * stride * length + inner, stride, length, &line);
        int smallest = line.lowest;
        while (smallest < BINADES && !line.up_to[smallest])
            smallest++;
        *scale = peer_scale(&line, smallest);
    }
    return *scale;
}

Reference *reference_create(Arena *arena, const TilecTensor *expected)
{
    Reference *reference = NEW(arena, Reference);
    reference->arena = arena;
    reference->tensor = *expected;
    reference->count = tensor_elements(expected);
    count_magnitudes(expected, 0, 1, reference->count, &reference->whole);
    return reference;
}

double reference_least_scale(const Reference *reference)
{
    return peer_scale(&reference->whole, reference->whole.lowest);
}

bool reference_has_numbers(const Reference *reference)
{
    return reference->whole.lowest < BINADES;
}

/* Infinite where no tolerance can excuse it. Rows and columns are looked at only to bring it down to `enough`. */
static double difference(Reference *reference, size_t offset, double got, double expected, double enough)
{
    if (got == expected || (isnan(got) && isnan(expected)))
        return 0;
    if (!isfinite(got) || !isfinite(expected))
        return INFINITY;
    long double apart = fabsl((long double)got - expected), size = fabs(expected);
    double scale = peer_scale(&reference->whole, binade_of(expected));
    for (int axis = reference->tensor.rank - 1; axis >= 0 && expected != 0 && apart > enough * (size + scale); axis--)
        scale = fmax(scale, line_scale(reference, axis, offset));
    return (double)(apart / (size + scale));
}

static const char *describe_element(const Reference *reference, size_t offset, uint64_t got, uint64_t expected)
{
    Arena *arena = reference->arena;
    const TilecTensor *tensor = &reference->tensor;
    Text index = {.arena = arena};
    for (int axis = 0; axis < tensor->rank; axis++) {
        size_t length = (size_t)tensor->shape[axis];
        text_format(&index, "%s%zu", axis ? ", " : "",
                    length > 1 ? offset / (size_t)tensor->strides[axis] % length : 0);
    }
    return arena_format(arena, "[%s] is %s, not %s", text_string(&index), scalar_string(arena, (Elem)tensor->type, got),
                        scalar_string(arena, (Elem)tensor->type, expected));
}

void reference_compare(Reference *reference, const void *got, size_t start, size_t count, double tolerance,
                       Comparison *comparison)
{
    Elem elem = (Elem)reference->tensor.type;
    for (size_t offset = start; offset < start + count; offset++) {
        uint64_t x = element_at(got, elem, offset - start),
                 y = element_at(tensor_data(&reference->tensor), elem, offset);
        double apart = x == y ? 0 : INFINITY;
        if (x != y && elem_is(elem, CLASS_ANY_FLOAT))
            apart = difference(reference, offset, scalar_to_double(elem, x), scalar_to_double(elem, y),
                               fmin(tolerance, comparison->worst));
        if (isfinite(apart) && apart > comparison->worst)
            comparison->worst = apart;
        if (apart > tolerance && !comparison->wrong++)
            comparison->first = describe_element(reference, offset, x, y);
    }
}
