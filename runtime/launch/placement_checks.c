/* Where a call's tensors lie: each must be addressable, and one that is written must share nothing,
 * unless the code was compiled to allow it. */
#include "runtime/launch/argument_checks.h"

#include "runtime/launch/overlap_search.h"

#include <stdlib.h>

static bool is_written(const Call *call, Operand operand)
{
    return parameter_at(call, operand.parameter)->role != TILEC_IN;
}

static bool check_own_positions(const Call *call, Operand operand)
{
    bool may_overlap = !is_written(call, operand) || call->kernel->aliased[operand.parameter];
    Overlap overlap = may_overlap ? OVERLAP_NONE : overlap_within(operand_tensor(call, operand));
    if (overlap == OVERLAP_NONE)
        return true;
    call_refuse(call, "%s is written, but %s", operand_name(call, operand).text,
                overlap == OVERLAP_FOUND ? "its own positions overlap"
                                         : "its strides are too irregular to rule out that its own positions overlap");
    return call_show_tensor(call, operand);
}

static bool check_tensor(const Call *call, Operand operand, Footprint *footprint)
{
    const TilecTensor *tensor = operand_tensor(call, operand);
    const NumberType *type = &number_types[tensor->type];
    if (tensor->address == 0)
        call_refuse(call, "%s has a null address", operand_name(call, operand).text);
    else if (tensor->address & (uint64_t)(type->bytes - 1))
        call_refuse(call, "%s is not aligned to the %d bytes of %s", operand_name(call, operand).text, type->bytes,
                    type->name);
    else if (!strided_footprint(tensor, footprint))
        call_refuse(call, "%s reaches outside the address space", operand_name(call, operand).text);
    else
        return check_own_positions(call, operand);
    return call_show_tensor(call, operand);
}

/* A tensor that has been checked by itself. */
typedef struct Placed {
    Operand operand;
    Footprint footprint;
} Placed;

static bool check_pair(const Call *call, const Placed *a, const Placed *b)
{
    bool a_is_written = is_written(call, a->operand);
    Operand written = a_is_written ? a->operand : b->operand, other = a_is_written ? b->operand : a->operand;
    if (!is_written(call, written) ||
        (call->kernel->aliased[written.parameter] && call->kernel->aliased[other.parameter]))
        return true;
    Overlap overlap =
        overlap_between(operand_tensor(call, a->operand), a->footprint, operand_tensor(call, b->operand), b->footprint);
    if (overlap == OVERLAP_NONE)
        return true;
    OperandName name = operand_name(call, written), other_name = operand_name(call, other);
    if (overlap == OVERLAP_FOUND)
        call_refuse(call, "%s is written, but overlaps %s (%s)", name.text, other_name.text,
                    written.parameter == other.parameter ? "list each tensor once"
                                                         : "one inout parameter works in place");
    else
        call_refuse(call, "%s is written, but the strides are too irregular to rule out that it overlaps %s (copy one)",
                    name.text, other_name.text);
    call_show_tensor(call, written);
    return call_show_tensor(call, other);
}

static int compare_starts(const void *left, const void *right)
{
    const Placed *a = left, *b = right;
    return (a->footprint.first > b->footprint.first) - (a->footprint.first < b->footprint.first);
}

/* Lists bring too many tensors to try every pair. In the order of their addresses, each can meet only the next few. */
static bool check_pairs(const Call *call, Placed *placed, size_t count)
{
    enum { FEW = 32 };
    bool sorted = count > FEW;
    if (sorted)
        qsort(placed, count, sizeof *placed, compare_starts);
    for (const Placed *a = placed; a < placed + count; a++)
        for (const Placed *b = a + 1; b < placed + count && (!sorted || b->footprint.first <= a->footprint.last); b++)
            if (!check_pair(call, b, a))
                return false;
    return true;
}

static bool check_tensors(const Call *call, Placed *placed)
{
    Placed *next = placed;
    FOR_EACH (spec, &call->variant->specs) {
        TilecList tensors = argument_tensors(&call->arguments[spec->parameter]);
        for (int i = 0; i < tensors.count; i++) {
            if (strided_is_empty(&tensors.items[i]))
                continue;
            next->operand = (Operand){spec->parameter, i};
            if (!check_tensor(call, next->operand, &next->footprint))
                return false;
            next++;
        }
    }
    return check_pairs(call, placed, (size_t)(next - placed));
}

bool call_check_placement(const Call *call)
{
    size_t count = 0;
    FOR_EACH (spec, &call->variant->specs)
        count += (size_t)argument_tensors(&call->arguments[spec->parameter]).count;
    Placed few[LIMIT_PARAMETERS], *many = count > LIMIT_PARAMETERS ? malloc(count * sizeof *many) : NULL;
    if (count > LIMIT_PARAMETERS && !many)
        return call_refuse(call, "out of memory");
    bool apart = check_tensors(call, many ? many : few);
    free(many);
    return apart;
}
