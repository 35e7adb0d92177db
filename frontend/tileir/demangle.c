/* The signature in the symbol that cuTile gives a kernel by default.
 *
 *     symbol   = NAME "_K" CONVENTION {"_" argument}
 *     argument = "A" array | "L" {"g" HEX} ["i"] "A" array | "S" TYPE | "T" items | "D" STRING STRING items | constant
 *     items    = COUNT {argument}
 *     array    = RANK TYPE {"_" AXES {("s" | "i" | "t" | "v" | "l") NUMBER}} ["_" ["p" NUMBER] {"g" HEX} ["i"] ["u" |
 * "w"]]
 *
 * AXES is a set, in hex, of which `s` gives the extents and `t` the strides. `g` names a group of arrays that may
 * overlap, and a last `i` says that one may overlap itself. The other facts are in the body too. */
#include "frontend/tileir/entry_signature.h"

#include <string.h>

enum { MAX_SYMBOL_BYTES = 1 << 16, MAX_TUPLE_DEPTH = 64 };

typedef struct Demangler {
    Arena *arena;
    const char *at; /* null once the symbol has proved to be something else */
    Arguments *arguments;
} Demangler;

static bool next_is(const Demangler *m, const char *letters)
{
    return m->at && *m->at && strchr(letters, *m->at);
}

static bool accept(Demangler *m, const char *text)
{
    bool found = m->at && strncmp(m->at, text, strlen(text)) == 0;
    if (found)
        m->at += strlen(text);
    return found;
}

static void require(Demangler *m, bool holds)
{
    m->at = holds ? m->at : NULL;
}

static const char decimal[] = "0123456789", hexadecimal[] = "0123456789abcdef";

/* A long number wraps. */
static uint64_t take_digits(Demangler *m, const char *digits)
{
    uint64_t number = 0;
    require(m, next_is(m, digits));
    for (; next_is(m, digits); m->at++)
        number = number * strlen(digits) + (uint64_t)(strchr(digits, *m->at) - digits);
    return number;
}

static int64_t take_signed(Demangler *m)
{
    return (int64_t)(accept(m, "_") ? -take_digits(m, decimal) : take_digits(m, decimal));
}

/* Every `_` in a string escapes what follows, and `_z` ends it. */
static void skip_string(Demangler *m)
{
    while (m->at && !accept(m, "_z")) {
        accept(m, "_");
        m->at = *m->at ? m->at + 1 : NULL;
    }
}

/* Returns the word's length. */
static size_t skip_word(Demangler *m)
{
    size_t length = 0;
    for (; next_is(m, "abcdefghijklmnopqrstuvwxyz0123456789"); m->at++)
        length++;
    return length;
}

static Elem take_elem(Demangler *m)
{
    static const char *const spellings[ELEM_COUNT] = {
        [ELEM_BOOL] = "b8", [ELEM_E4M3] = "f8m3fn", [ELEM_E5M2] = "f8m2", [ELEM_E8M0] = "f8m0fnu"};
    accept(m, "t"); /* tf32 is held in f32 */
    const char *word = m->at;
    size_t length = skip_word(m);
    for (int elem = 0; word && elem < ELEM_COUNT; elem++) {
        const char *spelling = spellings[elem] ? spellings[elem] : elem_info[elem].name;
        if (strlen(spelling) == length && strncmp(word, spelling, length) == 0)
            return (Elem)elem;
    }
    require(m, false);
    return ELEM_F32;
}

static bool take_aliasing(Demangler *m)
{
    bool aliased = false;
    for (; accept(m, "g"); aliased = true)
        take_digits(m, hexadecimal);
    return accept(m, "i") || aliased;
}

static bool accept_separator(Demangler *m, const char *then)
{
    return next_is(m, "_") && m->at[1] && strchr(then, m->at[1]) && accept(m, "_");
}

static void take_axis_facts(Demangler *m, Argument *array)
{
    uint64_t axes = take_digits(m, hexadecimal);
    while (next_is(m, "sitvl")) {
        char fact = *m->at++;
        int64_t number = take_signed(m);
        require(m, number >= 0 || fact == 'l');
        for (int axis = 0; axis < array->rank && (fact == 's' || fact == 't'); axis++) {
            if (axes >> axis & 1)
                (fact == 's' ? array->shape : array->strides)[axis] = number;
        }
    }
}

static void take_array(Demangler *m, ArgumentKind kind, bool aliased)
{
    uint64_t rank = take_digits(m, decimal);
    require(m, rank <= MAX_RANK);
    Argument array = {.kind = kind, .elem = take_elem(m), .has_strides = true, .aliased = aliased};
    for (; m->at && array.rank < (int)rank; array.rank++)
        array.shape[array.rank] = array.strides[array.rank] = DYNAMIC;
    while (accept_separator(m, hexadecimal))
        take_axis_facts(m, &array);
    if (accept_separator(m, "pgiuw")) {
        if (accept(m, "p"))
            take_digits(m, decimal);
        array.aliased |= take_aliasing(m);
        skip_word(m);
    }
    PUSH(m->arena, m->arguments, array);
}

static void skip_constant(Demangler *m)
{
    if (accept(m, "B") || accept(m, "I")) {
        take_signed(m);
    } else if (accept(m, "F") || accept(m, "Cd_")) {
        skip_word(m);
    } else if (accept(m, "Cs_")) {
        skip_string(m);
    } else if (accept(m, "Ce_")) {
        for (int i = 0; i < 3; i++) /* an enumerator's module, class and name */
            skip_string(m);
    } else {
        require(m, accept(m, "Cn_"));
    }
}

static void take_argument(Demangler *m, int depth)
{
    require(m, depth < MAX_TUPLE_DEPTH);
    bool is_dataclass = accept(m, "D");
    for (int i = 0; i < 2 && is_dataclass; i++)
        skip_string(m);
    if (is_dataclass || accept(m, "T")) {
        for (uint64_t count = take_digits(m, decimal); m->at && count > 0; count--)
            take_argument(m, depth + 1);
    } else if (accept(m, "A")) {
        take_array(m, ARGUMENT_ARRAY, false);
    } else if (accept(m, "L")) {
        bool aliased = take_aliasing(m);
        require(m, accept(m, "A"));
        take_array(m, ARGUMENT_LIST, aliased);
    } else if (accept(m, "S")) {
        PUSH(m->arena, m->arguments, (Argument){.elem = take_elem(m)});
    } else {
        skip_constant(m);
    }
}

static const char *last_mark(const char *symbol)
{
    const char *last = NULL;
    for (const char *at = symbol; (at = strstr(at, "_K")); at++)
        last = at;
    return last;
}

bool demangle(Arena *arena, const char *symbol, Arguments *arguments)
{
    Demangler m = {arena, strnlen(symbol, MAX_SYMBOL_BYTES) < MAX_SYMBOL_BYTES ? last_mark(symbol) : NULL, arguments};
    require(&m, accept(&m, "_Kt"));
    take_digits(&m, decimal);
    while (accept(&m, "_"))
        take_argument(&m, 0);
    return m.at && !*m.at;
}

size_t unmangled_length(Arena *arena, const char *symbol)
{
    return demangle(arena, symbol, &(Arguments){0}) ? (size_t)(last_mark(symbol) - symbol) : strlen(symbol);
}
