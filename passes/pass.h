/* What the passes share. Each is a function of this type, which the runner orders, verifies, times and dumps. */
#ifndef TILEC_PASSES_PASS_H
#define TILEC_PASSES_PASS_H

#include "ir/core/access.h"
#include "ir/support/integers.h"
#include "passes/runner.h"

/* What the estimate says of a launch. */
typedef struct Estimate {
    double cycles;    /* of an SM, for each point */
    double floor;     /* what the Tensor Cores or memory alone would take */
    int excess;       /* registers that a thread needs beyond what it has; negative for some to spare */
    int worst_excess; /* the same, if ptxas keeps every address through its loops */
    int resident_blocks;
    bool has_issuer;
} Estimate;

/* The ways to ask less of a grid when its plans do not work, from the mildest on. After a step along one, all plans
 * are tried again, and so are the milder ways. */
typedef enum {
    RETREAT_FEWER_PACKED,  /* half as many small points share a block */
    RETREAT_HALVED_POINTS, /* each point of a divisible grid becomes two */
    RETREAT_NO_FAMILY,     /* plain mma.sync, in place of tcgen05 or Tensor Cores that take scales */
    RETREAT_KINDS
} RetreatKind;

typedef struct Retreat {
    int steps;
    const char *why;   /* the last was taken, if a plan was declined */
    int workable;      /* the most steps with which some plan has got through, or else 0 */
    bool is_open;      /* set by tiling: a further step may help */
    bool is_abandoned; /* one proved impossible */
} Retreat;

/* Tiling lists a few plans for each grid. When a later pass finds that one cannot work, it reports why and declines the
 * launch, and the runner starts again with that grid's next plan. When one gets through, the runner scores it, and goes
 * on to its rivals if they might do better. */
typedef struct Attempt {
    Retreat retreats[RETREAT_KINDS];

    int plan;
    int plan_count, next_rival; /* set by tiling */
    const char *reason;         /* for declining the first plan */

    bool scored, settled; /* some plan has got through; no other is left to try */
    int best;
    Estimate estimate; /* of the best */
    const char *lost;  /* why a rival took the place of the first to get through */
} Attempt;

typedef struct PassContext {
    const PassOptions *options;
    const Target *target;
    Diagnostics *diagnostics;
    Arena *scratch;
    Kernel *kernel;
    VEC(Attempt) attempts; /* one for each launch, in order */
    bool retry;            /* every launch that was declined has another plan */
} PassContext;

/* Of one tile. Each is four times what registers hold, and the rest lives in local memory. */
enum { MAX_THREAD_ELEMENTS = 1024, MAX_BLOCK_ELEMENTS = 4 * SM_REGISTERS };

/* A point with no more columns in range than this multiplies only those, and comes after the others. */
enum { EDGE_COLUMNS = 64 };

/* False after an error. */
typedef bool Pass(PassContext *cx);

Pass run_tiling, run_place, run_pipeline, run_layout, run_schedule, run_shared_alloc, run_sync;

/* Runs `pass` on each launch, and declines those on which it fails. */
bool for_each_launch(PassContext *cx, bool pass(PassContext *cx, Op *launch));

/* plan_search.c: each moves on to the plan to try next, and is false if there is none. */
bool decline_plan(Attempt *attempt, const Diagnostics *why);
bool rank_plan(PassContext *cx, Attempt *attempt, const Op *launch);

/* Goes back to the last step that worked, for good. */
void abandon_retreat(Attempt *attempt, RetreatKind kind);

/* Records for `--explain` why `op` missed something, unless `why` is null. Returns whether it did. */
bool remark(PassContext *cx, Op *op, const char *missed, const char *why);

/* Whether the target has wgmma or tcgen05, and the options of the grid or launch that is or holds `op` allow it. */
bool may_use_wgmma(const PassContext *cx, const Op *op);

/* The operations of one kind inside `block`, in order, as a list that survives rewriting. */
Ops collect_ops(Arena *arena, Block *block, OpKind kind);

/* An operation, and then each one inside it. */
#define FOR_OP_AND_NESTED(each, op)                                                                                    \
    for (Op *each = (Op *)(op); each && op_ancestor_in(each, (op)->block) == (op);                                     \
         each = op_next_nested(each, (op)->block))

/* Puts all of a launch but the author's objects into one role, which has all its warps. */
Op *wrap_in_role(Kernel *kernel, Op *launch);

/* The innermost loop of the source around `op`, or null: the loop over points does not count. */
Op *source_loop(const Op *op);

/* A producer pays in a loop without products if each iteration loads so much. */
enum { STREAMED_BYTES = 8192 };

int loaded_bytes(const Op *load);

/* For a load or a copy in a loop, the last before it that reads its tensor by the same means in another loop; or
 * null. */
Op *earlier_reading(const Op *read);

/* Whether it is a load of STREAMED_BYTES or more that has an earlier reading. */
bool is_streamed_again(const Op *op);

/* Of two operations in one block. */
bool comes_before(const Op *a, const Op *b);

/* The last operands of a loop, a wait or a yield become results, as does a product's accumulator. */
typedef struct Forwarding {
    Op *op;    /* the user, or the operation around a yield */
    int index; /* of its result; negative for an earlier operand */
} Forwarding;

Forwarding forwarding_of(const Use *use);

/* Whether the reduction's function is this one operation on its two arguments. */
bool combines_by(const Op *reduce, OpKind kind);

/* Whether it gives a shared tile that lies in its operand's bytes. */
bool renames_shared(const Op *op);

/* Whether it fills a shared tile, from registers or from global memory. */
bool is_fill(const Op *op);
Value *filled_tile(const Op *fill);

/* The operation of `block` that first uses `value`, itself or in its regions, or null. Uses of a shared tile's
 * rearrangements count as its own, and filling it does not count. */
Op *first_user(const Value *value, const Block *block);

/* Likewise the last. An asynchronous product uses its operands until the wait that gives its result. */
Op *last_user(const Value *value, const Block *block);

/* The `wait` that gives a future's tile, following it through later products and out of loops. */
Op *future_wait(const Value *future);

/* Whether the tile is made of positions and scalars alone, and cheaply. It is then made anew wherever it is needed. */
bool is_made_of_positions(const Value *tile);

/* Whether it is one of the operations that turn loaded tiles into an operand, and suit any layout. */
bool decodes(const Op *op);

/* Whether wgmma or tcgen05 reads this shared tile. */
bool read_by_wgmma(const Value *tile);

#endif
