/* A Python function that is called again and again. If it is built in, its C function is called directly, which skips
 * three layers of the interpreter that together cost as much as a short function does. */
#ifndef TILEC_PYTHON_CALLEE_H
#define TILEC_PYTHON_CALLEE_H

#include "src/python/conversions.h"

/* It borrows its objects. */
typedef struct Callee {
    PyObject *object;
    int convention; /* such as METH_O; 0 unless it is built in */
    PyCFunction function;
    PyObject *self;
} Callee;

/* A converter for "O&". */
static inline int as_callee(PyObject *object, void *pointer)
{
    Callee *callee = pointer;
    *callee = (Callee){.object = object};
    if (PyCFunction_Check(object))
        *callee = (Callee){object, PyCFunction_GetFlags(object) & ~METH_COEXIST, PyCFunction_GetFunction(object),
                           PyCFunction_GetSelf(object)};
    return true;
}

/* With one argument, or with none if that is null. */
static inline PyObject *callee_call(const Callee *callee, PyObject *argument)
{
    if (callee->convention == (argument ? METH_O : METH_NOARGS))
        return callee->function(callee->self, argument);
    return PyObject_CallFunctionObjArgs(callee->object, argument, NULL);
}

/* With each item of the tuple. */
static inline PyObject *callee_apply(const Callee *callee, PyObject *tuple)
{
    if (callee->convention == METH_VARARGS)
        return callee->function(callee->self, tuple);
    if (callee->convention == (METH_VARARGS | METH_KEYWORDS))
        return ((PyCFunctionWithKeywords)(void (*)(void))callee->function)(callee->self, tuple, NULL);
    return PyObject_Call(callee->object, tuple, NULL);
}

#endif
