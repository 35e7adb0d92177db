/* Asynchronous copies: cp.async, and bulk copies with and without a tensor map, which move 16-byte chunks. */
#include "machine.h"
#include "tensor_map.h"

/* cp.async dst, src, size [, source size] [, policy] */
static void run_cp_async(Warp *warp, const Instr *in, Lanes lanes)
{
    bool clipped = in->operand_count - !!(in->op->flags & FLAG_CACHE_HINT) > 3;
    uint32_t size = (uint32_t)source(warp, in, 2)[0];
    if (size != 16 && (in->op->form->variant || (size != 4 && size != 8))) {
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "it cannot copy %u bytes", size);
        return;
    }
    int work = work_begin(warp);
    queue_add(warp, QUEUE_COPY, lanes, work);
    FOR_LANES (lane, lanes) {
        uint32_t present = clipped ? (uint32_t)source(warp, in, 3)[lane] : size;
        if (clipped && in->operands[3].is_predicate)
            present = truth(warp, in, 3, lane) ? 0 : size;
        uint8_t data[CHUNK] = {0};
        if (present > size) {
            fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION, "the source size %u is more than %u", present, size);
            return;
        }
        if (present) {
            Location from = locate(warp, lane, SPACE_GLOBAL, address_of(warp, in, 1, lane), present, size);
            if (!touch(warp, (Touch){TOUCH_ASYNC, 1U << lane, work}, from, present, NULL))
                return;
            memcpy(data, from.bytes, present);
        }
        Location to = locate(warp, lane, SPACE_SHARED, address_of(warp, in, 0, lane), size, size);
        if (!touch(warp, (Touch){TOUCH_ASYNC | TOUCH_WRITE, 1U << lane, work}, to, size, data))
            return;
        memcpy(to.bytes, data, size);
    }
}

static void run_commit(Warp *warp, const Instr *in, Lanes lanes)
{
    queue_commit(warp, in->op->form->variant, lanes);
}

static void run_wait(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!in->operand_count)
        queue_commit(warp, in->op->form->variant, lanes);
    queue_wait(warp, in->op->form->variant, CURSOR_WAITED, lanes, in->operand_count ? source(warp, in, 0)[0] : 0);
}

static void run_wait_read(Warp *warp, const Instr *in, Lanes lanes)
{
    queue_wait(warp, QUEUE_BULK, CURSOR_PARTIAL, lanes, source(warp, in, 0)[0]);
}

/* One thread's bulk copy. Without a tensor map it is a single row that is all in range. */
typedef struct Box {
    TensorMap map;
    int64_t start[MAX_RANK];
    uint32_t row_bytes, bytes;
    unsigned alignment; /* in shared memory */
} Box;

static bool read_map(Warp *warp, unsigned lane, Space space, uint64_t address, TensorMap *map)
{
    Location location = locate(warp, lane, space, address, MAP_BYTES, MAP_ALIGNMENT);
    if (!location.bytes)
        return false;
    memcpy(map, location.bytes, sizeof *map);
    if (location.space == SPACE_LOCAL || location.space == SPACE_SHARED)
        fault(warp, 1U << lane, ERROR_ILLEGAL_ADDRESS,
              "a tensor map must be in parameter, constant or global memory; this is a copy of one");
    else if (map->tag != MAP_TAG)
        fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION, "the tensor map was never encoded");
    return !warp->launch->result;
}

static bool describe_tensor_box(Warp *warp, const Instr *in, unsigned lane, int operand, Box *box)
{
    TensorMap *map = &box->map;
    if (!read_map(warp, lane, SPACE_GENERIC, address_of(warp, in, operand, lane), map))
        return false;
    if (map->rank != in->op->count || map->rank != in->operands[operand].count - 1) {
        fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION, "the tensor map has rank %d", map->rank);
        return false;
    }
    box->bytes = type_bytes(map->type);
    box->row_bytes = box->bytes * map->box[0];
    box->alignment = 128;
    for (int axis = 0; axis < map->rank; axis++) {
        box->start[axis] = (int32_t)element(warp, in, operand, axis + 1)[lane];
        box->bytes = (uint32_t)MIN((uint64_t)box->bytes * map->box[axis], 1U << RANK_SHIFT);
        if (operand == 0 && box->start[axis] < 0)
            fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION, "a tensor store has coordinate %d on axis %d",
                  (int)box->start[axis], axis);
    }
    if (box->start[0] * type_bytes(map->type) % CHUNK)
        fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION,
              "the inner coordinate %d, of %d-byte elements, is not aligned to 16 bytes", (int)box->start[0],
              type_bytes(map->type));
    if (map->swizzle > CHUNK && box->row_bytes != map->swizzle)
        fault(warp, 1U << lane, ERROR_NOT_SUPPORTED, "rows of %u bytes under a swizzle of %d are not simulated",
              box->row_bytes, map->swizzle);
    return !warp->launch->result;
}

