/* Holds arguments against a kernel's description: first each by itself, then together in a variant. */
#include "runtime/launch/argument_checks.h"

#include <inttypes.h>
#include <limits.h>

bool call_refuse(const Call *call, const char *format, ...)
{
    error_set(call->error, "%s: ", call->kernel->name);
    va_list arguments;
    va_start(arguments, format);
    error_vappend(call->error, format, arguments);
    va_end(arguments);
    return false;
}

bool call_show_tensor(const Call *call, int index)
{
    const TilecTensor *tensor = call_tensor(call, index);
    error_append(call->error, "; '%s' has shape ", parameter_at(call, index)->name);
    error_append_list(call->error, tensor->shape, tensor->rank);
    error_append(call->error, ", strides ");
    error_append_list(call->error, tensor->strides, tensor->rank);
    error_append(call->error, " and address 0x%" PRIx64, tensor->address);
    return false;
}

static bool take_tensor(const Call *call, int index)
{
    const TilecParameter *parameter = parameter_at(call, index);
    const TilecTensor *tensor = call_tensor(call, index);
    if (call->arguments[index].kind != TILEC_TENSOR)
        return call_refuse(call, "'%s' must be a tensor, not a number", parameter->name);
    if (tensor->type != parameter->type) {
        const char *name = tilec_type_name(tensor->type);
        return call_refuse(call, "'%s' holds %s, but must hold %s%s", parameter->name, name ? name : "an unknown type",
                           tilec_type_name(parameter->type),
                           parameter->type == TILEC_E2M1X2 ? ", with two e2m1 in each byte" : "");
    }
    if (tensor->rank != parameter->rank)
        return call_refuse(call, "'%s' has rank %d, but its shape must have rank %d", parameter->name, tensor->rank,
                           parameter->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0)
            return call_refuse(call, "axis %d of '%s' has the negative extent %" PRId64, axis, parameter->name,
                               tensor->shape[axis]);
    return true;
}

static bool take_number(Call *call, int index)
{
    const TilecParameter *parameter = parameter_at(call, index);
    const TilecArgument *argument = &call->arguments[index];
    const NumberType *type = &number_types[parameter->type];
    uint64_t bits = argument->unsigned_integer;
    if (argument->kind == TILEC_REAL) {
        call->slots[index] = number_convert(parameter->type, TILEC_F64, bits);
        return type->digits || call_refuse(call, "'%s' is %s, so it cannot take the float %g", parameter->name,
                                           type->name, argument->real);
    }
    if (argument->kind != TILEC_INTEGER && argument->kind != TILEC_UNSIGNED)
        return call_refuse(call, "'%s' must be a number, not a tensor", parameter->name);

    bool negative = argument->kind == TILEC_INTEGER && argument->integer < 0;
    uint64_t converted = call->slots[index] = number_convert(parameter->type, negative ? TILEC_I64 : TILEC_U64, bits);
    if (negative && parameter->role == TILEC_EXTENT)
        return call_refuse(call, "the extent '%s' is %" PRId64 ", but cannot be negative", parameter->name,
                           argument->integer);
    if (type->digits || (converted == bits && negative == (type->is_signed && (int64_t)bits < 0)))
        return true;
    return call_refuse(call, "'%s' is %s, which cannot hold %s%" PRIu64, parameter->name, type->name,
                       negative ? "-" : "", negative ? -bits : bits);
}

/* When `inferring`, tensors may be absent. */
static bool take_arguments(Call *call, bool inferring)
{
    int count = call->kernel->parameters.count;
    if (call->count > count || (inferring && call->count < count))
        return call_refuse(call, "there are %d arguments for %d parameters and extents", call->count, count);
    for (int i = 0; i < count; i++) {
        const TilecParameter *parameter = parameter_at(call, i);
        bool is_tensor = parameter_is_tensor(parameter);
        if (is_given(call, i)) {
            if (!(is_tensor ? take_tensor(call, i) : take_number(call, i)))
                return false;
        } else if (parameter->role == TILEC_SCALAR || (is_tensor && !inferring)) {
            return call_refuse(call, "the %s '%s' was not given", is_tensor ? "tensor" : "scalar", parameter->name);
        }
    }
    return true;
}

static void start_call(Call *call, const TilecKernel *kernel, const TilecArgument *arguments, int count, Gpu gpu,
                       TilecError *error)
{
    call->kernel = kernel;
    call->arguments = arguments;
    call->count = count;
    call->gpu = gpu;
    call->error = error;
}

bool call_prepare(Call *call, const TilecKernel *kernel, const TilecArgument *arguments, int count, Gpu gpu,
                  TilecError *error)
{
    start_call(call, kernel, arguments, count, gpu, error);
    return take_arguments(call, false) && call_choose_variant(call, false) && call_check_placement(call);
}

static Gpu any_gpu(int sm_count)
{
    return (Gpu){.sm_count = sm_count, .shared_bytes = INT_MAX};
}

bool tilec_check(const TilecKernel *kernel, const TilecArgument *arguments, int count, int sm_count, TilecError *error)
{
    Call call;
    return call_prepare(&call, kernel, arguments, count, any_gpu(sm_count), error);
}

bool tilec_infer(const TilecKernel *kernel, TilecArgument *arguments, int count, int sm_count, TilecError *error)
{
    Call call;
    start_call(&call, kernel, arguments, count, any_gpu(sm_count), error);
    if (!take_arguments(&call, true) || !call_choose_variant(&call, true))
        return false;
    FOR_EACH (spec, &call.variant->specs) {
        if (is_given(&call, spec->parameter))
            continue;
        const TilecParameter *parameter = parameter_at(&call, spec->parameter);
        TilecTensor tensor = {.type = parameter->type, .rank = parameter->rank};
        size_t bytes = 0;
        if (!call_lay_out(&call, parameter->name, spec->shape, &tensor, &bytes))
            return false;
        arguments[spec->parameter] = (TilecArgument){.kind = TILEC_TENSOR, .tensor = tensor};
    }
    for (int i = 0; i < count; i++)
        if (is_extent(&call, i))
            arguments[i] = (TilecArgument){.kind = TILEC_INTEGER, .integer = (int64_t)call.slots[i]};
    return true;
}
