/* Loads, stores, atomics and fences. Memory is sequentially consistent; orders matter to happens-before only. */
#include "machine.h"

enum { MAX_ACCESS = 32 };

uint64_t combine(Combine how, Type type, uint64_t old, uint64_t operand)
{
    const TypeInfo *info = &type_info[type];
    if (info->kind == KIND_FLOAT) {
        uint64_t result = 0;
        for (int shift = 0; shift < info->bits * info->elements; shift += info->bits) {
            double a = float_decode(info->element, old >> shift), b = float_decode(info->element, operand >> shift);
            double value = how == COMBINE_ADD ? a + b : how == COMBINE_MIN ? float_min(a, b) : float_max(a, b);
            result |= float_encode(info->element, value, ROUND_EVEN) << shift;
        }
        return result;
    }
    uint64_t a = extend(old, info), b = extend(operand, info);
    bool less = info->kind == KIND_SIGNED ? (int64_t)a < (int64_t)b : a < b;
    switch (how) {
    case COMBINE_ADD: return a + b;
    case COMBINE_MIN: return less ? a : b;
    case COMBINE_MAX: return less ? b : a;
    case COMBINE_AND: return a & b;
    case COMBINE_OR: return a | b;
    case COMBINE_XOR: return a ^ b;
    case COMBINE_INC: return less ? a + 1 : 0;
    case COMBINE_DEC: return !a || a > b ? b : a - 1;
    case COMBINE_NONE:
    case COMBINE_EXCH:
    case COMBINE_CAS: break;
    }
    return b;
}

/* The bytes that one lane moves, or 0 after a fault. */
static unsigned access_bytes(Warp *warp, const Instr *in, Lanes lanes, int operand)
{
    unsigned bytes = type_bytes(in->op->types[0]) * in->op->count;
    if (in->operands[operand].count == in->op->count && bytes <= MAX_ACCESS)
        return bytes;
    fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the vector does not fit the instruction");
    return 0;
}

/* Flags in memory all share one clock, which is enough to see that a block's own handshakes are in order. */
static void before_strong_write(Warp *warp, const Instr *in, Lanes lanes)
{
    if (in->op->flags & FLAG_RELEASE || warp->has_fenced)
        order_release(warp, lanes, &warp->block->cluster->flags);
}

static void after_strong_read(Warp *warp, const Instr *in, Lanes lanes)
{
    if (in->op->flags & FLAG_ACQUIRE)
        order_acquire(warp, lanes, &warp->block->cluster->flags);
    else
        warp->has_polled = true;
}

static inline uint64_t read_element(const uint8_t *bytes, unsigned size)
{
    uint64_t value = 0;
    if (size == 4)
        memcpy(&value, bytes, 4);
    else if (size == 2)
        memcpy(&value, bytes, 2);
    else
        memcpy(&value, bytes, size);
    return value;
}

static void run_ld(Warp *warp, const Instr *in, Lanes lanes)
{
    const Opcode *op = in->op;
    const TypeInfo *type = &type_info[op->types[0]];
    unsigned size = type->bits / 8, bytes = access_bytes(warp, in, lanes, 0);
    unsigned kind = op->flags & FLAG_STRONG ? TOUCH_STRONG : op->flags & FLAG_NONCOHERENT ? TOUCH_UNTRACKED : 0;
    const uint64_t *bases = source(warp, in, 1);
    for (Lanes rest = bytes ? lanes : 0; rest;) {
        unsigned first = first_lane(rest);
        Location location = locate(warp, first, op->space, address_of(warp, in, 1, first), bytes, bytes);
        /* Neighbours that read the same bytes are served together. */
        Lanes group = 0;
        do {
            group |= rest & -rest;
            rest &= rest - 1;
        } while (rest && location.space != SPACE_LOCAL && bases[first_lane(rest)] == bases[first]);
        if (!touch(warp, (Touch){.kind = kind, .lanes = group}, location, bytes, NULL))
            return;
        for (int i = 0; i < op->count; i++) {
            uint64_t value = extend(read_element(location.bytes + i * size, size), type), *row = target(warp, in, i);
            FOR_LANES (lane, group)
                row[lane] = value;
        }
    }
    if (op->flags & FLAG_STRONG)
        after_strong_read(warp, in, lanes);
}

