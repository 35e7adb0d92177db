#ifndef TILEC_PASSES_VERIFY_STAGE_H
#define TILEC_PASSES_VERIFY_STAGE_H

#include "ir/verify/verify.h"

/* Checks that a verified kernel holds what the passes up to `stage` leave behind, and nothing of the later ones'. */
bool verify_stage(Diagnostics *diagnostics, Severity severity, const Kernel *kernel, const char *stage);

#endif
