/* The algebra of layouts, against an enumeration of what each register holds. */
#include "tests/unit/layouts.h"

#include "ir/support/integers.h"

/* The example that ir/core/layout.h teaches with. */
static const Layout fragment = {
    4, {{LEVEL_REGISTER, 2, 1, 1}, {LEVEL_REGISTER, 2, 0, 8}, {LEVEL_LANE, 4, 1, 2}, {LEVEL_LANE, 8, 0, 1}}};

static void digits_mean_what_the_header_says(void **state)
{
    Holders holders = holders_of(*state, &fragment);
    assert_int_equal(holders.count, 16 * 8);
    FOR_EACH (holder, &holders) {
        int r = holder->number[LEVEL_REGISTER];
        int l = holder->number[LEVEL_LANE];
        assert_int_equal(holder->position.at[0], l / 4 + 8 * (r / 2));
        assert_int_equal(holder->position.at[1], r % 2 + 2 * (l % 4));
    }
}

static void one_layout_has_one_form(void **state)
{
    Layout spelled = {0};
    layout_add(&spelled, LEVEL_LANE, 2, 1, 2);
    layout_add(&spelled, LEVEL_REGISTER, 2, 0, 8);
    layout_add(&spelled, LEVEL_LANE, 2, 1, 4);
    layout_add(&spelled, LEVEL_WARP, 1, 0, 16);
    layout_add(&spelled, LEVEL_LANE, 8, 0, 1);
    layout_add(&spelled, LEVEL_REGISTER, 2, 1, 1);
    assert_false(layout_is_valid(&spelled, SHAPE(16, 8)));
    assert_true(layout_equal(layout_keep(*state, &spelled), &fragment));
    assert_false(layout_equal(&fragment, NULL));
}

static void faulty_digits_are_invalid(void **state)
{
    (void)state;
    assert_true(layout_is_valid(&fragment, SHAPE(16, 8)));
    assert_false(layout_is_valid(&fragment, SHAPE(17, 8)));
    assert_false(layout_is_valid(&fragment, SHAPE(16)));
    const Digit in_place_of_the_second[] = {
        {LEVEL_REGISTER, 2, 0, 16},      /* a gap */
        {LEVEL_REGISTER, 4, 0, 4},       /* an overlap */
        {LEVEL_REGISTER, 1, 0, 8},       /* no choice */
        {LEVEL_REGISTER, 2, NO_AXIS, 0}, /* copies within a thread */
        {LEVEL_LANE, 2, 0, 8},           /* 64 lanes */
        {LEVEL_WARP, 2, 0, 8},           /* levels out of order */
    };
    for (int i = 0; i < LENGTH(in_place_of_the_second); i++) {
        Layout faulty = fragment;
        faulty.digit[1] = in_place_of_the_second[i];
        assert_false(layout_is_valid(&faulty, SHAPE(8, 8)));
    }
}

static bool is_first_from(const Holder *holder, int level)
{
    while (level < LEVEL_COUNT && holder->number[level] == 0)
        level++;
    return level == LEVEL_COUNT;
}

/* How many positions from 0 on are held, along `axis`, by the first unit above `level`. */
static int count_run(Holders holders, int axis, int level)
{
    for (int run = 0;; run++) {
        bool held = false;
        FOR_EACH (holder, &holders)
            held |= is_first_from(holder, level + 1) && holder->position.at[axis] == run;
        if (!held)
            return run;
    }
}

static void check_measures(Arena *arena, const Layout *layout, Blocked blocked)
{
    Holders holders = holders_of(arena, layout);
    Position last = {0};
    int owners = 0;
    FOR_EACH (holder, &holders) {
        owners += !holder->is_copy;
        for (int axis = 0; axis < blocked.shape.rank; axis++)
            last.at[axis] = most(last.at[axis], holder->position.at[axis]);
        assert_int_equal(layout_register(layout, holder->position), holder->number[LEVEL_REGISTER]);
        Position own = layout_position(layout, holder->number[LEVEL_REGISTER]);
        if (is_first_from(holder, LEVEL_LANE))
            assert_memory_equal(&own, &holder->position, sizeof own);
    }

    int distinct = 1;
    for (Level level = LEVEL_REGISTER; level <= LEVEL_BLOCK; level++)
        distinct *= layout_distinct(layout, level);
    assert_int_equal(distinct, owners);
    assert_int_equal(layout_replicates(layout), owners < holders.count);
    assert_int_equal(layout_pads(layout, blocked.shape), owners > shape_elements(blocked.shape));
    for (int axis = 0; axis < blocked.shape.rank; axis++) {
        assert_int_equal(layout_reach(layout, axis), last.at[axis] + 1);
        for (Level level = LEVEL_REGISTER; level <= LEVEL_WARP; level++)
            assert_int_equal(layout_run(layout, axis, level), count_run(holders, axis, (int)level));
    }
}

