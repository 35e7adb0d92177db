#include "backend-ptx/memory/staged_run.h"

#include "backend-ptx/emit/vectors.h"

void bound_run(Emitter *e, Run *run, Reg base, Reg low, Reg high, Reg thread, Reg shared)
{
    run->offset = times(e, thread, VECTOR_BYTES);
    run->global = add(e, bits_and(e, base, -VECTOR_BYTES), resize(e, run->offset, e->i64));
    run->shared = add(e, shared, run->offset);
    run->skew = bits_and(e, resize(e, base, e->i32), VECTOR_BYTES - 1);
    Reg first = add(e, run->skew, low);
    Reg end = add(e, run->skew, high);
    run->vectors_low = bits_and(e, plus(e, first, VECTOR_BYTES - 1), -VECTOR_BYTES);
    run->vectors_high = call_overloaded(e, "llvm.smax", REGS(bits_and(e, end, -VECTOR_BYTES), run->vectors_low));
    run->has_ends =
        compare(e, LLVMIntNE, bits_and(e, LLVMBuildOr(e->builder, first, end, ""), VECTOR_BYTES - 1), int32(e, 0));
    run->starts_first = LLVMIsNull(low);

    Reg at_head = below(e, thread, WARP_LANES / 2);
    Reg element = add(e, pick(e, at_head, first, run->vectors_high),
                      times(e, pick(e, at_head, thread, plus(e, thread, -WARP_LANES / 2)), elem_bytes(run->elem)));
    Reg head_end = call_overloaded(e, "llvm.smin", REGS(run->vectors_low, end));
    run->end_guard = compare(e, LLVMIntSLT, element, pick(e, at_head, head_end, end));
    run->end = sub(e, element, run->offset);
}

Reg is_whole(Emitter *e, const Run *run, int step)
{
    Reg fixed = int32(e, (int64_t)step * run->step_bytes);
    Reg has_begun =
        step && run->starts_first ? NULL : compare(e, LLVMIntSLE, sub(e, run->vectors_low, run->offset), fixed);
    return both(e, has_begun, compare(e, LLVMIntSLT, fixed, sub(e, run->vectors_high, run->offset)));
}

Reg at_step(Emitter *e, const Run *run, Reg address, int step)
{
    return plus(e, address, (int64_t)step * run->step_bytes);
}

void read_words(Emitter *e, Reg guard, Reg address, Reg *words)
{
    for (int i = 0; i < VECTOR_WORDS; i++)
        words[i] = LLVMGetUndef(e->i32);
    load_vector(e, (Transfer){"ld.shared", guard, address, NULL, ELEM_I32, words, VECTOR_WORDS});
}

void copy_vectors(Emitter *e, const Run *run)
{
    for (int step = 0; step < run->steps; step++)
        ptx_do(e, is_whole(e, run, step), "cp.async.cg.shared.global [$0], [$1], 16;",
               REGS(at_step(e, run, run->shared, step), at_step(e, run, run->global, step)));
}

void await_vectors(Emitter *e)
{
    ptx_do(e, NULL, "cp.async.wait_all;", NULL, 0);
}

Reg load_end(Emitter *e, const Run *run)
{
    Reg end = elem_constant(e, run->elem, 0);
    load_vector(e, (Transfer){"ld.global", run->end_guard, add(e, run->global, resize(e, run->end, e->i64)), NULL,
                              run->elem, &end, 1});
    return end;
}

void write_end(Emitter *e, const Run *run, Reg end)
{
    store_vector(e, (Transfer){"st.shared", run->end_guard, add(e, run->shared, run->end), NULL, run->elem, &end, 1});
}

void store_ends(Emitter *e, const Run *run, Reg source)
{
    Reg end = elem_constant(e, run->elem, 0);
    load_vector(e, (Transfer){"ld.shared", run->end_guard, add(e, source, run->end), NULL, run->elem, &end, 1});
    store_vector(e, (Transfer){"st.global", run->end_guard, add(e, run->global, resize(e, run->end, e->i64)), NULL,
                               run->elem, &end, 1});
}
