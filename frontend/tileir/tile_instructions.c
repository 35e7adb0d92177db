/* Instructions that make, rearrange, multiply or show whole tiles. */
#include "frontend/tileir/translator.h"

#include "ir/core/print_format.h"
#include "ir/core/scalar.h"

#include <string.h>

enum { MAX_DISTINCT_CONSTANT = 4096 }; /* elements of a constant tile that are not all the same */

typedef struct Constant {
    const uint8_t *bytes;
    const NumberFormat *format;
    Value *positions; /* of a tile of one axis */
} Constant;

static int stored_bytes(const NumberFormat *format)
{
    return (format->bits + 7) / 8;
}

/* A tile of i1 has eight in a byte, but a splat of one takes the whole byte. A tf32 has only its own bits. */
static uint64_t constant_element(const Constant *constant, int index)
{
    const NumberFormat *format = constant->format;
    if (format->tag == TAG_I1)
        return constant->bytes[index / 8] >> index % 8 & 1;
    uint64_t bits = 0;
    for (int byte = stored_bytes(format) - 1; byte >= 0; byte--)
        bits = bits << 8 | constant->bytes[index * stored_bytes(format) + byte];
    return scalar_wrap((Elem)format->elem, format->tag == TAG_TF32 ? bits << TF32_DROPPED_BITS : bits);
}

/* The elements from `low` up to `high`, picked by halving. That is elementwise, so it suits any layout. */
static Value *build_elements(Builder *b, const Constant *constant, int low, int high)
{
    int same = low + 1, middle = (low + high) / 2;
    while (same < high && constant_element(constant, same) == constant_element(constant, low))
        same++;
    if (same == high)
        return build_const(b, (Elem)constant->format->elem, constant_element(constant, low));
    Value *first = build_elements(b, constant, low, middle), *second = build_elements(b, constant, middle, high);
    Value *is_first = build_binary(b, OP_LT, constant->positions, build_const(b, ELEM_I32, (uint64_t)middle));
    return build_select(b, is_first, first, second);
}

void translate_constant(Translator *t, const Instruction *instruction)
{
    Shape shape = result_type(t).shape;
    ByteRange data = instruction->constant;
    Constant constant = {data.at, .format = t->failed ? NULL : instruction->results.items[0]->type->inner->format};
    if (!constant.format) {
        invalid(t, "is no number");
        return;
    }
    int count = shape_elements(shape), each = stored_bytes(constant.format);
    bool is_bits = constant.format->tag == TAG_I1;
    if (data.length == (size_t)each && (!is_bits || data.at[0] == 0 || data.at[0] == 0xff))
        count = 1;
    if (data.length != (size_t)(is_bits ? (count + 7) / 8 : count * each))
        invalid(t, "has %zu bytes for %d elements", data.length, count);
    if (count > MAX_DISTINCT_CONSTANT)
        unsupported(t, "a constant tile that lists more than %d elements", MAX_DISTINCT_CONSTANT);
    if (t->failed)
        return;
    constant.positions = count > 1 ? build_positions(&t->b, (Shape){1, {count}}, 0) : NULL;
    Value *tile = build_elements(&t->b, &constant, 0, count);
    bind_result(t, type_is_scalar(tile->type) ? tile : build_reshape(&t->b, tile, shape));
}

void translate_iota(Translator *t, const Instruction *instruction)
{
    Type type = result_type(t);
    if (type.shape.rank != 1)
        invalid(t, "has no single axis");
    else
        bind_tile(t, instruction->results.items[0],
                  build_convert(&t->b, build_positions(&t->b, type.shape, 0), type.elem));
}

/* That a scalar is a multiple of a power of two is passed on, as a mask that changes nothing. What is assumed of an
 * array is left out, since each variant gets such facts from its tensors. */
void translate_assume(Translator *t, const Instruction *instruction)
{
    const DecodedValue *promised = instruction->operands.items[0], *made = instruction->results.items[0];
    if (promised->type != made->type) {
        invalid(t, "changes a type");
        return;
    }
    t->bindings[made->id] = t->bindings[promised->id];
    Value *x = t->bindings[made->id].value;
    uint64_t power = instruction->number & -instruction->number;
    if (x && type_is_scalar(x->type) && elem_is(x->type.elem, CLASS_INTEGER) && power > 1 && !is_array_size(t, x)) {
        Value *mask = build_const(&t->b, x->type.elem, scalar_wrap(x->type.elem, -power));
        bind_result(t, build_binary(&t->b, OP_AND, x, mask));
    }
}

