/* Wide accesses to rows of narrow elements that may start at any address, as the rows of an odd pitch do.
 *
 * Of a long row, each warp has one run, and passes it through its own staging space. Whichever side writes there moves
 * aligned vectors, and the other side reads two for each of its own and shifts them together. The run's two ends, of
 * under 16 bytes each, take one lane an element, so nothing outside the range is touched.
 *
 * Short rows would be all ends. But where they follow each other without a gap, which is tested as the kernel runs, all
 * those of a tile are one run for the block, and threads pick their elements out of its copy. */
#include "backend-ptx/memory/address.h"
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/sync/barriers.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

enum { VECTOR_WORDS = VECTOR_BYTES / 4, STEP_BYTES = WARP_LANES * VECTOR_BYTES };

/* Offsets are in bytes from the 16-byte boundary at or below the run's start. */
typedef struct Run {
    Elem elem;
    int steps, step_bytes; /* in which its threads move it, a vector each */
    Reg global, shared;    /* of this lane's first vector */
    Reg offset;            /* likewise */
    Reg skew;              /* where the run starts */
    Reg vectors_low, vectors_high;
    Reg is_cut;         /* by an edge of the tensor or a mask */
    Reg end, end_guard; /* this lane's element of the two ends, from its first vector */
} Run;

/* The run from byte `low` to byte `high` past `base`, which the threads numbered by `thread` move through `shared`. */
static void bound_run(Emitter *e, Run *run, Reg base, Reg low, Reg high, Reg thread, Reg shared)
{
    run->offset = times(e, thread, VECTOR_BYTES);
    run->global = add(e, bits_and(e, base, -VECTOR_BYTES), resize(e, run->offset, e->i64));
    run->shared = add(e, shared, run->offset);
    run->skew = bits_and(e, resize(e, base, e->i32), VECTOR_BYTES - 1);
    Reg first = add(e, run->skew, low);
    Reg end = add(e, run->skew, high);
    run->vectors_low = bits_and(e, plus(e, first, VECTOR_BYTES - 1), -VECTOR_BYTES);
    run->vectors_high = call_overloaded(e, "llvm.smax", REGS(bits_and(e, end, -VECTOR_BYTES), run->vectors_low));

    Reg at_head = below(e, thread, WARP_LANES / 2);
    Reg element = add(e, pick(e, at_head, first, run->vectors_high),
                      times(e, pick(e, at_head, thread, plus(e, thread, -WARP_LANES / 2)), elem_bytes(run->elem)));
    Reg head_end = call_overloaded(e, "llvm.smin", REGS(run->vectors_low, end));
    run->end_guard = compare(e, LLVMIntSLT, element, pick(e, at_head, head_end, end));
    run->end = sub(e, element, run->offset);
}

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

/* Whether all of this lane's vector of a step is in range. */
static Reg is_whole(Emitter *e, const Run *run, int step)
{
    Reg fixed = int32(e, (int64_t)step * run->step_bytes);
    return both(e, compare(e, LLVMIntSLE, sub(e, run->vectors_low, run->offset), fixed),
                compare(e, LLVMIntSLT, fixed, sub(e, run->vectors_high, run->offset)));
}

static Reg at_step(Emitter *e, const Run *run, Reg address, int step)
{
    return plus(e, address, (int64_t)step * run->step_bytes);
}

