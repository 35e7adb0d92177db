/* The geometry of shared memory: of tiles in it, and of the scratch space through which threads trade elements. */
#ifndef TILEC_IR_TARGET_SHARED_GEOMETRY_H
#define TILEC_IR_TARGET_SHARED_GEOMETRY_H

#include "ir/target/hardware_layouts.h"
#include "ir/target/movement.h"

enum { MBARRIER_BYTES = 8, SIGNAL_BYTES = 16, WIDEST_SWIZZLE = 128, SWIZZLE_ROWS = 8, STORE_PIECE_BYTES = 2 * 1024 };

/* Sizes saturate here, far beyond any GPU. */
enum { MAX_SPACE_BYTES = 1 << 29 };

typedef struct Panels {
    int width; /* in bytes */
    int rows;  /* with padding */
    int count;
} Panels;

Panels shared_panels(Type tile);
int shared_bytes(Type tile);
int shared_alignment(Type tile);

/* The row of a position; and the bytes from the tile's start to it, before the swizzle. */
int shared_row(Type tile, Position position);
int shared_offset(Type tile, Position position);

/* A tile in shared memory, with the widest swizzle that divides `run` elements of its axis `inner`. */
Type shared_type(Elem elem, Shape shape, int inner, int run);

/* A box of this shape in a swizzled tile. It must start at a panel's edge, and at a multiple of 8 rows. */
Type window_type(Type whole, Shape shape);

/* The box in which TMA fills or drains this tile, when at least `parts` equal ones must make up each panel. They are
 * cut from its outermost row axis. The rank is 0 if no box will do. */
Shape tma_box(Type tile, int parts);

/* Whether its rows are too long for boxes, so that TMA fills each as a plain run of bytes, which it cannot clip. */
bool has_long_rows(Type tile);
int tma_cut_axis(Type tile);

/* The `buffer`, `ring` or first `array` in which a shared tile lies. */
Op *shared_home(const Value *tile);

/* The `channel` that a shared tile belongs to, or null. */
Op *shared_channel(const Value *tile);

/* Whether a tile of an acquired slot is filled from registers. */
bool slot_is_written(const Value *slot);

static inline int stages_of(const Op *channel)
{
    return (int)attr_int(channel, ATTR_STAGES, 1);
}

/* Whether a channel stands outside the roles that it joins, and so has mbarriers. Both ends may be one role. */
bool channel_joins_roles(const Op *channel);

/* A tile passes through scratch space in pieces of the shape of `piece`. */
typedef struct Staging {
    Type piece;
    int copies; /* of the piece that the space holds */
} Staging;

/* How a relayout or slice passes through shared memory. Pieces are cut between registers. The space that holds one is
 * swizzled, or has padded rows where that gives fewer bank conflicts. */
typedef struct Passage {
    Shape piece;
    Type space;
} Passage;

Passage movement_passage(Movement movement);

/* A TMA store's pieces: each warp has two of its own, so that it needs no barrier and fills one while the other
 * drains. All of a role's stores share them. There are no copies if the layout does not give each warp dense boxes. */
Staging store_staging(Type tile, int inner);
Type store_piece(const Op *store);

/* The room for one piece: that of the largest among the launch's TMA stores. */
int store_buffer_bytes(const Op *store);

/* Whether a scalar or replicated result comes from one thread, because a second try might give another. */
bool result_is_shared_out(const Op *op);

/* A fold trades partial results between the warps and blocks on its axis. In order, that takes a round for each digit;
 * a commutative reduction does it once. Each value of a round takes this many words. */
int fold_round_words(const Op *fold);
int fold_word_bytes(Elem elem);
bool fold_crosses_blocks(const Op *fold);

/* The highest level of its layout that a fold combines. */
static inline Level fold_top_level(const Op *fold)
{
    return (Level)attr_int(fold, ATTR_WITHIN, LEVEL_BLOCK);
}

/* All the shared memory that `op` needs at its `offset`. */
typedef struct Space {
    int bytes, alignment;
    bool lasting; /* it is in use all through the launch, and not just while `op` runs or its result lives */
} Space;

Space op_space(const Op *op);

#endif
