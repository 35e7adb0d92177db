/* Jansson, with tilec's strings and arenas. Debian builds its parser so that it cannot go into a shared library, so
 * only the command reads JSON, and libtilec.so only writes it. */
#ifndef TILEC_SRC_SUPPORT_JSON_H
#define TILEC_SRC_SUPPORT_JSON_H

#include "ir/support/text.h"

#include <jansson.h>

/* A JSON string of any bytes, such as a path's. Those that are not UTF-8 become U+FFFD. */
json_t *json_of_bytes(Arena *scratch, const char *bytes);

/* Appends `value`, with the flags of json_dumps. */
void json_put(Text *out, const json_t *value, size_t flags);

#endif
