/* Moving tiles between registers and shared memory. */
#ifndef TILEC_BACKEND_PTX_MEMORY_SHARED_H
#define TILEC_BACKEND_PTX_MEMORY_SHARED_H

#include "backend-ptx/emit/vectors.h"

typedef struct SharedTile {
    Type type;
    Reg address;
} SharedTile;

static inline SharedTile shared_tile(Emitter *e, const Value *value)
{
    return (SharedTile){value->type, scalar_of(e, value)};
}

/* A thread's coordinates in a tile, as i32s that are not negative. */
typedef struct Coordinates {
    Reg at[MAX_RANK];
} Coordinates;

/* What the levels `low` to `high` of the tile's layout contribute. */
Coordinates thread_coordinates(Emitter *e, Type type, Level low, Level high);

/* The element with this number, when `fastest` counts first and then the other axes from the last. */
Coordinates element_coordinates(Emitter *e, Shape shape, int fastest, Reg number);

/* Whether this thread's register at `position` holds an element. Null if that is so in every thread. */
Reg is_not_padding(Emitter *e, Type type, Coordinates thread, Position position);

/* Whether the position `offset` past a thread's own lies in a tile of this shape. */
Reg lies_within(Emitter *e, Coordinates thread, Position offset, Shape shape);

/* The address of the element at `coordinates + offset`. As much of the offset as the swizzle allows becomes a
 * constant, which ptxas puts in the instruction. */
Reg shared_address(Emitter *e, SharedTile tile, Coordinates coordinates, Position offset);

/* A part of a tile in registers: those whose positions lie in `start +: size`. All zero is the whole. */
typedef struct Window {
    Position start;
    Shape size;
    bool is_piece;  /* the shared tile holds just this part, and not the whole */
    bool is_warps;  /* and just this warp's share of it */
    bool is_ragged; /* of a piece: a register may lie inside it in one thread, and outside in another */
} Window;

/* Steps to the next window of a tile in row-major order; false after the last. */
bool window_advance(Window *window, Shape tile);

/* Owners write, and padding is left out. */
void write_shared(Emitter *e, SharedTile to, Type from, const Reg *regs, Window window);

/* Padding reads as zero. Registers outside the window stay as they are. */
void read_shared(Emitter *e, SharedTile from, Type to, Reg *regs, Window window);

/* Where four lanes take turns at the bytes of a row, all read whole vectors, and each picks its own by `doubled_byte`.
 * False, having done nothing, for any other layout. */
bool read_doubled_bytes(Emitter *e, SharedTile from, Type to, Reg *regs);

#endif
