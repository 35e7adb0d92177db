#include "passes/allocate/first_fit.h"

#include "ir/target/transfer.h"

#include <stdlib.h>

static int number_ops(const Block *block, int next, int *ends)
{
    FOR_OPS (op, block) {
        next++;
        for (int i = 0; i < op_info[op->kind].regions; i++)
            next = number_ops(op->regions[i], next, ends);
        ends[op->id] = next;
    }
    return next;
}

int *number_operations(PassContext *cx, const Op *launch)
{
    int *ends = NEW_ARRAY(cx->scratch, int, cx->kernel->ids);
    number_ops(launch->regions[0], 0, ends);
    return ends;
}

static bool interfere(const User *a, const User *b)
{
    if (a->half && b->half && a->half != b->half)
        return false;
    if (is_bulk_store(a->op) && is_bulk_store(b->op))
        return a->role != b->role;
    return a->role != b->role || (a->first <= b->last && b->first <= a->last);
}

static int compare_users(const void *left, const void *right)
{
    const User *a = left;
    const User *b = right;
    return a->space.alignment != b->space.alignment ? b->space.alignment - a->space.alignment
           : a->space.bytes != b->space.bytes       ? b->space.bytes - a->space.bytes
                                                    : a->op->id - b->op->id;
}

int place_users(Memory *memory)
{
    FOR_EACH (user, &memory->users)
        user->space = memory->space_of(user->op);
    if (memory->users.count)
        qsort(memory->users.items, (size_t)memory->users.count, sizeof(User), compare_users);

    int total = 0;
    FOR_EACH (user, &memory->users) {
        user->offset = 0;
        for (bool moved = true; moved && user->offset < MAX_SPACE_BYTES;) {
            moved = false;
            for (const User *other = memory->users.items; other < user; other++) {
                int end = other->offset + other->space.bytes;
                if (interfere(user, other) && user->offset < end && other->offset < user->offset + user->space.bytes) {
                    user->offset = least(round_up(end, user->space.alignment), MAX_SPACE_BYTES);
                    moved = true;
                }
            }
        }
        total = most(total, user->offset + user->space.bytes);
    }
    return total;
}

void deepen(Kernel *kernel, Ops channels, Memory *memory, int limit)
{
    for (int stages = 2, grew = true; grew || stages == 3; stages++) {
        grew = false;
        FOR_EACH (each, &channels) {
            if (stages_of(*each) != stages - 1 || stages > attr_int(*each, ATTR_MAX, 0))
                continue;
            attr_set(kernel, *each, ATTR_STAGES, stages);
            if (place_users(memory) <= limit)
                grew = true;
            else
                attr_set(kernel, *each, ATTR_STAGES, stages - 1);
        }
    }
}

int settle_users(PassContext *cx, Ops channels, Memory *memory, const char *why_no_deeper)
{
    int total = place_users(memory);
    FOR_EACH (user, &memory->users)
        attr_set(cx->kernel, user->op, ATTR_OFFSET, user->offset);
    FOR_EACH (each, &channels) {
        if (stages_of(*each) < attr_int(*each, ATTR_MAX, 0))
            remark(cx, *each, "another stage", why_no_deeper);
        attr_remove(*each, ATTR_MIN);
        attr_remove(*each, ATTR_MAX);
    }
    return total;
}
