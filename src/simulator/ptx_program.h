/* A PTX module, decoded once so that running it looks nothing up. */
#ifndef SIM_PROGRAM_H
#define SIM_PROGRAM_H

#include "formats.h"
#include "simulated_device.h"

enum { WARP_SIZE = 32 };

typedef uint32_t Lanes;          /* a set of a warp's threads */
typedef uint64_t Row[WARP_SIZE]; /* a register in each lane; the bits above its type's width mean nothing */
typedef int32_t Slot;            /* a register's number, or the complement of a constant's */

#define ALL_LANES UINT32_MAX
#define FOR_LANES(lane, lanes)                                                                                         \
    for (Lanes lane##_rest = (lanes), lane = 0; lane##_rest && (lane = __builtin_ctz(lane##_rest), 1);                 \
         lane##_rest &= lane##_rest - 1)

typedef enum { SPACE_GENERIC, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM, SPACE_GLOBAL, SPACE_CLUSTER } Space;

/* A generic address in shared, local or parameter memory has that Space in its high bits. Local and parameter
 * addresses are always generic. A shared address from `mapa` has RANKED set, and a block's rank above its offset.
 * So has the dynamic shared memory of a kernel with block pairs, where clearing bit 24 reaches the even block. */
enum { WINDOW_SHIFT = 40, RANK_SHIFT = 24, MAX_BLOCK_RANK = 63, RANKED = 1 << 30 };
#define WINDOW(space) ((uint64_t)(space) << WINDOW_SHIFT)

/* The registers that every warp starts with. Those from TID to NCLUSTERID have an x, a y and a z. */
typedef enum {
    SLOT_SINK, /* `_` */
    SLOT_CARRY,
    SLOT_DYNAMIC_SHARED, /* the address of .extern .shared arrays */
    SLOT_DYNAMIC_SHARED_SIZE,
    SLOT_TIME,
    SLOT_LANEID,
    SLOT_WARPID,
    SLOT_SMID,
    SLOT_NSMID,
    SLOT_LANEMASK_EQ,
    SLOT_LANEMASK_LT,
    SLOT_LANEMASK_LE,
    SLOT_LANEMASK_GT,
    SLOT_LANEMASK_GE,
    SLOT_CLUSTER_CTARANK,
    SLOT_CLUSTER_NCTARANK,
    SLOT_TID,
    SLOT_NTID = SLOT_TID + 3,
    SLOT_CTAID = SLOT_NTID + 3,
    SLOT_NCTAID = SLOT_CTAID + 3,
    SLOT_CLUSTER_CTAID = SLOT_NCTAID + 3,
    SLOT_CLUSTER_NCTAID = SLOT_CLUSTER_CTAID + 3,
    SLOT_CLUSTERID = SLOT_CLUSTER_NCTAID + 3,
    SLOT_NCLUSTERID = SLOT_CLUSTERID + 3,
    FIXED_SLOTS = SLOT_NCLUSTERID + 3,
} FixedSlot;

typedef enum {
    SHAPE_SCALAR,
    SHAPE_PAIR,    /* d|p */
    SHAPE_VECTOR,  /* {a, b} */
    SHAPE_ADDRESS, /* [a + offset], or [map, {x, y}] */
    SHAPE_LABEL,   /* the slots are places in the code */
} Shape;

typedef struct Operand {
    Shape shape;
    bool negated, written, is_predicate;
    int count;
    Slot *slots;
    int64_t offset;
} Operand;

/* A comparison is the set of outcomes for which it holds. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

typedef enum {
    COMBINE_NONE,
    COMBINE_ADD,
    COMBINE_MIN,
    COMBINE_MAX,
    COMBINE_AND,
    COMBINE_OR,
    COMBINE_XOR,
    COMBINE_INC,
    COMBINE_DEC,
    COMBINE_EXCH,
    COMBINE_CAS,
} Combine;

enum {
    FLAG_FTZ = 1 << 0,
    FLAG_SAT = 1 << 1,
    FLAG_SATFINITE = 1 << 2,
    FLAG_RELU = 1 << 3,
    FLAG_NAN = 1 << 4,
    FLAG_INTEGRAL = 1 << 5, /* rounds to a whole number */
    FLAG_CARRY = 1 << 6,
    FLAG_HIGH = 1 << 7,
    FLAG_STRONG = 1 << 8, /* .volatile, .relaxed, .acquire or .release */
    FLAG_ACQUIRE = 1 << 9,
    FLAG_RELEASE = 1 << 10,
    FLAG_NONCOHERENT = 1 << 11,
    FLAG_TRANSPOSE = 1 << 12,
    FLAG_MULTICAST = 1 << 13,
    FLAG_CACHE_HINT = 1 << 14,
    FLAG_ALIGNED = 1 << 15,
    FLAG_EXPECT = 1 << 16,
    FLAG_SPARSE = 1 << 17,
    FLAG_PAIR = 1 << 18,   /* of blocks */
    FLAG_PACKED = 1 << 19, /* two cells of tensor memory to a register */
    FLAG_NIBBLES = 1 << 20,
    FLAG_BLOCK_SCALE = 1 << 21,
    FLAG_BLOCK_16 = 1 << 22,
};

