/* The parts of the pipeline pass. */
#ifndef TILEC_PASSES_ROLES_PIPELINE_H
#define TILEC_PASSES_ROLES_PIPELINE_H

#include "passes/analysis/dependence.h"
#include "passes/pass.h"

/* The depth that the author or a flag asks for the loop around `op`, or 0. */
int requested_stages(const Op *op);

/* False in a grid's last plan, where nothing overlaps unless the author asks: each tile in shared memory then lives
 * only from its load to its last use. */
bool may_run_ahead(const Op *launch);

/* Makes a channel at `b`, with a ring for each of the copies. These and the next take a `write` for a copy too. */
Value *declare_channel(Builder *b, Ops copies);

/* Has the users of the copies, which stand in one block, get their tiles from a `receive` ahead of `receive_before`,
 * and release them after the last use. Until `send_copies`, each copy's destination is its ring. Gives the release. */
Op *receive_copies(PassContext *cx, Value *channel, Ops copies, Op *receive_before);

/* Whether the channel's sender can be a slot ahead. One that a loop uses, and whose depth is open, will be. */
bool has_spare_slot(const Op *channel);

/* Where the rings would not fit, lets each that has time to refill a single slot start from that. */
void shorten_rings(PassContext *cx, Op *launch);

/* Whether it is a copy that goes through no channel. */
bool stays_in_buffer(const Op *op);

/* Aims the copies at this slot of their rings. */
void send_copies(Kernel *kernel, Ops copies, Value *slot);

/* Puts a channel of its own between a `write` and the users of its buffer. */
void send_written_tile(PassContext *cx, Op *write, Builder acquire_at);

/* Whether some write of the role must stay behind a copy. It sees to that by receiving the tile first, so it cannot
 * leave the tile to another role. */
bool orders_copies(const Op *role);

/* Whether the product could run behind its warps; and whether `next` could then follow it on the same accumulator. */
bool may_run_behind(const Op *mma);
bool may_chain(const Op *mma, const Op *next);

/* Whether a product's operand stays where it is while the loop's next iteration starts. Registers do not. */
bool outlasts_iteration(const Value *tile, const Op *loop);

Op *build_wait(Builder *b, int pending);

/* Finishes at once, with a warning, the author's asynchronous products that cannot run behind. */
void choose_futures(PassContext *cx, Op *actor);

/* Does that, and counts the products that each of the author's waits and releases must see retired. False if the actor
 * is left with no future, because it had none or wgmma can run none. */
bool settle_futures(PassContext *cx, Op *actor);

/* Marks the copies that need not fill the rows past their tensor's edge. It comes before `specialize`. */
void trim_copies(PassContext *cx, Op *launch);

/* A product whose second operand has columns from `index` on, of a tensor that has `extent`. Null if there is none. */
typedef struct NarrowEdge {
    Op *product;
    Value *index, *extent;
} NarrowEdge;

/* This reads the copies, so it comes before `specialize` moves them to a producer. */
NarrowEdge find_narrow_edge(PassContext *cx, Op *launch);

/* Gives the product's loop a narrow twin. It comes after `specialize`, so that the copies are not doubled. */
void narrow_at_edge(PassContext *cx, NarrowEdge edge);

/* Moves to a producer role the copies that can run ahead there. False after an error, if there are none. */
bool specialize(PassContext *cx, Op *launch);

/* What may differ between the blocks along one axis of a launch's clusters, and between any two of a cluster. */
typedef struct Differences {
    const Op *launch;
    int axis;
    Dependents along, anywhere;
} Differences;

Differences find_differences(PassContext *cx, const Op *launch, int axis);

/* Whether the blocks along that axis could each make a part of the copy. */
bool may_multicast(const Differences *differences, const Op *copy);

/* Has the blocks of a cluster share the copies that the author sends with `multicast`. */
void multicast_sends(PassContext *cx, Op *channel);

/* Marks a role that one thread can run by itself. */
void mark_one_thread(Kernel *kernel, Op *role);

#endif
