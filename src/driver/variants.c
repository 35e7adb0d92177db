/* Every variant gets its facts from example tensors, through the function with which the launcher later tests real
 * ones. So the fast variant never asks for the impossible: a tensor of shape [N, 3] or [N + 1] is not taken to be whole
 * 16-byte pieces, which would send every call to the general variant. */
#include "src/driver/variants.h"

#include "ir/analysis/facts.h"
#include "ir/analysis/host_values.h"
#include "ir/core/access.h"
#include "ir/core/scalar.h"
#include "ir/interpret/interpret.h"
#include "runtime/launch/lists.h"

enum {
    ROUND_NUMBER = 1 << 12,
    MANY_SMS = 256,
    WIDEST_ACCESS = 16, /* in bytes, so facts depend on no more of an extent than its remainder by this */
};

static const AttrKey fact_keys[] = {ATTR_CONTIGUOUS, ATTR_ALIGNED, ATTR_WHOLE, ATTR_BOUNDED, ATTR_UNALIGNED_PITCH};

static void set_facts(Kernel *kernel, Op *tensor, TilecFacts facts)
{
    if (facts.contiguous >= 0)
        attr_set(kernel, tensor, ATTR_CONTIGUOUS, facts.contiguous + attr_has(tensor, ATTR_LIST));
    if (facts.aligned)
        attr_set(kernel, tensor, ATTR_ALIGNED, facts.aligned);
    if (facts.whole)
        attr_set(kernel, tensor, ATTR_WHOLE, 1);
    if (facts.bounded)
        attr_set(kernel, tensor, ATTR_BOUNDED, 1);
    if (facts.unaligned_pitch)
        attr_set(kernel, tensor, ATTR_UNALIGNED_PITCH, 1);
}

int64_t extent_in_call(const Op *tensor, int axis, const TilecArgument *arguments, int count)
{
    int64_t index = attr_int(tensor, ATTR_INDEX, count);
    return index < count ? argument_extent(&arguments[index], axis, axis_is_ragged(tensor, axis)) : NO_EXTENT;
}

uint64_t *launch_values(Arena *arena, const Kernel *kernel, const TilecArgument *arguments, int count)
{
    uint64_t *values = NEW_ARRAY(arena, uint64_t, kernel->ids);
    int extents = 0;
    FOR_OPS (op, kernel->body) {
        extents += op->kind == OP_TENSOR || op->kind == OP_SCALAR;
        for (int axis = 0; op->kind == OP_TENSOR && axis < op->operand_count; axis++) {
            const Value *extent = extent_bound_by(op, axis);
            int64_t length = extent_in_call(op, axis, arguments, count);
            if (extent && length != NO_EXTENT)
                values[extent->id] = (uint64_t)length * (uint64_t)axis_packing(op, axis);
        }
    }
    HostValues host = host_values(arena, kernel);
    FOR_OPS (op, kernel->body) {
        if (!op->results.count || !host_foresees(host, result(op, 0)))
            continue;
        uint64_t *value = &values[result(op, 0)->id], operands[3] = {0};
        int64_t index = op->kind == OP_EXTENT ? extents++ : attr_int(op, ATTR_INDEX, count);
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = values[operand(op, i)->id];
        if (op->operand_count)
            *value = op_evaluate(op, operands);
        else if (op->kind == OP_CONST || op->kind == OP_SM_COUNT)
            *value = (uint64_t)attr_int(op, ATTR_BITS, MANY_SMS);
        else if (index < count && (arguments[index].kind == TILEC_INTEGER || arguments[index].kind == TILEC_UNSIGNED))
            *value = arguments[index].unsigned_integer;
    }
    return values;
}

/* The launcher pads and aligns every scratch tensor. One is bounded when the tensors' facts prove that it is not empty:
 * callers keep code for all arguments with the same facts, and no check could be trusted that was simplified under
 * the very fact that it checks. The launcher still checks the upper bound, which these arguments must meet. */
static void set_scratch_facts(Arena *arena, Kernel *kernel, const TilecArgument *arguments, int count)
{
    const Facts *known = NULL;
    const uint64_t *values = NULL;
    FOR_OPS (op, kernel->body) {
        int rank = op->kind == OP_SCRATCH ? result(op, 0)->type.shape.rank : 0;
        if (!rank)
            continue;
        known = known ? known : facts_compute(arena, kernel);
        values = values ? values : launch_values(arena, kernel, arguments, count);
        TilecFacts facts = {rank - 1, WIDEST_ACCESS, .bounded = variant_has_facts(kernel)};
        for (int axis = 0; axis < rank; axis++) {
            IntFacts extent = facts_of(known, operand(op, axis));
            bool small =
                extent.max < MAX_BOUNDED_EXTENT || (rank > 1 && values[operand(op, axis)->id] < MAX_BOUNDED_EXTENT);
            facts.bounded = facts.bounded && extent.min >= 1 && small;
        }
        set_facts(kernel, op, facts);
    }
}

