/* The first form of the command: from a file of kernels to a file of code. */
#ifndef TILEC_SRC_COMMAND_COMPILE_COMMAND_H
#define TILEC_SRC_COMMAND_COMPILE_COMMAND_H

#include "src/command/output.h"

bool compile_file(Command *command);

/* header.c */

/* Appends a C header with `code`, the module's .ptx or .cubin file, and a launcher for each kernel. Its own names start
 * with `stem`, or with the nearest thing to it that C allows. */
void write_header(Text *out, const TilecModule *module, Bytes code, const char *stem);

#endif
