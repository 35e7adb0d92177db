/* From a file's bytes to tokens. */
#ifndef TILEC_FRONTEND_TILE_LEXER_H
#define TILEC_FRONTEND_TILE_LEXER_H

#include "ir/core/ir.h"

typedef enum {
#define TOKEN(id, ...) TOKEN_##id,
#include "frontend/tile/token_kinds.def"
} TokenKind;

/* How tightly a binary operator binds, loosest first. */
typedef enum {
    BINDS_NONE,
    BINDS_OR,
    BINDS_AND,
    BINDS_COMPARE,
    BINDS_BIT_OR,
    BINDS_BIT_XOR,
    BINDS_BIT_AND,
    BINDS_SHIFT,
    BINDS_ADD,
    BINDS_MULTIPLY,
} Precedence;

typedef struct TokenInfo {
    const char *spelling, *quoted;
    Precedence precedence;
    OpKind operation;
} TokenInfo;

extern const TokenInfo token_info[];

static inline bool token_is_reserved(TokenKind kind)
{
    return kind >= TOKEN_IMPORT && kind <= TOKEN_NONE;
}

static inline bool token_begins_declaration(TokenKind kind)
{
    return kind >= TOKEN_IMPORT && kind <= TOKEN_KERNEL;
}

static inline bool token_begins_statement(TokenKind kind)
{
    return kind >= TOKEN_GRID && kind <= TOKEN_RETURN;
}

typedef struct Token {
    TokenKind kind;
    Span span;
    union {
        const char *text; /* a name, a string's value, or what is wrong with an invalid token */
        uint64_t integer;
        double real;
        TokenKind update; /* the + of += */
    };
} Token;

/* Copies a file's bytes without their byte-order mark. Null, after an error, unless they are UTF-8 text. */
const Source *source_create(Arena *arena, Diagnostics *diagnostics, const char *path, const char *bytes, size_t length);

/* Starts as `{arena, source, .line = 1}`. */
typedef struct Lexer {
    Arena *arena;
    const Source *source;
    uint32_t offset, line;
} Lexer;

/* The next token; TOKEN_END for ever after the last. */
Token lexer_next(Lexer *lexer);

/* For the lexer's rules. Each takes a token that is only a span so far, and completes it or makes it invalid. */
Token token_invalid(Token token, const char *why);
Token token_integer(Token token, int base);
Token token_float(Arena *arena, Token token);
Token token_string(Arena *arena, Token token);
Token token_stray(Arena *arena, Token token);

/* The number of line ends (LF, CRLF or CR) in a terminated text's first `length` bytes. */
uint32_t count_line_ends(const char *text, size_t length);

#endif
