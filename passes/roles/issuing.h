/* The part of the pipeline pass that finds work for an issuer. */
#ifndef TILEC_PASSES_ROLES_ISSUING_H
#define TILEC_PASSES_ROLES_ISSUING_H

#include "passes/pass.h"

/* Sends through channels the sums that one thread could have tcgen05 compute. False if there are none. */
bool route_issued_sums(PassContext *cx, Op *role);

/* pairing.c: where it can, has the issuer multiply for both blocks of a cluster of two. */
void pair_blocks(PassContext *cx, Op *issuer);

#endif
