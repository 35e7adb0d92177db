/* The start and end of an entry point, and its division into roles. */
#include "backend-ptx/control/control.h"
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/reduce/reduce.h"
#include "backend-ptx/sync/tcgen05_sync.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"

static Threads all_threads(Emitter *e, const Op *launch)
{
    Reg thread = special_register(e, "tid.x");
    Reg warp = over(e, thread, WARP_LANES);
    if (attr_int(launch, ATTR_SPECIALIZE, false) || attr_has(launch, ATTR_COLUMNS))
        warp = known_uniform(e, warp);
    return (Threads){thread, warp, modulo(e, thread, WARP_LANES), (int)attr_int(launch, ATTR_WARPS, 1), 0, false};
}

static bool has_ordered_atomics(const Op *launch)
{
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (is_ordered_atomic(op))
            return true;
    }
    return false;
}

/* Whether it may spin until another stream's kernel has run. */
static bool polls_memory(const Op *launch)
{
    FOR_NESTED_OPS (op, launch->regions[0]) {
        const Op *loop = op->kind == OP_ATOMIC && result(op, 0)->uses ? op_enclosing(op, OP_WHILE) : NULL;
        if (is_acquire(op) || (loop && tensor_root(operand(op, 0))->kind != OP_SCRATCH))
            return true;
    }
    return false;
}

/* Everything ahead of this overlaps the end of the stream's previous kernel. The next one may then start in turn,
 * unless its waiting blocks could take the room of a kernel that this one waits for. Tensor memory is taken in
 * between, so that no kernel holds it while it waits for another that wants it. */
static void await_previous_kernel(Emitter *e)
{
    bool dependent = attr_has(e->entry->launch, ATTR_DEPENDENT);
    if (dependent)
        ptx_do(e, NULL, "griddepcontrol.wait;", NULL, 0);
    if (attr_has(e->entry->launch, ATTR_COLUMNS))
        allocate_tmem(e);
    if (dependent && !polls_memory(e->entry->launch))
        ptx_do(e, NULL, "griddepcontrol.launch_dependents;", NULL, 0);
}

static bool uses_map(const Op *op)
{
    return via_of(op) == VIA_TMA && !(op->kind == OP_COPY && has_long_rows(access_of(op).value->type));
}

/* Runs once the channels' barriers have been initialised. */
static void start_roles(Emitter *e, const Op *launch)
{
    LLVMBasicBlockRef after = begin_if(e, equals(e, e->threads.thread, 0));
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (uses_map(op))
            prefetch_tensor_maps(e, op);
    }
    fence_barrier_init(e);
    end_if(e, after);
    (attr_has(launch, ATTR_CLUSTER) ? cluster_barrier : role_barrier)(e);
    await_previous_kernel(e);
}

/* The last warpgroup hands out the first turn, and the first takes the one that is left over at the end. */
static void close_circle(Emitter *e, const Op *role, bool at_start)
{
    if (!actor_does(role, OP_TAKE_TURN, NULL))
        return;
    int group = at_start ? e->threads.warps / WARPGROUP_WARPS - 1 : 0;
    LLVMBasicBlockRef after = begin_if(e, equals(e, over(e, e->threads.warp, WARPGROUP_WARPS), group));
    (at_start ? pass_turn : take_turn)(e);
    end_if(e, after);
}

/* The block's own barrier is free again for the sixteenth role that needs one. */
static int named_barrier(const Op *role)
{
    int number = 0;
    for (const Op *op = role; op && op->kind == OP_ROLE; op = op->prev)
        number += attr_int(op, ATTR_WARPS, 1) > 1;
    return attr_int(role, ATTR_WARPS, 1) > 1 ? number % NAMED_BARRIERS : NO_BARRIER;
}

