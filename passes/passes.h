/* The way from the portable IR to what the back end takes. */
#ifndef TILEC_PASSES_PASSES_H
#define TILEC_PASSES_PASSES_H

#include "ir/ir.h"
#include "ir/target.h"

/* All zero but the target means the defaults. A tuning value here overrides the source's `with` options. */
typedef struct PassOptions {
    const Target *target;
    const Target *runs_on; /* the GPU that will run the code, if that is known */
    bool debug;            /* keep assertions on the device */

    int stages, warps;
    bool has_order;
    PointOrder order;
    int group;
    bool no_tma, no_wgmma, no_specialize, no_persistent, no_dependent_launch;

    const char *only;        /* names with commas between: run just these, on IR of any stage */
    const char *stop_after;  /* a name */
    const char *print_after; /* a name, or "all" */
    bool time;
    Text *log; /* receives those dumps and timings */
} PassOptions;

/* The name of each pass in order, and then null. */
const char *pass_name(int index);

/* Runs the passes on a copy of `kernel`, whose tensors carry the facts of one variant. Null after an error. */
Kernel *passes_run(Arena *arena, Diagnostics *diagnostics, const PassOptions *options, const Kernel *kernel);

#endif
