/* Lists of tensors. To shapes and formulas a list is one tensor: axis 0 is its length, and the others are its items'.
 * An axis on which they may differ is ragged, and its extent is the sum of theirs. */
#ifndef TILEC_RUNTIME_LAUNCH_LISTS_H
#define TILEC_RUNTIME_LAUNCH_LISTS_H

#include "tilec/runtime.h"

enum { NO_EXTENT = -1 };

/* The items of a list, a tensor alone, or none for any other argument. */
TilecList argument_tensors(const TilecArgument *argument);

/* What an argument says of one axis of its parameter's shape, or NO_EXTENT. It need not have been checked. A sum
 * saturates. */
int64_t argument_extent(const TilecArgument *argument, int axis, bool ragged);

int64_t extents_total(TilecExtents extents);

/* As strided_satisfies, for items that have one valid type and rank. */
bool list_satisfies(TilecList list, TilecFacts facts);

/* The first item that does not, or -1. */
int list_unsatisfying_item(TilecList list, TilecFacts facts);

#endif