static Value *build_permuted(Translator *t, Value *x, Shape shape)
{
    Numbers permutation = t->instruction->permutation;
    int axes[MAX_RANK] = {0};
    if (permutation.count != shape.rank || !is_permutation(permutation)) {
        invalid(t, "does not name each axis once");
        return x;
    }
    for (int axis = 0; axis < shape.rank; axis++)
        axes[axis] = (int)permutation.items[axis];
    return shape.rank > MAX_TILE_RANK ? permute_by_axes(&t->b, x, shape, axes) : build_permute(&t->b, x, axes);
}

static Value *build_rearranged(Translator *t, Value *x)
{
    const Instruction *instruction = t->instruction;
    Shape from = shape_from(t, instruction->operands.items[0]->type->shape);
    Shape to = shape_from(t, instruction->results.items[0]->type->shape);
    if (type_is_scalar(x->type) || t->failed)
        return x;
    if (instruction->code == CODE_RESHAPE)
        return build_reshape(&t->b, x, held_shape(to));
    if (instruction->code == CODE_PERMUTE)
        return build_permuted(t, x, from);
    bool grows = from.rank == to.rank;
    for (int axis = 0; axis < from.rank; axis++)
        grows &= from.dim[axis] == 1 || from.dim[axis] == to.dim[axis];
    if (!grows)
        invalid(t, "changes an axis that is not of length 1");
    return grows && to.rank > MAX_TILE_RANK ? broadcast_by_axes(&t->b, x, from, to) : build_broadcast(&t->b, x, to);
}

void translate_rearrangement(Translator *t, const Instruction *instruction)
{
    const DecodedValue *from = instruction->operands.items[0], *made = instruction->results.items[0];
    if (!is_tile_of(made->type, TAG_POINTER)) {
        bind_result(t, build_rearranged(t, tile_of(t, from, CLASS_ANY)));
        return;
    }
    Pointer pointer = pointer_of(t, from);
    if (pointer.offset && !type_is_scalar(pointer.offset->sum->type))
        pointer = pointer_plus(t, (Pointer){.array = pointer.array}, build_rearranged(t, pointer.offset->sum));
    t->bindings[made->id].pointer = pointer;
}

void translate_cat(Translator *t, const Instruction *instruction)
{
    int axis = 0;
    Value *x = tile_along_axis(t, instruction->operands.items[0], &axis);
    Value *y = tile_along_axis(t, instruction->operands.items[1], &axis);
    Type type = x->type;
    type.shape.dim[axis] += y->type.shape.dim[axis];
    Value *both = build_value(&t->b, OP_CONCAT, type, OPERANDS(x, y));
    attr_set(t->b.kernel, both->def, ATTR_AXIS, axis);
    bind_result(t, build_reshape(&t->b, both, result_type(t).shape));
}

/* Binds the result to a box of the first operand, which is padded with `pad`. The instruction's last operands place
 * the smaller of the two tiles in the larger. */
static void extract_box(Translator *t, Value *pad)
{
    Builder *b = &t->b;
    const Instruction *instruction = t->instruction;
    DecodedValues operands = instruction->operands;
    bool inserts = instruction->code == CODE_INSERT;
    Value *source = whole_tile_of(t, operands.items[0]);
    Shape from = shape_from(t, operands.items[0]->type->shape),
          to = shape_from(t, instruction->results.items[0]->type->shape);
    Access access = {source, to.rank, .mask = build_bool(b, true), .value = pad};
    for (int axis = 0; axis < to.rank; axis++) {
        Value *index = index_from(t, operands.items[operands.count - to.rank + axis]);
        access.index[axis] = build_binary(b, OP_MUL, index, build_i64(b, inserts ? -from.dim[axis] : to.dim[axis]));
        access.box[axis] = to.dim[axis];
        if (from.rank != to.rank || (inserts ? from.dim[axis] > to.dim[axis] : from.dim[axis] < to.dim[axis]))
            invalid(t, "has a part that does not fit its tile");
    }
    if (inserts && to.rank > MAX_TILE_RANK)
        unsupported(t, "'insert' into a tile of more than %d axes", MAX_TILE_RANK);
    if (t->failed || !to.rank)
        bind_result(t, source);
    else if (to.rank > MAX_TILE_RANK)
        bind_result(t, extract_by_axes(b, source, from, to, access.index));
    else
        bind_result(t, result(build_access(b, OP_EXTRACT, access), 0));
}

static int result_rank(const Instruction *instruction)
{
    return instruction->results.count ? instruction->results.items[0]->type->shape.count : 0;
}

void translate_extract(Translator *t, const Instruction *instruction)
{
    if (!expect_counts(t, 1 + result_rank(instruction), 1))
        return;
    const Array *item = t->bindings[instruction->operands.items[0]->id].row;
    if (item && result_rank(instruction) == 2) {
        bind_result(t, list_item_word(t, item, tile_of(t, instruction->operands.items[2], CLASS_INTEGER)));
        return;
    }
    extract_box(t, build_const(&t->b, result_type(t).elem, 0));
}

