#include "ir/core/ir.h"

#define ROW(portable, name, operands, results, regions, traits, classes)                                               \
    {name, operands, results, regions, traits, classes, portable},

const OpInfo op_info[] = {
#define OP(id, name, operands, results, regions, traits, classes, rule)                                                \
    ROW(true, #name, operands, results, regions, traits, CLASS_##classes)
#define MACHINE_OP(id, name, operands, results, regions, traits, classes, rule)                                        \
    ROW(false, #name, operands, results, regions, traits, CLASS_##classes)
#include "ir/core/ops.def"
};
const int op_kind_count = LENGTH(op_info);

const AttrInfo attr_info[] = {
#define ATTR_ROW(spelling, is, ...) {.name = spelling, .kind = ATTR_IS_##is, .words = {__VA_ARGS__}},
#define ATTR(id, name, ...) ATTR_ROW(#name, __VA_ARGS__, NULL)
#include "ir/core/attrs.def"
};
const int attr_key_count = LENGTH(attr_info);

/* The first operation in the regions of `op` from number `region` on. */
static Op *first_inside(const Op *op, int region)
{
    for (; region < op_info[op->kind].regions; region++) {
        if (op->regions[region]->first)
            return op->regions[region]->first;
    }
    return NULL;
}

Op *op_next_nested(const Op *op, const Block *root)
{
    Op *next = first_inside(op, 0);
    while (!next) {
        if (op->next || op->block == root)
            return op->next;
        const Op *parent = op_parent(op);
        next = op->block == parent->regions[0] ? first_inside(parent, 1) : NULL;
        op = parent;
    }
    return next;
}

Op *op_enclosing(const Op *op, OpKind kind)
{
    Op *around = op_parent(op);
    while (around && around->kind != kind)
        around = op_parent(around);
    return around;
}

Op *op_ancestor_in(const Op *op, const Block *block)
{
    while (op && op->block != block)
        op = op_parent(op);
    return (Op *)op;
}

bool defined_inside(const Value *value, const Op *op)
{
    const Op *around = value_block(value)->owner;
    while (around && around != op)
        around = op_parent(around);
    return around != NULL;
}

bool op_contains(const Op *op, int traits)
{
    for (int region = 0; region < op_info[op->kind].regions; region++) {
        FOR_NESTED_OPS (inner, op->regions[region]) {
            if (op_is(inner, traits))
                return true;
        }
    }
    return op_is(op, traits);
}

bool constant_bits(const Value *value, uint64_t *bits)
{
    while (value->def && op_is(value->def, REARRANGES))
        value = operand(value->def, 0);
    if (!defined_by(value, OP_CONST))
        return false;
    *bits = (uint64_t)attr_int(value->def, ATTR_BITS, 0);
    return true;
}

bool is_constant(const Value *value, uint64_t bits)
{
    uint64_t found = 0;
    return constant_bits(value, &found) && found == bits;
}

Carried loop_carried(const Op *loop, int index)
{
    const Block *body = loop->regions[0];
    int from_end = loop->results.count - index;
    return (Carried){
        .initial = &loop->operands[loop->operand_count - from_end],
        .inside = argument(body, body->arguments.count - from_end),
        .next = &body->last->operands[body->last->operand_count - from_end],
        .result = result(loop, index),
    };
}

const Attr *attr_find(const Op *op, AttrKey key)
{
    const Attr *attr = op->attrs;
    while (attr && attr->key != key)
        attr = attr->next;
    return attr;
}

int64_t attr_int(const Op *op, AttrKey key, int64_t otherwise)
{
    const Attr *attr = attr_find(op, key);
    return attr ? attr->number : otherwise;
}

IntList attr_list(const Op *op, AttrKey key)
{
    const Attr *attr = attr_find(op, key);
    return attr ? attr->list : (IntList){0};
}

const char *attr_string(const Op *op, AttrKey key)
{
    const Attr *attr = attr_find(op, key);
    return attr ? attr->string : NULL;
}
