/* The interpreter. Most behaviours are files in which each `// => ` gives the next line that must be printed. */
#include "tests/unit/tir.h"

#include "ir/core/scalar.h"
#include "ir/interpret/interpret.h"

#include <glob.h>

enum { EXTENT = 5, SCALAR = 3, SM_COUNT = 2, MAX_PARAMETERS = 8 };

static void collect_line(void *lines, const char *line)
{
    text_format(lines, "%s\n", line);
}

/* A row-major tensor whose elements count up from 1. */
static void fill_counting(Arena *arena, HostArgument *tensor, Type type)
{
    int64_t count = 1;
    for (int axis = type.shape.rank - 1; axis >= 0; axis--) {
        tensor->stride[axis] = count;
        count *= tensor->shape[axis];
    }
    size_t bytes = (size_t)elem_bytes(type.elem);
    tensor->data = arena_alloc(arena, (size_t)count * bytes);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = scalar_from_double(type.elem, (double)i + 1);
        memcpy((char *)tensor->data + (size_t)i * bytes, &bits, bytes);
    }
}

/* Of vectors. The second has all but one of the elements, and the last has that. */
static void fill_list(Arena *arena, HostArgument *list, Elem elem)
{
    list->item_count = (int)list->shape[0];
    HostArgument *items = NEW_ARRAY(arena, HostArgument, list->item_count);
    items[1].shape[0] = list->shape[1] - 1;
    items[list->item_count - 1].shape[0] = 1;
    for (int i = 0; i < list->item_count; i++)
        fill_counting(arena, &items[i], type_tensor(elem, 1));
    list->items = items;
}

static Invocation standard_call(const Kernel *kernel)
{
    static const int64_t extents[] = {EXTENT, EXTENT, EXTENT};
    HostArgument *arguments = NEW_ARRAY(kernel->arena, HostArgument, MAX_PARAMETERS);
    Invocation call = {.extents = extents, .arguments = arguments, .sm_count = SM_COUNT};
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_SCALAR)
            arguments[attr_int(op, ATTR_INDEX, 0)].bits = scalar_from_double(result(op, 0)->type.elem, SCALAR);
    }
    interpret_signature(kernel, &call, NULL);
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_TENSOR && attr_has(op, ATTR_LIST))
            fill_list(kernel->arena, &arguments[attr_int(op, ATTR_INDEX, 0)], result(op, 0)->type.elem);
        else if (op->kind == OP_TENSOR)
            fill_counting(kernel->arena, &arguments[attr_int(op, ATTR_INDEX, 0)], result(op, 0)->type);
    }
    return call;
}

static void must_run(const Kernel *kernel, const Invocation *call)
{
    Diagnostics diagnostics = {.arena = kernel->arena};
    bool finished = interpret(&diagnostics, kernel, call);
    assert_string_equal(rendered(&diagnostics), "");
    assert_true(finished);
}

static const char *must_fail(const Kernel *kernel, const Invocation *call)
{
    Diagnostics diagnostics = {.arena = kernel->arena};
    assert_false(interpret(&diagnostics, kernel, call));
    assert_int_equal(diagnostics.errors, 1);
    return rendered(&diagnostics);
}

static const char *failure_of(Arena *arena, const char *body)
{
    const Kernel *kernel = kernel_with_body(arena, body);
    Invocation call = standard_call(kernel);
    return must_fail(kernel, &call);
}

/* Returns the module, once its kernels have printed what the file says that they will. */
static const Module *check_file(Arena *arena, const char *path)
{
    static const char mark[] = "// => ";
    const Source *source = source_from_file(arena, path);
    Text wanted = {.arena = arena};
    Text lines = {.arena = arena};
    collect_line(&wanted, path);
    collect_line(&lines, path);
    for (const char *at = strstr(source->text, mark); at; at = strstr(at, mark)) {
        at += strlen(mark);
        text_append(&wanted, at, strcspn(at, "\n") + 1);
    }
    assert_true(wanted.length > lines.length);

    const Module *module = must_read(arena, source);
    FOR_EACH (each, &module->kernels) {
        Invocation call = standard_call(*each);
        call.print = collect_line;
        call.context = &lines;
        must_run(*each, &call);
    }
    assert_string_equal(text_string(&lines), text_string(&wanted));
    return module;
}

/* Returns which kinds of operation the files use. */
static const bool *check_files(Arena *arena, const char *pattern)
{
    bool *used = NEW_ARRAY(arena, bool, op_kind_count);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const Module *module = check_file(arena, found.gl_pathv[i]);
        FOR_EACH (each, &module->kernels) {
            FOR_NESTED_OPS (op, (*each)->body)
                used[op->kind] = true;
        }
    }
    globfree(&found);
    return used;
}

static void frozen_files_use_every_portable_operation_and_keep_their_meaning(void **state)
{
    const bool *used = check_files(*state, "formats/v*/*.tir");
    for (int kind = 0; kind < op_kind_count; kind++) {
        if (op_info[kind].portable && !used[kind])
            fail_msg("no frozen file uses `%s`", op_info[kind].name);
    }
}

static void files_print_what_they_say(void **state)
{
    check_files(*state, "interpreter/*.tir");
}

static const char copy[] = "%M: i64 = extent\n"
                           "%N: i64 = extent\n"
                           "%x: bool[?, ?] = tensor %M, %N {index = 0}\n"
                           "%y: bool[?, ?] = tensor %M, %N {index = 1, access = out}\n"
                           "%0: i64 = const 0\n"
                           "%1: i64 = const 1\n"
                           "%true: bool = const true\n"
                           "grid %0, %1, %1 (%i: i64) {\n"
                           "    %tile: bool[4, 4] = load %x, %0, %0, %true, %true {box = [4, 4]}\n"
                           "    store %y, %0, %0, %true, %tile {box = [4, 4]}\n"
                           "}\n";

