/* Steps through the text of a file's header, which may hold anything. Each step skips the space before its token. */
#ifndef TILEC_SRC_TENSORS_CURSOR_H
#define TILEC_SRC_TENSORS_CURSOR_H

#include "ir/core/type.h"

#include <string.h>

typedef struct Cursor {
    Arena *arena;
    const char *at, *end;
} Cursor;

static inline bool cursor_at_end(Cursor *s)
{
    while (s->at < s->end && *s->at && strchr(" \t\r\n", *s->at))
        s->at++;
    return s->at == s->end;
}

static inline bool cursor_accept(Cursor *s, const char *token)
{
    size_t length = strlen(token);
    if (cursor_at_end(s) || (size_t)(s->end - s->at) < length || memcmp(s->at, token, length) != 0)
        return false;
    s->at += length;
    return true;
}

/* A decimal without a sign. */
static inline bool cursor_number(Cursor *s, int64_t *number)
{
    if (cursor_at_end(s))
        return false;
    const char *start = s->at;
    for (*number = 0; s->at < s->end && *s->at >= '0' && *s->at <= '9'; s->at++) {
        if (__builtin_mul_overflow(*number, 10, number) || __builtin_add_overflow(*number, *s->at - '0', number))
            return false;
    }
    return s->at > start;
}

#endif
