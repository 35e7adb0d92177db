/* Holds arguments against a kernel's description: first each by itself, then together in a variant. */
#include "runtime/launch/argument_checks.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

bool call_refuse(const Call *call, const char *format, ...)
{
    error_set(call->error, "%s: ", call->kernel->name);
    va_list arguments;
    va_start(arguments, format);
    error_vappend(call->error, format, arguments);
    va_end(arguments);
    return false;
}

OperandName operand_name(const Call *call, Operand operand)
{
    const TilecParameter *parameter = parameter_at(call, operand.parameter);
    OperandName name;
    snprintf(name.text, sizeof name.text, parameter->is_list ? "'%s[%d]'" : "'%s'", parameter->name, operand.item);
    return name;
}

bool call_show_tensor(const Call *call, Operand operand)
{
    const TilecTensor *tensor = operand_tensor(call, operand);
    error_append(call->error, "; %s has shape ", operand_name(call, operand).text);
    error_append_list(call->error, tensor->shape, tensor->rank);
    error_append(call->error, ", strides ");
    error_append_list(call->error, tensor->strides, tensor->rank);
    error_append(call->error, " and address 0x%" PRIx64, tensor->address);
    return false;
}

static bool refuse_kind(const Call *call, int index, const char *wanted)
{
    TilecKind kind = call->arguments[index].kind;
    const char *given = kind == TILEC_TENSOR    ? "a tensor"
                        : kind == TILEC_LIST    ? "a list"
                        : kind == TILEC_EXTENTS ? "a list of numbers"
                                                : "a number";
    return call_refuse(call, "'%s' must be %s, not %s", parameter_at(call, index)->name, wanted, given);
}

static bool take_operand(const Call *call, Operand operand)
{
    const TilecParameter *parameter = parameter_at(call, operand.parameter);
    const TilecTensor *tensor = operand_tensor(call, operand);
    if (tensor->type != parameter->type) {
        const char *name = tilec_type_name(tensor->type);
        return call_refuse(call, "%s holds %s, but must hold %s%s", operand_name(call, operand).text,
                           name ? name : "an unknown type", tilec_type_name(parameter->type),
                           parameter->type == TILEC_E2M1X2 ? ", with two e2m1 in each byte" : "");
    }
    if (tensor->rank != parameter->rank)
        return call_refuse(call, "%s has rank %d, but its shape must have rank %d", operand_name(call, operand).text,
                           tensor->rank, parameter->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0)
            return call_refuse(call, "axis %d of %s has the negative extent %" PRId64, axis,
                               operand_name(call, operand).text, tensor->shape[axis]);
    return true;
}

static bool take_count(const Call *call, int index, int count)
{
    return (count >= 0 && count <= TILEC_MAX_ITEMS) ||
           call_refuse(call, "'%s' has %d items, and a list has from 0 to %d", parameter_at(call, index)->name, count,
                       TILEC_MAX_ITEMS);
}

static bool take_tensors(const Call *call, int index)
{
    const TilecArgument *argument = &call->arguments[index];
    if (!parameter_at(call, index)->is_list)
        return argument->kind == TILEC_TENSOR ? take_operand(call, (Operand){.parameter = index})
                                              : refuse_kind(call, index, "a tensor");
    if (argument->kind != TILEC_LIST)
        return refuse_kind(call, index, "a list of tensors");
    bool taken = take_count(call, index, argument->list.count);
    for (int i = 0; taken && i < argument->list.count; i++)
        taken = take_operand(call, (Operand){index, i});
    return taken;
}

static bool take_extents(Call *call, int index)
{
    TilecExtents extents = call->arguments[index].extents;
    const char *name = parameter_at(call, index)->name;
    if (!take_count(call, index, extents.count))
        return false;
    if (extents.count && !extents.items)
        return call_refuse(call, "the values of '%s' are null", name);
    for (int i = 0; i < extents.count; i++)
        if (extents.items[i] < 0)
            return call_refuse(call, "the extent '%s[%d]' is %" PRId64 ", but cannot be negative", name, i,
                               extents.items[i]);
    call->slots[index] = (uint64_t)extents_total(extents);
    return true;
}

static bool take_number(Call *call, int index)
{
    const TilecParameter *parameter = parameter_at(call, index);
    const TilecArgument *argument = &call->arguments[index];
    const NumberType *type = &number_types[parameter->type];
    uint64_t bits = argument->unsigned_integer;
    if (parameter->is_list && gives_extents(call, index))
        return take_extents(call, index);
    if (argument->kind == TILEC_REAL) {
        call->slots[index] = number_convert(parameter->type, TILEC_F64, bits);
        return type->digits || call_refuse(call, "'%s' is %s, so it cannot take the float %g", parameter->name,
                                           type->name, argument->real);
    }
    if (argument->kind != TILEC_INTEGER && argument->kind != TILEC_UNSIGNED)
        return refuse_kind(call, index, "a number");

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
            if (!(is_tensor ? take_tensors(call, i) : take_number(call, i)))
                return false;
        } else if (parameter->role == TILEC_SCALAR || (is_tensor && !inferring)) {
            return call_refuse(call, "the %s '%s' was not given",
                               parameter->is_list ? "list"
                               : is_tensor        ? "tensor"
                                                  : "scalar",
                               parameter->name);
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
        if (parameter->is_list) {
            arguments[spec->parameter] = (TilecArgument){TILEC_LIST, .list.count = (int)call.slots[spec->shape[0]]};
            continue;
        }
        TilecTensor tensor = {.type = parameter->type, .rank = parameter->rank};
        size_t bytes = 0;
        if (!call_lay_out(&call, parameter->name, spec->shape, &tensor, &bytes))
            return false;
        arguments[spec->parameter] = (TilecArgument){.kind = TILEC_TENSOR, .tensor = tensor};
    }
    for (int i = 0; i < count; i++)
        if (is_extent(&call, i) && !gives_extents(&call, i))
            arguments[i] = (TilecArgument){.kind = TILEC_INTEGER, .integer = (int64_t)call.slots[i]};
    return true;
}

bool tilec_infer_items(const TilecKernel *kernel, const TilecArgument *arguments, int count, int sm_count,
                       int parameter, TilecTensor *items, TilecError *error)
{
    Call call;
    start_call(&call, kernel, arguments, count, any_gpu(sm_count), error);
    if (!take_arguments(&call, true) || !call_choose_variant(&call, true))
        return false;
    FOR_EACH (spec, &call.variant->specs)
        if (spec->parameter == parameter && parameter_at(&call, parameter)->is_list &&
            arguments[parameter].kind == TILEC_LIST &&
            (uint64_t)arguments[parameter].list.count == call.slots[spec->shape[0]])
            return call_lay_out_items(&call, spec, items);
    return call_refuse(&call, "argument %d is not a list that tilec_infer has counted", parameter);
}
