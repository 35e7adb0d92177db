/* The parts of the pipeline pass. */
#ifndef TILEC_PASSES_PIPELINE_PIPELINE_H
#define TILEC_PASSES_PIPELINE_PIPELINE_H

#include "passes/pass.h"

/* The values that depend on some sources, through data or through control. */
typedef struct Taint {
    Arena *arena;
    bool *marked; /* by id; for a loop or branch, that whether and how often its regions run depends on them */
} Taint;

Taint taint_create(Arena *arena, const Kernel *kernel);
void taint_add(Taint *taint, Value *source);

/* Adds whatever in `block` cannot be computed a second time, or earlier, with the same result and at little cost. */
void taint_unrepeatable(Taint *taint, Block *block);

/* Whether what a copy reads depends on them; and whether it happens at all, as far out as `within`. */
bool taint_reaches_address(const Taint *taint, const Op *copy);
bool taint_reaches_control(const Taint *taint, const Op *copy, const Op *within);

/* The depth that the author or a flag asks for the loop around `op`, or 0. */
int requested_stages(const PassContext *cx, const Op *op);

/* The innermost `for` of the source around `op`, or null: the loop over points does not count. */
Op *source_loop(const Op *op);

/* Makes a channel at `b` with a ring for each of the copies, which stand in one block. Their buffers' users get their
 * tiles from a `receive` ahead of `receive_before`, and release them after the last use. Until `send_copies`,
 * each copy's destination is its ring. */
Value *open_channel(PassContext *cx, Builder *b, Ops copies, Op *receive_before);

/* Aims the copies at this slot of their rings. */
void send_copies(Kernel *kernel, Ops copies, Value *slot);

/* Makes each wgmma asynchronous, with its wait just ahead of the first use. */
void start_products_early(PassContext *cx, Op *launch);

/* Lets the products of a loop that only accumulates run on into its next iteration. */
void overlap_iterations(PassContext *cx, Op *launch);

/* Moves to a producer role the copies that can run ahead there. False after an error, if there are none. */
bool specialize(PassContext *cx, Op *launch);

/* Has the loop issue its copies some iterations early, on its own warps. */
void prefetch(PassContext *cx, Op *loop);

#endif