Kernel *variant_for(Arena *arena, const Kernel *kernel, const TilecArgument *arguments, int count)
{
    Kernel *variant = kernel_clone(arena, kernel);
    FOR_OPS (op, variant->body) {
        for (int i = 0; i < LENGTH(fact_keys); i++)
            attr_remove(op, fact_keys[i]);
        if (op->kind != OP_TENSOR)
            continue;
        int64_t index = attr_int(op, ATTR_INDEX, 0);
        bool is_list = attr_has(op, ATTR_LIST);
        if (index >= count || arguments[index].kind != (is_list ? TILEC_LIST : TILEC_TENSOR))
            continue;
        TilecList given = argument_tensors(&arguments[index]);
        Type type = result(op, 0)->type;
        if (given.count > 0 && given.items->rank + is_list == type.shape.rank && (Elem)given.items->type == type.elem)
            set_facts(variant, op, is_list ? tilec_list_facts(given) : tilec_tensor_facts(given.items));
    }
    set_scratch_facts(arena, variant, arguments, count);
    return variant;
}

Kernel *variant_general(Arena *arena, const Kernel *kernel)
{
    return variant_for(arena, kernel, NULL, 0);
}

/* A small row-major tensor with the facts of one of this shape. */
static TilecTensor example_tensor(Elem elem, int rank, const int64_t *shape)
{
    TilecTensor tensor = {.address = ROUND_NUMBER, .type = (TilecType)elem, .rank = rank};
    int64_t stride = 1;
    for (int axis = tensor.rank - 1; axis >= 0; axis--) {
        int64_t extent = shape[axis] > 0 ? shape[axis] : ROUND_NUMBER;
        tensor.shape[axis] = extent > WIDEST_ACCESS ? WIDEST_ACCESS + extent % WIDEST_ACCESS : extent;
        tensor.strides[axis] = stride;
        stride *= tensor.shape[axis];
    }
    return tensor;
}

/* Ragged vectors may have any lengths: one odd item should not send them all to the general variant. */
static TilecArgument example_argument(Arena *arena, const Op *op, const int64_t *shape)
{
    Type type = result(op, 0)->type;
    if (!attr_has(op, ATTR_LIST))
        return (TilecArgument){TILEC_TENSOR, .tensor = example_tensor(type.elem, type.shape.rank, shape)};
    TilecTensor item = example_tensor(type.elem, type.shape.rank - 1, shape + 1);
    item.shape[0] += item.rank == 1 && axis_is_ragged(op, 1);
    return (TilecArgument){TILEC_LIST, .list = {arena_copy(arena, &item, sizeof item), 1}};
}

static HostArgument *example_shapes(Arena *arena, const Kernel *kernel, int count, int64_t extent)
{
    VEC(int64_t) extents = {0};
    HostArgument *host = NEW_ARRAY(arena, HostArgument, count);
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_EXTENT)
            PUSH(arena, &extents, extent);
        if (op->kind == OP_SCALAR)
            host[attr_int(op, ATTR_INDEX, 0)].bits = scalar_from_double(result(op, 0)->type.elem, ROUND_NUMBER);
    }
    interpret_signature(kernel, &(Invocation){.extents = extents.items, .arguments = host, .sm_count = 1}, NULL);
    return host;
}

Arguments example_arguments(Arena *arena, const Kernel *kernel, OddTensors odd)
{
    int count = 0;
    FOR_OPS (op, kernel->body)
        count += op->kind == OP_TENSOR || op->kind == OP_SCALAR;
    const HostArgument *round = example_shapes(arena, kernel, count, ROUND_NUMBER);
    const HostArgument *ragged = odd == ODD_NONE ? round : example_shapes(arena, kernel, count, ROUND_NUMBER + 1);
    TilecArgument *examples = NEW_ARRAY(arena, TilecArgument, count);
    FOR_OPS (op, kernel->body) {
        if (op->kind != OP_TENSOR)
            continue;
        int64_t index = attr_int(op, ATTR_INDEX, 0);
        bool is_round = odd == ODD_WRITTEN && tensor_is_read_only(result(op, 0));
        examples[index] = example_argument(arena, op, (is_round ? round : ragged)[index].shape);
    }
    return (Arguments){examples, count};
}

Kernel *variant_fast(Arena *arena, const Kernel *kernel)
{
    Arguments examples = example_arguments(arena, kernel, ODD_NONE);
    return variant_for(arena, kernel, examples.items, examples.count);
}

bool same_alignments(const Kernel *first, const Kernel *second)
{
    FOR_OPS (ours, first->body) {
        for (const Op *theirs = second->body->first; ours->kind == OP_TENSOR && theirs; theirs = theirs->next) {
            if (theirs->kind == OP_TENSOR && attr_int(ours, ATTR_INDEX, 0) == attr_int(theirs, ATTR_INDEX, 0) &&
                attr_int(ours, ATTR_ALIGNED, 0) != attr_int(theirs, ATTR_ALIGNED, 0))
                return false;
        }
    }
    return true;
}

bool variant_has_facts(const Kernel *kernel)
{
    FOR_OPS (op, kernel->body) {
        for (int i = 0; i < LENGTH(fact_keys); i++) {
            if (op->kind == OP_TENSOR && attr_has(op, fact_keys[i]))
                return true;
        }
    }
    return false;
}
