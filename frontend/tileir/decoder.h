/* What the files that decode a bytecode file share. */
#ifndef TILEC_FRONTEND_TILEIR_DECODER_H
#define TILEC_FRONTEND_TILEIR_DECODER_H

#include "frontend/tileir/byte_cursor.h"

typedef struct DebugInfo DebugInfo;

typedef struct Decoder {
    Arena *arena;
    ByteFile file;
    const SourceInput *input;
    Bytecode *bytecode;
    int minor_version;

    /* An entry is decoded when it is first named. */
    Table strings, types, constants;
    const char **decoded_strings;
    const DecodedType **decoded_types;
    DebugInfo *debug;

    size_t instructions, values; /* so far, in all functions */
} Decoder;

/* sections.c. These read an entry's number. */

const char *take_string(Decoder *d, Cursor *c);
ByteRange take_constant(Decoder *d, Cursor *c);

/* decode_types.c */

const DecodedType *take_type(Decoder *d, Cursor *c);

/* decode_body.c */

/* Moves past an attribute that begins with its tag. */
void skip_attribute(Decoder *d, Cursor *c);

/* `places` is that of function_places, after the function's own. */
void decode_body(Decoder *d, Cursor *c, Cursor *places, const DecodedType *type, Function *function);

/* debug_info.c */

void decode_debug_info(Decoder *d, Cursor section);

/* Reads a function's number in the debug section, and gives its places: its own, then each instruction's. */
Cursor function_places(Decoder *d, Cursor *c);

/* Gives `home` where there is none. Of an inlined call, it is the innermost place in the same file as `home`. */
Span take_place(Decoder *d, Cursor *places, Span home);

#endif
