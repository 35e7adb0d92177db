/* The way from the portable IR to what the back end takes. */
#ifndef TILEC_PASSES_RUNNER_H
#define TILEC_PASSES_RUNNER_H

#include "ir/core/ir.h"
#include "ir/target/target.h"

/* A kernel as it was at one stage, on its way to becoming `result`. */
typedef struct Snapshot {
    const char *stage; /* null before the first pass */
    const Kernel *kernel, *result;
} Snapshot;

typedef VEC(Snapshot) Snapshots;

/* What to compile for, which passes to run, and what to dump. All zero but the target means the defaults. Whatever says
 * how one kernel is scheduled is an attribute in its IR. */
typedef struct PassOptions {
    const Target *target;
    const Target *runs_on; /* the GPU that will run the code, if that is known */
    bool debug;            /* keep assertions on the device */

    const char *only;        /* names with commas between: run just these, on IR of any stage */
    const char *stop_after;  /* a name */
    const char *print_after; /* a name, or "all" */
    bool time;
    Text *log;            /* receives those dumps and timings */
    Snapshots *snapshots; /* if given, receives every stage of every attempt */
} PassOptions;

/* The name of each pass in order, and then null. */
const char *pass_name(int index);

/* Runs the passes on a copy of `kernel`, whose tensors carry the facts of one variant. `stage` is the last pass that it
 * has been through, or null. Returns null after an error. */
Kernel *passes_run(Arena *arena, Diagnostics *diagnostics, const PassOptions *options, const Kernel *kernel,
                   const char *stage);

#endif
