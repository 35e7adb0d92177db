#include "frontend/tile/suggestions.h"

#include <string.h>

typedef struct Suggestion {
    const char *words; /* with a space after each */
    const char *advice;
} Suggestion;

static const Suggestion names[] = {
    {"None ", "; a new axis is written 'none'"},
    {"True False ", "; write 'true' and 'false'"},
    {"float double half float16 float32 float64 bfloat16 ", "; the float types are f16, bf16, f32 and f64"},
    {"int long int8 int32 int64 uint8 uint32 ", "; the integer types are i8 to i64, and u8 to u64"},
    {"tl ct np torch ", "; functions need no prefix"},
    {"program_id bid blockIdx ", "; a grid's variables say which point this is"},
    {"dot matmul ", "; write a @ b"},
    {"trans transpose ", "; write x.T, or permute(x, axes)"},
    {"auto ", "; in the source, it can be a knob's whole default, as in <B = auto>"},
    {"relu ", "; write maximum(x, 0)"},
    {"mean ", "; divide sum(x, axis) by the number of elements that count"},
};

static const Suggestion tokens[] = {
    {"and or not ", "; the operators on bools are &&, || and !"},
    {"** ", "; write pow(a, b), or a product"},
    {"++ ", "; write += 1"},
    {"as ", "; convert with a call, as in f16(x)"},
    {"elif ", "; write 'else if'"},
    {"mut ", "; write 'var' for a name that can be assigned"},
};

static const char *find_advice(const Suggestion *suggestions, int count, const char *word, size_t length)
{
    for (int i = 0; i < count; i++) {
        for (const char *each = suggestions[i].words; *each; each += strcspn(each, " ") + 1) {
            if (strcspn(each, " ") == length && strncmp(each, word, length) == 0)
                return suggestions[i].advice;
        }
    }
    return "";
}

const char *advice_on_name(const char *name)
{
    return find_advice(names, LENGTH(names), name, strlen(name));
}

/* Whether a `//` comment is probably Python's integer division: it follows directly, and ends as code would. */
static bool is_division(const char *text)
{
    text += strspn(text, " \t");
    return strncmp(text, "//", 2) == 0 && strchr(";{,", text[strcspn(text, "\r\n") - 1]);
}

const char *advice_on_syntax(Span previous, Span found)
{
    if (!previous.source)
        return "";
    const char *before = previous.source->text + previous.offset;
    if (previous.line != found.line)
        return is_division(before + previous.length) ? "; '//' begins a comment, and '/' divides integers" : "";

    const char *advice = find_advice(tokens, LENGTH(tokens), found.source->text + found.offset, found.length);
    if (!*advice)
        advice = find_advice(tokens, LENGTH(tokens), before, previous.length);
    return *advice ? advice : find_advice(tokens, LENGTH(tokens), before, previous.length + found.length);
}
