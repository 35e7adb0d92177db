/* The second front end reads NVIDIA's Tile IR bytecode, which cuTile's Python kernels become. It also has two steps:
 *
 *     bytes ─ bytecode_decode ─> Bytecode ─ bytecode_translate ─> Module
 *
 * Decoding knows the format and nothing of its meaning. Translation needs a signature too, because the bytecode does
 * not say which parameters make up an array. docs/internals/bytecode.md describes both.
 *
 * The bytes are untrusted. Each step stops at its first error, and a module is verified before it is returned. */
#ifndef TILEC_FRONTEND_BYTECODE_H
#define TILEC_FRONTEND_BYTECODE_H

#include "frontend/frontend.h"

enum { MAX_BYTECODE_BYTES = 16 << 20 };

/* Translation never changes it, so threads may share one. */
typedef struct Bytecode Bytecode;

/* `input->bytes` must be given, and are copied. `input->read`, which may be null, is asked for the source files that
 * the debug section names, so that messages can quote them. */
const Bytecode *bytecode_decode(Arena *arena, Diagnostics *diagnostics, const SourceInput *input);

/* The kernels' names, and the paths of the source files that were read. Null past the last. */
const char *bytecode_kernel(const Bytecode *bytecode, int index);
const char *bytecode_source_path(const Bytecode *bytecode, int index);

/* Translates the kernel of this name, or all of them for null. Without a `signature`, each one's is taken from its
 * symbol or its body. The module's spans point into the bytecode, which must outlive them. */
Module *bytecode_translate(Arena *arena, Diagnostics *diagnostics, const Bytecode *bytecode, const char *kernel,
                           const char *signature);

#endif
