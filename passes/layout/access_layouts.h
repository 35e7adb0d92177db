/* Which layouts suit an access to global memory, and how it moves in each: by TMA, through staging space, or straight
 * from its threads' registers. */
#ifndef TILEC_PASSES_LAYOUT_ACCESS_LAYOUTS_H
#define TILEC_PASSES_LAYOUT_ACCESS_LAYOUTS_H

#include "passes/layout/choose.h"

/* The access's own layout. `converted` says that its tile will have to change to that from another. */
const Layout *coalesced_layout(const Choices *choices, const Op *op, bool converted);

/* Whether an access in `layout` moves whole sectors, or as near as its own layout would come. A load may take half a
 * sector at a time, as L1 keeps the rest. */
bool coalesces(const Choices *choices, const Op *op, const Layout *layout);

/* How to load or store a tile in `layout`. */
Via choose_via(const Choices *choices, Op *access, const Layout *layout);

#endif
