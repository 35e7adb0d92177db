/* The layouts that the hardware asks for, against the formulas of the PTX manual. */
#include "tests/unit/layouts.h"

static void check_blocked(Arena *arena, const Layout *layout, Blocked blocked)
{
    assert_one_owner_each(arena, layout, blocked.shape);
    assert_int_equal(layout_size(layout, LEVEL_WARP), blocked.team.warps);
    assert_int_equal(layout_size(layout, LEVEL_BLOCK), blocked.team.blocks);
    if (blocked.shape.dim[blocked.axis] % blocked.vector == 0)
        assert_int_equal(layout_run(layout, blocked.axis, LEVEL_REGISTER) % blocked.vector, 0);
}

static void a_blocked_layout_fits_its_tile_and_team(void **state)
{
    (void)state;
    for_blocked_layouts(check_blocked);
}

static void lanes_hold_neighbouring_vectors_and_warps_whole_rows(void **state)
{
    Holders holders = holders_of(*state, blocked_layout(*state, (Blocked){SHAPE(4, 512), {4, 1}, 1, .vector = 8}));
    assert_int_equal(holders.count, 4 * 512);
    FOR_EACH (holder, &holders) {
        int reg = holder->number[LEVEL_REGISTER];
        assert_int_equal(holder->position.at[0], holder->number[LEVEL_WARP]);
        assert_int_equal(holder->position.at[1], reg % 8 + 8 * holder->number[LEVEL_LANE] + 256 * (reg / 8));
    }
}

static void a_limit_on_lanes_and_a_split_are_kept(void **state)
{
    const Layout *layout = blocked_layout(*state, (Blocked){SHAPE(16, 256), {4, 1}, 1, 4, 8, .split = LIST(1, 4)});
    assert_one_owner_each(*state, layout, SHAPE(16, 256));
    assert_int_equal(layout_run(layout, 1, LEVEL_LANE), 8 * 4);
    assert_int_equal(layout_span(layout, 0, LEVEL_WARP), 0);
}

static void a_replicated_element_is_in_every_thread(void **state)
{
    const Layout *layout = replicated_layout(*state, (Team){3, 2});
    assert_one_owner_each(*state, layout, SHAPE(1));
    assert_int_equal(holders_of(*state, layout).count, 3 * 2 * WARP_LANES);
    assert_false(layout_pads(layout, SHAPE(1)));
}

/* The element of a fragment that the hardware gives a lane. A register packs `e` elements of an operand. */
static Position accumulator_element(int warp, int lane, int i)
{
    return (Position){{16 * warp + lane / 4 + 8 * (i / 2 % 2), 8 * (i / 4) + 2 * (lane % 4) + i % 2}};
}

static Position a_element(int warp, int lane, int i, int e)
{
    return (Position){{16 * warp + lane / 4 + 8 * (i / e % 2), e * (lane % 4) + i % e + 4 * e * (i / e / 2)}};
}

static Position b_element(int lane, int i, int e)
{
    return (Position){{e * (lane % 4) + i % e + 4 * e * (i / e), lane / 4}};
}

static void assert_holds(const Layout *layout, int warp, int lane, Position position)
{
    Holder holder = holder_at(layout, layout_register(layout, position), lane, warp, 0);
    assert_memory_equal(&holder.position, &position, sizeof position);
}

static void accumulators_are_those_of_wgmma(void **state)
{
    for (int n = 8; n <= 256; n += 8) {
        const Layout *layout = accumulator_layout(*state, UNIT_WGMMA, SHAPE(128, n), LIST(8, 1));
        assert_int_equal(layout_size(layout, LEVEL_REGISTER), n / 2);
        for (int thread = 0; thread < 8 * WARP_LANES; thread++) {
            for (int i = 0; i < n / 2; i++)
                assert_holds(layout, thread / 32, thread % 32, accumulator_element(thread / 32, thread % 32, i));
        }
    }
}

static void operands_are_those_of_the_tensor_cores(void **state)
{
    const Elem elems[] = {ELEM_F32, ELEM_F16, ELEM_I8};
    const Layout *accumulator = accumulator_layout(*state, UNIT_WGMMA, SHAPE(64, 8), LIST(4, 1));
    for (int which = 0; which < LENGTH(elems); which++) {
        int e = 4 / elem_bytes(elems[which]);
        const Layout *a = operand_layout(*state, accumulator, 0, type_tile(elems[which], SHAPE(64, 8 * e)));
        const Layout *b = operand_layout(*state, accumulator, 1, type_tile(elems[which], SHAPE(8 * e, 8)));
        assert_int_equal(layout_size(a, LEVEL_REGISTER), 4 * e);
        assert_int_equal(layout_size(b, LEVEL_REGISTER), 2 * e);
        for (int thread = 0; thread < 4 * WARP_LANES; thread++) {
            for (int i = 0; i < 4 * e; i++) {
                assert_holds(a, thread / 32, thread % 32, a_element(thread / 32, thread % 32, i, e));
                assert_holds(b, thread / 32, thread % 32, b_element(thread % 32, i / 2, e));
            }
        }
    }
}

