#include "backend-ptx/sync/barriers.h"

#include "backend-ptx/emit/trap.h"

static const int64_t patience_nanoseconds = 10000000000;

Alone begin_alone(Emitter *e)
{
    if (e->threads.one_thread)
        return (Alone){NULL, NULL};
    LLVMBasicBlockRef after_warp = begin_if(e, equals(e, e->threads.warp, 0));
    return (Alone){after_warp, begin_if(e, ptx_get(e, e->i1, "elect.sync _|$0, -1;", NULL, 0))};
}

void end_alone(Emitter *e, Alone alone)
{
    if (alone.after_warp) {
        end_if(e, alone.after_thread);
        end_if(e, alone.after_warp);
    }
}

Reg known_uniform(Emitter *e, Reg word)
{
    return ptx_get(e, e->i32, "shfl.sync.idx.b32 $0, $1, 0, 31, -1;", REGS(word));
}

void role_barrier(Emitter *e)
{
    if (e->threads.barrier == NO_BARRIER && !e->threads.one_thread)
        warp_barrier(e);
    else if (!e->threads.one_thread)
        ptx_do(e, NULL, arena_format(e->arena, "bar.sync %d, %d;", e->threads.barrier, e->threads.warps * WARP_LANES),
               NULL, 0);
}

/* Each warpgroup waits on a named barrier of its own, from the last one down, on which its predecessor arrives. */
static void meet_at_turn(Emitter *e, const char *instruction, int ahead)
{
    Reg group =
        modulo(e, plus(e, over(e, e->threads.warp, WARPGROUP_WARPS), ahead), e->threads.warps / WARPGROUP_WARPS);
    ptx_do(e, NULL, arena_format(e->arena, "%s $0, %d;", instruction, 2 * WARPGROUP_WARPS * WARP_LANES),
           REGS(sub(e, int32(e, NAMED_BARRIERS - 1), group)));
}

void take_turn(Emitter *e)
{
    meet_at_turn(e, "bar.sync", 0);
}

void pass_turn(Emitter *e)
{
    meet_at_turn(e, "bar.arrive", 1);
}

void warp_barrier(Emitter *e)
{
    ptx_do(e, NULL, "bar.warp.sync -1;", NULL, 0);
}

void cluster_barrier(Emitter *e)
{
    ptx_do(e, NULL, "barrier.cluster.arrive;", NULL, 0);
    ptx_do(e, NULL, "barrier.cluster.wait;", NULL, 0);
}

void proxy_fence(Emitter *e)
{
    ptx_do(e, NULL, "fence.proxy.async.shared::cta;", NULL, 0);
}

/* An event for the profiler that names no counter. */
void schedule_fence(Emitter *e, Reg *regs, int count)
{
    emit_ptx(e, (Ptx){.text = "pmevent.mask 0;", .outputs = regs, .output_count = count});
}

void await_peers(Emitter *e)
{
    LLVMBasicBlockRef after = begin_if(e, equals(e, variable_get(e, e->peers_awaited), 0));
    ptx_do(e, NULL, "barrier.cluster.wait;", NULL, 0);
    end_if(e, after);
    variable_set(e, e->peers_awaited, int32(e, 1));
}

Reg peer_address(Emitter *e, Reg address, Reg rank)
{
    return ptx_pure(e, e->i32, "mapa.shared::cluster.u32 $0, $1, $2;", REGS(address, rank));
}

void mbarrier_init(Emitter *e, Reg address, int arrivals)
{
    ptx_do(e, NULL, arena_format(e->arena, "mbarrier.init.shared.b64 [$0], %d;", arrivals), REGS(address));
}

void fence_barrier_init(Emitter *e)
{
    if (e->target->has_tma)
        ptx_do(e, NULL, "fence.mbarrier_init.release.cluster;", NULL, 0);
}

void mbarrier_arrive_expecting(Emitter *e, Reg guard, Reg address, Reg bytes)
{
    ptx_do(e, guard, "mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;", REGS(address, bytes));
}

static Reg nanoseconds(Emitter *e)
{
    return ptx_get(e, e->i64, "mov.u64 $0, %globaltimer;", NULL, 0);
}

Waiting begin_waiting(Emitter *e)
{
    Reg start = e->options->debug ? nanoseconds(e) : NULL;
    return (Waiting){begin_repeat(e), start};
}

void end_waiting(Emitter *e, Waiting loop, const Op *op, Reg waiting)
{
    if (loop.start) {
        Reg late = compare(e, LLVMIntSGT, sub(e, nanoseconds(e), loop.start), int64(e, patience_nanoseconds));
        fail_if(e, both(e, waiting, late), op->span, "a barrier did not complete in 10 seconds");
    }
    end_repeat(e, loop.head, waiting);
}

Reg mbarrier_test(Emitter *e, Reg address, Reg parity, bool from_peers)
{
    const char *text = arena_format(e->arena, "mbarrier.%s_wait.parity%s.shared.b64 $0, [$1], $2;",
                                    e->target->has_tma ? "try" : "test", from_peers ? ".acquire.cluster" : "");
    return ptx_get(e, e->i1, text, REGS(address, parity));
}

void mbarrier_wait(Emitter *e, const Op *op, Reg address, Reg parity, bool from_peers)
{
    Waiting loop = begin_waiting(e);
    end_waiting(e, loop, op, equals(e, mbarrier_test(e, address, parity, from_peers), 0));
}
