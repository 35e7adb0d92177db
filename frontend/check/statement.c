/* Blocks, and the statements that have none. */
#include "frontend/check/checker.h"

/* The items of a value that is given to a tuple of names or targets; null after an error. */
static const Term *unpack(Checker *cx, const Expr *pattern, const Term *value)
{
    int count = pattern->items.count;
    if (is_sequence(*value) && value->group->count == count)
        return value->group->items;
    if (count == 1 && !is_sequence(*value))
        return value;
    if (!is_error(*value))
        fail(cx, "%d names stand on the left, but the right side is %s", count, describe(cx, *value));
    return NULL;
}

static Term hint_leaf(Checker *cx, void *context, Term leaf, Term same)
{
    (void)same;
    const Stmt *stmt = context;
    if (leaf.kind != TERM_VALUE || leaf.value->type.kind == TYPE_FUTURE)
        return leaf;
    Value *hinted = build_value(&cx->b, OP_HINT, leaf.value->type, OPERANDS(leaf.value));
    apply_options(cx, stmt->options, OP_HINT, hinted->def);
    return term_value(hinted);
}

static Term with_hints(Checker *cx, const Stmt *stmt, Term value)
{
    if (!stmt->options.count || is_error(value))
        return value;
    if (is_known(value) || (is_group(value) && !is_sequence(value))) {
        apply_options(cx, stmt->options, OP_HINT, NULL);
        warning(cx, "these options have no effect, because they are for tiles and this is %s", describe(cx, value));
        return value;
    }
    return term_zip(cx, value, value, hint_leaf, (void *)stmt, "");
}

static void check_binding(Checker *cx, const Stmt *stmt)
{
    Term value = check_declaration(cx, stmt);
    bool declares = value.kind != TERM_NOTHING;
    value = declares ? value : check_expr(cx, stmt->value);
    if (value.kind == TERM_NOTHING)
        value = fail(cx, "'%s' gives no value to name", span_excerpt(cx->arena, stmt->value->span));
    BindingKind kind = stmt->kind == STMT_VAR ? BINDING_VAR : BINDING_LET;
    value = kind == BINDING_VAR ? to_variable(cx, value) : value;
    value = declares ? value : with_hints(cx, stmt, value);

    const Expr *pattern = stmt->target;
    if (pattern->kind == EXPR_NAME) {
        name_objects(cx, value, pattern->text);
        bind_name(cx, kind, (Name){pattern->text, pattern->span}, value);
        return;
    }
    const Term *items = unpack(cx, pattern, &value);
    for (int i = 0; i < pattern->items.count; i++) {
        const Expr *name = pattern->items.items[i].expr;
        bind_name(cx, kind, (Name){name->text, name->span}, items ? items[i] : ERROR_TERM);
    }
}

static void assign(Checker *cx, const Expr *target, Term value)
{
    Selection selection;
    if (target->kind == EXPR_TUPLE) {
        const Term *items = unpack(cx, target, &value);
        for (int i = 0; items && i < target->items.count; i++)
            assign(cx, target->items.items[i].expr, items[i]);
    } else if (target->kind == EXPR_SUBSCRIPT) {
        if (select_place(cx, target, &selection))
            write_selection(cx, OP_STORE, selection, value, NOTHING_TERM, NOTHING_TERM);
    } else if (target->kind != EXPR_NAME) {
        fail(cx, "only a var, a subscripted tensor or a tuple of those can be assigned");
    } else if (find_local(cx, target->text)) {
        assign_variable(cx, find_local(cx, target->text), value);
    } else {
        fail(cx, "there is no var '%s' to assign; declare it with 'var %s = ...'", target->text, target->text);
    }
}

