/* Lowering a program: the definitions, then the consts, then each kernel once for each combination of its choices. */
#include "frontend/check/builtin.h"

#include <string.h>

static const FileSyntax *main_syntax(const Checker *cx)
{
    return &cx->program->files.items[0]->syntax;
}

static bool is_definable(const Checker *cx, const char *name)
{
    FOR_EACH (kernel, &main_syntax(cx)->kernels) {
        FOR_EACH (knob, &kernel->knobs) {
            if (strcmp(knob->name.text, name) == 0)
                return true;
        }
    }
    const Global *global = program_find(cx->program, cx->program->files.items[0], name);
    return global && global->value;
}

static const char *knob_names(Checker *cx)
{
    enum { MOST_BYTES = 200 };
    NameTable seen = {0};
    Text names = {.arena = cx->arena};
    FOR_EACH (kernel, &main_syntax(cx)->kernels) {
        FOR_EACH (knob, &kernel->knobs) {
            const void **entry = name_entry(cx->arena, &seen, knob->name.text, strlen(knob->name.text));
            if (!*entry && names.length < MOST_BYTES)
                text_format(&names, "%s%s", names.length ? ", " : "; its knobs include ", knob->name.text);
            *entry = knob;
        }
    }
    return text_string(&names);
}

/* The expressions go into `arena`, since operations may get their spans. */
static void parse_definition(Checker *cx, Arena *arena, Definition definition)
{
    size_t length = strlen(definition.expression);
    if (!is_definable(cx, definition.name)) {
        fail(cx, "-D %s names no knob or const of '%s'%s", definition.name, program_source(cx->program, 0)->path,
             knob_names(cx));
        return;
    }
    if (length > MAX_SOURCE_BYTES) {
        fail(cx, "the value of -D %s is past the limit of %d MiB", definition.name, MAX_SOURCE_BYTES >> 20);
        return;
    }
    int errors = cx->diagnostics->errors;
    const char *path = arena_format(arena, "-D %s", definition.name);
    const Source *source = source_create(arena, cx->diagnostics, path, definition.expression, length);
    if (source)
        *name_entry(cx->arena, &cx->definitions, definition.name, strlen(definition.name)) =
            parse_lone_expression(arena, cx->diagnostics, source);
    cx->errors += cx->diagnostics->errors - errors;
}

static bool is_selected(const Checker *cx, const KernelSyntax *kernel)
{
    return !cx->options->kernel || strcmp(cx->options->kernel, kernel->name.text) == 0;
}

static const KernelSyntax *first_selected(Checker *cx)
{
    Text names = {.arena = cx->arena};
    FOR_EACH (kernel, &main_syntax(cx)->kernels) {
        if (is_selected(cx, kernel))
            return kernel;
        text_format(&names, "%s%s", names.length ? ", " : "", kernel->name.text);
    }
    const Source *source = program_source(cx->program, 0);
    if (names.length) {
        fail(cx, "'%s' has no kernel '%s'; it has %s", source->path, cx->options->kernel, text_string(&names));
    } else {
        set_span(cx, (Span){source, .line = 1});
        fail(cx, "this file has no kernel");
    }
    return NULL;
}

/* Consts are computed in a kernel that is thrown away. */
const KernelSyntax *begin_lowering(Checker *cx, Arena *arena)
{
    cx->arena = arena_create();
    cx->frame = NEW(cx->arena, Frame);
    cx->frame->file = cx->program->files.items[0];
    cx->consts = NEW_ARRAY(cx->arena, ConstState, cx->program->globals.count);
    declare_builtins(cx);
    begin_kernel(cx, cx->arena, (Name){.text = ""});
    for (int i = 0; i < cx->options->definition_count; i++)
        parse_definition(cx, arena, cx->options->definitions[i]);
    if (cx->errors)
        return NULL;
    FOR_EACH (global, &cx->program->globals) {
        if ((*global)->value)
            const_value(cx, *global);
    }
    return first_selected(cx);
}

static Kernel *lower_kernel(Checker *cx, Arena *arena, const KernelSyntax *kernel, Choices *choices)
{
    begin_kernel(cx, arena, kernel->name);
    if (!kernel->has_grid)
        fail(cx, "the kernel '%s' has no grid; for a single point, write 'grid _ in 0..1 { ... }'", kernel->name.text);
    declare_extents(cx, kernel);
    declare_knobs(cx, kernel, choices);
    declare_parameters(cx, kernel);
    cx->kernel_options = (Op){.kind = OP_GRID};
    apply_options(cx, kernel->options, OP_GRID, &cx->kernel_options);
    check_body(cx, kernel->body);
    unbind_to(cx, NULL);
    if (!cx->errors)
        pack_tensors(cx);
    if (!cx->errors)
        flatten_launch_control(cx);
    if (!cx->errors)
        prepare_for_launch(cx);
    return cx->b.kernel;
}

/* Counts up with the last knob fastest. False after the last combination. */
static bool next_combination(Choices *choices)
{
    for (int i = choices->count - 1; i >= 0; i--) {
        if (++choices->picked[i] < choices->available[i])
            return true;
        choices->picked[i] = 0;
    }
    return false;
}

static void lower_choices(Checker *cx, Arena *arena, const KernelSyntax *kernel, Module *module)
{
    Choices choices = {0};
    int errors = cx->errors;
    for (int count = 0; count < MAX_KNOB_CHOICES; count++) {
        Kernel *lowered = lower_kernel(cx, arena, kernel, &choices);
        PUSH(arena, &module->kernels, lowered);
        if (cx->errors > errors || !next_combination(&choices))
            return;
    }
    set_span(cx, kernel->name.span);
    fail(cx, "the choices of this kernel's knobs have more than %d combinations, which is the limit; fix some with -D",
         MAX_KNOB_CHOICES);
}

Module *frontend_lower(Arena *arena, Diagnostics *diagnostics, const Program *program, const LowerOptions *options)
{
    Checker cx = {.diagnostics = diagnostics, .program = program, .options = options};
    Module *module = NEW(arena, Module);
    if (begin_lowering(&cx, arena)) {
        FOR_EACH (kernel, &main_syntax(&cx)->kernels) {
            if (is_selected(&cx, kernel) && !cx.halted)
                lower_choices(&cx, arena, kernel, module);
        }
    }
    arena_destroy(cx.arena);
    return cx.errors ? NULL : module;
}

/* Knobs may still lack the arguments that they follow, so a condition that is not yet known counts as true. */
bool frontend_parameters(Arena *arena, Diagnostics *diagnostics, const Program *program, const LowerOptions *options,
                         ParameterRoles *roles)
{
    Checker cx = {.diagnostics = diagnostics, .program = program, .options = options};
    const KernelSyntax *kernel = begin_lowering(&cx, arena);
    bool ok = kernel && !cx.errors;
    *roles = (ParameterRoles){0};
    if (ok) {
        cx.quiet = true;
        declare_extents(&cx, kernel);
        declare_knobs(&cx, kernel, &(Choices){0});
        FOR_EACH (parameter, &kernel->parameters) {
            if (!is_const_bool(parameter_is_passed(&cx, parameter), false))
                PUSH(arena, roles,
                     (ParameterRole){parameter->name.text, parameter->shape.count > 0, parameter->access,
                                     parameter->is_list});
        }
    }
    arena_destroy(cx.arena);
    return ok && !cx.halted;
}
