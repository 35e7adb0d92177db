/* Wide accesses to short rows that start between vectors.
 *
 * A tile's rows lie in staging space without gaps, and threads pick their elements out of that. Where they have no gaps
 * in global memory either, which is tested as the kernel runs, they are one run for the block. Otherwise a loop moves
 * them piece by piece. */
#include "backend-ptx/memory/access_runs.h"
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/memory/staged_run.h"
#include "backend-ptx/sync/barriers.h"

enum { LOADS_IN_FLIGHT = 21, STORES_IN_FLIGHT = 4 };

typedef struct DenseRows {
    Run run;
    Walk walk;
    Reg corner, pitch; /* in global memory */
    Reg are_dense;     /* there, and all in range */
    Reg rows, width;   /* that are in range */
    Reg first;         /* where the tile's corner lies in shared memory */
    Coordinates thread;
    int inside; /* as a locator's, for the columns */
} DenseRows;

static DenseRows locate_rows(Emitter *e, const Op *op, Type type)
{
    Access access = access_of(op);
    Contiguity contiguity = contiguity_in(access_contiguity(e->facts, &access), type.layout);
    int bytes = elem_bytes(type.elem), step_bytes = e->threads.warps * STEP_BYTES;
    int row_axis = 0, column_axis = contiguity.source_axis;
    while (access.tile_axis[row_axis] != 0)
        row_axis++;
    Locator locator = locate(e, &access, thread_coordinates(e, type, LEVEL_BLOCK, LEVEL_BLOCK), type.shape);
    DenseRows rows = {{type.elem, divide_up(shape_elements(type.shape) * bytes, step_bytes), step_bytes, .skew = NULL},
                      {.type = type, .contiguity = contiguity},
                      .thread = thread_coordinates(e, type, LEVEL_LANE, LEVEL_WARP)};
    rows.width = locator.high[column_axis] ? locator.high[column_axis] : int32(e, type.shape.dim[1]);
    rows.rows = pick(e, both(e, locator.guard, scalar_of(e, access.mask)),
                     locator.high[row_axis] ? locator.high[row_axis] : int32(e, type.shape.dim[0]), int32(e, 0));
    rows.corner = locator.base;
    rows.pitch = locator.stride[row_axis];
    rows.are_dense = both(e, equals(e, rows.rows, type.shape.dim[0]),
                          compare(e, LLVMIntEQ, rows.pitch, resize(e, times(e, rows.width, bytes), e->i64)));
    bound_run(e, &rows.run, locator.base, int32(e, 0), times(e, rows.width, (int64_t)type.shape.dim[0] * bytes),
              e->threads.thread, space_address(e, op));
    rows.inside = positions_inside(e, &access, column_axis) - layout_span(type.layout, 1, LEVEL_LANE);
    rows.first = add(e, space_address(e, op), rows.run.skew);
    return rows;
}

/* Moves this thread's elements to or from shared memory, but for those whose columns are out of range. */
static void move_elements(Emitter *e, const DenseRows *rows, bool stores, Reg *regs)
{
    Type type = rows->walk.type;
    int bytes = elem_bytes(type.elem), count = rows->walk.contiguity.vector;
    for (int reg = 0, run[VECTOR_BYTES]; reg < register_count(type); reg++) {
        if (!find_run(&rows->walk, reg, count, run))
            continue;
        Position at = layout_position(type.layout, reg);
        Reg row = plus(e, rows->thread.at[0], at.at[0]), elements[VECTOR_BYTES];
        Reg address = add(e, rows->first, times(e, add(e, mul(e, row, rows->width), rows->thread.at[1]), bytes));
        Reg guard = at.at[1] < rows->inside
                        ? NULL
                        : compare(e, LLVMIntSGT, sub(e, rows->width, rows->thread.at[1]), int32(e, at.at[1]));
        for (int i = 0; i < count; i++)
            elements[i] = regs[run[i]];
        (stores ? store_vector : load_vector)(e, (Transfer){stores ? "st.shared" : "ld.shared", guard,
                                                            plus(e, address, (int64_t)at.at[1] * bytes), NULL,
                                                            type.elem, elements, count});
        for (int i = 0; i < count; i++)
            regs[run[i]] = elements[i];
    }
}

/* As many elements as can move together. */
typedef struct Piece {
    Reg elements[VECTOR_BYTES];
    Transfer to;
} Piece;

