/* What mma.sync, wgmma and tcgen05.mma have in common: operands in words or in shared memory, and their product.
 *
 * Operands are decoded to floats, which hold every input exactly, and every sum of 32 products of bytes too. */
#ifndef SIM_TENSOR_CORE_H
#define SIM_TENSOR_CORE_H

#include "machine.h"

enum { ROWS = 16, MAX_N = 256, MAX_K = 64, K_BYTES = 32, MAX_SCALES = 4 };

/* Sixteen rows of a product. */
typedef struct Product {
    int n, k; /* k is of a */
    bool sparse;
    int scales;                 /* the blocks of K that each have a scale; 0 if there are none */
    float a[MAX_K * ROWS];      /* [k][row] */
    uint8_t term[MAX_K * ROWS]; /* if it is sparse, the row of b that each of those meets */
    float b[MAX_K * MAX_N];     /* [k][column], with n columns */
    float a_scales[MAX_SCALES][ROWS], b_scales[MAX_SCALES][MAX_N];
} Product;

/* Sets `sums`, as [row][column], to a * b. */
void product_multiply(const Product *product, float *restrict sums);

/* The room that an element takes along K, in bits. Only the kinds named mxf4 pack those narrower than a byte. */
static inline int element_room(const Opcode *op, Type type)
{
    return op->flags & FLAG_NIBBLES ? 4 : MAX(type_info[type].bits, 8);
}

/* The scales that a row has in one instruction. */
static inline int scale_count(const Opcode *op)
{
    return !(op->flags & FLAG_BLOCK_SCALE) ? 0 : op->flags & FLAG_BLOCK_16 ? 4 : op->flags & FLAG_NIBBLES ? 2 : 1;
}

/* Decodes the elements of a 32-bit word, which have `room` bits each, to every `stride`th float. tf32 ignores its low
 * 13 bits, and an e2m1 that has a byte to itself lies in the middle of the low 6. */
static inline void decode_word(Type type, int room, uint32_t word, float *out, int stride)
{
    const TypeInfo *info = &type_info[type];
    if (type == BF16) {
        out[0] = f32_of(word << 16);
        out[stride] = f32_of(word & 0xffff0000);
        return;
    }
    for (int shift = type == E2M1 && room == 8 ? 2 : 0; shift < 32; shift += room, out += stride)
        *out = info->kind == KIND_FLOAT ? (float)float_decode(type, word >> shift)
                                        : (float)(int64_t)extend(word >> shift, info);
}

/* A matrix in shared memory. It has lines that run along its major axis, in groups. */
typedef struct SharedMatrix {
    Type type;
    int room, k_bytes;
    bool k_major;
    unsigned width;  /* of the swizzle; 16 for none */
    bool wide_atoms; /* the swizzle moves 32 bytes at a time, in groups of 4 lines instead of 8 */
    uint32_t start, leading, stride;
} SharedMatrix;

/* The fields that wgmma's and tcgen05's descriptors share. */
SharedMatrix shared_matrix(const Opcode *op, uint64_t descriptor, Type type, bool transposed);

/* Those on whose behalf a block's shared memory is read. */
typedef struct Readers {
    Warp *warps;
    int count;
    Touch how;
    int rank; /* of that block */
} Readers;

/* A line's `chunk`th 16 bytes, of which `size` are read. NULL after a fault. */
const uint8_t *shared_matrix_chunk(const Readers *readers, const SharedMatrix *m, int line, int chunk, int size);
/* Reads `rows` rows from `first` on as [k][row], with `pitch` floats for each k. */
bool shared_matrix_read(const Readers *readers, const SharedMatrix *m, int first, int rows, float *out, int pitch);

#endif
