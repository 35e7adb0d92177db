/* Rounds the operands of `fast` f32 products that wgmma reads from shared memory, since it would only cut them short.
 * Operands that pass through registers are rounded there.
 *
 * A tile that nothing else reads is rounded as it is filled, which costs TMA nothing. cp.async cannot do that; then, or
 * if others need the tile as it is, the product gets a rounded copy. */
#include "passes/place/place.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

static bool takes_tf32(const Op *op)
{
    return op_is(op, MULTIPLIES) && attr_has(op, ATTR_FAST) && operand(op, 0)->type.elem == ELEM_F32;
}

/* TMA leaves a box that crosses a view's edge to cp.async. Threads can stand in for that in an author's role. */
static bool can_round(const Op *fill)
{
    if (fill->kind == OP_WRITE)
        return true;
    Access access = access_of(fill);
    if (access.gather_axis >= 0)
        return false;
    return via_of(fill) == VIA_THREADS || (!copies_by_threads(fill) && !defined_by(access.source, OP_VIEW)) ||
           attr_has(op_enclosing(fill, OP_LAUNCH), ATTR_AUTHORED);
}

/* False if one of them cannot round, or if the tile has a reader that wants all its digits. */
static bool collect_fills(Arena *arena, const Value *tile, Ops *fills)
{
    FOR_USES (use, tile) {
        Op *user = use->user;
        if (is_fill(user))
            PUSH(arena, fills, user);
        if (!(renames_shared(user) ? collect_fills(arena, result(user, 0), fills)
              : is_fill(user)      ? can_round(user)
                                   : takes_tf32(user)))
            return false;
    }
    return true;
}

/* A window's copy has to be of the whole tile, since wgmma reads its padding. */
static Value *build_tf32_copy(Builder *b, Value *tile)
{
    if (op_is(tile->def, REARRANGES)) {
        Value *renamed =
            build_value(b, tile->def->kind, tile->type, OPERANDS(build_tf32_copy(b, operand(tile->def, 0))));
        attrs_copy(b->kernel, renamed->def, tile->def);
        return renamed;
    }
    Value *rounded = build_value(b, OP_BUFFER, tile->type, NULL, 0);
    Value *elements = build_value(b, OP_READ, type_tile(ELEM_F32, tile->type.shape), OPERANDS(tile));
    attr_set(b->kernel, build_op(b, OP_WRITE, OPERANDS(rounded, elements)), ATTR_TF32, true);
    return rounded;
}

static void give_rounded_copy(Kernel *kernel, Value *tile)
{
    Builder b = builder_before(kernel, first_user(tile, tile->def->block));
    Value *rounded = build_tf32_copy(&b, tile);
    FOR_USES (use, tile) {
        if (takes_tf32(use->user))
            use_set(use, rounded);
    }
}

void round_tf32_operands(Placer *placer)
{
    Kernel *kernel = placer->cx->kernel;
    FOR_NESTED_OPS (op, placer->launch->regions[0]) {
        for (int which = 0; which < 2 && takes_tf32(op) && has_async_unit(op); which++) {
            Value *tile = operand(op, which);
            Ops fills = {0};
            if (tile->type.kind != TYPE_SHARED)
                continue;
            if (!collect_fills(placer->cx->scratch, result(shared_home(tile), 0), &fills)) {
                give_rounded_copy(kernel, tile);
                continue;
            }
            FOR_EACH (fill, &fills) {
                attr_set(kernel, *fill, ATTR_TF32, true);
                if (via_of(*fill) == VIA_CP_ASYNC)
                    attr_set(kernel, *fill, ATTR_VIA, VIA_THREADS);
            }
        }
    }
}
