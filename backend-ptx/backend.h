/* Turns kernels that have been through every pass into one PTX module. */
#ifndef TILEC_BACKEND_PTX_BACKEND_H
#define TILEC_BACKEND_PTX_BACKEND_H

#include "backend-ptx/entry.h"
#include "ir/target/target.h"

typedef struct BackendOptions {
    const Target *target;
    bool debug;     /* a wait that never ends traps, naming its line */
    bool lineinfo;  /* .file and .loc directives */
    bool traced;    /* with `lineinfo`: each .loc has its operation's id plus one in place of a line */
    bool emit_llvm; /* optimised LLVM IR in place of PTX */
} BackendOptions;

/* Appends the module's code to `out`, and fills in each variant's entries. False after an error. */
bool backend_emit(Arena *arena, Diagnostics *diagnostics, const BackendOptions *options, Variant *variants, int count,
                  Text *out);

/* "22.1.8" */
const char *backend_llvm_version(void);

#endif