/* Shared memory must outlive the copies to and from it, and an issuer's last arrivals. */
static void finish_role(Emitter *e, const Op *role)
{
    bool stores = false;
    bool loads = false;
    FOR_NESTED_OPS (op, role->regions[0]) {
        stores |= is_bulk_store(op);
        loads |= op->kind == OP_COPY && copies_by_threads(op);
    }
    if (stores)
        ptx_do(e, NULL, "cp.async.bulk.wait_group.read 0;", NULL, 0);
    if (loads)
        ptx_do(e, NULL, "cp.async.wait_all;", NULL, 0);
    if (is_issuer(role)) {
        arrive_on_retiring(e, count_product(e, role->regions[0]->last), 1);
        await_retirement(e, role->regions[0]->last, 0);
    }
}

static void run_role(Emitter *e, const Op *role, int first_warp)
{
    Threads all = e->threads;
    int start = allotted_registers((int)attr_int(e->entry->launch, ATTR_BLOCKS_PER_SM, 1) * all.warps);
    int registers = (int)attr_int(role, ATTR_REGISTERS, start);
    if (registers != start) {
        const char *change = registers > start ? "inc" : "dec";
        ptx_do(e, NULL, arena_format(e->arena, "setmaxnreg.%s.sync.aligned.u32 %d;", change, registers), NULL, 0);
    }
    e->threads = (Threads){plus(e, all.thread, (int64_t)-first_warp * WARP_LANES),
                           plus(e, all.warp, -first_warp),
                           all.lane,
                           (int)attr_int(role, ATTR_WARPS, 1),
                           named_barrier(role),
                           false};
    Alone alone = attr_has(role, ATTR_ONE_THREAD) ? begin_alone(e) : (Alone){0};
    e->threads.one_thread = attr_has(role, ATTR_ONE_THREAD);
    bool leads_pair = is_issuer(role) && cta_group(e) > 1;
    LLVMBasicBlockRef after = begin_if(e, leads_pair ? equals(e, special_register(e, "cluster.ctarank"), 0) : NULL);
    close_circle(e, role, true);
    lower_block(e, role->regions[0]);
    close_circle(e, role, false);
    finish_role(e, role);
    end_if(e, after);
    end_alone(e, alone);
    e->threads = all;
}

/* The first role lowers them all, as one chain of branches: ptxas honours setmaxnreg only in that form. */
void lower_role(Emitter *e, const Op *op)
{
    if (op->prev && op->prev->kind == OP_ROLE)
        return;
    start_roles(e, op_parent(op));
    LLVMBasicBlockRef after = new_block(e);
    for (int first_warp = 0; op->kind == OP_ROLE; op = op->next) {
        int end = first_warp + (int)attr_int(op, ATTR_WARPS, 1);
        LLVMBasicBlockRef others = begin_if(e, op->next->kind == OP_ROLE ? below(e, e->threads.warp, end) : NULL);
        run_role(e, op, first_warp);
        LLVMBuildBr(e->builder, after);
        enter_block(e, others);
        first_warp = end;
    }
    end_if(e, after);
}

static void greet_peers(Emitter *e, const Op *launch)
{
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind == OP_REDUCE && fold_crosses_blocks(op))
            prepare_fold(e, op);
    }
    fence_barrier_init(e);
    ptx_do(e, NULL, "barrier.cluster.arrive.relaxed;", NULL, 0);
    e->peers_awaited = variable_at_entry(e, int32(e, 0));
}

void lower_launch(Emitter *e, const Op *op)
{
    e->threads = all_threads(e, op);
    e->coherent_loads = attr_has(op, ATTR_DEPENDENT) || has_ordered_atomics(op);
    if (attr_has(op, ATTR_BLOCKS))
        greet_peers(e, op);
    if (!attr_int(op, ATTR_SPECIALIZE, false))
        await_previous_kernel(e);
    lower_block(e, op->regions[0]);

    if (attr_has(op, ATTR_COLUMNS))
        free_tmem(e);
    if (attr_has(op, ATTR_BLOCKS))
        await_peers(e);
    if (attr_has(op, ATTR_CLUSTER))
        cluster_barrier(e); /* no block may leave while another can still signal it */
    LLVMBuildRetVoid(e->builder);
}
