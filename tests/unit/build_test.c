/* Making, changing, walking and cloning IR. */
#include "tests/unit/tir.h"

#include "ir/core/access.h"
#include "ir/verify/verify.h"

static const char loop[] = "    %0: i64 = const 0\n"
                           "    %1: i64 = const 1\n"
                           "    %2: i64 = for %0, %1, %1, %0 {unroll = 2} (%3: i64, %4: i64) {\n"
                           "        %5: bool = lt %3, %4\n"
                           "        if %5 {\n"
                           "            print %1 {text = \"%v\"}\n"
                           "        }\n"
                           "        yield %3\n"
                           "    }\n";

static void assert_body(const Kernel *kernel, const char *body)
{
    Diagnostics diagnostics = {.arena = kernel->arena};
    verify_kernel(&diagnostics, SEVERITY_BUG, kernel, NULL);
    assert_string_equal(rendered(&diagnostics), "");
    assert_string_equal(printed_kernel(kernel), kernel_text(kernel->arena, body));
}

static int use_count(const Value *value)
{
    int count = 0;
    FOR_USES (use, value) {
        assert_ptr_equal(operand(use->user, use_index(use)), value);
        count++;
    }
    return count;
}

static void builders_work_out_types_and_skip_what_changes_nothing(void **state)
{
    Kernel *kernel = kernel_create(*state, "k", (Span){0});
    Builder b = builder_at_end(kernel, kernel->body);
    Shape shape = {2, {2, 3}};
    Value *x = build_positions(&b, shape, 1);
    Value *zero = build_const(&b, ELEM_I32, 0);
    Value *positive = build_binary(&b, OP_LT, zero, x);
    build_permute(&b, build_select(&b, positive, zero, zero), (int[]){1, 0});
    assert_ptr_equal(build_convert(&b, x, ELEM_I32), x);
    assert_ptr_equal(build_broadcast(&b, x, shape), x);
    assert_ptr_equal(build_permute(&b, x, (int[]){0, 1}), x);
    assert_body(kernel, "    %0: i32[3] = iota\n"
                        "    %1: i32[1, 3] = reshape %0\n"
                        "    %2: i32[2, 3] = broadcast %1\n"
                        "    %3: i32 = const 0\n"
                        "    %4: bool[2, 3] = lt %3, %2\n"
                        "    %5: i32[2, 3] = select %4, %3, %3\n"
                        "    %6: i32[3, 2] = permute %5 {axes = [1, 0]}\n");
}

static void uses_follow_operands_as_they_come_and_go(void **state)
{
    Kernel *kernel = kernel_create(*state, "k", (Span){0});
    Builder b = builder_at_end(kernel, kernel->body);
    Value *values[] = {build_i64(&b, 0), build_i64(&b, 1)};
    Op *print = build_op(&b, OP_PRINT, NULL, 0);
    for (int i = 0; i < 9; i++)
        op_add_operand(kernel, print, values[i % 2]);
    assert_int_equal(use_count(values[0]), 5);
    op_remove_operand(print, 0);
    assert_ptr_equal(operand(print, 0), values[1]);
    assert_int_equal(use_count(values[0]), 4);
    replace_uses(values[0], values[1]);
    assert_int_equal(use_count(values[0]), 0);
    assert_int_equal(use_count(values[1]), 8);
}

static void erasing_drops_the_uses_inside(void **state)
{
    Kernel *kernel = kernel_with_body(*state, loop);
    op_erase(kernel->body->last);
    assert_int_equal(use_count(result(kernel->body->last, 0)), 0);
    assert_body(kernel, "    %0: i64 = const 0\n    %1: i64 = const 1\n");
}

static void a_carried_value_can_be_taken_out(void **state)
{
    Kernel *kernel = kernel_with_body(*state, loop);
    Op *op = kernel->body->last;
    Carried carried = loop_carried(op, 0);
    replace_uses(carried.inside, carried.initial->value);
    op_remove_operand(op, use_index(carried.initial));
    op_remove_operand(op->regions[0]->last, use_index(carried.next));
    block_remove_argument(op->regions[0], carried.inside->index);
    op_remove_result(op, carried.result->index);
    op_erase(op->regions[0]->first->next);
    Builder start = builder_at_start(kernel, kernel->body);
    op_move(&start, op->prev);
    assert_body(kernel, "    %0: i64 = const 1\n"
                        "    %1: i64 = const 0\n"
                        "    for %1, %0, %0 {unroll = 2} (%2: i64) {\n"
                        "        %3: bool = lt %2, %1\n"
                        "    }\n");
}

