/* Holds each launch of a description against the entry point that the module's code declares. The driver is not told
 * how many arguments it is given, so with too few it would read past them. An entry point that the code lacks is left
 * for the driver to report. */
#ifndef TILEC_RUNTIME_DESCRIPTION_ENTRY_POINTS_H
#define TILEC_RUNTIME_DESCRIPTION_ENTRY_POINTS_H

#include "runtime/description/description.h"

bool entry_points_check_ptx(const TilecModule *module, TilecError *error);

/* The cubin has `length` bytes, which hold its table of sections and end with a zero. */
bool entry_points_check_cubin(const TilecModule *module, size_t length, TilecError *error);

#endif