static void measures_agree_with_enumeration(void **state)
{
    (void)state;
    for_blocked_layouts(check_measures);
}

/* Whether this holder's thread has `position` in some register under `layout`. */
static bool thread_holds(const Layout *layout, const Holder *holder, Position position)
{
    const int *number = holder->number;
    Holder there = holder_at(layout, layout_register(layout, position), number[LEVEL_LANE], number[LEVEL_WARP],
                             number[LEVEL_BLOCK]);
    return memcmp(&there.position, &position, sizeof position) == 0;
}

static void check_renaming(Arena *arena, const Layout *layout, Blocked blocked)
{
    int rank = blocked.shape.rank;
    int to[MAX_RANK];
    Shape rotated = blocked.shape;
    for (int axis = 0; axis < rank; axis++) {
        to[axis] = (axis + 1) % rank;
        rotated.dim[to[axis]] = blocked.shape.dim[axis];
    }
    Shape reduced = blocked.shape;
    reduced.dim[blocked.axis] = 1;
    const Layout *renamed = layout_rename(arena, layout, to);
    const Layout *without = layout_without(arena, layout, blocked.axis);
    assert_one_owner_each(arena, renamed, rotated);
    assert_one_owner_each(arena, without, reduced);

    Holders holders = holders_of(arena, layout);
    FOR_EACH (holder, &holders) {
        Position moved = {0};
        for (int axis = 0; axis < rank; axis++)
            moved.at[to[axis]] = holder->position.at[axis];
        assert_true(thread_holds(renamed, holder, moved));
        Position flattened = holder->position;
        flattened.at[blocked.axis] = 0;
        assert_true(thread_holds(without, holder, flattened));
    }
}

static void renaming_or_dropping_axes_keeps_elements_in_their_threads(void **state)
{
    (void)state;
    for_blocked_layouts(check_renaming);
}

static Position position_of(Shape shape, int element)
{
    Position position = {0};
    for (int axis = shape.rank - 1; axis >= 0; element /= shape.dim[axis--])
        position.at[axis] = element % shape.dim[axis];
    return position;
}

static void check_reshapes(Arena *arena, const Layout *layout, Blocked blocked)
{
    int elements = shape_elements(blocked.shape);
    Holders holders = holders_of(arena, layout);
    for (int rows = 1; rows <= 16; rows++) {
        Shape to = SHAPE(rows, 1, elements / rows);
        const Layout *reshaped = elements % rows ? NULL : layout_reshape(arena, layout, blocked.shape, to);
        if (!reshaped) {
            assert_true(rows > 1 || layout_pads(layout, blocked.shape));
            continue;
        }
        assert_one_owner_each(arena, reshaped, to);
        FOR_EACH (holder, &holders) {
            int element = element_at(blocked.shape, holder->position);
            assert_true(element < 0 || thread_holds(reshaped, holder, position_of(to, element)));
        }
    }
}

static void a_reshape_moves_nothing_or_is_declined(void **state)
{
    for_blocked_layouts(check_reshapes);
    assert_non_null(layout_reshape(*state, &fragment, SHAPE(16, 8), SHAPE(2, 4, 16)));
    assert_non_null(layout_reshape(*state, &fragment, SHAPE(15, 7), SHAPE(15, 1, 7)));
    assert_null(layout_reshape(*state, &fragment, SHAPE(15, 7), SHAPE(105)));
}

static void check_splitting(Arena *arena, const Layout *layout, Blocked blocked)
{
    enum { PARTS = 4 };
    Shape longer = blocked.shape;
    longer.dim[blocked.axis] *= PARTS;
    const Layout *split = layout_split(arena, layout, blocked.axis, PARTS);
    assert_one_owner_each(arena, split, longer);
    Holders holders = holders_of(arena, split);
    FOR_EACH (holder, &holders) {
        Position whole = holder->position;
        whole.at[blocked.axis] /= PARTS;
        assert_true(thread_holds(layout, holder, whole));
    }
    assert_true(layout_equal(layout_join(arena, split, blocked.axis, PARTS), layout));
}

static void elements_split_and_join_within_a_thread(void **state)
{
    for_blocked_layouts(check_splitting);
    assert_non_null(layout_join(*state, &fragment, 1, 2));
    assert_null(layout_join(*state, &fragment, 1, 4));
    assert_null(layout_join(*state, &fragment, 0, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(digits_mean_what_the_header_says),
        ARENA_TEST(one_layout_has_one_form),
        ARENA_TEST(faulty_digits_are_invalid),
        ARENA_TEST(measures_agree_with_enumeration),
        ARENA_TEST(renaming_or_dropping_axes_keeps_elements_in_their_threads),
        ARENA_TEST(a_reshape_moves_nothing_or_is_declined),
        ARENA_TEST(elements_split_and_join_within_a_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
