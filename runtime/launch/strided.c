/* Sizes, footprints and facts of strided tensors. */
#include "runtime/launch/strided.h"

#include "runtime/description/number.h"

static const int64_t bounded_extent = INT64_C(1) << 30;
static const int64_t bounded_stride_bytes = INT64_C(1) << 40;
static const uint64_t most_bytes = UINT64_C(1) << 62; /* so that two sizes can be added */

static uint64_t element_bytes(const TilecTensor *tensor)
{
    return (uint64_t)number_types[tensor->type].bytes;
}

uint64_t strided_stride_size(const TilecTensor *tensor, int axis)
{
    uint64_t stride = (uint64_t)tensor->strides[axis];
    return tensor->strides[axis] < 0 ? -stride : stride;
}

uint64_t strided_passed_stride(const TilecTensor *tensor, int axis)
{
    return tensor->shape[axis] > 1 ? (uint64_t)tensor->strides[axis] : 0;
}

bool strided_is_empty(const TilecTensor *tensor)
{
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] == 0)
            return true;
    return false;
}

bool strided_pack(TilecTensor *tensor, size_t *bytes)
{
    uint64_t count = 1;
    bool fits = true;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        tensor->strides[axis] = (int64_t)count;
        if (tensor->shape[axis] && __builtin_mul_overflow(count, tensor->shape[axis], &count))
            fits = false;
    }
    *bytes = strided_is_empty(tensor) ? 0 : count * element_bytes(tensor);
    return strided_is_empty(tensor) || (fits && count < most_bytes / element_bytes(tensor));
}

bool strided_pad(TilecTensor *tensor, size_t *bytes)
{
    enum { VECTOR_BYTES = 16, LINE_BYTES = 128, LONG_ROW_BYTES = 1024 };
    if (tensor->rank < 2 || !strided_pack(tensor, bytes) || *bytes == 0)
        return strided_pack(tensor, bytes);
    int64_t *last = &tensor->shape[tensor->rank - 1], length = *last, width = (int64_t)element_bytes(tensor);
    int64_t unit = (length * width >= LONG_ROW_BYTES ? LINE_BYTES : VECTOR_BYTES) / width;
    *last = (length + unit - 1) / unit * unit;
    bool fits = strided_pack(tensor, bytes);
    *last = length;
    return fits;
}

bool strided_footprint(const TilecTensor *tensor, Footprint *footprint)
{
    uint64_t below = 0;
    uint64_t above = element_bytes(tensor) - 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        uint64_t reach = 0;
        if (__builtin_mul_overflow(strided_stride_size(tensor, axis), tensor->shape[axis] - 1, &reach) ||
            __builtin_mul_overflow(reach, element_bytes(tensor), &reach) || reach >= most_bytes - below - above)
            return false;
        *(tensor->strides[axis] < 0 ? &below : &above) += reach;
    }
    return !__builtin_sub_overflow(tensor->address, below, &footprint->first) &&
           !__builtin_add_overflow(tensor->address, above, &footprint->last);
}

static bool is_bounded(const TilecTensor *tensor)
{
    int64_t stride_limit = bounded_stride_bytes >> __builtin_ctzll(element_bytes(tensor));
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] < 1 || tensor->shape[axis] >= bounded_extent)
            return false;
        if (tensor->shape[axis] > 1 && (tensor->strides[axis] < 1 || tensor->strides[axis] >= stride_limit))
            return false;
    }
    return true;
}

/* The union of the bits of the addresses at which rows start. */
static uint64_t row_start_bits(const TilecTensor *tensor, int contiguous)
{
    uint64_t strides = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (axis != contiguous && tensor->shape[axis] > 1)
            strides |= (uint64_t)tensor->strides[axis];
    return tensor->address | strides * element_bytes(tensor);
}

static uint64_t row_bytes(const TilecTensor *tensor, int contiguous)
{
    return contiguous < 0 ? 0 : (uint64_t)tensor->shape[contiguous] * element_bytes(tensor);
}

bool strided_satisfies(const TilecTensor *tensor, TilecFacts facts)
{
    if (facts.contiguous >= 0 && tensor->shape[facts.contiguous] > 1 && tensor->strides[facts.contiguous] != 1)
        return false;
    uint64_t bits = row_start_bits(tensor, facts.contiguous) | (facts.whole ? row_bytes(tensor, facts.contiguous) : 0);
    if (facts.aligned && (bits & (uint64_t)(facts.aligned - 1)))
        return false;
    return !facts.bounded || is_bounded(tensor);
}

/* The last axis that steps by one element, or else the last that never steps. */
static int contiguous_axis(const TilecTensor *tensor)
{
    for (int axis = tensor->rank - 1; axis >= 0; axis--)
        if (tensor->shape[axis] > 1 && tensor->strides[axis] == 1)
            return axis;
    for (int axis = tensor->rank - 1; axis >= 0; axis--)
        if (tensor->shape[axis] <= 1)
            return axis;
    return -1;
}

/* A tensor with many rows, and no second long axis, costs more only if they start within a sector. */
static bool has_unaligned_pitch(const TilecTensor *tensor, int contiguous, uint64_t start_bits)
{
    enum { LINE_BYTES = 128, SECTOR_BYTES = 32, LONG_AXIS = 1024 };
    int long_axes = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        long_axes += tensor->shape[axis] >= LONG_AXIS;
    bool has_many_rows = long_axes > (tensor->shape[contiguous] >= LONG_AXIS);
    uint64_t unit = long_axes > 1 ? LINE_BYTES : SECTOR_BYTES;
    return has_many_rows && start_bits % unit != 0;
}

TilecFacts tilec_tensor_facts(const TilecTensor *tensor)
{
    if ((unsigned)tensor->type >= NUMBER_TYPES || tensor->rank < 0 || tensor->rank > TILEC_MAX_RANK)
        return (TilecFacts){.contiguous = -1};
    TilecFacts facts = {.contiguous = contiguous_axis(tensor), .bounded = is_bounded(tensor)};
    uint64_t start_bits = row_start_bits(tensor, facts.contiguous);
    int aligned = 1 << __builtin_ctzll(start_bits | 16);
    if (facts.contiguous >= 0 && aligned >= 4) {
        facts.aligned = aligned;
        facts.whole = (row_bytes(tensor, facts.contiguous) & (uint64_t)(aligned - 1)) == 0;
        facts.unaligned_pitch = has_unaligned_pitch(tensor, facts.contiguous, start_bits);
    }
    return facts;
}

/* A rank that no tensor can have is kept, for the launch to refuse. */
void tilec_set_tensor(TilecArgument *argument, const void *data, TilecType type, int rank, const int64_t *shape,
                      const int64_t *strides)
{
    TilecTensor *tensor = &argument->tensor;
    argument->kind = TILEC_TENSOR;
    tensor->address = (uintptr_t)data;
    tensor->type = type;
    tensor->rank = rank;
    int axes = rank < TILEC_MAX_RANK ? rank : TILEC_MAX_RANK;
    uint64_t packed = 1;
    for (int axis = axes - 1; axis >= 0; axis--) {
        tensor->shape[axis] = shape[axis];
        tensor->strides[axis] = strides ? strides[axis] : (int64_t)packed;
        packed *= (uint64_t)shape[axis];
    }
}
