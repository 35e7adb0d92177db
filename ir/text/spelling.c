/* Words and numbers of the text form. */
#include "ir/text/spelling.h"

#include "ir/core/access.h"
#include "ir/core/scalar.h"
#include "ir/text/print.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const type_kind_words[] = {
    [TYPE_TILE] = "tile",       [TYPE_TENSOR] = "tensor", [TYPE_SHARED] = "shared", [TYPE_FUTURE] = "future",
    [TYPE_CHANNEL] = "channel", [TYPE_SIGNAL] = "signal", [TYPE_TMEM] = "tmem",
};
const int type_kind_count = LENGTH(type_kind_words);

const char *const level_words[LEVEL_COUNT] = {"register", "lane", "warp", "block"};

const char *box_word(int entry)
{
    return entry == BOX_POINT ? "point" : entry == BOX_GATHER ? "gather" : NULL;
}

bool names_its_result(const Op *op)
{
    return (op->kind == OP_EXTENT || op->kind == OP_SCALAR || op->kind == OP_TENSOR) && op->results.count == 1;
}

/* Switches this thread alone, and returns what to give to leave_c_locale. */
static locale_t enter_c_locale(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t before)
{
    locale_t c = uselocale(before);
    if (c != before)
        freelocale(c);
}

void text_float(Text *out, const char *format, double number)
{
    locale_t before = enter_c_locale();
    text_format(out, format, isnan(number) ? NAN : number);
    leave_c_locale(before);
}

static bool parse_unsigned(const char *digits, const char *ending, uint64_t *number)
{
    if (*digits < '0' || *digits > '9')
        return false;
    char *end = NULL;
    errno = 0;
    *number = strtoull(digits, &end, strncmp(digits, "0x", 2) == 0 ? 16 : 10);
    return errno == 0 && strcmp(end, ending) == 0;
}

static bool parse_integer(Elem elem, const char *word, uint64_t *bits)
{
    bool negative = *word == '-';
    uint64_t magnitude = 0;
    if (!parse_unsigned(word + negative, "", &magnitude))
        return false;
    *bits = negative ? -magnitude : magnitude;
    return magnitude <= (negative ? -scalar_min(elem) : scalar_max(elem));
}

static bool parse_float(Elem elem, const char *word, uint64_t *bits)
{
    static const char nan_prefix[] = "nan(";
    if (strncmp(word, nan_prefix, strlen(nan_prefix)) == 0)
        return parse_unsigned(word + strlen(nan_prefix), ")", bits) && scalar_wrap(elem, *bits) == *bits &&
               isnan(scalar_to_double(elem, *bits));

    char *end = NULL;
    locale_t before = enter_c_locale();
    double number = strtod(word, &end);
    leave_c_locale(before);
    *bits = scalar_from_double(elem, number);
    return end != word && !*end && (!isnan(number) || strcmp(word, "nan") == 0);
}

bool scalar_parse(Elem elem, const char *word, uint64_t *bits)
{
    if (elem == ELEM_BOOL) {
        *bits = strcmp(word, "true") == 0;
        return *bits || strcmp(word, "false") == 0;
    }
    return elem_is(elem, CLASS_ANY_FLOAT) ? parse_float(elem, word, bits) : parse_integer(elem, word, bits);
}

static const char *float_string(Arena *arena, Elem elem, uint64_t bits)
{
    const double largest_in_full = 1e9;
    double number = scalar_to_double(elem, bits);
    if (isnan(number))
        return bits == scalar_from_double(elem, NAN) ? "nan" : arena_format(arena, "nan(0x%" PRIx64 ")", bits);
    if (number == floor(number) && fabs(number) < largest_in_full)
        return arena_format(arena, "%s%d.0", signbit(number) ? "-" : "", (int)fabs(number));

    for (int digits = elem_is(elem, CLASS_MICROSCALING) ? FLT_DIG : 1;; digits++) { /* or 1.5 might be "2" */
        Text text = {.arena = arena};
        text_float(&text, arena_format(arena, "%%.%dg", digits), number);
        uint64_t read = 0;
        if (digits == DBL_DECIMAL_DIG || (parse_float(elem, text_string(&text), &read) && read == bits))
            return text_string(&text);
    }
}

const char *scalar_string(Arena *arena, Elem elem, uint64_t bits)
{
    if (elem == ELEM_BOOL)
        return bits ? "true" : "false";
    if (elem_is(elem, CLASS_SIGNED))
        return arena_format(arena, "%" PRId64, (int64_t)bits);
    return elem_is(elem, CLASS_ANY_FLOAT) ? float_string(arena, elem, bits) : arena_format(arena, "%" PRIu64, bits);
}
