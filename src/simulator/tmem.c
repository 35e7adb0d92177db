/* Allocates tensor memory, and moves it to and from registers. */
#include "tmem.h"

#include <stdio.h>

TensorMemory *tmem_of(Block *block)
{
    Pool *pool = &block->cluster->pool;
    if (!block->tmem) {
        block->tmem = pool_alloc(pool, sizeof *block->tmem);
        block->tmem->cells = pool_raw(pool, TMEM_LANES * sizeof *block->tmem->cells);
    }
    return block->tmem;
}

int tmem_blocks(Warp *warp, Lanes lanes, Block **first)
{
    *first = warp->block;
    if (!(warp->in->op->flags & FLAG_PAIR))
        return 1;
    *first -= warp->block->rank % 2;
    if (warp->launch->blocks_per_cluster % 2)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "a cluster of %d blocks does not divide into pairs",
              warp->launch->blocks_per_cluster);
    else if (!(*first)[0].live_warps || !(*first)[1].live_warps)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the other block of the pair has exited");
    return warp->launch->result ? 0 : 2;
}

/* The 32 bits of an operand, which every lane must give alike. */
static uint32_t uniform(Warp *warp, const Instr *in, int operand)
{
    uint32_t value = (uint32_t)address_of(warp, in, operand, 0);
    for (unsigned lane = 1; lane < WARP_SIZE; lane++)
        if ((uint32_t)address_of(warp, in, operand, lane) != value)
            fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION,
                  "operand %d is 0x%x here, but 0x%x in the warp's first lane", operand + 1,
                  (uint32_t)address_of(warp, in, operand, lane), value);
    return value;
}

/* In a pair, a warp of each block allocates and frees, and the first to come may wait for the other. */
static void run_meet(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in;
    Block *first;
    if (warp_converge_all(warp, lanes) && tmem_blocks(warp, lanes, &first))
        tmem_of(warp->block)->meetings++;
}

static bool peer_is_behind(const Warp *warp, const Instr *in)
{
    Block *block = warp->block;
    return in->op->flags & FLAG_PAIR &&
           tmem_of(&block->cluster->blocks[block->rank ^ 1])->meetings < tmem_of(block)->meetings;
}

/* The number of columns, or 0 if the warp cannot go on. */
static uint32_t read_size(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!warp_converge_all(warp, lanes))
        return 0;
    uint32_t size = uniform(warp, in, 1);
    if (size < GRANULE || size > TMEM_COLUMNS || size & (size - 1))
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "%u columns are not a power of two from 32 to 512", size);
    if (!peer_is_behind(warp, in))
        return warp->launch->result ? 0 : size;
    warp_stall(warp, lanes);
    return 0;
}

static unsigned granules(uint32_t column, uint32_t size)
{
    return ((1U << size / GRANULE) - 1) << column / GRANULE;
}

/* The first column of a free range, or -1. Another block of the SM may hold column 0, so all schedules but the
 * earliest take the last range. */
static int find_free(const Warp *warp, uint32_t size)
{
    bool from_start = warp->launch->device->settings.schedule == SCHEDULE_EARLIEST;
    for (uint32_t step = 0; step < TMEM_COLUMNS; step += size) {
        uint32_t column = from_start ? step : TMEM_COLUMNS - size - step;
        if (!(warp->block->tmem->allocated & granules(column, size)))
            return (int)column;
    }
    return -1;
}

static void run_alloc(Warp *warp, const Instr *in, Lanes lanes)
{
    uint32_t size = read_size(warp, in, lanes);
    if (!size)
        return;
    TensorMemory *tmem = warp->block->tmem;
    if (tmem->relinquished)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the block has relinquished its permit to allocate");
    if (tmem->last_size && size > tmem->last_size)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "an allocation of %u columns follows a smaller one, of %u", size,
              tmem->last_size);
    int32_t column = find_free(warp, size);
    if (column < 0) {
        warp_stall(warp, lanes);
        return;
    }
    Location result = locate(warp, 0, SPACE_SHARED, uniform(warp, in, 0), sizeof column, sizeof column);
    if (!touch(warp, (Touch){.kind = TOUCH_WARP | TOUCH_WRITE, .lanes = lanes}, result, sizeof column, NULL))
        return;
    memcpy(result.bytes, &column, sizeof column);
    tmem->allocated |= granules(column, size);
    tmem->last_size = size;
    for (int lane = 0; lane < TMEM_LANES; lane++)
        fill_with_poison(&tmem->cells[lane][column], size * sizeof(uint32_t));
}

