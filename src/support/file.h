/* Reading a whole file, which may be a pipe. Like the rest of this folder, it stands between tilec and the system or
 * another project's code, and returns a failure's reason in place of printing it. */
#ifndef TILEC_SRC_SUPPORT_FILE_H
#define TILEC_SRC_SUPPORT_FILE_H

#include "ir/support/diagnostics.h"

enum { MAX_TEXT_FILE_BYTES = 64 << 20 }; /* of a .tir or .ptx file */

/* Gives the bytes and a terminator, for the caller to free. Returns null, or the reason why not. */
const char *file_read(Arena *arena, const char *path, size_t limit, char **bytes, size_t *length);

/* A copy of a file's text, without any byte-order mark. */
const Source *file_source(Arena *arena, const char *path, const char *text, size_t length);

/* In either case. */
bool has_suffix(const char *path, const char *suffix);

/* Whether the path is that of Tile IR bytecode. */
bool is_bytecode(const char *path);

/* Whether the path is that of a .ptx or .cubin file. */
bool is_compiled(const char *path);

#endif
