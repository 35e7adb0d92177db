/* Tile IR as the bytecode has it, with every number that refers to something replaced by a pointer to it.
 *
 * Decoding checks only the form: operands are in scope, enumerators are in range, each instruction has the fields of
 * its row, and a terminator ends each region. Whether types agree is for translation and the verifier to say. */
#ifndef TILEC_FRONTEND_TILEIR_DECODED_H
#define TILEC_FRONTEND_TILEIR_DECODED_H

#include "frontend/bytecode.h"

enum { MAJOR_VERSION = 13, OLDEST_MINOR_VERSION = 3, NEWEST_MINOR_VERSION = 5 };

/* With MAX_BYTECODE_BYTES, these bound time, memory and stack on any input. */
enum {
    MAX_FUNCTIONS = 256,
    MAX_TABLE_ENTRIES = 1 << 18, /* strings, types, constants or places */
    MAX_INSTRUCTIONS = 1 << 17,
    MAX_DECODED_VALUES = 1 << 20,
    MAX_LIST_LENGTH = 1024, /* parameters, operands or results */
    MAX_LISTED_AXES = 64,
    MAX_CONTROL_DEPTH = 200,
};

typedef struct ByteRange {
    const uint8_t *at;
    size_t length;
} ByteRange;

typedef struct Numbers {
    const int64_t *items;
    int count;
} Numbers;

/* Whether they are 0, 1 and so on, in any order. */
static inline bool is_permutation(Numbers numbers)
{
    uint64_t seen = 0;
    for (int i = 0; i < numbers.count; i++)
        seen |= numbers.items[i] >= 0 && numbers.items[i] < numbers.count ? UINT64_C(1) << numbers.items[i] : 0;
    return __builtin_popcountll(seen) == numbers.count;
}

/* Types */

typedef enum {
    TAG_I1,
    TAG_I8,
    TAG_I16,
    TAG_I32,
    TAG_I64,
    TAG_F16,
    TAG_BF16,
    TAG_F32,
    TAG_TF32,
    TAG_F64,
    TAG_E4M3,
    TAG_E5M2,
    TAG_POINTER,
    TAG_TILE,
    TAG_TENSOR_VIEW,
    TAG_PARTITION_VIEW,
    TAG_FUNCTION,
    TAG_TOKEN,
    TAG_E8M0,
    TAG_E2M1,
    TAG_GATHER_VIEW,
    TAG_STRIDED_VIEW,
    TAG_I4,
    TAG_E5M3 = 130,
} TypeTag;

typedef struct NumberFormat {
    const char *name;
    TypeTag tag;
    int bits;
    int elem; /* the Elem that holds it, or NO_ELEM */
} NumberFormat;

enum { NO_ELEM = -1 };

typedef enum { PADDING_ZERO, PADDING_NEGATIVE_ZERO, PADDING_NAN, PADDING_INFINITY, PADDING_NEGATIVE_INFINITY } Padding;

#define DYNAMIC INT64_MIN /* an extent or a stride that is given at run time */

typedef struct DecodedType {
    TypeTag tag;
    const NumberFormat *format;      /* of a number */
    const struct DecodedType *inner; /* a tile's or tensor view's element, a pointee, or another view's tensor view */
    Numbers shape;                   /* of a tile, a tensor view, or another view's tiles */
    Numbers strides;                 /* of a tensor view; of another view, the positions between successive indices */
    Numbers axes;                    /* of another view: the tensor's axis along which each of a tile's lies */
    int sparse_axis;                 /* of a gather view */
    Padding padding;                 /* zero if it is unspecified */
    VEC(const struct DecodedType *) parameters; /* of a function */
} DecodedType;

static inline bool is_tile_of(const DecodedType *type, TypeTag element)
{
    return type->tag == TAG_TILE && type->inner->tag == element;
}

static inline bool is_tiled_view(const DecodedType *type)
{
    return type->tag == TAG_PARTITION_VIEW || type->tag == TAG_STRIDED_VIEW || type->tag == TAG_GATHER_VIEW;
}

