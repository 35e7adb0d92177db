/* Makes reductions cross threads less often, once layouts say where they do. */
#ifndef TILEC_PASSES_LAYOUT_PARTIAL_REDUCTIONS_H
#define TILEC_PASSES_LAYOUT_PARTIAL_REDUCTIONS_H

#include "passes/pass.h"

void economize_reductions(PassContext *cx, Op *launch);

#endif
