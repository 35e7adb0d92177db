/* How wide an access to global memory may be, and whether TMA or cp.async can do it. Passes ask this to choose, and
 * the back end to carry the choice out. */
#ifndef TILEC_IR_TARGET_TRANSFER_H
#define TILEC_IR_TARGET_TRANSFER_H

#include "ir/analysis/facts.h"
#include "ir/core/access.h"
#include "ir/target/hardware_layouts.h"

enum { VECTOR_BYTES = 16, VECTOR_WORDS = VECTOR_BYTES / 4, SECTOR_BYTES = 32 };
enum { TMA_MAX_RANK = 5, TMA_MAX_BOX = 256, TMA_MAX_STEP = 8 };

typedef struct Contiguity {
    int source_axis; /* of the tensor that has stride 1, and whose subscript counts up; -1 if none is known */
    int axis;        /* the tile's axis that runs along it, or else the last */
    int vector;      /* runs of this many elements start aligned */
    bool whole;      /* and the tensor ends between two of them */
    int aligned;     /* if not 0, only runs of this many start aligned, and a vector comes from the two around it */
} Contiguity;

Contiguity access_contiguity(const Facts *facts, const Access *access);

/* The same for what threads load into their registers, or store from them. */
Contiguity direct_contiguity(const Facts *facts, const Op *op);

/* What is left of it when threads hold the tile in this layout. */
Contiguity contiguity_in(Contiguity contiguity, const Layout *layout);

/* If neighbouring lanes hold a sector of a row in turns of 4 or 8 bytes, and the access could take 16: the layout in
 * which they have traded those for whole vectors. Otherwise null. */
const Layout *traded_layout(Arena *arena, const Facts *facts, const Op *op, const Layout *held);

/* Whether the mask is the same for all the elements of each vector. */
bool mask_holds_for_vectors(const Facts *facts, const Access *access, Contiguity contiguity);

/* Whether the tensor can have a map, and these coordinates suit it. */
bool access_suits_tma(const Facts *facts, const Access *access);
bool tma_takes_step(const Access *access, int axis);

/* Whether it goes through a view. A map clips only at its tensor's edges, so threads move what crosses the view's. */
bool access_has_own_edges(const Access *access);

/* For `--explain`, of a mask that is still a tile after `simplify`. */
extern const char not_a_bound[];

/* Of an access via staging: whether it has several rows, and not one long one. */
bool stages_short_rows(const Op *op);

/* Whether threads may do this `copy`, and not TMA. */
bool copies_by_threads(const Op *copy);

/* Whether it is an update that TMA could make, and nothing shows when. */
bool is_blind_addition(const Op *op);

/* Whether TMA does this store or atomic. */
bool is_bulk_store(const Op *op);

/* How threads share a `copy` via cp.async. The indices of its gathers are laid out to match. */
const Layout *copy_layout(Arena *arena, const Op *copy);

/* The layout of a gather's indices, given that of the accessed tile. */
const Layout *gather_layout(Arena *arena, const Access *access, const Layout *accessed);

/* Whether the tensor may change while the launch around `op` runs: the launch writes it, or it is `volatile`. */
bool tensor_changes(const Op *op, const Value *tensor);

#endif
