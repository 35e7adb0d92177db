/* Matches an opcode against the tables of forms. Every word must be used, so nothing unknown is ever ignored. */
#include "ptx_program.h"

#include <stdlib.h>

enum { MAX_WORDS = 16 };

typedef struct Word {
    const char *text;
    size_t length;
} Word;

typedef struct Words {
    Word items[MAX_WORDS];
    int count;
} Words;

static const Form *const tables[] = {integer_forms,    float_forms,       move_forms,        control_forms,
                                     collective_forms, memory_forms,      barrier_forms,     mbarrier_forms,
                                     copy_forms,       matrix_move_forms, mma_forms,         wgmma_forms,
                                     tmem_forms,       tmem_order_forms,  tmem_product_forms};

/* What modifiers mean. One that a form allows and that is not here, such as a cache hint, changes no result. */
static const struct {
    const char *spellings;
    Opcode adds;
} meanings[] = {
    {"ftz", {.flags = FLAG_FTZ}},
    {"sat", {.flags = FLAG_SAT}},
    {"satfinite", {.flags = FLAG_SATFINITE}},
    {"relu", {.flags = FLAG_RELU}},
    {"NaN", {.flags = FLAG_NAN}},
    {"rni|rzi|rmi|rpi", {.flags = FLAG_INTEGRAL}},
    {"cc", {.flags = FLAG_CARRY}},
    {"hi", {.flags = FLAG_HIGH}},
    {"volatile|relaxed|acquire|release|acq_rel", {.flags = FLAG_STRONG}},
    {"acquire|acq_rel", {.flags = FLAG_ACQUIRE}},
    {"release|acq_rel", {.flags = FLAG_RELEASE}},
    {"nc", {.flags = FLAG_NONCOHERENT}},
    {"trans", {.flags = FLAG_TRANSPOSE}},
    {"multicast::cluster", {.flags = FLAG_MULTICAST}},
    {"L2::cache_hint", {.flags = FLAG_CACHE_HINT}},
    {"aligned", {.flags = FLAG_ALIGNED}},
    {"expect_tx", {.flags = FLAG_EXPECT}},
    {"sp|sp::ordered_metadata", {.flags = FLAG_SPARSE}},
    {"cta_group::2", {.flags = FLAG_PAIR}},
    {"pack::16b|unpack::16b", {.flags = FLAG_PACKED}},
    {"kind::mxf4|kind::mxf4nvf4", {.flags = FLAG_NIBBLES}},
    {"block_scale", {.flags = FLAG_BLOCK_SCALE}},
    {"block16|scale_vec::4X", {.flags = FLAG_BLOCK_16}},
    {"global|const", {.space = SPACE_GLOBAL}},
    {OWN_SHARED, {.space = SPACE_SHARED}},
    {"shared::cluster", {.space = SPACE_CLUSTER}},
    {"local", {.space = SPACE_LOCAL}},
    {"param|param::entry|param::func", {.space = SPACE_PARAM}},
    {"rz|rzi", {.rounding = ROUND_ZERO}},
    {"rm|rmi", {.rounding = ROUND_DOWN}},
    {"rp|rpi", {.rounding = ROUND_UP}},
    {"rna", {.rounding = ROUND_AWAY}},
    {"lt|le|ne|lo|ls|ltu|leu|neu|num", {.comparison = LESS}},
    {"eq|le|ge|ls|hs|equ|leu|geu|num", {.comparison = EQUAL}},
    {"gt|ge|ne|hi|hs|gtu|geu|neu|num", {.comparison = GREATER}},
    {"equ|neu|ltu|leu|gtu|geu|nan", {.comparison = UNORDERED}},
    {"add|popc", {.combine = COMBINE_ADD}},
    {"min", {.combine = COMBINE_MIN}},
    {"max", {.combine = COMBINE_MAX}},
    {"and", {.combine = COMBINE_AND}},
    {"or", {.combine = COMBINE_OR}},
    {"xor", {.combine = COMBINE_XOR}},
    {"inc", {.combine = COMBINE_INC}},
    {"dec", {.combine = COMBINE_DEC}},
    {"exch", {.combine = COMBINE_EXCH}},
    {"cas", {.combine = COMBINE_CAS}},
    {"1d", {.count = 1}},
    {"v2|2d", {.count = 2}},
    {"3d", {.count = 3}},
    {"v4|4d", {.count = 4}},
    {"5d", {.count = 5}},
    {"v8", {.count = 8}},
};

