/* The built-in functions. builtin_table.def lists them, and the files in builtins/ check them. */
#ifndef TILEC_FRONTEND_CHECK_BUILTIN_H
#define TILEC_FRONTEND_CHECK_BUILTIN_H

#include "frontend/check/checker.h"

enum { MAX_BUILTIN_PARAMETERS = 6, VARIADIC = -1 };

typedef struct Call {
    const Builtin *builtin;
    /* By parameter: never errors, and nothing where none was given. A bare word, such as `relaxed`, is
     * its index among the attribute's words. A VARIADIC function's
     * parameters are given only by name, and its other arguments follow them. */
    Term *arguments;
    int count;
    int positional;  /* how many were given without a name */
    Selection place; /* the first argument, of a function that takes one */
} Call;

struct Builtin {
    const char *name;
    Term (*check)(Checker *cx, const Call *call);
    int variant, required;
    const char *parameters[MAX_BUILTIN_PARAMETERS];
};

#define BUILTIN(name, check, ...) Term builtin_##check(Checker *cx, const Call *call);
#include "frontend/check/builtin_table.def"

/* Fills the checker's table of built-in names. sm_count, which is no constant, is entered as nothing. */
void declare_builtins(Checker *cx);

/* An optional argument that is true or false, and false when left out. */
bool require_optional_flag(Checker *cx, const Call *call, int index, bool *flag);

/* The call stands in a grid, and not in the function of a reduce or scan. */
bool require_in_grid(Checker *cx, const Call *call);

/* The region holds only pure operations on scalars. `what` begins the message: "a fallback works on". */
bool require_scalar_code(Checker *cx, const Block *region, const char *what);

/* Whether every element of a bool tile is true. */
Term all_of(Checker *cx, Term tile);

/* Asserts a bool scalar: at compile time if it is known, and otherwise when the kernel runs. */
void emit_assert(Checker *cx, Term condition, const char *why);

#endif
