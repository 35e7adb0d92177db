/* A driver refuses PTX whose version is later than its own, so a module states the lowest version that it needs. LLVM
 * keeps to the target's least version, and only inline PTX goes beyond it. */
#ifndef TILEC_BACKEND_PTX_PTX_VERSION_H
#define TILEC_BACKEND_PTX_PTX_VERSION_H

#include "backend-ptx/entry.h"
#include "ir/target/target.h"

/* Appends LLVM's `code` for these variants to `out`, with its `.version` raised to what they use. */
void put_with_version(Text *out, const char *code, const Target *target, const Variant *variants, int count);

#endif
