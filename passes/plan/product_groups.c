/* Finds the products that are decided together, by following each one's result until it meets another's. */
#include "passes/plan/tiling.h"

typedef struct Grouper {
    Arena *arena;
    int *reached; /* by the id of a value: one more than the number of the first product whose result reaches it */
    int *leader;  /* by the number of a product: an earlier one of its group, or itself */
    Values pending;
} Grouper;

static int first_of_group(const Grouper *grouper, int product)
{
    while (grouper->leader[product] != product)
        product = grouper->leader[product];
    return product;
}

static void reach(Grouper *grouper, Value *value, int product)
{
    if (value->type.shape.rank < 2)
        return;
    if (!grouper->reached[value->id]) {
        grouper->reached[value->id] = product + 1;
        PUSH(grouper->arena, &grouper->pending, value);
    }
    int one = first_of_group(grouper, product);
    int other = first_of_group(grouper, grouper->reached[value->id] - 1);
    grouper->leader[most(one, other)] = least(one, other);
}

static void follow(Grouper *grouper, const Use *use, int product)
{
    Forwarding forwarding = forwarding_of(use);
    const Op *user = forwarding.op;
    if (op_is(user, CONTROL) || user->kind == OP_WAIT) {
        reach(grouper, result(user, forwarding.index), product);
        if (op_is(user, LOOP))
            reach(grouper, loop_carried(user, forwarding.index).inside, product);
    } else if (user->kind != OP_REDUCE && !(op_is(user, MULTIPLIES) && use_index(use) != 2)) {
        FOR_EACH (each, &user->results)
            reach(grouper, *each, product);
    }
}

ProductGroups group_products(PassContext *cx, Block *block)
{
    Ops products = {0};
    FOR_NESTED_OPS (op, block) {
        if (op_is(op, MULTIPLIES))
            PUSH(cx->scratch, &products, op);
    }
    Grouper grouper = {cx->scratch, NEW_ARRAY(cx->scratch, int, cx->kernel->ids),
                       .leader = NEW_ARRAY(cx->scratch, int, products.count)};
    for (int i = 0; i < products.count; i++) {
        grouper.leader[i] = i;
        reach(&grouper, result(products.items[i], 0), i);
        while (grouper.pending.count) {
            const Value *value = grouper.pending.items[--grouper.pending.count];
            FOR_USES (use, value)
                follow(&grouper, use, i);
        }
    }

    ProductGroups groups = {0};
    int *place = NEW_ARRAY(cx->scratch, int, products.count);
    for (int i = 0; i < products.count; i++) {
        int first = first_of_group(&grouper, i);
        place[i] = first == i ? groups.count : place[first];
        if (first == i)
            PUSH(cx->scratch, &groups, (Ops){0});
        PUSH(cx->scratch, &groups.items[place[i]], products.items[i]);
    }
    return groups;
}
