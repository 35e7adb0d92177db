/* A run of bytes that starts at any address, on its way through staging space, where it lies as it does in global
 * memory. Its aligned vectors move whole. Its two ends, of under 16 bytes each, take one lane an element, so nothing
 * outside it is touched. */
#ifndef TILEC_BACKEND_PTX_MEMORY_STAGED_RUN_H
#define TILEC_BACKEND_PTX_MEMORY_STAGED_RUN_H

#include "backend-ptx/emit/emitter.h"
#include "ir/target/transfer.h"

enum { STEP_BYTES = WARP_LANES * VECTOR_BYTES };

/* Offsets are in bytes from the 16-byte boundary at or below the run's start. */
typedef struct Run {
    Elem elem;
    int steps, step_bytes; /* in which its threads move it, a vector each */
    Reg global, shared;    /* of this lane's first vector */
    Reg offset;            /* likewise */
    Reg skew;              /* where the run starts */
    Reg vectors_low, vectors_high;
    Reg has_ends;
    bool starts_first;  /* no vector but the very first lies before it */
    Reg is_cut;         /* by an edge of the tensor or a mask */
    Reg end, end_guard; /* this lane's element of the two ends, from its first vector */
} Run;

/* The run from byte `low` to byte `high` past `base`, which the threads numbered by `thread` move through `shared`. */
void bound_run(Emitter *e, Run *run, Reg base, Reg low, Reg high, Reg thread, Reg shared);

/* Whether all of this lane's vector of a step is in range. */
Reg is_whole(Emitter *e, const Run *run, int step);

Reg at_step(Emitter *e, const Run *run, Reg address, int step);
void read_words(Emitter *e, Reg guard, Reg address, Reg *words);

/* The way in: the whole vectors, and this thread's element of the ends. */
void copy_vectors(Emitter *e, const Run *run);
void await_vectors(Emitter *e);
Reg load_end(Emitter *e, const Run *run);
void write_end(Emitter *e, const Run *run, Reg end);

/* `source` is where this thread's first vector would be read, were it aligned in shared memory as in global. */
void store_ends(Emitter *e, const Run *run, Reg source);

#endif
