/* Instructions that copy registers and convert addresses. */
#include "machine.h"

static void unpack(Warp *warp, const Instr *in, Lanes lanes, int bits)
{
    Row whole, part;
    memcpy(whole, source(warp, in, 1), sizeof whole);
    for (int i = 0; i < in->operands[0].count; i++) {
        for (int lane = 0; lane < WARP_SIZE; lane++)
            part[lane] = whole[lane] >> i * bits;
        put(warp, in, i, lanes, part);
    }
}

static void pack(Warp *warp, const Instr *in, Lanes lanes, int bits)
{
    Row whole = {0};
    for (int i = 0; i < in->operands[1].count; i++) {
        const uint64_t *part = element(warp, in, 1, i);
        for (int lane = 0; lane < WARP_SIZE; lane++)
            whole[lane] |= zero_extend(part[lane] + (uint64_t)in->operands[1].offset, bits) << i * bits;
    }
    put(warp, in, 0, lanes, whole);
}

static void run_mov(Warp *warp, const Instr *in, Lanes lanes)
{
    const Operand *to = &in->operands[0], *from = &in->operands[1];
    int bits = type_info[in->op->types[0]].bits, parts = MAX(to->count, from->count);
    if (from->slots[0] == SLOT_TIME)
        FOR_LANES (lane, lanes)
            warp->registers[SLOT_TIME][lane] = warp->launch->time;
    if (parts == 1 && !from->offset)
        put(warp, in, 0, lanes, source(warp, in, 1));
    else if (bits / parts < 8 || MIN(to->count, from->count) > 1)
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the vector does not fit the type");
    else
        (to->count > 1 ? unpack : pack)(warp, in, lanes, bits / parts);
}

static bool is_shared(Space space)
{
    return space == SPACE_SHARED || space == SPACE_CLUSTER;
}

/* Only shared addresses differ from generic ones, and those of parameters that have been through 32 bits. */
static void run_cvta(Warp *warp, const Instr *in, Lanes lanes)
{
    bool shared = is_shared(in->op->space), narrow = shared || (in->op->space == SPACE_PARAM && !in->op->form->variant);
    uint64_t window = in->op->form->variant ? 0 : WINDOW(shared ? SPACE_SHARED : SPACE_PARAM);
    FOR_LANES (lane, lanes) {
        uint64_t address = address_of(warp, in, 1, lane);
        target(warp, in, 0)[lane] = narrow ? window | (uint32_t)address : address;
    }
}

static void run_isspacep(Warp *warp, const Instr *in, Lanes lanes)
{
    Space space = is_shared(in->op->space) ? SPACE_SHARED : (Space)in->op->space;
    FOR_LANES (lane, lanes)
        target(warp, in, 0)[lane] = MIN(source(warp, in, 1)[lane] >> WINDOW_SHIFT, SPACE_GLOBAL) == space;
}

static void run_mapa(Warp *warp, const Instr *in, Lanes lanes)
{
    uint64_t window = in->op->space == SPACE_GENERIC ? WINDOW(SPACE_SHARED) : 0;
    FOR_LANES (lane, lanes) {
        uint32_t rank = (uint32_t)source(warp, in, 2)[lane];
        uint64_t offset = zero_extend(source(warp, in, 1)[lane], RANK_SHIFT);
        target(warp, in, 0)[lane] = window | RANKED | MIN(rank, MAX_BLOCK_RANK) << RANK_SHIFT | offset;
    }
}

static void run_createpolicy(Warp *warp, const Instr *in, Lanes lanes)
{
    put(warp, in, 0, lanes, (Row){0});
}

#define SPACES "global|const|local|param|param::entry|" ANY_SHARED
#define PRIORITIES "L2::evict_first|L2::evict_last|L2::evict_normal|L2::evict_unchanged"

const Form move_forms[] = {
    {"mov", "", "pred|f32|f64|" BIT_TYPES "|" INTEGER_TYPES, "DS", .run = run_mov},
    {"cvta", SPACES, "u32|u64", "ds", .run = run_cvta},
    {"cvta", "to " SPACES, "u32|u64", "ds", .run = run_cvta, .variant = true},
    {"isspacep", "global|local|" ANY_SHARED, "", "ds", .run = run_isspacep},
    {"mapa", "shared::cluster?", "u32|u64", "dss", .run = run_mapa},
    {"createpolicy", "fractional " PRIORITIES " " PRIORITIES "?", "b64", "d?s", .run = run_createpolicy},
    {0},
};
