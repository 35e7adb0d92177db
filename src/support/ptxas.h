/* NVIDIA's assembler, run as a child process to make a cubin, or to learn what a module needs of the hardware. */
#ifndef TILEC_SRC_SUPPORT_PTXAS_H
#define TILEC_SRC_SUPPORT_PTXAS_H

#include "ir/support/diagnostics.h"
#include "ir/target/target.h"

typedef struct Assembly {
    const char *log; /* null when there is no ptxas */
    const char *cubin;
    size_t cubin_bytes;
} Assembly;

/* Runs what TILEC_PTXAS names, or else the ptxas on the PATH or in /usr/local/cuda. False after an error. */
bool ptxas_run(Arena *arena, Diagnostics *diagnostics, const Target *target, const char *ptx, Assembly *assembly);

/* Appends a .cubin file for this PTX from tilec: the assembled code, a zero byte and the description. False after an
 * error. */
bool ptxas_cubin(Diagnostics *diagnostics, const char *ptx, Text *out);

/* Each is -1 when ptxas did not tell. */
typedef struct EntryUsage {
    long registers, spill_bytes, stack_bytes, instructions;
} EntryUsage;

EntryUsage ptxas_usage(Arena *arena, const Assembly *assembly, const char *symbol);

/* How many warnings and notes of lost performance the log has. */
int ptxas_remarks(const Assembly *assembly);

#endif
