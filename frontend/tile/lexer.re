/* The lexer's rules, for re2c. The source is valid UTF-8 and its only zero byte ends it, so no rule checks bounds.
 * literal.c works out the values of tokens. */
#include "frontend/tile/lexer.h"
#include "frontend/tile/limits.h"

#include <string.h>

const TokenInfo token_info[] = {
#define TOKEN(id, spelling, precedence, operation) {spelling, "'" spelling "'", BINDS_##precedence, OP_##operation},
#include "frontend/tile/token_kinds.def"
};

/* Moves past the text up to `end`, and makes a token of it. */
static Token take(Lexer *lexer, const unsigned char *end, TokenKind kind)
{
    const char *start = lexer->source->text + lexer->offset;
    Span span = {lexer->source, lexer->offset, (uint32_t)((const char *)end - start), lexer->line};
    lexer->offset += span.length;
    lexer->line += count_line_ends(start, span.length);
    return (Token){.kind = kind, .span = span};
}

static Token word(Arena *arena, Token token)
{
    if (token.span.length > MAX_NAME_BYTES)
        return token_invalid(token, arena_format(arena, "this name has %u characters, and the limit is %d",
                                                 token.span.length, MAX_NAME_BYTES));
    token.text = arena_string(arena, token.span.source->text + token.span.offset, token.span.length);
    for (TokenKind kind = TOKEN_IMPORT; token_is_reserved(kind); kind++) {
        if (strcmp(token.text, token_info[kind].spelling) == 0)
            token.kind = kind;
    }
    return token;
}

static Token update(Token token, TokenKind operator)
{
    token.update = operator;
    return token;
}

static Token unclosed_comment(Token token)
{
    token.span.length = 2;
    return token_invalid(token, "this comment is never closed with '*/'");
}

static const char not_a_number[] = "this is not a number: numbers are decimal or 0x, and take no suffix";
static const char bare_point[] = "a float needs a digit on both sides of its point, as in 0.5 or 1.0";

#define TAKE(kind) take(lexer, cursor, TOKEN_##kind)
#define UPDATE(kind) update(TAKE(UPDATE), TOKEN_##kind)
#define INVALID(why) token_invalid(TAKE(INVALID), why)

Token lexer_next(Lexer *lexer)
{
    for (;;) {
        const unsigned char *cursor = (const unsigned char *)lexer->source->text + lexer->offset;
        const unsigned char *marker = cursor;
        /*!re2c
        re2c:yyfill:enable = 0;
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = cursor;
        re2c:define:YYMARKER = marker;

        digits   = [0-9] [0-9_]*;
        exponent = [eE] [+-]? digits;
        comment  = "/" "*" ([^*\x00] | "*"+ [^*/\x00])*;
        string   = ["] ([^"\\\r\n\x00] | [\\] [^\r\n\x00])*;

        [\x00]                { return take(lexer, cursor - 1, TOKEN_END); }
        [ \t\v\f\r\n]+        { TAKE(END); continue; }
        "//" [^\r\n\x00]*     { TAKE(END); continue; }
        comment "*"+ "/"      { TAKE(END); continue; }
        comment "*"*          { return unclosed_comment(TAKE(INVALID)); }

        [a-zA-Z_] [a-zA-Z0-9_]*                  { return word(lexer->arena, TAKE(NAME)); }
        digits                                   { return token_integer(TAKE(INTEGER), 10); }
        '0x' "_"* [0-9a-fA-F] [0-9a-fA-F_]*      { return token_integer(TAKE(INTEGER), 16); }
        digits ("." digits exponent? | exponent) { return token_float(lexer->arena, TAKE(FLOAT)); }
        digits ("." digits)? [a-zA-Z0-9_]+       { return INVALID(not_a_number); }
        "." digits | digits "." / [^.]           { return INVALID(bare_point); }
        string ["]                               { return token_string(lexer->arena, TAKE(STRING)); }
        string                                   { return INVALID("this string is not closed on its line"); }

        "("  { return TAKE(OPEN_PAREN); }      ")"  { return TAKE(CLOSE_PAREN); }
        "["  { return TAKE(OPEN_BRACKET); }    "]"  { return TAKE(CLOSE_BRACKET); }
        "{"  { return TAKE(OPEN_BRACE); }      "}"  { return TAKE(CLOSE_BRACE); }
        ","  { return TAKE(COMMA); }           ";"  { return TAKE(SEMICOLON); }
        ":"  { return TAKE(COLON); }           "+:" { return TAKE(PLUS_COLON); }
        "."  { return TAKE(DOT); }             ".." { return TAKE(DOTS); }
        "!"  { return TAKE(BANG); }            "~"  { return TAKE(TILDE); }
        "||" { return TAKE(OR_OR); }           "&&" { return TAKE(AND_AND); }
        "==" { return TAKE(EQUAL); }           "!=" { return TAKE(NOT_EQUAL); }
        "<"  { return TAKE(LESS); }            "<=" { return TAKE(LESS_EQUAL); }
        ">"  { return TAKE(GREATER); }         ">=" { return TAKE(GREATER_EQUAL); }
        "@"  { return TAKE(AT); }              "="  { return TAKE(ASSIGN); }
        "|"  { return TAKE(BAR); }             "|=" { return UPDATE(BAR); }
        "^"  { return TAKE(CARET); }           "^=" { return UPDATE(CARET); }
        "&"  { return TAKE(AMPERSAND); }       "&=" { return UPDATE(AMPERSAND); }
        "<<" { return TAKE(SHIFT_LEFT); }      "<<=" { return UPDATE(SHIFT_LEFT); }
        ">>" { return TAKE(SHIFT_RIGHT); }     ">>=" { return UPDATE(SHIFT_RIGHT); }
        "+"  { return TAKE(PLUS); }            "+=" { return UPDATE(PLUS); }
        "-"  { return TAKE(MINUS); }           "-=" { return UPDATE(MINUS); }
        "*"  { return TAKE(STAR); }            "*=" { return UPDATE(STAR); }
        "/"  { return TAKE(SLASH); }           "/=" { return UPDATE(SLASH); }
        "%"  { return TAKE(PERCENT); }         "%=" { return UPDATE(PERCENT); }

        [^\x00] [\x80-\xbf]* { return token_stray(lexer->arena, TAKE(INVALID)); }
        */
    }
}
