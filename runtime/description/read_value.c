/* The parts that lines are made of, and the `let` lines that define values. */
#include "runtime/description/reader.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    int operands;
} operations[] = {
#define X(id, name, operands) {#name, operands},
    FORMULA_OPERATIONS(X)
#undef X
};

/* A list's capacity is a power of two. */
void *reader_reserve(Reader *r, void *items, int count, size_t item_bytes)
{
    if (r->tokens->failed || (count & (count - 1)))
        return items;
    void *larger = realloc(items, item_bytes * (count ? 2 * (size_t)count : 1));
    if (!larger)
        tokens_fail(r->tokens, "out of memory");
    return larger ? larger : items;
}

void reader_limit(Reader *r, int count, int limit, const char *what)
{
    if (count >= limit)
        tokens_fail(r->tokens, "there are more than %d %s", limit, what);
}

int read_int(Reader *r, const char *what, int least, int most)
{
    return (int)tokens_integer(r->tokens, what, least, most);
}

TilecType read_type(Reader *r)
{
    for (TilecType type = TILEC_BOOL; (int)type < NUMBER_TYPES; type++)
        if (tokens_accept(r->tokens, number_types[type].name))
            return type;
    tokens_expected(r->tokens, "a type");
    return TILEC_BOOL;
}

int parameter_named(const TilecKernel *kernel, Word name)
{
    for (int i = 0; i < kernel->parameters.count; i++)
        if (word_is(name, kernel->parameters.items[i].name))
            return i;
    return -1;
}

int reader_accept_numbered(Reader *r, char sigil, const char *what, int count)
{
    Word word = tokens_peek(r->tokens);
    if (*word.start != sigil)
        return -1;
    tokens_skip(r->tokens, (Word){word.start, 1});
    int number = read_int(r, what, 0, count - 1);
    return r->tokens->failed ? -1 : number;
}

static int add_formula(Reader *r, Formula formula)
{
    int slot = r->kernel->parameters.count + r->variant->formulas.count;
    reader_limit(r, slot, LIMIT_SLOTS, "values in a variant");
    return APPEND(r, r->variant->formulas, formula) ? slot : NO_SLOT;
}

TilecType slot_type(const Reader *r, int slot)
{
    int parameters = r->kernel->parameters.count;
    if (slot == NO_SLOT)
        return TILEC_BOOL;
    return slot < parameters ? r->kernel->parameters.items[slot].type
                             : r->variant->formulas.items[slot - parameters].to;
}

/* value = "%" NUMBER | INTEGER | NAME */
int read_value(Reader *r)
{
    int number = reader_accept_numbered(r, '%', "the number of an earlier value", r->numbered_count);
    if (number >= 0)
        return r->numbered[number];
    Word word = tokens_peek(r->tokens);
    if (word.length && strchr("-0123456789", *word.start)) {
        int64_t literal = tokens_integer(r->tokens, "an i64", INT64_MIN, INT64_MAX);
        return add_formula(r, (Formula){.kind = FORMULA_CONST, .to = TILEC_I64, .bits = (uint64_t)literal});
    }
    int parameter = parameter_named(r->kernel, word);
    if (parameter < 0 || parameter_is_tensor(&r->kernel->parameters.items[parameter])) {
        tokens_expected(r->tokens, "a value");
        return NO_SLOT;
    }
    tokens_skip(r->tokens, word);
    return parameter;
}

static void check_type(Reader *r, TilecType type, TilecType wanted)
{
    if (type != wanted)
        tokens_fail(r->tokens, "a value is %s, but must be %s", number_types[type].name, number_types[wanted].name);
}

int read_typed(Reader *r, TilecType wanted)
{
    int slot = read_value(r);
    check_type(r, slot_type(r, slot), wanted);
    return slot;
}

/* shape = "[" {value} "]" */
int read_shape(Reader *r, int *slots)
{
    int rank = 0;
    tokens_expect(r->tokens, "[");
    while (rank < TILEC_MAX_RANK && !r->tokens->failed && !word_is(tokens_peek(r->tokens), "]"))
        slots[rank++] = read_typed(r, TILEC_I64);
    tokens_expect(r->tokens, "]");
    return rank;
}

/* tensor = "$" NUMBER | NAME */
int read_tensor_name(Reader *r, int *rank)
{
    *rank = 0;
    int scratch = reader_accept_numbered(r, '$', "the number of an earlier scratch tensor", r->variant->scratch.count);
    if (scratch >= 0) {
        *rank = r->variant->scratch.items[scratch].rank;
        return r->kernel->parameters.count + scratch;
    }
    Word word = tokens_peek(r->tokens);
    int parameter = parameter_named(r->kernel, word);
    if (parameter < 0 || !parameter_is_tensor(&r->kernel->parameters.items[parameter]))
        return tokens_expected(r->tokens, "a tensor");
    tokens_skip(r->tokens, word);
    *rank = r->kernel->parameters.items[parameter].rank + reader_is_list(r, parameter);
    return parameter;
}

bool reader_is_list(const Reader *r, int tensor)
{
    return tensor < r->kernel->parameters.count && r->kernel->parameters.items[tensor].is_list;
}

static FormulaKind read_operation(Reader *r)
{
    for (size_t kind = 0; kind < sizeof operations / sizeof *operations; kind++)
        if (tokens_accept(r->tokens, operations[kind].name))
            return (FormulaKind)kind;
    tokens_expected(r->tokens, "an operation");
    return FORMULA_CONST;
}

static void read_operands(Reader *r, Formula *formula)
{
    int count = operations[formula->kind].operands;
    for (int i = 0; i < 3; i++)
        formula->operands[i] = i < count ? read_value(r) : formula->operands[0];
    formula->from = slot_type(r, formula->operands[count - 1]);
    for (int i = 0; i < count; i++)
        check_type(r, slot_type(r, formula->operands[i]),
                   formula->kind == FORMULA_SELECT && i == 0 ? TILEC_BOOL : formula->from);
    bool compares = formula->kind >= FORMULA_EQ && formula->kind <= FORMULA_LE;
    if (formula->kind != FORMULA_CONVERT)
        check_type(r, formula->to, compares ? TILEC_BOOL : formula->from);
}

/* let "%" NUMBER "=" OPERATION TYPE ({value} | BITS) */
void read_let(Reader *r)
{
    if (reader_accept_numbered(r, '%', "the next value's number", INT_MAX) != r->numbered_count)
        tokens_fail(r->tokens, "the next value must be %%%d", r->numbered_count);
    tokens_expect(r->tokens, "=");
    Formula formula = {.kind = read_operation(r)};
    formula.to = read_type(r);
    if (formula.kind == FORMULA_CONST)
        formula.bits = number_wrap(formula.to, tokens_hexadecimal(r->tokens));
    else if (formula.kind == FORMULA_SM_COUNT)
        check_type(r, formula.to, TILEC_I64);
    else
        read_operands(r, &formula);
    int slot = add_formula(r, formula);
    if (slot != NO_SLOT)
        r->numbered[r->numbered_count++] = slot;
}