/* Lays out one lane's value. Each element is copied as eight bytes, so `data` needs that much more room. */
static void collect(const Warp *warp, const Instr *in, unsigned lane, uint8_t *data)
{
    for (int i = 0; i < in->op->count; i++)
        memcpy(data + i * type_bytes(in->op->types[0]), &element(warp, in, 1, i)[lane], sizeof(uint64_t));
}

static void run_st(Warp *warp, const Instr *in, Lanes lanes)
{
    const Opcode *op = in->op;
    unsigned bytes = access_bytes(warp, in, lanes, 1), strong = op->flags & FLAG_STRONG ? TOUCH_STRONG : 0;
    FOR_LANES (lane, bytes ? lanes : 0) {
        uint8_t data[MAX_ACCESS + sizeof(uint64_t)];
        collect(warp, in, lane, data);
        Location location = locate(warp, lane, op->space, address_of(warp, in, 0, lane), bytes, bytes);
        if (!touch(warp, (Touch){.kind = TOUCH_WRITE | strong, .lanes = 1U << lane}, location, bytes, data))
            return;
        if (location.space == SPACE_PARAM)
            fault(warp, 1U << lane, ERROR_ILLEGAL_ADDRESS, "store to a kernel's parameter");
        memcpy(location.bytes, data, bytes);
    }
    if (strong)
        before_strong_write(warp, in, lanes);
}

/* Unlike a bulk copy's, its completion releases what the thread did before. */
static void run_st_async(Warp *warp, const Instr *in, Lanes lanes)
{
    unsigned bytes = access_bytes(warp, in, lanes, 1);
    Space space = in->op->space;
    FOR_LANES (lane, bytes ? lanes : 0) {
        uint8_t data[MAX_ACCESS + sizeof(uint64_t)];
        collect(warp, in, lane, data);
        Touch how = {TOUCH_ASYNC, 1U << lane, work_begin(warp)};
        Location location = locate(warp, lane, space, address_of(warp, in, 0, lane), bytes, bytes);
        Mbarrier *barrier = mbarrier_at(warp, how, locate(warp, lane, space, address_of(warp, in, 2, lane), 8, 8));
        how.kind |= TOUCH_WRITE;
        if (!barrier || !touch(warp, how, location, bytes, NULL))
            return;
        if (barrier->block != location.block)
            fault(warp, how.lanes, ERROR_ILLEGAL_ADDRESS, "the data and its mbarrier are in different blocks");
        memcpy(location.bytes, data, bytes);
        order_release(warp, how.lanes, &barrier->gathered);
        signal_send(warp, (Signal){SIGNAL_BYTES, .lanes = how.lanes, .work = how.work, .barrier = barrier,
                                   .count = (int)bytes});
    }
}

static uint64_t flush_f32(uint64_t bits)
{
    return bits & 0x7f800000 ? bits : bits & 0x80000000;
}

uint64_t combine_flushing(Combine how, uint64_t old, uint64_t operand)
{
    return flush_f32(combine(how, F32, flush_f32(old), flush_f32(operand)));
}

/* `value` is the operand to apply. An f32 add flushes subnormals in global memory, but not in shared memory. */
static uint64_t apply_atomic(const Warp *warp, const Instr *in, unsigned lane, int value, int index, Space space,
                             uint64_t old)
{
    Type type = in->op->types[0];
    uint64_t operand = element(warp, in, value, index)[lane];
    if (in->op->combine == COMBINE_CAS)
        return zero_extend(operand, type_info[type].bits) == old ? source(warp, in, value + 1)[lane] : old;
    if (type == F32 && space == SPACE_GLOBAL)
        return combine_flushing(in->op->combine, old, operand);
    return combine(in->op->combine, type, old, operand);
}

