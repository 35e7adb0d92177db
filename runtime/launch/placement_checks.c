/* Where a call's tensors lie: each must be addressable, and one that is written must share nothing,
 * unless the code was compiled to allow it. */
#include "runtime/launch/argument_checks.h"

#include "runtime/launch/overlap_search.h"

static bool check_own_positions(const Call *call, int index)
{
    bool may_overlap = parameter_at(call, index)->role == TILEC_IN || call->kernel->aliased[index];
    Overlap overlap = may_overlap ? OVERLAP_NONE : overlap_within(call_tensor(call, index));
    if (overlap == OVERLAP_NONE)
        return true;
    call_refuse(call, "'%s' is written, but %s", parameter_at(call, index)->name,
                overlap == OVERLAP_FOUND ? "its own positions overlap"
                                         : "its strides are too irregular to rule out that its own positions overlap");
    return call_show_tensor(call, index);
}

static bool check_tensor(const Call *call, int index, Footprint *footprint)
{
    const TilecParameter *parameter = parameter_at(call, index);
    const TilecTensor *tensor = call_tensor(call, index);
    const NumberType *type = &number_types[tensor->type];
    if (tensor->address == 0)
        call_refuse(call, "'%s' has a null address", parameter->name);
    else if (tensor->address & (uint64_t)(type->bytes - 1))
        call_refuse(call, "'%s' is not aligned to the %d bytes of %s", parameter->name, type->bytes, type->name);
    else if (!strided_footprint(tensor, footprint))
        call_refuse(call, "'%s' reaches outside the address space", parameter->name);
    else
        return check_own_positions(call, index);
    return call_show_tensor(call, index);
}

/* A tensor that has been checked by itself. */
typedef struct Placed {
    int index;
    Footprint footprint;
} Placed;

static bool check_pair(const Call *call, Placed a, Placed b)
{
    bool a_is_written = parameter_at(call, a.index)->role != TILEC_IN;
    int written = a_is_written ? a.index : b.index, other = a_is_written ? b.index : a.index;
    if (parameter_at(call, written)->role == TILEC_IN ||
        (call->kernel->aliased[written] && call->kernel->aliased[other]))
        return true;
    Overlap overlap = overlap_between(call_tensor(call, a.index), a.footprint, call_tensor(call, b.index), b.footprint);
    if (overlap == OVERLAP_NONE)
        return true;
    const char *name = parameter_at(call, written)->name, *other_name = parameter_at(call, other)->name;
    if (overlap == OVERLAP_FOUND)
        call_refuse(call, "'%s' is written, but overlaps '%s' (one inout parameter works in place)", name, other_name);
    else
        call_refuse(call,
                    "'%s' is written, but the strides are too irregular to rule out that it overlaps '%s' (copy one)",
                    name, other_name);
    call_show_tensor(call, written);
    return call_show_tensor(call, other);
}

bool call_check_placement(const Call *call)
{
    Placed placed[LIMIT_PARAMETERS], *next = placed;
    FOR_EACH (spec, &call->variant->specs) {
        next->index = spec->parameter;
        if (strided_is_empty(call_tensor(call, next->index)))
            continue;
        if (!check_tensor(call, next->index, &next->footprint))
            return false;
        for (const Placed *other = placed; other < next; other++)
            if (!check_pair(call, *next, *other))
                return false;
        next++;
    }
    return true;
}
