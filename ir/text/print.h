/* IR as text. docs/internals/ir.md describes the form.
 *
 * Printing round-trips: at every stage, ir/read/read.h reads the text back, and that prints the same again. So all that
 * one pass tells the next is in the text. Names are numbered as they appear, so the text depends neither on ids nor on
 * the order in which operations were made; nor does it depend on the locale. */
#ifndef TILEC_IR_TEXT_PRINT_H
#define TILEC_IR_TEXT_PRINT_H

#include "ir/core/ir.h"

/* Of the text form. A reader takes every version up to its own. */
enum { TIR_VERSION = 2 };

/* Appends a whole file. The IR need not verify, so that a faulty pass's output can be looked at. */
void print_module(Text *out, const Module *module);

/* Appends a whole file of one kernel. `stage` and `target` are as in a Module, and null for the portable form. */
void print_kernel(Text *out, const Kernel *kernel, const char *stage, const char *target);

/* A line of a kernel's text, and the operation that starts on it, if any. */
typedef struct PrintedLine {
    const char *text;
    const Op *op;
} PrintedLine;

typedef VEC(PrintedLine) PrintedLines;

/* The lines within the kernel's braces. */
PrintedLines print_lines(Arena *arena, const Kernel *kernel);

/* `<register 2x1@1 2x8@0, lane 4x2@1 8x1@0, warp 4>` */
const char *layout_string(Arena *arena, const Layout *layout);

/* `f32[128, 64]` */
const char *type_string(Arena *arena, Type type);

/* `-3`, `true` or `0.1`: the shortest spelling that reads back as the same bits. */
const char *scalar_string(Arena *arena, Elem elem, uint64_t bits);

#endif
