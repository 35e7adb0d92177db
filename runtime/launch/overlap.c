/* Where a call's tensors lie: each must be addressable, and one that is written must share nothing. */
#include "runtime/launch/argument_checks.h"

#include "runtime/launch/strided.h"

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
    else if (parameter->role != TILEC_IN && strided_overlaps_itself(tensor))
        call_refuse(call, "'%s' is written, but its own positions overlap", parameter->name);
    else
        return true;
    return call_show_tensor(call, index);
}

static bool refuse_overlap(const Call *call, int written, int other)
{
    call_refuse(call, "'%s' is written, but overlaps '%s' (one inout parameter works in place)",
                parameter_at(call, written)->name, parameter_at(call, other)->name);
    call_show_tensor(call, written);
    return call_show_tensor(call, other);
}

bool call_check_placement(const Call *call)
{
    struct {
        int index;
        Footprint footprint;
    } seen[LIMIT_PARAMETERS], *next = seen;

    FOR_EACH (demand, &call->variant->demands) {
        int index = next->index = demand->parameter;
        const TilecTensor *tensor = call_tensor(call, index);
        if (strided_is_empty(tensor))
            continue;
        if (!check_tensor(call, index, &next->footprint))
            return false;
        bool written = parameter_at(call, index)->role != TILEC_IN;
        for (__typeof__(next) other = seen; other < next; other++)
            if ((written || parameter_at(call, other->index)->role != TILEC_IN) &&
                strided_overlap(tensor, next->footprint, call_tensor(call, other->index), other->footprint))
                return written ? refuse_overlap(call, index, other->index) : refuse_overlap(call, other->index, index);
        next++;
    }
    return true;
}
