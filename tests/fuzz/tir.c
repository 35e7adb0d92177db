/* Any .tir file is refused with an error, or else round-trips and is safe to interpret. */
#include "tests/fuzz/module_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena *arena = arena_create();
    Diagnostics diagnostics = {.arena = arena};
    Source source = {"input.tir", arena_string(arena, (const char *)data, size), size};
    check_module(&diagnostics, read_module(arena, &diagnostics, &source));
    arena_destroy(arena);
    return 0;
}
