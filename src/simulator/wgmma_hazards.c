/* Guards the registers of a wgmma from its issue to its wait, and checks that a wgmma.fence comes before it.
 *
 * LLVM copies registers for loop-carried values and tied operands, and ptxas gives such copies one real register.
 * So `mov` passes a register's state on, and once that has happened either name may be given a new value. */
#include "machine.h"

typedef enum { ROLE_ACCUMULATOR, ROLE_COPY, ROLE_OPERAND } Role;

typedef struct RegisterUse {
    int work; /* in flight until the warp has waited for this many wgmmas */
    Role role;
    const Instr *wgmma;
    uint32_t fences; /* how many the warp had passed when `writer` ran */
    const Instr *writer;
} RegisterUse;

RegisterUse *register_uses_create(Pool *pool, int slot_count)
{
    return pool_alloc(pool, slot_count * sizeof(RegisterUse));
}

static bool in_flight(const Warp *warp, const RegisterUse *use)
{
    return use->work && use->work > warp->queues[QUEUE_WGMMA]->cursors[CURSOR_WAITED][0];
}

static void report(Warp *warp, Lanes lanes, const RegisterUse *use, const char *verb)
{
    if (fault(warp, lanes, ERROR_LAUNCH_FAILED,
              "%s register is %s while it is in flight: no wgmma.wait_group covers it",
              use->role == ROLE_OPERAND ? "an A" : "an accumulator", verb))
        report_place("the wgmma:", warp, ALL_LANES, use->wgmma);
}

static void forward(Warp *warp, const Instr *in, Lanes lanes)
{
    Slot source = in->operands[1].slots[0];
    RegisterUse *to = &warp->register_uses[in->operands[0].slots[0]];
    RegisterUse *from = source >= 0 ? &warp->register_uses[source] : &(RegisterUse){0};
    bool unchanged = memcmp(target(warp, in, 0), row_of(warp, source), sizeof(Row)) == 0;
    if (to == from || (unchanged && to->role == ROLE_OPERAND && in_flight(warp, to)))
        return;
    bool carries = in_flight(warp, from) && from->role != ROLE_OPERAND;
    if (in_flight(warp, to) && (to->role == ROLE_OPERAND || (to->role == ROLE_ACCUMULATOR && !carries)))
        report(warp, lanes, to, "written");
    if (carries)
        from->role = ROLE_COPY;
    *to = *from;
    to->work = carries ? from->work : 0;
}

void wgmma_check_registers(Warp *warp, const Instr *in, Lanes lanes)
{
    const char *name = in->op->form->name;
    if (name[0] == 'w' && strcmp(name, "wgmma") == 0)
        return;
    if (name[0] == 'm' && strcmp(name, "mov") == 0 && in->operands[0].count == 1 && in->operands[1].count == 1) {
        forward(warp, in, lanes);
        return;
    }
    for (int index = in->operand_count - 1; index >= 0; index--) { /* sources first */
        const Operand *operand = &in->operands[index];
        for (int i = 0; operand->shape != SHAPE_LABEL && i < operand->count; i++) {
            if (operand->slots[i] < FIXED_SLOTS)
                continue;
            RegisterUse *use = &warp->register_uses[operand->slots[i]];
            if (in_flight(warp, use) && use->role != (operand->written ? ROLE_COPY : ROLE_OPERAND))
                report(warp, lanes, use, operand->written ? "written" : "read");
            if (operand->written)
                *use = (RegisterUse){.fences = warp->wgmma_fences, .writer = in};
        }
    }
}

static void begin_operand(Warp *warp, const Instr *in, const Operand *operand, Role role)
{
    bool checks_fence = !(warp->launch->device->settings.allowed & ALLOW_WGMMA_FENCE);
    for (int i = 0; i < operand->count; i++) {
        if (operand->slots[i] < 0)
            continue;
        RegisterUse *use = &warp->register_uses[operand->slots[i]];
        if (checks_fence && use->fences == warp->wgmma_fences &&
            fault(warp, ALL_LANES, ERROR_LAUNCH_FAILED, "missing wgmma.fence: none %s",
                  use->writer ? "lies between the write of a register and this use" : "comes before this wgmma") &&
            use->writer)
            report_place("the write:", warp, ALL_LANES, use->writer);
        /* Accumulation chains on registers in flight, if the shape stays the same. */
        bool same_role = (use->role == ROLE_OPERAND) == (role == ROLE_OPERAND);
        if (in_flight(warp, use) && (!same_role || (role != ROLE_OPERAND && use->wgmma->op->n != in->op->n)))
            report(warp, ALL_LANES, use, "put to another use");
        use->work = warp->queues[QUEUE_WGMMA]->work.count;
        use->role = role;
        use->wgmma = in;
    }
}

void wgmma_hold_registers(Warp *warp, const Instr *in)
{
    if (in->operands[1].shape == SHAPE_VECTOR)
        begin_operand(warp, in, &in->operands[1], ROLE_OPERAND);
    if (in->op->flags & FLAG_SPARSE)
        begin_operand(warp, in, &in->operands[3], ROLE_OPERAND);
    begin_operand(warp, in, &in->operands[0], ROLE_ACCUMULATOR);
}
