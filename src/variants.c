/* Every variant gets its facts from example tensors, through the function with which the launcher later tests real
 * ones. So the fast variant never asks for the impossible: a tensor of shape [N, 3] or [N + 1] is not taken to be whole
 * 16-byte pieces, which would send every call to the general variant. */
#include "src/variants.h"

#include "ir/build.h"
#include "ir/interpret.h"
#include "ir/scalar.h"

enum {
    ROUND_NUMBER = 1 << 12,
    WIDEST_ACCESS = 16, /* in bytes, so facts depend on no more of an extent than its remainder by this */
};

static const AttrKey fact_keys[] = {ATTR_CONTIGUOUS, ATTR_ALIGNED, ATTR_WHOLE, ATTR_BOUNDED};

static void set_facts(Kernel *kernel, Op *tensor, TilecFacts facts)
{
    if (facts.contiguous >= 0)
        attr_set(kernel, tensor, ATTR_CONTIGUOUS, facts.contiguous);
    if (facts.aligned)
        attr_set(kernel, tensor, ATTR_ALIGNED, facts.aligned);
    if (facts.whole)
        attr_set(kernel, tensor, ATTR_WHOLE, 1);
    if (facts.bounded)
        attr_set(kernel, tensor, ATTR_BOUNDED, 1);
}

Kernel *variant_for(Arena *arena, const Kernel *kernel, const TilecArgument *arguments, int count)
{
    Kernel *variant = kernel_clone(arena, kernel);
    FOR_OPS (op, variant->body) {
        if (op->kind != OP_TENSOR)
            continue;
        for (int i = 0; i < LENGTH(fact_keys); i++)
            attr_remove(op, fact_keys[i]);
        int64_t index = attr_int(op, ATTR_INDEX, 0);
        if (index >= count || arguments[index].kind != TILEC_TENSOR)
            continue;
        const TilecTensor *tensor = &arguments[index].tensor;
        Type type = result(op, 0)->type;
        if (tensor->rank == type.shape.rank && (Elem)tensor->type == type.elem)
            set_facts(variant, op, tilec_tensor_facts(tensor));
    }
    return variant;
}

Kernel *variant_general(Arena *arena, const Kernel *kernel)
{
    return variant_for(arena, kernel, NULL, 0);
}

/* A small row-major tensor with the facts of one of this shape. */
static TilecArgument example_tensor(Type type, const int64_t *shape)
{
    TilecTensor tensor = {.address = ROUND_NUMBER, .type = (TilecType)type.elem, .rank = type.shape.rank};
    int64_t stride = 1;
    for (int axis = tensor.rank - 1; axis >= 0; axis--) {
        int64_t extent = shape[axis] > 0 ? shape[axis] : ROUND_NUMBER;
        tensor.shape[axis] = extent > WIDEST_ACCESS ? WIDEST_ACCESS + extent % WIDEST_ACCESS : extent;
        tensor.strides[axis] = stride;
        stride *= tensor.shape[axis];
    }
    return (TilecArgument){.kind = TILEC_TENSOR, .tensor = tensor};
}

Kernel *variant_fast(Arena *arena, const Kernel *kernel)
{
    int count = 0;
    VEC(int64_t) extents = {0};
    FOR_OPS (op, kernel->body) {
        count += op->kind == OP_TENSOR || op->kind == OP_SCALAR;
        if (op->kind == OP_EXTENT)
            PUSH(arena, &extents, ROUND_NUMBER);
    }
    HostArgument *host = NEW_ARRAY(arena, HostArgument, count);
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_SCALAR)
            host[attr_int(op, ATTR_INDEX, 0)].bits = scalar_from_double(result(op, 0)->type.elem, ROUND_NUMBER);
    }
    interpret_signature(kernel, &(Invocation){.extents = extents.items, .arguments = host, .sm_count = 1}, NULL);

    TilecArgument *examples = NEW_ARRAY(arena, TilecArgument, count);
    FOR_OPS (op, kernel->body) {
        int64_t index = attr_int(op, ATTR_INDEX, 0);
        if (op->kind == OP_TENSOR)
            examples[index] = example_tensor(result(op, 0)->type, host[index].shape);
    }
    return variant_for(arena, kernel, examples, count);
}

bool variant_has_facts(const Kernel *kernel)
{
    FOR_OPS (op, kernel->body) {
        for (int i = 0; i < LENGTH(fact_keys); i++) {
            if (attr_has(op, fact_keys[i]))
                return true;
        }
    }
    return false;
}
