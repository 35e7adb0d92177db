/* Wide accesses to a tile in an accumulator's layout, where four lanes hold a row's elements in turns of 4 or 8 bytes.
 *
 * As it is, each instruction would touch eight cache lines for a few bytes of each. So neighbouring lanes trade their
 * turns, until each has 16 bytes in a row: the transposition of a small matrix, by one exchange for each bit. */
#include "backend-ptx/memory/access_runs.h"
#include "backend-ptx/memory/memory_ops.h"

/* Transposing twice changes nothing, so this serves both ways. */
static void transpose_among_lanes(Emitter *e, Reg *words, int lanes)
{
    int turn = VECTOR_WORDS / lanes;
    for (int bit = 1; bit < lanes; bit *= 2) {
        Reg is_low = equals(e, bits_and(e, e->threads.lane, bit), 0);
        for (int low = 0; low < VECTOR_WORDS; low++) {
            int high = low + bit * turn;
            if (low / turn & bit)
                continue;
            Reg got = shuffle_word(e, "bfly", pick(e, is_low, words[high], words[low]), int32(e, bit));
            words[low] = pick(e, is_low, words[low], got);
            words[high] = pick(e, is_low, got, words[high]);
        }
    }
}

/* The two layouts number their registers alike, but for the trade within each vector. */
Reg *trade_registers(Emitter *e, const Walk *walk, Reg *regs)
{
    if (walk->held == walk->type.layout)
        return regs;
    Elem elem = walk->type.elem;
    int vector = walk->contiguity.vector, per_word = vector / VECTOR_WORDS;
    Reg *traded = new_regs(e, register_count(walk->type));
    for (int first = 0; first < register_count(walk->type); first += vector) {
        Reg words[VECTOR_WORDS];
        for (int i = 0; i < VECTOR_WORDS; i++)
            words[i] = pack(e, elem, &regs[first + i * per_word], per_word);
        transpose_among_lanes(e, words, vector / walk->held->digit[0].radix);
        for (int i = 0; i < VECTOR_WORDS; i++)
            unpack(e, elem, words[i], &traded[first + i * per_word], per_word);
    }
    return traded;
}
