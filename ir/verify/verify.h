/* The verifier states the IR's invariants as code: every use is in the scope of its definition, every type is valid,
 * every region ends in a yield, and each operation obeys its row of ops.def and its own rule (rules.h).
 *
 * The portable form, which the front end emits, is held to more than the stages after it: it has no layouts, none of
 * the operations that passes make, and only the attributes that attribute_rules.c lists.
 *
 * Whatever verifies is safe to give to the interpreter and the passes, even if it came from an untrusted file. The
 * verifier changes nothing, and stops at the first fault. */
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
