/* What the three parts of the PTX reader share: tokens and names, declarations, and function bodies. */
#ifndef SIM_PARSER_H
#define SIM_PARSER_H

#include "ptx_program.h"

typedef enum { TOKEN_END, TOKEN_WORD, TOKEN_DIRECTIVE, TOKEN_NUMBER, TOKEN_STRING, TOKEN_SIGN } TokenKind;

/* Also a place to resume from: the next token starts at its end. */
typedef struct Token {
    TokenKind kind;
    const char *text;
    int length, line;
} Token;

typedef enum { SYMBOL_REGISTER, SYMBOL_REGISTERS, SYMBOL_VARIABLE, SYMBOL_FUNCTION, SYMBOL_LABEL } SymbolKind;

typedef struct Symbol {
    SymbolKind kind;
    int depth;
    Slot *slots; /* of registers, -1 until first used */
    int count;
    Type type;
    Variable variable;
    Function *function;
    Operand *label; /* a label, or a list of .branchtargets */
    void **binding;
    struct Symbol *hidden;
} Symbol;

typedef struct LabelUse {
    Token name;
    Operand *operand;
    int index; /* in a list of targets, or -1 for the whole operand */
} LabelUse;

typedef struct Parser {
    Device *device;
    Module *module;
    Pool scratch;
    Token token;
    bool failed;
    Table names, opcodes, constants;
    LIST(Symbol *) visible;
    int depth;
    LIST(LabelUse) label_uses;
    Place place;
    Function *function; /* whose body is being read */
    int slot_count;     /* these three are what has been given out so far */
    uint32_t local_bytes, shared_bytes;
} Parser;

typedef struct Literal {
    uint64_t bits;
    Type type; /* S64, F32 or F64 */
} Literal;

/* After the first failure every token is TOKEN_END, so that callers need not check. */
PRINTF_LIKE(2) void fail(Parser *p, const char *format, ...);
void unexpected(Parser *p, const char *wanted);
Token advance(Parser *p);
bool token_is(Token token, const char *text);
bool accept(Parser *p, const char *text);
void expect(Parser *p, const char *text);
Token expect_kind(Parser *p, TokenKind kind, const char *wanted);
/* False once `closer` has been taken. */
bool before(Parser *p, const char *closer);
void skip_line(Parser *p, int line);
Literal parse_literal(Parser *p);
uint64_t literal_as(Literal literal, Type type);
/* A number from 0 to 2^30. */
int parse_count(Parser *p);

Symbol *declare(Parser *p, Token name, SymbolKind kind);
Symbol *lookup(const Parser *p, Token name);
void open_scope(Parser *p);
void close_scope(Parser *p);

/* Reads a declaration of variables or registers if one is next. */
bool parse_declaration(Parser *p);
void parse_body(Parser *p);

#endif
