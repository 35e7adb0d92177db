/* Turns a load into a copy to shared memory, by the best of TMA, cp.async and plain threads that its tensor allows. */
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/place/place.h"

enum { FEW_BOXES = 4, SMALL_BOX_BYTES = 2048, FEW_ELEMENTS = 512 };

static const Op *hint_on(const Value *value, AttrKey key)
{
    FOR_USES (use, value) {
        if (use->user->kind == OP_HINT && attr_has(use->user, key))
            return use->user;
    }
    return NULL;
}

static bool placed_by_author(const Value *value, Place place)
{
    const Op *hint = hint_on(value, ATTR_PLACE);
    return hint && attr_int(hint, ATTR_PLACE, 0) == place;
}

Op *tile_load(const Value *value)
{
    bool suits = value->type.shape.rank > 0 && value->type.elem != ELEM_BOOL;
    return suits && !placed_by_author(value, PLACE_REGISTERS) ? defined_by(value, OP_LOAD) : NULL;
}

Op *plain_load(const Placer *placer, const Value *value)
{
    Op *load = tile_load(value);
    if (!load)
        return NULL;
    Access access = access_of(load);
    return subscripts_can_mask(placer->facts, &access) && is_constant(access.value, 0) ? load : NULL;
}

/* TMA takes about 40 cycles to start each box, however small. */
static bool takes_many_small_boxes(Type to)
{
    int elements = shape_elements(tma_box(to, 1));
    return shape_elements(to.shape) > FEW_BOXES * elements && elements * elem_bytes(to.elem) < SMALL_BOX_BYTES;
}

bool tma_fills(const Placer *placer, const Access *access, Type to)
{
    return (has_long_rows(to) || (tma_box(to, 1).rank && !takes_many_small_boxes(to))) && placer->cx->target->has_tma &&
           attr_int(placer->launch, ATTR_TMA, true) && attr_int(placer->launch, ATTR_SPECIALIZE, false) &&
           access_suits_tma(placer->facts, access);
}

int async_vector(const Placer *placer, const Access *access, Type to)
{
    Contiguity contiguity = access_contiguity(placer->facts, access);
    bool along = contiguity.source_axis >= 0 && contiguity.axis == to.shared.inner;
    int vector = along ? contiguity.vector : shape_elements(to.shape) <= FEW_ELEMENTS;
    return vector * elem_bytes(to.elem) >= 4 ? vector : 0;
}

void remark_on_padding(Placer *placer, const Op *load)
{
    Access access = access_of(load);
    const char *why = !is_constant(access.value, 0)
                          ? "a copy pads with zeros only; leave the pad at 0, and mask what is computed from the tile"
                      : subscripts_can_mask(placer->facts, &access) ? NULL
                                                                    : not_a_bound;
    FOR_USES (use, result(load, 0)) {
        if (use->user->kind == OP_WRITE)
            remark(placer->cx, use->user, "a direct copy", why);
    }
}

bool copy_load(Placer *placer, Builder *b, Op *load, Value *buffer)
{
    Access access = access_of(load);
    Type to = buffer->type;
    int vector = async_vector(placer, &access, to);
    Via via = vector ? VIA_CP_ASYNC : VIA_THREADS;
    bool masks_rows = !type_is_scalar(access.mask->type);
    if (via == VIA_THREADS && (access.gather_axis >= 0 || masks_rows || direct_contiguity(placer->facts, load).aligned))
        return false;
    bool suits_tma = vector * elem_bytes(to.elem) == VECTOR_BYTES && tma_fills(placer, &access, to);
    via = suits_tma && !masks_rows ? VIA_TMA : via;

    move_mask_to_subscripts(b, &access);
    access.value = buffer;
    Op *copy = build_access(b, OP_COPY, access);
    attr_set(b->kernel, copy, ATTR_VIA, via);
    if (suits_tma && masks_rows)
        remark(placer->cx, copy, "TMA", not_a_bound);
    if (via != VIA_THREADS)
        attr_set(b->kernel, copy, ATTR_VECTOR, vector);
    if (attr_has(load, ATTR_CACHE))
        attr_set(b->kernel, copy, ATTR_CACHE, attr_int(load, ATTR_CACHE, 0));
    return true;
}
