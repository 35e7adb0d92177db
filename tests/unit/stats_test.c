/* Statistics of a hand-written module, whose counts are known. */
#include "ir/core/build.h"
#include "src/driver/stats.h"
#include "src/support/json.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const char ptx[] = ".version 7.8\n.target sm_80\n.address_size 64\n.file 1 \"k.tile\"\n"
                          ".visible .entry k_0_longer()\n{\n ret;\n}\n"
                          ".visible .entry k_0(\n .param .u64 p\n)\n.maxntid 64\n{\n"
                          " .reg .b64 %rd<2>;\n .reg .b32 %r<2>;\n"
                          " .loc 1 2 3\n ld.param.u64 %rd1, [p]; // add; {\n"
                          "$L__BB0_1:\n"
                          " {\n .reg .pred q;\n again: ld.volatile.global.v2.u32 {%r0, %r1}, [%rd1];\n"
                          " setp.ne.u32 q, %r0, %r1; @!q bra again;\n}\n"
                          " ret;\n}\n";

/* Null after an error. */
static const char *stats_of(Arena *arena, const char *code)
{
    Kernel *kernel = kernel_create(arena, "k", (Span){0});
    Builder b = builder_at_end(kernel, kernel->body);
    Op *launch = build_op(&b, OP_LAUNCH, NULL, 0);
    attr_set(kernel, launch, ATTR_WARPS, 2);
    attr_set(kernel, launch, ATTR_SHARED_BYTES, 640);
    Variant variant = {.kernel = kernel};
    PUSH(arena, &variant.entries, (Entry){.symbol = "k_0", .launch = launch});

    Text out = {.arena = arena};
    bool ok = stats_write(arena, &(Diagnostics){.arena = arena}, target_named("sm_80"), &variant, &(Suitability){0}, 1,
                          code, &out);
    return ok ? text_string(&out) : NULL;
}

static void counts_instructions_without_ptxas(void **state)
{
    setenv("TILEC_PTXAS", "", 1);
    json_t *stats = json_loads(stats_of(*state, ptx), 0, NULL), *opcodes;
    int warps, shared_bytes, instructions;
    assert_int_equal(json_unpack(stats, "{s:[{s:[{s:i, s:i, s:n, s:i, s:o}]}]}", "variants", "entries", "warps", &warps,
                                 "shared_bytes", &shared_bytes, "registers", "ptx_instructions", &instructions,
                                 "ptx_opcodes", &opcodes),
                     0);
    assert_int_equal(warps, 2);
    assert_int_equal(shared_bytes, 640);
    assert_int_equal(instructions, 5);
    Text text = {.arena = *state};
    json_put(&text, opcodes, 0);
    assert_string_equal(text_string(&text), "{\"bra\": 1, \"ld\": 2, \"ret\": 1, \"setp\": 1}");
    json_decref(stats);
}

static void asks_ptxas(void **state)
{
    unsetenv("TILEC_PTXAS");
    const char *json = stats_of(*state, ptx);
    assert_non_null(json);
    if (strstr(json, "\"ptxas_remarks\": null"))
        skip();
    assert_null(strstr(json, "null"));
    assert_non_null(strstr(json, "\"spill_bytes\": 0"));
    assert_null(stats_of(*state, "no PTX"));
}

static void a_named_ptxas_must_exist(void **state)
{
    setenv("TILEC_PTXAS", "./absent", 1);
    assert_null(stats_of(*state, ptx));
}

static int create_arena(void **state)
{
    *state = arena_create();
    return 0;
}

static int destroy_arena(void **state)
{
    arena_destroy(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_instructions_without_ptxas),
        cmocka_unit_test(asks_ptxas),
        cmocka_unit_test(a_named_ptxas_must_exist),
    };
    return cmocka_run_group_tests(tests, create_arena, destroy_arena);
}
