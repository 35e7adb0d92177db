/* Copies from global to shared memory that threads make themselves, and prefetches to L2. */
#include "backend-ptx/arithmetic/arithmetic.h"
#include "backend-ptx/memory/access_runs.h"
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/sync/barriers.h"

enum {
    ROLLED_COPY_BATCH = 16, /* loads in flight in each thread */
    PREFETCH_BYTES = 64,    /* that L2 fetches at once */
};

/* cp.async takes as many bytes as are in range, and fills the rest of its vector with zeros. */
static void copy_vector(Emitter *e, const Walk *walk, Position position, Reg guard, Reg to)
{
    const Contiguity *contiguity = &walk->contiguity;
    int bytes = contiguity->vector * elem_bytes(walk->type.elem);
    Location location = locate_element(e, &walk->locator, position);
    Reg taken = int32(e, bytes);
    if (!contiguity->whole) {
        Reg left = plus(e, walk->locator.high[contiguity->source_axis], -position.at[contiguity->axis]);
        taken = times(e, clamp(e, left, 0, contiguity->vector), elem_bytes(walk->type.elem));
    }
    const char *text = arena_format(e->arena, "cp.async.%s.shared.global [$0], [$1], %d, $2;",
                                    bytes == VECTOR_BYTES ? "cg" : "ca", bytes);
    ptx_do(e, guard, text, REGS(to, location.address, pick(e, location.guard, taken, int32(e, 0))));
}

static void copy_asynchronously(Emitter *e, const Op *op)
{
    SharedTile to = shared_tile(e, access_of(op).value);
    Walk walk;
    start_walk(e, &walk, op, (Type){.elem = to.type.elem, .shape = to.type.shape, .layout = copy_layout(e->arena, op)});
    walk.contiguity.axis = to.type.shared.inner;
    walk.contiguity.vector = (int)attr_int(op, ATTR_VECTOR, 1);
    walk.contiguity.whole |= walk.contiguity.vector == 1;
    Coordinates thread = thread_coordinates(e, walk.type, LEVEL_LANE, LEVEL_WARP);
    Reg copies = both(e, is_owner(e, walk.type.layout, LEVEL_WARP), scalar_of(e, walk.access.mask));
    for (int reg = 0, run[VECTOR_BYTES]; reg < register_count(walk.type); reg++) {
        if (!find_run(&walk, reg, walk.contiguity.vector, run))
            continue;
        Position position = layout_position(walk.type.layout, reg);
        Reg guard = both(e, copies, is_not_padding(e, walk.type, thread, position));
        locator_step(e, &walk.locator, position);
        copy_vector(e, &walk, position, guard, shared_address(e, to, thread, position));
    }
}

/* The copy that works for any strides and alignment: a rolled loop over single elements. */
static void copy_by_elements(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    SharedTile to = shared_tile(e, access.value);
    int fastest = access_contiguity(e->facts, &access).axis;
    int threads = e->threads.warps * WARP_LANES;
    int total = shape_elements(access.shape);
    int batch = least(ROLLED_COPY_BATCH, divide_up(total, threads));

    Reg counter = variable(e, e->i32);
    variable_set(e, counter, int32(e, 0));
    LLVMBasicBlockRef head = total > batch * threads ? begin_repeat(e) : NULL;
    Reg done = variable_get(e, counter);
    Transfer stores[ROLLED_COPY_BATCH];
    Reg elements[ROLLED_COPY_BATCH];
    for (int i = 0; i < batch; i++) {
        Reg number = add(e, plus(e, done, (int64_t)i * threads), e->threads.thread);
        Reg exists = total % (batch * threads) ? below(e, number, total) : NULL;
        Coordinates at = element_coordinates(e, access.shape, fastest, number);
        Locator locator = locate(e, &access, at, access.shape);
        Location location = locate_element(e, &locator, (Position){{0}});
        location.guard = both(e, location.guard, exists);
        elements[i] = elem_constant(e, to.type.elem, 0);
        load_vector(e, load_transfer(e, op, location, &elements[i], 1));
        stores[i] = (Transfer){"st.shared",  exists, shared_address(e, to, at, (Position){{0}}), NULL, to.type.elem,
                               &elements[i], 1};
    }
    if (batch > 1 && e->coherent_loads) /* ptxas would sink such loads among the stores, and leave few in flight */
        warp_barrier(e);
    for (int i = 0; i < batch; i++) {
        if (attr_has(op, ATTR_TF32))
            elements[i] = round_to_tf32(e, elements[i]);
        store_vector(e, stores[i]);
    }
    if (!head)
        return;
    /* Hidden from LLVM, whose work on induction variables grows with the square of the number of loops. */
    done = ptx_pure(e, e->i32, "add.s32 $0, $1, $2;", REGS(done, int32(e, (int64_t)batch * threads)));
    variable_set(e, counter, done);
    end_repeat(e, head, below(e, done, total));
}

void lower_copy(Emitter *e, const Op *op)
{
    (via_of(op) == VIA_THREADS || attr_has(op, ATTR_TF32) ? copy_by_elements : copy_asynchronously)(e, op);
}

void lower_prefetch(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    int axis = access_contiguity(e->facts, &access).axis;
    int run = power_of_two_in(access.shape.dim[axis], PREFETCH_BYTES / elem_bytes(access.source->type.elem));
    const Layout *layout = blocked_layout(e->arena, (Blocked){access.shape, team_of(op), axis, .vector = run});
    Locator locator = locate_tile(e, &access, layout);
    for (int reg = 0; reg < layout_size(layout, LEVEL_REGISTER); reg++) {
        Position position = layout_position(layout, reg);
        if (position.at[axis] % run)
            continue;
        Location location = locate_element(e, &locator, position);
        ptx_do(e, both(e, location.guard, scalar_of(e, access.mask)), "prefetch.global.L2 [$0];",
               REGS(location.address));
    }
}
