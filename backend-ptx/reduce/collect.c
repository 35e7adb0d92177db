/* Histograms and compactions, by atomics on shared memory.
 *
 * Both clear their space, fill it, and read the results from it. Where several blocks share the operand, each fills its
 * own space and then adds up everyone's. That serves a compaction too, whose slots are dealt out by the first block's
 * counters, so that each is filled in one block and zero in the rest. */
#include "backend-ptx/reduce/collect.h"

#include "backend-ptx/sync/barriers.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

enum { WORD_BITS = 32 };

Reg line_number(Emitter *e, Type tile, int axis, Coordinates thread, Position position)
{
    Reg number = int32(e, 0);
    tile.shared.inner = axis;
    for (int other = 0; other < tile.shape.rank; other++)
        number = other == axis ? number : add(e, times(e, number, tile.shape.dim[other]), thread.at[other]);
    return plus(e, number, shared_row(tile, position));
}

static int team_threads(const Emitter *e)
{
    return e->threads.warps * WARP_LANES;
}

static void meet(Emitter *e, bool across_blocks)
{
    if (across_blocks)
        await_peers(e);
    (across_blocks ? cluster_barrier : role_barrier)(e);
}

/* Whether this thread has one of `count` items, in the round that begins with item `done`. */
static Reg has_item(Emitter *e, int done, int count)
{
    return count - done < team_threads(e) ? below(e, e->threads.thread, count - done) : NULL;
}

static void clear(Emitter *e, Reg space, int bytes)
{
    Reg zeros[VECTOR_WORDS] = {int32(e, 0), int32(e, 0), int32(e, 0), int32(e, 0)};
    Reg first = add(e, space, times(e, e->threads.thread, VECTOR_BYTES));
    for (int done = 0; done < bytes / VECTOR_BYTES; done += team_threads(e))
        store_vector(e, (Transfer){"st.shared", has_item(e, done, bytes / VECTOR_BYTES),
                                   plus(e, first, (int64_t)done * VECTOR_BYTES), NULL, ELEM_U32, zeros, VECTOR_WORDS});
}

/* Adds a word's copies to `sum`. Each lane starts at another of them, and so in other banks. */
static Reg add_copies(Emitter *e, const char *load, Reg address, int copies, Reg sum)
{
    int vector = least(copies, VECTOR_WORDS);
    for (int i = 0; i < copies / vector; i++) {
        Reg turned = times(e, modulo(e, plus(e, e->threads.lane, i), copies / vector), 4 * (int64_t)vector);
        Reg words[VECTOR_WORDS];
        load_vector(e, (Transfer){load, NULL, add(e, address, turned), NULL, ELEM_U32, words, vector});
        for (int j = 0; j < vector; j++)
            sum = add(e, sum, words[j]);
    }
    return sum;
}

/* Sums the copies and the blocks' spaces, and gives the address of the sums. */
static Reg merge(Emitter *e, const Op *op, int copies)
{
    const Layout *layout = operand(op, 0)->type.layout;
    bool across = collects_across_blocks(op);
    int words = collection_offset(op, op->results.count) / copies / 4;
    Reg sums = plus(e, space_address(e, op), collection_bytes(op) - 4 * (int64_t)words);
    for (int done = 0; done < words; done += team_threads(e)) {
        LLVMBasicBlockRef after = begin_if(e, has_item(e, done, words));
        Reg word = plus(e, e->threads.thread, done);
        Reg own = add(e, space_address(e, op), times(e, word, 4 * (int64_t)copies));
        Reg sum = across ? int32(e, 0) : add_copies(e, "ld.shared", own, copies, int32(e, 0));
        for (int block = 0; across && block < layout_size(layout, LEVEL_BLOCK); block++)
            sum = add_copies(e, "ld.shared::cluster", peer_address(e, own, int32(e, block)), copies, sum);
        store_vector(e, (Transfer){"st.shared", NULL, add(e, sums, times(e, word, 4)), NULL, ELEM_U32, &sum, 1});
        end_if(e, after);
    }
    meet(e, across);
    return sums;
}

static void read_results(Emitter *e, const Op *op, Collection c)
{
    meet(e, collects_across_blocks(op));
    Reg space = c.merges ? merge(e, op, c.copies) : space_address(e, op);
    FOR_EACH (each, &op->results) {
        Type type = (*each)->type;
        Shape lines = type.shape;
        lines.dim[c.axis] = c.pitch;
        SharedTile from = {{TYPE_SHARED, type.elem, lines, .shared = {.inner = c.axis}},
                           plus(e, space, collection_offset(op, (*each)->index))};
        read_shared(e, from, type, define_regs(e, *each), (Window){0});
    }
}

/* Whether this thread brings its register at `position` in a tile: padding and copies stay away. Blocks that hold the
 * same elements each bring them to their own space. */
static Reg brings(Emitter *e, Type tile, Coordinates thread, Position position)
{
    Level sharing = layout_distinct(tile.layout, LEVEL_BLOCK) > 1 ? LEVEL_BLOCK : LEVEL_WARP;
    return both(e, is_owner(e, tile.layout, sharing), is_not_padding(e, tile, thread, position));
}

