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
    STREAMING_REGISTERS = 8, /* of a tile on its way from slot to slot */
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

/* Whether the write only rearranges a tile that is read for it alone. If so, it moves up to that read. */
static bool follow_read(Kernel *kernel, Op *write, Op *read)
{
    for (const Value *tile = operand(write, 1); tile != result(read, 0); tile = operand(tile->def, 0)) {
        if (!has_one_use(tile) || (!defined_by(tile, OP_RESHAPE) && !defined_by(tile, OP_PERMUTE)))
            return false;
    }
    if (!has_one_use(result(read, 0)))
        return false;
    Builder b = builder_after(kernel, read);
    op_move(&b, operand(write, 0)->def);
    for (Op *op = read; op != write;) {
        op = result(op, 0)->uses->user;
        op_move(&b, op);
    }
    return true;
}

int route_decoded_operands(PassContext *cx, Op *role)
{
    if (orders_copies(role))
        return 0;
    Dependents unrepeatable = dependents_create(cx->scratch, cx->kernel);
    dependents_add_unrepeatable(&unrepeatable, role->regions[0]);
    int registers = 0;
    Ops writes = collect_ops(cx->scratch, role->regions[0], OP_WRITE);
    FOR_EACH (each, &writes) {
        Search search = {&unrepeatable, .write = *each};
        if (!source_loop(*each) || !read_by_wgmma(operand(*each, 0)) || control_depends(&unrepeatable, *each, role) ||
            !comes_from_producer(&search, operand(*each, 1)) || !search.bytes)
            continue;
        /* A tile that is only turned streams from slot to slot. Any other waits for its slot as it was read, which is
         * in its narrowest form. */
        Op *read = search.last_read;
        bool streams = follow_read(cx->kernel, *each, read);
        Op *last = streams ? read->prev : read->next->kind == OP_RELEASE ? read->next : read;
        send_written_tile(cx, *each, builder_after(cx->kernel, last));
        int held = streams ? STREAMING_REGISTERS : search.bytes / 4 / (WARPGROUP_WARPS * WARP_LANES);
        registers = most(registers, held + DECODER_WORKING_REGISTERS);
    }
    return round_up(registers, REGISTER_GRAIN);
}
