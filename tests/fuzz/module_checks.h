/* What must hold of a module, or of the refusal to make one, whichever reader it came from. */
#ifndef TILEC_TESTS_FUZZ_MODULE_CHECKS_H
#define TILEC_TESTS_FUZZ_MODULE_CHECKS_H

#include "ir/interpret/interpret.h"
#include "ir/read/read.h"
#include "ir/text/print.h"
#include "tests/fuzz/harness.h"

#include <string.h>

enum { EXTENT = 3, MAX_TENSOR_ELEMENTS = 1 << 14, WORK_LIMIT = 1 << 14 };

static inline const char *messages_of(const Diagnostics *diagnostics)
{
    Text text = {.arena = diagnostics->arena};
    diagnostics_render(diagnostics, &text);
    return text_string(&text);
}

static inline void check_outcome(const Diagnostics *diagnostics, bool succeeded)
{
    const char *messages = messages_of(diagnostics);
    require(!diagnostics->bugs, "no input is a bug in tilec", messages);
    require(succeeded == !diagnostics->errors, "there is an error exactly when it fails", messages);
}

static inline void check_round_trip(Arena *arena, const Module *module)
{
    Text first = {.arena = arena};
    print_module(&first, module);
    Diagnostics diagnostics = {.arena = arena};
    Source source = {"printed.tir", text_string(&first), first.length};
    const Module *again = read_module(arena, &diagnostics, &source);
    require(again, "printed IR reads back", messages_of(&diagnostics));

    Text second = {.arena = arena};
    print_module(&second, again);
    require(strcmp(source.text, text_string(&second)) == 0, "it prints the same again", source.text);
}

/* Gives the tensor exactly the memory that it needs, so that a sanitiser sees any stray access. */
static inline bool allocate_tensor(Arena *arena, HostArgument *tensor, Type type)
{
    int64_t count = 1;
    for (int axis = type.shape.rank - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] < 0 || tensor->shape[axis] > MAX_TENSOR_ELEMENTS || count > MAX_TENSOR_ELEMENTS)
            return false;
        tensor->stride[axis] = count;
        count *= tensor->shape[axis];
    }
    tensor->data = count <= MAX_TENSOR_ELEMENTS ? arena_alloc(arena, (size_t)(count * elem_bytes(type.elem))) : NULL;
    return tensor->data != NULL;
}

static inline void check_line(void *context, const char *line)
{
    (void)context;
    require(line, "a printed line is a string", "");
}

static inline void check_run(Arena *arena, const Kernel *kernel)
{
    int64_t *extents = NEW_ARRAY(arena, int64_t, kernel->ids);
    int extent_count = 0;
    int parameter_count = 0;
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_EXTENT)
            extents[extent_count++] = EXTENT;
        parameter_count += op->kind == OP_SCALAR || op->kind == OP_TENSOR;
    }
    Invocation call = {.extents = extents, .sm_count = 2, .work_limit = WORK_LIMIT, .print = check_line};
    call.arguments = NEW_ARRAY(arena, HostArgument, parameter_count);
    interpret_signature(kernel, &call, NULL);
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_TENSOR &&
            !allocate_tensor(arena, &call.arguments[attr_int(op, ATTR_INDEX, 0)], result(op, 0)->type))
            return;
    }
    Diagnostics diagnostics = {.arena = arena};
    check_outcome(&diagnostics, interpret(&diagnostics, kernel, &call));
}

/* `module` is null if the reader refused. */
static inline void check_module(const Diagnostics *diagnostics, const Module *module)
{
    check_outcome(diagnostics, module != NULL);
    if (!module || !module->kernels.count)
        return;
    check_round_trip(diagnostics->arena, module);
    FOR_EACH (each, &module->kernels)
        check_run(diagnostics->arena, *each);
}

#endif
