/* Atomics, on tensors and on the author's buffers. They are inline PTX because LLVM drops the order and scope of
 * atomicrmw for this target. */
#include "backend-ptx/arithmetic/arithmetic.h"
#include "backend-ptx/memory/address.h"
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/sync/barriers.h"

#include "ir/target/shared_geometry.h"

/* `.acquire.gpu.global` */
static const char *qualifiers(Emitter *e, const Op *op)
{
    if (op->kind == OP_UPDATE)
        return defined_by(operand(op, 0), OP_PEER)        ? ".relaxed.cluster.shared::cluster"
               : attr_has(e->entry->launch, ATTR_CLUSTER) ? ".relaxed.cluster.shared"
                                                          : ".relaxed.cta.shared";
    return arena_format(e->arena, ".%s.%s.global",
                        attr_info[ATTR_ORDERING].words[attr_int(op, ATTR_ORDERING, ORDERING_RELAXED)],
                        attr_int(op, ATTR_SCOPE, SCOPE_GPU) == SCOPE_GPU ? "gpu" : "sys");
}

/* `add.noftz.f16` */
static const char *instruction(Emitter *e, Update update, Elem elem)
{
    const char *name = update == UPDATE_XCHG ? "exch" : attr_info[ATTR_UPDATE].words[update];
    if (elem_is(elem, CLASS_FLOAT) && update == UPDATE_ADD)
        return arena_format(e->arena, "add%s.%s", elem_bytes(elem) == 2 ? ".noftz" : "", elem_info[elem].name);
    bool ordered = update == UPDATE_MIN || update == UPDATE_MAX;
    int kind = ordered && elem_is(elem, CLASS_SIGNED) ? 's' : ordered || update == UPDATE_ADD ? 'u' : 'b';
    return arena_format(e->arena, "%s.%c%d", name, kind, 8 * elem_bytes(elem));
}

/* Gives the old value, or zero bits where the guard is false. Values are integers of the element's width. */
static Reg exchange(Emitter *e, const Op *op, Update update, Location location, Reg value, Reg expected)
{
    const char *text = arena_format(e->arena, "atom%s.%s $0, [$1], %s$2;", qualifiers(e, op),
                                    instruction(e, update, result(op, 0)->type.elem), expected ? "$3, " : "");
    Reg old = like(value, 0);
    emit_ptx(e, (Ptx){text, location.guard, &old, 1, NULL, (Reg[]){location.address, value, expected}, expected ? 3 : 2,
                      .pure = false});
    return old;
}

/* For what has no instruction. The first guess at the old value is zero, and each failure brings a better one. */
static Reg swap_until_done(Emitter *e, const Op *op, Update update, Location location, Reg value)
{
    Elem elem = result(op, 0)->type.elem;
    Reg guess = variable(e, LLVMTypeOf(value));
    variable_set(e, guess, like(value, 0));
    LLVMBasicBlockRef head = begin_repeat(e);
    Reg expected = variable_get(e, guess);
    Reg x[] = {reinterpret(e, expected, elem_type(e, elem)), reinterpret(e, value, elem_type(e, elem))};
    Reg updated = float_operation(e, update == UPDATE_ADD ? OP_ADD : update == UPDATE_MIN ? OP_MIN : OP_MAX, elem, x);
    Reg old = exchange(e, op, UPDATE_CAS, location, pack(e, elem, &updated, 1), expected);
    variable_set(e, guess, old);
    end_repeat(e, head, compare(e, LLVMIntNE, old, expected));
    warp_barrier(e); /* lanes leave the loop at different times */
    return old;
}

static Reg update_element(Emitter *e, const Op *op, Location location, Reg value, Reg expected)
{
    Elem elem = result(op, 0)->type.elem;
    Update update = (Update)attr_int(op, ATTR_UPDATE, UPDATE_ADD);
    Ordering ordering = (Ordering)attr_int(op, ATTR_ORDERING, ORDERING_RELAXED);
    if ((elem_is(elem, CLASS_FLOAT) && (update == UPDATE_MIN || update == UPDATE_MAX)) ||
        (elem == ELEM_BF16 && !e->target->has_tma))
        return swap_until_done(e, op, update, location, value);
    if (result(op, 0)->uses || update == UPDATE_XCHG || update == UPDATE_CAS || ordering == ORDERING_ACQUIRE ||
        ordering == ORDERING_ACQ_REL)
        return exchange(e, op, update, location, value, expected);
    ptx_do(e, location.guard,
           arena_format(e->arena, "red%s.%s [$0], $1;", qualifiers(e, op), instruction(e, update, elem)),
           REGS(location.address, value));
    return like(value, 0);
}

/* `element` holds what is stored, or the pad, and then the result. */
static void transfer_element(Emitter *e, const Op *op, Location location, Reg *element)
{
    Elem elem = result(op, 0)->type.elem;
    bool loads = attr_int(op, ATTR_UPDATE, UPDATE_ADD) == UPDATE_LOAD;
    const char *text = arena_format(e->arena, "%s%s", loads ? "ld" : "st", qualifiers(e, op));
    (loads ? load_vector : store_vector)(e, (Transfer){text, location.guard, location.address, NULL, elem, element, 1});
    if (!loads)
        *element = elem_constant(e, elem, 0);
}

void lower_atomic(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    Type type = result(op, 0)->type;
    Update update = (Update)attr_int(op, ATTR_UPDATE, UPDATE_ADD);
    bool shared = op->kind == OP_UPDATE;
    Locator locator = shared ? (Locator){0} : locate_tile(e, &access, type.layout);
    locator.guard = both(e, locator.guard, is_owner(e, type.layout, LEVEL_BLOCK));
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(type); reg++) {
        Location location = shared ? locate_in_shared(e, &access, type, reg)
                                   : locate_element(e, &locator, layout_position(type.layout, reg));
        location.guard = both(e, location.guard, shared ? locator.guard : reg_of(e, access.mask, reg));
        regs[reg] = reg_of(e, access.value, reg);
        if (update == UPDATE_LOAD || update == UPDATE_STORE) {
            transfer_element(e, op, location, &regs[reg]);
            continue;
        }
        Reg value = pack(e, type.elem, &regs[reg], 1);
        Reg expected = access.expected ? pack(e, type.elem, (Reg[]){reg_of(e, access.expected, reg)}, 1) : NULL;
        unpack(e, type.elem, update_element(e, op, location, value, expected), &regs[reg], 1);
    }
    if (result_is_shared_out(op))
        broadcast_from_owners(e, op);
}
