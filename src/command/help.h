/* What the command says about itself, all from the table of flags. */
#ifndef TILEC_SRC_COMMAND_HELP_H
#define TILEC_SRC_COMMAND_HELP_H

#include "src/options/options.h"

void write_help(Text *out, bool hidden);
void write_man_page(Text *out, const char *version);
void write_completion(Text *out, ShellChoice shell);

#endif
