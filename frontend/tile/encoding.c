/* Source text as people save it. What is not UTF-8, and characters that only look like the language's, get a message
 * that names the cause. */
#include "frontend/tile/lexer.h"

#include <string.h>
#include <utf8proc.h>

uint32_t count_line_ends(const char *text, size_t length)
{
    uint32_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n');
    return count;
}

/* Decodes the character at the start of a terminated text. Returns its length, which is negative if it is not UTF-8. */
static int decode(const char *text, int32_t *code)
{
    return (int)utf8proc_iterate((const utf8proc_uint8_t *)text, -1, code);
}

/* Ends the source at `offset`, so that a message can quote the sound text before it. */
static Span cut_at(Source *source, char *text, size_t offset)
{
    text[offset] = '\0';
    source->length = offset;
    return (Span){source, (uint32_t)offset, 0, 1 + count_line_ends(text, offset)};
}

const Source *source_create(Arena *arena, Diagnostics *diagnostics, const char *path, const char *bytes, size_t length)
{
    size_t mark = length >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    char *text = arena_string(arena, bytes + mark, length - mark);
    Source *source = NEW(arena, Source);
    *source = (Source){arena_string(arena, path, strlen(path)), text, length - mark};

    for (size_t at = 0; at < source->length;) {
        int32_t code;
        int size = decode(text + at, &code);
        if (size < 0 || !code) {
            const char *fault =
                text[at] ? arena_format(arena, "the byte 0x%02X here is not valid UTF-8", (unsigned char)text[at])
                         : "a NUL byte stands here";
            report_error(diagnostics, cut_at(source, text, at),
                         "%s; save the file as UTF-8, not as UTF-16, UTF-32 or a legacy encoding", fault);
            return NULL;
        }
        at += (size_t)size;
    }
    return source;
}

static const struct {
    int32_t first, last;
    const char *what, *remedy;
} look_alikes[] = {
    {'#', '#', "'#'", "comments begin with //"},
    {'\'', '\'', "a single quote", "strings take double quotes"},
    {'?', '?', "'?'", "choose between values with where(c, a, b)"},
    {0x00a0, 0x00a0, "a non-breaking space", "replace it with a plain space"},
    {0x202f, 0x202f, "a non-breaking space", "replace it with a plain space"},
    {0x2000, 0x200a, "a typographic space", "replace it with a plain space"},
    {0x3000, 0x3000, "a full-width space", "replace it with a plain space"},
    {0x200b, 0x200f, "an invisible character", "delete it"},
    {0xfeff, 0xfeff, "a byte-order mark", "only a file's first character may be one"},
    {0x2018, 0x201f, "a curly quote", "write a straight \""},
    {0x2010, 0x2015, "a typographic dash", "write a plain -"},
    {0x2212, 0x2212, "a typographic minus", "write a plain -"},
    {0x00d7, 0x00d7, "a multiplication sign", "write *"},
    {0x2026, 0x2026, "an ellipsis", "a range is written lo..hi"},
    {0x0080, 0x10ffff, "a non-ASCII character", "those belong in comments and strings only"},
    {0x0001, 0x001f, "a control character", "delete it"},
    {0x007f, 0x007f, "a control character", "delete it"},
};

Token token_stray(Arena *arena, Token token)
{
    int32_t code;
    decode(token.span.source->text + token.span.offset, &code);
    for (int i = 0; i < LENGTH(look_alikes); i++) {
        if (code < look_alikes[i].first || code > look_alikes[i].last)
            continue;
        const char *number = code > ' ' && code < 0x7f ? "" : arena_format(arena, " (U+%04X)", (unsigned)code);
        return token_invalid(token, arena_format(arena, "%s%s cannot stand here; %s", look_alikes[i].what, number,
                                                 look_alikes[i].remedy));
    }
    return token_invalid(token, arena_format(arena, "'%c' means nothing in the tile language", (char)code));
}
