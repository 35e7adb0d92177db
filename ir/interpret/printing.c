/* `print`. The caller is given whole lines. */
#include "ir/interpret/interpreter.h"

#include "ir/core/print_format.h"
#include "ir/core/scalar.h"
#include "ir/text/spelling.h"

static void put_element(Text *line, Conversion conversion, Elem elem, Cell bits)
{
    bits = scalar_evaluate(OP_CONVERT, conversion.middle, elem, &bits);
    if (!conversion.format)
        text_put(line, bits ? "true" : "false");
    else if (conversion.wide == ELEM_F64)
        text_float(line, conversion.format, scalar_to_double(ELEM_F64, bits));
    else
        text_format(line, conversion.format, (long long)bits);
}

static void put_value(Interpreter *in, const char *at, const Value *value)
{
    Conversion conversion = conversion_for(in->line.arena, at, value->type.elem);
    Shape shape = printed_shape(at, value->type.shape);
    for (int i = 0; i < cell_count(in, value); i++) {
        text_put(&in->line, ahead_of_element(in->line.arena, shape, i));
        put_element(&in->line, conversion, value->type.elem, cells(in, value)[i]);
    }
    text_put(&in->line, ahead_of_element(in->line.arena, shape, cell_count(in, value)));
}

void end_line(Interpreter *in)
{
    if (!in->line.arena)
        return;
    in->call->print(in->call->context, text_string(&in->line));
    arena_destroy(in->line.arena);
    in->line = (Text){0};
}

void run_print(Interpreter *in, const Op *op)
{
    if (in->signature_only || !in->call->print || is_padding(in))
        return;
    in->line.arena = in->line.arena ? in->line.arena : arena_create();
    int printed = 0;
    for (const char *at = attr_string(op, ATTR_TEXT); *at; at += *at == '%' ? conversion_length(at) : 1) {
        if (*at == '%' && at[1] != '%')
            put_value(in, at, operand(op, printed++));
        else
            text_append(&in->line, at, 1);
    }
    if (!attr_has(op, ATTR_UNTERMINATED))
        end_line(in);
}
