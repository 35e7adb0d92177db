/* The checker walks the syntax tree once for each kernel that it emits. It computes what is known at compile time,
 * inlines every call, and builds IR for the rest. This header is what its files share. */
#ifndef TILEC_FRONTEND_CHECK_CHECKER_H
#define TILEC_FRONTEND_CHECK_CHECKER_H

#include "frontend/check/term.h"
#include "frontend/tile/program.h"
#include "ir/core/access.h"

/* A kernel, a const's value, or one call of a fn. Each sees only the local names that were bound in it. */
typedef struct Frame {
    struct Frame *caller;
    const File *file;
    const Global *function; /* null unless it is a call */
    Span call;
    bool failed; /* an error kept some of it from being checked */
} Frame;

typedef enum {
    BINDING_LET,
    BINDING_VAR,
    BINDING_ABSENT /* a parameter that is not passed, or its extent */
} BindingKind;

typedef struct Binding {
    BindingKind kind;
    bool in_grid, in_role;
    Name name;
    Term value;
    const Frame *frame;
    struct Region *region;       /* the innermost one that has used it */
    const struct Saved *partner; /* while branches are joined: its entry in the second one */
    const void **entry;          /* in the table of names */
    struct Binding *shadowed, *older;
} Binding;

/* A var from outside a region that is used in it. */
typedef struct Saved {
    Binding *binding;
    Term before, first, last; /* its value ahead of the region, on entering it, and on leaving it */
} Saved;

typedef enum { REGION_GRID, REGION_ROLE, REGION_FOLD, REGION_BRANCH, REGION_LOOP } RegionKind;

/* An IR block that is being filled. */
typedef struct Region {
    RegionKind kind;
    struct Region *parent;
    Block *block, *outside;
    int depth;
    VEC(Saved) saved;
    Block stand_ins; /* a loop's: its arguments take the place of vars until it is known which are assigned */
    Values initial;  /* what each of those starts as */
} Region;

/* The ways in which control can leave a statement, nearest first. */
typedef enum { WAY_ON, WAY_CONTINUE, WAY_BREAK, WAY_RETURN, WAY_COUNT } Way;

/* Where control may have gone, since the start of the innermost loop body, fn or grid. */
typedef struct Flow {
    unsigned ways;           /* a bit for each that is possible */
    Value *taken[WAY_COUNT]; /* for each possible way but the nearest: whether it, or a farther one, was taken */
    Term result;             /* of the return, if it was taken */
} Flow;

#define WAY_BIT(way) (1U << (way))
#define FLOW_ON ((Flow){.ways = WAY_BIT(WAY_ON)})

typedef struct ConstState {
    enum { CONST_UNSEEN, CONST_BUSY, CONST_DONE } progress;
    Term value;
} ConstState;

/* The grid that is being checked. */
typedef struct Point {
    Op *grid, *last_declaration;
    int roles, objects;
} Point;

struct Checker {
    Arena *arena; /* for all that the IR does not keep */
    Diagnostics *diagnostics;
    const Program *program;
    const LowerOptions *options;

    NameTable locals;      /* of Bindings */
    NameTable builtins;    /* of Terms */
    NameTable definitions; /* of the Exprs that -D gives */
    ConstState *consts;    /* by the Global's index */
    Binding *newest, *spare;

    Builder b; /* its span is also where errors are reported */
    Frame *frame;
    Region *region; /* null directly in a kernel's body */
    Flow flow;
    bool in_grid, in_role, in_fold;
    Point point;
    int statement_start; /* the first id that the innermost statement made */
    Op kernel_options;   /* only its attributes count */

    int errors, depth;
    int64_t work;
    bool quiet;  /* errors are counted but not reported */
    bool halted; /* a limit was passed, and everything returns at once */
};

/* checker.c: messages and limits. */

