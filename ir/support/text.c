#include "ir/support/text.h"

#include <stdio.h>
#include <string.h>

/* Lengthens the text and returns its new bytes, which a zero follows. */
static char *extend(Text *text, size_t length)
{
    if (text->length + length >= text->capacity) {
        text->capacity = 2 * (text->length + length) + 64;
        char *larger = arena_alloc(text->arena, text->capacity);
        text->data = text->length ? memcpy(larger, text->data, text->length) : larger;
    }
    text->length += length;
    return text->data + text->length - length;
}

void text_append(Text *text, const char *bytes, size_t length)
{
    if (length)
        memcpy(extend(text, length), bytes, length);
}

void text_put(Text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_format(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(extend(text, length), length + 1, format, arguments);
    va_end(arguments);
}

void text_quote(Text *text, const char *string)
{
    text_put(text, "\"");
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c == '"' || *c == '\\')
            text_format(text, "\\%c", *c);
        else if (*c < ' ' || *c > '~')
            text_format(text, "\\%03o", *c);
        else
            text_append(text, (const char *)c, 1);
    }
    text_put(text, "\"");
}

const char *text_string(const Text *text)
{
    return text->data ? text->data : "";
}