static void an_accumulator_is_the_next_16_bit_operand(void **state)
{
    const Layout *scores = accumulator_layout(*state, UNIT_WGMMA, SHAPE(128, 176), LIST(8, 1));
    const Layout *output = accumulator_layout(*state, UNIT_WGMMA, SHAPE(128, 64), LIST(8, 1));
    assert_true(layout_equal(operand_layout(*state, output, 0, type_tile(ELEM_BF16, SHAPE(128, 176))), scores));
    assert_false(layout_equal(operand_layout(*state, output, 0, type_tile(ELEM_E4M3, SHAPE(128, 176))), scores));
}

/* Which elements a warp holds, by their row-major numbers. */
static const bool *held_by_warp(Arena *arena, const Layout *layout, Shape shape, int warp)
{
    bool *held = NEW_ARRAY(arena, bool, shape_elements(shape));
    Holders holders = holders_of(arena, layout);
    FOR_EACH (holder, &holders) {
        if (holder->number[LEVEL_WARP] == warp && element_at(shape, holder->position) >= 0)
            held[element_at(shape, holder->position)] = true;
    }
    return held;
}

static void check_product(Arena *arena, int batches, int m, int n, int k, IntList split)
{
    const Shape shapes[] = {SHAPE(batches, m, k), SHAPE(batches, k, n), SHAPE(batches, m, n)};
    const Layout *layouts[] = {NULL, NULL, accumulator_layout(arena, UNIT_WGMMA, shapes[2], split)};
    for (int i = 0; i < 2; i++)
        layouts[i] = operand_layout(arena, layouts[2], i, type_tile(ELEM_F16, shapes[i]));
    for (int i = 0; i < 3; i++)
        assert_one_owner_each(arena, layouts[i], shapes[i]);

    for (int warp = 0; warp < layout_size(layouts[2], LEVEL_WARP); warp++) {
        const bool *a = held_by_warp(arena, layouts[0], shapes[0], warp);
        const bool *b = held_by_warp(arena, layouts[1], shapes[1], warp);
        const bool *c = held_by_warp(arena, layouts[2], shapes[2], warp);
        for (int element = 0; element < batches * m * n; element++) {
            for (int term = 0; c[element] && term < k; term++)
                assert_true(a[element / n * k + term] && b[(element / n / m * k + term) * n + element % n]);
        }
    }
}

static void a_warp_holds_the_operands_of_its_sums(void **state)
{
    check_product(*state, 1, 64, 64, 32, LIST(1, 2, 2));
    check_product(*state, 1, 1, 1, 1, LIST(1, 2, 2));
    check_product(*state, 1, 50, 44, 19, LIST(1, 1, 3));
    check_product(*state, 3, 33, 20, 40, LIST(2, 2, 1));
}

static void wgmma_takes_the_widest_legal_columns(void **state)
{
    (void)state;
    assert_int_equal(wgmma_columns(176, ELEM_BF16), 176);
    assert_int_equal(wgmma_columns(576, ELEM_BF16), 192);
    assert_int_equal(wgmma_columns(40, ELEM_F16), 40);
    assert_int_equal(wgmma_columns(40, ELEM_I8), 8);
    assert_int_equal(wgmma_columns(24, ELEM_I8), 24);
    assert_int_equal(wgmma_columns(12, ELEM_F16), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_blocked_layout_fits_its_tile_and_team),
        ARENA_TEST(lanes_hold_neighbouring_vectors_and_warps_whole_rows),
        ARENA_TEST(a_limit_on_lanes_and_a_split_are_kept),
        ARENA_TEST(a_replicated_element_is_in_every_thread),
        ARENA_TEST(accumulators_are_those_of_wgmma),
        ARENA_TEST(operands_are_those_of_the_tensor_cores),
        ARENA_TEST(an_accumulator_is_the_next_16_bit_operand),
        ARENA_TEST(a_warp_holds_the_operands_of_its_sums),
        ARENA_TEST(wgmma_takes_the_widest_legal_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
