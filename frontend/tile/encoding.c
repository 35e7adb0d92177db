/* Source text as people save it. What is not UTF-8, and characters that only look like the language's, get a message
 * that names the cause. */
#include "frontend/tile/lexer.h"

#include <string.h>

uint32_t count_line_ends(const char *text, size_t length)
{
    uint32_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n');
    return count;
}

/* Decodes the character at the start of a terminated text. Returns its length, or 0 if it is not UTF-8. */
static int decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)text[0];
    *code = lead;
    if (lead < 0x80)
        return 1;
    if (lead < 0xc0 || lead >= 0xf8)
        return 0;

    int length = 2 + (lead >= 0xe0) + (lead >= 0xf0);
    *code &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool starts_with(const char *bytes, size_t length, const char *prefix, size_t prefix_length)
{
    return length >= prefix_length && memcmp(bytes, prefix, prefix_length) == 0;
}

/* Recognises a wide encoding by its byte-order mark, or by the zeros around its first two characters. */
static const char *wide_encoding(const char *bytes, size_t length)
{
    if (starts_with(bytes, length, "\xff\xfe\0\0", 4) || starts_with(bytes, length, "\0\0\xfe\xff", 4))
        return "UTF-32";
    if (starts_with(bytes, length, "\xff\xfe", 2) || starts_with(bytes, length, "\xfe\xff", 2))
        return "UTF-16";
    bool alternates = length >= 4 && !bytes[0] != !bytes[1] && !bytes[0] == !bytes[2] && !bytes[1] == !bytes[3];
    return alternates ? "UTF-16" : NULL;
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
    size_t mark = starts_with(bytes, length, "\xef\xbb\xbf", 3) ? 3 : 0;
    char *text = arena_string(arena, bytes + mark, length - mark);
    Source *source = NEW(arena, Source);
    *source = (Source){arena_string(arena, path, strlen(path)), text, length - mark};

    const char *wide = wide_encoding(bytes, length);
    if (wide) {
        report_error(diagnostics, cut_at(source, text, 0), "this file is saved as %s; save it as UTF-8", wide);
        return NULL;
    }
    for (size_t at = 0; at < source->length;) {
        uint32_t code;
        int size = decode(text + at, &code);
        if (!code) {
            report_error(diagnostics, cut_at(source, text, at), "a NUL byte stands here; is this a text file?");
            return NULL;
        }
        if (!size) {
            unsigned byte = (unsigned char)text[at];
            report_error(diagnostics, cut_at(source, text, at),
                         "the byte 0x%02X here is not valid UTF-8; save the file as UTF-8", byte);
            return NULL;
        }
        at += (size_t)size;
    }
    return source;
}

static const struct {
    uint32_t first, last;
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
    uint32_t code;
    decode(token.span.source->text + token.span.offset, &code);
    for (int i = 0; i < LENGTH(look_alikes); i++) {
        if (code < look_alikes[i].first || code > look_alikes[i].last)
            continue;
        const char *number = code > ' ' && code < 0x7f ? "" : arena_format(arena, " (U+%04X)", code);
        return token_invalid(token, arena_format(arena, "%s%s cannot stand here; %s", look_alikes[i].what, number,
                                                 look_alikes[i].remedy));
    }
    return token_invalid(token, arena_format(arena, "'%c' means nothing in the tile language", (char)code));
}
