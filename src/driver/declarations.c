/* A kernel's knobs and parameters as its source spells them, before anything is evaluated. */
#include "frontend/tile/program.h"
#include "src/driver/driver.h"

#include <string.h>

typedef VEC(TilecDeclaration) Declarations;

static const char *copy_name(Arena *arena, const char *name)
{
    return arena_string(arena, name, strlen(name));
}

static const char *spelling(Arena *arena, const Expr *expr)
{
    return arena_string(arena, expr->span.source->text + expr->span.offset, expr->span.length);
}

static TilecDeclaration declare_parameter(Arena *arena, const Parameter *parameter)
{
    const Item *axes = parameter->is_list ? parameter->shape.items + 1 : parameter->shape.items;
    TilecDeclaration declared = {
        .name = copy_name(arena, parameter->name.text),
        .is_list = parameter->is_list,
        .role = parameter->shape.count ? tensor_role(parameter->access) : TILEC_SCALAR,
        .rank = parameter->shape.count - parameter->is_list,
        .type = spelling(arena, parameter->elem),
        .first_axis = parameter->shape.count ? spelling(arena, axes[0].expr) : NULL,
        .other_axes = "",
    };
    for (int i = 1; i < declared.rank; i++)
        declared.other_axes =
            arena_format(arena, "%s%s%s", declared.other_axes, i > 1 ? ", " : "", spelling(arena, axes[i].expr));
    const Expr *condition = parameter->condition;
    for (; condition && condition->kind == EXPR_UNARY && condition->op == TOKEN_BANG; condition = condition->base)
        declared.negated = !declared.negated;
    if (condition && condition->kind == EXPR_NAME)
        declared.condition = copy_name(arena, condition->text);
    return declared;
}

static void declare_kernel(Arena *arena, const KernelSyntax *kernel, Declarations *all)
{
    FOR_EACH (knob, &kernel->knobs)
        PUSH(arena, all, (TilecDeclaration){.name = copy_name(arena, knob->name.text), .is_knob = true});
    FOR_EACH (parameter, &kernel->parameters)
        PUSH(arena, all, declare_parameter(arena, parameter));
}

const TilecDeclaration *tilec_program_declarations(TilecReport *report, const TilecProgram *program, int kernel)
{
    Declarations all = {0};
    if (program->parsed && tilec_program_kernel(program, kernel))
        declare_kernel(report->arena, &program->parsed->files.items[0]->syntax.kernels.items[kernel], &all);
    PUSH(report->arena, &all, (TilecDeclaration){0});
    return all.items;
}