static void run_atomic(Warp *warp, const Instr *in, Lanes lanes)
{
    const Opcode *op = in->op;
    bool returns = in->operands[0].written;
    int address = returns, value = address + 1;
    unsigned size = type_bytes(op->types[0]), bytes = access_bytes(warp, in, lanes, value);
    FOR_LANES (lane, bytes && (!returns || access_bytes(warp, in, lanes, 0)) ? lanes : 0) {
        Location location = locate(warp, lane, op->space, address_of(warp, in, address, lane), bytes, bytes);
        Touch read = {.kind = TOUCH_STRONG | TOUCH_UNTRACKED, .lanes = 1U << lane};
        Touch write = {.kind = TOUCH_STRONG | TOUCH_WRITE, .lanes = 1U << lane};
        if (!touch(warp, read, location, bytes, NULL) || !touch(warp, write, location, bytes, NULL))
            return;
        uint64_t old[MAX_ACCESS];
        for (int i = 0; i < op->count; i++) {
            old[i] = read_element(location.bytes + i * size, size);
            uint64_t result = apply_atomic(warp, in, lane, value, i, location.space, old[i]);
            memcpy(location.bytes + i * size, &result, size);
        }
        for (int i = 0; returns && i < op->count; i++)
            target(warp, in, i)[lane] = old[i];
    }
    before_strong_write(warp, in, lanes);
    if (returns)
        after_strong_read(warp, in, lanes);
}

static void run_fence(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)in;
    warp->has_fenced = true;
    if (warp->has_polled)
        order_acquire(warp, lanes, &warp->block->cluster->flags);
    warp->has_polled = false;
}

static void run_proxy_fence(Warp *warp, const Instr *in, Lanes lanes)
{
    if (in->op->space != SPACE_GLOBAL)
        order_proxy_fence(warp, lanes, VIEW_ASYNC_SHARED);
    if (in->op->space == SPACE_GLOBAL || in->op->space == SPACE_GENERIC)
        order_proxy_fence(warp, lanes, VIEW_ASYNC_GLOBAL);
}

static void run_hint(Warp *warp, const Instr *in, Lanes lanes)
{
    (void)warp, (void)in, (void)lanes;
}

#define MEMORY_TYPES "b8|u8|s8|f32|f64|" BIT_TYPES "|" INTEGER_TYPES
#define ATOMIC_TYPES "b32|b64|u32|u64|s32|s64|f32|f64|" HALF_TYPES
#define EVICTION                                                                                                       \
    " L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate?"                            \
    " L2::evict_normal|L2::evict_first|L2::evict_last? L2::cache_hint?"
#define PREFETCH " L2::64B|L2::128B|L2::256B?"
#define DATA_SPACES " global|local|param|param::func|" ANY_SHARED
#define ATOMIC "relaxed|acquire|release|acq_rel? " SCOPES "? global|" ANY_SHARED "? L2::cache_hint? "
#define REDUCTIONS "add|min|max|and|or|xor|inc|dec"

const Form memory_forms[] = {
    {"ld",
     "weak|volatile|relaxed|acquire? " SCOPES "?" DATA_SPACES
     "|const|param::entry? nc? ca|cg|cs|lu|cv? v2|v4|v8?" EVICTION PREFETCH,
     MEMORY_TYPES, "Da?s", .run = run_ld},
    {"ldu", "global? v2|v4?", MEMORY_TYPES, "Da", .run = run_ld},
    {"st", "weak|volatile|relaxed|release? " SCOPES "?" DATA_SPACES "? wb|cg|cs|wt? v2|v4|v8?" EVICTION, MEMORY_TYPES,
     "aS?s", .run = run_st},
    {"st", "async weak? shared::cluster? mbarrier::complete_tx::bytes v2|v4?", "b32|b64|u32|u64|s32|s64|f32|f64", "aSa",
     .run = run_st_async},
    {"atom", ATOMIC "cas", BIT_TYPES, "dass", .run = run_atomic},
    {"atom", ATOMIC REDUCTIONS "|exch noftz? v2|v4|v8?", ATOMIC_TYPES, "DaS?s", .run = run_atomic},
    {"red", ATOMIC REDUCTIONS " noftz? v2|v4|v8?", ATOMIC_TYPES, "aS?s", .run = run_atomic},
    {"fence", "sc|acq_rel|acquire|release? " SCOPES, "", "", .run = run_fence},
    {"membar", "cta|gl|sys", "", "", .run = run_fence},
    {"fence", "proxy async global|" ANY_SHARED "?", "", "", .run = run_proxy_fence},
    {"fence", "mbarrier_init release cluster", "", "", .run = run_hint},
    {"prefetch", "global|local? L1|L2|L2::evict_last|L2::evict_normal", "", "a", .run = run_hint},
    {0},
};
