/* The two families of layouts that the hardware asks for: those of wide, coalesced accesses, and those of products. */
#ifndef TILEC_IR_TARGET_HARDWARE_LAYOUTS_H
#define TILEC_IR_TARGET_HARDWARE_LAYOUTS_H

#include "ir/core/ir.h"
#include "ir/core/layout.h"

/* The threads that share a tile: those of a role or launch, in each of `blocks` blocks. */
typedef struct Team {
    int warps, blocks;
} Team;

Team team_of(const Op *op);

/* Ranks in a cluster count row-major over its axes; this is the distance between neighbours along one. */
int cluster_stride(IntList cluster, int axis);

typedef struct Blocked {
    Shape shape;
    Team team;
    int axis;          /* that is contiguous in memory */
    int vector;        /* elements that a thread may access at once */
    int lanes;         /* at most so many lie along that axis; 0 for no limit */
    IntList split;     /* warps on each axis; empty to choose */
    unsigned unshared; /* a bit for each axis that warps and blocks must not divide; with them all, each has a copy */
} Blocked;

/* Neighbouring lanes hold neighbouring vectors. Warps take whole rows where they can, so that reductions along the
 * contiguous axis need no shared memory. */
const Layout *blocked_layout(Arena *arena, Blocked blocked);

/* Each warp holds one run of a tile that has only one long axis, and neighbouring lanes neighbouring vectors. */
const Layout *warp_runs_layout(Arena *arena, Shape shape, Team team, int axis, int vector);

/* For a matrix whose rows lie in shared memory without gaps, whatever their pitch. A thread keeps to one row if it can,
 * and so pays only once for what is done for each. */
const Layout *dense_rows_layout(Arena *arena, Shape shape, Team team, int vector, int element_bytes);

/* Every thread holds the one element. */
const Layout *replicated_layout(Arena *arena, Team team);

/* For a matrix of 8 or 32 bits on its way to the shared tile `to`, from one whose other axis is contiguous. Each thread
 * holds small blocks, and turns them by itself: bytes come by ldmatrix.trans and go by stmatrix, words in vectors. */
const Layout *transposing_layout(Arena *arena, Type to, Team team);

/* For a 16-bit matrix on its way to the shared tile `to`, by stmatrix. Each warp holds pieces of 8 rows by 32 terms. */
const Layout *matrices_layout(Arena *arena, Type to, Team team);

/* The accumulator of a product whose warps are `split` over its axes. Its fragments are the same for every unit:
 * mma.sync's 16 x 8 is also wgmma's, a shape of tcgen05.ld, and a fair register tile for plain FMAs. */
const Layout *accumulator_layout(Arena *arena, Unit unit, Shape shape, IntList split);

/* The M of an asynchronous unit's instructions. tcgen05 has 64 too, at half the rate. */
int instruction_rows(Unit unit, Shape shape, IntList split);

/* What its fragments cover. */
Shape padded_accumulator(Shape shape, IntList split);

/* The Tensor Core fragments of operand 0 (a) or 1 (b), of this type, for such an accumulator. They end with the last
 * 16 bytes of K that hold an element, which may be half of a step. */
const Layout *operand_layout(Arena *arena, const Layout *accumulator, int which, Type type);

/* The positions of a sparse operand of `kept` elements. Each four lanes hold those of 64 terms of two rows, 8 apart.
 * For 16-bit elements a lane has 16 terms of both rows, and two lanes serve an instruction. For bytes it has 32 of one
 * row, and all four do. */
const Layout *positions_layout(Arena *arena, const Layout *accumulator, Elem kept, Shape shape);

/* The scales of operand 0 or 1. A thread holds all of a row's or a column's. For mma.sync it has those of its warp's
 * fragments; for tcgen05 every warp has them all, since each quarter of tensor memory needs a copy. */
const Layout *scales_layout(Arena *arena, Unit unit, const Layout *accumulator, int which, Shape shape);

/* Tensor Cores take 32 bytes of K at a time. */
enum {
    FRAGMENT_M = 16,
    FRAGMENT_N = 8,
    FRAGMENT_K_BYTES = 32,
    WGMMA_M = 64,
    TCGEN05_M = 128,
    TCGEN05_N = 256 /* at most */
};

/* The terms in one register of an operand. An instruction takes 8 times as many, which of f64 is 64 bytes. */
static inline int word_terms(Elem elem)
{
    return elem == ELEM_F64 ? 1 : 4 / elem_bytes(elem);
}

/* The neighbouring terms that a lane holds of an operand with so many. Any order of the terms gives the product, if
 * both operands have it. No ldmatrix serves f64, and of a swizzled tile only runs of 32 bytes avoid bank conflicts. */
static inline int lane_terms(Elem elem, int terms)
{
    return elem == ELEM_F64 && terms % 16 == 0 ? 4 : word_terms(elem);
}

/* Tensor Cores keep few bits of a sum of 8-bit floats, so it moves into a full f32 after this many terms. */
enum { PROMOTION_TERMS = 128 };

/* Whether a product needs that: it does not if it has no more terms, and adds them to nothing. */
bool promotes_sums(const Op *mma);

/* The N of each wgmma that covers a warp's `columns`; 0 if there is none. */
int wgmma_columns(int columns, Elem operand);

#endif
