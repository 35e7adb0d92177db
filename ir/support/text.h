/* A string that grows in an arena: `Text out = {.arena = arena};` */
#ifndef TILEC_IR_SUPPORT_TEXT_H
#define TILEC_IR_SUPPORT_TEXT_H

#include "ir/support/arena.h"

typedef struct Text {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *bytes, size_t length);
void text_put(Text *text, const char *string);
void text_format(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Appends `string` as a C literal in printable ASCII, so that it stays text wherever it is written. */
void text_quote(Text *text, const char *string);

/* The contents so far, terminated; valid until the next append. */
const char *text_string(const Text *text);

#endif
