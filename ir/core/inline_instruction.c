/* The text of an `inline`, which goes into PTX as it stands. So it may hold nothing but one instruction that computes
 * a value from its operands: no second statement, comment, label, address or register by name.
 *
 *     instruction = OPCODE {"." MODIFIER} " $0" {"," [" "] operand} ";"
 *     operand     = ["-" | "!"] ("$" DIGIT | NUMBER) */
#include "ir/core/explicit.h"

#include <string.h>

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

static const char *const pure_opcodes[] = {
    "abs",  "add",   "and",  "bfe", "bfi", "bfind", "bmsk", "brev", "clz",   "cnot",  "copysign", "cos",  "cvt",
    "div",  "dp2a",  "dp4a", "ex2", "fma", "fns",   "lg2",  "lop3", "mad",   "mad24", "max",      "min",  "mov",
    "mul",  "mul24", "neg",  "not", "or",  "popc",  "prmt", "rcp",  "rem",   "rsqrt", "sad",      "selp", "set",
    "setp", "shf",   "shl",  "shr", "sin", "slct",  "sqrt", "sub",  "szext", "tanh",  "testp",    "xor",
};

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

static bool is_pure(const char *opcode, size_t length)
{
    for (int i = 0; i < LENGTH(pure_opcodes); i++) {
        if (is_word(opcode, length, pure_opcodes[i]))
            return true;
    }
    return false;
}

static bool skip(const char **at, const char *word)
{
    bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static bool skip_operand(const char **at, int operands)
{
    *at += **at == '-' || **at == '!';
    bool placeholder = skip(at, "$");
    const char *start = *at;
    if (!strspn(start, DIGITS))
        return false;
    *at += strspn(start, placeholder ? DIGITS : DIGITS "abcdefABCDEFxXU.");
    return !placeholder || (*at == start + 1 && *start != '0' && *start - '0' <= operands);
}

const char *instruction_fault(Arena *arena, const char *text, int operands)
{
    size_t length = strspn(text, LOWER_CASE DIGITS);
    if (!length)
        return "it must start with an opcode";
    if (!is_pure(text, length))
        return arena_format(arena, "`%.*s` is not an opcode that only computes a value", (int)length, text);

    const char *at = text + length;
    while (skip(&at, ".")) {
        length = strspn(at, LOWER_CASE DIGITS "N");
        if (!length || is_word(at, length, "cc"))
            return "a modifier is a word after a dot, and cannot be `cc`";
        at += length;
    }
    if (!skip(&at, " $0"))
        return "the result, $0, must follow the opcode";
    while (skip(&at, ",")) {
        skip(&at, " ");
        if (!skip_operand(&at, operands))
            return arena_format(arena, "each operand must be a number, or from $1 to $%d", operands);
    }
    return strcmp(at, ";") == 0 ? NULL : "nothing but operands and one `;` may follow the result";
}
