/* Loads and stores that threads make themselves. */
#include "backend-ptx/memory/access_runs.h"
#include "backend-ptx/memory/memory_ops.h"

#include "ir/target/shared_geometry.h"

static bool has_one_mask(Emitter *e, const Walk *walk, const int *run, int count)
{
    for (int i = 1; i < count && !walk->one_mask; i++) {
        if (reg_of(e, walk->access.mask, run[i]) != reg_of(e, walk->access.mask, run[0]))
            return false;
    }
    return true;
}

/* Whether the tensor's end cuts none of this thread's vectors. Null if that is known in advance. */
static Reg misses_vectors(Emitter *e, const Walk *walk)
{
    const Contiguity *contiguity = &walk->contiguity;
    Reg high = walk->locator.high[contiguity->source_axis];
    Reg misses = NULL;
    for (int reg = 0, last = -1; reg < register_count(walk->type); reg++) {
        int start = layout_position(walk->type.layout, reg).at[contiguity->axis];
        if (start > last && start % contiguity->vector == 0) {
            misses =
                both(e, misses, compare(e, LLVMIntUGE, plus(e, high, -start - 1), int32(e, contiguity->vector - 1)));
            last = start;
        }
    }
    return misses;
}

/* The same of all the warp's vectors. */
static Reg ends_between_vectors(Emitter *e, const Walk *walk)
{
    Reg misses = misses_vectors(e, walk);
    return misses ? ptx_get(e, e->i1, "vote.sync.all.pred $0, $1, -1;", REGS(misses)) : LLVMConstAllOnes(e->i1);
}

/* A vector whose elements have different masks is loaded whole, and the masks select afterwards. */
static Reg *load_runs(Emitter *e, const Walk *walk, int count)
{
    const Access *access = &walk->access;
    Reg *regs = new_regs(e, register_count(walk->type));
    for (int reg = 0, run[VECTOR_BYTES]; reg < register_count(walk->type); reg++) {
        if (!find_run(walk, reg, count, run))
            continue;
        Location location = locate_element(e, &walk->locator, layout_position(walk->type.layout, reg));
        bool one_mask = has_one_mask(e, walk, run, count);
        location.guard = both(e, location.guard, one_mask ? reg_of(e, access->mask, reg) : NULL);
        Reg elements[VECTOR_BYTES];
        for (int i = 0; i < count; i++)
            elements[i] = reg_of(e, access->value, run[i]);
        load_vector(e, load_transfer(e, walk->op, location, elements, count));
        for (int i = 0; i < count; i++)
            regs[run[i]] = pick(e, one_mask ? NULL : reg_of(e, access->mask, run[i]), elements[i],
                                reg_of(e, access->value, run[i]));
    }
    return regs;
}

/* The tile as it would be if each of its vectors were the one that starts at `cut`, which the tensor's end cuts. */
static Reg *load_cut_vectors(Emitter *e, const Walk *walk, Reg cut)
{
    const Contiguity *contiguity = &walk->contiguity;
    Locator locator = walk->locator;
    int axis = contiguity->source_axis;
    locator.base = add(e, locator.base, times(e, resize(e, cut, e->i64), elem_bytes(walk->type.elem)));
    locator.high[axis] = sub(e, locator.high[axis], cut);
    locator.inside[axis] = 0;
    locator.low[axis] = sub(e, locator.low[axis] ? locator.low[axis] : int32(e, 0), cut);

    /* Another thread's vector would go unused, but reading it could race with that thread's store. */
    Reg misses = tensor_changes(walk->op, walk->access.source) ? misses_vectors(e, walk) : NULL;
    if (misses)
        locator.guard = both(e, locator.guard, LLVMBuildNot(e->builder, misses, ""));

    Reg *loaded = new_regs(e, register_count(walk->type));
    Reg *regs = new_regs(e, register_count(walk->type));
    for (int reg = 0; reg < register_count(walk->type); reg++) {
        Position position = layout_position(walk->type.layout, reg);
        position.at[contiguity->axis] %= contiguity->vector;
        Location location = locate_element(e, &locator, position);
        Reg *element = &loaded[layout_register(walk->type.layout, position)];
        if (!*element) {
            *element = elem_constant(e, walk->type.elem, 0);
            load_vector(e, load_transfer(e, walk->op, location, element, 1));
        }
        regs[reg] = pick(e, both(e, location.guard, reg_of(e, walk->access.mask, reg)), *element,
                         reg_of(e, walk->access.value, reg));
    }
    return regs;
}

static int word_elements(const Walk *walk)
{
    return least(walk->contiguity.vector, most(1, 4 / elem_bytes(walk->type.elem)));
}

/* Packs each word into the place of its first register. */
static Reg *pack_words(Emitter *e, const Walk *walk, const Reg *regs)
{
    Reg *words = new_regs(e, register_count(walk->type));
    for (int reg = 0, run[4]; reg < register_count(walk->type); reg++) {
        Reg elements[4];
        if (!find_run(walk, reg, word_elements(walk), run))
            continue;
        for (int i = 0; i < word_elements(walk); i++)
            elements[i] = regs[run[i]];
        words[reg] = pack(e, walk->type.elem, elements, word_elements(walk));
    }
    return words;
}

