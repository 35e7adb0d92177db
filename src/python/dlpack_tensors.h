/* Reads tensors that other frameworks describe with DLPack. */
#ifndef TILEC_PYTHON_DLPACK_TENSORS_H
#define TILEC_PYTHON_DLPACK_TENSORS_H

#include "src/python/conversions.h"

#include <dlpack/dlpack.h>

#if DLPACK_MAJOR_VERSION != 1 || DLPACK_MINOR_VERSION < 3
#error "DLPack 1.3 or a later 1.x is needed"
#endif

/* False if tilec has no such type or rank. */
bool dlpack_convert(const DLTensor *from, TilecTensor *to);

/* The C exchange API in a capsule, if it can describe one without allocating, or else null. Never raises. */
const DLPackExchangeAPI *dlpack_exchange_api(PyObject *capsule);

#endif
