#include "backend-ptx/sync/tcgen05_sync.h"

#include "ir/core/explicit.h"
#include "ir/target/tensor_memory.h"

int cta_group(const Emitter *e)
{
    return 1 + attr_has(e->entry->launch, ATTR_ACROSS_BLOCKS);
}

void fence_after_sync(Emitter *e)
{
    ptx_do(e, NULL, "tcgen05.fence::after_thread_sync;", NULL, 0);
}

void fence_before_sync(Emitter *e)
{
    ptx_do(e, NULL, "tcgen05.fence::before_thread_sync;", NULL, 0);
}

void arrive_on_retiring(Emitter *e, Reg barrier, int blocks)
{
    const char *commit =
        arena_format(e->arena, "tcgen05.commit.cta_group::%d.mbarrier::arrive::one.shared::cluster", cta_group(e));
    if (blocks == 1)
        ptx_do(e, NULL, arena_format(e->arena, "%s.b64 [$0];", commit), REGS(barrier));
    else
        ptx_do(e, NULL, arena_format(e->arena, "%s.multicast::cluster.b64 [$0], $1;", commit),
               REGS(barrier, resize(e, int32(e, (1 << blocks) - 1), e->i16)));
}

static Reg retirement_barrier(Emitter *e, const Op *op, Reg product)
{
    Reg first = plus(e, space_address(e, e->entry->launch), retirement_barriers_offset(actor_of(op)));
    return add(e, first, times(e, modulo(e, product, RETIREMENT_BARRIERS), MBARRIER_BYTES));
}

Reg count_product(Emitter *e, const Op *op)
{
    Reg product = variable_get(e, e->products_started);
    variable_set(e, e->products_started, plus(e, product, 1));
    return retirement_barrier(e, op, product);
}

static Reg has_more_running(Emitter *e, int pending)
{
    Reg running = sub(e, variable_get(e, e->products_started), variable_get(e, e->products_retired));
    return compare(e, LLVMIntUGT, running, int32(e, pending));
}

/* One by one, since a phase can be told from the next only by one who has seen the phase before. */
void await_retirement(Emitter *e, const Op *op, int pending)
{
    LLVMBasicBlockRef after = begin_if(e, has_more_running(e, pending));
    LLVMBasicBlockRef head = begin_repeat(e);
    Reg oldest = variable_get(e, e->products_retired);
    mbarrier_wait(e, op, retirement_barrier(e, op, oldest), modulo(e, over(e, oldest, RETIREMENT_BARRIERS), 2), false);
    variable_set(e, e->products_retired, plus(e, oldest, 1));
    end_repeat(e, head, has_more_running(e, pending));
    end_if(e, after);
}

/* Its threads may come from different roles, and from the arms of an election. */
static void meet_in_group(Emitter *e)
{
    warp_barrier(e);
    fence_before_sync(e);
    (cta_group(e) > 1 ? cluster_barrier : role_barrier)(e);
    fence_after_sync(e);
}

static Reg allocated_address(Emitter *e)
{
    return ptx_get(e, e->i32, "ld.shared.b32 $0, [$1];", REGS(space_address(e, e->entry->launch)));
}

void allocate_tmem(Emitter *e)
{
    const Op *launch = e->entry->launch;
    Reg control = space_address(e, launch);
    LLVMBasicBlockRef after = begin_if(e, equals(e, e->threads.warp, 0));
    ptx_do(e, NULL,
           arena_format(e->arena, "tcgen05.alloc.cta_group::%d.sync.aligned.shared::cta.b32 [$0], $1;", cta_group(e)),
           REGS(control, int32(e, attr_int(launch, ATTR_COLUMNS, 0))));
    ptx_do(e, NULL, arena_format(e->arena, "tcgen05.relinquish_alloc_permit.cta_group::%d.sync.aligned;", cta_group(e)),
           NULL, 0);
    LLVMBasicBlockRef initialised = begin_if(e, equals(e, e->threads.lane, 0));
    for (int offset = MBARRIER_BYTES; offset < tmem_control_bytes(launch); offset += MBARRIER_BYTES)
        mbarrier_init(e, plus(e, control, offset), 1);
    fence_barrier_init(e);
    end_if(e, initialised);
    end_if(e, after);
    meet_in_group(e);

    e->tmem = known_uniform(e, allocated_address(e));
    e->products_started = variable_at_entry(e, int32(e, 0));
    e->products_retired = variable_at_entry(e, int32(e, 0));
}

/* It reads what it needs anew, since a producer has no registers in which to keep that. */
void free_tmem(Emitter *e)
{
    meet_in_group(e);
    LLVMBasicBlockRef after = begin_if(e, below(e, ptx_get(e, e->i32, "mov.u32 $0, %tid.x;", NULL, 0), WARP_LANES));
    ptx_do(e, NULL, arena_format(e->arena, "tcgen05.dealloc.cta_group::%d.sync.aligned.b32 $0, $1;", cta_group(e)),
           REGS(allocated_address(e), int32(e, attr_int(e->entry->launch, ATTR_COLUMNS, 0))));
    end_if(e, after);
}
