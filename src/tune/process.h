/* Child processes, in which the tuner does all that a bad candidate could crash or hang. */
#ifndef TILEC_SRC_TUNE_PROCESS_H
#define TILEC_SRC_TUNE_PROCESS_H

#include "src/command/output.h"

#include <sys/types.h>

/* A copy of this process, which must have one thread. It never outlives its parent. */
typedef struct Process {
    pid_t id; /* 0 when there is none */
    int socket;
} Process;

/* Runs `body` in a child, which then exits. False, with errno, when there can be no child. */
bool process_start(Process *process, void body(int socket, void *context), void *context);

/* Kills it, unless it has ended, and waits for that. */
void process_end(Process *process);

/* These are false when the other side is gone, or has been silent for `seconds`, which may be infinite. */
bool message_send(int socket, Bytes bytes);
bool message_receive(int socket, double seconds, Arena *arena, Bytes *bytes);

typedef struct Jobs {
    int count, at_once;
    Bytes (*work)(void *context, int index);            /* runs in a child */
    void (*done)(void *context, int index, Bytes made); /* here, with null data if the child died or took too long */
    void *context;
} Jobs;

/* What the jobs make is put in `arena`, with a zero byte after it. */
void jobs_run(Arena *arena, const Jobs *jobs);

#endif
