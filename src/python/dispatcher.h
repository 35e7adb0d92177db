/* The base class of tilec.Kernel, which repeats a call without running any Python. */
#ifndef TILEC_PYTHON_DISPATCHER_H
#define TILEC_PYTHON_DISPATCHER_H

#include "src/python/conversions.h"

/* Adds the class Dispatcher to the module, or returns -1. */
int dispatcher_add_to(PyObject *module);

#endif
