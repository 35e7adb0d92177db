/* Wide accesses to a long row of narrow elements that may start at any address, as the rows of an odd pitch do.
 *
 * Each warp has one run of it, and passes that through its own staging space. Whichever side writes there moves
 * aligned vectors, and the other side reads two for each of its own and shifts them together. */
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/memory/staged_run.h"
#include "backend-ptx/sync/barriers.h"

#include "ir/target/shared_geometry.h"

static Run locate_run(Emitter *e, const Op *op, Type type)
{
    Access access = access_of(op);
    int axis = access_contiguity(e->facts, &access).source_axis;
    int bytes = elem_bytes(type.elem);
    int length = register_count(type) * WARP_LANES;
    Locator locator = locate(e, &access, thread_coordinates(e, type, LEVEL_WARP, LEVEL_BLOCK),
                             layout_shape(type.layout, type.shape.rank));
    Reg low = locator.low[axis] ? clamp(e, locator.low[axis], 0, length) : int32(e, 0);
    Reg high = locator.high[axis] ? clamp(e, locator.high[axis], 0, length) : int32(e, length);
    locator.low[axis] = locator.high[axis] = NULL;
    Reg in_other_axes = locate_element(e, &locator, (Position){{0}}).guard;
    high = pick(e, both(e, in_other_axes, scalar_of(e, access.mask)), high, int32(e, 0));

    Run run = {type.elem, length * bytes / STEP_BYTES, STEP_BYTES, .is_cut = below(e, sub(e, high, low), length)};
    bound_run(e, &run, locator.base, times(e, low, bytes), times(e, high, bytes), e->threads.lane,
              add(e, space_address(e, op), times(e, e->threads.warp, op_space(op).bytes / e->threads.warps)));
    return run;
}

/* A shift is the same all through a warp, so a branch for each number of whole words spares a choice for each word. */
typedef struct Cases {
    Reg words;
    LLVMBasicBlockRef rest, after;
    int current;
} Cases;

static bool next_case(Emitter *e, Cases *cases, Reg shift)
{
    if (!cases->after) {
        *cases = (Cases){over(e, shift, 4), .after = new_block(e), .current = -1};
    } else {
        LLVMBuildBr(e->builder, cases->after);
        enter_block(e, cases->rest);
    }
    if (++cases->current == VECTOR_WORDS) {
        end_if(e, cases->after);
        return false;
    }
    cases->rest = begin_if(e, cases->current < VECTOR_WORDS - 1 ? equals(e, cases->words, cases->current) : NULL);
    return true;
}

/* The 16 bytes that lie `shift` bytes past the aligned `address`; `shift` has so many whole words. */
static void read_shifted(Emitter *e, Reg guard, Reg address, Reg shift, int whole_words, Reg *vector)
{
    Reg words[2 * VECTOR_WORDS];
    read_words(e, guard, address, words);
    read_words(e, whole_words ? guard : both(e, guard, compare(e, LLVMIntNE, shift, int32(e, 0))),
               plus(e, address, VECTOR_BYTES), words + VECTOR_WORDS);
    for (int i = 0; i < VECTOR_WORDS; i++)
        vector[i] = ptx_pure(e, e->i32, "shf.r.wrap.b32 $0, $1, $2, $3;",
                             REGS(words[whole_words + i], words[whole_words + i + 1], times(e, shift, 8)));
}

static void pad_step(Emitter *e, const Run *run, int step, Reg pad)
{
    Reg pads[VECTOR_BYTES];
    int count = VECTOR_BYTES / elem_bytes(run->elem);
    for (int i = 0; i < count; i++)
        pads[i] = pad;
    Reg guard =
        step < run->steps ? LLVMBuildNot(e->builder, is_whole(e, run, step), "") : equals(e, e->threads.lane, 0);
    store_vector(e, (Transfer){"st.shared", guard, at_step(e, run, run->shared, step), NULL, run->elem, pads, count});
}

/* Fills what the vectors will not. In a run that is all in range, that is only the first and the one past the last. */
static void write_pads(Emitter *e, const Run *run, Reg pad)
{
    pad_step(e, run, 0, pad);
    pad_step(e, run, run->steps, pad);
    LLVMBasicBlockRef after = begin_if(e, run->is_cut);
    for (int step = 1; step < run->steps; step++)
        pad_step(e, run, step, pad);
    end_if(e, after);
}

void lower_long_row_load(Emitter *e, const Op *op)
{
    Run run = locate_run(e, op, result(op, 0)->type);
    copy_vectors(e, &run);
    Reg end = load_end(e, &run);
    write_pads(e, &run, scalar_of(e, access_of(op).value));
    warp_barrier(e);
    write_end(e, &run, end);
    await_vectors(e);
    warp_barrier(e);

    int count = run.steps * VECTOR_WORDS;
    Reg *words = new_regs(e, count);
    for (int i = 0; i < count; i++)
        words[i] = variable(e, e->i32);
    for (Cases cases = {0}; next_case(e, &cases, run.skew);) {
        for (int step = 0; step < run.steps; step++) {
            Reg vector[VECTOR_WORDS];
            read_shifted(e, NULL, at_step(e, &run, run.shared, step), run.skew, cases.current, vector);
            for (int i = 0; i < VECTOR_WORDS; i++)
                variable_set(e, words[step * VECTOR_WORDS + i], vector[i]);
        }
    }
    Reg *regs = define_regs(e, result(op, 0));
    int per_word = 4 / elem_bytes(run.elem);
    for (int i = 0; i < count; i++, regs += per_word)
        unpack(e, run.elem, variable_get(e, words[i]), regs, per_word);
}

void lower_long_row_store(Emitter *e, const Op *op)
{
    const Value *stored = access_of(op).value;
    Run run = locate_run(e, op, stored->type);
    int count = VECTOR_BYTES / elem_bytes(run.elem);
    Reg *regs = regs_of(e, stored);
    for (int step = 0; step < run.steps; step++, regs += count)
        store_vector(e, (Transfer){"st.shared", NULL, at_step(e, &run, run.shared, step), NULL, run.elem, regs, count});
    warp_barrier(e);

    Reg source = sub(e, run.shared, run.skew);
    Reg shift = bits_and(e, LLVMBuildNeg(e->builder, run.skew, ""), VECTOR_BYTES - 1);
    for (Cases cases = {0}; next_case(e, &cases, shift);) {
        for (int step = 0; step < run.steps; step++) {
            Reg whole = is_whole(e, &run, step);
            Reg vector[VECTOR_WORDS];
            read_shifted(e, step ? NULL : whole, at_step(e, &run, bits_and(e, source, -VECTOR_BYTES), step), shift,
                         cases.current, vector);
            store_vector(e, (Transfer){"st.global", whole, at_step(e, &run, run.global, step), NULL, ELEM_I32, vector,
                                       VECTOR_WORDS});
        }
    }
    store_ends(e, &run, source);
}
