/* Inline PTX, and named wrappers for the instructions that more than one part of the back end uses. */
#ifndef TILEC_BACKEND_PTX_PTX_H
#define TILEC_BACKEND_PTX_PTX_H

#include "backend-ptx/emitter.h"

/* One instruction. In its text, $0 and up are the outputs and then the inputs. */
typedef struct Ptx {
    const char *text;
    Reg guard; /* null to run always */
    Reg *outputs;
    int output_count;
    LLVMTypeRef output_type; /* null when `outputs` also holds values that go in, in the same registers */
    Reg *inputs;
    int input_count;
    bool pure;
} Ptx;

void emit_ptx(Emitter *e, Ptx ptx);

/* The common cases: no result; one result; one result that depends on the inputs alone. */
void ptx_do(Emitter *e, Reg guard, const char *text, Reg *inputs, int count);
Reg ptx_get(Emitter *e, LLVMTypeRef type, const char *text, Reg *inputs, int count);
Reg ptx_pure(Emitter *e, LLVMTypeRef type, const char *text, Reg *inputs, int count);

/* `{$2, $3, $4}` */
const char *ptx_list(Emitter *e, int first, int count);

/* Neighbouring elements as one register of their total size, which is at least 16 bits; and back. */
Reg pack(Emitter *e, Elem elem, const Reg *elements, int count);
void unpack(Emitter *e, Elem elem, Reg word, Reg *elements, int count);

/* The word that `unpack` took exactly these elements from, if it did. */
Reg unpacked_from(const Reg *elements, int count);

/* A load or store of up to 16 bytes. A load leaves `elements` as they are where its guard is false. */
typedef struct Transfer {
    const char *instruction; /* `ld.shared` */
    Reg guard, address;
    Reg policy; /* for L2, or null */
    Elem elem;
    Reg *elements;
    int count;
} Transfer;

void load_vector(Emitter *e, Transfer transfer);
void store_vector(Emitter *e, Transfer transfer);

/* The L2 policy that the operation's `cache` option asks for, or null. */
Reg cache_policy(Emitter *e, const Op *op);

/* Code that one thread of the role runs. ptxas knows an elected thread to be alone, and gives it uniform registers. */
typedef struct Alone {
    LLVMBasicBlockRef after_warp, after_thread;
} Alone;

Alone begin_alone(Emitter *e);
void end_alone(Emitter *e, Alone alone);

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
void mbarrier_arrive_expecting(Emitter *e, Reg guard, Reg address, int bytes);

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
