/* Reading a whole file, which may be a pipe. */
#ifndef TILEC_SRC_FILE_H
#define TILEC_SRC_FILE_H

#include "ir/arena.h"

#include <stdbool.h>

enum { MAX_TEXT_FILE_BYTES = 64 << 20 }; /* of a .tir or .ptx file */

/* Gives the bytes and a terminator, for the caller to free. Returns null, or the reason why not. */
const char *file_read(Arena *arena, const char *path, size_t limit, char **bytes, size_t *length);

/* In either case. */
bool has_suffix(const char *path, const char *suffix);

#endif
