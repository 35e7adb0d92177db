/* The copy is one more grid, which moves each element once. The kernel's own loads may then use TMA however often they
 * read it. */
#include "passes/sizes/aligned_copy.h"

#include "ir/core/repetition.h"
#include "ir/target/transfer.h"
#include "passes/pass.h"
#include "passes/sizes/grid_options.h"

enum { TILE_ELEMENTS = 4096, TILE_WIDTH = 128, TRANSPOSED_WIDTH = 64 };

static const Remark copy_remark = {
    .missed = "read in place",
    .why = "its rows are not contiguous and aligned, so this grid first copies it to scratch; pad them to a multiple "
           "of 16 bytes",
};

static bool is_read_repeatedly(const Value *tensor)
{
    FOR_USES (use, tensor) {
        const Op *user = use->user;
        if (user->kind == OP_VIEW ? is_read_repeatedly(result(user, 0))
                                  : source_loop(user) || op_contains(op_enclosing(user, OP_GRID), MULTIPLIES))
            return true;
    }
    return false;
}

/* An atomic may read, or wait for, what another kernel has written to an input since the call began. */
static bool may_change(const Op *tensor)
{
    FOR_NESTED_OPS (op, tensor->block) {
        if (is_acquire(op) || (op->kind == OP_ATOMIC && tensor_root(operand(op, 0)) == tensor))
            return true;
    }
    return tensor_is_aliased(result(tensor, 0));
}

bool may_copy_aligned(const Op *tensor)
{
    return tensor->kind == OP_TENSOR && tensor_is_read_only(result(tensor, 0)) && tensor_rank(tensor) > 0 &&
           !attr_has(tensor, ATTR_LIST) && attr_has(tensor, ATTR_BOUNDED) &&
           attr_int(tensor, ATTR_ALIGNED, 0) < VECTOR_BYTES && is_read_repeatedly(result(tensor, 0)) &&
           !may_change(tensor);
}

/* A tile lies along the scratch's rows, and across them along the tensor's contiguous axis if that is another. */
static void choose_box(const Op *tensor, int *box)
{
    int last = tensor_rank(tensor) - 1;
    int contiguous = (int)attr_int(tensor, ATTR_CONTIGUOUS, last);
    uint64_t length = TILE_ELEMENTS;
    constant_bits(operand(tensor, last), &length);
    int widest = !last ? TILE_ELEMENTS : contiguous == last ? TILE_WIDTH : TRANSPOSED_WIDTH;
    box[last] = length < (uint64_t)widest ? power_of_two_above((int)length) : widest;
    if (last)
        box[contiguous == last ? last - 1 : contiguous] = TILE_ELEMENTS / box[last];
}

static Op *build_copy(Builder b, Value *from, Value *to)
{
    Access access = {from, tensor_rank(from->def), .mask = build_bool(&b, true),
                     .value = build_const(&b, from->type.elem, 0)};
    choose_box(from->def, access.box);
    Value *bounds[3 * MAX_RANK];
    for (int axis = 0; axis < access.rank; axis++) {
        bounds[3 * axis] = build_i64(&b, 0);
        bounds[3 * axis + 1] = operand(from->def, axis);
        bounds[3 * axis + 2] = build_i64(&b, most(access.box[axis], 1));
    }
    Op *grid = build_op(&b, OP_GRID, bounds, 3 * access.rank);
    close_regions(b.kernel, grid);
    for (int axis = 0; axis < access.rank; axis++)
        access.index[axis] = block_add_argument(b.kernel, grid->regions[0], type_scalar(ELEM_I64));

    Builder body = builder_at_start(b.kernel, grid->regions[0]);
    access.value = result(build_access(&body, OP_LOAD, access), 0);
    access.source = to;
    build_access(&body, OP_STORE, access);
    return grid;
}

Kernel *with_aligned_copy(Arena *arena, const Kernel *variant, int index)
{
    Kernel *kernel = kernel_clone(arena, variant);
    Op *tensor = kernel->body->first;
    while (tensor->kind != OP_TENSOR || attr_int(tensor, ATTR_INDEX, 0) != index)
        tensor = tensor->next;
    Value *extents[MAX_RANK];
    for (int axis = 0; axis < tensor_rank(tensor); axis++)
        extents[axis] = operand(tensor, axis);
    Builder b = builder_after(kernel, tensor);
    Value *scratch = build_value(&b, OP_SCRATCH, result(tensor, 0)->type, extents, tensor_rank(tensor));
    replace_uses(result(tensor, 0), scratch);

    Op *first = tensor;
    while (first->kind != OP_GRID)
        first = first->next;
    Op *start = first;
    while (enclosing_repeat(start))
        start = enclosing_repeat(start);
    b = builder_before(kernel, start);
    b.span = tensor->span;
    Op *grid = build_copy(b, result(tensor, 0), scratch);
    inherit_switches(kernel, grid, first);
    grid->remarks = &copy_remark;
    return kernel;
}
