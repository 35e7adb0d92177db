#include "passes/layout/access_layouts.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/aliasing.h"
#include "passes/estimate/rates.h"

enum { FEWEST_DENSE_BYTES = 2048, MOST_DENSE_BYTES = 16384 };
enum { MOST_COMPARED = 64, TRADED_REGISTERS = 32, MANY_REGISTERS = 128 };

/* Whether it is a plain box, which may go through staging space. */
static bool may_stage(const Op *op, const Access *access, Contiguity contiguity)
{
    return (op->kind == OP_STORE || (op->kind == OP_LOAD && type_is_scalar(access->value->type))) &&
           contiguity.source_axis >= 0 && access->gather_axis < 0 && type_is_scalar(access->mask->type) &&
           !attr_has(op, ATTR_CACHE) && !attr_has(op_enclosing(op, OP_LAUNCH), ATTR_NO_STAGING);
}

/* The layout in which a long row of narrow elements can move in vectors wherever it starts; null for anything else. */
static const Layout *staged_layout(const Choices *choices, const Op *op)
{
    Access access = access_of(op);
    Contiguity contiguity = direct_contiguity(choices->facts, op);
    Team team = team_of(op);
    int elements = shape_elements(access.shape);
    int bytes = elem_bytes(access.source->type.elem);
    if (!may_stage(op, &access, contiguity) || contiguity.vector * bytes > 2 ||
        elements != access.shape.dim[contiguity.axis] ||
        elements * bytes < VECTOR_BYTES * WARP_LANES * team.warps * team.blocks)
        return NULL;
    return warp_runs_layout(choices->cx->kernel->arena, access.shape, team, contiguity.axis, VECTOR_BYTES / bytes);
}

/* Rows that move in words do well enough with gaps, so those must be known to end with a word, within the tile. */
static bool has_unaligned_rows(const Facts *facts, const Access *access, Contiguity contiguity)
{
    int axis = contiguity.source_axis;
    int64_t aligned = attr_int(tensor_root(access->source), ATTR_ALIGNED, elem_bytes(access->source->type.elem));
    return aligned <= 2 || (aligned < VECTOR_BYTES && contiguity.whole &&
                            facts_of(facts, tensor_extent(access->source, axis)).max <= access->box[axis]);
}

/* Whether the tile may be whole rows that start between vectors and follow each other without a gap. */
static bool may_be_dense_rows(const Choices *choices, const Op *op)
{
    Access access = access_of(op);
    Contiguity contiguity = direct_contiguity(choices->facts, op);
    const Op *launch = op_enclosing(op, OP_LAUNCH);
    int bytes = shape_elements(access.shape) * elem_bytes(access.source->type.elem);
    if (!stages_short_rows(op) || !may_stage(op, &access, contiguity) || contiguity.axis != 1 ||
        !has_unaligned_rows(choices->facts, &access, contiguity) || bytes < FEWEST_DENSE_BYTES ||
        bytes > MOST_DENSE_BYTES || attr_has(op, ATTR_STEPS) || !is_constant(access.index[contiguity.source_axis], 0) ||
        tensor_is_list(access.source) || (op->kind == OP_LOAD && source_loop(op)) ||
        attr_int(launch, ATTR_SPECIALIZE, false) || team_of(op).blocks > 1)
        return false;
    for (int axis = 0; axis < access.rank; axis++) {
        if (facts_of(choices->facts, access.index[axis]).min < 0)
            return false;
    }
    return true;
}

static bool suits_dense_rows(const Layout *layout, Shape shape)
{
    return !layout_replicates(layout) && layout_reach(layout, 0) == shape.dim[0];
}