/* Reports an error at the current span, or at the user's call if that is in the library. */
Term fail(Checker *cx, const char *format, ...) __attribute__((format(printf, 2, 3)));
void caution(Checker *cx, const char *format, ...) __attribute__((format(printf, 2, 3)));
void note(Checker *cx, Span span, const char *format, ...) __attribute__((format(printf, 3, 4)));
void halt(Checker *cx, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Makes `span` the current one, unless it is in the library. Returns the one before. */
Span move_to(Checker *cx, Span span);

/* Counts work against its limit. False once the checker has halted. */
bool spend(Checker *cx, int work);

/* Spends, and counts a level of recursion, which the caller undoes with `cx->depth--` if this returns true. */
bool descend(Checker *cx);

/* Makes a new kernel the one being built. */
void begin_kernel(Checker *cx, Arena *arena, Name name);

/* scope.c: names. */

Binding *bind_name(Checker *cx, BindingKind kind, Name name, Term value);
void unbind_to(Checker *cx, const Binding *newest);
Binding *find_local(Checker *cx, const char *name);
Term look_up(Checker *cx, const char *name);
Term const_value(Checker *cx, const Global *global);

/* The expression that -D gives for a name, or null. */
const Expr *definition_of(Checker *cx, const char *name);

/* variable.c: the values of vars through regions. */

Term binding_value(Checker *cx, Binding *binding);
void assign_variable(Checker *cx, Binding *binding, Term value);

/* The value as a var holds it: typed, and computed at run time. */
Term to_variable(Checker *cx, Term value);

/* Operations go to `block` until the region is closed. Closing gives each var back the value that it had before. */
void region_open(Checker *cx, Region *region, RegionKind kind, Block *block);
void region_close(Checker *cx, Region *region);

/* coercion.c: element types and broadcasting. */

/* The IR value of a tile. An untyped number takes the type that it has alone. */
Value *materialize(Checker *cx, Term tile);

/* `T(x)` */
Term convert(Checker *cx, Term tile, Elem elem);

/* Converts without being asked to, which must not narrow. `what` names the destination. */
Term widen(Checker *cx, Term tile, Elem elem, const char *what);

/* The type that tiles have in common, and the same tiles widened to it. */
bool common_elem(Checker *cx, const Term *tiles, int count, const char *what, Elem *elem);
bool unify(Checker *cx, Term *tiles, int count, const char *what);

bool broadcasts_to(Shape from, Shape to);
bool common_shape(Checker *cx, const Term *tiles, int count, Shape *shape);

/* Widens, and checks that the tile broadcasts to `shape`. A scalar stays one. Null after an error. */
Value *conform(Checker *cx, Term tile, Elem elem, Shape shape, const char *what);

/* An integer scalar as an i64, or as an untyped integer if it is known. A u64 saturates, and so stays out of range. */
Term to_index(Checker *cx, Term scalar, const char *what);

/* operators.c and plain_numbers.c: elementwise operations, computed at once where their operands are known. */

enum { MAX_OPERANDS = 3 };

/* Widens and broadcasts the operands as the language says. `what` is the user's name for the operation. */
Term apply(Checker *cx, OpKind kind, const char *what, const Term *operands, int count);
Term compute(Checker *cx, OpKind kind, Term a, Term b);
Term negation(Checker *cx, Term truth);
Term choose(Checker *cx, Term condition, Term a, Term b);
Term apply_operator(Checker *cx, TokenKind op, Term a, Term b);
Term fold_untyped(Checker *cx, OpKind kind, const char *what, const Term *operands, int count);

/* `a @ b + acc`, where `acc` may be nothing. */
Term product(Checker *cx, Term a, Term b, Term acc, bool fast);

/* expression.c and call.c */

Term check_expr(Checker *cx, const Expr *expr);
Term check_call(Checker *cx, const Expr *expr);

/* The value of a `let` that declares an object, whose options are its call's named arguments. Nothing for another. */
Term check_declaration(Checker *cx, const Stmt *stmt);
Term call_with(Checker *cx, Term callee, const Term *arguments, int count);
Term shape_term(Checker *cx, Shape shape);

/* subscript.c and view.c */

/* `x[...]` before anything is done with it. Its access lacks a mask and values. */
typedef struct Selection {
    Term source;
    Access access;
    Shape shape; /* the access's, with the axes that `none` adds */
    bool all;    /* it is the whole of a tile */
    Span span;
} Selection;

/* Checks what a load, store or atomic is given, which must be a subscript. */
bool select_place(Checker *cx, const Expr *place, Selection *selection);

/* These take nothing for the mask, the pad or the expected value where there is none. */
Term read_selection(Checker *cx, Selection selection, Term pad, Term mask);
Op *write_selection(Checker *cx, OpKind kind, Selection selection, Term value, Term expected, Term mask);

Term check_subscript(Checker *cx, const Expr *subscript);

/* A `tensor` or `scratch` with these extents, as a term; and their values, which are checked first. */
bool check_extents(Checker *cx, Term shape, Term *extents, Value **values);
Term tensor_term(Checker *cx, Value *root, const Term *extents);

Term check_view(Checker *cx, const Expr *subscript);
Term tensor_shape(Checker *cx, Term tensor);
int view_rank(Term tensor);
bool view_is_whole(Term tensor, int root_axis);

/* The operand for an access: the root itself, unless some axis has a window. */
Value *view_source(Checker *cx, Term tensor);

/* Whether a subscript has one item for each of `rank` axes, `none` aside. */
bool want_subscripts(Checker *cx, const Expr *subscript, int rank);

/* statement.c, branch.c and loop.c */

void check_body(Checker *cx, Body body);

/* A bool scalar. After an error the frame is marked as failed, since the caller skips what depends on it. */
Term check_condition(Checker *cx, const Expr *expr);
void check_if(Checker *cx, const Stmt *stmt);
void check_for(Checker *cx, const Stmt *stmt);
void check_static_for(Checker *cx, const Stmt *stmt);
void check_while(Checker *cx, const Stmt *stmt);
void check_grid(Checker *cx, const Stmt *stmt);

/* Whether `a` comes before `b` in the direction of the step. Nothing does when that is 0. */
Term precedes(Checker *cx, Term a, Term b, Term step);

/* Whether this way, or a farther one, was taken. */
Term flow_taken(const Flow *flow, Way way);

/* Checks statements so that they run only if control is still going on. */
typedef void Continuation(Checker *cx, const void *context);
void unless_left(Checker *cx, Continuation *rest, const void *context);

/* Zeros, for a value that will not be looked at. */
Value *build_filler(Builder *b, Type type);

/* role.c, cooperation.c and async_products.c: the explicit level. */

void check_role(Checker *cx, const Stmt *stmt);
bool in_run_time_loop(const Checker *cx);

/* Moves the roles of the grid that has just ended into place, and checks how they work together. */
void finish_point(Checker *cx);

/* The operand for an operation on an object: its declaration, or a `peer` of that. */
Value *object_source(Checker *cx, Term object);

/* Gives a new object, or each of a list of them, the name that messages will use. */
void name_objects(Checker *cx, Term value, const char *name);

/* Null for the future of a store. */
Value *future_value(Term future);

/* A tile as a future that has nothing left to do. */
Value *build_ready(Builder *b, Value *tile);
Term ready_future(Checker *cx, Value *tile);

/* `future + a @ b`, which is another future. */
Term add_to_future(Checker *cx, Term future, Term addend);

/* with_options.c: `with`. */

/* Sets the options as attributes of a grid, a role, a for or a hint. With no operation, it only checks them. */
void apply_options(Checker *cx, Settings settings, OpKind kind, Op *op);

/* The kernel's options, then the grid's own. */
void apply_grid_options(Checker *cx, Settings settings, Op *grid);

/* The position among an attribute's words of the bare word that `expr` is, or -1. */
int word_of(const Expr *expr, AttrKey key);
const char *words_string(Checker *cx, AttrKey key);

/* signature.c and knobs.c: knobs and parameters. */

/* Takes the definitions and consts, and makes the checker's own arena, for the caller to destroy. Gives the first
 * kernel to lower, or null after an error. */
const KernelSyntax *begin_lowering(Checker *cx, Arena *arena);

/* One combination of the choices of those knobs that are compiled for each of theirs. */
typedef struct Choices {
    int count;
    int picked[MAX_PARAMETERS], available[MAX_PARAMETERS];
} Choices;

/* Each binds its names, and emits their operations. They are called in this order. */
void declare_extents(Checker *cx, const KernelSyntax *kernel);
void declare_knobs(Checker *cx, const KernelSyntax *kernel, Choices *choices);
void declare_parameters(Checker *cx, const KernelSyntax *kernel);

/* False if the parameter's `if` is; an error if it cannot be told. */
Term parameter_is_passed(Checker *cx, const Parameter *parameter);

/* launcher_checks.c: what the launcher computes. */

/* Moves each assert that the launcher could check into the kernel's body, and demands that it can compute shapes. */
void prepare_for_launch(Checker *cx);

#endif
