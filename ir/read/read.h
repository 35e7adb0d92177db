/* Reads the text that ir/text/print.h writes.
 *
 * The text is untrusted. The reader checks only syntax and the scope of names, and then runs the verifier, so a module
 * that it returns is as safe as one from the front end. It stops at the first error. */
#ifndef TILEC_IR_READ_READ_H
#define TILEC_IR_READ_READ_H

#include "ir/core/ir.h"

/* Reads and verifies a file of any stage, in linear time. Spans point into `source`, which must outlive the module.
 * Null after an error. */
Module *read_module(Arena *arena, Diagnostics *diagnostics, const Source *source);

#endif
