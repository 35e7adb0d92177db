/* What a call must meet once its variant is evaluated: the shapes, the assertions, and room for the scratch tensors. */
#include "runtime/launch/argument_checks.h"

#include "runtime/launch/columns.h"
#include "runtime/launch/strided.h"

#include <inttypes.h>

static void show_extent_origin(const Call *call, int extent)
{
    if (is_given(call, extent)) {
        error_append(call->error, ", as given");
        return;
    }
    FOR_EACH (spec, &call->variant->specs) {
        const TilecParameter *parameter = parameter_at(call, spec->parameter);
        for (int axis = 0; axis < spec->rank; axis++) {
            if (spec->binds[axis] != extent || given_extent(call, spec, axis) == NO_EXTENT)
                continue;
            if (!parameter->is_list)
                error_append(call->error, ", %s axis %d of '%s'", counts_pairs(parameter, axis) ? "twice" : "like",
                             axis, parameter->name);
            else
                error_append(call->error, ", as the list '%s' has it", parameter->name);
            return;
        }
    }
}

static bool refuse_shape(const Call *call, const TensorSpec *spec, int axis)
{
    const TilecTensor *tensor = call_tensor(call, spec->parameter);
    int slot = spec->shape[axis];
    call_refuse(call, "'%s' has shape ", parameter_at(call, spec->parameter)->name);
    error_append_list(call->error, tensor->shape, tensor->rank);
    error_append(call->error, ", but axis %d must be ", axis);
    if (is_extent(call, slot))
        error_append(call->error, "%s = ", parameter_at(call, slot)->name);
    error_append(call->error, "%" PRId64, (int64_t)call->slots[slot]);
    if (is_extent(call, slot))
        show_extent_origin(call, slot);
    if (counts_pairs(parameter_at(call, spec->parameter), axis))
        error_append(call->error, ", since it counts pairs of e2m1");
    return false;
}

static bool check_shapes(const Call *call)
{
    FOR_EACH (spec, &call->variant->specs) {
        bool is_list = parameter_at(call, spec->parameter)->is_list;
        if (is_list && !call_check_list(call, spec))
            return false;
        if (is_list || !is_given(call, spec->parameter))
            continue;
        const TilecTensor *tensor = call_tensor(call, spec->parameter);
        for (int axis = 0; axis < tensor->rank; axis++)
            if ((uint64_t)tensor->shape[axis] != call->slots[spec->shape[axis]])
                return refuse_shape(call, spec, axis);
    }
    return true;
}

bool call_refuse_assertion(const Call *call, const Assertion *assertion)
{
    call_refuse(call, "the assertion%s%s failed%s%s", *assertion->place ? " at " : "", assertion->place,
                *assertion->text ? ": " : "", assertion->text);
    int shown = 0;
    for (int i = 0; i < call->kernel->parameters.count; i++)
        if (is_extent(call, i))
            error_append(call->error, "%s%s = %" PRIu64, shown++ ? ", " : " (", parameter_at(call, i)->name,
                         call->slots[i]);
    if (shown)
        error_append(call->error, ")");
    return false;
}

static bool check_assertions(const Call *call)
{
    FOR_EACH (assertion, &call->variant->assertions)
        if (!assertion->is_step && !call->slots[assertion->holds])
            return call_refuse_assertion(call, assertion);
    return true;
}

bool call_lay_out(const Call *call, const char *name, const int *shape, TilecTensor *tensor, size_t *bytes)
{
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = (int64_t)call->slots[shape[axis]];
    return call_set_strides(call, name, tensor, bytes);
}

bool call_set_strides(const Call *call, const char *name, TilecTensor *tensor, size_t *bytes)
{
    bool negative = false;
    for (int axis = 0; axis < tensor->rank; axis++)
        negative = negative || tensor->shape[axis] < 0;
    if (!negative && (name ? strided_pack(tensor, bytes) : strided_pad(tensor, bytes)))
        return true;
    if (name)
        call_refuse(call, "'%s' would have shape ", name);
    else
        call_refuse(call, "a scratch tensor would have shape ");
    error_append_list(call->error, tensor->shape, tensor->rank);
    error_append(call->error, ", which %s", negative ? "has a negative extent" : "is too large");
    return false;
}

static bool lay_out_scratch(Call *call)
{
    enum { ALIGNMENT = 256 };
    call->block_bytes = call->zeroed_bytes = 0;
    for (int zeroed = 1; zeroed >= 0 && call->variant->scratch.count; zeroed--) {
        call->zeroed_bytes = call->block_bytes;
        for (int i = 0; i < call->variant->scratch.count; i++) {
            const Scratch *scratch = &call->variant->scratch.items[i];
            if ((scratch->fill != NO_SLOT && call->slots[scratch->fill] == 0) != zeroed)
                continue;
            call->scratch[i] = (TilecTensor){call->block_bytes, scratch->type, .rank = scratch->rank};
            if (!call_lay_out(call, NULL, scratch->shape, &call->scratch[i], &call->scratch_bytes[i]))
                return false;
            size_t bytes = (call->scratch_bytes[i] + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
            if (__builtin_add_overflow(call->block_bytes, bytes, &call->block_bytes))
                return call_refuse(call, "the scratch tensors would be too large");
        }
    }
    call->columns = call->block_bytes;
    return !__builtin_add_overflow(call->block_bytes, column_offset(call, call->variant->columns.count),
                                   &call->block_bytes) ||
           call_refuse(call, "the scratch tensors would be too large");
}

bool call_check_variant(Call *call)
{
    return check_shapes(call) && check_assertions(call) && lay_out_scratch(call) && call_rehearse(call);
}