static Reg *unpack_words(Emitter *e, const Walk *walk, const Reg *words)
{
    Reg *regs = new_regs(e, register_count(walk->type));
    for (int reg = 0, run[4]; reg < register_count(walk->type); reg++) {
        Reg elements[4];
        if (!find_run(walk, reg, word_elements(walk), run))
            continue;
        unpack(e, walk->type.elem, words[reg], elements, word_elements(walk));
        for (int i = 0; i < word_elements(walk); i++)
            regs[run[i]] = elements[i];
    }
    return regs;
}

/* Loads the whole vectors, and then mends the rare one that is cut. Narrow elements stay packed all the while. */
static Reg *load_ragged(Emitter *e, const Walk *walk)
{
    const Contiguity *contiguity = &walk->contiguity;
    int count = register_count(walk->type);
    Walk whole = *walk;
    Reg cut = bits_and(e, walk->locator.high[contiguity->source_axis], -contiguity->vector);
    whole.locator.high[contiguity->source_axis] = cut;
    whole.locator.inside[contiguity->source_axis] -= contiguity->vector - 1;
    Reg *words = pack_words(e, walk, load_runs(e, &whole, contiguity->vector));

    Reg is_cut = LLVMBuildNot(e->builder, ends_between_vectors(e, walk), "");
    LLVMBasicBlockRef from[] = {LLVMGetInsertBlock(e->builder), NULL};
    LLVMBasicBlockRef after = begin_if(e, is_cut);
    Reg *mended = pack_words(e, walk, load_cut_vectors(e, walk, cut));
    for (int reg = 0; reg < count; reg++) {
        int start = layout_position(walk->type.layout, reg).at[contiguity->axis] & -contiguity->vector;
        mended[reg] = words[reg] ? pick(e, equals(e, cut, start), mended[reg], words[reg]) : NULL;
    }
    from[1] = LLVMGetInsertBlock(e->builder);
    end_if(e, after);
    for (int reg = 0; reg < count; reg++) {
        Reg phi = words[reg] ? LLVMBuildPhi(e->builder, LLVMTypeOf(words[reg]), "") : NULL;
        if (phi)
            LLVMAddIncoming(phi, (Reg[]){words[reg], mended[reg]}, from, 2);
        words[reg] = phi;
    }
    return unpack_words(e, walk, words);
}

void lower_load(Emitter *e, const Op *op)
{
    Walk walk;
    start_walk(e, &walk, op, result(op, 0)->type);
    bool shared_out = result_is_shared_out(op);
    if (shared_out)
        walk.locator.guard = both(e, walk.locator.guard, is_owner(e, walk.type.layout, LEVEL_WARP));
    Reg *loaded = walk.contiguity.aligned ? load_skewed(e, &walk)
                  : walk.contiguity.whole ? load_runs(e, &walk, walk.contiguity.vector)
                                          : load_ragged(e, &walk);
    e->values[result(op, 0)->id] = trade_registers(e, &walk, loaded);
    if (shared_out)
        broadcast_from_owners(e, op);
}

static void store_run(Emitter *e, const Walk *walk, const int *run, int count)
{
    if (!has_one_mask(e, walk, run, count)) {
        store_run(e, walk, run, count / 2);
        store_run(e, walk, run + count / 2, count / 2);
        return;
    }
    Location location = locate_element(e, &walk->locator, layout_position(walk->type.layout, run[0]));
    Reg elements[VECTOR_BYTES];
    for (int i = 0; i < count; i++)
        elements[i] = walk->stored[run[i]];
    store_vector(e, (Transfer){"st.global", both(e, location.guard, reg_of(e, walk->access.mask, run[0])),
                               location.address, cache_policy(e, walk->op), walk->type.elem, elements, count});
}

static void store_runs(Emitter *e, const Walk *walk, int count)
{
    for (int reg = 0, run[VECTOR_BYTES]; reg < register_count(walk->type); reg++) {
        if (find_run(walk, reg, count, run))
            store_run(e, walk, run, count);
    }
}

void lower_store(Emitter *e, const Op *op)
{
    Walk walk;
    start_walk(e, &walk, op, access_of(op).value->type);
    walk.stored = trade_registers(e, &walk, regs_of(e, walk.access.value));
    walk.locator.guard = both(e, walk.locator.guard, is_owner(e, walk.type.layout, LEVEL_BLOCK));
    if (walk.contiguity.whole) {
        store_runs(e, &walk, walk.contiguity.vector);
        return;
    }
    LLVMBasicBlockRef after = begin_if(e, ends_between_vectors(e, &walk));
    store_runs(e, &walk, walk.contiguity.vector);
    after = begin_else(e, after);
    store_runs(e, &walk, 1);
    end_if(e, after);
}
