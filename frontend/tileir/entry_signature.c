/* The text of `--signature`, and the check that any signature fits its function.
 *
 *     signature = [argument {"," argument}]
 *     argument  = NAME ":" (TYPE | ["list"] TYPE sizes [":" sizes] ["aliased"])
 *     sizes     = "[" [size {"," size}] "]"
 *     size      = "?" | INTEGER */
#include "frontend/tileir/entry_signature.h"

#include "ir/support/name_table.h"
#include "ir/support/scanner.h"

#include <string.h>

Elem with_sign(Elem elem, bool is_signed)
{
    if (!elem_is(elem, is_signed ? CLASS_UNSIGNED : CLASS_SIGNED))
        return elem;
    return (Elem)((int)elem + (is_signed ? ELEM_I8 - ELEM_U8 : ELEM_U8 - ELEM_I8));
}

static Elem parse_elem(Scanner *s)
{
    for (int elem = 0; elem < ELEM_COUNT; elem++) {
        if (scan_accept(s, elem_info[elem].name))
            return (Elem)elem;
    }
    scan_expected(s, "a type such as f32");
    return ELEM_F32;
}

/* After the `[`. Returns their number. */
static int parse_sizes(Scanner *s, int64_t *sizes)
{
    int count = 0;
    while (!s->failed && !scan_accept(s, "]")) {
        if (count && !scan_accept(s, ","))
            scan_expected(s, "`,` or `]`");
        if (count == MAX_RANK)
            scan_fail(s, scan_here(s), "tilec does not support arrays of more than %d axes", MAX_RANK);
        else
            sizes[count++] = scan_accept(s, "?") ? DYNAMIC : scan_integer(s, 0, INT64_MAX, "`?` or a number");
    }
    return count;
}

static Argument parse_argument(Scanner *s)
{
    Span start = scan_here(s);
    Argument argument = {.name = scan_word(s, "", "an argument's name")};
    if (!is_identifier(argument.name))
        scan_fail(s, scan_since(s, start), "an argument's name cannot begin with a digit");
    scan_expect(s, ":");
    bool is_list = scan_accept(s, "list");
    argument.elem = parse_elem(s);
    if (is_list)
        scan_expect(s, "[");
    else if (!scan_accept(s, "["))
        return argument;

    argument.kind = is_list ? ARGUMENT_LIST : ARGUMENT_ARRAY;
    argument.rank = parse_sizes(s, argument.shape);
    argument.has_strides = scan_accept(s, ":");
    if (argument.has_strides) {
        scan_expect(s, "[");
        if (parse_sizes(s, argument.strides) != argument.rank)
            scan_fail(s, scan_since(s, start), "'%s' needs as many strides as extents", argument.name);
    }
    argument.aliased = scan_accept(s, "aliased");
    return argument;
}

static bool parse_signature(Arena *arena, Diagnostics *diagnostics, const char *text, Arguments *arguments)
{
    Source *source = NEW(diagnostics->arena, Source);
    *source = (Source){"--signature", arena_string(diagnostics->arena, text, strlen(text)), strlen(text)};
    Scanner s = scanner_start(arena, diagnostics, source);
    while (!scan_at_end(&s) && arguments->count <= MAX_LIST_LENGTH) {
        if (arguments->count && !scan_accept(&s, ","))
            scan_expected(&s, "`,`");
        PUSH(arena, arguments, parse_argument(&s));
    }
    return !s.failed;
}

static const char *describe_parameter(Arena *arena, const DecodedType *type)
{
    if (type->tag != TAG_TILE || type->shape.count)
        return "no scalar";
    const NumberFormat *format = type->inner->format;
    return format ? format->name : arena_format(arena, "a pointer to %s", type->inner->inner->format->name);
}

/* Whether the type is that of the argument's parameter with this index. */
static bool fits_parameter(const Argument *argument, int index, const DecodedType *type)
{
    if (type->tag != TAG_TILE || type->shape.count)
        return false;
    if (index > 0)
        return is_tile_of(type, TAG_I32) || is_tile_of(type, TAG_I64);
    if (is_tile_of(type, TAG_POINTER) != (argument->kind != ARGUMENT_SCALAR))
        return false;
    const DecodedType *number = argument->kind == ARGUMENT_SCALAR ? type->inner : type->inner->inner;
    return number->format->elem == (int)(argument->kind == ARGUMENT_LIST ? ELEM_I64 : with_sign(argument->elem, true));
}

/* Gives each argument its parameters. Returns null, or why they do not fit. */
static const char *place_arguments(Arena *arena, const Function *function, Arguments arguments)
{
    DecodedValues parameters = function->body.arguments;
    int next = 0;
    FOR_EACH (argument, &arguments) {
        argument->first = next;
        for (int i = 0; i < parameter_count(argument); i++, next++) {
            if (next < parameters.count && !fits_parameter(argument, i, parameters.items[next]->type))
                return arena_format(arena, "'%s' would take parameter %d, which is %s", argument->name, next + 1,
                                    describe_parameter(arena, parameters.items[next]->type));
        }
    }
    return next == parameters.count
               ? NULL
               : arena_format(arena, "it makes %d parameters, and the entry has %d", next, parameters.count);
}

static bool has_supported_parameters(Arena *arena, Diagnostics *diagnostics, const Function *function)
{
    FOR_EACH (parameter, &function->body.arguments) {
        const DecodedType *type = (*parameter)->type;
        const DecodedType *number = type->tag != TAG_TILE ? NULL
                                    : type->inner->format ? type->inner
                                                          : type->inner->inner;
        if (number && !type->shape.count && number->format->elem != NO_ELEM && number->tag != TAG_E2M1)
            continue;
        report_error(diagnostics, function->span, "tilec does not support a parameter that is %s",
                     describe_parameter(arena, type));
        return false;
    }
    return true;
}

static void name_arguments(Arena *arena, Arguments arguments)
{
    for (int i = 0; i < arguments.count; i++)
        arguments.items[i].name = arena_format(arena, "arg%d", i);
}

/* A symbol that only looks mangled is ignored. */
static bool deduce_signature(Arena *arena, Diagnostics *diagnostics, const Function *function, Arguments *arguments)
{
    if (demangle(arena, function->symbol, arguments)) {
        name_arguments(arena, *arguments);
        if (!place_arguments(arena, function, *arguments))
            return true;
    }
    *arguments = (Arguments){0};
    if (!infer_arguments(arena, diagnostics, function, arguments))
        return false;
    name_arguments(arena, *arguments);
    return true;
}

bool find_signature(Arena *arena, Diagnostics *diagnostics, const Function *function, const char *text,
                    Arguments *arguments)
{
    *arguments = (Arguments){0};
    if (!has_supported_parameters(arena, diagnostics, function) ||
        !(text ? parse_signature(arena, diagnostics, text, arguments)
               : deduce_signature(arena, diagnostics, function, arguments)))
        return false;
    const char *fault = place_arguments(arena, function, *arguments);
    if (fault) {
        report_error(diagnostics, function->span, "the signature does not fit '%s': %s", function->name, fault);
        report_note(diagnostics, (Span){0},
                    "an array of rank n is a pointer, n extents and n strides; a constant is none");
        return false;
    }
    infer_strides(arena, function, *arguments);
    return true;
}
