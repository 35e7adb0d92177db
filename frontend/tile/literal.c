/* The values of numbers and strings. The lexer's rules have checked their form. */
#include "frontend/tile/lexer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

Token token_invalid(Token token, const char *why)
{
    return (Token){.kind = TOKEN_INVALID, .span = token.span, .text = why};
}

static const char *spelling(Token token)
{
    return token.span.source->text + token.span.offset;
}

/* The value of a digit in bases up to 16, and 16 for any other character. */
static unsigned digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (unsigned)((c | 0x20) - 'a' + 10) : 16;
}

Token token_integer(Token token, int base)
{
    const char *text = spelling(token);
    uint64_t value = 0;
    for (uint32_t i = base == 16 ? 2 : 0; i < token.span.length; i++) {
        if (text[i] != '_' && (__builtin_mul_overflow(value, base, &value) ||
                               __builtin_add_overflow(value, digit_value(text[i]), &value)))
            return token_invalid(token, "this integer does not fit in 64 bits");
    }
    token.integer = value;
    return token;
}

/* strtod takes its decimal point from the host program's locale, so it is given 1.25e3 as 125e1. */
Token token_float(Arena *arena, Token token)
{
    const char *at = spelling(token);
    const char *end = at + token.span.length;
    Text plain = {.arena = arena};
    long long fraction_digits = 0;
    for (bool fraction = false; at < end && (*at | 0x20) != 'e'; at++) {
        fraction |= *at == '.';
        if (digit_value(*at) < 10) {
            text_append(&plain, at, 1);
            fraction_digits += fraction;
        }
    }

    long long exponent = 0;
    bool negative = false;
    for (; at < end; at++) {
        negative |= *at == '-';
        if (digit_value(*at) < 10 && exponent < INT32_MAX)
            exponent = 10 * exponent + digit_value(*at);
    }
    text_format(&plain, "e%lld", (negative ? -exponent : exponent) - fraction_digits);
    token.real = strtod(text_string(&plain), NULL);
    return isinf(token.real) ? token_invalid(token, "this number is too large for f64; infinity is written inf")
                             : token;
}

/* Reads up to `limit` digits into `code`, and says how many there were. */
static int read_digits(const char **at, unsigned base, int limit, uint32_t *code)
{
    int count = 0;
    for (*code = 0; count < limit && digit_value(**at) < base; count++)
        *code = *code * base + digit_value(*(*at)++);
    return count;
}

/* Appends the meaning of the escape whose backslash comes just before `*at`, and moves past it. */
static bool read_escape(Text *out, const char **at)
{
    static const char letters[] = "abfnrtv\\\"'?";
    static const char meanings[] = "\a\b\f\n\r\t\v\\\"'?";
    char letter = **at;
    uint32_t code;
    if (letter == 'u' || letter == 'U') {
        int digits = letter == 'u' ? 4 : 8;
        ++*at;
        if (read_digits(at, 16, digits, &code) < digits || !code || code > 0x10ffff || code >> 11 == 0xd800 >> 11)
            return false;
        utf8proc_uint8_t bytes[4];
        text_append(out, (const char *)bytes, (size_t)utf8proc_encode_char((utf8proc_int32_t)code, bytes));
        return true;
    }
    if (strchr(letters, letter)) {
        code = (uint32_t)meanings[strchr(letters, *(*at)++) - letters];
    } else {
        *at += letter == 'x';
        read_digits(at, letter == 'x' ? 16 : 8, letter == 'x' ? 8 : 3, &code);
    }
    text_append(out, &(char){(char)code}, 1);
    return code > 0 && code <= 0xff;
}

Token token_string(Arena *arena, Token token)
{
    Text value = {.arena = arena};
    const char *end = spelling(token) + token.span.length - 1;
    for (const char *at = spelling(token) + 1; at < end;) {
        const char *start = at++;
        if (*start != '\\') {
            text_append(&value, start, 1);
        } else if (!read_escape(&value, &at)) {
            token.span.offset += (uint32_t)(start - spelling(token));
            token.span.length = 2;
            return token_invalid(token, "this escape is unknown, or gives no character that a string can hold; "
                                        "a backslash itself is written \\\\");
        }
    }
    token.text = text_string(&value);
    return token;
}
