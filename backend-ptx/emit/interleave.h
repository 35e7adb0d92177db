/* Reorders what has just been emitted, where ptxas may not. */
#ifndef TILEC_BACKEND_PTX_EMIT_INTERLEAVE_H
#define TILEC_BACKEND_PTX_EMIT_INTERLEAVE_H

#include "backend-ptx/emit/emitter.h"

/* An instruction that does nothing. */
Reg mark_place(Emitter *e);

/* Moves each instruction after `mark`, loads included, down to the first store that needs it, so that few values are
 * live at once. No store there may write what a load reads. It does nothing if a branch has come since. */
void sink_to_stores(Emitter *e, Reg mark);

#endif
