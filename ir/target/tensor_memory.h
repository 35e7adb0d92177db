/* Tensor memory, where tcgen05 keeps its sums: 128 lanes by 512 columns of 32-bit cells in each SM.
 *
 * A tile there is a `buffer`, or a `slot` of a `ring`, whose `split` is that of the product that it serves. Its
 * `offset` is an address. Each 128 rows take the lanes of one run of columns. A sum is changed in place, but each of
 * its states is a value:
 *
 *     %0: tmem f32[128, 256] = buffer            it counts as zeros, unless a `write` fills it
 *     %1: tmem f32[128, 256] = mma_async %a, %b, %0
 *     %2: tmem f32[128, 256] = wait %1           loops and branches pass it on too
 *     %3: f32[128, 256] = read %2                in the product's layout
 *
 * A first operand may lie there as well, and scales must. Their buffer names the `axis` that is not summed, and
 * `alternates` between two places if a product still reads one in the next iteration. Warp w reaches only the 32 lanes
 * from 32 * (w % 4) on. */
#ifndef TILEC_IR_TARGET_TENSOR_MEMORY_H
#define TILEC_IR_TARGET_TENSOR_MEMORY_H

#include "ir/target/shared_geometry.h"

enum { TMEM_COLUMNS = 512, TMEM_GRAIN = 32 /* columns: the least allocation, and every tile's alignment */ };

enum { TMEM_LANE_STEP = 1 << 16 /* in an address, whose low half is the column */ };

/* Each role learns that its products have retired from so many mbarriers, which they take by turns. */
enum { RETIREMENT_BARRIERS = 4 };

static inline bool in_tmem(const Value *value)
{
    return value->type.kind == TYPE_TMEM;
}

static inline Type type_tmem(Type tile)
{
    return (Type){.kind = TYPE_TMEM, .elem = tile.elem, .shape = tile.shape};
}

/* Whether it is a `read` from tensor memory, or a `write` to it. */
bool moves_tmem(const Op *op);

/* The `buffer` or `slot` of which this is a state; and the `buffer` or `ring` in which that lies. */
Op *tmem_origin(const Value *tile);
Op *tmem_home(const Value *tile);

/* The columns of each 128 rows of such a tile, and of them all. */
int tmem_width(Type tile, IntList split);
int tmem_columns(Type tile, IntList split);

/* Each four scales of 32 rows take a column. These are the columns of all the rows. */
enum { SCALES_PER_CELL = 4 };
int tmem_scales_width(const Op *buffer);

/* Of one slot of a `ring`, or one place of a `buffer`. */
int tmem_slot_columns(const Op *home);

/* The columns that a `buffer` or a `ring` takes, in place of bytes. Other operations take none. */
Space tmem_space(const Op *op);

/* What a launch with tensor memory keeps at its `offset` in shared memory: the address, then each role's mbarriers. */
int tmem_control_bytes(const Op *launch);
int retirement_barriers_offset(const Op *actor);

/* Whether the channel's slots are sums, which tcgen05 fills. */
bool channel_carries_sums(const Op *channel);

/* Whether it is a role whose one thread starts products for others. */
bool is_issuer(const Op *role);

/* Whether it is a product that the role's own warps start on tcgen05, and so meet for. */
bool starts_in_step(const Op *op);

#endif