static void read_words(Emitter *e, Reg guard, Reg address, Reg *words)
{
    for (int i = 0; i < VECTOR_WORDS; i++)
        words[i] = LLVMGetUndef(e->i32);
    load_vector(e, (Transfer){"ld.shared", guard, address, NULL, ELEM_I32, words, VECTOR_WORDS});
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

/* Starts to copy the whole vectors, and gives this thread's element of the ends. */
static Reg start_loading(Emitter *e, const Run *run, Reg end)
{
    for (int step = 0; step < run->steps; step++)
        ptx_do(e, is_whole(e, run, step), "cp.async.cg.shared.global [$0], [$1], 16;",
               REGS(at_step(e, run, run->shared, step), at_step(e, run, run->global, step)));
    load_vector(e, (Transfer){"ld.global", run->end_guard, add(e, run->global, resize(e, run->end, e->i64)), NULL,
                              run->elem, &end, 1});
    return end;
}

static void finish_loading(Emitter *e, const Run *run, Reg end)
{
    store_vector(e, (Transfer){"st.shared", run->end_guard, add(e, run->shared, run->end), NULL, run->elem, &end, 1});
    ptx_do(e, NULL, "cp.async.wait_all;", NULL, 0);
}

/* `source` is where this thread's first vector would be read, were it aligned in shared memory as in global. */
static void store_ends(Emitter *e, const Run *run, Reg source)
{
    Reg end = elem_constant(e, run->elem, 0);
    load_vector(e, (Transfer){"ld.shared", run->end_guard, add(e, source, run->end), NULL, run->elem, &end, 1});
    store_vector(e, (Transfer){"st.global", run->end_guard, add(e, run->global, resize(e, run->end, e->i64)), NULL,
                               run->elem, &end, 1});
}

static void load_long_row(Emitter *e, const Op *op)
{
    Run run = locate_run(e, op, result(op, 0)->type);
    Reg end = start_loading(e, &run, scalar_of(e, access_of(op).value));
    write_pads(e, &run, scalar_of(e, access_of(op).value));
    warp_barrier(e);
    finish_loading(e, &run, end);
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

static void store_long_row(Emitter *e, const Op *op)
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

typedef struct ShortRows {
    Run run;
    Reg are_dense;
    Reg rows, width; /* that are in range */
    Reg first;       /* where the tile's corner lies in shared memory */
    Coordinates thread;
} ShortRows;

static ShortRows locate_short_rows(Emitter *e, const Op *op, Type type)
{
    Access access = access_of(op);
    int bytes = elem_bytes(type.elem), step_bytes = e->threads.warps * STEP_BYTES;
    int row_axis = 0, column_axis = access_contiguity(e->facts, &access).source_axis;
    while (access.tile_axis[row_axis] != 0)
        row_axis++;
    Locator locator = locate(e, &access, thread_coordinates(e, type, LEVEL_BLOCK, LEVEL_BLOCK), type.shape);
    ShortRows rows = {{type.elem, divide_up(shape_elements(type.shape) * bytes, step_bytes), step_bytes, .skew = NULL},
                      .thread = thread_coordinates(e, type, LEVEL_LANE, LEVEL_WARP)};
    rows.width = locator.high[column_axis] ? locator.high[column_axis] : int32(e, type.shape.dim[1]);
    rows.rows = pick(e, both(e, locator.guard, scalar_of(e, access.mask)),
                     locator.high[row_axis] ? locator.high[row_axis] : int32(e, type.shape.dim[0]), int32(e, 0));
    rows.are_dense = compare(e, LLVMIntEQ, locator.stride[row_axis], resize(e, times(e, rows.width, bytes), e->i64));
    bound_run(e, &rows.run, locator.base, int32(e, 0), times(e, mul(e, rows.rows, rows.width), bytes),
              e->threads.thread, space_address(e, op));
    rows.first = add(e, space_address(e, op), rows.run.skew);
    return rows;
}

/* Moves a register's element to or from shared memory, if its column is in range. */
static Transfer element_transfer(Emitter *e, const ShortRows *rows, const char *instruction, Position at, Reg *element)
{
    int bytes = elem_bytes(rows->run.elem);
    Reg row = plus(e, rows->thread.at[0], at.at[0]);
    Reg address = add(e, rows->first, times(e, add(e, mul(e, row, rows->width), rows->thread.at[1]), bytes));
    Reg guard = compare(e, LLVMIntSGT, sub(e, rows->width, rows->thread.at[1]), int32(e, at.at[1]));
    return (Transfer){instruction, guard, plus(e, address, (int64_t)at.at[1] * bytes), NULL, rows->run.elem,
                      element,     1};
}

static void load_short_rows(Emitter *e, const Op *op)
{
    Type type = result(op, 0)->type;
    ShortRows rows = locate_short_rows(e, op, type);
    Reg pad = scalar_of(e, access_of(op).value);
    Reg *loaded = new_regs(e, register_count(type));
    LLVMBasicBlockRef after = begin_if(e, rows.are_dense);
    finish_loading(e, &rows.run, start_loading(e, &rows.run, pad));
    role_barrier(e);
    for (int reg = 0; reg < register_count(type); reg++) {
        Position at = layout_position(type.layout, reg);
        Reg element = pad;
        Transfer read = element_transfer(e, &rows, "ld.shared", at, &element);
        read.guard = both(e, read.guard, compare(e, LLVMIntSLT, plus(e, rows.thread.at[0], at.at[0]), rows.rows));
        load_vector(e, read);
        variable_set(e, loaded[reg] = variable(e, elem_type(e, type.elem)), element);
    }
    after = begin_else(e, after);
    lower_load(e, op);
    for (int reg = 0; reg < register_count(type); reg++)
        variable_set(e, loaded[reg], reg_of(e, result(op, 0), reg));
    end_if(e, after);
    for (int reg = 0; reg < register_count(type); reg++)
        regs_of(e, result(op, 0))[reg] = variable_get(e, loaded[reg]);
}

static void store_short_rows(Emitter *e, const Op *op)
{
    const Value *stored = access_of(op).value;
    ShortRows rows = locate_short_rows(e, op, stored->type);
    const Run *run = &rows.run;
    LLVMBasicBlockRef after = begin_if(e, rows.are_dense);
    for (int reg = 0; reg < register_count(stored->type); reg++)
        store_vector(e, element_transfer(e, &rows, "st.shared", layout_position(stored->type.layout, reg),
                                         &regs_of(e, stored)[reg]));
    role_barrier(e);
    for (int step = 0; step < run->steps; step++) {
        Reg whole = is_whole(e, run, step), vector[VECTOR_WORDS];
        read_words(e, whole, at_step(e, run, run->shared, step), vector);
        store_vector(e, (Transfer){"st.global", whole, at_step(e, run, run->global, step), NULL, ELEM_I32, vector,
                                   VECTOR_WORDS});
    }
    store_ends(e, run, run->shared);
    after = begin_else(e, after);
    lower_store(e, op);
    end_if(e, after);
}

void lower_staged_load(Emitter *e, const Op *op)
{
    (stages_short_rows(op) ? load_short_rows : load_long_row)(e, op);
}

void lower_staged_store(Emitter *e, const Op *op)
{
    (stages_short_rows(op) ? store_short_rows : store_long_row)(e, op);
}
