/* How wgmma and tcgen05 are told where an operand lies in shared memory. */
#include "backend-ptx/product/product.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

Descriptor describe_operand(Emitter *e, const Op *mma, int which)
{
    SharedTile tile = shared_tile(e, operand(mma, which));
    Panels panels = shared_panels(tile.type);
    bool transposed = tile.type.shared.inner == which;

    /* Steps to the next panel and the next 8 rows. For a transposed operand without a swizzle, the two
     * fields trade places. */
    int to_panel = panels.rows * panels.width;
    int to_rows = SWIZZLE_ROWS * panels.width;
    bool plain = panels.width == VECTOR_BYTES;
    int leading = plain && transposed ? to_rows : plain || transposed ? to_panel : VECTOR_BYTES;
    int stride = plain && transposed ? to_panel : to_rows;
    uint32_t mode = plain ? 0 : panels.width == 128 ? 1 : panels.width == 64 ? 2 : 3;
    uint32_t version = unit_of(mma) == UNIT_TCGEN05;

    /* A wgmma takes only its warpgroup's share. */
    Reg start = thread_coordinate(e, result(mma, 0)->type.layout, which, LEVEL_WARP, LEVEL_WARP);
    Coordinates at = {{int32(e, 0), int32(e, 0)}};
    at.at[which] = which == 0 ? bits_and(e, start, -WGMMA_M) : start;
    Reg address = bits_and(e, shared_address(e, tile, at, (Position){0}), 0x3ffff);
    Reg low = plus(e, over(e, address, 16), leading / 16 << 16);
    tie_through(e, "", &low, 1); /* or LLVM keeps every step's descriptor through a loop, in registers that it needs */
    return (Descriptor){tile.type, low, mode << 30 | version << 14 | (uint32_t)stride / 16, transposed};
}

Reg descriptor_at(Emitter *e, const Descriptor *descriptor, int which, Position position, int k)
{
    position.at[1 - which] = k;
    Reg low = plus(e, descriptor->low, shared_offset(descriptor->type, position) / 16);
    return pack(e, ELEM_I32, REGS(low, int32(e, descriptor->high)));
}
