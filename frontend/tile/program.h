/* A parsed program: its files, and the consts and fns that each of them sees. */
#ifndef TILEC_FRONTEND_TILE_PROGRAM_H
#define TILEC_FRONTEND_TILE_PROGRAM_H

#include "frontend/frontend.h"
#include "frontend/tile/limits.h"
#include "frontend/tile/syntax.h"
#include "ir/support/name_table.h"

typedef struct File {
    const Source *source;
    const char *identity; /* the same for every path that leads to it */
    int index;
    FileSyntax syntax;
    VEC(const struct File *) imports;
    bool sees[MAX_FILES]; /* by index: itself, and what it imports at any depth */
} File;

struct Program {
    VEC(File *) files; /* the main one first */
    File library;
    NameTable names, library_names; /* of Globals */
    VEC(const Global *) globals;
};

/* The const or fn that `name` means in `file`, or null. The library sees only its own, and keeps to itself those
 * that begin with an underscore. */
const Global *program_find(const Program *program, const File *file, const char *name);

/* The text of library.tile. */
extern const unsigned char library_text[];
extern const size_t library_length;

#endif
