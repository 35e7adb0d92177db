/* The arguments of one call as the dispatcher reads them, through DLPack's C exchange API and without running Python.
 */
#ifndef TILEC_PYTHON_CALL_OPERANDS_H
#define TILEC_PYTHON_CALL_OPERANDS_H

#include "src/python/dlpack_tensors.h"

enum { MAX_OPERANDS = 48 };

/* The class of the last tensor that was read, which this holds a reference to, and its API. */
typedef struct LastClass {
    PyObject *class;
    const DLPackExchangeAPI *api;
} LastClass;

/* The objects are borrowed from the call up to `given`. After that they are outputs, which this owns. */
typedef struct Operands {
    LastClass *last;
    const DLPackExchangeAPI *api; /* of every tensor; null until there is one */
    DLDevice device;
    int given, count;
    PyObject *objects[MAX_OPERANDS];
    TilecArgument arguments[MAX_OPERANDS];
} Operands;

/* False, perhaps after raising, if the object is no tensor with the API and the device of the others. */
bool operands_read_tensor(Operands *operands, PyObject *object, TilecArgument *argument);

#endif
