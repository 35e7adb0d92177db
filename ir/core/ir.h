/* The tile IR: typed SSA with structured regions. ops.def lists the operations, and attrs.def their attributes. */
#ifndef TILEC_IR_CORE_IR_H
#define TILEC_IR_CORE_IR_H

#include "ir/core/type.h"
#include "ir/support/diagnostics.h"

typedef struct Op Op;
typedef struct Block Block;
typedef struct Value Value;

typedef enum {
#define OP(id, ...) OP_##id,
#include "ir/core/ops.def"
} OpKind;

enum {
    PURE = 1 << 0,        /* a function of its operands, safe to run when the program would not have */
    ELEMENTWISE = 1 << 1, /* each element of the result comes from the operands' elements at the same position */
    COMMUTES = 1 << 2,
    COSTLY = 1 << 3,     /* better kept than recomputed */
    REARRANGES = 1 << 4, /* only moves or repeats the elements of its one operand */
    HOST = 1 << 5,       /* the launcher can compute it on scalars */
    INTERFACE = 1 << 6,
    ACCESS = 1 << 7,
    READS = 1 << 8, /* global memory */
    WRITES = 1 << 9,
    VISIBLE = 1 << 10, /* has some other effect, so it stays where it is */
    CONTROL = 1 << 11, /* has its regions' effects */
    LOOP = 1 << 12,
    ISOLATED = 1 << 13,
    TERMINATOR = 1 << 14,
    EXPLICIT = 1 << 15,   /* belongs to the explicit level */
    MULTIPLIES = 1 << 16, /* its first three operands are those of a @ b + c */
    COLLECTS = 1 << 17,   /* its operands meet in shared memory: they share a layout, and each result has its own */
    MAP = PURE | ELEMENTWISE,
};

enum { ANY = -1 };

typedef struct OpInfo {
    const char *name;
    int operands, results, regions;
    int traits, classes;
    bool portable;
} OpInfo;

extern const OpInfo op_info[];
extern const int op_kind_count;

typedef enum {
#define ATTR(id, ...) ATTR_##id,
#include "ir/core/attrs.def"
} AttrKey;

typedef enum { ATTR_IS_FLAG, ATTR_IS_INT, ATTR_IS_WORD, ATTR_IS_LIST, ATTR_IS_STRING } AttrKind;

typedef struct AttrInfo {
    const char *name;
    AttrKind kind;
    const char *words[12]; /* ended by a null */
} AttrInfo;

extern const AttrInfo attr_info[];
extern const int attr_key_count;

typedef enum { ACCESS_IN, ACCESS_OUT, ACCESS_INOUT } TensorAccess;
typedef enum {
    UPDATE_ADD,
    UPDATE_MIN,
    UPDATE_MAX,
    UPDATE_AND,
    UPDATE_OR,
    UPDATE_XOR,
    UPDATE_XCHG,
    UPDATE_CAS,
    UPDATE_LOAD,
    UPDATE_STORE
} Update;
typedef enum { ORDERING_RELAXED, ORDERING_ACQUIRE, ORDERING_RELEASE, ORDERING_ACQ_REL } Ordering;
typedef enum { SCOPE_GPU, SCOPE_SYSTEM } Scope;
typedef enum { PERSISTENT_FALSE, PERSISTENT_TRUE, PERSISTENT_DYNAMIC } Persistence;
typedef enum { ORDER_ROWS, ORDER_COLUMNS, ORDER_GROUPED } PointOrder;
typedef enum { PLACE_REGISTERS, PLACE_SHARED } Place;
typedef enum { CACHE_KEEP, CACHE_STREAM } CachePolicy;
typedef enum { UNIT_FMA, UNIT_MMA_SYNC, UNIT_WGMMA, UNIT_TCGEN05 } Unit;
typedef enum { WITHIN_THREAD, WITHIN_WARP } Within; /* as the levels of a layout that they take in */
typedef enum { VIA_THREADS, VIA_CP_ASYNC, VIA_TMA, VIA_STAGING, VIA_SHUFFLES } Via;

typedef struct IntList {
    const int *items;
    int count;
} IntList;

/* An operation's attributes form a list in the order of their keys. */
typedef struct Attr {
    struct Attr *next;
    AttrKey key;
    int64_t number; /* an integer or a word; 1 for a flag */
    IntList list;
    const char *string;
} Attr;

/* Why a pass gave an operation less than the best. Only `--explain` reads it, and the IR's text leaves it out. */
typedef struct Remark {
    const struct Remark *next;
    const char *missed; /* what it did not get: "wgmma" */
    const char *why;    /* the cause, and after a semicolon any remedy */
} Remark;

typedef struct Use {
    Value *value;
    Op *user;
    struct Use *next, **link; /* the value's other uses */
} Use;

struct Value {
    Type type;
    Op *def;      /* the operation that it results from, or null */
    Block *block; /* the block that it is an argument of, or null */
    int index;    /* among those results or arguments */
    int id;       /* below its kernel's `ids`, for side tables */
    Use *uses;
};

typedef VEC(Value *) Values;
typedef VEC(Op *) Ops;

struct Op {
    OpKind kind;
    int id; /* from the same numbers as values' */
    Span span;
    Use *operands;
    int operand_count;
    Values results;
    Block *regions[2];
    Attr *attrs;
    const Remark *remarks; /* the latest first; copies share them */
    Block *block;
    Op *prev, *next;
};

struct Block {
    Op *owner; /* null for a kernel's body, which has no arguments and no yield */
    Values arguments;
    Op *first, *last;
};

