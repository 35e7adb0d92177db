/* The examiner is the child process that opens the GPU and runs the examples. A fault ruins a process's CUDA context,
 * and a hang ends only with its process, so after any failure a new one takes the examples that are left. */
#ifndef TILEC_SRC_SELFTEST_EXAMINER_H
#define TILEC_SRC_SELFTEST_EXAMINER_H

#include "src/command/command.h"
#include "src/selftest/examples.h"

#include <stdio.h>

typedef struct Examination {
    Command *command;
    VEC(const Example *) examples;
    int next;       /* the first that is left */
    FILE *messages; /* a temporary file, which is the examiner's standard error */
} Examination;

/* The examiner sends this first; then for each example a Step for its check and, unless the GPU is simulated, one for
 * its timing. It exits at the first failure, without sending anything. */
typedef struct Card {
    char name[128], target[16];
    int capability, sm_count;
    int driver_version; /* 12080 for CUDA 12.8; 0 if the driver does not tell */
} Card;

typedef struct Step {
    double microseconds;
    size_t bytes; /* of all tensors */
} Step;

/* The body of the process, for an Examination. */
void examine(int socket, void *examination);

#endif
