/* The instructions by which threads, warps and blocks wait for each other. */
#ifndef TILEC_BACKEND_PTX_SYNC_BARRIERS_H
#define TILEC_BACKEND_PTX_SYNC_BARRIERS_H

#include "backend-ptx/emit/ptx.h"

/* Code that one thread of the role runs. ptxas knows an elected thread to be alone, and gives it uniform registers. */
typedef struct Alone {
    LLVMBasicBlockRef after_warp, after_thread;
} Alone;

Alone begin_alone(Emitter *e);
void end_alone(Emitter *e, Alone alone);

/* A word that all lanes hold, by a shuffle. ptxas then knows that, as it should of operands of TMA and Tensor Cores. */
Reg known_uniform(Emitter *e, Reg word);

void role_barrier(Emitter *e);
void take_turn(Emitter *e);
void pass_turn(Emitter *e);
void warp_barrier(Emitter *e);
void cluster_barrier(Emitter *e);
void proxy_fence(Emitter *e);

/* Has these registers computed here, and keeps ptxas from moving any instruction across. */
void schedule_fence(Emitter *e, Reg *regs, int count);

/* Blocks that share a point announce that they have started; this waits for that, the first time that it runs. */
void await_peers(Emitter *e);

Reg peer_address(Emitter *e, Reg address, Reg rank);
void mbarrier_init(Emitter *e, Reg address, int arrivals);
void fence_barrier_init(Emitter *e);
void mbarrier_arrive_expecting(Emitter *e, Reg guard, Reg address, Reg bytes);

/* A loop that goes round while `waiting` holds. Under --debug, one that takes too long fails at the place of `op`. */
typedef struct Waiting {
    LLVMBasicBlockRef head;
    Reg start;
} Waiting;

Waiting begin_waiting(Emitter *e);
void end_waiting(Emitter *e, Waiting loop, const Op *op, Reg waiting);

/* Whether the phase of this parity has ended. From sm_90 on, the warp sleeps for a while if it has not. */
Reg mbarrier_test(Emitter *e, Reg address, Reg parity, bool from_peers);
void mbarrier_wait(Emitter *e, const Op *op, Reg address, Reg parity, bool from_peers);

#endif
