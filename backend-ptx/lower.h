/* The lowering of each family of operations. lower.c sends every operation to one of these. */
#ifndef TILEC_BACKEND_PTX_LOWER_H
#define TILEC_BACKEND_PTX_LOWER_H

#include "backend-ptx/barriers.h"
#include "backend-ptx/vectors.h"

typedef void Lowering(Emitter *e, const Op *op);

/* Writes the function of one launch, and fills in the entry's arguments. `shared` is the module's shared memory. */
void emit_entry(Emitter *e, const Kernel *kernel, Entry *entry, Reg shared);

/* Lowers a block up to its yield, whose operands the caller takes. */
void lower_block(Emitter *e, const Block *block);

Lowering lower_launch, lower_role;                                                 /* launch.c */
Lowering lower_for, lower_while, lower_if;                                         /* control.c */
Lowering lower_elementwise;                                                        /* arithmetic.c */
Lowering lower_iota, lower_rearrangement, lower_repack, lower_unpack4;             /* shapes.c */
Lowering lower_write, lower_read, lower_relayout, lower_extract, lower_put;        /* exchange.c */
Lowering lower_load, lower_store;                                                  /* global.c */
Lowering lower_copy;                                                               /* copy.c */
Lowering lower_staged_load, lower_staged_store;                                    /* unaligned.c */
Lowering lower_atomic;                                                             /* atomic.c */
Lowering lower_tma_copy, lower_tma_store;                                          /* tma.c */
Lowering lower_channel, lower_acquire, lower_commit, lower_receive, lower_release; /* channel.c */
Lowering lower_holds_several;                                                      /* channel.c */
Lowering lower_signal, lower_arrive, lower_await;                                  /* signal.c */
Lowering lower_mma;                                                                /* product.c */
Lowering lower_mma_async, lower_wait;                                              /* wgmma.c */
Lowering lower_fold, prepare_fold;                                                 /* fold.c */
Lowering lower_print, lower_assert;                                                /* debug.c */

/* False, having done nothing, unless the elementwise operation can go two elements at a time. */
bool lower_in_pairs(Emitter *e, const Op *op);

/* Gives every thread the owners' copy of the result. */
void share_out(Emitter *e, const Op *op);

/* The barrier that completes when this tile's slot is full. */
Reg slot_barrier(Emitter *e, const Value *slot_tile);

/* Tells that barrier how many bytes a TMA copy brings: none, where threads stand in for it. */
void announce_copy(Emitter *e, const Op *copy, Reg guard, int bytes);

/* The tensor map of a TMA copy or store. */
Reg tensor_map(Emitter *e, const Op *op);

/* One element. */
Reg convert_element(Emitter *e, Reg x, Elem from, Elem to);
Reg float_operation(Emitter *e, OpKind kind, Elem elem, Reg *x);
Reg maths_function(Emitter *e, OpKind kind, Elem elem, Reg *x); /* in f32 or f64 */

/* Stops the kernel with a message where the condition holds. */
void fail_if(Emitter *e, Reg condition, Span span, const char *message);

#endif