static void strides_may_be_anything_and_any_byte_but_zero_is_true(void **state)
{
    uint8_t x[] = {0, 2, 0};
    uint8_t y[] = {9, 9, 9, 9, 9, 9, 9, 9, 9};
    HostArgument arguments[] = {{.data = x + 1, .shape = {3, 2}, .stride = {0, -1}},
                                {.data = y, .shape = {3, 2}, .stride = {1, 4}}};
    must_run(kernel_with_body(*state, copy), &(Invocation){.extents = (int64_t[]){3, 2}, .arguments = arguments});
    assert_memory_equal(y, ((uint8_t[]){1, 1, 1, 9, 0, 0, 0, 9, 9}), sizeof y);
}

static void an_empty_tensor_needs_no_memory(void **state)
{
    HostArgument arguments[] = {{.shape = {3, 0}, .stride = {INT64_MAX, 1}}, {.shape = {3, 0}}};
    must_run(kernel_with_body(*state, copy), &(Invocation){.extents = (int64_t[]){3, 0}, .arguments = arguments});
}

static void a_wrong_shape_is_refused(void **state)
{
    const Kernel *kernel = kernel_with_body(*state, copy);
    Invocation call = standard_call(kernel);
    call.arguments[1].shape[1] = 4;
    assert_contains(must_fail(kernel, &call), "axis 1 of `y` has extent 4, but the kernel needs 5");
}

static void the_signature_gives_shapes_and_the_missed_choice(void **state)
{
    const Kernel *kernel = kernel_with_body(*state, "%N: i64 = extent\n"
                                                    "%square: i64 = mul %N, %N\n"
                                                    "%false: bool = const false\n"
                                                    "choice %square, %N {name = \"B\"}\n"
                                                    "assert %false {text = \"not yet\"}\n"
                                                    "%y: f32[?, ?] = tensor %N, %square {index = 0}\n");
    Invocation call = standard_call(kernel);
    assert_int_equal(call.arguments[0].shape[1], 25);
    int64_t wanted = 0;
    assert_int_equal(interpret_signature(kernel, &call, &wanted)->kind, OP_CHOICE);
    assert_int_equal(wanted, 25);
    assert_contains(must_fail(kernel, &call), "need `B` = 25, but the kernel was made for 5");
    call.extents = (int64_t[]){1};
    assert_null(interpret_signature(kernel, &call, NULL));
}

static void a_failed_assertion_names_its_place_and_point(void **state)
{
    const char *messages = failure_of(*state, "%0: i64 = const 0\n"
                                              "%2: i64 = const 2\n"
                                              "%9: i64 = const 9\n"
                                              "grid %0, %9, %2, %0, %9, %2 (%i: i64, %j: i64) {\n"
                                              "    %small: bool = le %i, %2\n"
                                              "    assert %small {text = \"too far\"}\n"
                                              "}\n");
    assert_contains(messages, "test.tir:9:5: error: assertion failed: too far");
    assert_contains(messages, "note: at the grid's point (4, 0)");
}

static void impossible_launches_are_refused(void **state)
{
    assert_contains(failure_of(*state, "%0: i64 = const 0\ngrid %0, %0, %0 (%i: i64) {\n}\n"), "must be positive");
    assert_contains(failure_of(*state, "%0: i64 = const -1\n%1: f32[?] = scratch %0\n"), "negative extent -1");
    assert_contains(failure_of(*state, "%0: i64 = const 0x100000000\n%1: f32[?, ?] = scratch %0, %0\n"), "cannot get");
}

static void machine_operations_are_refused(void **state)
{
    const char *text = "tile-ir 2\nstage tiling\nkernel k {\n%1: i64 = const 1\nlaunch %1 {warps = 4} {\n}\n}\n";
    const Kernel *kernel = must_read(*state, source_of(*state, text))->kernels.items[0];
    assert_contains(must_fail(kernel, &(Invocation){0}), "`launch` is no part of it");
}

static void a_work_limit_stops_an_endless_loop(void **state)
{
    const Kernel *kernel = kernel_with_body(*state, "%0: bool = const true\nwhile %0 {\nyield %0\n}\n");
    assert_contains(must_fail(kernel, &(Invocation){.work_limit = 1000}), "limit of 1000");
}

/* Kept apart, these tiles would take 3 TiB. */
static void dead_tiles_give_up_their_memory(void **state)
{
    Text body = {.arena = *state};
    text_put(&body, "%no: bool = const false\nif %no {\n%0: i32[4194304] = iota\n");
    for (int i = 0; i < 100000; i++)
        text_format(&body, "%%%d: i32[4194304] = neg %%%d\n", i + 1, i);
    text_put(&body, "}\n");
    must_run(kernel_with_body(*state, text_string(&body)), &(Invocation){0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(frozen_files_use_every_portable_operation_and_keep_their_meaning),
        ARENA_TEST(files_print_what_they_say),
        ARENA_TEST(strides_may_be_anything_and_any_byte_but_zero_is_true),
        ARENA_TEST(an_empty_tensor_needs_no_memory),
        ARENA_TEST(a_wrong_shape_is_refused),
        ARENA_TEST(the_signature_gives_shapes_and_the_missed_choice),
        ARENA_TEST(a_failed_assertion_names_its_place_and_point),
        ARENA_TEST(impossible_launches_are_refused),
        ARENA_TEST(machine_operations_are_refused),
        ARENA_TEST(a_work_limit_stops_an_endless_loop),
        ARENA_TEST(dead_tiles_give_up_their_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