/* ptxas makes one instruction of adding 1, which counts the lanes that name the same word together. */
static void count_keys(Emitter *e, const Value *keys, Reg space, Collection c)
{
    Type type = keys->type;
    Coordinates thread = thread_coordinates(e, type, LEVEL_LANE, LEVEL_BLOCK);
    Reg own = add(e, space, times(e, modulo(e, e->threads.lane, c.copies), 4));
    for (int reg = 0; reg < register_count(type); reg++) {
        Position position = layout_position(type.layout, reg);
        Reg bin = call_overloaded(e, "llvm.umin", REGS(reg_of(e, keys, reg), int32(e, c.length)));
        if (c.lines > 1)
            bin = add(e, bin, times(e, line_number(e, type, c.axis, thread, position), c.pitch));
        ptx_do(e, brings(e, type, thread, position), "red.relaxed.cta.shared.add.u32 [$0], 1;",
               REGS(add(e, own, times(e, bin, 4 * (int64_t)c.copies))));
    }
}

void lower_histogram(Emitter *e, const Op *op)
{
    clear(e, space_address(e, op), collection_offset(op, 1));
    role_barrier(e);
    count_keys(e, operand(op, 0), space_address(e, op), collection_of(op));
    read_results(e, op, collection_of(op));
}

void lower_count(Emitter *e, const Op *op)
{
    SharedTile bins = shared_tile(e, operand(op, 0));
    Collection c = {.lines = 1, .length = bins.type.shape.dim[0] - 1, .copies = bins.type.shape.dim[1]};
    count_keys(e, operand(op, 1), bins.address, c);
}

/* A thread's registers in one line, and a bit for each that is marked. Left as predicates, of which a thread has seven,
 * ptxas would pack those itself in twice the instructions. */
typedef struct Share {
    Reg line, count;
    VEC(int) regs;
    Regs marks;
} Share;

static Share find_share(Emitter *e, const Op *op, int axis, Position first)
{
    Type type = operand(op, 0)->type;
    Coordinates thread = thread_coordinates(e, type, LEVEL_LANE, LEVEL_BLOCK);
    Share share = {line_number(e, type, axis, thread, first), .count = int32(e, 0)};
    for (int reg = 0; reg < register_count(type); reg++) {
        Position position = layout_position(type.layout, reg);
        first.at[axis] = position.at[axis];
        if (!position_equal(position, first))
            continue;
        Reg marked = both(e, reg_of(e, operand(op, 0), reg), brings(e, type, thread, position));
        int bit = share.regs.count % WORD_BITS;
        if (bit == 0)
            PUSH(e->arena, &share.marks, int32(e, 0));
        PUSH(e->arena, &share.regs, reg);
        emit_ptx(e, (Ptx){arena_format(e->arena, "or.b32 $0, $0, 0x%x;", 1U << bit), marked,
                          &share.marks.items[share.marks.count - 1], 1, .pure = true});
    }
    FOR_EACH (word, &share.marks)
        share.count = add(e, share.count, call_overloaded(e, "llvm.ctpop", word, 1));
    return share;
}

/* Takes a run of slots for the share, and gives the first. */
static Reg reserve(Emitter *e, const Op *op, const Share *share)
{
    Reg counter =
        add(e, plus(e, space_address(e, op), collection_offset(op, op->results.count)), times(e, share->line, 4));
    if (!collects_across_blocks(op))
        return ptx_get(e, e->i32, "atom.relaxed.cta.shared.add.u32 $0, [$1], $2;", REGS(counter, share->count));
    return ptx_get(e, e->i32, "atom.relaxed.cluster.shared::cluster.add.u32 $0, [$1], $2;",
                   REGS(peer_address(e, counter, int32(e, 0)), share->count));
}

static void store_share(Emitter *e, const Op *op, Collection c, const Share *share)
{
    LLVMBasicBlockRef if_none = begin_if(e, compare(e, LLVMIntNE, share->count, int32(e, 0)));
    Reg slot = reserve(e, op, share);
    LLVMBasicBlockRef if_full = begin_if(e, below(e, add(e, slot, share->count), c.length + 1));
    Reg offset = times(e, add(e, slot, times(e, share->line, c.pitch)), 4); /* in bytes, of a tile of words */
    for (int i = 0; i < share->regs.count; i++) {
        Reg bit = bits_and(e, share->marks.items[i / WORD_BITS], INT64_C(1) << i % WORD_BITS);
        Reg marked = compare(e, LLVMIntNE, bit, int32(e, 0));
        FOR_EACH (each, &op->results) {
            Elem elem = (*each)->type.elem;
            Reg element = reg_of(e, operand(op, 1 + (*each)->index), share->regs.items[i]);
            Reg address = plus(e, add(e, space_address(e, op), times(e, offset, elem_bytes(elem) / 4)),
                               collection_offset(op, (*each)->index));
            store_vector(e, (Transfer){"st.shared", marked, address, NULL, elem, &element, 1});
        }
        emit_ptx(e, (Ptx){"add.u32 $0, $0, 4;", marked, &offset, 1, .pure = true});
    }
    end_if(e, if_full);
    end_if(e, if_none);
}

/* One atomic for each thread and line, and not for each element. */
void lower_compact(Emitter *e, const Op *op)
{
    Collection c = collection_of(op);
    Type type = operand(op, 0)->type;
    clear(e, space_address(e, op), collection_offset(op, op->results.count) + round_up(4 * c.lines, VECTOR_BYTES));
    meet(e, collects_across_blocks(op));
    for (int reg = 0; reg < register_count(type); reg++) {
        Position position = layout_position(type.layout, reg);
        if (position.at[c.axis] == 0) {
            Share share = find_share(e, op, c.axis, position);
            store_share(e, op, c, &share);
        }
    }
    read_results(e, op, c);
}