typedef struct Kernel {
    Arena *arena;
    const char *name;
    Span span;
    Block *body;
    int ids;
} Kernel;

/* Kernels may share a name when they differ in their choices. They are then tried in order. */
typedef struct Module {
    const char *stage;  /* the last pass that ran, or null for the portable form */
    const char *target; /* the name of the one that the passes ran for, where there is a stage */
    VEC(Kernel *) kernels;
} Module;

/* The operation under a FOR_OPS may be erased or moved; what is inserted right after it is not visited. */
#define FOR_OPS(op, in) for (Op *op = (in)->first, *op##_next; op && (op##_next = op->next, true); op = op##_next)
#define FOR_OPS_REVERSE(op, in)                                                                                        \
    for (Op *op = (in)->last, *op##_prev; op && (op##_prev = op->prev, true); op = op##_prev)

/* Every operation inside a block at any depth, each before those in its regions. It must stay where it is. */
#define FOR_NESTED_OPS(op, in) for (Op *op = (in)->first; op; op = op_next_nested(op, in))

#define FOR_USES(use, of)                                                                                              \
    for (Use *use = (of)->uses, *use##_next; use && (use##_next = use->next, true); use = use##_next)

static inline Value *operand(const Op *op, int index)
{
    return op->operands[index].value;
}

static inline Value *result(const Op *op, int index)
{
    return op->results.items[index];
}

static inline Value *argument(const Block *block, int index)
{
    return block->arguments.items[index];
}

static inline int use_index(const Use *use)
{
    return (int)(use - use->user->operands);
}

/* Whether `op` has any of the traits. */
static inline bool op_is(const Op *op, int traits)
{
    return (op_info[op->kind].traits & traits) != 0;
}

static inline bool kind_compares(OpKind kind)
{
    return kind == OP_EQ || kind == OP_NE || kind == OP_LT || kind == OP_LE;
}

/* Whether `op`, which may be null, converts to larger elements; or to smaller ones. */
static inline bool op_widens(const Op *op)
{
    return op && op->kind == OP_CONVERT && elem_bytes(result(op, 0)->type.elem) > elem_bytes(operand(op, 0)->type.elem);
}

static inline bool op_narrows(const Op *op)
{
    return op && op->kind == OP_CONVERT && elem_bytes(result(op, 0)->type.elem) < elem_bytes(operand(op, 0)->type.elem);
}

/* A grid has a low bound, a high one and a step for each axis. */
static inline int grid_rank(const Op *grid)
{
    return grid->operand_count / 3;
}

/* The operation that gives `value`, if it is of this kind. */
static inline Op *defined_by(const Value *value, OpKind kind)
{
    return value->def && value->def->kind == kind ? value->def : NULL;
}

/* The operation in whose region `op` stands, or null. */
static inline Op *op_parent(const Op *op)
{
    return op->block->owner;
}

static inline Block *value_block(const Value *value)
{
    return value->def ? value->def->block : value->block;
}

static inline bool has_one_use(const Value *value)
{
    return value->uses && !value->uses->next;
}

Op *op_next_nested(const Op *op, const Block *root);

/* The nearest operation of this kind around `op`, or null. */
Op *op_enclosing(const Op *op, OpKind kind);

/* `op` or the operation around it that stands directly in `block`; null when `op` lies outside. */
Op *op_ancestor_in(const Op *op, const Block *block);

/* Whether `value` is defined in one of the regions of `op`, at any depth. */
bool defined_inside(const Value *value, const Op *op);

/* Whether `op`, or anything inside it, has any of the traits. */
bool op_contains(const Op *op, int traits);

/* If `value` is a constant scalar or a broadcast of one, gives its bits. */
bool constant_bits(const Value *value, uint64_t *bits);
bool is_constant(const Value *value, uint64_t bits);

/* A value that a loop carries: where it starts, its name in the body, its next value, and what the loop gives. */
typedef struct Carried {
    Use *initial;
    Value *inside;
    Use *next;
    Value *result;
} Carried;

Carried loop_carried(const Op *loop, int index);

const Attr *attr_find(const Op *op, AttrKey key);
int64_t attr_int(const Op *op, AttrKey key, int64_t otherwise);
IntList attr_list(const Op *op, AttrKey key);       /* empty when absent */
const char *attr_string(const Op *op, AttrKey key); /* null when absent */

static inline bool attr_has(const Op *op, AttrKey key)
{
    return attr_find(op, key) != NULL;
}

static inline bool is_min_or_max(const Op *op)
{
    return op->kind == OP_MIN || op->kind == OP_MAX || op->kind == OP_MINNUM || op->kind == OP_MAXNUM;
}

static inline bool is_ordered_atomic(const Op *op)
{
    return attr_int(op, ATTR_ORDERING, ORDERING_RELAXED) != ORDERING_RELAXED;
}

static inline bool is_acquire(const Op *op)
{
    return is_ordered_atomic(op) && attr_int(op, ATTR_ORDERING, 0) != ORDERING_RELEASE;
}

static inline Unit unit_of(const Op *product)
{
    return (Unit)attr_int(product, ATTR_UNIT, UNIT_FMA);
}

/* Whether its unit runs beside the warps, and reads operands from shared memory by itself. */
static inline bool has_async_unit(const Op *product)
{
    return unit_of(product) == UNIT_WGMMA || unit_of(product) == UNIT_TCGEN05;
}

static inline Via via_of(const Op *access)
{
    return (Via)attr_int(access, ATTR_VIA, VIA_THREADS);
}

#endif
