/* What the front end refuses to go beyond. Together these bound its time, memory and stack on any input.
 * ir/core/type.h has the limits on ranks and on a tile's size, and docs/reference/language.md states them all. */
#ifndef TILEC_FRONTEND_TILE_LIMITS_H
#define TILEC_FRONTEND_TILE_LIMITS_H

enum {
    MAX_SOURCE_BYTES = 4 << 20, /* of a file and its imports together */
    MAX_FILES = 256,
    MAX_IMPORT_DEPTH = 64,
    MAX_NAME_BYTES = 255,
    MAX_PARAMETERS = 256,   /* of a fn or a kernel; also a kernel's knobs */
    MAX_NESTING = 200,      /* of brackets and blocks in the source, of lists, and of run-time control once inlined */
    MAX_CHECK_DEPTH = 1000, /* statements and expressions inside each other, through every inlined call */
    MAX_LIST_ITEMS = 65536, /* counting those of inner lists */
    MAX_WORK = 4000000,     /* inlined and unrolled: 1 for an expression or statement, 8 for an operation */
    MAX_KNOB_CHOICES = 256, /* combinations that one kernel is compiled for ahead of time */
    MAX_ERRORS = 50,
};

#endif
