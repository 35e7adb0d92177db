/* The operands that a decoder role prepares for the products of another. */
#ifndef TILEC_PASSES_ROLES_DECODING_H
#define TILEC_PASSES_ROLES_DECODING_H

#include "passes/roles/pipeline.h"

/* Gives each such `write` a channel, ahead of `role`, whose copies must have theirs already. Returns the registers that
 * a thread needs to make them, or 0 if there are none. */
int route_decoded_operands(PassContext *cx, Op *role);

#endif
