/* A table from names to pointers, empty when zeroed. It is a trie, so no choice of names can make it slow. */
#ifndef TILEC_IR_SUPPORT_NAME_TABLE_H
#define TILEC_IR_SUPPORT_NAME_TABLE_H

#include "ir/support/arena.h"

#include <stdbool.h>

typedef struct NameTable {
    struct NameTable *longer, *sibling;
    const void *entry;
    char letter;
} NameTable;

/* Where the name's entry is kept: null until it is set. The place lasts as long as the arena. */
const void **name_entry(Arena *arena, NameTable *table, const char *name, size_t length);

/* The name's entry, or null. This leaves the table as it is, so threads may share one. */
const void *name_find(const NameTable *table, const char *name);

/* An ASCII letter, a digit or an underscore, in any locale. */
bool is_name_character(char c);

/* Whether `name`, which may be null, is spelled as a C identifier. */
bool is_identifier(const char *name);

#endif
