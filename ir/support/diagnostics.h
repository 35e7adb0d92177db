/* Places in source files, and the messages about them. The library collects; only the command prints. */
#ifndef TILEC_IR_SUPPORT_DIAGNOSTICS_H
#define TILEC_IR_SUPPORT_DIAGNOSTICS_H

#include "ir/support/text.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct Source {
    const char *path;
    const char *text; /* terminated, and without a byte-order mark */
    size_t length;
} Source;

/* A run of source bytes that starts on `line`, counted from 1. All zero means no place. */
typedef struct Span {
    const Source *source;
    uint32_t offset, length, line;
} Span;

typedef enum { SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_ERROR, SEVERITY_BUG } Severity;

typedef struct Diagnostic {
    Severity severity;
    Span span;
    const char *message;
} Diagnostic;

typedef struct Diagnostics {
    Arena *arena;
    VEC(Diagnostic) list;
    int errors; /* bugs count too */
    int bugs;
    bool dropping; /* the last message was left out, and so are its notes */
} Diagnostics;

/* Records a message. A repeat of an earlier one is counted but not listed, nor is any past the first hundred. */
void diagnose(Diagnostics *diagnostics, Severity severity, Span span, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#define report_error(diagnostics, ...) diagnose(diagnostics, SEVERITY_ERROR, __VA_ARGS__)
#define report_warning(diagnostics, ...) diagnose(diagnostics, SEVERITY_WARNING, __VA_ARGS__)
#define report_note(diagnostics, ...) diagnose(diagnostics, SEVERITY_NOTE, __VA_ARGS__)
#define report_bug(diagnostics, ...) diagnose(diagnostics, SEVERITY_BUG, __VA_ARGS__)

/* Repeats every message of `from` in `to`. */
void diagnostics_merge(Diagnostics *to, const Diagnostics *from);

/* Writes each message as `file:line:column: error: ...`, then its source line and a caret. */
void diagnostics_render(const Diagnostics *diagnostics, Text *out);

/* The column of the span's start, in characters from 1. */
int span_column(Span span);

/* The span's own words, cut to one short line, for quoting in a message. */
const char *span_excerpt(Arena *arena, Span span);

#endif
