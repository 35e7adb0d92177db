/* The numbers and tables of a bytecode file.
 *
 * The first fault is reported and ends every cursor on the file. So a decoder need not check each step: its loops end
 * by themselves, and after a fault it gets zeros. */
#ifndef TILEC_FRONTEND_TILEIR_BYTE_CURSOR_H
#define TILEC_FRONTEND_TILEIR_BYTE_CURSOR_H

#include "frontend/tileir/decoded.h"

typedef struct ByteFile {
    Arena *arena;
    Diagnostics *diagnostics;
    const char *path;
    const uint8_t *start;
    bool failed;
} ByteFile;

typedef struct Cursor {
    ByteFile *file;
    const uint8_t *at, *end;
    const char *what; /* "the type section" */
} Cursor;

/* "cannot read 'PATH': ...". The second adds that the file is damaged, and where. */
void cursor_refuse(Cursor *c, const char *format, ...) __attribute__((format(printf, 2, 3)));
void cursor_damaged(Cursor *c, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline size_t cursor_left(const Cursor *c)
{
    return c->file->failed ? 0 : (size_t)(c->end - c->at);
}

/* Moves past so many bytes, and gives a cursor on them. */
Cursor take_bytes(Cursor *c, uint64_t length, const char *what);

uint64_t take_fixed(Cursor *c, int bytes); /* little-endian */
uint64_t take_varint(Cursor *c);           /* LEB128 */

/* A varint that is at most `limit`, and counts things of which each takes a byte or more of what is left. */
int take_count(Cursor *c, int limit, const char *things);

/* A varint below `count`. */
int take_index(Cursor *c, int count, const char *thing);

/* A count, and so many signed numbers of a fixed width. */
Numbers take_numbers(Cursor *c, int bytes);

/* Up to the next multiple of `alignment` from the file's start. */
void take_padding(Cursor *c, uint64_t alignment);

void expect_end(Cursor *c);

/* A count, padding, each entry's offset, and then the entries. */
typedef struct Table {
    Cursor offsets, entries;
    int count, offset_bytes;
} Table;

/* Takes all that is left. An empty cursor gives an empty table. */
Table take_table(Cursor *c, int offset_bytes, const char *things);
Cursor table_entry(const Table *table, int index);

#endif