static void run_dealloc(Warp *warp, const Instr *in, Lanes lanes)
{
    uint32_t size = read_size(warp, in, lanes), address = size ? uniform(warp, in, 0) : 0;
    if (address % GRANULE || lane_in(address))
        fault(warp, lanes, ERROR_ILLEGAL_ADDRESS, "no allocation of tensor memory starts at 0x%x", address);
    else if (size && tmem_touch(warp_use(warp, USE_DEALLOC), (Region){warp->block, ALL_BANDS, address, size}))
        warp->block->tmem->allocated &= ~granules(address, size);
}

static void run_relinquish(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in;
    if (warp_converge_all(warp, lanes))
        tmem_of(warp->block)->relinquished = true;
}

static int columns_held(const Block *block)
{
    return block->tmem ? GRANULE * __builtin_popcount(block->tmem->allocated) : 0;
}

void tmem_check_exit(Warp *last)
{
    if (columns_held(last->block))
        fault(last, ALL_LANES, ERROR_LAUNCH_FAILED, "a block exits with %d columns of tensor memory still allocated",
              columns_held(last->block));
}

void tmem_describe(const Warp *warp, const Instr *in)
{
    if ((in->run == run_alloc || in->run == run_dealloc) && peer_is_behind(warp, in))
        fputs("\n      waits for the other block of its pair to reach this instruction", stderr);
    else if (in->run == run_alloc)
        fprintf(stderr, "\n      waits for free columns of tensor memory, of which its block holds %d",
                columns_held(warp->block));
}

typedef enum { SHAPE_32X32, SHAPE_16X32_TWICE, SHAPE_16X64, SHAPE_16X128, SHAPE_16X256 } TransferShape;

/* What one repeat of each shape takes. */
static const struct {
    int lanes, columns, registers;
} shapes[] = {{32, 1, 1}, {16, 1, 1}, {16, 2, 1}, {16, 4, 2}, {16, 8, 4}};

typedef struct Position {
    int lane, column;
} Position;

/* Where a thread's register lies, from the address. It is the sum of the places of (thread, 0) and (0, register). */
static Position position_of(TransferShape shape, int thread, int i)
{
    switch (shape) {
    case SHAPE_32X32: break;
    case SHAPE_16X32_TWICE: return (Position){thread % 16, i};
    case SHAPE_16X64: return (Position){thread / 4 + 8 * (thread % 2), 2 * i + thread / 2 % 2};
    case SHAPE_16X128: return (Position){thread / 4 + 8 * (i % 2), 4 * (i / 2) + thread % 4};
    case SHAPE_16X256: return (Position){thread / 4 + 8 * (i / 2 % 2), 8 * (i / 4) + 2 * (thread % 4) + i % 2};
    }
    return (Position){thread, i};
}

/* A load or a store. A packed register has the low halves of two neighbouring cells. */
typedef struct Transfer {
    TransferShape shape;
    bool packed;
    uint32_t *firsts[WARP_SIZE]; /* the cell of each thread's first register */
} Transfer;

static int cell_offset(const Transfer *transfer, int thread, int i)
{
    Position position = position_of(transfer->shape, thread, i);
    return position.lane * TMEM_COLUMNS + (position.column << transfer->packed);
}

/* The operand after the address, if the shape has one, is how much further on the upper 16 threads' columns are. */
static bool begin_transfer(Warp *warp, const Instr *in, UseKind kind, Transfer *transfer)
{
    int at = kind == USE_LOAD, registers = in->operands[kind == USE_LOAD ? 0 : in->operand_count - 1].count;
    TransferShape shape = transfer->shape = in->op->form->variant;
    transfer->packed = in->op->flags & FLAG_PACKED;
    uint32_t address = uniform(warp, in, at), gap = shape == SHAPE_16X32_TWICE ? uniform(warp, in, at + 1) : 0;
    uint32_t lane = lane_in(address), own = warp->index % WARPGROUP_WARPS * QUARTER, height = shapes[shape].lanes;
    if (registers != in->op->count * shapes[shape].registers || registers > 128 || gap >= TMEM_COLUMNS)
        fault(warp, ALL_LANES, ERROR_ILLEGAL_INSTRUCTION, "its operands do not match its shape");
    else if (lane - own >= QUARTER || lane % height)
        fault(warp, ALL_LANES, ERROR_ILLEGAL_ADDRESS,
              "the address has lane %u of tensor memory, but this warp reaches lanes %u..%u, %u at a time", lane, own,
              own + QUARTER, height);
    if (warp->launch->result)
        return false;
    Region region = {warp->block, (height == BAND ? 1U : 3U) << lane / BAND, column_in(address),
                     in->op->count * shapes[shape].columns << transfer->packed};
    Use *use = warp_use(warp, kind);
    if (!tmem_touch(use, region) ||
        (gap && !tmem_touch(use, (Region){region.block, region.bands, region.column + gap, region.columns})))
        return false;
    uint32_t *origin = warp->block->tmem->cells[lane] + region.column;
    for (int thread = 0; thread < WARP_SIZE; thread++)
        transfer->firsts[thread] = origin + cell_offset(transfer, thread, 0) + thread / 16 * gap;
    return true;
}

