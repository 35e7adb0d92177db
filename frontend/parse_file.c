/* The grammar of statements and declarations, a function for each rule. */
#include "frontend/limits.h"
#include "frontend/parser.h"

#include <string.h>

static Body parse_block(Parser *p, const char *where, bool grids);

static bool begins_declaration(TokenKind kind)
{
    return kind >= TOKEN_IMPORT && kind <= TOKEN_KERNEL;
}

static bool begins_statement(TokenKind kind)
{
    return kind >= TOKEN_GRID && kind <= TOKEN_RETURN;
}

/* Whether the current token is a word that counts only in its place, which is before a name. */
static bool at_word(const Parser *p, const char *word)
{
    return parser_at(p, TOKEN_NAME) && p->next.kind == TOKEN_NAME && strcmp(p->token.text, word) == 0;
}

/* with = "with" NAME "=" expr {"," NAME "=" expr} */
static Settings parse_with(Parser *p)
{
    Settings options = {0};
    for (bool more = parser_accept(p, TOKEN_WITH); more; more = parser_accept(p, TOKEN_COMMA)) {
        Setting option = {.name = parser_expect_name(p, "an option's name")};
        parser_expect(p, TOKEN_ASSIGN, "after the option's name");
        option.value = parse_expression(p);
        PUSH(p->arena, &options, option);
    }
    return options;
}

/* range = NAME "in" expr ".." expr ["by" expr] */
static void parse_range(Parser *p, Stmt *stmt)
{
    LoopRange range = {.variable = parser_expect_name(p, "a name for the range's variable")};
    parser_expect(p, TOKEN_IN, "after the range's variable");
    range.low = parse_expression(p);
    parser_expect(p, TOKEN_DOTS, "between the range's ends");
    range.high = parse_expression(p);
    if (parser_accept(p, TOKEN_BY))
        range.step = parse_expression(p);
    PUSH(p->arena, &stmt->ranges, range);
}

static Stmt *new_stmt(Parser *p, StmtKind kind, Span span)
{
    Stmt *stmt = NEW(p->arena, Stmt);
    *stmt = (Stmt){.kind = kind, .span = span};
    return stmt;
}

static Stmt *end_statement(Parser *p, Stmt *stmt)
{
    stmt->span = span_join(stmt->span, p->previous);
    parser_expect(p, TOKEN_SEMICOLON, "after the statement");
    return stmt;
}

/* ("let" | "var") pattern "=" expr [with] ";" */
static Stmt *parse_binding(Parser *p)
{
    Token word = parser_advance(p);
    Stmt *stmt = new_stmt(p, word.kind == TOKEN_LET ? STMT_LET : STMT_VAR, word.span);
    stmt->target = parse_pattern(p);
    if (parser_at(p, TOKEN_COLON))
        parser_error(p, p->token.span, "a name takes its type from its value; write 'x = f32(0)' to choose one");
    parser_expect(p, TOKEN_ASSIGN, "and a value after the name");
    stmt->value = parse_expression(p);
    stmt->options = parse_with(p);
    return end_statement(p, stmt);
}

/* expr [("=" | "+=" | ...) expr] ";" */
static Stmt *parse_assignment(Parser *p)
{
    Stmt *stmt = new_stmt(p, STMT_EXPR, p->token.span);
    stmt->value = parse_expression(p);
    if (parser_at(p, TOKEN_ASSIGN) || parser_at(p, TOKEN_UPDATE)) {
        Token op = parser_advance(p);
        stmt->kind = STMT_ASSIGN;
        stmt->op = op.kind == TOKEN_UPDATE ? op.update : TOKEN_ASSIGN;
        stmt->target = stmt->value;
        stmt->value = parse_expression(p);
    }
    return end_statement(p, stmt);
}

