#include "backend-ptx/memory/access_runs.h"

void start_walk(Emitter *e, Walk *walk, const Op *op, Type type)
{
    const Layout *held = type.layout;
    const Layout *traded = via_of(op) == VIA_SHUFFLES ? traded_layout(e->arena, e->facts, op, held) : NULL;
    type.layout = traded ? traded : held;
    *walk = (Walk){.op = op, .access = access_of(op), .type = type, .held = held};
    walk->locator = locate_tile(e, &walk->access, type.layout);
    Contiguity *contiguity = &walk->contiguity;
    *contiguity = contiguity_in(direct_contiguity(e->facts, op), type.layout);
    walk->one_mask = mask_holds_for_vectors(e->facts, &walk->access, *contiguity);
    contiguity->whole |= contiguity->vector == 1 || !walk->locator.high[contiguity->source_axis];
}

bool find_run(const Walk *walk, int reg, int count, int *run)
{
    Position position = layout_position(walk->type.layout, reg);
    run[0] = reg;
    if (count > 1 && position.at[walk->contiguity.axis] % count)
        return false;
    for (int i = 1; i < count; i++) {
        position.at[walk->contiguity.axis]++;
        run[i] = layout_register(walk->type.layout, position);
    }
    return true;
}

Transfer load_transfer(Emitter *e, const Op *op, Location location, Reg *elements, int count)
{
    const char *instruction = e->coherent_loads || tensor_changes(op, operand(op, 0)) ? "ld.global" : "ld.global.nc";
    return (Transfer){instruction, location.guard, location.address, cache_policy(e, op), operand(op, 0)->type.elem,
                      elements,    count};
}
