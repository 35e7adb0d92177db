/* The words, numbers and strings of a .tir or tuning file. Blanks and comments are skipped; line ends are not.
 *
 * The first fault is reported and moves the scanner to the end of the text, where nothing more matches. So a parser
 * need not check each step: its loops end by themselves, and after a fault it gets harmless dummy values. */
#ifndef TILEC_IR_SUPPORT_SCANNER_H
#define TILEC_IR_SUPPORT_SCANNER_H

#include "ir/support/diagnostics.h"

typedef struct Scanner {
    Arena *arena; /* holds the words that are returned */
    Diagnostics *diagnostics;
    const Source *source;
    const char *at;       /* the next thing to read */
    const char *last_end; /* of the thing before it */
    uint32_t line;
    bool failed;
} Scanner;

Scanner scanner_start(Arena *arena, Diagnostics *diagnostics, const Source *source);

/* The place of the next thing; and from an earlier place on this line to the end of the last thing read. */
Span scan_here(const Scanner *s);
Span scan_since(const Scanner *s, Span start);

void scan_fail(Scanner *s, Span span, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Fails with "expected ..., but found ...". */
void scan_expected(Scanner *s, const char *wanted);

bool scan_at_end(const Scanner *s);
bool scan_at_line_end(const Scanner *s);
bool scan_at_number(const Scanner *s);

/* Reads `text` if it is next. A word must be whole. */
bool scan_accept(Scanner *s, const char *text);

/* These fail when something else is next. `what` names the thing for the message. */
void scan_expect(Scanner *s, const char *text);
void scan_line_end(Scanner *s); /* and any empty lines after it */
int64_t scan_integer(Scanner *s, int64_t min, int64_t max, const char *what);
const char *scan_string(Scanner *s);

/* A run of letters, digits, underscores and any of the characters in `also`. */
const char *scan_word(Scanner *s, const char *also, const char *what);

#endif
