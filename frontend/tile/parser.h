/* What the parser's files share: the token stream, and error recovery.
 *
 * Recovery is by panic mode. While `recovering`, the parser takes no tokens and reports nothing, so every rule returns
 * at once, up to the nearest statement or declaration. That one skips ahead to where the next can begin. */
#ifndef TILEC_FRONTEND_TILE_PARSER_H
#define TILEC_FRONTEND_TILE_PARSER_H

#include "frontend/tile/syntax.h"

typedef struct Parser {
    Arena *arena;
    Diagnostics *diagnostics;
    Lexer lexer;
    Token token, next;
    Span previous; /* of the last token taken */
    int depth;     /* of the rules that can nest */
    int loops;     /* around this statement */
    bool grids;    /* may stand here: in a kernel, and in no grid or role */
    bool has_grid; /* the kernel so far */
    bool recovering;
} Parser;

Parser parser_create(Arena *arena, Diagnostics *diagnostics, const Source *source);

/* Takes the current token, even while recovering. */
Token parser_advance(Parser *p);

static inline bool parser_at(const Parser *p, TokenKind kind)
{
    return !p->recovering && p->token.kind == kind;
}

/* Whether the current token is a word that counts only in its place, which is before a name. */
bool parser_at_word(const Parser *p, const char *word);

/* Takes the current token if it is of this kind. */
bool parser_accept(Parser *p, TokenKind kind);

/* The same, or an error: "expected '=' after the name". */
bool parser_expect(Parser *p, TokenKind kind, const char *where);
Name parser_expect_name(Parser *p, const char *what);

/* Takes the bracket that closes `open`, or reports its absence and points back. */
void parser_close(Parser *p, Token open);

/* Says whether an item follows in the comma-separated list that `open` began, of which `count` have been read. When
 * none does, the list has been closed. */
bool parser_next_item(Parser *p, Token open, int count);

void parser_error(Parser *p, Span span, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* "expected <what>, but found <the current token>" */
void parser_expected(Parser *p, const char *what);

/* Counts one more level of nesting, which the caller undoes with `p->depth--`. */
void parser_descend(Parser *p);

/* These skip the rest of something broken, with its blocks. Recovery goes on if nothing can follow it. */
void parser_skip_statement(Parser *p);
void parser_skip_declaration(Parser *p);

/* Statements, in parse_statement.c. `where` ends the message about a missing brace. */
Body parse_block(Parser *p, const char *where);
Settings parse_with(Parser *p);

/* Expressions, in parse_expression.c. They are never null. */
Expr *parse_expression(Parser *p);
Expr *parse_operators(Parser *p, Precedence loosest);
Expr *parse_list(Parser *p);
Expr *parse_name(Parser *p, const char *what);
Expr *parse_pattern(Parser *p);

#endif