/* "if" expr block {"else" "if" expr block} ["else" block] */
static Stmt *parse_if(Parser *p)
{
    Stmt *first = new_stmt(p, STMT_IF, parser_advance(p).span);
    for (Stmt *stmt = first;;) {
        stmt->value = parse_expression(p);
        stmt->body = parse_block(p, "after the condition", false);
        if (!parser_accept(p, TOKEN_ELSE))
            return first;
        if (!parser_accept(p, TOKEN_IF)) {
            stmt->otherwise = parse_block(p, "or 'if' after 'else'", false);
            return first;
        }
        Stmt *next = new_stmt(p, STMT_IF, p->previous);
        PUSH(p->arena, &stmt->otherwise, next);
        stmt = next;
    }
}

static Body parse_loop_body(Parser *p)
{
    p->loops++;
    Body body = parse_block(p, "to begin the loop's body", false);
    p->loops--;
    return body;
}

/* ["static"] "for" range [with] block */
static Stmt *parse_for(Parser *p)
{
    Token word = parser_advance(p);
    Stmt *stmt = new_stmt(p, word.kind == TOKEN_STATIC ? STMT_STATIC_FOR : STMT_FOR, word.span);
    if (word.kind == TOKEN_STATIC)
        parser_expect(p, TOKEN_FOR, "after 'static'");
    parse_range(p, stmt);
    stmt->options = parse_with(p);
    stmt->body = parse_loop_body(p);
    return stmt;
}

/* "while" expr block */
static Stmt *parse_while(Parser *p)
{
    Stmt *stmt = new_stmt(p, STMT_WHILE, parser_advance(p).span);
    stmt->value = parse_expression(p);
    stmt->body = parse_loop_body(p);
    return stmt;
}

/* grid = "grid" range {"," range} [with] block */
static Stmt *parse_grid(Parser *p)
{
    Stmt *stmt = new_stmt(p, STMT_GRID, parser_advance(p).span);
    do
        parse_range(p, stmt);
    while (parser_accept(p, TOKEN_COMMA));
    stmt->options = parse_with(p);
    stmt->body = parse_block(p, "to begin the grid's body", false);
    return stmt;
}

/* "role" (NAME | range) [with] block */
static Stmt *parse_role(Parser *p)
{
    Stmt *stmt = new_stmt(p, STMT_ROLE, parser_advance(p).span);
    if (p->next.kind == TOKEN_IN)
        parse_range(p, stmt);
    else
        stmt->target = parse_name(p, "the role's name");
    stmt->options = parse_with(p);
    stmt->body = parse_block(p, "to begin the role's body", false);
    return stmt;
}

/* "break" ";" | "continue" ";" */
static Stmt *parse_jump(Parser *p)
{
    Token word = parser_advance(p);
    if (!p->loops)
        parser_error(p, word.span, "'%s' stands outside any loop; to end a grid point or a fn, write 'return'",
                     word.text);
    return end_statement(p, new_stmt(p, word.kind == TOKEN_BREAK ? STMT_BREAK : STMT_CONTINUE, word.span));
}

/* "return" [expr] ";" */
static Stmt *parse_return(Parser *p)
{
    Stmt *stmt = new_stmt(p, STMT_RETURN, parser_advance(p).span);
    if (!parser_at(p, TOKEN_SEMICOLON) && !parser_at(p, TOKEN_CLOSE_BRACE))
        stmt->value = parse_expression(p);
    return end_statement(p, stmt);
}

static Stmt *parse_statement(Parser *p, bool grids)
{
    switch (p->token.kind) {
    case TOKEN_LET:
    case TOKEN_VAR: return parse_binding(p);
    case TOKEN_IF: return parse_if(p);
    case TOKEN_STATIC:
    case TOKEN_FOR: return parse_for(p);
    case TOKEN_WHILE: return parse_while(p);
    case TOKEN_BREAK:
    case TOKEN_CONTINUE: return parse_jump(p);
    case TOKEN_RETURN: return parse_return(p);
    case TOKEN_GRID:
        if (!grids)
            parser_error(p, p->token.span, "a grid must stand directly in a kernel's body");
        return parse_grid(p);
    default: return at_word(p, "role") ? parse_role(p) : parse_assignment(p);
    }
}

