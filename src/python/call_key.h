/* The bytes by which a call is recognised. Each function is false, perhaps after raising, if its item does not fit. */
#ifndef TILEC_PYTHON_CALL_KEY_H
#define TILEC_PYTHON_CALL_KEY_H

#include "src/python/conversions.h"

enum { KEY_BYTES = 2048 };

typedef struct Key {
    size_t length;
    char bytes[KEY_BYTES];
} Key;

static inline bool key_add(Key *key, const void *bytes, size_t length)
{
    if (length > KEY_BYTES - key->length)
        return false;
    memcpy(key->bytes + key->length, bytes, length);
    key->length += length;
    return true;
}

static inline bool key_add_axes(Key *key, const int64_t *axes, int rank)
{
    bool fits = true;
    for (int axis = 0; fits && axis < rank; axis++)
        fits = key_add(key, &axes[axis], sizeof *axes);
    return fits;
}

static inline bool key_add_text(Key *key, PyObject *text)
{
    Py_ssize_t length = 0;
    const char *bytes = PyUnicode_AsUTF8AndSize(text, &length);
    return bytes && length <= UINT8_MAX && key_add(key, (uint8_t[]){'"', (uint8_t)length}, 2) &&
           key_add(key, bytes, (size_t)length);
}

#endif
