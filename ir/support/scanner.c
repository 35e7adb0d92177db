#include "ir/support/scanner.h"

#include "ir/support/name_table.h"

#include <inttypes.h>
#include <string.h>

enum { QUOTED_BYTES = 40 };

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool scan_at_end(const Scanner *s)
{
    return s->at == s->source->text + s->source->length;
}

bool scan_at_line_end(const Scanner *s)
{
    return *s->at == '\n' || *s->at == '\r' || scan_at_end(s);
}

bool scan_at_number(const Scanner *s)
{
    return is_digit(s->at[*s->at == '-']);
}

static void advance(Scanner *s, size_t length)
{
    s->at += length;
    s->last_end = s->at;
    while (*s->at == ' ' || *s->at == '\t')
        s->at++;
    if (s->at[0] == '/' && s->at[1] == '/')
        s->at += strcspn(s->at, "\r\n"); /* or up to a zero byte, which nothing accepts */
}

static void skip_empty_lines(Scanner *s)
{
    while (*s->at == '\n' || *s->at == '\r') {
        s->line++;
        advance(s, s->at[0] == '\r' && s->at[1] == '\n' ? 2 : 1);
    }
}

Scanner scanner_start(Arena *arena, Diagnostics *diagnostics, const Source *source)
{
    Scanner s = {.arena = arena, .diagnostics = diagnostics, .source = source, .at = source->text, .line = 1};
    advance(&s, 0);
    skip_empty_lines(&s);
    return s;
}

Span scan_here(const Scanner *s)
{
    return (Span){s->source, (uint32_t)(s->at - s->source->text), 1, s->line};
}

Span scan_since(const Scanner *s, Span start)
{
    uint32_t end = (uint32_t)(s->last_end - s->source->text);
    start.length = end > start.offset ? end - start.offset : 1;
    return start;
}

void scan_fail(Scanner *s, Span span, const char *format, ...)
{
    if (s->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    report_error(s->diagnostics, span, "%s", arena_vformat(s->arena, format, arguments));
    va_end(arguments);
    s->failed = true;
    s->at = s->source->text + s->source->length;
}

static size_t word_length(const char *at, const char *also)
{
    size_t length = 0;
    while (is_name_character(at[length]) || (at[length] && strchr(also, at[length])))
        length++;
    return length;
}

void scan_expected(Scanner *s, const char *wanted)
{
    Span span = scan_here(s);
    size_t length = word_length(s->at, "%#");
    span.length = length == 0 ? 1 : length < QUOTED_BYTES ? (uint32_t)length : QUOTED_BYTES;
    if (scan_at_line_end(s))
        scan_fail(s, span, "expected %s, but the %s ends here", wanted, scan_at_end(s) ? "file" : "line");
    else if (*s->at < ' ' || *s->at > '~')
        scan_fail(s, span, "expected %s, but found the byte 0x%02x", wanted, (unsigned char)*s->at);
    else
        scan_fail(s, span, "expected %s, but found `%.*s`", wanted, (int)span.length, s->at);
}

bool scan_accept(Scanner *s, const char *text)
{
    size_t length = strlen(text);
    if (strncmp(s->at, text, length) != 0 || (is_name_character(text[length - 1]) && is_name_character(s->at[length])))
        return false;
    advance(s, length);
    return true;
}

void scan_expect(Scanner *s, const char *text)
{
    if (!scan_accept(s, text))
        scan_expected(s, arena_format(s->arena, "`%s`", text));
}

void scan_line_end(Scanner *s)
{
    if (!scan_at_line_end(s))
        scan_expected(s, "the end of the line");
    skip_empty_lines(s);
}

int64_t scan_integer(Scanner *s, int64_t min, int64_t max, const char *what)
{
    if (!scan_at_number(s)) {
        scan_expected(s, what);
        return min;
    }
    Span start = scan_here(s);
    bool negative = *s->at == '-';
    bool overflows = false;
    int64_t number = 0;
    size_t length = negative;
    for (; is_digit(s->at[length]); length++) {
        int digit = s->at[length] - '0';
        overflows |= __builtin_mul_overflow(number, 10, &number);
        overflows |= __builtin_add_overflow(number, negative ? -digit : digit, &number);
    }
    advance(s, length);
    if (!overflows && number >= min && number <= max)
        return number;
    scan_fail(s, scan_since(s, start), "%s must be from %" PRId64 " to %" PRId64, what, min, max);
    return min;
}

const char *scan_word(Scanner *s, const char *also, const char *what)
{
    size_t length = word_length(s->at, also);
    const char *word = arena_string(s->arena, s->at, length);
    if (length == 0)
        scan_expected(s, what);
    advance(s, length);
    return word;
}

/* Reads what follows a backslash: one of "\nt, or three octal digits. */
static char scan_escape(Scanner *s)
{
    const char *at = s->at + 1;
    if (*at && strchr("\"\\nt", *at)) {
        s->at += 2;
        return (char)(*at == 'n' ? '\n' : *at == 't' ? '\t' : *at);
    }
    int code = 0;
    int digits = 0;
    for (; digits < 3 && at[digits] >= '0' && at[digits] <= '7'; digits++)
        code = 8 * code + at[digits] - '0';
    if (digits == 3 && code > 0 && code <= UINT8_MAX)
        s->at += 1 + digits;
    else
        scan_fail(s, scan_here(s), "an escape is one of \\\" \\\\ \\n \\t, or octal from \\001 to \\377");
    return (char)code;
}

const char *scan_string(Scanner *s)
{
    Text text = {.arena = s->arena};
    Span start = scan_here(s);
    if (*s->at != '"') {
        scan_expected(s, "a string");
        return "";
    }
    for (s->at++; *s->at && *s->at != '"' && !scan_at_line_end(s);) {
        char c = (char)(*s->at == '\\' ? scan_escape(s) : *s->at++);
        text_append(&text, &c, 1);
    }
    if (!scan_accept(s, "\""))
        scan_fail(s, start, "this string does not end on its line");
    return text_string(&text);
}
