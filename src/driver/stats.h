/* `--stats=json`: what each variant costs. docs/reference/command.md has the format. */
#ifndef TILEC_SRC_DRIVER_STATS_H
#define TILEC_SRC_DRIVER_STATS_H

#include "backend-ptx/describe/describe.h"
#include "ir/target/target.h"

/* Appends the statistics of the variants, whose code is `ptx`. False after an error. */
bool stats_write(Arena *arena, Diagnostics *diagnostics, const Target *target, const Variant *variants,
                 const Suitability *suits, int count, const char *ptx, Text *out);

#endif
