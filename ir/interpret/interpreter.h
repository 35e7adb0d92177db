/* What the parts of the interpreter share. A tile is an array of cells in row-major order, and each cell is a scalar
 * as ir/core/scalar.h encodes it. A function that returns false has reported why, and the run is over;
 * or else the running actor has stopped, and will go on later. */
#ifndef TILEC_IR_INTERPRET_INTERPRETER_H
#define TILEC_IR_INTERPRET_INTERPRETER_H

#include "ir/interpret/interpret.h"
#include "ir/verify/verify.h"

typedef uint64_t Cell;
typedef struct Actor Actor;

/* The position of an element that an access does not touch. */
#define OUTSIDE INT64_MIN

/* Unspecified memory holds this byte: NaN in every float type, so that reading it does not go unseen. */
enum { POISON = 0xff };

/* A tensor, a view of one, or a tile that is being subscripted. */
typedef struct Array {
    char *data;
    int64_t start; /* where its element [0, 0, ...] is; this and the strides count elements */
    int64_t extent[MAX_RANK], stride[MAX_RANK];

    const HostArgument *list; /* or null. Its items have the data and the strides, */
    int64_t origin[MAX_RANK]; /* and a view of it begins here in each */
} Array;

/* Where a value is kept. */
typedef struct Slot {
    size_t offset; /* of a tile, in the pool */
    int count;     /* of its cells */
    int tensor;    /* its place among the tensors */
} Slot;

/* Memory that one operation needs while it runs. It grows as needed. */
typedef struct Workspace {
    void *data;
    size_t bytes;
} Workspace;

typedef struct Interpreter {
    Arena *arena;
    Diagnostics *diagnostics;
    const Invocation *call;

    int ids;
    Slot *slots; /* by value id */
    Cell *pool;
    size_t pool_cells;
    Array *tensors;
    int tensor_count;
    Workspace work, fold_work; /* a fold keeps its own while the operations of its region use the other */
    VEC(void *) scratches;
    Text line; /* that `print` has begun, in an arena of its own */

    Actor *actor;     /* that is running; null outside an explicit grid */
    const Op *resume; /* where it had stopped. Until that is reached, each operation entered is one around it */
    bool *raced;      /* by operation id: it has drawn a warning */

    int extents_bound;
    int64_t work_done, work_since_poll;
    bool signature_only; /* no grid runs, nothing is printed or asserted, and the tensors' shapes are written */
    const Op *missed_choice;
    int64_t missed_value;
} Interpreter;

/* A range as a count of trips, so that nothing overflows even if it spans all of i64. */
typedef struct Range {
    Cell low, step, trips;
} Range;

/* A position in a grid. It moves by whole clusters, which are single points unless the grid can tell. */
typedef struct GridWalk {
    const Op *grid;
    bool has_actors;
    Range ranges[MAX_GRID_RANK];
    int cluster[MAX_GRID_RANK];
    Cell trip[MAX_GRID_RANK];
} GridWalk;

static inline Cell *cells(const Interpreter *in, const Value *value)
{
    return in->pool + in->slots[value->id].offset;
}

static inline int cell_count(const Interpreter *in, const Value *value)
{
    return in->slots[value->id].count;
}

/* Cell `index` of a tile, or a scalar that stands for each of them. */
static inline Cell cell_at(const Interpreter *in, const Value *value, int index)
{
    return cells(in, value)[value->type.shape.rank ? index : 0];
}

static inline int64_t i64_of(const Interpreter *in, const Value *value)
{
    return (int64_t)*cells(in, value);
}

/* interpret.c */
bool run_block(Interpreter *in, const Block *block);
bool spend_work(Interpreter *in, const Op *op, int64_t elements);

/* printing.c */
void run_print(Interpreter *in, const Op *op);
void end_line(Interpreter *in);

/* tile_storage.c. Each returns null or false when memory is short. */
bool plan_storage(Interpreter *in, const Kernel *kernel);
void *allocate_zeroed(Interpreter *in, Span span, size_t count, size_t item_bytes, const char *purpose);
void *workspace_reserve(Interpreter *in, const Op *op, Workspace *space, size_t bytes);

/* tensor_accesses.c */
bool run_tensor(Interpreter *in, const Op *op);
bool run_scratch(Interpreter *in, const Op *op);
void run_view(Interpreter *in, const Op *op);
void run_item(Interpreter *in, const Op *op);
bool run_access(Interpreter *in, const Op *op);

/* actors.c */
bool run_cluster(Interpreter *in, const GridWalk *walk);
bool run_role(Interpreter *in, const Op *op);
void run_cluster_rank(Interpreter *in, const Op *op);

/* Comes before each operation of an actor. False if it stops there, or after an error. */
bool actor_reaches(Interpreter *in, const Op *op);

/* Whether the running point only fills up its cluster. */
bool is_padding(const Interpreter *in);

/* shared_objects.c. Those that wait are run once they need not. */
void run_declaration(Interpreter *in, const Op *op);
void run_peer(Interpreter *in, const Op *op);
void run_send(Interpreter *in, const Op *op);
void run_take(Interpreter *in, const Op *op);
bool run_slot_release(Interpreter *in, const Op *op);
void run_arrive(Interpreter *in, const Op *op);
void run_await(Interpreter *in, const Op *op);
void run_cluster_sync(Interpreter *in);

/* For a `fetch`, a `put` or an `update`: its array's elements, and the record of which it is about to touch. */
char *array_data(const Interpreter *in, const Op *access);
void touch_array(Interpreter *in, const Op *op, const int64_t *positions, int count);

/* tile_operations.c */
void run_iota(Interpreter *in, const Op *op);
void run_elementwise(Interpreter *in, const Op *op);
void run_broadcast(Interpreter *in, const Op *op);
void run_permute(Interpreter *in, const Op *op);
void run_concat(Interpreter *in, const Op *op);
void run_repack(Interpreter *in, const Op *op);
bool run_mma(Interpreter *in, const Op *op);
bool run_fold(Interpreter *in, const Op *op);
bool run_inline(Interpreter *in, const Op *op);

/* line_operations.c */
void run_histogram(Interpreter *in, const Op *op);
void run_compact(Interpreter *in, const Op *op);
bool run_sort(Interpreter *in, const Op *op);

/* The strides of a tile of this shape. */
void row_major_strides(Shape shape, int64_t *strides);

#endif
