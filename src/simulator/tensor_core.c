/* Reads matrices through their descriptors, and multiplies them. */
#include "tensor_core.h"

/* Sums of this many rows and columns stay in the host's registers. */
enum { PATCH_ROWS = 4, PATCH_COLUMNS = 8 };

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));

static inline void multiply_terms(const Product *product, bool sparse, int first, int end, float *restrict sums)
{
    int n = product->n;
    for (int row = 0; row < ROWS; row += PATCH_ROWS) {
        for (int column = 0; column < n; column += PATCH_COLUMNS) {
            Quad patch[PATCH_ROWS][2] = {0};
            for (int k = first; k < end; k++) {
                for (int i = 0; i < PATCH_ROWS; i++) {
                    int at = k * ROWS + row + i;
                    const Quad *b = (const Quad *)&product->b[(sparse ? product->term[at] : k) * n + column];
                    patch[i][0] += product->a[at] * b[0];
                    patch[i][1] += product->a[at] * b[1];
                }
            }
            for (int i = 0; i < PATCH_ROWS; i++)
                memcpy(&sums[(row + i) * n + column], patch[i], sizeof patch[i]);
        }
    }
}

/* Scales apply to a block's sum, and in doubles, since one may be too large for a float where both together are not. */
static void multiply_scaled(const Product *product, float *restrict sums)
{
    int n = product->n, terms = product->k / product->scales;
    memset(sums, 0, sizeof(float) * ROWS * n);
    for (int block = 0; block < product->scales; block++) {
        float unscaled[ROWS * MAX_N];
        multiply_terms(product, false, block * terms, (block + 1) * terms, unscaled);
        for (int row = 0; row < ROWS; row++)
            for (int column = 0; column < n; column++)
                sums[row * n + column] += (float)((double)product->a_scales[block][row] *
                                                  product->b_scales[block][column] * unscaled[row * n + column]);
    }
}

void product_multiply(const Product *product, float *restrict sums)
{
    if (product->scales)
        multiply_scaled(product, sums);
    else if (product->sparse)
        multiply_terms(product, true, 0, product->k, sums);
    else
        multiply_terms(product, false, 0, product->k, sums);
}

SharedMatrix shared_matrix(const Opcode *op, uint64_t descriptor, Type type, bool transposed)
{
    static const unsigned widths[] = {CHUNK, 128, 128, 0, 64, 0, 32, 0};
    return (SharedMatrix){.type = type,
                          .room = element_room(op, type),
                          .k_bytes = K_BYTES,
                          .k_major = !transposed,
                          .width = widths[descriptor >> 61],
                          .wide_atoms = descriptor >> 61 == 1,
                          .start = (uint32_t)zero_extend(descriptor, 14) << 4,
                          .leading = (uint32_t)zero_extend(descriptor >> 16, 14) << 4,
                          .stride = (uint32_t)zero_extend(descriptor >> 32, 14) << 4};
}

static uint64_t chunk_address(const SharedMatrix *m, unsigned line, unsigned chunk)
{
    bool swapped = !m->k_major && m->width == CHUNK;
    uint32_t to_next_group = swapped ? m->leading : m->stride, to_next_panel = swapped ? m->stride : m->leading;
    unsigned per_panel = m->width / CHUNK, per_group = m->wide_atoms ? 4 : 8;
    uint32_t address = m->start + line / per_group * to_next_group + line % per_group * m->width +
                       chunk / per_panel * to_next_panel + chunk % per_panel * CHUNK;
    return m->wide_atoms ? address ^ (address >> 7 & 3) << 5 : swizzle(address, m->width);
}

const uint8_t *shared_matrix_chunk(const Readers *readers, const SharedMatrix *m, int line, int chunk, int size)
{
    Warp *warp = readers->warps;
    Touch how = readers->how;
    Location location = locate(warp, first_lane(how.lanes), SPACE_SHARED, chunk_address(m, line, chunk), CHUNK, CHUNK);
    if (readers->rank != warp->block->rank)
        location = locate_in_rank(warp, first_lane(how.lanes), location, readers->rank);
    for (int i = 0; i < readers->count; i++, how.kind |= TOUCH_UNTRACKED)
        if (!touch(&warp[i], how, location, size, NULL))
            return NULL;
    return location.bytes;
}

/* Where elements have more room than they need, a chunk's 16 are packed at its start, and the rest is padding. */
static void decode_chunk(const SharedMatrix *m, const uint8_t *bytes, float *out, int stride)
{
    int bits = type_info[m->type].bits;
    for (int i = 0; bits < m->room && i < CHUNK; i++)
        out[i * stride] =
            (float)float_decode(m->type, (bytes[i * bits / 8] | bytes[i * bits / 8 + 1] << 8) >> i * bits % 8);
    for (int i = 0; bits == m->room && i < CHUNK; i += 4, out += 32 / bits * stride) {
        uint32_t word;
        memcpy(&word, bytes + i, sizeof word);
        decode_word(m->type, bits, word, out, stride);
    }
}

bool shared_matrix_read(const Readers *readers, const SharedMatrix *m, int first, int rows, float *out, int pitch)
{
    int per_chunk = 8 * CHUNK / m->room, k = 8 * m->k_bytes / m->room, size = per_chunk * type_info[m->type].bits / 8;
    int lines = m->k_major ? rows : k, chunks = (m->k_major ? k : rows) / per_chunk;
    int first_line = m->k_major ? first : 0, first_chunk = m->k_major ? 0 : first / per_chunk;
    int along = m->k_major ? pitch : 1, across = m->k_major ? 1 : pitch;
    for (int line = 0; line < lines; line++) {
        for (int chunk = 0; chunk < chunks; chunk++) {
            const uint8_t *bytes = shared_matrix_chunk(readers, m, first_line + line, first_chunk + chunk, size);
            if (!bytes)
                return false;
            decode_chunk(m, bytes, &out[line * across + chunk * per_chunk * along], along);
        }
    }
    return true;
}
