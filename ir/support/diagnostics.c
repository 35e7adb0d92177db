#include "ir/support/diagnostics.h"

#include <string.h>

enum {
    MAX_LISTED = 100,
    CONTEXT_BYTES = 160, /* of a very long line, how much is shown on each side of the caret */
    EXCERPT_BYTES = 60,
};

static bool is_listed(const Diagnostics *diagnostics, const Diagnostic *new)
{
    FOR_EACH (old, &diagnostics->list) {
        if (old->span.source == new->span.source && old->span.offset == new->span.offset &&
            strcmp(old->message, new->message) == 0)
            return true;
    }
    return false;
}

void diagnose(Diagnostics *diagnostics, Severity severity, Span span, const char *format, ...)
{
    bool first_error = severity >= SEVERITY_ERROR && !diagnostics->errors;
    diagnostics->errors += severity >= SEVERITY_ERROR;
    diagnostics->bugs += severity == SEVERITY_BUG;
    if (severity != SEVERITY_NOTE)
        diagnostics->dropping = diagnostics->list.count >= MAX_LISTED && !first_error;
    if (diagnostics->dropping)
        return;

    va_list arguments;
    va_start(arguments, format);
    Diagnostic new = {severity, span, arena_vformat(diagnostics->arena, format, arguments)};
    va_end(arguments);
    diagnostics->dropping = severity != SEVERITY_NOTE && is_listed(diagnostics, &new);
    if (!diagnostics->dropping)
        PUSH(diagnostics->arena, &diagnostics->list, new);
}

void diagnostics_merge(Diagnostics *to, const Diagnostics *from)
{
    FOR_EACH (each, &from->list)
        diagnose(to, each->severity, each->span, "%s", each->message);
}

static bool ends_line(char c)
{
    return c == '\n' || c == '\r' || c == '\0';
}

static bool starts_character(char c)
{
    return (c & 0xc0) != 0x80;
}

int span_column(Span span)
{
    int column = 1;
    for (size_t at = span.offset; at > 0 && !ends_line(span.source->text[at - 1]); at--)
        column += starts_character(span.source->text[at - 1]);
    return column;
}

/* Where the line that goes on at `from` ends, or the first character boundary past `limit` bytes. */
static const char *line_end(const char *from, size_t limit)
{
    const char *end = from;
    while (!ends_line(*end) && ((size_t)(end - from) < limit || !starts_character(*end)))
        end++;
    return end;
}

const char *span_excerpt(Arena *arena, Span span)
{
    if (!span.source)
        return "a value";
    const char *start = span.source->text + span.offset;
    int length = (int)(line_end(start, span.length < EXCERPT_BYTES ? span.length : EXCERPT_BYTES) - start);
    return arena_format(arena, "%.*s%s", length, start, (uint32_t)length < span.length ? "..." : "");
}

static void render_source_line(Text *out, Span span)
{
    const char *caret = span.source->text + span.offset;
    const char *start = caret;
    while (start > span.source->text && !ends_line(start[-1]) &&
           (caret - start < CONTEXT_BYTES || !starts_character(*start)))
        start--;
    const char *end = line_end(caret, CONTEXT_BYTES);

    text_format(out, "%5u | ", span.line);
    for (const char *c = start; c < end; c++)
        text_append(out, (unsigned char)*c < ' ' && *c != '\t' ? "?" : c, 1);
    text_put(out, "\n      | ");
    for (const char *c = start; c < caret; c++)
        text_append(out, *c == '\t' ? "\t" : " ", starts_character(*c));
    text_put(out, "^");
    for (const char *c = caret + 1; c < end && c < caret + span.length; c++)
        text_append(out, "~", starts_character(*c));
    text_put(out, "\n");
}

void diagnostics_render(const Diagnostics *diagnostics, Text *out)
{
    static const char *const labels[] = {"note", "warning", "error", "internal error"};
    FOR_EACH (each, &diagnostics->list) {
        if (each->span.source)
            text_format(out, "%s:%u:%d: ", each->span.source->path, each->span.line, span_column(each->span));
        text_format(out, "%s: %s\n", labels[each->severity], each->message);
        if (each->span.source)
            render_source_line(out, each->span);
    }
}
