/* Which of an entry's parameters make up each argument of the Python kernel. An array of rank n is a pointer, n extents
 * and n strides. One that is known to be constant keeps its parameter, but the body has the number in its place. */
#ifndef TILEC_FRONTEND_TILEIR_ENTRY_SIGNATURE_H
#define TILEC_FRONTEND_TILEIR_ENTRY_SIGNATURE_H

#include "frontend/tileir/decoded.h"

typedef enum { ARGUMENT_SCALAR, ARGUMENT_ARRAY, ARGUMENT_LIST } ArgumentKind;

typedef struct Argument {
    const char *name;
    ArgumentKind kind;
    Elem elem;
    int rank;                                   /* of an array, or of each in a list */
    int64_t shape[MAX_RANK], strides[MAX_RANK]; /* a constant, or DYNAMIC */
    bool has_strides;                           /* otherwise they are taken from the body */
    bool aliased;
    int first; /* its first parameter */
} Argument;

typedef VEC(Argument) Arguments;

static inline int parameter_count(const Argument *argument)
{
    return argument->kind == ARGUMENT_LIST ? 2 : 1 + 2 * argument->rank;
}

/* Integers are signed inside a translated kernel, whatever a tensor's type. */
Elem with_sign(Elem elem, bool is_signed);

/* From `text`; if that is null, from the symbol; or else from the body. The arguments fit the function's parameters.
 * False after an error. */
bool find_signature(Arena *arena, Diagnostics *diagnostics, const Function *function, const char *text,
                    Arguments *arguments);

/* demangle.c */

/* False unless the symbol is one that cuTile made of a name and a signature. The arguments have no names. */
bool demangle(Arena *arena, const char *symbol, Arguments *arguments);

/* The length of that name, or else of the whole symbol. */
size_t unmangled_length(Arena *arena, const char *symbol);

/* infer_signature.c */

/* False after an error. */
bool infer_arguments(Arena *arena, Diagnostics *diagnostics, const Function *function, Arguments *arguments);

void infer_strides(Arena *arena, const Function *function, Arguments arguments);

#endif