typedef struct Warp Warp;
typedef struct Instr Instr;
typedef void Run(Warp *warp, const Instr *in, Lanes lanes);

/* One row of the instruction set. In `modifiers` and `types`, each word lists alternatives, and one that ends in `?`
 * may be missing; modifiers come in any order. `operands` has a letter for each:
 *   d  a register that is written      p  the same, or a pair d|p       D  the same, or a vector
 *   s  a value                         S  a value or a vector           a  an address
 *   l  a label                         A  a value or an address         ?  the rest may be missing */
typedef struct Form {
    const char *name, *modifiers, *types, *operands;
    Run *run;
    int variant; /* tells apart forms that share a `run` */
    Run *then;   /* a second step, for an instruction that acts once and then waits */
} Form;

/* What an instruction's name, modifiers and types say. */
typedef struct Opcode {
    const char *text;
    const Form *form;
    Type types[5];
    int type_count;
    unsigned flags;
    int space, rounding, comparison, combine;
    int count;   /* .v4, .x4 and .4d */
    int m, n, k; /* of a matrix shape */
} Opcode;

typedef struct Place {
    int ptx_line;
    int file, line, column; /* from .loc; line 0 is nowhere */
} Place;

typedef struct Variable {
    uint64_t address;
    uint32_t size;
} Variable;
typedef LIST(Variable) Variables;

/* A kernel or a device function. Nothing recurses, so a function's registers and frame have fixed places. */
typedef struct ByteRange {
    uint64_t first, end;
} ByteRange;

typedef struct Function {
    const char *name;
    struct Module *module;
    bool is_kernel, defined, uses_wgmma, uses_pairs;
    int start;
    Variables parameters, results;
    Slot return_slot;
    int slot_count;
    uint32_t parameter_bytes, local_bytes, shared_bytes;
    unsigned max_threads[3], required_threads[3], cluster[3]; /* zeros where the PTX does not say */
    unsigned min_blocks, max_registers;
    LIST(ByteRange) may_stay_unwritten; /* of dynamic shared memory */
    int dynamic_shared_limit;           /* these two are set by the host */
    bool large_clusters;
} Function;

typedef struct Call {
    const Function *callee;
    Variables arguments, results;
} Call;

struct Instr {
    Run *run;
    const Opcode *op;
    Slot guard; /* SLOT_SINK if there is none */
    bool guard_negated;
    int operand_count;
    Operand *operands;
    const Call *call;
    Place place;
    const char *text; /* in the module's copy of the PTX, up to a semicolon */
};

typedef struct Module {
    Pool pool;
    LIST(Instr) code;
    LIST(uint64_t) constants; /* Rows */
    LIST(Function *) functions;
    LIST(uint64_t) globals; /* the addresses of its allocations */
    Table files;            /* .file's number to its name */
    uint32_t dynamic_shared_alignment;
} Module;

/* NULL after printing what is wrong. */
Module *module_load(Device *device, const char *ptx);
void module_unload(Device *device, Module *module);

/* Finds the form that an opcode such as "add.rn.f32" spells. False if there is none. */
bool opcode_decode(const char *text, Opcode *opcode);

/* Each ends with a row of zeros. */
extern const Form integer_forms[], float_forms[], move_forms[], control_forms[], collective_forms[], memory_forms[],
    barrier_forms[], mbarrier_forms[], copy_forms[], matrix_move_forms[], mma_forms[], wgmma_forms[], tmem_forms[],
    tmem_order_forms[], tmem_product_forms[];

#define SIGNED_TYPES "s16|s32|s64"
#define INTEGER_TYPES "u16|u32|u64|" SIGNED_TYPES
#define BIT_TYPES "b16|b32|b64"
#define HALF_TYPES "f16|f16x2|bf16|bf16x2"
#define ROUNDINGS "rn|rz|rm|rp"
#define OWN_SHARED "shared|shared::cta"
#define ANY_SHARED OWN_SHARED "|shared::cluster"
#define CTA_GROUP "cta_group::1|cta_group::2"
#define SCOPES "cta|cluster|gpu|sys"

#endif
