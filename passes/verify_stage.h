#ifndef TILEC_PASSES_VERIFY_STAGE_H
#define TILEC_PASSES_VERIFY_STAGE_H

#include "ir/verify/verify.h"

/* Checks that a verified module holds what the passes up to its stage leave behind, and nothing of the later ones'. */
bool verify_stage(Diagnostics *diagnostics, const Module *module);

#endif
