/* Runs an instance on the CPU. The runtime's own binder checks the arguments, so a call that the interpreter takes is
 * one that the launcher takes, and a refusal reads the same on both. */
#include "ir/core/scalar.h"
#include "ir/interpret/interpret.h"
#include "src/driver/driver.h"

#include <string.h>

/* The arguments of one call, with every extent filled in. */
typedef struct Bound {
    const TilecParameter *parameters;
    TilecArgument *arguments;
    int count;
} Bound;

static bool bind_arguments(Arena *arena, const TilecModule *interface, const TilecArgument *arguments, int count,
                           int sm_count, Bound *bound, TilecError *error)
{
    const TilecKernel *kernel = tilec_module_find(interface, NULL, error);
    if (!kernel || !tilec_check(kernel, arguments, count, sm_count, error))
        return false;
    bound->parameters = tilec_kernel_parameters(kernel, &bound->count);
    bound->arguments = NEW_ARRAY(arena, TilecArgument, bound->count);
    for (int i = 0; i < count && bound->parameters[i].role != TILEC_EXTENT; i++)
        bound->arguments[i] = arguments[i];
    return tilec_infer(kernel, bound->arguments, bound->count, sm_count, error);
}

static HostArgument host_tensor(const TilecTensor *tensor)
{
    HostArgument host = {.data = (void *)(uintptr_t)tensor->address};
    memcpy(host.shape, tensor->shape, sizeof host.shape);
    memcpy(host.stride, tensor->strides, sizeof host.stride);
    return host;
}

static HostArgument host_list(Arena *arena, TilecList list)
{
    HostArgument *items = NEW_ARRAY(arena, HostArgument, list.count);
    for (int i = 0; i < list.count; i++)
        items[i] = host_tensor(&list.items[i]);
    return (HostArgument){.items = items, .item_count = list.count};
}

static HostArgument host_argument(Arena *arena, const TilecArgument *given, Elem elem)
{
    HostArgument host = {0};
    switch (given->kind) {
    case TILEC_TENSOR: return host_tensor(&given->tensor);
    case TILEC_LIST: return host_list(arena, given->list);
    case TILEC_INTEGER: host.bits = scalar_evaluate(OP_CONVERT, elem, ELEM_I64, &given->unsigned_integer); break;
    case TILEC_UNSIGNED: host.bits = scalar_evaluate(OP_CONVERT, elem, ELEM_U64, &given->unsigned_integer); break;
    case TILEC_REAL: host.bits = scalar_from_double(elem, given->real); break;
    case TILEC_EXTENTS:
    case TILEC_ABSENT: break;
    }
    return host;
}

static HostArgument *host_arguments(Arena *arena, const Bound *bound)
{
    HostArgument *host = NEW_ARRAY(arena, HostArgument, bound->count);
    for (int i = 0; i < bound->count; i++)
        host[i] = host_argument(arena, &bound->arguments[i], (Elem)bound->parameters[i].type);
    return host;
}

static const int64_t *extents_of(Arena *arena, const Kernel *kernel, const Bound *bound)
{
    VEC(int64_t) extents = {0};
    FOR_OPS (op, kernel->body) {
        for (int i = 0; op->kind == OP_EXTENT && i < bound->count; i++) {
            const TilecParameter *parameter = &bound->parameters[i];
            if (parameter->role == TILEC_EXTENT && strcmp(parameter->name, attr_string(op, ATTR_NAME)) == 0)
                PUSH(arena, &extents, bound->arguments[i].integer);
        }
    }
    return extents.items;
}

/* Of the kernels whose choices serve the call, the last assumes least about the tensors. */
static void run_chosen(Call *call, const Module *module, const Bound *bound, Invocation invocation)
{
    for (int i = module->kernels.count - 1; i >= 0; i--) {
        const Kernel *kernel = module->kernels.items[i];
        invocation.extents = extents_of(call->arena, kernel, bound);
        invocation.arguments = host_arguments(call->arena, bound);
        if (interpret_signature(kernel, &invocation, NULL))
            continue;
        invocation.arguments = host_arguments(call->arena, bound);
        interpret(&call->diagnostics, kernel, &invocation);
        return;
    }
    report_bug(&call->diagnostics, NOWHERE, "the runtime accepts a call that no compiled choice of knobs serves");
}

void tilec_report_set_interrupt(TilecReport *report, TilecInterrupted *interrupted, void *context)
{
    report->interrupted = interrupted;
    report->interrupt_context = context;
}

bool tilec_interpret(TilecReport *report, const TilecInstance *instance, const TilecArgument *arguments, int count,
                     int sm_count, TilecPrint *print, void *context)
{
    const TilecModule *interface = tilec_instance_interface(report, instance);
    if (!interface)
        return false;
    Call call;
    call_begin(&call, report, NULL);
    Bound bound;
    TilecError error;
    if (bind_arguments(call.arena, interface, arguments, count, sm_count, &bound, &error))
        run_chosen(&call, &instance->module, &bound,
                   (Invocation){.sm_count = sm_count,
                                .print = print,
                                .context = context,
                                .interrupted = report->interrupted,
                                .interrupt_context = report->interrupt_context});
    else
        report_error(&call.diagnostics, NOWHERE, "%s", error.message);
    return call_end(&call);
}
