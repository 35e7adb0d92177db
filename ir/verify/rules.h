/* What the verifier's rules share. The last column of ops.def names each operation's rule:
 *
 *     bool rule_launch(Verifier *v, const Op *op)
 *     {
 *         return expect_in_body(v) && expect_scalar(v, operand(op, 0), ELEM_I64, "the number of blocks") && ...;
 *     }
 *
 * Before a rule runs, these are known: the table's counts hold; every operand is in scope; every type is valid; an
 * ELEMENTWISE operation's shapes, layouts and classes agree; what READS or WRITES is on the device; each attribute is
 * of its kind; and each region is verified and ends in a yield. A tensor always comes from `tensor`, `scratch` or
 * `view`. After the portable form, any attribute may stand on any operation. */
#ifndef TILEC_IR_VERIFY_RULES_H
#define TILEC_IR_VERIFY_RULES_H

#include "ir/core/access.h"
#include "ir/verify/verify.h"

typedef struct Definition Definition;

typedef struct Verifier {
    Arena *arena; /* for tables and the words of messages */
    Diagnostics *diagnostics;
    Severity severity;
    const Kernel *kernel;
    const char *stage; /* null for the portable form */
    const Op *op;      /* the one that is being checked */

    Definition *definitions; /* by id */
    int depth;
    const Op *device; /* the grid or launch around `op`, or null */
    const Op *fold;   /* the nearest ISOLATED operation around `op`, or null */
} Verifier;

#define OP(id, name, operands, results, regions, traits, classes, rule) bool rule_##rule(Verifier *v, const Op *op);
#include "ir/core/ops.def"

/* Reports a fault of the current operation, and returns false. Each `expect_` below does so when it fails. */
bool refuse(Verifier *v, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The operation stands directly in the kernel's body; or somewhere inside a grid or a launch. */
bool expect_in_body(Verifier *v);
bool expect_on_device(Verifier *v);

bool expect_count(Verifier *v, int count, int wanted, const char *noun);
bool expect_operands(Verifier *v, int wanted);
bool expect_operands_from(Verifier *v, int least);
bool expect_results(Verifier *v, int wanted);

/* The numbers of the region's arguments and of the values that it yields. */
bool expect_region(Verifier *v, int region, int arguments, int yielded);

/* Sets of type kinds. */
#define KIND(kind) (1 << TYPE_##kind)

/* In these, `what` names the value in the message: "the mask". Only expect_type looks at layouts. */
bool expect_kind(Verifier *v, const Value *value, int kinds, const char *what);
bool expect_type(Verifier *v, const Value *value, Type type, const char *what);
bool expect_shaped(Verifier *v, const Value *value, int kinds, Elem elem, Shape shape, const char *what);
bool expect_tile(Verifier *v, const Value *value, Elem elem, Shape shape, const char *what);
bool expect_scalar(Verifier *v, const Value *value, Elem elem, const char *what);

/* The value has the elements and shape of `like`, and is of one of `kinds`. */
bool expect_like(Verifier *v, const Value *value, int kinds, const Value *like, const char *what);

/* `value`, which is the first operand or stands behind it, comes from an operation of this kind. */
bool expect_made_by(Verifier *v, const Value *value, OpKind kind);

/* Operands `first` up to `end` are i64 scalars. */
bool expect_i64s(Verifier *v, int first, int end, const char *what);

/* A tile may have this shape. */
bool expect_tile_shape(Verifier *v, Shape shape);

/* The attribute is there; and, if it is there, its number or each entry of its list lies in min..max. */
bool expect_attr(Verifier *v, AttrKey key);
bool expect_range(Verifier *v, AttrKey key, int64_t min, int64_t max);

/* The operation reads as ir/core/access.h says, with a source of one of `kinds`, and `extra` more operands at the
 * end. */
bool expect_access(Verifier *v, int kinds, int extra, Access *access);

/* An atomic's `update` works on the elements of its source. */
bool expect_update(Verifier *v, const Op *op);

/* The shapes and element types of `a @ b + c`, whatever their kinds. */
bool expect_product(Verifier *v, Type a, Type b, Type c);

/* For verify.c: the current operation's attributes, and the kernel's parameters and launcher's loops as a whole. */
bool verify_attributes(Verifier *v);
bool verify_interface(Verifier *v);
bool verify_repetition(Verifier *v);

#endif
