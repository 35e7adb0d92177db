/* The worker is the process in which candidates run. A kernel that faults ruins its process's CUDA context for good,
 * and one that hangs can only be stopped with its process, so the tuner itself never opens the GPU. */
#ifndef TILEC_SRC_TUNE_WORKER_H
#define TILEC_SRC_TUNE_WORKER_H

#include "src/tune/process.h"

/* A request is two messages: this, and the data that its comment names. */
typedef enum {
    REQUEST_OPEN,      /* answered with a Gpu */
    REQUEST_SHAPE,     /* an Operand for each parameter; then a message with the elements of each that is `given` */
    REQUEST_LOAD,      /* the candidate's .ptx or .cubin */
    REQUEST_PREPARE,   /* makes all that was loaded ready to launch, on `number` threads */
    REQUEST_REFERENCE, /* takes the candidate's results as the right ones; answered with a Trial */
    REQUEST_TRIAL,     /* checks the candidate, and times one call; answered with a Trial */
    REQUEST_BENCHMARK, /* candidates' numbers, as ints; answered with the microseconds of a call for each, as doubles */
} RequestKind;

typedef struct Request {
    RequestKind kind;
    int number; /* of the candidate */
} Request;

/* An answer is two messages too: this, and the data or an error's text. */
typedef enum { OUTCOME_DONE, OUTCOME_REFUSED, OUTCOME_LOST /* refused, and the worker is of no more use */ } Outcome;

typedef struct Gpu {
    char name[128];
    int capability, sm_count;
} Gpu;

typedef struct Operand {
    TilecArgument argument; /* a tensor's address means nothing */
    TilecRole role;
    bool given;
    double tolerance; /* negative for one that is not compared */
} Operand;

typedef struct Trial {
    double microseconds;
    int wrong_tensor;     /* the first that differs, or -1 */
    char difference[256]; /* where it does */
    int blank_tensor;     /* one in which only NaN and infinities are expected, or -1 */
} Trial;

/* Answers requests until the other side is gone. */
void worker_serve(int socket, void *unused);

#endif