/* In a pattern, `#` stands for a number. */
static bool spells(const char *pattern, size_t length, Word word)
{
    const char *text = word.text;
    for (size_t i = 0; i < length; i++) {
        size_t run = pattern[i] == '#' ? strspn(text, "0123456789") : pattern[i] == *text;
        if (!run)
            return false;
        text += run;
    }
    return text == word.text + word.length;
}

/* Whether the word is one of the alternatives that `group` starts with. */
static bool is_among(const char *group, Word word)
{
    for (;; group++) {
        size_t length = strcspn(group, "|? ");
        if (spells(group, length, word))
            return true;
        group += length;
        if (*group != '|')
            return false;
    }
}

static bool matches(const char *pattern, const Words *words, bool in_order)
{
    unsigned unused = (1U << words->count) - 1;
    while (*pattern) {
        size_t length = strcspn(pattern, " ");
        unsigned candidates = in_order ? unused & -unused : unused;
        while (candidates && !is_among(pattern, words->items[__builtin_ctz(candidates)]))
            candidates &= candidates - 1;
        if (!candidates && pattern[length - 1] != '?')
            return false;
        unused &= ~(candidates & -candidates);
        pattern += length + (pattern[length] == ' ');
    }
    return !unused;
}

static void apply_modifier(Opcode *opcode, Word word)
{
    for (int i = 0; i < COUNT_OF(meanings); i++) {
        if (!is_among(meanings[i].spellings, word))
            continue;
        const Opcode *adds = &meanings[i].adds;
        opcode->flags |= adds->flags;
        opcode->comparison |= adds->comparison;
        opcode->rounding |= adds->rounding;
        opcode->combine |= adds->combine;
        opcode->count |= adds->count;
        if (!opcode->space) /* a copy names its destination first */
            opcode->space = adds->space;
    }
    if (is_among("x#", word))
        opcode->count = (int)strtol(word.text + 1, NULL, 10);
    if (is_among("m#n#k#", word)) {
        char *k;
        opcode->m = (int)strtol(word.text + 1, NULL, 10);
        opcode->n = (int)strtol(strchr(word.text, 'n') + 1, &k, 10);
        opcode->k = (int)strtol(k + 1, NULL, 10);
    }
}

static const Form *find_form(Word name, const Words *modifiers, const Words *types)
{
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Form *form = tables[i]; form->name; form++)
            if (is_among(form->name, name) && matches(form->types, types, true) &&
                matches(form->modifiers, modifiers, false))
                return form;
    return NULL;
}

bool opcode_decode(const char *text, Opcode *opcode)
{
    *opcode = (Opcode){.text = text};
    Word name = {text, strcspn(text, ".")};
    Words modifiers = {0}, types = {0};
    for (const char *rest = text + name.length; *rest;) {
        Word word = {rest + 1, strcspn(rest + 1, ".")};
        rest = word.text + word.length;
        Type type = type_named(word.text, word.length);
        if (modifiers.count == MAX_WORDS || (type != TYPE_COUNT && types.count == COUNT_OF(opcode->types)))
            return false;
        if (type == TYPE_COUNT) {
            modifiers.items[modifiers.count++] = word;
            apply_modifier(opcode, word);
        } else {
            types.items[types.count++] = word;
            opcode->types[opcode->type_count++] = type;
        }
    }
    opcode->count = MAX(opcode->count, 1);
    opcode->form = find_form(name, &modifiers, &types);
    return opcode->form;
}
