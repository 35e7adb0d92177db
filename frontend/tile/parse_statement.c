/* The grammar of statements, a function for each rule. */
#include "frontend/tile/parser.h"

/* with = "with" NAME "=" expr {"," NAME "=" expr} */
Settings parse_with(Parser *p)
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
        stmt->body = parse_block(p, "after the condition");
        if (!parser_accept(p, TOKEN_ELSE))
            return first;
        if (!parser_accept(p, TOKEN_IF)) {
            stmt->otherwise = parse_block(p, "or 'if' after 'else'");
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
    Body body = parse_block(p, "to begin the loop's body");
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

/* The body of a grid or a role. It holds no grid, and no `break` leaves it for a loop around a grid. */
static Body parse_point_body(Parser *p, const char *where)
{
    Parser outside = *p;
    p->loops = p->grids ? 0 : p->loops;
    p->grids = false;
    Body body = parse_block(p, where);
    p->loops = outside.loops;
    p->grids = outside.grids;
    return body;
}

/* grid = "grid" range {"," range} [with] block */
static Stmt *parse_grid(Parser *p)
{
    Stmt *stmt = new_stmt(p, STMT_GRID, parser_advance(p).span);
    do
        parse_range(p, stmt);
    while (parser_accept(p, TOKEN_COMMA));
    stmt->options = parse_with(p);
    stmt->body = parse_point_body(p, "to begin the grid's body");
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
    stmt->body = parse_point_body(p, "to begin the role's body");
    return stmt;
}

/* "break" ";" | "continue" ";" */
static Stmt *parse_jump(Parser *p)
{
    Token word = parser_advance(p);
    if (!p->loops)
        parser_error(p, word.span,
                     "'%s' stands outside any loop of its grid or fn; to end a grid point or a fn, write 'return'",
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

static Stmt *parse_statement(Parser *p)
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
        if (!p->grids)
            parser_error(p, p->token.span, "a grid must stand in a kernel's body, and not in a fn or another grid");
        p->has_grid = true;
        return parse_grid(p);
    default: return parser_at_word(p, "role") ? parse_role(p) : parse_assignment(p);
    }
}

/* block = "{" {stmt} "}" */
Body parse_block(Parser *p, const char *where)
{
    Body body = {0};
    parser_descend(p);
    Token open = p->token;
    parser_expect(p, TOKEN_OPEN_BRACE, where);
    while (!p->recovering && !parser_at(p, TOKEN_CLOSE_BRACE) && !parser_at(p, TOKEN_END)) {
        if (token_begins_declaration(p->token.kind) && p->token.kind != TOKEN_CONST)
            break;
        if (parser_accept(p, TOKEN_CONST))
            parser_error(p, p->previous, "a const stands at the top of a file; here, write 'let'");
        const Stmt *stmt = p->recovering ? NULL : parse_statement(p);
        if (p->recovering)
            parser_skip_statement(p);
        else
            PUSH(p->arena, &body, stmt);
    }
    parser_close(p, open);
    p->depth--;
    return body;
}
