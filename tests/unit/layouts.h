/* For tests of layouts: what every register of every thread holds, worked out one holder at a time. */
#ifndef TILEC_TESTS_UNIT_LAYOUTS_H
#define TILEC_TESTS_UNIT_LAYOUTS_H

#include "tests/unit/tir.h"

#include "ir/target/hardware_layouts.h"

#define SHAPE(...) ((Shape){LENGTH(((int[]){__VA_ARGS__})), {__VA_ARGS__}})
#define LIST(...) ((IntList){.items = (int[]){__VA_ARGS__}, .count = LENGTH(((int[]){__VA_ARGS__}))})

/* One register of one thread, and what it holds. */
typedef struct Holder {
    int number[LEVEL_COUNT];
    Position position;
    bool is_copy;
} Holder;

typedef VEC(Holder) Holders;

static inline Holder holder_at(const Layout *layout, int reg, int lane, int warp, int block)
{
    Holder holder = {.number = {reg, lane, warp, block}};
    int left[LEVEL_COUNT] = {reg, lane, warp, block};
    FOR_DIGITS (digit, layout) {
        int value = left[digit->level] % digit->radix;
        left[digit->level] /= digit->radix;
        if (digit->axis == NO_AXIS)
            holder.is_copy |= value > 0;
        else
            holder.position.at[digit->axis] += value * digit->step;
    }
    return holder;
}

/* Registers count fastest, and blocks slowest. */
static inline Holders holders_of(Arena *arena, const Layout *layout)
{
    Holders holders = {0};
    for (int block = 0; block < layout_size(layout, LEVEL_BLOCK); block++) {
        for (int thread = 0; thread < WARP_LANES * layout_size(layout, LEVEL_WARP); thread++) {
            for (int reg = 0; reg < layout_size(layout, LEVEL_REGISTER); reg++)
                PUSH(arena, &holders, holder_at(layout, reg, thread % WARP_LANES, thread / WARP_LANES, block));
        }
    }
    return holders;
}

/* The row-major number of a position, or -1 for padding. */
static inline int element_at(Shape shape, Position position)
{
    int element = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (position.at[axis] >= shape.dim[axis])
            return -1;
        element = element * shape.dim[axis] + position.at[axis];
    }
    return element;
}

static inline void assert_one_owner_each(Arena *arena, const Layout *layout, Shape shape)
{
    assert_true(layout_is_valid(layout, shape));
    int *owners = NEW_ARRAY(arena, int, shape_elements(shape));
    Holders holders = holders_of(arena, layout);
    FOR_EACH (holder, &holders) {
        if (!holder->is_copy && element_at(shape, holder->position) >= 0)
            owners[element_at(shape, holder->position)]++;
    }
    for (int element = 0; element < shape_elements(shape); element++)
        assert_int_equal(owners[element], 1);
}

/* Calls `check` on blocked layouts of tiles that are small, ragged or neither, over teams of several sizes. */
static inline void for_blocked_layouts(void check(Arena *arena, const Layout *layout, Blocked blocked))
{
    const Shape shapes[] = {SHAPE(1),      SHAPE(7),      SHAPE(1000),    SHAPE(1, 96),    SHAPE(33, 1),
                            SHAPE(16, 64), SHAPE(12, 80), SHAPE(5, 3, 7), SHAPE(4, 6, 32), SHAPE(2, 1, 3, 4, 8)};
    const Team teams[] = {{1, 1}, {3, 1}, {4, 1}, {2, 2}};
    for (const Shape *shape = shapes; shape < shapes + LENGTH(shapes); shape++) {
        for (const Team *team = teams; team < teams + LENGTH(teams); team++) {
            for (int i = 0; i < 2 * shape->rank; i++) {
                Arena *arena = arena_create();
                Blocked blocked = {*shape, *team, .axis = i / 2, .vector = i % 2 ? 8 : 1};
                check(arena, blocked_layout(arena, blocked), blocked);
                arena_destroy(arena);
            }
        }
    }
}

#endif
