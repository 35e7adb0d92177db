/* How to repeat one call: the code that it launched, where each argument came from, and what must still hold. */
#ifndef TILEC_PYTHON_SHORTCUT_H
#define TILEC_PYTHON_SHORTCUT_H

#include "src/python/call_operands.h"

/* Makes a shortcut from its description in tilec/_shortcut.py. */
PyObject *shortcut_create(PyObject *description);

/* The call's result. Null without an exception if the shortcut does not serve, and then nothing was queued. */
PyObject *shortcut_take(PyObject *shortcut, Operands *operands);

#endif
