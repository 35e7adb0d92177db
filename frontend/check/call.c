/* Calls: matching arguments with parameters, and inlining a fn's body. */
#include "frontend/check/builtin.h"

#include <math.h>
#include <string.h>

static const Builtin builtins[] = {
#define BUILTIN(name, check, variant, required, ...) {#name, builtin_##check, variant, required, {__VA_ARGS__}},
#include "frontend/check/builtin_table.def"
};

static void declare_builtin(Checker *cx, const char *name, Term term)
{
    *name_entry(cx->arena, &cx->builtins, name, strlen(name)) = arena_copy(cx->arena, &term, sizeof term);
}

void declare_builtins(Checker *cx)
{
    for (int i = 0; i < LENGTH(builtins); i++)
        declare_builtin(cx, builtins[i].name, (Term){TERM_BUILTIN, .builtin = &builtins[i]});
    for (int elem = 0; elem < ELEM_COUNT; elem++) {
        if (!elem_is((Elem)elem, CLASS_PACKED))
            declare_builtin(cx, elem_info[elem].name, term_type((Elem)elem));
    }
    declare_builtin(cx, "true", term_bool(true));
    declare_builtin(cx, "false", term_bool(false));
    declare_builtin(cx, "inf", term_float(INFINITY));
    declare_builtin(cx, "nan", term_float(NAN));
    declare_builtin(cx, "sm_count", NOTHING_TERM);
}

bool require_optional_flag(Checker *cx, const Call *call, int index, bool *flag)
{
    *flag = false;
    const char *what = arena_format(cx->arena, "'%s'", call->builtin->parameters[index]);
    return call->arguments[index].kind == TERM_NOTHING || require_flag(cx, call->arguments[index], what, flag);
}

static const char *callee_name(Term callee)
{
    if (callee.kind == TERM_TYPE)
        return elem_info[callee.elem].name;
    return callee.kind == TERM_BUILTIN ? callee.builtin->name : callee.function->name.text;
}

static bool is_variadic(Term callee)
{
    return callee.kind == TERM_BUILTIN && callee.builtin->required == VARIADIC;
}

static int parameter_count(Term callee)
{
    if (callee.kind != TERM_BUILTIN)
        return callee.kind == TERM_TYPE ? 1 : callee.function->parameters.count;
    int count = 0;
    while (count < MAX_BUILTIN_PARAMETERS && callee.builtin->parameters[count])
        count++;
    return count;
}

static const char *parameter_name(Term callee, int index)
{
    if (callee.kind != TERM_BUILTIN)
        return callee.kind == TERM_TYPE ? "x" : callee.function->parameters.items[index].name.text;
    return callee.builtin->parameters[index];
}

static bool is_required(Term callee, int index)
{
    if (callee.kind != TERM_BUILTIN)
        return callee.kind == TERM_TYPE || !callee.function->parameters.items[index].value;
    return index < callee.builtin->required;
}

/* `sum(x, axis, keep)` */
static const char *signature(Checker *cx, Term callee)
{
    Text text = {.arena = cx->arena};
    text_format(&text, "%s(", callee_name(callee));
    text_put(&text, is_variadic(callee) ? "..." : "");
    for (int i = 0; i < parameter_count(callee); i++)
        text_format(&text, "%s%s", i || is_variadic(callee) ? ", " : "", parameter_name(callee, i));
    text_put(&text, ")");
    return text_string(&text);
}

static Call new_call(Checker *cx, Term callee, int given)
{
    Call call = {.builtin = callee.kind == TERM_BUILTIN ? callee.builtin : NULL};
    call.count = parameter_count(callee) + (is_variadic(callee) ? given : 0);
    call.arguments = NEW_ARRAY(cx->arena, Term, call.count);
    for (int i = 0; i < call.count; i++)
        call.arguments[i] = NOTHING_TERM;
    count_work(cx, call.count);
    return call;
}

/* The parameter that the next argument is for, or -1 after an error. */
static int match_argument(Checker *cx, Term callee, Call *call, const char *label)
{
    int count = label ? parameter_count(callee) : call->count;
    int index = label ? 0 : call->positional++ + (is_variadic(callee) ? parameter_count(callee) : 0);
    while (label && index < count && strcmp(parameter_name(callee, index), label) != 0)
        index++;
    count_work(cx, label ? index / 8 : 0);
    if (index >= count && label)
        fail(cx, "%s has no parameter '%s'", signature(cx, callee), label);
    else if (index >= count)
        fail(cx, "too many arguments for %s", signature(cx, callee));
    else if (call->arguments[index].kind != TERM_NOTHING)
        fail(cx, "'%s' is given twice in this call of %s", parameter_name(callee, index), signature(cx, callee));
    else
        return index;
    return -1;
}

static bool parameter_is(const Call *call, int index, const char *name)
{
    return call->builtin && call->builtin->required != VARIADIC && strcmp(call->builtin->parameters[index], name) == 0;
}

static Term check_word(Checker *cx, const Expr *expr, AttrKey key)
{
    int word = word_of(expr, key);
    return word >= 0 ? term_integer(word) : fail(cx, "this must be one of the words %s", words_string(cx, key));
}

