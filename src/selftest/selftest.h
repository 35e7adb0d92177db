/* `tilec selftest`: checks and times built-in examples on the GPU at hand, and prints a report. */
#ifndef TILEC_SRC_SELFTEST_SELFTEST_H
#define TILEC_SRC_SELFTEST_SELFTEST_H

#include "src/command/command.h"

bool run_selftest(Command *command);

#endif