/* Instructions */

typedef enum {
#define INSTRUCTION(opcode, id, ...) CODE_##id = (opcode),
#include "frontend/tileir/instructions.def"
} Opcode;

typedef enum {
    NO_FIELD,

    /* A byte, which goes to `words`. */
    ROUNDING,
    OVERFLOW,
    SIGNEDNESS,
    SECOND_SIGNEDNESS,
    PREDICATE,
    ORDEREDNESS,
    REVERSE,
    MEMORY_ORDER,
    MEMORY_SCOPE,
    ATOMIC_MODE,

    /* A value. */
    OPERAND, /* the next of `operands` */
    MASK,
    PAD,
    STORED,
    EXPECTED,
    TOKEN,

    LIST,   /* a count, and so many more of `operands` */
    RESULT, /* a type */
    RESULTS,
    FLAGS,
    NUMBER,
    TEXT,
    CONSTANT,
    PERMUTATION,
    ASSUMPTION,
    REGION,
    TWO_REGIONS,

    /* These never change a result, and are skipped. */
    HINTS,
    IDENTITIES,
    IN_BOUNDS,
} Field;

enum { UNSIGNED_WORD, SIGNED_WORD };
enum { UNORDERED_WORD, ORDERED_WORD };
enum { IS_EQUAL, IS_NOT_EQUAL, IS_LESS, IS_AT_MOST, IS_GREATER, IS_AT_LEAST };
enum { TO_NEAREST, TO_ZERO, DOWNWARD, UPWARD, APPROXIMATE, FULL_RANGE, TO_INTEGER, TIES_AWAY };
enum { MEMORY_WEAK, MEMORY_RELAXED, MEMORY_ACQUIRE, MEMORY_RELEASE, MEMORY_ACQ_REL };
enum { AMONG_BLOCK, AMONG_DEVICE, AMONG_SYSTEM };
enum { MODE_AND, MODE_OR, MODE_XOR, MODE_ADD, MODE_ADDF, MODE_MAX, MODE_MIN, MODE_UMAX, MODE_UMIN, MODE_XCHG };

enum { MAX_FIELDS = 12 };

typedef struct InstructionInfo {
    const char *name;
    int since;
    OpKind kind;
    uint16_t fields[MAX_FIELDS];
} InstructionInfo;

typedef struct Instruction Instruction;

typedef struct DecodedValue {
    const DecodedType *type;
    const Instruction *def; /* null for a parameter or a region's argument */
    int id;                 /* below its function's `ids`. The parameters come first */
} DecodedValue;

typedef VEC(const DecodedValue *) DecodedValues;

typedef struct Sequence {
    DecodedValues arguments;
    VEC(const Instruction *) instructions;
    bool yields;    /* some path reaches its `yield` */
    bool jumps;     /* some path leaves by `break`, `continue` or `return`, perhaps from inside an `if` */
    bool continues; /* likewise, by `continue` */
} Sequence;

struct Instruction {
    Opcode code;
    const InstructionInfo *info;
    Span span;
    DecodedValues operands, results;
    const DecodedValue *mask, *pad, *stored, *expected;
    Sequence *regions[2];
    uint8_t words[OPERAND]; /* by Field. An instruction without SIGNEDNESS is signed */
    uint64_t flags;
    uint64_t number; /* of an `assume`: what divides every element, or 0 for another promise */
    bool bounds;     /* it is an `assume` of bounds */
    const char *text;
    ByteRange constant;
    Numbers permutation;
};

/* The instruction that gives `value`, if it has this opcode. */
static inline const Instruction *result_of(const DecodedValue *value, Opcode code)
{
    return value->def && value->def->code == code ? value->def : NULL;
}

typedef struct Function {
    const char *symbol;
    const char *name; /* an identifier that no other function has */
    Span span;
    Sequence body;                     /* its arguments are the parameters */
    VEC(const Instruction *) in_order; /* at any depth */
    int ids;
} Function;

struct Bytecode {
    const char *path;
    VEC(Function) functions;
    VEC(const char *) source_paths;
};

#endif
