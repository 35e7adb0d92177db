/* A load straight into registers holds its warps up, and products with them. Copied to shared memory, it can run ahead
 * on a producer or on an earlier iteration. So a load goes that way wherever something would issue it early, if there
 * is room: a loop's loads take theirs from the depth of the other rings, and a load outside loops only what is left
 * over. */
#include "passes/place/place.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/dependence.h"
#include "passes/analysis/memory_order.h"
#include "passes/estimate/estimate.h"

enum { FEWEST_STAGES = 2, AMPLE_STAGES = 4, EXCHANGE_BYTES = 2048, SMALL_BYTES = 1024 };

/* Whether the load's address could be known early, and its result is not needed for another's. */
static bool is_foreseeable(const Placer *placer, Op *load, Block *within)
{
    Dependents sources = dependents_create(placer->cx->scratch, placer->cx->kernel);
    dependents_add_unrepeatable(&sources, within);
    Dependents users = dependents_create(placer->cx->scratch, placer->cx->kernel);
    dependents_add(&users, result(load, 0));
    FOR_NESTED_OPS (op, within) {
        if (op->kind == OP_COPY && (address_depends(&users, op) || control_depends(&users, op, within->owner)))
            return false;
    }
    return !address_depends(&sources, load) && !control_depends(&sources, load, within->owner);
}

/* Loops in a row share their rings, so only the fullest counts. */
static int64_t bytes_taken(const Block *block, int stages)
{
    int64_t own = 0;
    int64_t inner = 0;
    FOR_OPS (op, block) {
        if (op->kind == OP_COPY || op->kind == OP_WRITE) {
            Type tile = op->kind == OP_COPY ? access_of(op).value->type : operand(op, 0)->type;
            own += (int64_t)shared_bytes(tile) * (op->kind == OP_COPY && source_loop(op) ? stages : 1);
        }
        for (int i = 0; op_is(op, CONTROL) && i < op_info[op->kind].regions; i++) {
            int64_t bytes = bytes_taken(op->regions[i], stages);
            inner = bytes > inner ? bytes : inner;
        }
    }
    return own + inner;
}

static bool has_room(const Placer *placer, const Op *load, Type tile)
{
    const Op *launch = placer->launch;
    bool loops = source_loop(load) != NULL;
    int64_t taken = bytes_taken(launch->regions[0], loops ? FEWEST_STAGES : AMPLE_STAGES) + EXCHANGE_BYTES;
    taken += loops ? 0 : 2 * team_of(load).warps * STORE_PIECE_BYTES;
    return shared_bytes(tile) <= SMALL_BYTES || taken + (loops ? FEWEST_STAGES : 1) * (int64_t)shared_bytes(tile) <=
                                                    shared_limit(placer->cx->target, launch);
}

/* Bins take room that would otherwise hold more blocks, and so more loads in flight. */
static bool counts_small_tiles(const Op *loop, const Op *load)
{
    enum { SMALL_BYTES = 16 * 1024 };
    Type tile = result(load, 0)->type;
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (op->kind == OP_COUNT)
            return shape_elements(tile.shape) * elem_bytes(tile.elem) <= SMALL_BYTES;
    }
    return false;
}

static bool goes_ahead(const Placer *placer, Op *load)
{
    const Op *launch = placer->launch;
    Op *loop = source_loop(load);
    bool has_producer = attr_int(launch, ATTR_SPECIALIZE, false) && !attr_has(launch, ATTR_AUTHORED);
    bool asked = loop && attr_has(loop, ATTR_STAGES);
    bool wanted =
        asked ? attr_int(loop, ATTR_STAGES, 1) > 1
              : !attr_has(launch, ATTR_DIRECT_LOADS) &&
                    (has_producer || (loop && (op_contains(loop, MULTIPLIES) || counts_small_tiles(loop, load))));
    if (!wanted || attr_has(load, ATTR_STAGE) || !tile_load(result(load, 0)) || team_of(load).blocks > 1)
        return false;

    Access access = access_of(load);
    Type tile = type_for_need(placer, result(load, 0), PLAIN_NEED);
    if (!async_vector(placer, &access, tile) || (!asked && !has_room(placer, load, tile)))
        return false;
    if (!has_producer)
        return op_parent(load) == loop && loop->kind == OP_FOR && may_read_early(load, loop) &&
               is_foreseeable(placer, load, loop->regions[0]);

    /* Outside loops it is not worth a whole warpgroup's work, so only what one thread can send goes. */
    bool is_one_box = tma_fills(placer, &access, tile) && !has_long_rows(tile) && !access_has_own_edges(&access) &&
                      type_is_scalar(access.mask->type);
    return (loop || is_one_box) && may_read_at_start(load) && is_foreseeable(placer, load, launch->regions[0]);
}

/* Memory that may change is read only once, so a copy stands in only for a load that has no other user. */
static Op *give_one_user(const Placer *placer, Op *load)
{
    Value *tile = result(load, 0);
    if (has_one_use(tile) || !tensor_changes(load, operand(load, 0)))
        return load;
    Builder b = builder_after(placer->cx->kernel, load);
    Value *only = build_value(&b, OP_HINT, tile->type, NULL, 0);
    replace_uses(tile, only);
    op_add_operand(b.kernel, only->def, tile);
    return only->def;
}

/* A plain load that is only written to shared memory would never read a copy of its own. */
static bool needs_registers(const Placer *placer, const Op *load)
{
    FOR_USES (use, result(load, 0)) {
        if (use->user->kind != OP_WRITE)
            return true;
    }
    return !plain_load(placer, result(load, 0));
}

/* From the last, so that a load of addresses does not stand in the way of the tiles that lie at them. */
void fetch_loads(Placer *placer)
{
    Ops loads = collect_ops(placer->cx->scratch, placer->launch->regions[0], OP_LOAD);
    for (int i = loads.count - 1; i >= 0; i--) {
        remark_on_padding(placer, loads.items[i]);
        const Use *use = result(loads.items[i], 0)->uses;
        if (use && !op_is(use->user, LOOP) && needs_registers(placer, loads.items[i]) &&
            goes_ahead(placer, loads.items[i]))
            keep_in_shared(placer, give_one_user(placer, separate_padding(placer, loads.items[i])));
    }
}
