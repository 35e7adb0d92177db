/* PTX's tokens, literals and scoped names. An opcode with all its modifiers is one word. */
#include "ptx_parser.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fail(Parser *p, const char *format, ...)
{
    if (p->failed)
        return;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    refuse(ERROR_INVALID_PTX, "PTX line %d: %s", p->token.line, message);
    p->failed = true;
    p->token = (Token){.kind = TOKEN_END, .text = ""};
}

void unexpected(Parser *p, const char *wanted)
{
    if (p->token.kind == TOKEN_END)
        fail(p, "expected %s, but the text ends", wanted);
    else
        fail(p, "expected %s, but found '%.*s'", wanted, p->token.length, p->token.text);
}

static const char *skip_blanks(const char *text, int *line)
{
    for (;;) {
        const char *end = text + 1;
        if (text[0] == '/' && text[1] == '/') {
            end = text + strcspn(text, "\n");
        } else if (text[0] == '/' && text[1] == '*') {
            end = strstr(text + 2, "*/");
            end = end ? end + 2 : text + strlen(text);
        } else if (!isspace((unsigned char)*text)) {
            return text;
        }
        for (; text < end; text++)
            *line += *text == '\n';
    }
}

static bool in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%';
}

static const char *end_of_word(const char *text, bool dotted)
{
    for (;;) {
        if (text[0] == ':' && text[1] == ':')
            text += 2;
        else if (in_name(*text) || (dotted && *text == '.'))
            text++;
        else
            return text;
    }
}

static const char *end_of_string(const char *text)
{
    for (text++; *text && *text != '"' && *text != '\n'; text++)
        text += text[0] == '\\' && text[1];
    return text + (*text == '"');
}

Token advance(Parser *p)
{
    Token taken = p->token;
    if (p->failed)
        return taken;
    Token *next = &p->token;
    const char *text = skip_blanks(taken.text + taken.length, &next->line), *end = text + (*text != 0);
    next->kind = *text ? TOKEN_SIGN : TOKEN_END;
    if (*text == '"') {
        next->kind = TOKEN_STRING;
        end = end_of_string(text);
    } else if (*text == '.') {
        next->kind = TOKEN_DIRECTIVE;
        end = end_of_word(text + 1, false);
    } else if (in_name(*text)) {
        next->kind = isdigit((unsigned char)*text) ? TOKEN_NUMBER : TOKEN_WORD;
        end = end_of_word(text, true);
    }
    next->text = text;
    next->length = (int)(end - text);
    return taken;
}

bool token_is(Token token, const char *text)
{
    return *token.text == *text && strncmp(token.text, text, token.length) == 0 && !text[token.length];
}

bool accept(Parser *p, const char *text)
{
    bool found = token_is(p->token, text);
    if (found)
        advance(p);
    return found;
}

void expect(Parser *p, const char *text)
{
    if (accept(p, text))
        return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", text);
    unexpected(p, quoted);
}

Token expect_kind(Parser *p, TokenKind kind, const char *wanted)
{
    if (p->token.kind != kind)
        unexpected(p, wanted);
    return advance(p);
}

bool before(Parser *p, const char *closer)
{
    if (p->token.kind == TOKEN_END)
        expect(p, closer);
    return !p->failed && !accept(p, closer);
}

void skip_line(Parser *p, int line)
{
    while (p->token.kind != TOKEN_END && p->token.line == line)
        advance(p);
}

Literal parse_literal(Parser *p)
{
    bool negative = accept(p, "-");
    if (p->token.kind != TOKEN_NUMBER) {
        unexpected(p, "a number");
        return (Literal){0, S64};
    }
    const char *text = p->token.text;
    int prefix = text[0] == '0' ? tolower((unsigned char)text[1]) : 0;
    char *end;
    Literal literal;
    if (prefix == 'f' || prefix == 'd')
        literal = (Literal){strtoull(text + 2, &end, 16), prefix == 'f' ? F32 : F64};
    else if (memchr(text, '.', p->token.length))
        literal = (Literal){float_encode(F64, strtod(text, &end), ROUND_EVEN), F64};
    else
        literal = (Literal){prefix == 'b' ? strtoull(text + 2, &end, 2) : strtoull(text, &end, 0), S64};
    end += *end == 'U';
    if (end < text + p->token.length)
        unexpected(p, "a number");
    else
        p->token.length = (int)(end - text);
    advance(p);
    if (negative)
        literal.bits =
            literal.type == S64 ? -literal.bits : literal.bits ^ UINT64_C(1) << (type_info[literal.type].bits - 1);
    return literal;
}

uint64_t literal_as(Literal literal, Type type)
{
    if (literal.type == S64 || literal.type == type || (type != F32 && type != F64))
        return literal.bits;
    return float_encode(type, float_decode(literal.type, literal.bits), ROUND_EVEN);
}

int parse_count(Parser *p)
{
    Literal literal = parse_literal(p);
    if (literal.type == S64 && literal.bits <= 1 << 30)
        return (int)literal.bits;
    fail(p, "expected a whole number from 0 to 2^30");
    return 0;
}

Symbol *declare(Parser *p, Token name, SymbolKind kind)
{
    Symbol *symbol = pool_alloc(&p->scratch, sizeof *symbol);
    void **binding = table_slot(&p->scratch, &p->names, name.text, name.length);
    *symbol = (Symbol){.kind = kind, .depth = p->depth, .binding = binding, .hidden = *binding};
    if (kind == SYMBOL_LABEL && symbol->hidden && symbol->hidden->depth == p->depth)
        fail(p, "'%.*s' is defined twice", name.length, name.text);
    *binding = symbol;
    PUSH(&p->scratch, p->visible, symbol);
    return symbol;
}

Symbol *lookup(const Parser *p, Token name)
{
    return table_get(&p->names, name.text, name.length);
}

void open_scope(Parser *p)
{
    if (++p->depth > 256)
        fail(p, "blocks nest too deeply");
}

void close_scope(Parser *p)
{
    while (p->visible.count && p->visible.items[p->visible.count - 1]->depth == p->depth) {
        Symbol *symbol = p->visible.items[--p->visible.count];
        *symbol->binding = symbol->hidden;
    }
    p->depth--;
}
