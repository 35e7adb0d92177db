/* The grammar of expressions, a function for each rule. */
#include "frontend/tile/parser.h"

static Expr *new_expr(Parser *p, ExprKind kind, Span span, const Expr *base)
{
    Expr *expr = NEW(p->arena, Expr);
    *expr = (Expr){.kind = kind, .span = span, .base = base};
    return expr;
}

/* Extends the expression's span over the last token taken. */
static Expr *finish(Parser *p, Expr *expr)
{
    expr->span = span_join(expr->span, p->previous);
    return expr;
}

static void add_item(Parser *p, Expr *to, Item item)
{
    PUSH(p->arena, &to->items, item);
}

Expr *parse_name(Parser *p, const char *what)
{
    Name name = parser_expect_name(p, what);
    Expr *expr = new_expr(p, EXPR_NAME, name.span, NULL);
    expr->text = name.text;
    return expr;
}

/* pattern = NAME | "(" NAME {"," NAME} ")" */
Expr *parse_pattern(Parser *p)
{
    Token open = p->token;
    if (!parser_accept(p, TOKEN_OPEN_PAREN))
        return parse_name(p, "a name");
    Expr *tuple = new_expr(p, EXPR_TUPLE, open.span, NULL);
    do
        add_item(p, tuple, (Item){.expr = parse_name(p, "a name")});
    while (parser_next_item(p, open, tuple->items.count));
    return finish(p, tuple);
}

/* list = "[" [expr {"," expr}] "]" */
Expr *parse_list(Parser *p)
{
    Token open = p->token;
    Expr *list = new_expr(p, EXPR_LIST, open.span, NULL);
    parser_expect(p, TOKEN_OPEN_BRACKET, "to begin a list");
    while (parser_next_item(p, open, list->items.count))
        add_item(p, list, (Item){.expr = parse_expression(p)});
    return finish(p, list);
}

/* "(" expr {"," expr} ")", which is a tuple if it has a comma */
static Expr *parse_parentheses(Parser *p)
{
    Token open = parser_advance(p);
    Expr *first = parse_expression(p);
    if (!parser_at(p, TOKEN_COMMA)) {
        parser_close(p, open);
        first->span = open.span;
        return finish(p, first);
    }
    Expr *tuple = new_expr(p, EXPR_TUPLE, open.span, NULL);
    add_item(p, tuple, (Item){.expr = first});
    while (parser_next_item(p, open, tuple->items.count))
        add_item(p, tuple, (Item){.expr = parse_expression(p)});
    return finish(p, tuple);
}

/* primary = NUMBER | STRING | NAME | list | "(" expr {"," expr} ")" */
static Expr *parse_primary(Parser *p)
{
    if (parser_at(p, TOKEN_OPEN_BRACKET))
        return parse_list(p);
    if (parser_at(p, TOKEN_OPEN_PAREN))
        return parse_parentheses(p);

    Token token = p->token;
    Expr *expr = NULL;
    if (parser_accept(p, TOKEN_INTEGER)) {
        expr = new_expr(p, EXPR_INTEGER, token.span, NULL);
        expr->integer = token.integer;
    } else if (parser_accept(p, TOKEN_FLOAT)) {
        expr = new_expr(p, EXPR_FLOAT, token.span, NULL);
        expr->real = token.real;
    } else if (parser_accept(p, TOKEN_STRING)) {
        expr = new_expr(p, EXPR_STRING, token.span, NULL);
        expr->text = token.text;
    }
    return expr ? expr : parse_name(p, "an expression");
}

/* sub = ":" | "none" | expr | expr "+:" expr | expr ".." expr */
static Expr *parse_sub(Parser *p)
{
    if (parser_accept(p, TOKEN_COLON))
        return new_expr(p, EXPR_WHOLE, p->previous, NULL);
    if (parser_accept(p, TOKEN_NONE))
        return new_expr(p, EXPR_NEW_AXIS, p->previous, NULL);

    Expr *start = parse_expression(p);
    if (parser_at(p, TOKEN_COLON))
        parser_error(p, p->token.span, "a subscript has no 'lo:hi'; write 'start +: length', or 'lo..hi' in a view");
    if (!parser_at(p, TOKEN_PLUS_COLON) && !parser_at(p, TOKEN_DOTS))
        return start;
    Expr *sub = new_expr(p, parser_advance(p).kind == TOKEN_DOTS ? EXPR_RANGE : EXPR_WINDOW, start->span, start);
    add_item(p, sub, (Item){.expr = parse_expression(p)});
    return finish(p, sub);
}

