/* The author's barriers.
 *
 * An mbarrier will not do by itself: it shows only the parity of its phase, and arrivals may get any number of phases
 * ahead of a role that waits. So a signal is a count of arrivals, and each role keeps the count that it last waited
 * for. The mbarrier beside it only lets warps sleep, where they would take issue slots from the ones they wait for. */
#include "backend-ptx/sync/sync_ops.h"

#include "ir/target/shared_geometry.h"

static int arrivals_of(const Op *signal)
{
    return (int)attr_int(signal, ATTR_ARRIVALS, 1);
}

static const char *scope_of(const Value *signal)
{
    bool shared = defined_by(signal, OP_PEER);
    FOR_USES (use, signal)
        shared |= use->user->kind == OP_PEER || attr_has(use->user, ATTR_ACROSS_BLOCKS);
    return shared ? "cluster" : "cta";
}

void lower_signal(Emitter *e, const Op *op)
{
    Reg address = *define_regs(e, result(op, 0)) = space_address(e, op);
    e->values[op->id] = new_regs(e, 1);
    *e->values[op->id] = variable_at_entry(e, int32(e, 0));
    LLVMBasicBlockRef after = begin_if(e, equals(e, e->threads.thread, 0));
    mbarrier_init(e, address, arrivals_of(op));
    ptx_do(e, NULL, "st.shared.b32 [$0], 0;", REGS(plus(e, address, MBARRIER_BYTES)));
    end_if(e, after);
}

void lower_arrive(Emitter *e, const Op *op)
{
    const Value *signal = operand(op, 0);
    Reg address = scalar_of(e, signal);
    int blocks = attr_has(op, ATTR_ACROSS_BLOCKS) ? (int)attr_int(e->entry->launch, ATTR_CLUSTER_SIZE, 1) : 1;
    const char *space = blocks > 1 || defined_by(signal, OP_PEER) ? "shared::cluster" : "shared";
    role_barrier(e);
    for (int done = 0; done < blocks; done += e->threads.one_thread ? 1 : WARP_LANES) {
        Reg arrives = e->threads.one_thread ? NULL : below(e, e->threads.thread, blocks);
        Reg rank = e->threads.one_thread ? int32(e, done) : modulo(e, e->threads.thread, blocks);
        Reg at = blocks > 1 ? peer_address(e, address, rank) : address;
        ptx_do(e, arrives, arena_format(e->arena, "red.release.%s.%s.add.u32 [$0], 1;", scope_of(signal), space),
               REGS(plus(e, at, MBARRIER_BYTES)));
        ptx_do(e, arrives, arena_format(e->arena, "mbarrier.arrive.%s.b64 _, [$0];", space), REGS(at));
    }
}

void lower_await(Emitter *e, const Op *op)
{
    const Value *signal = operand(op, 0);
    Reg address = scalar_of(e, signal);
    Reg phases = *e->values[signal->def->id];
    Reg phase = variable_get(e, phases);
    variable_set(e, phases, plus(e, phase, 1));

    Waiting loop = begin_waiting(e);
    Reg count = ptx_get(e, e->i32, arena_format(e->arena, "ld.acquire.%s.shared.u32 $0, [$1];", scope_of(signal)),
                        REGS(plus(e, address, MBARRIER_BYTES)));
    Reg waiting = below(e, sub(e, count, times(e, plus(e, phase, 1), arrivals_of(signal->def))), 0);
    LLVMBasicBlockRef after = begin_if(e, waiting);
    mbarrier_test(e, address, bits_and(e, phase, 1), false);
    end_if(e, after);
    end_waiting(e, loop, op, waiting);
}
