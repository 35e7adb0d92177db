/* What an explicit grid must get right as a whole: its roles, their registers, its channels and its cluster. The front
 * end leaves these faults to be found here, so the messages speak of the source language. */
#include "ir/verify/verify.h"

#include "ir/core/access.h"
#include "ir/core/explicit.h"
#include "ir/core/layout.h"
#include "ir/support/integers.h"
#include "ir/target/target.h"

typedef struct GridVerifier {
    Arena *arena;
    Diagnostics *diagnostics;
    Severity severity;
    const Kernel *kernel;
    const Op *grid;
} GridVerifier;

#define FAULT(verifier, op, ...)                                                                                       \
    (diagnose((verifier)->diagnostics, (verifier)->severity, (op)->span, __VA_ARGS__), false)

static bool is_written(const GridVerifier *v, const Value *tensor)
{
    FOR_NESTED_OPS (op, v->grid->regions[0]) {
        if (op_is(op, WRITES) && tensor_root(operand(op, 0)) == tensor_root(tensor))
            return true;
    }
    return false;
}

static bool verify_prelude(const GridVerifier *v, const Op *first)
{
    for (const Op *op = v->grid->regions[0]->first; op != first; op = op_next_nested(op, v->grid->regions[0])) {
        if (op_is(op, WRITES | VISIBLE) && op->kind != OP_ASSERT && !op_declares(op))
            return FAULT(v, op,
                         "in a grid with roles, this must stand in one of them; outside, there can only be "
                         "declarations and values for the roles to read");
        if (op->kind == OP_LOAD && !tensor_is_read_only(operand(op, 0)) && is_written(v, operand(op, 0)))
            return FAULT(v, op, "the roles write this tensor, so it must be read inside one of them");
    }
    return true;
}

/* A block gets the same number of registers for each thread, and its roles then redistribute them with setmaxnreg. */
static bool verify_registers(const GridVerifier *v, const Op *first, int warps)
{
    const Op *asking = NULL;
    int wanted = 0;
    for (const Op *role = first; role->kind == OP_ROLE; role = role->next) {
        int registers = (int)attr_int(role, ATTR_REGISTERS, MIN_ROLE_REGISTERS);
        if (registers % REGISTER_GRAIN)
            return FAULT(v, role, "'registers' must be a multiple of %d, but it is %d", REGISTER_GRAIN, registers);
        if (registers >= (asking ? attr_int(asking, ATTR_REGISTERS, 0) : 0) && attr_has(role, ATTR_REGISTERS))
            asking = role;
        wanted += registers * (int)attr_int(role, ATTR_WARPS, 0) * WARP_LANES;
    }
    for (const Op *role = first; asking && role->kind == OP_ROLE; role = role->next) {
        if (attr_int(role, ATTR_WARPS, 0) % WARPGROUP_WARPS)
            return FAULT(v, role,
                         "registers are traded by groups of %d warps, so with 'registers' each role needs a "
                         "multiple of that, but this one has %d",
                         WARPGROUP_WARPS, (int)attr_int(role, ATTR_WARPS, 0));
    }

    int each = allotted_registers((int)attr_int(v->grid, ATTR_BLOCKS_PER_SM, 1) * warps);
    if (!asking || wanted <= each * warps * WARP_LANES)
        return true;
    return FAULT(v, asking,
                 "the roles need %d registers, but a block of %d warps has %d: their 'registers' may "
                 "average at most %d a thread",
                 wanted, warps, each * warps * WARP_LANES, each);
}

static bool verify_roles(const GridVerifier *v, const Op *first)
{
    int warps = 0;
    for (const Op *role = first; role->next; role = role->next) {
        if (role->kind != OP_ROLE)
            return FAULT(v, role, "only roles can follow a grid's first role");
        warps += (int)attr_int(role, ATTR_WARPS, 0);
        if (warps > BLOCK_WARPS)
            return FAULT(v, role, "with this role the block has %d warps, and the limit is %d", warps, BLOCK_WARPS);
    }
    if (attr_int(v->grid, ATTR_WARPS, warps) != warps)
        return FAULT(v, v->grid, "this grid asks for %d warps, but its roles have %d; leave 'warps' to the roles",
                     (int)attr_int(v->grid, ATTR_WARPS, 0), warps);
    return verify_prelude(v, first) && verify_registers(v, first, warps);
}

static bool verify_sends(const GridVerifier *v, const Op *channel)
{
    const Op *first = NULL;
    FOR_NESTED_OPS (op, v->grid->regions[0]) {
        if (op->kind != OP_SEND || operand(op, 0)->def != channel)
            continue;
        first = first ? first : op;
        const char *name = object_string(v->arena, channel);
        if (actor_of(op) != actor_of(first))
            return FAULT(v, op,
                         "%s has one sending role, but both %s and %s send on it; 'count' makes separate channels",
                         name, actor_string(v->arena, actor_of(first)), actor_string(v->arena, actor_of(op)));
        if (attr_int(op, ATTR_MULTICAST, -1) != attr_int(first, ATTR_MULTICAST, -1))
            return FAULT(v, op,
                         "every send on %s must have the same 'multicast', but this one differs from that on "
                         "line %u",
                         name, first->span.line);
    }
    return true;
}

static bool check_channel_borrows(const GridVerifier *v, const Op *channel)
{
    BorrowFault fault = find_borrow_fault(v->kernel, channel);
    if (!fault.op)
        return true;
    const char *name = object_string(v->arena, channel);
    if (!fault.release)
        return FAULT(v, fault.op, "this releases a slot of %s, but none is held here; receive one first", name);
    report_use_after_release(v->diagnostics, v->severity, fault.op, fault.release);
    return false;
}

static bool verify_cluster(const GridVerifier *v)
{
    const Op *witness = cluster_observer(v->grid);
    if (witness && attr_int(v->grid, ATTR_BLOCKS, 1) > 1)
        return FAULT(v, witness,
                     "this needs each point to be one block, so the grid cannot have 'blocks'; give it an "
                     "axis for the parts of a point, and a 'cluster' along that");
    if (witness && cluster_points(v->grid) > MAX_CLUSTER_BLOCKS)
        return FAULT(v, v->grid, "a cluster holds at most %d blocks", MAX_CLUSTER_BLOCKS);
    return true;
}

bool verify_cooperation(Diagnostics *diagnostics, Severity severity, const Kernel *kernel, const Op *grid)
{
    if (!op_contains(grid, EXPLICIT))
        return true;
    GridVerifier v = {arena_create(), diagnostics, severity, kernel, grid};
    const Op *first = first_role(grid);
    bool valid = (!first || verify_roles(&v, first)) && verify_cluster(&v);
    int objects = 0;
    for (const Op *op = grid->regions[0]->first; valid && op; op = op->next) {
        objects += op_declares(op) && op->kind != OP_RING;
        if (objects > MAX_OBJECTS)
            valid = FAULT(&v, op, "a grid is limited to %d channels, barriers and buffers", MAX_OBJECTS);
        else if (op->kind == OP_CHANNEL)
            valid = verify_sends(&v, op) && check_channel_borrows(&v, op);
    }
    arena_destroy(v.arena);
    return valid;
}
