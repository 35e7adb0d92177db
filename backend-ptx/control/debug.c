/* `print` and `assert`, through the driver's vprintf and __assertfail. */
#include "backend-ptx/arithmetic/arithmetic.h"
#include "backend-ptx/control/control.h"
#include "backend-ptx/emit/trap.h"
#include "backend-ptx/memory/shared.h"

#include "ir/core/print_format.h"

#include <string.h>

enum { MOST_ARGUMENTS = 32 /* that vprintf takes */ };

void lower_assert(Emitter *e, const Op *op)
{
    const char *text = attr_string(op, ATTR_TEXT);
    fail_if(e, both(e, is_owner(e, NULL, LEVEL_BLOCK), equals(e, scalar_of(e, operand(op, 0)), 0)), op->span,
            text ? text : "");
}

/* Output that is still to be sent. A short line goes in one call, so that other points' lines cannot cut into it. */
typedef struct Output {
    Text format;
    Regs arguments; /* of 8 bytes each */
} Output;

static void flush(Emitter *e, Output *output)
{
    Reg buffer = variable(e, LLVMArrayType2(e->i64, (uint64_t)most(1, output->arguments.count)));
    for (int i = 0; i < output->arguments.count; i++)
        LLVMBuildStore(e->builder, output->arguments.items[i],
                       LLVMBuildGEP2(e->builder, e->i64, buffer, (Reg[]){int32(e, i)}, 1, ""));
    call(e, "vprintf", e->i32, REGS(string_constant(e, text_string(&output->format)), buffer));
    *output = (Output){.format = {.arena = e->arena}};
}

static void put_number(Emitter *e, Output *output, const char *spelling, Elem elem, Reg x)
{
    if (output->arguments.count == MOST_ARGUMENTS)
        flush(e, output);
    Conversion conversion = conversion_for(e->arena, spelling, elem);
    if (!conversion.format) {
        text_put(&output->format, "%s");
        x = pick(e, x, string_constant(e, "true"), string_constant(e, "false"));
    } else {
        text_put(&output->format, conversion.format);
        x = convert_element(e, convert_element(e, x, elem, conversion.middle), conversion.middle, conversion.wide);
    }
    PUSH(e->arena, &output->arguments, x);
}

static void put_element(Emitter *e, Output *output, const char *spelling, SharedTile tile, Reg number)
{
    Coordinates at = element_coordinates(e, tile.type.shape, tile.type.shape.rank - 1, number);
    Reg element = NULL;
    load_vector(e, (Transfer){"ld.shared", NULL, shared_address(e, tile, at, (Position){{0}}), NULL, tile.type.elem,
                              &element, 1});
    put_number(e, output, spelling, tile.type.elem, element);
}

/* Ahead of an element that is not the first. */
static void put_separator(Emitter *e, Output *output, Shape shape, Reg number)
{
    Reg text = string_constant(e, ", ");
    for (int axis = shape.rank - 1, size = 1; axis > 0 && (size *= shape.dim[axis]) < shape_elements(shape); axis--)
        text = pick(e, equals(e, modulo(e, number, size), 0),
                    string_constant(e, ahead_of_element(e->arena, shape, size)), text);
    text_put(&output->format, "%s");
    PUSH(e->arena, &output->arguments, text);
}

static void put_tile(Emitter *e, Output *output, const char *spelling, SharedTile tile)
{
    Shape shape = printed_shape(spelling, tile.type.shape);
    int count = shape_elements(shape);
    int unrolled = count < MOST_ARGUMENTS ? count : 1;
    for (int i = 0; i < unrolled; i++) {
        text_put(&output->format, ahead_of_element(e->arena, shape, i));
        put_element(e, output, spelling, tile, int32(e, i));
    }
    if (unrolled < count) {
        flush(e, output);
        Reg counter = variable(e, e->i32);
        variable_set(e, counter, int32(e, unrolled));
        LLVMBasicBlockRef head = begin_repeat(e);
        Reg number = variable_get(e, counter);
        put_separator(e, output, shape, number);
        put_element(e, output, spelling, tile, number);
        flush(e, output);
        variable_set(e, counter, plus(e, number, 1));
        end_repeat(e, head, below(e, number, count - 1));
    }
    text_put(&output->format, ahead_of_element(e->arena, shape, count));
}

void lower_print(Emitter *e, const Op *op)
{
    LLVMBasicBlockRef after = begin_if(e, is_owner(e, NULL, LEVEL_BLOCK));
    Output output = {.format = {.arena = e->arena}};
    int next = 0;
    for (const char *c = attr_string(op, ATTR_TEXT); *c; c += *c == '%' ? conversion_length(c) : 1) {
        if (*c != '%')
            text_append(&output.format, c, 1);
        else if (c[1] == '%')
            text_put(&output.format, "%%");
        else if (operand(op, next++)->type.kind == TYPE_SHARED)
            put_tile(e, &output, c, shared_tile(e, operand(op, next - 1)));
        else
            put_number(e, &output, c, operand(op, next - 1)->type.elem, scalar_of(e, operand(op, next - 1)));
    }
    text_put(&output.format, attr_has(op, ATTR_UNTERMINATED) ? "" : "\n");
    flush(e, &output);
    end_if(e, after);
}
