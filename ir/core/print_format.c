#include "ir/core/print_format.h"

#include <string.h>

enum { MOST_FLAGS = 5, MOST_DIGITS = 3 };

static const char *skip(const char *at, const char *characters, int at_most)
{
    for (; at_most && *at && strchr(characters, *at); at_most--)
        at++;
    return at;
}

int conversion_length(const char *at)
{
    if (at[1] == 'v' || at[1] == '%')
        return 2;
    const char *letter = skip(skip(at + 1, "-+ #0", MOST_FLAGS), "0123456789", MOST_DIGITS);
    if (*letter == '.')
        letter = skip(letter + 1, "0123456789", MOST_DIGITS);
    return *letter && strchr("diuoxXaAeEfFgG", *letter) ? (int)(letter + 1 - at) : 0;
}

Conversion conversion_for(Arena *arena, const char *at, Elem elem)
{
    if (at[1] == 'v' && elem == ELEM_BOOL)
        return (Conversion){NULL, elem, elem};
    if (at[1] == 'v')
        at = elem_is(elem, CLASS_SIGNED) ? "%d" : elem_is(elem, CLASS_UNSIGNED) ? "%u" : "%g";
    int length = conversion_length(at);
    char letter = at[length - 1];
    if (!strchr("diuoxX", letter))
        return (Conversion){arena_string(arena, at, (size_t)length), ELEM_F64, ELEM_F64};
    const char *format = arena_format(arena, "%.*sll%c", length - 1, at, letter);
    if (letter == 'd' || letter == 'i')
        return (Conversion){format, ELEM_I64, ELEM_I64};
    return (Conversion){format, elem_is(elem, CLASS_SIGNED) ? elem - ELEM_I8 + ELEM_U8 : ELEM_U64, ELEM_U64};
}

Shape printed_shape(const char *at, Shape shape)
{
    return at[1] == 'v' && shape.rank ? (Shape){1, {shape_elements(shape)}} : shape;
}

const char *ahead_of_element(Arena *arena, Shape shape, int number)
{
    int ending = 0; /* axes */
    for (int size = 1; ending < shape.rank && number % (size *= shape.dim[shape.rank - 1 - ending]) == 0;)
        ending++;
    bool is_first = number == 0, is_past_last = number == shape_elements(shape);
    return arena_format(arena, "%.*s%s%.*s", is_first ? 0 : ending, "]]]]]]]]", is_first || is_past_last ? "" : ", ",
                        is_past_last ? 0 : ending, "[[[[[[[[");
}
