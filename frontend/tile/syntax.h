/* The syntax tree. A re2c lexer and a recursive-descent parser make one for each file, and program.c links those.
 *
 * The tree holds only what was written: names are unresolved and nothing has a type, so `f32(x)` and `sum(x)` are both
 * calls. Every node has its span. Nothing changes a tree once it is made. */
#ifndef TILEC_FRONTEND_TILE_SYNTAX_H
#define TILEC_FRONTEND_TILE_SYNTAX_H

#include "frontend/tile/lexer.h"

#include <string.h>

typedef struct Expr Expr;
typedef struct Stmt Stmt;

typedef struct Name {
    const char *text;
    Span span;
} Name;

typedef enum {
    EXPR_INTEGER,
    EXPR_FLOAT,
    EXPR_STRING,
    EXPR_NAME,
    EXPR_LIST,      /* [items] */
    EXPR_TUPLE,     /* (items) */
    EXPR_UNARY,     /* op base */
    EXPR_CHAIN,     /* base op item op item ..., from the left; flat, so that a long one needs no stack */
    EXPR_CALL,      /* base(items) */
    EXPR_SUBSCRIPT, /* base[items] */
    EXPR_MEMBER,    /* base.text */

    /* These are only ever the items of a subscript. */
    EXPR_WHOLE,    /* : */
    EXPR_NEW_AXIS, /* none */
    EXPR_WINDOW,   /* base +: item */
    EXPR_RANGE,    /* base..item */
} ExprKind;

typedef struct Item {
    const Expr *expr;
    union {
        const char *label; /* of a named argument */
        TokenKind op;      /* that comes before it in a chain */
        bool each;         /* in a parameter's shape, it is written `each NAME` */
    };
} Item;

typedef VEC(Item) Items;

struct Expr {
    ExprKind kind;
    TokenKind op;
    Span span;
    union {
        uint64_t integer;
        double real;
        const char *text;
    };
    const Expr *base;
    Items items;
};

/* `name = value`: a with option, or a fn's parameter, whose value may be null. */
typedef struct Setting {
    Name name;
    const Expr *value;
} Setting;

typedef VEC(Setting) Settings;

typedef struct LoopRange {
    Name variable;
    const Expr *low, *high, *step; /* the step may be null */
} LoopRange;

typedef VEC(const Stmt *) Body;

typedef enum {
    STMT_LET,
    STMT_VAR,
    STMT_ASSIGN,
    STMT_EXPR,
    STMT_IF,
    STMT_FOR,
    STMT_STATIC_FOR,
    STMT_WHILE,
    STMT_GRID,
    STMT_ROLE,
    STMT_BREAK,
    STMT_CONTINUE,
    STMT_RETURN,
} StmtKind;

struct Stmt {
    StmtKind kind;
    TokenKind op;       /* of an assignment: TOKEN_ASSIGN, or the + of += */
    Span span;          /* of one with a block, only its first word */
    const Expr *target; /* what is assigned; for let and var, a name or a tuple of names */
    const Expr *value;  /* or the condition */
    VEC(LoopRange) ranges;
    Settings options;
    Body body;
    Body otherwise; /* `else if` is an else that holds one if */
};

/* A const or a fn. */
typedef struct Global {
    Name name;
    const Expr *value; /* null for a fn */
    Settings parameters;
    Body body;
    const struct File *file;
    int index; /* among the program's globals */
} Global;

typedef struct Knob {
    Name name;
    const Expr *value, *choices; /* the choices may be null */
    bool is_auto;                /* its value is the word `auto` */
} Knob;

typedef struct Parameter {
    Name name;
    TensorAccess access;
    const Expr *elem;
    bool is_list;          /* of tensors. Its length then comes first in the shape */
    Items shape;           /* empty for a scalar */
    const Expr *condition; /* may be null */
} Parameter;

typedef struct KernelSyntax {
    Name name;
    VEC(Knob) knobs;
    VEC(Parameter) parameters;
    Settings options;
    Body body;
    bool has_grid; /* anywhere in its body */
} KernelSyntax;

typedef struct FileSyntax {
    VEC(Name) imports;
    VEC(Global) globals;
    VEC(KernelSyntax) kernels;
} FileSyntax;

/* After an error these go on to find more, and the tree that they give is fit for nothing. */
FileSyntax parse_file(Arena *arena, Diagnostics *diagnostics, const Source *source);
const Expr *parse_lone_expression(Arena *arena, Diagnostics *diagnostics, const Source *source);

static inline bool expr_is_name(const Expr *expr, const char *name)
{
    return expr->kind == EXPR_NAME && strcmp(expr->text, name) == 0;
}

/* From the start of one span to the end of a later one. */
static inline Span span_join(Span first, Span last)
{
    if (last.offset + last.length > first.offset)
        first.length = last.offset + last.length - first.offset;
    return first;
}

#endif