/* `operand` is the one in global memory. */
static bool describe_box(Warp *warp, const Instr *in, unsigned lane, int operand, Box *box)
{
    if (in->op->form->variant)
        return describe_tensor_box(warp, in, lane, operand, box);
    uint32_t bytes = (uint32_t)source(warp, in, 2)[lane];
    *box = (Box){.map = {.type = in->op->type_count ? in->op->types[0] : U8, .rank = 1, .swizzle = CHUNK},
                 .row_bytes = bytes,
                 .bytes = bytes,
                 .alignment = CHUNK};
    box->map.base = address_of(warp, in, operand, lane);
    box->map.extents[0] = bytes / type_bytes(box->map.type);
    if (bytes % CHUNK)
        fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION, "the size %u is not a multiple of 16", bytes);
    return !warp->launch->result;
}

/* How many bytes of the chunk at `offset` in the box are inside the tensor, and their address. */
static unsigned clip_chunk(const Box *box, uint32_t offset, uint64_t *address)
{
    const TensorMap *map = &box->map;
    int64_t size = type_bytes(map->type), inner = box->start[0] * size + offset % box->row_bytes;
    int64_t room = (int64_t)map->extents[0] * size - inner;
    if (inner < 0 || room <= 0)
        return 0;
    *address = map->base + (uint64_t)inner;
    uint32_t row = offset / box->row_bytes;
    for (int axis = 1; axis < map->rank; row /= map->box[axis++]) {
        uint64_t position = (uint64_t)(box->start[axis] + row % map->box[axis] * map->steps[axis]);
        if (position >= map->extents[axis])
            return 0;
        *address += position * map->strides[axis];
    }
    return (unsigned)MIN(room, CHUNK);
}

static Location shared_chunk(const Box *box, Location start, uint32_t offset)
{
    uint64_t address = swizzle(start.offset + offset, box->map.swizzle);
    return (Location){SPACE_SHARED, start.block, address, start.block->shared + address};
}

static void round_chunk_to_tf32(uint8_t *bytes)
{
    uint32_t words[CHUNK / 4];
    memcpy(words, bytes, CHUNK);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = (uint32_t)float_encode(TF32, f32_of(words[i]), ROUND_EVEN);
    memcpy(bytes, words, CHUNK);
}

static void load_box(Warp *warp, unsigned lane, const Box *box, Location start, Location barrier_at)
{
    Touch how = {TOUCH_ASYNC, 1U << lane, work_begin(warp)};
    Mbarrier *barrier = mbarrier_at(warp, how, barrier_at);
    if (!barrier || !start.bytes)
        return;
    if ((barrier->block->rank ^ start.block->rank) > !!(warp->in->op->flags & FLAG_PAIR))
        fault(warp, how.lanes, ERROR_ILLEGAL_ADDRESS, "the data and its mbarrier are in different blocks");
    Touch read = {TOUCH_ASYNC | TOUCH_PROXY, how.lanes, how.work}, write = read;
    write.kind |= TOUCH_WRITE;
    if (start.block != warp->block) /* this block may never observe its completion */
        read.kind |= TOUCH_UNTRACKED;
    for (uint32_t offset = 0; offset < box->bytes; offset += CHUNK) {
        Location to = shared_chunk(box, start, offset);
        if (!touch(warp, write, to, CHUNK, NULL))
            return;
        if (box->map.fills_nan)
            fill_with_poison(to.bytes, CHUNK);
        else
            memset(to.bytes, 0, CHUNK);
        uint64_t address;
        unsigned present = clip_chunk(box, offset, &address);
        if (!present)
            continue;
        Location from = locate(warp, lane, SPACE_GLOBAL, address, present, CHUNK);
        if (!touch(warp, read, from, present, NULL))
            return;
        memcpy(to.bytes, from.bytes, present);
        if (box->map.rounds)
            round_chunk_to_tf32(to.bytes);
    }
    signal_send(warp, (Signal){SIGNAL_BYTES, .lanes = how.lanes, .work = how.work, .barrier = barrier,
                               .count = (int)box->bytes});
}

/* A multicast signals each block that it writes to or, with .cta_group::2, the one of that block's pair that is even or
 * odd as the given mbarrier's is. */
static unsigned signalled_rank(const Opcode *op, Location barrier, unsigned rank)
{
    return op->flags & FLAG_PAIR && barrier.block ? (rank & ~1U) | (barrier.block->rank & 1) : rank;
}

/* dst, src [, size], mbarrier [, block mask] [, policy] */
static void run_bulk_load(Warp *warp, const Instr *in, Lanes lanes)
{
    const Opcode *op = in->op;
    int barrier_operand = op->form->variant ? 2 : 3;
    bool multicast = op->flags & FLAG_MULTICAST;
    if (in->operand_count != barrier_operand + 1 + multicast + !!(op->flags & FLAG_CACHE_HINT))
        fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "its operands do not match its modifiers");
    FOR_LANES (lane, lanes) {
        Box box;
        if (!describe_box(warp, in, lane, 1, &box))
            return;
        Location start = locate(warp, lane, op->space, address_of(warp, in, 0, lane), box.bytes, box.alignment);
        Location barrier = locate(warp, lane, op->space, address_of(warp, in, barrier_operand, lane), 8, 8);
        if (!multicast)
            load_box(warp, lane, &box, start, barrier);
        FOR_LANES (rank, multicast ? (uint16_t)source(warp, in, barrier_operand + 1)[lane] : 0)
            load_box(warp, lane, &box, locate_in_rank(warp, lane, start, rank),
                     locate_in_rank(warp, lane, barrier, signalled_rank(op, barrier, rank)));
    }
}

