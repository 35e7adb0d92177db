/* The types of IR values. They are small, and passed by value. */
#ifndef TILEC_IR_CORE_TYPE_H
#define TILEC_IR_CORE_TYPE_H

#include "ir/support/text.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum {
#define ELEM(id, ...) ELEM_##id,
#include "ir/core/elems.def"
#undef ELEM
} Elem;

enum { ELEM_COUNT = ELEM_E2M1X2 + 1 };

/* Classes of element types, as bits of a set. */
enum {
    CLASS_BOOLEAN = 1,
    CLASS_SIGNED = 2,
    CLASS_UNSIGNED = 4,
    CLASS_FLOAT = 8,
    CLASS_FLOAT8 = 16,
    CLASS_MICROSCALING = 32,
    CLASS_PACKED = 64,                                      /* bits that can only be moved and repacked */
    CLASS_NARROW_FLOAT = CLASS_FLOAT8 | CLASS_MICROSCALING, /* these have no arithmetic */
    CLASS_ANY_FLOAT = CLASS_FLOAT | CLASS_NARROW_FLOAT,
    CLASS_INTEGER = CLASS_SIGNED | CLASS_UNSIGNED,
    CLASS_NUMBER = CLASS_INTEGER | CLASS_FLOAT,
    CLASS_BITS = CLASS_INTEGER | CLASS_BOOLEAN,
    CLASS_EQUATABLE = CLASS_NUMBER | CLASS_BOOLEAN,
    CLASS_ANY = CLASS_EQUATABLE | CLASS_NARROW_FLOAT | CLASS_PACKED,
};

typedef struct ElemInfo {
    const char *name;
    int bits, class, exponent_bits, fraction_bits;
} ElemInfo;

extern const ElemInfo elem_info[ELEM_COUNT];

static inline int elem_bits(Elem elem)
{
    return elem_info[elem].bits;
}

static inline int elem_bytes(Elem elem)
{
    return (elem_bits(elem) + 7) / 8;
}

static inline bool elem_is(Elem elem, int classes)
{
    return (elem_info[elem].class & classes) != 0;
}

enum {
    MAX_TILE_RANK = 5,
    MAX_RANK = 8, /* of a tensor */
    MAX_TILE_ELEMENTS = 1 << 22,
};

typedef struct Shape {
    int rank;
    int dim[MAX_RANK];
} Shape;

bool shape_equal(Shape a, Shape b);
int shape_elements(Shape shape);

/* With one axis cut in two, of which the second has this length. */
Shape shape_split(Shape shape, int axis, int length);

/* `[128, 64]` */
const char *shape_string(Arena *arena, Shape shape);

/* How a tile lies in shared memory. Axis `inner` is contiguous, and the other axes, in order, count rows.
 * With a `swizzle` of 16, 32, 64 or 128, rows are cut into panels that many bytes wide, stored one after the other, and
 * the 16-byte pieces within a panel are permuted as TMA and wgmma expect. With 0, whole rows follow each other. */
typedef struct SharedLayout {
    int inner, swizzle;
    int rows; /* of each panel, in a window that has fewer itself; otherwise 0 */
} SharedLayout;

typedef enum {
    TYPE_TILE,   /* an immutable array; a scalar when its rank is 0 */
    TYPE_TENSOR, /* global memory; only the rank of its shape counts, and the operation that makes it has the extents */
    TYPE_SHARED, /* a tile or an array in shared memory */
    TYPE_FUTURE, /* a tile that an asynchronous product is still computing */
    TYPE_CHANNEL, /* a ring of slots; its element type and shape mean nothing */
    TYPE_SIGNAL,  /* a barrier; likewise */
    TYPE_TMEM,    /* a tile in tensor memory: see ir/target/tensor_memory.h */
} TypeKind;

typedef struct Layout Layout;

typedef struct Type {
    TypeKind kind;
    Elem elem;
    Shape shape;
    const Layout *layout; /* of a tile or future with axes, from the layout pass on */
    SharedLayout shared;  /* of a shared tile */
} Type;

static inline Type type_tile(Elem elem, Shape shape)
{
    return (Type){.kind = TYPE_TILE, .elem = elem, .shape = shape};
}

static inline Type type_scalar(Elem elem)
{
    return (Type){.kind = TYPE_TILE, .elem = elem};
}

static inline Type type_tensor(Elem elem, int rank)
{
    return (Type){.kind = TYPE_TENSOR, .elem = elem, .shape = {.rank = rank}};
}

static inline bool type_is_scalar(Type type)
{
    return type.kind == TYPE_TILE && type.shape.rank == 0;
}

/* Channels and signals have neither an element type nor a shape. */
static inline bool type_has_elements(Type type)
{
    return type.kind != TYPE_CHANNEL && type.kind != TYPE_SIGNAL;
}

bool type_equal(Type a, Type b);

#endif
