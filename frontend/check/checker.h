/* The checker is a partial evaluator. It walks the syntax tree once for each kernel that it emits, and evaluates each
 * expression to a Term (term.h). It computes what is known at compile time, inlines every call, and builds SSA for the
 * rest. Type checking happens on the way, so a branch that is ruled out at compile time is never checked.
 *
 * Invariants:
 * - A function that reports an error gives ERROR_TERM, null or false. Whatever is given ERROR_TERM gives it back
 *   without a message, so one mistake is reported once.
 * - The IR has no jumps. `flow` says which of break, continue and return may have been taken, and the statements that
 *   follow are guarded by an `if` (branch.c).
 * - A var's binding holds its current SSA value. Branches and loops record the outer vars that they use, and turn those
 *   that changed into results and loop-carried values (variable.c).
 * - All work is counted against MAX_WORK, and all recursion against MAX_CHECK_DEPTH. */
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
    struct Region *region;          /* the innermost region that has used it */
    const struct OuterVar *in_else; /* while an `if` is joined: its entry in the else side */
    const void **entry;             /* in the table of names */
    struct Binding *shadowed, *older;
} Binding;

/* A var from outside a region that is used in it. */
typedef struct OuterVar {
    Binding *binding;
    Term before, first, last; /* its value ahead of the region, on entering it, and on leaving it */
} OuterVar;

typedef enum { REGION_GRID, REGION_ROLE, REGION_FOLD, REGION_BRANCH, REGION_LOOP } RegionKind;

/* An IR block that is being filled. */
typedef struct Region {
    RegionKind kind;
    struct Region *parent;
    Block *block, *outside;
    int depth;
    VEC(OuterVar) outer_vars;
    Block placeholders; /* of a loop: arguments that stand for vars until it is known which are loop-carried */
    Values initial;     /* each placeholder's value before the loop */
} Region;

/* How control leaves a statement, ordered by how far it goes. */
typedef enum { JUMP_NONE, JUMP_CONTINUE, JUMP_BREAK, JUMP_RETURN, JUMP_COUNT } Jump;

/* The jumps that may have been taken since the start of the innermost loop body, fn or grid. */
typedef struct Flow {
    unsigned jumps;           /* a bit for each that is possible */
    Value *taken[JUMP_COUNT]; /* for each possible jump but the nearest: whether it, or a farther one, was taken */
    Term result;              /* of the return, if it was taken */
} Flow;

#define JUMP_BIT(jump) (1U << (jump))
#define FALL_THROUGH ((Flow){.jumps = JUMP_BIT(JUMP_NONE)})

typedef struct ConstState {
    enum { CONST_UNSEEN, CONST_BUSY, CONST_DONE } progress;
    Term value;
} ConstState;

/* The grid that is being checked. */
typedef struct GridState {
    Op *op, *last_declaration;
    int roles, objects;
    bool tf32; /* this option goes to its products, and does not stay on the grid */
} GridState;

struct Checker {
    Arena *arena; /* for all that the IR does not keep */
    Diagnostics *diagnostics;
    const Program *program;
    const LowerOptions *options;

    NameTable locals;      /* of Bindings */
    NameTable builtins;    /* of Terms */
    NameTable definitions; /* of the Exprs that -D gives */
    ConstState *consts;    /* by the Global's index */
    Binding *newest, *free_list;

    Builder b; /* its span is also where errors are reported */
    Frame *frame;
    Region *region; /* null directly in a kernel's body */
    Flow flow;
    bool in_grid, in_role, in_fold;
    GridState grid;
    const Stmt *ranged_grid; /* while its ranges are checked */
    int statement_start;     /* the first id that the innermost statement made */
    Op kernel_options;       /* only its attributes count */

    int errors, depth;
    int64_t work;
    bool quiet;  /* errors are counted but not reported */
    bool halted; /* a limit was passed, and everything returns at once */
};

/* checker.c: messages and limits. */

