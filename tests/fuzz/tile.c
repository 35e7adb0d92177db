/* Any .tile file is refused with an error, or else gives IR that verifies, round-trips and is safe to interpret. */
#include "frontend/frontend.h"
#include "ir/verify/verify.h"
#include "tests/fuzz/module_checks.h"

/* What follows a form feed in the input serves as each file whose name begins with i. No real file is read. */
static const char *read_import(void *context, Arena *arena, const char *path, const char **bytes, size_t *length)
{
    (void)arena;
    const Source *second = context;
    if (!second->text || *path != 'i')
        return "no such file";
    *bytes = second->text;
    *length = second->length;
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena *arena = arena_create();
    const char *bytes = arena_string(arena, (const char *)data, size);
    const char *feed = memchr(bytes, '\f', size);
    size_t length = feed ? (size_t)(feed - bytes) : size;
    Source second = feed ? (Source){.text = feed + 1, .length = size - length - 1} : (Source){0};

    Diagnostics diagnostics = {.arena = arena};
    SourceInput input = {
        .path = "main.tile", .bytes = bytes, .length = length, .read = read_import, .context = &second};
    const Program *program = frontend_parse(arena, &diagnostics, &input);
    const Module *module = program ? frontend_lower(arena, &diagnostics, program, &(LowerOptions){0}) : NULL;
    if (module)
        verify_module(&diagnostics, SEVERITY_BUG, module);
    check_module(&diagnostics, module);
    arena_destroy(arena);
    return 0;
}
