/* The grammar of declarations, a function for each rule. */
#include "frontend/tile/limits.h"
#include "frontend/tile/parser.h"

#include <string.h>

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
    function.body = parse_block(p, "to begin the fn's body");
    return function;
}

/* knob = NAME "=" additive ["in" list] */
static void parse_knob(Parser *p, KernelSyntax *kernel)
{
    limit_count(p, kernel->knobs.count, "knobs");
    Knob knob = {.name = parser_expect_name(p, "a knob's name")};
    parser_expect(p, TOKEN_ASSIGN, "and a default after the knob's name");
    knob.value = parse_operators(p, BINDS_ADD);
    knob.is_auto = knob.value->kind == EXPR_NAME && strcmp(knob.value->text, "auto") == 0;
    if (parser_accept(p, TOKEN_IN))
        knob.choices = parse_list(p);
    PUSH(p->arena, &kernel->knobs, knob);
}

/* shape = "[" entry {"," entry} "]", where entry = expr | "each" NAME */
static void parse_shape(Parser *p, Parameter *parameter)
{
    Token open = parser_advance(p);
    int count = 0;
    for (; parser_next_item(p, open, count); count++) {
        Item entry = {.each = parser_at_word(p, "each")};
        if (entry.each && !parameter->is_list)
            parser_error(p, p->token.span, "'each' belongs in the shape of a list's items, as in [L] f32[each N]");
        if (entry.each)
            parser_advance(p);
        entry.expr = entry.each ? parse_name(p, "an extent's name") : parse_expression(p);
        PUSH(p->arena, &parameter->shape, entry);
    }
    if (!count)
        parser_error(p, span_join(open.span, p->previous),
                     "a tensor has at least one axis; for a scalar, leave the brackets out");
}

/* param = ["out" | "inout"] NAME ":" (NAME [shape] | "[" expr "]" NAME shape) ["if" expr] */
static void parse_parameter(Parser *p, KernelSyntax *kernel)
{
    limit_count(p, kernel->parameters.count, "parameters");
    Parameter parameter = {.access = ACCESS_IN};
    if (parser_at_word(p, "out") || parser_at_word(p, "inout"))
        parameter.access = strcmp(parser_advance(p).text, "out") == 0 ? ACCESS_OUT : ACCESS_INOUT;
    parameter.name = parser_expect_name(p, "a parameter's name");
    parser_expect(p, TOKEN_COLON, "and a type after the parameter's name");
    Token open = p->token;
    parameter.is_list = parser_accept(p, TOKEN_OPEN_BRACKET);
    if (parameter.is_list) {
        PUSH(p->arena, &parameter.shape, (Item){.expr = parse_expression(p)});
        parser_close(p, open);
    }
    parameter.elem = parse_name(p, "an element type");
    if (parser_at(p, TOKEN_OPEN_BRACKET))
        parse_shape(p, &parameter);
    else if (parameter.is_list)
        parser_expected(p, "the shape of the list's items, as in [L] f32[each N]");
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
    p->grids = true;
    p->has_grid = false;
    kernel.body = parse_block(p, "to begin the kernel's body");
    kernel.has_grid = p->has_grid;
    p->grids = false;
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
    while (!p.recovering && p.token.kind != TOKEN_END) {
        parse_declaration(&p, &file);
        if (p.recovering)
            parser_skip_declaration(&p);
    }
    return file;
}