/* The result is a box around the part, padded with the old tile. */
void translate_insert(Translator *t, const Instruction *instruction)
{
    if (expect_counts(t, 2 + result_rank(instruction), 1))
        extract_box(t, tile_of(t, instruction->operands.items[1], CLASS_ANY));
}

/* Sums of f16 are kept in f32 within one product. */
void translate_product(Translator *t, const Instruction *instruction)
{
    enum { FAST_ACCUMULATION = 1 };
    Builder *b = &t->b;
    Value *x[5];
    for (int i = 0; i < instruction->operands.count; i++)
        x[i] = whole_tile_of(t, instruction->operands.items[i]);
    for (int i = 0; i < 2 && instruction->code == CODE_MMAI; i++) {
        bool is_signed = instruction->words[i ? SECOND_SIGNEDNESS : SIGNEDNESS] == SIGNED_WORD;
        x[i] = build_convert(b, x[i], with_sign(x[i]->type.elem, is_signed));
    }
    Elem sum = x[2]->type.elem;
    x[2] = build_convert(b, x[2], sum == ELEM_F16 ? ELEM_F32 : sum);
    Value *product = build_value(b, instruction->info->kind, x[2]->type, x, instruction->operands.count);
    if (is_tile_of(instruction->operands.items[0]->type, TAG_TF32) ||
        (instruction->flags & FAST_ACCUMULATION && elem_is(x[0]->type.elem, CLASS_FLOAT8)))
        attr_set(b->kernel, product->def, ATTR_FAST, true);
    bind_result(t, build_convert(b, product, sum));
}

/* Debugging */

/* C's format without its lengths, which the operands' types give. */
static const char *convert_format(Translator *t, const char *format)
{
    Text text = {.arena = t->arena};
    for (const char *at = format; *at && !t->failed; at++) {
        size_t start = text.length, lead = *at == '%' ? 1 + strspn(at + 1, "-+ #0123456789.") : 0;
        text_append(&text, at, lead);
        at += lead ? lead + strspn(at + lead, "hl") : 0;
        text_append(&text, at, *at != '\0');
        if (lead && (!*at || (*at != '%' && !conversion_length(text_string(&text) + start))))
            unsupported(t, "this conversion in a format: it prints only numbers");
        if (!*at)
            break;
    }
    return text_string(&text);
}

void translate_print_tko(Translator *t, const Instruction *instruction)
{
    Values operands = {0};
    FOR_EACH (each, &instruction->operands) {
        if (is_tile_of((*each)->type, TAG_POINTER))
            unsupported(t, "printing a pointer");
        PUSH(t->arena, &operands, whole_tile_of(t, *each));
    }
    const char *format = convert_format(t, instruction->text);
    size_t length = strlen(format);
    bool ends_line = length && format[length - 1] == '\n';
    Op *print = build_op(&t->b, OP_PRINT, operands.items, operands.count);
    attr_set_string(t->b.kernel, print, ATTR_TEXT, arena_string(t->arena, format, length - ends_line));
    if (!ends_line)
        attr_set(t->b.kernel, print, ATTR_UNTERMINATED, true);
}

static Value *build_all(Builder *b, Value *truths)
{
    Value *line = build_reshape(b, truths, (Shape){1, {shape_elements(truths->type.shape)}});
    Value *all = build_value(b, OP_REDUCE, type_tile(ELEM_BOOL, (Shape){1, {1}}), OPERANDS(line));
    attr_set(b->kernel, all->def, ATTR_AXIS, 0);
    attr_set(b->kernel, all->def, ATTR_COMMUTATIVE, true);
    Builder inside = builder_at_end(b->kernel, all->def->regions[0]);
    Value *left = block_add_argument(b->kernel, inside.block, type_scalar(ELEM_BOOL));
    Value *right = block_add_argument(b->kernel, inside.block, type_scalar(ELEM_BOOL));
    build_op(&inside, OP_YIELD, OPERANDS(build_binary(&inside, OP_AND, left, right)));
    return build_reshape(b, all, (Shape){0});
}

void translate_assert(Translator *t, const Instruction *instruction)
{
    Value *truths = tile_of(t, instruction->operands.items[0], CLASS_BOOLEAN);
    Value *holds = type_is_scalar(truths->type) ? truths : build_all(&t->b, truths);
    Op *assertion = build_op(&t->b, OP_ASSERT, OPERANDS(holds));
    attr_set_string(t->b.kernel, assertion, ATTR_TEXT, instruction->text);
    attr_set(t->b.kernel, assertion, ATTR_ALWAYS, true);
}
