/* `ptx`: one instruction for each element, with a fn that computes the same for the interpreter. */
#include "frontend/check/builtin.h"

#include "ir/core/explicit.h"

#include <ctype.h>
#include <string.h>

enum { FALLBACK, TEXT, TYPE, OPERAND };

/* Brings the text to the one spelling that the IR takes. An opcode alone gets the result and the operands in order. */
static const char *instruction_text(Checker *cx, const char *given, int operands)
{
    Text text = {.arena = cx->arena};
    bool spaced = false;
    bool bare = true;
    for (const char *at = given; *at && count_work(cx, 1); at++) {
        if (*at == ' ' || *at == '\t') {
            spaced = text.length > 0;
            continue;
        }
        if (*at == ';' && !at[1 + strspn(at + 1, " \t")])
            break;
        bare &= !spaced;
        text_put(&text, spaced && *at != ',' ? " " : "");
        text_append(&text, *at == '%' && isdigit((unsigned char)at[1]) ? "$" : at, 1);
        spaced = false;
    }
    for (int i = 0; bare && i <= operands; i++)
        text_format(&text, "%s $%d", i ? "," : "", i);
    text_put(&text, ";");
    return text_string(&text);
}

static bool require_register(Checker *cx, Elem elem)
{
    if (!has_ptx_register(elem))
        fail(cx, "PTX has no register for %s; convert or bitcast it to a wider type", elem_info[elem].name);
    return has_ptx_register(elem);
}

/* A plain number takes the type of the first operand that has one, or else the result's. */
static bool type_operands(Checker *cx, Term *operands, int count, Elem otherwise)
{
    Elem elem = otherwise;
    for (int i = count - 1; i >= 0; i--) {
        if (!require_tile(cx, operands[i], "ptx"))
            return false;
        elem = is_untyped(operands[i]) ? elem : operands[i].elem;
    }
    for (int i = 0; i < count; i++) {
        operands[i] = is_untyped(operands[i]) ? widen(cx, operands[i], elem, "the other operand") : operands[i];
        if (is_error(operands[i]) || !require_register(cx, operands[i].elem))
            return false;
    }
    return true;
}

static bool fill_fallback(Checker *cx, Op *op, Term fallback)
{
    Region region;
    bool in_fold = cx->in_fold;
    cx->in_fold = true;
    region_open(cx, &region, REGION_FOLD, op->regions[0]);
    Term elements[MAX_INLINE_OPERANDS];
    for (int i = 0; i < op->operand_count; i++)
        elements[i] = term_value(block_add_argument(cx->b.kernel, cx->b.block, type_scalar(operand(op, i)->type.elem)));
    Term computed = call_with(cx, fallback, elements, op->operand_count);
    Value *element = coerce(cx, computed, result(op, 0)->type.elem, (Shape){0}, "the fallback's result");
    if (element)
        build_op(&cx->b, OP_YIELD, OPERANDS(element));
    bool ok = element && require_scalar_code(cx, op->regions[0], "a fallback works on");
    region_close(cx, &region);
    cx->in_fold = in_fold;
    return ok;
}

Term builtin_ptx(Checker *cx, const Call *call)
{
    Term *arguments = call->arguments;
    int count = call->positional - 2;
    if (!cx->in_grid)
        return fail(cx, "ptx works only inside a grid");
    if (count < 1 || count > MAX_INLINE_OPERANDS || arguments[TEXT].kind != TERM_STRING)
        return fail(cx, "ptx takes an instruction in quotes, the result's type, and 1 to %d operands",
                    MAX_INLINE_OPERANDS);
    if (arguments[FALLBACK].kind == TERM_NOTHING)
        return fail(cx, "ptx needs 'fallback = f', a function that computes the same on the interpreter");
    const char *text = instruction_text(cx, arguments[TEXT].string, count);
    const char *fault = instruction_fault(cx->arena, text, count);
    if (fault)
        return fail(cx, "the text of ptx must be one pure instruction: %s", fault);

    Term *operands = arguments + OPERAND;
    Elem elem = arguments[TYPE].elem;
    Shape shape;
    if (!require_type(cx, arguments[TYPE], "the second argument") || !require_register(cx, elem) ||
        !type_operands(cx, operands, count, elem) || !common_shape(cx, operands, count, &shape))
        return ERROR_TERM;
    Value *values[MAX_INLINE_OPERANDS];
    for (int i = 0; i < count; i++)
        values[i] = coerce(cx, operands[i], operands[i].elem, shape, "an operand");
    Value *computed = build_value(&cx->b, OP_INLINE, type_tile(elem, shape), values, count);
    attr_set_string(cx->b.kernel, computed->def, ATTR_TEXT, text);
    return fill_fallback(cx, computed->def, arguments[FALLBACK]) ? term_value(computed) : ERROR_TERM;
}
