/* Wide accesses to a row of narrow elements that may start at any address, as the rows of an odd pitch do.
 *
 * Each warp has one run of the row, and passes it through its own staging space, where it lies at the same distance
 * from a 16-byte boundary as in global memory. All but its two ends can then move as aligned vectors. The ends, of
 * under 16 bytes each, take one lane an element, so nothing outside the range is touched. */
#include "backend-ptx/address.h"
#include "backend-ptx/lower.h"

#include "ir/shared.h"
#include "ir/transfer.h"

/* Offsets are in bytes from the boundary, unless they count elements. */
typedef struct Run {
    Elem elem;
    int registers;
    Reg global, shared; /* the boundary */
    Reg low, high;      /* the elements in range */
    Reg vectors_low, vectors_high;
    Reg own;                   /* this lane's first element */
    Reg end_offset, end_guard; /* this lane's element of the two ends */
} Run;

static Reg smaller(Emitter *e, Reg a, Reg b)
{
    return call_overloaded(e, "llvm.smin", REGS(a, b));
}

static Reg larger(Emitter *e, Reg a, Reg b)
{
    return call_overloaded(e, "llvm.smax", REGS(a, b));
}

static Reg global_at(Emitter *e, const Run *run, Reg offset)
{
    return add(e, run->global, resize(e, offset, e->i64));
}

static Run find_run(Emitter *e, const Op *op, Type type)
{
    Access access = access_of(op);
    int axis = access_contiguity(e->facts, &access).source_axis;
    int bytes = elem_bytes(type.elem);
    int length = register_count(type) * WARP_LANES;
    Locator locator = locate(e, &access, thread_coordinates(e, type, LEVEL_WARP, LEVEL_BLOCK),
                             layout_shape(type.layout, type.shape.rank));

    Run run = {type.elem, register_count(type), bits_and(e, locator.base, -VECTOR_BYTES),
               .shared =
                   add(e, space_address(e, op), times(e, e->threads.warp, op_space(op).bytes / e->threads.warps))};
    run.low = locator.low[axis] ? clamp(e, locator.low[axis], 0, length) : int32(e, 0);
    run.high = locator.high[axis] ? clamp(e, locator.high[axis], 0, length) : int32(e, length);
    run.high = pick(e, both(e, locator.guard, scalar_of(e, access.mask)), run.high, int32(e, 0));

    Reg skew = bits_and(e, resize(e, locator.base, e->i32), VECTOR_BYTES - 1);
    Reg first = add(e, skew, times(e, run.low, bytes));
    Reg end = add(e, skew, times(e, run.high, bytes));
    run.vectors_low = bits_and(e, plus(e, first, VECTOR_BYTES - 1), -VECTOR_BYTES);
    run.vectors_high = larger(e, bits_and(e, end, -VECTOR_BYTES), run.vectors_low);
    run.own = add(e, skew, times(e, e->threads.lane, bytes));

    Reg at_head = below(e, e->threads.lane, WARP_LANES / 2);
    run.end_offset =
        add(e, pick(e, at_head, first, run.vectors_high), times(e, modulo(e, e->threads.lane, WARP_LANES / 2), bytes));
    run.end_guard = compare(e, LLVMIntSLT, run.end_offset, pick(e, at_head, smaller(e, run.vectors_low, end), end));
    return run;
}

/* Whether `offset + fixed` lies in low..high. */
static Reg lies_in(Emitter *e, Reg offset, int fixed, Reg low, Reg high)
{
    Reg reached = LLVMIsNull(low) ? NULL : below(e, sub(e, low, offset), fixed + 1);
    return both(e, reached, compare(e, LLVMIntSLT, int32(e, fixed), sub(e, high, offset)));
}

static Reg own_address(Emitter *e, const Run *run, int reg)
{
    return plus(e, add(e, run->shared, run->own), (int64_t)reg * WARP_LANES * elem_bytes(run->elem));
}

/* Moves one of this lane's vectors, or its element of the ends, between the two memories. */
static void move(Emitter *e, Transfer from, const char *instruction, Reg to)
{
    Reg elements[VECTOR_BYTES / 4];
    for (int i = 0; i < from.count; i++)
        elements[i] = LLVMGetUndef(elem_type(e, from.elem));
    from.elements = elements;
    load_vector(e, from);
    store_vector(e, (Transfer){instruction, from.guard, to, NULL, from.elem, elements, from.count});
}

static void move_run(Emitter *e, const Run *run, bool loads)
{
    Reg offset = times(e, e->threads.lane, VECTOR_BYTES);
    for (int fixed = 0; fixed < run->registers * WARP_LANES * elem_bytes(run->elem);
         fixed += WARP_LANES * VECTOR_BYTES) {
        Reg guard = lies_in(e, offset, fixed, run->vectors_low, run->vectors_high);
        Reg shared = plus(e, add(e, run->shared, offset), fixed);
        Reg global = plus(e, global_at(e, run, offset), fixed);
        if (loads)
            ptx_do(e, guard, "cp.async.cg.shared.global [$0], [$1], 16;", REGS(shared, global));
        else
            move(e, (Transfer){"ld.shared", guard, shared, NULL, ELEM_I32, NULL, VECTOR_BYTES / 4}, "st.global",
                 global);
    }
    Reg shared = add(e, run->shared, run->end_offset);
    Reg global = global_at(e, run, run->end_offset);
    move(e,
         (Transfer){loads ? "ld.global" : "ld.shared", run->end_guard, loads ? global : shared, NULL, run->elem, NULL,
                    1},
         loads ? "st.shared" : "st.global", loads ? shared : global);
}

void lower_staged_load(Emitter *e, const Op *op)
{
    Run run = find_run(e, op, result(op, 0)->type);
    move_run(e, &run, true);
    ptx_do(e, NULL, "cp.async.wait_all;", NULL, 0);
    warp_barrier(e);
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < run.registers; reg++) {
        regs[reg] = reg_of(e, access_of(op).value, reg);
        Reg guard = lies_in(e, e->threads.lane, reg * WARP_LANES, run.low, run.high);
        load_vector(e, (Transfer){"ld.shared", guard, own_address(e, &run, reg), NULL, run.elem, &regs[reg], 1});
    }
}

void lower_staged_store(Emitter *e, const Op *op)
{
    const Value *stored = access_of(op).value;
    Run run = find_run(e, op, stored->type);
    for (int reg = 0; reg < run.registers; reg++)
        store_vector(
            e, (Transfer){"st.shared", NULL, own_address(e, &run, reg), NULL, run.elem, &regs_of(e, stored)[reg], 1});
    warp_barrier(e);
    move_run(e, &run, false);
}