static Term check_argument(Checker *cx, Call *call, int index, const Expr *expr)
{
    if (parameter_is(call, index, "place"))
        return select_place(cx, expr, &call->place) ? call->place.source : ERROR_TERM;
    if (parameter_is(call, index, "order"))
        return check_word(cx, expr, ATTR_ORDERING);
    if (parameter_is(call, index, "scope"))
        return check_word(cx, expr, ATTR_SCOPE);
    Term argument = check_expr(cx, expr);
    return argument.kind == TERM_NOTHING && !parameter_is(call, index, "work") ? fail(cx, "this argument has no value")
                                                                               : argument;
}

static Term function_result(Checker *cx, const Frame *frame)
{
    if (frame->failed)
        return ERROR_TERM;
    if (!(cx->flow.jumps & JUMP_BIT(JUMP_RETURN)))
        return NOTHING_TERM;
    if (cx->flow.jumps == JUMP_BIT(JUMP_RETURN) || cx->flow.result.kind == TERM_NOTHING || is_error(cx->flow.result))
        return cx->flow.result;
    set_span(cx, frame->function->name.span);
    return fail(cx, "'%s' returns a value on some paths, but can also reach its end without one",
                frame->function->name.text);
}

static Term inline_function(Checker *cx, const Global *function, const Term *arguments)
{
    for (const Frame *active = cx->frame; active->function; active = active->caller) {
        if (active->function == function)
            return fail(cx, "'%s' is called while it is running, but a fn is inlined and cannot recurse; use a loop",
                        function->name.text);
    }
    Frame frame = {cx->frame, function->file, function, cx->b.span, .failed = false};
    Flow flow = cx->flow;
    const Binding *newest = cx->newest;
    cx->frame = &frame;
    cx->flow = FALL_THROUGH;

    for (int i = 0; i < function->parameters.count; i++) {
        const Setting *parameter = &function->parameters.items[i];
        Term value = arguments[i].kind == TERM_NOTHING ? check_expr(cx, parameter->value) : arguments[i];
        bind_name(cx, BINDING_LET, parameter->name, value);
    }
    check_body(cx, function->body);
    Term result = function_result(cx, &frame);

    unbind_to(cx, newest);
    cx->b.span = frame.call;
    cx->flow = flow;
    cx->frame = frame.caller;
    return result;
}

static Term finish_call(Checker *cx, Term callee, const Call *call)
{
    for (int i = 0; i < call->count; i++) {
        if (is_error(call->arguments[i]))
            return ERROR_TERM;
        if (call->arguments[i].kind == TERM_NOTHING && is_required(callee, i))
            return fail(cx, "this call of %s lacks '%s'", signature(cx, callee), parameter_name(callee, i));
    }
    if (callee.kind == TERM_BUILTIN)
        return callee.builtin->check(cx, call);
    if (callee.kind == TERM_FUNCTION)
        return inline_function(cx, callee.function, call->arguments);
    return require_tile(cx, call->arguments[0], "a conversion") ? convert(cx, call->arguments[0], callee.elem)
                                                                : ERROR_TERM;
}

static bool require_callable(Checker *cx, Term callee)
{
    bool callable = callee.kind == TERM_FUNCTION || callee.kind == TERM_BUILTIN || callee.kind == TERM_TYPE;
    if (!callable && !is_error(callee))
        fail(cx, "only a function or a type can be called, but this is %s", describe(cx, callee));
    return callable;
}

Term check_call(Checker *cx, const Expr *expr)
{
    Term callee = check_expr(cx, expr->base);
    if (!require_callable(cx, callee))
        return ERROR_TERM;
    Call call = new_call(cx, callee, expr->items.count);
    FOR_EACH (item, &expr->items) {
        Span before = set_span(cx, item->expr->span);
        int index = match_argument(cx, callee, &call, item->label);
        if (index >= 0)
            call.arguments[index] = check_argument(cx, &call, index, item->expr);
        cx->b.span = before;
        if (index < 0)
            return ERROR_TERM;
    }
    return finish_call(cx, callee, &call);
}

static bool calls_declaring_builtin(Checker *cx, const Expr *expr)
{
    if (expr->kind != EXPR_CALL || expr->base->kind != EXPR_NAME)
        return false;
    const char *name = expr->base->text;
    return (strcmp(name, "channel") == 0 || strcmp(name, "barrier") == 0 || strcmp(name, "buffer") == 0) &&
           !find_local(cx, name) && !program_find(cx->program, cx->frame->file, name);
}

Term check_declaration(Checker *cx, const Stmt *stmt)
{
    if (!calls_declaring_builtin(cx, stmt->value))
        return NOTHING_TERM;
    Expr call = *stmt->value;
    call.items = (Items){0};
    FOR_EACH (item, &stmt->value->items)
        PUSH(cx->arena, &call.items, *item);
    FOR_EACH (option, &stmt->options)
        PUSH(cx->arena, &call.items, (Item){option->value, .label = option->name.text});
    return check_expr(cx, &call);
}

Term call_with(Checker *cx, Term callee, const Term *arguments, int count)
{
    if (!require_callable(cx, callee))
        return ERROR_TERM;
    Call call = new_call(cx, callee, count);
    for (int i = 0; i < count; i++) {
        int index = match_argument(cx, callee, &call, NULL);
        if (index < 0)
            return ERROR_TERM;
        if (parameter_is(&call, index, "place"))
            return fail(cx, "%s needs a subscripted tensor, so it cannot be used here", callee_name(callee));
        call.arguments[index] = arguments[i];
    }
    return finish_call(cx, callee, &call);
}
