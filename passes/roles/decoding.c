/* Finds the operands that a role of their own can decode, and puts a channel between that role and their products.
 *
 * An operand that is transposed or converted on its way from one buffer to another makes all warps meet at two barriers
 * in each iteration, so that none runs under another's product. It depends on nothing that they compute, though. */
#include "passes/roles/decoding.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

enum {
    MAX_STEPS = 64,
    DECODER_WORKING_REGISTERS = 24,

    /* The ring before it covers the latency of memory. More slots still keep the warpgroups from holding each other up.
     */
    USUAL_STAGES = 2,
    SMALL_TILE_STAGES = 4,
    SMALL_TILE_BYTES = 8 * 1024,
};

typedef struct Search {
    const Dependents *unrepeatable;
    const Op *write;
    int steps;
    int bytes; /* that it reads */
    Op *last_read;
} Search;

/* Whether the value follows from the producer's tiles, and from what any role can compute. */
static bool comes_from_producer(Search *search, const Value *value)
{
    Op *op = value->def;
    if (!search->unrepeatable->marked[value->id])
        return true;
    if (!op || op->block != search->write->block || ++search->steps > MAX_STEPS)
        return false;
    if (op->kind == OP_READ) {
        search->bytes += shape_elements(value->type.shape) * elem_bytes(value->type.elem);
        search->last_read = search->last_read && comes_before(op, search->last_read) ? search->last_read : op;
        return shared_channel(operand(op, 0)) != NULL;
    }
    bool comes = decodes(op) || op->kind == OP_SLICE;
    for (int i = 0; comes && i < op->operand_count; i++)
        comes = comes_from_producer(search, operand(op, i));
    return comes;
}

/* The tile waits for its slot as it was read, which is in its narrowest form. */
static void send_through_channel(PassContext *cx, Builder *top, Op *write, Op *last_read)
{
    Ops fills = {0};
    PUSH(cx->scratch, &fills, write);
    Value *channel = declare_channel(top, fills);
    receive_copies(cx, channel, fills, first_user(operand(write, 0), write->block));
    if (attr_has(channel->def, ATTR_MAX)) {
        attr_set(cx->kernel, channel->def, ATTR_MIN, 1);
        attr_set(cx->kernel, channel->def, ATTR_MAX,
                 shared_bytes(operand(write, 0)->type) <= SMALL_TILE_BYTES ? SMALL_TILE_STAGES : USUAL_STAGES);
    }
    Builder b = builder_after(cx->kernel, last_read->next->kind == OP_RELEASE ? last_read->next : last_read);
    Value *slot = build_value(&b, OP_ACQUIRE, type_scalar(ELEM_I32), OPERANDS(channel));
    send_copies(cx->kernel, fills, slot);
    b = builder_after(cx->kernel, write);
    build_op(&b, OP_COMMIT, OPERANDS(channel, slot));
}

/* A role keeps its writes behind a copy by receiving the tile first, which it cannot if only a decoder does. */
static bool orders_copies(const Op *role)
{
    FOR_NESTED_OPS (op, role->regions[0]) {
        if (is_ordered_atomic(op) || (op->kind == OP_COPY && tensor_changes(op, operand(op, 0))))
            return true;
    }
    return false;
}

int route_decoded_operands(PassContext *cx, Op *role)
{
    if (orders_copies(role))
        return 0;
    Dependents unrepeatable = dependents_create(cx->scratch, cx->kernel);
    dependents_add_unrepeatable(&unrepeatable, role->regions[0]);
    Builder top = builder_before(cx->kernel, role);
    int registers = 0;
    Ops writes = collect_ops(cx->scratch, role->regions[0], OP_WRITE);
    FOR_EACH (each, &writes) {
        Search search = {&unrepeatable, .write = *each};
        if (!source_loop(*each) || !read_by_wgmma(operand(*each, 0)) || control_depends(&unrepeatable, *each, role) ||
            !comes_from_producer(&search, operand(*each, 1)) || !search.bytes)
            continue;
        send_through_channel(cx, &top, *each, search.last_read);
        registers = most(registers, search.bytes / 4 / (WARPGROUP_WARPS * WARP_LANES) + DECODER_WORKING_REGISTERS);
    }
    return round_up(registers, REGISTER_GRAIN);
}
