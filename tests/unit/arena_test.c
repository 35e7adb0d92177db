/* Arenas, and the arrays, texts and tables of names that grow in them. */
#include "tests/unit/tir.h"

#include "ir/support/name_table.h"

#include <stdalign.h>

static void allocations_are_zeroed_aligned_and_apart(void **state)
{
    const size_t sizes[] = {0, 1, 17, 4096, 65535, 65536, 65537, 65536, 65536, 1 << 20, 3};
    unsigned char *blocks[LENGTH(sizes)];
    for (int i = 0; i < LENGTH(sizes); i++) {
        blocks[i] = arena_alloc(*state, sizes[i]);
        assert_non_null(blocks[i]);
        assert_int_equal((uintptr_t)blocks[i] % alignof(max_align_t), 0);
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], 0);
        memset(blocks[i], i + 1, sizes[i]);
    }
    for (int i = 0; i < LENGTH(sizes); i++) {
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], i + 1);
    }
}

static void strings_are_terminated(void **state)
{
    assert_string_equal(arena_string(*state, "tiles", 4), "tile");
    assert_string_equal(arena_string(*state, NULL, 0), "");
    assert_string_equal(arena_format(*state, "%s %d", "row", 7), "row 7");
    assert_int_equal(strlen(arena_format(*state, "%100000d", 1)), 100000);
}

static void an_array_keeps_its_items_as_it_grows(void **state)
{
    VEC(int) numbers = {0};
    FOR_EACH (each, &numbers)
        fail();
    for (int i = 0; i < 1000; i++)
        PUSH(*state, &numbers, i);
    int seen = 0;
    FOR_EACH (each, &numbers)
        assert_int_equal(*each, seen++);
    assert_int_equal(seen, 1000);
}

static void a_text_is_terminated_at_every_length(void **state)
{
    Text text = {.arena = *state};
    assert_string_equal(text_string(&text), "");
    for (size_t length = 1; length < 1000; length++) {
        if (length % 2)
            text_put(&text, "a");
        else
            text_format(&text, "%c", 'b');
        assert_int_equal(strlen(text_string(&text)), length);
    }
    assert_memory_equal(text_string(&text) + 996, "aba", 4);
}

static void a_quoted_string_is_printable_ascii(void **state)
{
    Text text = {.arena = *state};
    text_quote(&text, "a\"b\\\n1\x7f\xc3\xa9");
    assert_string_equal(text_string(&text), "\"a\\\"b\\\\\\0121\\177\\303\\251\"");
}

static void names_that_share_a_prefix_stay_apart(void **state)
{
    const char *const names[] = {"ab", "", "a", "abc", "b", "ac"};
    NameTable table = {0};
    for (int i = 0; i < LENGTH(names); i++) {
        const void **entry = name_entry(*state, &table, names[i], strlen(names[i]));
        assert_null(*entry);
        *entry = names[i];
    }
    for (int i = 0; i < LENGTH(names); i++)
        assert_ptr_equal(*name_entry(*state, &table, names[i], strlen(names[i])), names[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(allocations_are_zeroed_aligned_and_apart), ARENA_TEST(strings_are_terminated),
        ARENA_TEST(an_array_keeps_its_items_as_it_grows),     ARENA_TEST(a_text_is_terminated_at_every_length),
        ARENA_TEST(a_quoted_string_is_printable_ascii),       ARENA_TEST(names_that_share_a_prefix_stay_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