static bool gave_up(const Parser *p)
{
    return p->token.kind == TOKEN_END || p->diagnostics->errors >= MAX_ERRORS;
}

/* A reserved word in the middle of a broken line is more likely a misused name than a fresh start. */
static bool at_line_start(const Parser *p)
{
    return p->token.span.line != p->previous.line;
}

/* Skips the rest of a broken statement, with its blocks. Stays lost if the enclosing block never ends. */
static void skip_statement(Parser *p)
{
    for (int braces = 0; !gave_up(p) && !(begins_declaration(p->token.kind) && at_line_start(p));) {
        TokenKind kind = p->token.kind;
        bool before = kind == TOKEN_CLOSE_BRACE || (begins_statement(kind) && at_line_start(p));
        if (braces > 0 || !before) {
            parser_advance(p);
            braces += (kind == TOKEN_OPEN_BRACE) - (kind == TOKEN_CLOSE_BRACE);
            bool after = kind == TOKEN_SEMICOLON || (kind == TOKEN_CLOSE_BRACE && p->token.kind != TOKEN_ELSE);
            if (braces > 0 || !after)
                continue;
        }
        p->lost = false;
        return;
    }
}

/* block = "{" {stmt} "}" */
static Body parse_block(Parser *p, const char *where, bool grids)
{
    Body body = {0};
    parser_descend(p);
    Token open = p->token;
    parser_expect(p, TOKEN_OPEN_BRACE, where);
    while (!p->lost && !parser_at(p, TOKEN_CLOSE_BRACE) && !parser_at(p, TOKEN_END)) {
        if (begins_declaration(p->token.kind) && p->token.kind != TOKEN_CONST)
            break;
        if (parser_accept(p, TOKEN_CONST))
            parser_error(p, p->previous, "a const stands at the top of a file; here, write 'let'");
        const Stmt *stmt = p->lost ? NULL : parse_statement(p, grids);
        if (p->lost)
            skip_statement(p);
        else
            PUSH(p->arena, &body, stmt);
    }
    parser_close(p, open);
    p->depth--;
    return body;
}

static void limit_count(Parser *p, int count, const char *what)
{
    if (count >= MAX_PARAMETERS)
        parser_error(p, p->token.span, "there are more than %d %s here, which is the limit", MAX_PARAMETERS, what);
}

/* "const" NAME "=" expr ";" */
static Global parse_const(Parser *p)
{
    Global constant = {.name = parser_expect_name(p, "the const's name")};
    parser_expect(p, TOKEN_ASSIGN, "after the const's name");
    constant.value = parse_expression(p);
    parser_expect(p, TOKEN_SEMICOLON, "after the const's value");
    return constant;
}

/* fn = "fn" NAME "(" [ NAME ["=" expr] {"," NAME ["=" expr]} ] ")" block */
static Global parse_fn(Parser *p)
{
    Global function = {.name = parser_expect_name(p, "the fn's name")};
    Token open = p->token;
    parser_expect(p, TOKEN_OPEN_PAREN, "after the fn's name");
    while (parser_next_item(p, open, function.parameters.count)) {
        limit_count(p, function.parameters.count, "parameters");
        Setting parameter = {.name = parser_expect_name(p, "a parameter's name")};
        if (parser_at(p, TOKEN_COLON))
            parser_error(p, p->token.span, "a fn's parameters have no types; they take whatever a call gives");
        if (parser_accept(p, TOKEN_ASSIGN))
            parameter.value = parse_expression(p);
        PUSH(p->arena, &function.parameters, parameter);
    }
    function.body = parse_block(p, "to begin the fn's body", false);
    return function;
}

