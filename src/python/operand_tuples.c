/* A tuple may be changed only while nothing else refers to it. */
#include "src/python/operand_tuples.h"

int as_positions(PyObject *tuple, void *pointer)
{
    Positions *positions = pointer;
    positions->count = (int)PyTuple_Size(tuple);
    for (int i = 0; i < positions->count; i++)
        positions->items[i] = (int8_t)PyLong_AsLong(PyTuple_GetItem(tuple, i));
    return !PyErr_Occurred();
}

static PyObject *take_tuple(Packer *packer, const Operands *operands)
{
    PyObject *spare = packer->spare;
    packer->spare = NULL;
    if (spare && Py_REFCNT(spare) == 1)
        return spare;
    Py_XDECREF(spare);
    Py_ssize_t count = 0;
    for (int i = 0; i < packer->positions.count; i++) {
        const TilecArgument *argument = &operands->arguments[packer->positions.items[i]];
        count += argument->kind == TILEC_LIST ? argument->list.count : 1;
    }
    return PyTuple_New(count);
}

PyObject *packer_fill(Packer *packer, const Operands *operands)
{
    const Positions *positions = &packer->positions;
    PyObject *tuple = take_tuple(packer, operands);
    Py_ssize_t count = 0;
    for (const int8_t *at = positions->items; tuple && at < positions->items + positions->count; at++) {
        const TilecArgument *argument = &operands->arguments[*at];
        if (argument->kind != TILEC_LIST)
            PyTuple_SetItem(tuple, count++, Py_NewRef(operands->objects[*at]));
        for (int i = 0; argument->kind == TILEC_LIST && i < argument->list.count; i++)
            PyTuple_SetItem(tuple, count++, Py_NewRef(PyTuple_GetItem(operands->items[*at], i)));
    }
    return tuple;
}

/* The operands still hold the tensors, so letting go of those runs no code. */
void packer_recycle(Packer *packer, PyObject *tuple)
{
    if (!tuple || Py_REFCNT(tuple) > 1 || packer->spare) {
        Py_XDECREF(tuple);
        return;
    }
    for (Py_ssize_t i = 0; i < Py_SIZE(tuple); i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(Py_None));
    packer->spare = tuple;
}
