/* Any .tilebc file is refused with an error, or else becomes IR that round-trips and is safe to interpret. A file ends
 * with a zero byte, so any text after the last one serves as the signature. */
#include "frontend/bytecode.h"
#include "tests/fuzz/module_checks.h"

/* Every source file has the input's own bytes. */
static const char *read_input(void *input, Arena *arena, const char *path, const char **bytes, size_t *length)
{
    (void)arena;
    (void)path;
    *bytes = ((const SourceInput *)input)->bytes;
    *length = ((const SourceInput *)input)->length;
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena *arena = arena_create();
    Diagnostics diagnostics = {.arena = arena};
    SourceInput input = {"input.tilebc", (const char *)data, size, read_input, &input};
    while (input.length > 0 && data[input.length - 1] != 0)
        input.length--;
    const char *signature =
        input.length < size ? arena_string(arena, input.bytes + input.length, size - input.length) : NULL;

    const Bytecode *bytecode = bytecode_decode(arena, &diagnostics, &input);
    check_module(&diagnostics, bytecode ? bytecode_translate(arena, &diagnostics, bytecode, NULL, signature) : NULL);
    arena_destroy(arena);
    return 0;
}
