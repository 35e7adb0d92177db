/* Which operation each line of PTX came from. */
#ifndef TILEC_SRC_EXPLAIN_TRACE_H
#define TILEC_SRC_EXPLAIN_TRACE_H

#include "backend-ptx/entry.h"
#include "ir/text/print.h"

/* Appends the entry's lines of `ptx`, which the back end has traced, without the directives that say so. */
void trace_entry(Arena *arena, const char *ptx, const Kernel *kernel, const Entry *entry, PrintedLines *lines);

/* `ld.global.v4.b32`; empty for a line that holds no instruction. */
const char *line_opcode(Arena *arena, const char *line);

#endif
