/* Cuts a description's comment lines into words, numbers and strings. The text is terminated, and never trusted. */
#include "runtime/description/tokens.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { QUOTED_BYTES = 40 };

bool tokens_fail(Tokens *tokens, const char *format, ...)
{
    if (tokens->failed)
        return false;
    tokens->failed = true;
    error_set(tokens->error, "the description is damaged at line %d: ", tokens->line);
    va_list arguments;
    va_start(arguments, format);
    error_vappend(tokens->error, format, arguments);
    va_end(arguments);
    return false;
}

static bool is_printable(char c)
{
    return c >= ' ' && c <= '~';
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

bool tokens_expected(Tokens *tokens, const char *what)
{
    Word word = tokens_peek(tokens);
    if (word.length)
        return tokens_fail(tokens, "expected %s, but found '%.*s'", what,
                           word.length < QUOTED_BYTES ? word.length : QUOTED_BYTES, word.start);
    if (*tokens->at && *tokens->at != '\n')
        return tokens_fail(tokens, "expected %s, but found the byte 0x%02x", what, (unsigned char)*tokens->at);
    return tokens_fail(tokens, "expected %s, but the line ends", what);
}

bool tokens_seek_line(Tokens *tokens, const char *opening)
{
    for (const char *at = tokens->at; at; at = strchr(at, '\n')) {
        at += *at == '\n';
        tokens->line++;
        if (strncmp(at, opening, strlen(opening)) == 0) {
            tokens->at = at + strlen(opening);
            return true;
        }
    }
    return false;
}

bool tokens_next_line(Tokens *tokens)
{
    if (tokens_peek(tokens).length || (*tokens->at && *tokens->at != '\n'))
        return tokens_expected(tokens, "the end of the line");
    while (!tokens->failed) {
        tokens->line++;
        if (strncmp(tokens->at, "\n//", 3) != 0)
            return tokens_fail(tokens, "it stops before its 'end'");
        tokens->at += 3;
        if (tokens_peek(tokens).length || *tokens->at != '\n')
            return true;
    }
    return false;
}

Word tokens_peek(Tokens *tokens)
{
    if (tokens->failed)
        return (Word){"", 0};
    tokens->at += strspn(tokens->at, " \t\r,");
    Word word = {tokens->at, 0};
    if (*word.start == '[' || *word.start == ']')
        return (Word){word.start, 1};
    while (is_printable(word.start[word.length]) && !strchr(" ,[]", word.start[word.length]))
        word.length++;
    return word;
}

void tokens_skip(Tokens *tokens, Word word)
{
    tokens->at += word.length;
}

bool word_is(Word word, const char *text)
{
    return strncmp(text, word.start, (size_t)word.length) == 0 && text[word.length] == '\0';
}

bool tokens_accept(Tokens *tokens, const char *word)
{
    Word next = tokens_peek(tokens);
    if (!word_is(next, word))
        return false;
    tokens_skip(tokens, next);
    return true;
}

void tokens_expect(Tokens *tokens, const char *word)
{
    if (!tokens_accept(tokens, word))
        tokens_expected(tokens, word);
}

int64_t tokens_integer(Tokens *tokens, const char *what, int64_t least, int64_t most)
{
    Word word = tokens_peek(tokens);
    char *end = NULL;
    errno = 0;
    int64_t number = word.length ? strtoll(word.start, &end, 10) : 0;
    if (end != word.start + word.length || errno) {
        tokens_expected(tokens, what);
        return least;
    }
    if (number < least || number > most) {
        tokens_fail(tokens, "%" PRId64 " is out of range for %s", number, what);
        return least;
    }
    tokens_skip(tokens, word);
    return number;
}

uint64_t tokens_hexadecimal(Tokens *tokens)
{
    Word word = tokens_peek(tokens);
    char *end = NULL;
    errno = 0;
    uint64_t bits = strncmp(word.start, "0x", 2) == 0 ? strtoull(word.start, &end, 16) : 0;
    if (end != word.start + word.length || errno)
        return tokens_expected(tokens, "a hexadecimal number");
    tokens_skip(tokens, word);
    return bits;
}

const char *tokens_name(Tokens *tokens)
{
    Word word = tokens_peek(tokens);
    int length = 0;
    while (is_letter(word.start[length]) || (length && is_digit(word.start[length])))
        length++;
    if (length == 0 || length != word.length) {
        tokens_expected(tokens, "a name");
        return "";
    }
    char *name = memcpy(tokens->strings, word.start, (size_t)length);
    name[length] = '\0';
    tokens->strings += length + 1;
    tokens_skip(tokens, word);
    return name;
}

/* The escapes are \", \\ and three octal digits. */
const char *tokens_string(Tokens *tokens)
{
    if (*tokens_peek(tokens).start != '"') {
        tokens_expected(tokens, "a string");
        return "";
    }
    const char *string = tokens->strings;
    const char *at = tokens->at + 1;
    for (; *at != '"'; at++) {
        char c = *at;
        if (c == '\\' && strspn(at + 1, "01234567") >= 3) {
            c = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 3;
        } else if (c == '\\' && (at[1] == '"' || at[1] == '\\')) {
            c = *++at;
        } else if (c == '\\' || !is_printable(c)) {
            tokens_fail(tokens, "a string is not closed, or has an unknown escape");
            return "";
        }
        *tokens->strings++ = c;
    }
    *tokens->strings++ = '\0';
    tokens->at = at + 1;
    return string;
}