/* knob = NAME "=" additive ["in" list] */
static void parse_knob(Parser *p, KernelSyntax *kernel)
{
    limit_count(p, kernel->knobs.count, "knobs");
    Knob knob = {.name = parser_expect_name(p, "a knob's name")};
    parser_expect(p, TOKEN_ASSIGN, "and a default after the knob's name");
    knob.value = parse_operators(p, BINDS_ADD);
    if (parser_accept(p, TOKEN_IN))
        knob.choices = parse_list(p);
    PUSH(p->arena, &kernel->knobs, knob);
}

/* param = ["out" | "inout"] NAME ":" NAME ["[" expr {"," expr} "]"] ["if" expr] */
static void parse_parameter(Parser *p, KernelSyntax *kernel)
{
    limit_count(p, kernel->parameters.count, "parameters");
    Parameter parameter = {.access = ACCESS_IN};
    if (at_word(p, "out") || at_word(p, "inout"))
        parameter.access = strcmp(parser_advance(p).text, "out") == 0 ? ACCESS_OUT : ACCESS_INOUT;
    parameter.name = parser_expect_name(p, "a parameter's name");
    parser_expect(p, TOKEN_COLON, "and a type after the parameter's name");
    parameter.elem = parse_name(p, "an element type");
    if (parser_at(p, TOKEN_OPEN_BRACKET)) {
        const Expr *shape = parse_list(p);
        parameter.shape = shape->items;
        if (!shape->items.count)
            parser_error(p, shape->span, "a tensor has at least one axis; for a scalar, leave the brackets out");
    }
    if (parser_accept(p, TOKEN_IF))
        parameter.condition = parse_expression(p);
    PUSH(p->arena, &kernel->parameters, parameter);
}

/* kernel = "kernel" NAME ["<" knob {"," knob} ">"] "(" param {"," param} ")" [with] "{" {stmt | grid} "}" */
static KernelSyntax parse_kernel(Parser *p)
{
    KernelSyntax kernel = {.name = parser_expect_name(p, "the kernel's name")};
    Token open = p->token;
    for (bool more = parser_accept(p, TOKEN_LESS); more; more = parser_next_item(p, open, kernel.knobs.count))
        parse_knob(p, &kernel);

    open = p->token;
    parser_expect(p, TOKEN_OPEN_PAREN, "to begin the kernel's parameters");
    do
        parse_parameter(p, &kernel);
    while (parser_next_item(p, open, kernel.parameters.count));
    kernel.options = parse_with(p);
    kernel.body = parse_block(p, "to begin the kernel's body", true);
    return kernel;
}

/* "import" STRING ";" */
static Name parse_import(Parser *p)
{
    Token path = p->token;
    if (!parser_accept(p, TOKEN_STRING)) {
        parser_expected(p, "a file's path in double quotes");
        path.text = "";
    }
    parser_expect(p, TOKEN_SEMICOLON, "after the import");
    return (Name){path.text, path.span};
}

static void parse_declaration(Parser *p, FileSyntax *file)
{
    if (parser_accept(p, TOKEN_IMPORT)) {
        PUSH(p->arena, &file->imports, parse_import(p));
    } else if (parser_accept(p, TOKEN_CONST)) {
        PUSH(p->arena, &file->globals, parse_const(p));
    } else if (parser_accept(p, TOKEN_FN)) {
        PUSH(p->arena, &file->globals, parse_fn(p));
    } else if (parser_accept(p, TOKEN_KERNEL)) {
        PUSH(p->arena, &file->kernels, parse_kernel(p));
    } else {
        parser_expected(p, "'kernel', 'fn', 'const' or 'import'");
    }
}

/* file = { import | const | fn | kernel } */
FileSyntax parse_file(Arena *arena, Diagnostics *diagnostics, const Source *source)
{
    Parser p = parser_create(arena, diagnostics, source);
    FileSyntax file = {0};
    while (p.token.kind != TOKEN_END) {
        parse_declaration(&p, &file);
        if (p.lost && gave_up(&p))
            break;
        while (p.lost && !gave_up(&p) && !(begins_declaration(p.token.kind) && at_line_start(&p)))
            parser_advance(&p);
        p.lost = false;
    }
    return file;
}
