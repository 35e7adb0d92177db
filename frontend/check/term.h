/* A term is the result of partially evaluating an expression: a value that is known at compile time (a number, type,
 * string or function), an IR value that is computed at run time, or a group of terms. In the comments of this folder,
 * "nothing" is NOTHING_TERM, which also marks an absent argument.
 *
 * Constants stay out of the IR until an operation needs one, so a term that is known at compile time is valid in any
 * region. A term that is an error has been reported; whatever takes one gives one, silently. */
#ifndef TILEC_FRONTEND_CHECK_TERM_H
#define TILEC_FRONTEND_CHECK_TERM_H

#include "frontend/tile/syntax.h"

typedef struct Checker Checker;
typedef struct Builtin Builtin;

/* Any i64 or u64. */
typedef __int128 Integer;

typedef enum {
    TERM_ERROR,
    TERM_NOTHING, /* what a fn without a result gives */
    TERM_INTEGER, /* this and TERM_FLOAT are the language's plain numbers, which have no type yet */
    TERM_FLOAT,
    TERM_CONSTANT, /* a scalar with a type */
    TERM_VALUE,    /* a tile or scalar that is computed at run time */
    TERM_TYPE,
    TERM_STRING,
    TERM_FUNCTION,
    TERM_BUILTIN,
    TERM_LIST,
    TERM_TUPLE,
    TERM_TENSOR,
    TERM_TENSOR_LIST, /* a parameter. It has no items, since they are picked at run time */
    TERM_OBJECT,      /* a channel, barrier or buffer. Its one item is the rank of the peer that has it, or nothing */
    TERM_FUTURE,      /* its one item is a value of a future type; or nothing, for a store */
} TermKind;

typedef struct Term {
    TermKind kind;
    Elem elem; /* of a type, a tile or a tensor; for an untyped number, what it becomes when alone */
    union {
        Integer integer;
        double real;
        uint64_t bits;
        Value *value;
        const char *string;
        const Global *function;
        const Builtin *builtin;
        const struct Group *group; /* of a list, and of each kind after it */
    };
} Term;

/* A tensor or view is a group too, so that it passes through branches and loops as its scalars do. Its root is the
 * parameter or scratch tensor that it views. For each axis of the root it has three items: the origin and extent of its
 * window, and the index in that window if a scalar subscript has removed the axis, or else nothing. */
enum { VIEW_ORIGIN, VIEW_EXTENT, VIEW_INDEX, VIEW_ITEMS };

typedef struct Group {
    const Term *items;
    int count;
    Value *root;       /* of a tensor or an object */
    int total, height; /* items and levels, down through inner groups */
    bool known;        /* at compile time, all of it */
} Group;

#define ERROR_TERM ((Term){.kind = TERM_ERROR})
#define NOTHING_TERM ((Term){.kind = TERM_NOTHING})

static inline Term term_integer(Integer integer)
{
    return (Term){TERM_INTEGER, ELEM_I64, .integer = integer};
}

static inline Term term_float(double real)
{
    return (Term){TERM_FLOAT, ELEM_F32, .real = real};
}

static inline Term term_constant(Elem elem, uint64_t bits)
{
    return (Term){TERM_CONSTANT, elem, .bits = bits};
}

static inline Term term_bool(bool truth)
{
    return term_constant(ELEM_BOOL, truth);
}

static inline Term term_value(Value *value)
{
    return (Term){TERM_VALUE, value->type.elem, .value = value};
}

static inline Term term_type(Elem elem)
{
    return (Term){.kind = TERM_TYPE, .elem = elem};
}

static inline bool is_error(Term term)
{
    return term.kind == TERM_ERROR;
}

static inline bool is_untyped(Term term)
{
    return term.kind == TERM_INTEGER || term.kind == TERM_FLOAT;
}

/* Whether it is a tile of any rank, a constant or a plain number. */
static inline bool is_tile(Term term)
{
    return term.kind >= TERM_INTEGER && term.kind <= TERM_VALUE;
}

static inline bool is_group(Term term)
{
    return term.kind >= TERM_LIST;
}

static inline bool is_sequence(Term term)
{
    return term.kind == TERM_LIST || term.kind == TERM_TUPLE;
}

static inline bool is_object(Term term, OpKind kind)
{
    return term.kind == TERM_OBJECT && term.group->root->def->kind == kind;
}

static inline bool is_peer(Term object)
{
    return object.group->items[0].kind != TERM_NOTHING;
}

static inline bool is_known(Term term)
{
    return is_group(term) ? term.group->known : term.kind != TERM_VALUE;
}

static inline bool is_const_bool(Term term, bool truth)
{
    return term.kind == TERM_CONSTANT && term.elem == ELEM_BOOL && term.bits == truth;
}

static inline Shape shape_of(Term tile)
{
    return tile.kind == TERM_VALUE ? tile.value->type.shape : (Shape){0};
}

/* Of a tile or a buffer. */
static inline Shape fixed_shape(Term term)
{
    return term.kind == TERM_OBJECT ? term.group->root->type.shape : shape_of(term);
}

/* Gives the number, if the term is an integer that is known at compile time, with or without a type. */
bool known_integer(Term term, Integer *integer);

/* A list, tuple or tensor, which keeps `items`. An error if one of them is. */
Term term_group(Checker *cx, TermKind kind, const Term *items, int count, Value *root);

/* Whether two terms are certainly the same. */
bool term_same(Checker *cx, Term a, Term b);

/* Whether both are groups of one kind and length: the same object, or futures of one type. */
bool same_structure(Term a, Term b);

/* Combines the leaves of two terms of one structure into a third. `what` names them if their structures differ. */
typedef Term Combine(Checker *cx, void *context, Term a, Term b);
Term term_zip(Checker *cx, Term a, Term b, Combine *combine, void *context, const char *what);

/* For messages: "a tile f32[8, 8]", "the integer 3". */
const char *describe(Checker *cx, Term term);
const char *integer_string(Checker *cx, Integer integer);

/* A remedy to end a message with, from its semicolon on, or "". */
const char *how_to_get_a_tile(Term term);

/* operand_checks.c: each reports an error and is false unless the term qualifies. `what` names it in the message. */
bool require_tile(Checker *cx, Term term, const char *what);
bool require_class(Checker *cx, Term term, int classes, const char *what);
bool require_scalar(Checker *cx, Term term, int classes, const char *what); /* a bool, or an integer */
bool require_type(Checker *cx, Term term, const char *what);
bool require_flag(Checker *cx, Term term, const char *what, bool *flag);
bool require_int_in(Checker *cx, Term term, const char *what, int min, int max, int *count);
bool require_axis(Checker *cx, Term term, Shape shape, int *axis); /* a negative one counts from the end */
bool require_shape(Checker *cx, Term term, Shape *shape);
bool require_tile_limits(Checker *cx, Shape shape); /* within the limits on a tile's rank and size */

#endif
