/* Wide loads of a box that starts between two of its tensor's aligned vectors, as `x[i + 1 +: 1024]` does.
 *
 * The skew is the same in every row, so a thread loads the two aligned vectors around each of its own, and shifts them
 * together; L1 serves what its neighbour loads too. The tensor's edges lie between aligned vectors, so each of those is
 * all in range or all pad. */
#include "backend-ptx/memory/access_runs.h"
#include "backend-ptx/memory/memory_ops.h"

/* Takes the first words to those that lie `skew` bytes on. LLVM folds all this where the skew is known. */
static void shift_words(Emitter *e, Reg *words, Reg skew)
{
    for (int by = VECTOR_WORDS / 2; by > 0; by /= 2) {
        Reg stays = equals(e, bits_and(e, skew, (int64_t)4 * by), 0);
        for (int i = 0; i < VECTOR_WORDS + by; i++)
            words[i] = pick(e, stays, words[i], words[i + by]);
    }
    for (int i = 0; i < VECTOR_WORDS; i++)
        words[i] = call_overloaded(e, "llvm.fshr", REGS(words[i + 1], words[i], times(e, bits_and(e, skew, 3), 8)));
}

/* Where the aligned vectors lie in the tensor: `first` is the position of the one below this thread's first element. */
typedef struct AlignedRow {
    Reg first, extent;
    Reg skew; /* in bytes */
} AlignedRow;

static AlignedRow align_locator(Emitter *e, Walk *walk)
{
    int axis = walk->contiguity.source_axis, vector = walk->contiguity.vector;
    Reg index = scalar_of(e, walk->access.index[axis]);
    Reg skew = times(e, bits_and(e, index, vector - 1), elem_bytes(walk->type.elem));
    walk->locator.base = sub(e, walk->locator.base, skew);
    walk->locator.low[axis] = walk->locator.high[axis] = NULL;

    Reg thread = thread_coordinates(e, walk->type, LEVEL_LANE, LEVEL_BLOCK).at[walk->contiguity.axis];
    return (AlignedRow){add(e, bits_and(e, index, -vector), resize(e, thread, e->i64)),
                        scalar_of(e, tensor_extent(walk->access.source, axis)), resize(e, skew, e->i32)};
}

static void load_words(Emitter *e, const Walk *walk, AlignedRow row, Position position, Reg needed, Reg *words)
{
    Elem elem = walk->type.elem;
    int per_word = 4 / elem_bytes(elem);
    Reg elements[VECTOR_BYTES];
    for (int i = 0; i < walk->contiguity.vector; i++)
        elements[i] = scalar_of(e, walk->access.value);
    Location location = locate_element(e, &walk->locator, position);
    Reg in_range = compare(e, LLVMIntULT, plus(e, row.first, position.at[walk->contiguity.axis]), row.extent);
    location.guard = both(e, both(e, location.guard, needed), in_range);
    load_vector(e, load_transfer(e, walk->op, location, elements, walk->contiguity.vector));
    for (int i = 0; i < VECTOR_WORDS; i++)
        words[i] = pack(e, elem, &elements[(ptrdiff_t)i * per_word], per_word);
}

Reg *load_skewed(Emitter *e, Walk *walk)
{
    const Access *access = &walk->access;
    int vector = walk->contiguity.vector, per_word = vector / VECTOR_WORDS;
    AlignedRow row = align_locator(e, walk);
    if (type_is_scalar(access->mask->type))
        walk->locator.guard = both(e, walk->locator.guard, scalar_of(e, access->mask));
    Reg *regs = new_regs(e, register_count(walk->type));
    for (int reg = 0, run[VECTOR_BYTES]; reg < register_count(walk->type); reg++) {
        if (!find_run(walk, reg, vector, run))
            continue;
        Reg words[2 * VECTOR_WORDS], elements[VECTOR_BYTES];
        Position position = layout_position(walk->type.layout, reg);
        load_words(e, walk, row, position, NULL, words);
        position.at[walk->contiguity.axis] += vector;
        load_words(e, walk, row, position, compare(e, LLVMIntNE, row.skew, int32(e, 0)), words + VECTOR_WORDS);
        shift_words(e, words, row.skew);
        for (int i = 0; i < VECTOR_WORDS; i++)
            unpack(e, walk->type.elem, words[i], &elements[(ptrdiff_t)i * per_word], per_word);
        for (int i = 0; i < vector; i++)
            regs[run[i]] = pick(e, reg_of(e, access->mask, run[i]), elements[i], scalar_of(e, access->value));
    }
    return regs;
}
