/* Channels and the author's barriers, as mbarriers or as groups of cp.async.
 *
 * Each role keeps its own slot number and phase for each channel, in registers. They stay in step because every role
 * passes through a channel's slots in the same order. */
#ifndef TILEC_BACKEND_PTX_SYNC_SYNC_OPS_H
#define TILEC_BACKEND_PTX_SYNC_SYNC_OPS_H

#include "backend-ptx/sync/barriers.h"

Lowering lower_channel, lower_acquire, lower_commit, lower_receive, lower_release; /* channel.c */
Lowering lower_holds_several;                                                      /* channel.c */
Lowering lower_signal, lower_arrive, lower_await;                                  /* signal.c */

/* The barrier that completes when this tile's slot is full. */
Reg slot_barrier(Emitter *e, const Value *slot_tile);

/* Tells that barrier how many bytes a TMA copy brings: none, where threads stand in for it. */
void announce_copy(Emitter *e, const Op *copy, Reg guard, int bytes);

/* The same for a trimmed copy, which one thread makes. The commit passes it on. */
void announce_trimmed_copy(Emitter *e, const Op *copy, Reg bytes);

#endif
