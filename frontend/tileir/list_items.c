/* Lists of arrays. In the bytecode a list is a table with a row of i64 words for each item: its address, extents and
 * strides. An item is made by loading its row, extracting each word, and turning the first into a pointer.
 *
 * tilec's lists hide addresses and strides. Those words get placeholders, which serve to recognise the item and its
 * subscripts, and of which nothing may be left at the end. */
#include "frontend/tileir/translator.h"

static Value *add_placeholder(Translator *t)
{
    Value *value = build_value(&t->b, OP_SCALAR, type_scalar(ELEM_I64), NULL, 0);
    PUSH(t->arena, &t->placeholders, value->def);
    return value;
}

Binding load_list_item(Translator *t, const Array *list, Value *index)
{
    Builder *b = &t->b;
    const Argument *argument = list->argument;
    Array *item = arena_copy(t->arena, list, sizeof *list);
    item->index = index;
    item->address = add_placeholder(t);
    attr_set(b->kernel, item->address->def, ATTR_INDEX, t->items.count); /* no parameter has its own yet */
    for (int axis = 0; axis < argument->rank; axis++) {
        if (argument->shape[axis] == DYNAMIC)
            item->extents[axis] = build_item_op(b, OP_ITEM_EXTENT, list->tensor, index, 1 + axis);
        item->strides[axis] =
            argument->strides[axis] == DYNAMIC ? add_placeholder(t) : build_i64(b, argument->strides[axis]);
    }
    PUSH(t->arena, &t->items, item);
    return (Binding){.row = item};
}

Value *list_item_word(Translator *t, const Array *item, const Value *position)
{
    uint64_t word = 0, rank = (uint64_t)item->argument->rank;
    if (!constant_bits(position, &word) || word > 2 * rank)
        unsupported(t, "this use of a list of arrays");
    return t->failed || word == 0 ? item->address
           : word <= rank         ? item->extents[word - 1]
                                  : item->strides[word - 1 - rank];
}

Array *list_item_at(const Translator *t, const Value *address)
{
    const Op *op = defined_by(address, OP_SCALAR);
    return op && attr_has(op, ATTR_INDEX) ? t->items.items[attr_int(op, ATTR_INDEX, 0)] : NULL;
}

Access access_in_list(Access access, Value *index)
{
    for (int axis = access.rank++; axis > 0; axis--) {
        access.index[axis] = access.index[axis - 1];
        access.box[axis] = access.box[axis - 1];
    }
    access.index[0] = index;
    access.box[0] = BOX_POINT;
    return access;
}

void erase_placeholders(Translator *t)
{
    FOR_EACH (placeholder, &t->placeholders) {
        const Use *use = result(*placeholder, 0)->uses;
        if (use) {
            t->b.span = use->user->span;
            unsupported(t, "the strides of a list's item as numbers");
            return;
        }
        op_erase(*placeholder);
    }
}