/* The subscripts are evaluated once, and before the right side. */
static void check_store(Checker *cx, const Stmt *stmt)
{
    Selection selection;
    bool selected = select_place(cx, stmt->target, &selection);
    bool updates = selected && stmt->op != TOKEN_ASSIGN;
    Term old = updates ? read_selection(cx, selection, NOTHING_TERM, NOTHING_TERM) : NOTHING_TERM;
    Term value = check_expr(cx, stmt->value);
    if (updates)
        value = apply_operator(cx, stmt->op, old, value);
    if (selected)
        write_selection(cx, OP_STORE, selection, value, NOTHING_TERM, NOTHING_TERM);
}

static void check_assignment(Checker *cx, const Stmt *stmt)
{
    if (stmt->target->kind == EXPR_SUBSCRIPT) {
        check_store(cx, stmt);
    } else if (stmt->op == TOKEN_ASSIGN) {
        assign(cx, stmt->target, check_expr(cx, stmt->value));
    } else {
        Term old = check_expr(cx, stmt->target);
        Term value = apply_operator(cx, stmt->op, old, check_expr(cx, stmt->value));
        if (!is_error(value))
            assign(cx, stmt->target, value);
    }
}

static void check_expression_statement(Checker *cx, const Stmt *stmt)
{
    if (!is_error(check_expr(cx, stmt->value)) && stmt->value->kind != EXPR_CALL)
        warning(cx, "the value of this expression is not used");
}

static void check_return(Checker *cx, const Stmt *stmt)
{
    Term result = stmt->value ? check_expr(cx, stmt->value) : NOTHING_TERM;
    if (!cx->frame->function && !cx->in_grid)
        fail(cx, "'return' ends a grid point or a fn, and here there is neither; put the grids under an 'if' instead");
    else if (!cx->frame->function && stmt->value)
        fail(cx, "a grid point returns no value; store it in an 'out' tensor");
    else
        cx->flow = (Flow){.jumps = JUMP_BIT(JUMP_RETURN), .result = result};
}

static void run_statement(Checker *cx, const Stmt *stmt)
{
    switch (stmt->kind) {
    case STMT_LET:
    case STMT_VAR: check_binding(cx, stmt); break;
    case STMT_ASSIGN: check_assignment(cx, stmt); break;
    case STMT_EXPR: check_expression_statement(cx, stmt); break;
    case STMT_IF: check_if(cx, stmt); break;
    case STMT_FOR: check_for(cx, stmt); break;
    case STMT_STATIC_FOR: check_static_for(cx, stmt); break;
    case STMT_WHILE: check_while(cx, stmt); break;
    case STMT_GRID: check_grid(cx, stmt); break;
    case STMT_BREAK: cx->flow = (Flow){.jumps = JUMP_BIT(JUMP_BREAK)}; break;
    case STMT_CONTINUE: cx->flow = (Flow){.jumps = JUMP_BIT(JUMP_CONTINUE)}; break;
    case STMT_RETURN: check_return(cx, stmt); break;
    case STMT_ROLE: check_role(cx, stmt); break;
    }
}

static void check_statement(Checker *cx, const Stmt *stmt)
{
    if (!descend(cx))
        return;
    Span before = set_span(cx, stmt->span);
    int outer_start = cx->statement_start;
    cx->statement_start = cx->b.kernel->ids;
    run_statement(cx, stmt);
    cx->statement_start = outer_start;
    cx->b.span = before;
    cx->depth--;
}

/* After a statement that may leave, the rest of the block goes into a branch, and so do the names that it binds. */
static void check_rest(Checker *cx, const void *context)
{
    Body rest = *(const Body *)context;
    const Binding *newest = cx->newest;
    for (; rest.count && cx->flow.jumps == JUMP_BIT(JUMP_NONE) && !cx->halted; rest.count--)
        check_statement(cx, *rest.items++);
    if (rest.count && !cx->halted) {
        Span before = set_span(cx, rest.items[0]->span);
        unless_jumped(cx, check_rest, &rest);
        cx->b.span = before;
    }
    unbind_to(cx, newest);
}

void check_body(Checker *cx, Body body)
{
    check_rest(cx, &body);
}
