/* Python's forms of the C API's lists, which tilec/_native.pyi spells out. A function that fails has raised. */
#ifndef TILEC_PYTHON_CONVERSIONS_H
#define TILEC_PYTHON_CONVERSIONS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "tilec/tilec.h"

#define FUNCTION(name) PyObject *native_##name(PyObject *Py_UNUSED(module), PyObject *args)

#define NATIVE(name) FUNCTION(name);
#include "src/python/native_functions.def"

/* Defines a converter for "O&", from a capsule of this name. */
#define UNWRAPPER(kind)                                                                                                \
    static int as_##kind(PyObject *capsule, void *pointer)                                                             \
    {                                                                                                                  \
        return (*(void **)pointer = PyCapsule_GetPointer(capsule, #kind)) != NULL;                                     \
    }

/* Raises the class of this name in tilec._errors. Always null. */
PyObject *raise_error(const char *kind, const char *message);
PyObject *launch_error(const TilecError *error);

/* Drops any exception that a slower way will raise again. False for one such as KeyboardInterrupt, which stays. */
bool clear_ordinary_error(void);

/* Calls a method without arguments. `name` starts as null, and keeps the spelling as a string for good. */
PyObject *call_method(PyObject *object, const char *spelling, PyObject **name);

/* A capsule that owns a copy of `value`. A destructor, if there is one, must free that with PyMem_Free. */
PyObject *wrap_copy(const char *kind, const void *value, size_t bytes, PyCapsule_Destructor destructor);

/* Ends a call into the compiler, and frees its report. Unless it `succeeded`, the messages are raised; otherwise they
 * are issued as a warning, and `result`, whose reference this takes, is returned. */
PyObject *finish_report(TilecReport *report, bool succeeded, PyObject *result);

/* Each of these reads a tuple, whose strings the result borrows. The caller frees it with PyMem_Free. */
const char **flags_from(PyObject *tuple);
TilecKnown *known_from(PyObject *tuple, int *count);

/* The caller frees the items with PyMem_Free. */
typedef struct ArgumentArray {
    TilecArgument *items;
    int count;
} ArgumentArray;

/* A converter for "O&", to an ArgumentArray. None gives null items. */
int as_arguments(PyObject *tuple, void *pointer);

/* A converter for "O&", to a TilecTensor. */
int as_tensor(PyObject *tuple, void *tensor);
PyObject *tensor_to_python(const TilecTensor *tensor);

/* Merges leading axes until the tensor has `rank` of them, at least 1. False if its strides do not allow that. One
 * without axes becomes a vector. */
bool fold_leading_axes(TilecTensor *tensor, int rank);

/* Reads an int or a float. */
bool number_from(PyObject *object, TilecArgument *argument);

/* A shape or strides, as a tuple. */
PyObject *axes_to_python(const int64_t *axes, int rank);

const char *role_name(TilecRole role);

/* Up to `count` parameters, or to one without a name. */
PyObject *parameters_to_python(const TilecParameter *parameters, int count);

/* Appends `item`, taking its reference. After any failure `*list` is null. */
void append_to(PyObject **list, PyObject *item);

#endif
