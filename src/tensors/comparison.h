/* Whether two results agree, for `--check` and the tuner.
 *
 * Integers must be equal, and so must NaNs and infinities. Other floats agree when
 *
 *     |got - expected| <= tolerance * (|expected| + scale)
 *
 * The error of a sum that cancels follows its terms and not its result. The terms are gone, so `scale` stands in for
 * them: it is the median magnitude of the element's peers. Those are the expected values of its tensor, its row or its
 * column, whichever gives most, without those of a far larger or smaller size. A mask of -1e9 thus excuses nothing
 * beside it, even where it fills most of the tensor. */
#ifndef TILEC_SRC_TENSORS_COMPARISON_H
#define TILEC_SRC_TENSORS_COMPARISON_H

#include "src/tensors/host_tensor.h"

/* An expected tensor, which must outlive it, and the statistics of its magnitudes. */
typedef struct Reference Reference;

Reference *reference_create(Arena *arena, const TilecTensor *expected);

/* No element's scale is below this. */
double reference_least_scale(const Reference *reference);

/* Whether some element is a number, so that agreeing with it says something. */
bool reference_has_numbers(const Reference *reference);

/* Zeroed at first. */
typedef struct Comparison {
    size_t wrong;
    double worst;      /* the largest finite difference, on the scale of the tolerance */
    const char *first; /* "[1, 0] is 2, not 3" */
} Comparison;

/* Adds to `comparison` the `count` elements at `got`, which stand for the reference's from `start` on in memory. */
void reference_compare(Reference *reference, const void *got, size_t start, size_t count, double tolerance,
                       Comparison *comparison);

#endif
