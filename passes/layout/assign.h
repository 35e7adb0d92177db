/* The second half of the layout pass: it writes layouts into types, and converts where two meet. */
#ifndef TILEC_PASSES_LAYOUT_ASSIGN_H
#define TILEC_PASSES_LAYOUT_ASSIGN_H

#include "passes/layout/choose.h"

/* False, after an error, if a tile does not fit its threads. */
bool assign_layouts(PassContext *cx, Op *launch, Preferences preferences);

#endif