/* A chunk that is partly inside the tensor is stored whole. */
static void store_box(Warp *warp, unsigned lane, const Box *box, Location start)
{
    Touch read = {TOUCH_ASYNC | TOUCH_PROXY, 1U << lane, work_begin(warp)};
    Touch write = {read.kind | TOUCH_WRITE | (warp->in->op->combine ? TOUCH_STRONG : 0), read.lanes, work_begin(warp)};
    queue_add(warp, QUEUE_BULK, read.lanes, read.work);
    queue_add(warp, QUEUE_BULK, write.lanes, write.work);
    Signal signal = {SIGNAL_STORE, .lanes = write.lanes, .work = write.work, .type = box->map.type,
                     .flushes = box->map.flushes};
    signal.chunks = pool_raw(pool_of(warp), box->bytes / CHUNK * sizeof(StoreChunk));
    for (uint32_t offset = 0; offset < box->bytes; offset += CHUNK) {
        uint64_t address;
        if (!clip_chunk(box, offset, &address))
            continue;
        Location from = shared_chunk(box, start, offset), to = locate(warp, lane, SPACE_GLOBAL, address, CHUNK, CHUNK);
        if (!touch(warp, read, from, CHUNK, NULL) || !touch(warp, write, to, CHUNK, NULL))
            return;
        StoreChunk *chunk = &signal.chunks[signal.count++];
        chunk->target = to.bytes;
        memcpy(chunk->bytes, from.bytes, CHUNK);
    }
    signal_send(warp, signal);
}

/* dst, src [, size] [, policy] */
static void run_bulk_store(Warp *warp, const Instr *in, Lanes lanes)
{
    FOR_LANES (lane, lanes) {
        Box box;
        if (!describe_box(warp, in, lane, 0, &box))
            return;
        Location start = locate(warp, lane, SPACE_SHARED, address_of(warp, in, 1, lane), box.bytes, box.alignment);
        if (start.bytes)
            store_box(warp, lane, &box, start);
    }
}

/* A launcher may leave the map of an empty tensor unencoded, and a prefetch does not look inside. */
static void run_prefetch_map(Warp *warp, const Instr *in, Lanes lanes)
{
    FOR_LANES (lane, lanes)
        locate(warp, lane, in->op->space, address_of(warp, in, 0, lane), MAP_BYTES, MAP_ALIGNMENT);
}

#define COPY " " OWN_SHARED " global L2::cache_hint? L2::64B|L2::128B|L2::256B?"
#define TENSOR " tensor 1d|2d|3d|4d|5d tile?"
#define LOAD                                                                                                           \
    "async bulk shared::cluster|shared::cta global mbarrier::complete_tx::bytes multicast::cluster? L2::cache_hint?"
#define STORE "async bulk global shared::cta bulk_group L2::cache_hint?"
#define REDUCE " reduce add|min|max|inc|dec|and|or|xor"

const Form copy_forms[] = {
    {"cp", "async ca" COPY, "", "aas?ss", .run = run_cp_async},
    {"cp", "async cg" COPY, "", "aas?ss", .run = run_cp_async, .variant = true},
    {"cp", "async commit_group", "", "", .run = run_commit, .variant = QUEUE_COPY},
    {"cp", "async wait_group", "", "s", .run = run_wait, .variant = QUEUE_COPY},
    {"cp", "async wait_all", "", "", .run = run_wait, .variant = QUEUE_COPY},
    {"cp", LOAD, "", "aasa?ss", .run = run_bulk_load},
    {"cp", LOAD TENSOR " " CTA_GROUP "?", "", "aaa?ss", .run = run_bulk_load, .variant = true},
    {"cp", STORE, "", "aas?s", .run = run_bulk_store},
    {"cp", STORE REDUCE " noftz?", "b32|b64|u32|s32|u64|s64|f16|bf16|f32|f64", "aas?s", .run = run_bulk_store},
    {"cp", STORE TENSOR, "", "aa?s", .run = run_bulk_store, .variant = true},
    {"cp", STORE TENSOR REDUCE, "", "aa?s", .run = run_bulk_store, .variant = true},
    {"cp", "async bulk commit_group", "", "", .run = run_commit, .variant = QUEUE_BULK},
    {"cp", "async bulk wait_group", "", "s", .run = run_wait, .variant = QUEUE_BULK},
    {"cp", "async bulk wait_group read", "", "s", .run = run_wait_read},
    {"prefetch", "param|const? tensormap", "", "a", .run = run_prefetch_map},
    {0},
};