static void run_load(Warp *warp, const Instr *in, Lanes lanes)
{
    Transfer transfer;
    if (!warp_converge_all(warp, lanes) || !begin_transfer(warp, in, USE_LOAD, &transfer))
        return;
    for (int i = 0; i < in->operands[0].count; i++) {
        uint64_t *row = target(warp, in, i);
        int offset = cell_offset(&transfer, 0, i);
        for (int thread = 0; thread < WARP_SIZE; thread++) {
            const uint32_t *cell = transfer.firsts[thread] + offset;
            row[thread] = transfer.packed ? (uint16_t)cell[0] | cell[1] << 16 : cell[0];
        }
    }
}

static void run_store(Warp *warp, const Instr *in, Lanes lanes)
{
    Transfer transfer;
    if (!warp_converge_all(warp, lanes) || !begin_transfer(warp, in, USE_STORE, &transfer))
        return;
    int last = in->operand_count - 1;
    for (int i = 0; i < in->operands[last].count; i++) {
        const uint64_t *row = element(warp, in, last, i);
        int offset = cell_offset(&transfer, 0, i);
        for (int thread = 0; thread < WARP_SIZE; thread++) {
            uint32_t *cell = transfer.firsts[thread] + offset, word = (uint32_t)row[thread];
            cell[0] = transfer.packed ? (uint16_t)word : word;
            if (transfer.packed)
                cell[1] = word >> 16;
        }
    }
}

#define WHOLE_WARP " sync aligned "
#define REPEATS WHOLE_WARP "x1|x2|x4|x8|x16|x32|x64|x128 "
#define LOAD "ld pack::16b?" REPEATS
#define STORE "st unpack::16b?" REPEATS

const Form tmem_forms[] = {
    {"tcgen05", "alloc" WHOLE_WARP CTA_GROUP " shared::cta?", "b32", "as", .run = run_meet, .then = run_alloc},
    {"tcgen05", "dealloc" WHOLE_WARP CTA_GROUP, "b32", "ss", .run = run_meet, .then = run_dealloc},
    {"tcgen05", "relinquish_alloc_permit" WHOLE_WARP CTA_GROUP, "", "", .run = run_relinquish},
    {"tcgen05", LOAD "32x32b", "b32", "Da", .run = run_load, .variant = SHAPE_32X32},
    {"tcgen05", LOAD "16x32bx2", "b32", "Das", .run = run_load, .variant = SHAPE_16X32_TWICE},
    {"tcgen05", LOAD "16x64b", "b32", "Da", .run = run_load, .variant = SHAPE_16X64},
    {"tcgen05", LOAD "16x128b", "b32", "Da", .run = run_load, .variant = SHAPE_16X128},
    {"tcgen05", LOAD "16x256b", "b32", "Da", .run = run_load, .variant = SHAPE_16X256},
    {"tcgen05", STORE "32x32b", "b32", "aS", .run = run_store, .variant = SHAPE_32X32},
    {"tcgen05", STORE "16x32bx2", "b32", "asS", .run = run_store, .variant = SHAPE_16X32_TWICE},
    {"tcgen05", STORE "16x64b", "b32", "aS", .run = run_store, .variant = SHAPE_16X64},
    {"tcgen05", STORE "16x128b", "b32", "aS", .run = run_store, .variant = SHAPE_16X128},
    {"tcgen05", STORE "16x256b", "b32", "aS", .run = run_store, .variant = SHAPE_16X256},
    {0},
};
