/* Common subexpressions. A hash table holds the repeatable operations passed so far, and forgets a block's on leaving
 * it, so whatever it finds dominates the operation at hand.
 *
 * A region that the simplifier does not know may run on other threads than the code around it, and an isolated one
 * sees nothing outside. So each entry has a home, the innermost such region, and only matches within it. */
#include "passes/simplify/simplifier.h"

#include <string.h>

typedef struct Entry {
    Op *op;
    const Block *home;
    uint64_t hash;
    int next; /* in its bucket, from 1; 0 ends the chain */
} Entry;

typedef struct Level {
    int first_entry;
    const Block *home, *home_of_constants;
} Level;

struct Available {
    Arena *arena;
    int *buckets;
    uint64_t mask;
    VEC(Entry) entries;
    VEC(Level) levels;
    ValueMap twins; /* from the values in one fold's region to those in another's */
};

Available *available_create(Arena *arena, const Kernel *kernel)
{
    int buckets = 64;
    while (buckets < kernel->ids / 2)
        buckets *= 2;
    Available *available = NEW(arena, Available);
    available->arena = available->twins.arena = arena;
    available->buckets = NEW_ARRAY(arena, int, buckets);
    available->mask = (uint64_t)buckets - 1;
    return available;
}

void available_enter(Available *available, const Block *block)
{
    Level level = {available->entries.count, block, block};
    if (block->owner) {
        Level outer = available->levels.items[available->levels.count - 1];
        level.home = is_transparent(block->owner) ? outer.home : block;
        level.home_of_constants = op_is(block->owner, ISOLATED) ? block : outer.home_of_constants;
    }
    PUSH(available->arena, &available->levels, level);
}

void available_leave(Available *available)
{
    Level level = available->levels.items[--available->levels.count];
    while (available->entries.count > level.first_entry) {
        Entry entry = available->entries.items[--available->entries.count];
        available->buckets[entry.hash & available->mask] = entry.next;
    }
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32);
}

static uint64_t hash_operation(const Op *op)
{
    uint64_t hash = mix(0, op->kind), operands = 0;
    for (int i = 0; i < op->operand_count; i++)
        operands += mix(mix(0, op_is(op, COMMUTES) ? 0 : (uint64_t)i), (uint64_t)operand(op, i)->id);
    for (const Attr *attr = op->attrs; attr; attr = attr->next) {
        hash = mix(hash, (uint64_t)attr->number);
        for (int i = 0; i < attr->list.count; i++)
            hash = mix(hash, (uint64_t)attr->list.items[i]);
    }
    FOR_EACH (each, &op->results) {
        for (int axis = 0; axis < (*each)->type.shape.rank; axis++)
            hash = mix(hash, (uint64_t)(*each)->type.shape.dim[axis]);
    }
    return mix(hash, operands);
}

static bool same_attrs(const Attr *a, const Attr *b)
{
    for (; a && b; a = a->next, b = b->next) {
        if (a->key != b->key || a->number != b->number || a->list.count != b->list.count)
            return false;
        if (a->list.count && memcmp(a->list.items, b->list.items, (size_t)a->list.count * sizeof(int)) != 0)
            return false;
        if (a->string && strcmp(a->string, b->string) != 0)
            return false;
    }
    return !a && !b;
}

/* Whether two lists of values have the same types. With `twins`, they are paired there. */
static bool same_types(const Values *a, const Values *b, ValueMap *twins)
{
    if (a->count != b->count)
        return false;
    for (int i = 0; i < a->count; i++) {
        if (!type_equal(a->items[i]->type, b->items[i]->type))
            return false;
        if (twins)
            value_map_set(twins, a->items[i], b->items[i]);
    }
    return true;
}

static bool same_operands(const Op *a, const Op *b, const ValueMap *twins)
{
    bool straight = true, crossed = op_is(a, COMMUTES) && a->operand_count == 2;
    for (int i = 0; i < a->operand_count; i++) {
        Value *value = twins ? value_map_apply(twins, operand(a, i)) : operand(a, i);
        straight = straight && value == operand(b, i);
        crossed = crossed && value == operand(b, 1 - i);
    }
    return straight || crossed;
}

static bool same_blocks(const Block *a, const Block *b, ValueMap *twins);

/* Within a region, values are the same when they are twins; outside, when they are one value. */
static bool same_operations(const Op *a, const Op *b, ValueMap *twins, bool in_region)
{
    if (a->kind != b->kind || a->operand_count != b->operand_count || !same_attrs(a->attrs, b->attrs) ||
        !same_operands(a, b, in_region ? twins : NULL))
        return false;
    for (int i = 0; i < op_info[a->kind].regions; i++) {
        if (!same_blocks(a->regions[i], b->regions[i], twins))
            return false;
    }
    return same_types(&a->results, &b->results, in_region ? twins : NULL);
}

static bool same_blocks(const Block *a, const Block *b, ValueMap *twins)
{
    if (!same_types(&a->arguments, &b->arguments, twins))
        return false;
    const Op *x = a->first, *y = b->first;
    while (x && y && same_operations(x, y, twins, true)) {
        x = x->next;
        y = y->next;
    }
    return !x && !y;
}

bool share_operation(Available *available, Op *op)
{
    if (!is_repeatable(op))
        return false;
    Level level = available->levels.items[available->levels.count - 1];
    Entry entry = {op, op->kind == OP_CONST ? level.home_of_constants : level.home, hash_operation(op), 0};
    int *bucket = &available->buckets[entry.hash & available->mask];

    for (int at = *bucket; at; at = available->entries.items[at - 1].next) {
        Entry old = available->entries.items[at - 1];
        if (old.hash == entry.hash && old.home == entry.home && same_operations(op, old.op, &available->twins, false)) {
            for (int i = 0; i < op->results.count; i++)
                replace_uses(result(op, i), result(old.op, i));
            op_erase(op);
            return true;
        }
    }
    entry.next = *bucket;
    PUSH(available->arena, &available->entries, entry);
    *bucket = available->entries.count;
    return false;
}

static void forget_twins(ValueMap *twins, const Values *values)
{
    FOR_EACH (each, values)
        value_map_set(twins, *each, NULL);
}

/* Unlike a fold's, an arm's values may be met again from outside another region, so they must lose their twins. */
bool arms_are_alike(Available *available, const Op *branch)
{
    const Block *arm = branch->regions[0];
    const Op *x = arm->first, *y = branch->regions[1]->first;
    while (x && y && x->kind == y->kind) {
        x = x->next;
        y = y->next;
    }
    if (x || y)
        return false;
    bool alike = same_blocks(arm, branch->regions[1], &available->twins);
    FOR_NESTED_OPS (op, arm) {
        forget_twins(&available->twins, &op->results);
        for (int i = 0; i < op_info[op->kind].regions; i++)
            forget_twins(&available->twins, &op->regions[i]->arguments);
    }
    return alike;
}