const Layout *coalesced_layout(const Choices *choices, const Op *op, bool converted)
{
    const Layout *staged = staged_layout(choices, op);
    if (staged)
        return staged;
    Access access = access_of(op);
    Contiguity contiguity = direct_contiguity(choices->facts, op);
    Team team = team_of(op);
    int share = power_of_two_above(divide_up(shape_elements(access.shape), team.warps * team.blocks * WARP_LANES));
    int vector = op->kind == OP_ATOMIC ? 1 : least(contiguity.vector, share);

    Arena *arena = choices->cx->kernel->arena;
    int bytes = elem_bytes(access.source->type.elem);
    const Layout *dense =
        may_be_dense_rows(choices, op) ? dense_rows_layout(arena, access.shape, team, vector, bytes) : NULL;
    if (dense && suits_dense_rows(dense, access.shape))
        return dense;

    /* With a cache line to a row, registers top both axes, and a conversion can go in pieces whichever it must cut. */
    int lanes = converted ? least(WARP_LANES, LINE_BYTES / vector / bytes) : 0;
    return blocked_layout(arena, (Blocked){access.shape, team, contiguity.axis, vector, .lanes = lanes});
}

/* Whether another role or block could learn that this access is done. */
static bool is_announced(const Op *access)
{
    const Op *role = op_enclosing(access, OP_ROLE);
    const Op *from = access;
    for (const Op *around = op_parent(access); around != role; around = op_parent(around))
        from = op_is(around, LOOP) && !attr_has(around, ATTR_POINTS) ? around : from;
    for (const Op *op = from; op; op = op_next_nested(op, role->regions[0])) {
        if (op_coordinates(op))
            return true;
    }
    return false;
}

/* A wait for TMA's stores costs little once a whole loop has run since. */
static bool waits_long_after(Aliasing aliasing)
{
    bool has_inner_loop = false;
    if (aliasing.loop) {
        FOR_OPS (op, aliasing.loop->regions[0])
            has_inner_loop |= op_contains(op, LOOP);
    }
    return !aliasing.directly && (!aliasing.loop || has_inner_loop);
}

/* A producer that the compiler made only reads what no store of the point has reached yet. */
static const char *why_order_forbids(const Choices *choices, const Op *store)
{
    const Op *launch = op_enclosing(store, OP_LAUNCH);
    bool authored = attr_has(launch, ATTR_AUTHORED);
    const char *announced = "it may still run when another role or block is told of it; store after the last signal";
    if (authored && attr_has(launch, ATTR_CLUSTER) && is_announced(store))
        return announced;
    int others = 0;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (is_ordered_atomic(op))
            return "an atomic with an order speaks for all the point's stores; put that in a later grid";
        if (!accesses_same_tensor(op, store) || (is_blind_addition(op) && is_blind_addition(store)))
            continue;
        if (++others > MOST_COMPARED)
            return "the point has too many accesses to this tensor to tell them apart; use a loop, or larger tiles";
        if (actor_of(op) != actor_of(store)) {
            if (authored && (is_announced(op) || is_announced(store)))
                return announced;
        } else if (!waits_long_after(may_alias_later(choices->facts, store, op))) {
            return arena_format(choices->cx->kernel->arena,
                                "%s may touch the same elements soon after, and would have to wait for it; keep the "
                                "tile in a variable, and store it once",
                                op == store ? "the next iteration" : span_excerpt(choices->cx->scratch, op->span));
        }
    }
    return NULL;
}

/* TMA pays where warps have better things to do: in a consumer role. */
static bool might_store_by_tma(const Choices *choices, const Op *store)
{
    const Op *launch = op_enclosing(store, OP_LAUNCH);
    if ((store->kind != OP_STORE && !is_blind_addition(store)) || !choices->cx->target->has_tma ||
        !attr_int(launch, ATTR_TMA, true) || !attr_int(launch, ATTR_SPECIALIZE, false) ||
        attr_has(launch, ATTR_NO_STAGING))
        return false;
    Access access = access_of(store);
    return access_suits_tma(choices->facts, &access) && access.source->type.elem != ELEM_BOOL &&
           (store->kind == OP_STORE || !(type_is_scalar(access.value->type) || access_has_own_edges(&access)));
}