/* Reports an error at the current span, or at the user's call if that is in library.tile. */
Term fail(Checker *cx, const char *format, ...) __attribute__((format(printf, 2, 3)));
void warning(Checker *cx, const char *format, ...) __attribute__((format(printf, 2, 3)));
void note(Checker *cx, Span span, const char *format, ...) __attribute__((format(printf, 3, 4)));
void halt(Checker *cx, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets the span of new operations and messages, unless it is in library.tile. Returns the previous one. */
Span set_span(Checker *cx, Span span);

/* Counts work against its limit. False once the checker has halted. */
bool count_work(Checker *cx, int work);

/* Counts a unit of work and a level of recursion, which the caller undoes with `cx->depth--` if this returns true. */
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

/* An explicit conversion, `T(x)`. */
Term convert(Checker *cx, Term tile, Elem elem);

/* An implicit conversion, which must not narrow. `what` names the destination. */
Term widen(Checker *cx, Term tile, Elem elem, const char *what);

/* The type that tiles have in common, and the same tiles widened to it. */
bool common_elem(Checker *cx, const Term *tiles, int count, const char *what, Elem *elem);
bool unify(Checker *cx, Term *tiles, int count, const char *what);

bool broadcasts_to(Shape from, Shape to);
bool common_shape(Checker *cx, const Term *tiles, int count, Shape *shape);

/* Widens, and checks that the tile broadcasts to `shape`. A scalar stays one. Null after an error. */
Value *coerce(Checker *cx, Term tile, Elem elem, Shape shape, const char *what);

/* An integer scalar as an i64, or as an untyped integer if it is known. A u64 saturates, and so stays out of range. */
Term to_index(Checker *cx, Term scalar, const char *what);

/* operators.c and plain_numbers.c: elementwise operations, computed at once where their operands are known. */

enum { MAX_OPERANDS = 3 };

/* Widens and broadcasts the operands as the language says. `what` is the user's name for the operation. */
Term apply(Checker *cx, OpKind kind, const char *what, const Term *operands, int count);
Term apply_binary(Checker *cx, OpKind kind, Term a, Term b);
Term logical_not(Checker *cx, Term truth);
Term apply_select(Checker *cx, Term condition, Term a, Term b);
Term apply_operator(Checker *cx, TokenKind op, Term a, Term b);
Term fold_untyped(Checker *cx, OpKind kind, const char *what, const Term *operands, int count);

/* Whether `with tf32` makes a product of this operand fast. */
bool allows_tf32(const Checker *cx, Term operand);

/* `a @ b + acc`, where `acc` may be NOTHING_TERM. */
Term product(Checker *cx, Term a, Term b, Term acc, bool fast);

/* expression.c and call.c */

Term check_expr(Checker *cx, const Expr *expr);
Term check_call(Checker *cx, const Expr *expr);

/* For `let x = channel(...) with ...`, and likewise a barrier or buffer: the object, with the options passed as named
 * arguments. NOTHING_TERM for any other statement. */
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

/* An absent mask, pad or expected value is NOTHING_TERM. */
Term read_selection(Checker *cx, Selection selection, Term pad, Term mask);
Op *write_selection(Checker *cx, OpKind kind, Selection selection, Term value, Term expected, Term mask);

Term check_subscript(Checker *cx, const Expr *subscript);

/* Checks a tensor's shape, and gives each extent both as a term and as an IR value. */
bool check_extents(Checker *cx, Term shape, Term *extents, Value **values);

/* The view of the whole of a `tensor` or `scratch`. */
Term tensor_term(Checker *cx, Value *root, const Term *extents);

Term check_view(Checker *cx, const Expr *subscript);
Term tensor_shape(Checker *cx, Term tensor);
int view_rank(Term tensor);
bool view_is_whole(Term tensor, int root_axis);

/* The operand for an access: the root itself, unless some axis has a window. */
Value *view_source(Checker *cx, Term tensor);

/* Whether a subscript has one item for each of `rank` axes, `none` aside. */
bool require_subscripts(Checker *cx, const Expr *subscript, int rank);

/* tensor_lists.c */

/* Whether it is an extent that was declared with `each`. */
bool is_ragged_extent(Term term);

/* `x[t]` of a list, or `N[t]` of a ragged extent. */
Term check_item(Checker *cx, Term source, const Expr *subscript);

/* The two ranges of `grid t in 0..L, i in 0..N[t] by B`, by their places. `items` is -1 in any other grid. */
typedef struct RaggedGrid {
    int items, positions;
    Term extent, step;
} RaggedGrid;

/* If the range ends at a ragged extent of an earlier range's variable, notes both and gives the extent. Otherwise
 * nothing. */
Term find_ragged_end(Checker *cx, const Stmt *grid, int axis, RaggedGrid *ragged);

/* Changes the grid's operands, which have the whole extent for that end, to count the points of all items. */
bool flatten_ragged_grid(Checker *cx, const Stmt *grid, RaggedGrid *ragged, Value **operands);

/* In the grid's body, binds the two variables anew, and returns from the points that are spare. */
void enter_ragged_grid(Checker *cx, const Stmt *grid, RaggedGrid ragged);

/* statement.c, branch.c and loop.c */

void check_body(Checker *cx, Body body);

/* A bool scalar. After an error the frame is marked as failed, since the caller skips what depends on it. */
Term check_condition(Checker *cx, const Expr *expr);
void check_if(Checker *cx, const Stmt *stmt);
void check_for(Checker *cx, const Stmt *stmt);
void check_static_for(Checker *cx, const Stmt *stmt);
void check_while(Checker *cx, const Stmt *stmt);
void check_grid(Checker *cx, const Stmt *stmt);

/* Whether `a` comes before `b` in the direction of the step. False when the step is 0. */
Term precedes(Checker *cx, Term a, Term b, Term step);

/* Whether this jump, or a farther one, was taken. */
Term jump_taken(const Flow *flow, Jump jump);

/* Checks statements so that they run only if no jump has been taken. */
typedef void Continuation(Checker *cx, const void *context);
void unless_jumped(Checker *cx, Continuation *rest, const void *context);

/* Zeros of any type. They also serve as the undefined value of a path that does not produce one. */
Value *build_zeros(Builder *b, Type type);

/* role.c, cooperation.c and async_products.c: the explicit level. */

void check_role(Checker *cx, const Stmt *stmt);
bool in_run_time_loop(const Checker *cx);

/* Moves the roles of the grid that has just ended into place, and checks how they work together. */
void finish_grid(Checker *cx);

/* The operand for an operation on an object: its declaration, or a `peer` of that. */
Value *object_source(Checker *cx, Term object);

/* Gives a new object, or each of a list of them, the name that messages will use. */
void name_objects(Checker *cx, Term value, const char *name);

/* Null for the future of a store. */
Value *future_value(Term future);

/* A tile as a future that is already complete. */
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

/* Ahead of time, a knob that follows an extent is compiled for each value in its `in` list. This is one combination. */
typedef struct Choices {
    int count;
    int picked[MAX_PARAMETERS], available[MAX_PARAMETERS];
} Choices;

/* The values that a knob's `in` list or its `auto` allows, or nothing. */
Term knob_choices(Checker *cx, const KernelSyntax *kernel, const Knob *knob);

/* Whether some parameter's type or shape is computed from the knob, directly or through later ones. */
bool shapes_parameters(Arena *arena, const KernelSyntax *kernel, const Knob *knob);

/* Each binds its names, and emits their operations. They are called in this order. */
void declare_extents(Checker *cx, const KernelSyntax *kernel);
void declare_knobs(Checker *cx, const KernelSyntax *kernel, Choices *choices);
void declare_parameters(Checker *cx, const KernelSyntax *kernel);

/* The value of the parameter's `if` condition, which is true if it has none. */
Term parameter_is_passed(Checker *cx, const Parameter *parameter);

/* launch_control.c and launcher_checks.c: what the launcher computes. */

/* Makes the launcher's own of each loop and branch that holds a grid. */
void flatten_launch_control(Checker *cx);

/* Moves each assert that the launcher could check into the kernel's body, and demands that it can compute shapes. */
void prepare_for_launch(Checker *cx);

/* packed_tensors.c: turns the checked kernel's tensors of e2m1, and their accesses, into those of pairs. */
void pack_tensors(Checker *cx);

#endif
