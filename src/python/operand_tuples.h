/* Packs some of a call's tensors into a tuple, for a function of Python's. */
#ifndef TILEC_PYTHON_OPERAND_TUPLES_H
#define TILEC_PYTHON_OPERAND_TUPLES_H

#include "src/python/call_operands.h"

/* Of operands. */
typedef struct Positions {
    int count;
    int8_t items[MAX_OPERANDS];
} Positions;

/* A converter for "O&". */
int as_positions(PyObject *tuple, void *pointer);

/* A tuple costs as much to make as a short function does to run, so one is kept from call to call, as `zip` does. */
typedef struct Packer {
    Positions positions; /* of tensors, and of lists whose lengths never change */
    PyObject *spare;     /* or null. It holds only None */
} Packer;

/* The tensors, with each list's items in its place. */
PyObject *packer_fill(Packer *packer, const Operands *operands);

/* Takes the reference back. It may be null. */
void packer_recycle(Packer *packer, PyObject *tuple);

#endif
