/* Python's forms of the C API's lists, which tilec/_native.pyi spells out. A function that fails has raised. */
#ifndef TILEC_PYTHON_CONVERT_H
#define TILEC_PYTHON_CONVERT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "tilec/tilec.h"

/* Raises the class of this name in tilec._errors. Always null. */
PyObject *raise_error(const char *kind, const char *message);

/* Ends a call into the compiler, and frees its report. Unless it `succeeded`, the messages are raised; otherwise they
 * are issued as a warning, and `result`, whose reference this takes, is returned. */
PyObject *finish_report(TilecReport *report, bool succeeded, PyObject *result);

/* Each of these reads a tuple, whose strings the result borrows. The caller frees it with PyMem_Free. */
const char **flags_from(PyObject *tuple);
TilecKnown *known_from(PyObject *tuple, int *count);
TilecArgument *arguments_from(PyObject *tuple, int *count);

PyObject *shape_to_python(const TilecTensor *tensor);

/* Up to `count` parameters, or to one without a name. */
PyObject *parameters_to_python(const TilecParameter *parameters, int count);

/* Appends `item`, taking its reference. After any failure `*list` is null. */
void append_to(PyObject **list, PyObject *item);

#endif
