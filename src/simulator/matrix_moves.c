/* ldmatrix and stmatrix, which move 8 by 8 matrices between shared memory and a warp's registers. */
#include "machine.h"

/* Lanes 8m to 8m + 7 give the rows of matrix m. */
static bool locate_rows(Warp *warp, const Instr *in, Lanes lanes, int address, Location rows[WARP_SIZE])
{
    if (!warp_converge_all(warp, lanes))
        return false;
    if (in->operands[!address].count != in->op->count)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "it needs %d registers", in->op->count);
    for (int row = 0; row < 8 * in->op->count; row++) {
        rows[row] = locate(warp, row, in->op->space, address_of(warp, in, address, row), CHUNK, CHUNK);
        if (rows[row].block != warp->block)
            fault(warp, 1U << row, ERROR_ILLEGAL_ADDRESS, "the row is not in the block's shared memory");
    }
    return !warp->launch->result;
}

/* The place in an 8 by 8 matrix of one half of a lane's register. */
static int matrix_index(const Instr *in, int lane, int half)
{
    int row = lane / 4, column = lane % 4 * 2 + half;
    return in->op->flags & FLAG_TRANSPOSE ? column * 8 + row : row * 8 + column;
}

static void run_ldmatrix(Warp *warp, const Instr *in, Lanes lanes)
{
    Location rows[WARP_SIZE];
    if (!locate_rows(warp, in, lanes, 1, rows))
        return;
    for (int m = 0; m < in->op->count; m++) {
        uint16_t matrix[64];
        for (int row = 0; row < 8; row++) {
            touch(warp, (Touch){.kind = TOUCH_WARP, .lanes = lanes}, rows[8 * m + row], CHUNK, NULL);
            memcpy(&matrix[8 * row], rows[8 * m + row].bytes, CHUNK);
        }
        for (int lane = 0; lane < WARP_SIZE; lane++)
            target(warp, in, m)[lane] = matrix[matrix_index(in, lane, 0)] | (uint64_t)matrix[matrix_index(in, lane, 1)]
                                                                                << 16;
    }
}

static void run_stmatrix(Warp *warp, const Instr *in, Lanes lanes)
{
    Location rows[WARP_SIZE];
    if (!locate_rows(warp, in, lanes, 0, rows))
        return;
    for (int m = 0; m < in->op->count; m++) {
        uint16_t matrix[64];
        for (int lane = 0; lane < WARP_SIZE; lane++)
            for (int half = 0; half < 2; half++)
                matrix[matrix_index(in, lane, half)] = (uint16_t)(element(warp, in, 1, m)[lane] >> 16 * half);
        for (int row = 0; row < 8; row++) {
            Touch how = {.kind = TOUCH_WARP | TOUCH_WRITE, .lanes = lanes};
            touch(warp, how, rows[8 * m + row], CHUNK, &matrix[8 * row]);
            memcpy(rows[8 * m + row].bytes, &matrix[8 * row], CHUNK);
        }
    }
}

#define MATRICES "sync aligned m8n8 x1|x2|x4 trans? " OWN_SHARED "?"

const Form matrix_move_forms[] = {
    {"ldmatrix", MATRICES, "b16", "Da", .run = run_ldmatrix},
    {"stmatrix", MATRICES, "b16", "aS", .run = run_stmatrix},
    {0},
};
