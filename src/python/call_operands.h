/* The arguments of one call, read through DLPack's C exchange API without running Python. */
#ifndef TILEC_PYTHON_CALL_OPERANDS_H
#define TILEC_PYTHON_CALL_OPERANDS_H

#include "src/python/dlpack_tensors.h"

enum { MAX_OPERANDS = 48 };

enum { KNOWN_CLASSES = 4 };

/* Finds the API of a class of tensors. One call often has several, such as Tensor and Parameter, so it remembers the
 * last few. It owns those classes. */
typedef struct ApiFinder {
    PyObject *capsule_of; /* a function that gives a class's capsule, or None */
    PyObject *classes[KNOWN_CLASSES];
    const DLPackExchangeAPI *apis[KNOWN_CLASSES];
    int oldest;
} ApiFinder;

void api_finder_forget(ApiFinder *finder);

/* The objects are borrowed from the call up to `given`. After that they are outputs, which this owns. */
typedef struct Operands {
    ApiFinder *finder;
    const DLPackExchangeAPI *api; /* of every tensor; null until there is one */
    DLDevice device;
    int given, count;
    PyObject *objects[MAX_OPERANDS];
    TilecArgument arguments[MAX_OPERANDS];
    PyObject *items[MAX_OPERANDS]; /* of a list, in a tuple that this owns: another thread may change the list */
} Operands;

/* The arrays are large, so they are left unset. */
static inline void operands_start(Operands *operands, ApiFinder *finder)
{
    operands->finder = finder;
    operands->api = NULL;
    operands->given = operands->count = 0;
}

/* False, perhaps after raising, if the object is no tensor with the API and the device of the others. */
bool operands_read_tensor(Operands *operands, PyObject *object, TilecArgument *argument);

/* Likewise for a list or a tuple of tensors, as the last operand so far. */
bool operands_read_list(Operands *operands, PyObject *sequence);
void operands_release_lists(Operands *operands);

#endif