/* A load fills the rows that are out of range with its pad, so that no later read needs a guard for its row. */
static void start_piece(Emitter *e, const DenseRows *rows, Reg row, Reg column, int offset, Reg pad, Piece *piece)
{
    Type type = rows->walk.type;
    int bytes = elem_bytes(type.elem), count = rows->walk.contiguity.vector;
    Reg is_held = both(e, below(e, row, type.shape.dim[0]),
                       compare(e, LLVMIntSGT, sub(e, rows->width, column), int32(e, offset)));
    Reg is_in_range = both(e, is_held, compare(e, LLVMIntSLT, row, rows->rows));
    Reg global = add(e, mul(e, resize(e, row, e->i64), rows->pitch), resize(e, times(e, column, bytes), e->i64));
    Reg shared = times(e, add(e, mul(e, row, rows->width), column), bytes);
    global = plus(e, add(e, rows->corner, global), (int64_t)offset * bytes);
    shared = plus(e, add(e, rows->first, shared), (int64_t)offset * bytes);
    piece->to = (Transfer){pad ? "st.shared" : "st.global",
                           pad ? is_held : is_in_range,
                           pad ? shared : global,
                           NULL,
                           type.elem,
                           piece->elements,
                           count};
    for (int i = 0; i < count; i++)
        piece->elements[i] = pad ? pad : elem_constant(e, type.elem, 0);
    load_vector(e, (Transfer){pad ? "ld.global" : "ld.shared", is_in_range, pad ? global : shared, NULL, type.elem,
                              piece->elements, count});
}

/* Neighbouring threads take neighbouring pieces of a row. `pad` is null for a store. */
static void move_pieces(Emitter *e, const DenseRows *rows, Reg pad)
{
    Shape shape = rows->walk.type.shape;
    int threads = e->threads.warps * WARP_LANES, count = rows->walk.contiguity.vector, in_row = shape.dim[1] / count;
    int across = shape.dim[0] < e->threads.warps ? threads : least(WARP_LANES, power_of_two_above(in_row));
    int down = threads / across, columns = divide_up(in_row, across);
    int rows_at_once =
        least(divide_up(pad ? LOADS_IN_FLIGHT : STORES_IN_FLIGHT, columns), divide_up(shape.dim[0], down));
    Reg column = times(e, modulo(e, e->threads.thread, across), count), done = variable(e, e->i32);
    variable_set(e, done, int32(e, 0));
    LLVMBasicBlockRef head = begin_repeat(e);
    ptx_do(e, NULL, ".pragma \"nounroll\";", NULL, 0);
    Reg row = add(e, variable_get(e, done), over(e, e->threads.thread, across));
    Piece *pieces = NEW_ARRAY(e->arena, Piece, rows_at_once * columns);
    for (int i = 0; i < rows_at_once * columns; i++)
        start_piece(e, rows, plus(e, row, (int64_t)(i / columns) * down), column, i % columns * across * count, pad,
                    &pieces[i]);
    for (int i = 0; i < rows_at_once * columns; i++)
        store_vector(e, pieces[i].to);
    variable_set(e, done, plus(e, variable_get(e, done), (int64_t)rows_at_once * down));
    end_repeat(e, head, below(e, variable_get(e, done), shape.dim[0]));
}

static void load_run(Emitter *e, const Run *run)
{
    copy_vectors(e, run);
    LLVMBasicBlockRef after = begin_if(e, run->has_ends);
    write_end(e, run, load_end(e, run));
    end_if(e, after);
    await_vectors(e);
}

static void store_run(Emitter *e, const Run *run)
{
    for (int step = 0; step < run->steps; step++) {
        Reg whole = is_whole(e, run, step), vector[VECTOR_WORDS];
        read_words(e, whole, at_step(e, run, run->shared, step), vector);
        store_vector(e, (Transfer){"st.global", whole, at_step(e, run, run->global, step), NULL, ELEM_I32, vector,
                                   VECTOR_WORDS});
    }
    LLVMBasicBlockRef after = begin_if(e, run->has_ends);
    store_ends(e, run, run->shared);
    end_if(e, after);
}

void lower_dense_rows_load(Emitter *e, const Op *op)
{
    Type type = result(op, 0)->type;
    DenseRows rows = locate_rows(e, op, type);
    Reg pad = scalar_of(e, access_of(op).value);
    LLVMBasicBlockRef after = begin_if(e, rows.are_dense);
    load_run(e, &rows.run);
    after = begin_else(e, after);
    move_pieces(e, &rows, pad);
    end_if(e, after);
    role_barrier(e);
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(type); reg++)
        regs[reg] = pad;
    move_elements(e, &rows, false, regs);
}

void lower_dense_rows_store(Emitter *e, const Op *op)
{
    const Value *stored = access_of(op).value;
    DenseRows rows = locate_rows(e, op, stored->type);
    move_elements(e, &rows, true, regs_of(e, stored));
    role_barrier(e);
    LLVMBasicBlockRef after = begin_if(e, rows.are_dense);
    store_run(e, &rows.run);
    after = begin_else(e, after);
    move_pieces(e, &rows, NULL);
    end_if(e, after);
}
