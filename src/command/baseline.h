/* `tilec baseline`: holds what kernels cost to a checked-in file. docs/reference/command.md has the format. */
#ifndef TILEC_SRC_COMMAND_BASELINE_H
#define TILEC_SRC_COMMAND_BASELINE_H

#include "src/command/command.h"
#include "src/support/json.h"

bool check_baseline(Command *command);

/* measure.c */

typedef struct Figure {
    const char *key; /* as in `--stats=json` */
    bool has_slack;  /* it moves a little with every release of LLVM and ptxas */
} Figure;

/* Ended by a row without a key. */
extern const Figure baseline_figures[];

/* Compiles each source for each target, and adds a row of figures to `rows` for each entry point, under its label. */
bool measure_sources(Command *command, json_t *rows);

#endif