static void attributes_stay_in_the_order_of_their_keys(void **state)
{
    Kernel *kernel = kernel_with_body(*state, loop);
    Op *op = kernel->body->last;
    attr_set(kernel, op, ATTR_STAGES, 3);
    attr_set(kernel, op, ATTR_UNROLL, 4);
    assert_contains(printed_kernel(kernel), "{stages = 3, unroll = 4}");
    attr_remove(op, ATTR_WARPS);
    attr_remove(op, ATTR_UNROLL);
    assert_contains(printed_kernel(kernel), "{stages = 3}");
    assert_int_equal(attr_int(op, ATTR_UNROLL, -1), -1);
}

static void a_nested_walk_visits_each_operation_once(void **state)
{
    const Kernel *kernel = kernel_with_body(*state, loop);
    const Op *op = kernel->body->last;
    Text names = {.arena = *state};
    FOR_NESTED_OPS (inner, kernel->body)
        text_format(&names, "%s ", op_info[inner->kind].name);
    assert_string_equal(text_string(&names), "const const for lt if print yield yield yield ");

    const Op *print = op->regions[0]->first->next->regions[0]->first;
    assert_ptr_equal(op_enclosing(print, OP_FOR), op);
    assert_ptr_equal(op_ancestor_in(print, kernel->body), op);
    assert_true(op_contains(op, VISIBLE));
    assert_false(op_contains(op, WRITES));
    assert_true(defined_inside(argument(op->regions[0], 0), op));
    assert_false(defined_inside(result(op, 0), op));
}

static void a_clone_changes_apart_from_its_original(void **state)
{
    Kernel *kernel = kernel_with_body(*state, loop);
    Kernel *copy = kernel_clone(*state, kernel);
    assert_body(copy, loop);
    assert_int_equal(copy->body->last->span.line, kernel->body->last->span.line);
    attr_set(copy, copy->body->last, ATTR_STAGES, 3);
    op_erase(copy->body->last);
    assert_body(kernel, loop);
}

static void a_cloned_operation_takes_its_operands_through_the_map(void **state)
{
    Kernel *kernel = kernel_with_body(*state, loop);
    Op *op = kernel->body->last;
    ValueMap map = {.arena = *state};
    value_map_set(&map, result(op->prev, 0), result(op, 0));
    Builder b = builder_after(kernel, op);
    Op *copy = op_clone(&b, op, &map);
    assert_ptr_equal(value_map_find(&map, result(op, 0)), result(copy, 0));
    assert_contains(printed_kernel(kernel), "    %6: i64 = for %0, %2, %2, %0 {unroll = 2} (%7: i64, %8: i64) {\n"
                                            "        %9: bool = lt %7, %8\n"
                                            "        if %9 {\n"
                                            "            print %2 {text = \"%v\"}\n");
}

static void an_access_reads_back_as_it_was_built(void **state)
{
    Kernel *kernel = kernel_with_body(*state, "%0: i64 = const 0\n%1: i64[2, 3] = broadcast %0\n");
    Builder b = builder_at_end(kernel, kernel->body);
    Value *zero = result(kernel->body->first, 0);
    Value *rows = result(kernel->body->last, 0);
    Access built = {.source = rows, .rank = 2, .index = {zero, rows}, .box = {4, BOX_GATHER}, .value = zero};
    built.mask = build_bool(&b, true);
    Access read = access_of(build_access(&b, OP_EXTRACT, built));
    assert_string_equal(shape_string(*state, read.shape), "[4, 2, 3]");
    assert_int_equal(read.gather_axis, 1);
    assert_ptr_equal(read.mask, built.mask);
    assert_contains(printed_kernel(kernel), "%3: i64[4, 2, 3] = extract %1, %0, %1, %2, %0 {box = [4, gather]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(builders_work_out_types_and_skip_what_changes_nothing),
        ARENA_TEST(uses_follow_operands_as_they_come_and_go),
        ARENA_TEST(erasing_drops_the_uses_inside),
        ARENA_TEST(a_carried_value_can_be_taken_out),
        ARENA_TEST(attributes_stay_in_the_order_of_their_keys),
        ARENA_TEST(a_nested_walk_visits_each_operation_once),
        ARENA_TEST(a_clone_changes_apart_from_its_original),
        ARENA_TEST(a_cloned_operation_takes_its_operands_through_the_map),
        ARENA_TEST(an_access_reads_back_as_it_was_built),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
