#include "passes/allocate/tmem_alloc.h"

#include "ir/core/explicit.h"
#include "ir/target/tensor_memory.h"
#include "passes/allocate/first_fit.h"
#include "passes/estimate/estimate.h"

#include <limits.h>

/* A buffer lives as long as any of its states, and a product needs its operands until it retires. */
static int *find_ends_of_lives(PassContext *cx, const Op *launch, const int *ends)
{
    int *lasts = NEW_ARRAY(cx->scratch, int, cx->kernel->ids);
    FOR_NESTED_OPS (op, launch->regions[0]) {
        for (int i = 0; i < op->operand_count; i++) {
            const Op *home = in_tmem(operand(op, i)) ? tmem_home(operand(op, i)) : NULL;
            if (!home || home->kind != OP_BUFFER)
                continue;
            const Op *wait = op->kind == OP_MMA_ASYNC ? op_ancestor_in(future_wait(result(op, 0)), home->block) : NULL;
            lasts[home->id] = most(lasts[home->id], ends[(wait ? wait : op_ancestor_in(op, home->block))->id]);
        }
    }
    return lasts;
}

static Memory find_users(PassContext *cx, const Op *launch)
{
    Memory memory = {.space_of = tmem_space};
    const int *ends = number_operations(cx, launch);
    const int *lasts = find_ends_of_lives(cx, launch, ends);
    FOR_NESTED_OPS (op, launch->regions[0]) {
        Space space = tmem_space(op);
        if (space.bytes)
            PUSH(cx->scratch, &memory.users,
                 (User){op, op_enclosing(op, OP_ROLE), space.lasting ? 0 : ends[op->id],
                        space.lasting ? INT_MAX : lasts[op->id], .space = space});
    }
    return memory;
}

/* Tiles of 64 rows use 16 of each warp's 32 lanes. Roles that have no others take the lower and the upper by turns, as
 * a product's tiles must all have the same. */
static void share_lanes(const Op *launch, Memory *memory)
{
    int half = 1;
    for (const Op *role = first_role(launch); role && role->kind == OP_ROLE; role = role->next) {
        int rows = 0;
        FOR_EACH (user, &memory->users) {
            Shape padded = padded_accumulator(result(user->op, 0)->type.shape, attr_list(user->op, ATTR_SPLIT));
            rows = user->role == role ? most(rows, padded.dim[0]) : rows;
        }
        FOR_EACH (user, &memory->users)
            user->half = user->role == role && rows == WGMMA_M ? half : user->half;
        half = rows == WGMMA_M ? 3 - half : half;
    }
}

bool allocate_tensor_memory(PassContext *cx, Op *launch)
{
    if (!cx->target->has_tcgen05)
        return true;
    Memory memory = find_users(cx, launch);
    int limit = TMEM_COLUMNS / power_of_two_above((int)attr_int(launch, ATTR_BLOCKS_PER_SM, 1));
    if (place_users(&memory) > limit)
        share_lanes(launch, &memory);
    int needed = place_users(&memory);
    if (needed > limit) {
        report_error(cx->diagnostics, memory.users.items[0].op->span,
                     "the products need %d columns of tensor memory, but a block has %d", needed, limit);
        return false;
    }
    Ops channels = {0};
    FOR_EACH (user, &memory.users) {
        if (user->op->kind == OP_RING)
            PUSH(cx->scratch, &channels, operand(user->op, 0)->def);
    }
    deepen(cx->kernel, channels, &memory, limit);
    int used = settle_users(cx, channels, &memory, "tensor memory has no room for it; smaller tiles make room");
    FOR_EACH (user, &memory.users) {
        if (user->half == 2)
            attr_set(cx->kernel, user->op, ATTR_OFFSET, user->offset + FRAGMENT_M * TMEM_LANE_STEP);
    }
    if (used)
        attr_set(cx->kernel, launch, ATTR_COLUMNS, power_of_two_above(most(used, TMEM_GRAIN)));
    return true;
}

int bytes_that_ration_tmem(const Target *target, const Op *launch)
{
    return shared_share(target, TMEM_COLUMNS / (int)attr_int(launch, ATTR_COLUMNS, TMEM_COLUMNS) + 1) + 1;
}
