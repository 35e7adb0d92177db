/* The parts of the place pass. */
#ifndef TILEC_PASSES_PLACE_PLACE_H
#define TILEC_PASSES_PLACE_PLACE_H

#include "ir/analysis/facts.h"
#include "ir/core/layout.h"
#include "passes/pass.h"

enum { EITHER_AXIS = -1 };

/* What a consumer needs of a tile in shared memory. */
typedef struct Need {
    int inner;            /* the contiguous axis, or EITHER_AXIS of the last two */
    int run[MAX_RANK];    /* if an axis is contiguous, panels must divide this much of it; 0 for any */
    int reach[MAX_RANK];  /* it reads this far along each axis, if that is past the end */
    bool zeros[MAX_RANK]; /* and must find zeros there */
} Need;

#define PLAIN_NEED ((Need){.inner = EITHER_AXIS})

typedef struct Placer {
    PassContext *cx;
    Op *launch;
    Facts *facts;
    ValueMap placed; /* the shared tile last made for each value */
    Need **needs;    /* by the id of a value: what its products need together, or null */
    int ids;         /* that `needs` has room for */
} Placer;

/* A tile of the value's own shape, that lies as the need says. */
Type type_for_need(const Placer *placer, const Value *value, Need need);
bool meets_need(Type tile, Need need);

/* Notes a need ahead of `to_shared`, so that one buffer can serve all that agree on its contiguous axis. */
void announce_need(Placer *placer, Value *value, Need need);

/* A tile in shared memory with the elements of `value`, made where that is. */
Value *to_shared(Placer *placer, Value *value, Need need);

/* Has the users of the result read it from shared memory. */
void keep_in_shared(Placer *placer, Op *op);

/* Sends through shared memory the loads that can then run ahead, though their users want them in registers. */
void fetch_loads(Placer *placer);

/* Of all the launch's products. */
void place_operands(Placer *placer);

/* The low three digits of a position along an axis, most significant first; and which of them comes in each place. */
typedef struct DigitOrder {
    int radix[3], from[3];
    int run; /* if not 0, each value of the first digit has that many successive groups of the other two */
} DigitOrder;

Value *build_reordered(Builder *b, Value *matrix, int axis, DigitOrder order);

/* The orders of terms in which a thread holds its fragments of a first operand already: of one that was an accumulator,
 * and of one that it reads in whole words. */
DigitOrder accumulator_terms(Elem elem);
DigitOrder word_terms_order(const Op *mma);

/* Reorders the rows of a product whose first operand stays in registers, if it is decoded from bytes that lie so. */
void pair_rows(Kernel *kernel, Op *mma);

/* Makes promotion explicit, in the products of a launch or role, once their operands are placed. */
void promote_sums(PassContext *cx, Op *actor);

/* A box of a tile in shared memory, in place. */
Value *build_window(Builder *b, Value *whole, const int *origin, Shape shape);

void lower_tile_subscripts(Placer *placer);

/* The box of `x` that begins at `start`, with `pad` where it overhangs; and `head` followed by `tail`. */
Value *build_slice(Builder *b, Value *x, Position start, Shape shape, Value *pad);
Value *build_join(Builder *b, Value *head, Value *tail, int axis);

/* Changes a subscript of a tile to one of a tile that is already gathered, if the positions allow. Its shape stays. */
bool resolve_gathers(Builder *b, Arena *scratch, Access *access);

void place_read_operands(Placer *placer, Op *op, int count);

bool tma_fills(const Placer *placer, const Access *access, Type to);

/* The elements that each cp.async would move, or 0 if it cannot: it takes 4 bytes at least. */
int async_vector(const Placer *placer, const Access *access, Type to);

/* The load that gives `value`, if it may pass through shared memory; and if, besides, a copy could do all of it. */
Op *tile_load(const Value *value);
Op *plain_load(const Placer *placer, const Value *value);

/* Whether the mask is the same along a row, or along each vector of a gather; a copy's subscripts can then do its work.
 */
bool subscripts_can_mask(const Facts *facts, const Access *access);
void move_mask_to_subscripts(Builder *b, Access *access);

/* Makes any load of a tile a plain one and a select, and gives the plain one. */
Op *separate_padding(Placer *placer, Op *load);

/* Says why a load's pad or mask sends it through registers on its way to shared memory, if it does. */
void remark_on_padding(Placer *placer, const Op *load);

/* Copies the loaded tile into `buffer`; false if only registers will do. */
bool copy_load(Placer *placer, Builder *b, Op *load, Value *buffer);

/* The author's channels and buffers, in three steps: before, while and after consumers ask for their operands. */
void lower_takes(Placer *placer);
Value *lent_slot(Placer *placer, const Value *value, Need need); /* null unless `value` lies in one that will do */
void lower_sends(Placer *placer);

/* Has each loop that sums histograms count in one buffer. */
void keep_bins_across_loops(Placer *placer);

/* Once every tile has its place and its readers. */
void round_tf32_operands(Placer *placer);

/* Whether it is a received tile, or its transposition. */
bool is_lent(const Value *value);

#endif
