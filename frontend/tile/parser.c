/* The parser's token stream, its messages, and error recovery. */
#include "frontend/tile/parser.h"

#include "frontend/tile/limits.h"
#include "frontend/tile/suggestions.h"

#include <string.h>

Parser parser_create(Arena *arena, Diagnostics *diagnostics, const Source *source)
{
    Parser p = {.arena = arena, .diagnostics = diagnostics, .lexer = {arena, source, .line = 1}};
    p.token = lexer_next(&p.lexer);
    p.next = lexer_next(&p.lexer);
    return p;
}

Token parser_advance(Parser *p)
{
    Token taken = p->token;
    p->previous = taken.span;
    p->token = p->next;
    p->next = lexer_next(&p->lexer);
    return taken;
}

bool parser_accept(Parser *p, TokenKind kind)
{
    if (!parser_at(p, kind))
        return false;
    parser_advance(p);
    return true;
}

void parser_error(Parser *p, Span span, const char *format, ...)
{
    if (p->recovering)
        return;
    va_list arguments;
    va_start(arguments, format);
    report_error(p->diagnostics, span, "%s", arena_vformat(p->arena, format, arguments));
    va_end(arguments);
    p->recovering = true;
}

static void expected_at(Parser *p, Span span, const char *what)
{
    if (p->recovering)
        return;
    if (p->token.kind == TOKEN_INVALID)
        parser_error(p, p->token.span, "%s", p->token.text);
    else if (p->token.kind == TOKEN_END)
        parser_error(p, span, "expected %s, but the text ends here", what);
    else
        parser_error(p, span, "expected %s, but found %s'%s'%s", what,
                     token_is_reserved(p->token.kind) ? "the reserved word " : "",
                     span_excerpt(p->arena, p->token.span), advice_on_syntax(p->previous, p->token.span));
}

/* Where a missing token belongs: if the line has ended, at its end and not on whatever comes next. */
static Span gap(const Parser *p)
{
    if (!p->previous.source || p->previous.line == p->token.span.line)
        return p->token.span;
    return (Span){p->previous.source, p->previous.offset + p->previous.length, 0, p->previous.line};
}

void parser_expected(Parser *p, const char *what)
{
    expected_at(p, p->token.kind == TOKEN_END ? gap(p) : p->token.span, what);
}

bool parser_expect(Parser *p, TokenKind kind, const char *where)
{
    if (parser_accept(p, kind))
        return true;
    if (!p->recovering)
        expected_at(p, gap(p), arena_format(p->arena, "'%s' %s", token_info[kind].spelling, where));
    return false;
}

Name parser_expect_name(Parser *p, const char *what)
{
    Token token = p->token;
    if (parser_accept(p, TOKEN_NAME))
        return (Name){token.text, token.span};
    parser_expected(p, what);
    return (Name){"", token.span};
}

static TokenKind closer(Token open)
{
    return open.kind == TOKEN_LESS ? TOKEN_GREATER : open.kind + 1;
}

static void close_bracket(Parser *p, Token open, const char *alternative)
{
    if (p->recovering || parser_accept(p, closer(open)))
        return;
    expected_at(p, gap(p), arena_format(p->arena, "%s'%s'", alternative, token_info[closer(open)].spelling));
    if (p->token.kind != TOKEN_INVALID)
        report_note(p->diagnostics, open.span, "this '%s' is still open", token_info[open.kind].spelling);
}

void parser_close(Parser *p, Token open)
{
    close_bracket(p, open, "");
}

bool parser_next_item(Parser *p, Token open, int count)
{
    if (count > 0 && !parser_accept(p, TOKEN_COMMA)) {
        close_bracket(p, open, "',' or ");
        return false;
    }
    return !parser_accept(p, closer(open)) && !p->recovering;
}

void parser_descend(Parser *p)
{
    if (++p->depth > MAX_NESTING)
        parser_error(p, p->token.span, "this is nested more than %d levels deep, which is the limit", MAX_NESTING);
}

bool parser_at_word(const Parser *p, const char *word)
{
    return parser_at(p, TOKEN_NAME) && p->next.kind == TOKEN_NAME && strcmp(p->token.text, word) == 0;
}

static bool cannot_resume(const Parser *p)
{
    return p->token.kind == TOKEN_END || p->diagnostics->errors >= MAX_ERRORS;
}

/* A reserved word in the middle of a broken line is more likely a misused name than a fresh start. */
static bool at_line_start(const Parser *p)
{
    return p->token.span.line != p->previous.line;
}

static bool at_declaration(const Parser *p)
{
    return token_begins_declaration(p->token.kind) && at_line_start(p);
}

void parser_skip_statement(Parser *p)
{
    for (int braces = 0; !cannot_resume(p) && !at_declaration(p);) {
        TokenKind kind = p->token.kind;
        bool before = kind == TOKEN_CLOSE_BRACE || (token_begins_statement(kind) && at_line_start(p));
        if (braces > 0 || !before) {
            parser_advance(p);
            braces += (kind == TOKEN_OPEN_BRACE) - (kind == TOKEN_CLOSE_BRACE);
            bool after = kind == TOKEN_SEMICOLON || (kind == TOKEN_CLOSE_BRACE && p->token.kind != TOKEN_ELSE);
            if (braces > 0 || !after)
                continue;
        }
        p->recovering = false;
        return;
    }
}

void parser_skip_declaration(Parser *p)
{
    if (cannot_resume(p))
        return;
    while (!cannot_resume(p) && !at_declaration(p))
        parser_advance(p);
    p->recovering = false;
}