static const char *why_not_by_tma(const Choices *choices, const Op *store, const Layout *layout)
{
    Access access = access_of(store);
    Contiguity contiguity = access_contiguity(choices->facts, &access);
    if (attr_has(store, ATTR_STEPS))
        return "it stores only to consecutive positions; give the tensor an axis for the step, and subscript that";
    if (!contiguity.whole)
        return "it clips in whole 16 bytes, and the rows may end within those; make their length a multiple";
    if (!type_is_scalar(access.mask->type))
        return not_a_bound;
    for (int axis = 0; axis < access.rank && store->kind == OP_ATOMIC; axis++) {
        if (facts_of(choices->facts, access.index[axis]).min < 0)
            return "it refuses negative coordinates, and an index may be one; use `maximum(index, 0)` if it never is";
    }
    Type type = type_tile(access.source->type.elem, access.shape);
    type.layout = layout;
    if (!store_staging(type, contiguity.axis).copies)
        return "each warp must hold a dense box of at least 8 rows of 32 bytes";
    return why_order_forbids(choices, store);
}

static bool stores_by_tma(const Choices *choices, const Op *store, const Layout *layout)
{
    return might_store_by_tma(choices, store) && !why_not_by_tma(choices, store, layout);
}

/* A load in a loop may go ahead, and must then not wait for its own result. A store of a large accumulator of mma.sync
 * does better through shared memory: with shuffles after it, ptxas schedules the loop before it 7% slower. */
static bool trades_for_vectors(const Choices *choices, const Op *op, const Layout *layout)
{
    int registers = layout_size(layout, LEVEL_REGISTER);
    bool has_better_way = op->kind == OP_STORE
                              ? registers >= MANY_REGISTERS && !has_async_products(choices->cx->target) &&
                                    !attr_has(op_enclosing(op, OP_LAUNCH), ATTR_NO_STAGING)
                              : source_loop(op) != NULL;
    return registers >= TRADED_REGISTERS && !has_better_way &&
           traded_layout(choices->cx->scratch, choices->facts, op, layout);
}

Via choose_via(const Choices *choices, Op *access, const Layout *layout)
{
    if (might_store_by_tma(choices, access) &&
        !remark(choices->cx, access, "TMA", why_not_by_tma(choices, access, layout)))
        return VIA_TMA;
    if (trades_for_vectors(choices, access, layout))
        return VIA_SHUFFLES;
    bool dense = may_be_dense_rows(choices, access) && suits_dense_rows(layout, access_of(access).shape);
    return dense || layout_equal(layout, staged_layout(choices, access)) ? VIA_STAGING : VIA_THREADS;
}

/* Whether each of many stores fills only half a sector, as an accumulator's do, where vectors could fill them. If
 * rows start between vectors it is worse: many of those halves cross into a second sector. */
static bool splits_sectors(const Layout *layout, Contiguity contiguity, int bytes)
{
    int run = layout_run(layout, contiguity.axis, LEVEL_REGISTER);
    int lanes = 1;
    FOR_DIGITS (digit, layout)
        lanes *= digit->level == LEVEL_LANE && digit->axis == contiguity.axis ? digit->radix : 1;
    int registers = layout_size(layout, LEVEL_REGISTER);
    bool is_unaligned = run > 1 && contiguity.vector * bytes < VECTOR_BYTES;
    return run * lanes * bytes < SECTOR_BYTES &&
           (is_unaligned ? registers >= TRADED_REGISTERS
                         : contiguity.vector * bytes == VECTOR_BYTES && registers >= MANY_REGISTERS);
}

bool coalesces(const Choices *choices, const Op *op, const Layout *layout)
{
    if (op->kind != OP_LOAD && op->kind != OP_STORE)
        return true;
    Access access = access_of(op);
    Contiguity contiguity = direct_contiguity(choices->facts, op);
    int bytes = elem_bytes(access.source->type.elem);
    int wanted = least((op->kind == OP_LOAD ? SECTOR_BYTES / 2 : SECTOR_BYTES) / bytes,
                       layout_run(coalesced_layout(choices, op, false), contiguity.axis, LEVEL_LANE));
    return contiguity.source_axis < 0 || layout_size(layout, LEVEL_REGISTER) <= 4 ||
           (layout_run(layout, contiguity.axis, LEVEL_LANE) >= wanted &&
            !(op->kind == OP_STORE && splits_sectors(layout, contiguity, bytes))) ||
           stores_by_tma(choices, op, layout) || trades_for_vectors(choices, op, layout) ||
           (op->kind == OP_STORE && attr_has(op_enclosing(op, OP_LAUNCH), ATTR_NO_STAGING));
}