/* "[" sub {"," sub} "]" */
static Expr *parse_subscript(Parser *p, const Expr *base)
{
    Token open = parser_advance(p);
    Expr *subscript = new_expr(p, EXPR_SUBSCRIPT, base->span, base);
    do
        add_item(p, subscript, (Item){.expr = parse_sub(p)});
    while (parser_next_item(p, open, subscript->items.count));
    return finish(p, subscript);
}

/* "(" [ [NAME "="] expr {"," [NAME "="] expr} ] ")" */
static Expr *parse_call(Parser *p, const Expr *callee)
{
    Token open = parser_advance(p);
    Expr *call = new_expr(p, EXPR_CALL, callee->span, callee);
    while (parser_next_item(p, open, call->items.count)) {
        const char *label = NULL;
        if (parser_at(p, TOKEN_NAME) && p->next.kind == TOKEN_ASSIGN) {
            label = parser_advance(p).text;
            parser_advance(p);
        }
        add_item(p, call, (Item){.expr = parse_expression(p), .label = label});
    }
    return finish(p, call);
}

/* "." NAME */
static Expr *parse_member(Parser *p, const Expr *base)
{
    parser_advance(p);
    Expr *member = new_expr(p, EXPR_MEMBER, base->span, base);
    member->text = parser_expect_name(p, "a name after '.'").text;
    return finish(p, member);
}

/* postfix = primary { call | subscript | member } */
static Expr *parse_postfix(Parser *p)
{
    int depth = p->depth;
    Expr *expr = parse_primary(p);
    for (;; parser_descend(p)) {
        if (parser_at(p, TOKEN_OPEN_PAREN))
            expr = parse_call(p, expr);
        else if (parser_at(p, TOKEN_OPEN_BRACKET))
            expr = parse_subscript(p, expr);
        else if (parser_at(p, TOKEN_DOT))
            expr = parse_member(p, expr);
        else
            break;
    }
    p->depth = depth;
    return expr;
}

/* unary = ("-" | "!" | "~" | "&") unary | postfix */
static Expr *parse_unary(Parser *p)
{
    Expr *expr;
    parser_descend(p);
    if (parser_at(p, TOKEN_MINUS) || parser_at(p, TOKEN_BANG) || parser_at(p, TOKEN_TILDE) ||
        parser_at(p, TOKEN_AMPERSAND)) {
        Token op = parser_advance(p);
        expr = finish(p, new_expr(p, EXPR_UNARY, op.span, parse_unary(p)));
        expr->op = op.kind;
    } else {
        expr = parse_postfix(p);
    }
    p->depth--;
    return expr;
}

/* Precedence climbing. Each operand takes all tighter operators with it, so those that remain apply from the left. */
Expr *parse_operators(Parser *p, Precedence loosest)
{
    Expr *first = parse_unary(p);
    Expr *chain = NULL;
    Precedence last = BINDS_NONE;
    while (!p->recovering && token_info[p->token.kind].precedence >= loosest) {
        Token op = parser_advance(p);
        Precedence precedence = token_info[op.kind].precedence;
        if (precedence == BINDS_COMPARE && last == BINDS_COMPARE)
            parser_error(p, op.span, "comparisons do not chain; write 'a < b && b < c'");
        last = precedence;
        if (!chain)
            chain = new_expr(p, EXPR_CHAIN, first->span, first);
        add_item(p, chain, (Item){.expr = parse_operators(p, precedence + 1), .op = op.kind});
    }
    return chain ? finish(p, chain) : first;
}

Expr *parse_expression(Parser *p)
{
    return parse_operators(p, BINDS_OR);
}

const Expr *parse_lone_expression(Arena *arena, Diagnostics *diagnostics, const Source *source)
{
    Parser p = parser_create(arena, diagnostics, source);
    const Expr *expr = parse_expression(&p);
    if (!parser_at(&p, TOKEN_END))
        parser_expected(&p, "the expression to end");
    return expr;
}
