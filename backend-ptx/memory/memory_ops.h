/* Operations that move tiles among global memory, shared memory and registers.
 *
 * The passes have chosen each one's engine (`via`), layout and shared offset, and have placed the barriers between
 * operations. A lowering here adds only the waits inside its own operation. No access to global memory leaves its
 * tensor: each is guarded, or clipped by TMA. */
#ifndef TILEC_BACKEND_PTX_MEMORY_MEMORY_OPS_H
#define TILEC_BACKEND_PTX_MEMORY_MEMORY_OPS_H

#include "backend-ptx/emit/vectors.h"
#include "backend-ptx/memory/address.h"
#include "ir/target/movement.h"

Lowering lower_window, lower_write, lower_read, lower_movement, lower_extract, lower_put; /* exchange.c */
Lowering lower_load, lower_store;                                                         /* global.c */
Lowering lower_copy, lower_prefetch;                                                      /* copy.c */
Lowering lower_long_row_load, lower_long_row_store;                                       /* long_row.c */
Lowering lower_dense_rows_load, lower_dense_rows_store;                                   /* dense_rows.c */
Lowering lower_atomic;                                                                    /* atomic.c */
Lowering lower_tma_copy, lower_tma_store, lower_await_stores;                             /* tma.c */

/* A movement by registers or shuffles. What `regs` holds stays where the operand has no element. */
void move_within_warp(Emitter *e, Movement movement, const Reg *source, Reg *regs);

/* `shfl.sync` in this mode, of an i32 or an i64. */
Reg shuffle_word(Emitter *e, const char *mode, Reg word, Reg lane);

/* Where a register of a tile of this type lies in the shared tile that is accessed, and whether it is touched. */
Location locate_in_shared(Emitter *e, const Access *access, Type type, int reg);

/* Gives every thread the owners' copy of the result. */
void broadcast_from_owners(Emitter *e, const Op *op);

/* Of a TMA copy or store. */
void prefetch_tensor_maps(Emitter *e, const Op *op);

#endif
