/* Checks IR. Whatever passes is safe to give to the interpreter and the passes, even if it came from a stranger. */
#ifndef TILEC_IR_VERIFY_VERIFY_H
#define TILEC_IR_VERIFY_VERIFY_H

#include "ir/core/ir.h"

enum {
    MAX_REGION_DEPTH = 256,                         /* so that recursion over regions is bounded */
    MAX_STAGED_REGION_DEPTH = 2 * MAX_REGION_DEPTH, /* passes add regions of their own */
    MAX_GRID_RANK = 8,
};

/* These only keep arithmetic on options far from overflow. What a GPU can honour is for the passes to say. */
enum { MAX_OPTION_BLOCKS = 32, MAX_OPTION_COUNT = 1 << 20 };

/* Reports the kernel's first fault, if it has one, and then returns false. `stage` is the last pass that ran, or null
 * for the portable form. A fault is a SEVERITY_ERROR in a file, and a SEVERITY_BUG in what tilec made itself. */
bool verify_kernel(Diagnostics *diagnostics, Severity severity, const Kernel *kernel, const char *stage);

/* Verifies each kernel at the module's stage. */
bool verify_module(Diagnostics *diagnostics, Severity severity, const Module *module);

/* The part of that which concerns a portable grid's roles, channels and cluster as a whole. Each of its operations must
 * be valid. */
bool verify_cooperation(Diagnostics *diagnostics, Severity severity, const Kernel *kernel, const Op *grid);

#endif
