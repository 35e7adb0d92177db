/* Estimates how much code a kernel will be. An operation on tiles becomes an instruction or a few for each element
 * that a thread holds, so a short source with large tiles in unrolled loops can ask for any amount. */
#include "ir/target/hardware_layouts.h"
#include "passes/plan/tiling.h"

enum {
    MAX_INSTRUCTIONS = 250000, /* of a thread; attention has about 3,000 */
    FUNCTION_INSTRUCTIONS = 30,
    ACCESS_INSTRUCTIONS = 8, /* for an element */
    TRADE_INSTRUCTIONS = 60, /* between threads, in a fold or a product */
};

static int64_t op_size(const Op *op)
{
    Shape shape = op_is(op, ACCESS) ? access_of(op).shape : op->results.count ? result(op, 0)->type.shape : (Shape){0};
    if (op->kind == OP_REDUCE || op_is(op, COLLECTS))
        shape = operand(op, 0)->type.shape;
    Team team = team_of(op);
    int64_t elements =
        least(divide_up(shape_elements(shape), team.warps * team.blocks * WARP_LANES), MAX_THREAD_ELEMENTS);
    if (op_is(op, ISOLATED | MULTIPLIES | COLLECTS))
        return ACCESS_INSTRUCTIONS * elements + TRADE_INSTRUCTIONS;
    if (op_is(op, COSTLY))
        return elements * (op->kind == OP_EXP || op->kind == OP_EXP2 ? 2 : FUNCTION_INSTRUCTIONS);
    return op_is(op, REARRANGES) ? 0 : op_is(op, ACCESS) ? ACCESS_INSTRUCTIONS * (elements + 1) : elements;
}

/* Takes `copies` of the block from `*left`, and gives the operation at which that runs out. */
static const Op *spend(const Block *block, int64_t copies, int64_t *left)
{
    FOR_OPS (op, block) {
        *left -= op_parent(op) ? copies * op_size(op) : 0;
        int64_t inside = copies * attr_int(op, ATTR_UNROLL, 1);
        if (*left < 0 || inside > MAX_INSTRUCTIONS)
            return op;
        for (int i = 0; i < op_info[op->kind].regions; i++) {
            const Op *last = spend(op->regions[i], inside, left);
            if (last)
                return last;
        }
    }
    return NULL;
}

bool check_grid_count(PassContext *cx)
{
    Ops grids = collect_ops(cx->scratch, cx->kernel->body, OP_GRID);
    if (grids.count > MAX_GRIDS)
        report_error(cx->diagnostics, grids.items[MAX_GRIDS]->span, "the kernel has %d grids, and the limit is %d",
                     grids.count, MAX_GRIDS);
    return grids.count <= MAX_GRIDS;
}

bool check_code_size(PassContext *cx)
{
    int64_t left = MAX_INSTRUCTIONS;
    const Op *last = spend(cx->kernel->body, 1, &left);
    if (last) {
        report_error(cx->diagnostics, last->span, "the kernel's code passes the limit of %d instructions a thread here",
                     MAX_INSTRUCTIONS);
        report_note(cx->diagnostics, (Span){0}, "use 'for' in place of 'static for' and 'unroll', or smaller tiles");
    }
    return !last;
}
