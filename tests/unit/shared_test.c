/* The geometry of shared memory, against the rules of TMA and wgmma and an enumeration of what each thread holds. */
#include "tests/unit/layouts.h"

#include "ir/core/build.h"
#include "ir/target/banks.h"
#include "ir/target/shared_geometry.h"

/* Where the hardware expects a byte of a row. */
static int byte_address(Type tile, int row, int byte)
{
    Panels panels = shared_panels(tile);
    int plain = byte / panels.width * panels.rows * panels.width + row * panels.width + byte % panels.width;
    return tile.shared.swizzle ? plain ^ (plain >> 7 & (panels.width / 16 - 1)) << 4 : plain;
}

static void for_shared_tiles(Arena *arena, void check(Arena *arena, Type tile))
{
    const int extents[] = {1, 7, 8, 12, 16, 48, 64, 80, 264, 512};
    const Elem elems[] = {ELEM_I8, ELEM_F16, ELEM_F32};
    for (int i = 0; i < LENGTH(extents) * LENGTH(extents); i++) {
        Shape shape = SHAPE(extents[i / LENGTH(extents)], extents[i % LENGTH(extents)]);
        for (int inner = 0; inner < 2; inner++)
            check(arena, shared_type(elems[i % LENGTH(elems)], shape, inner, shape.dim[inner]));
    }
}

static void check_addresses(Arena *arena, Type tile)
{
    int bytes = shared_bytes(tile);
    bool *taken = NEW_ARRAY(arena, bool, bytes);
    for (int row = 0; row < tile.shape.dim[1 - tile.shared.inner]; row++) {
        for (int byte = 0; byte < tile.shape.dim[tile.shared.inner] * elem_bytes(tile.elem); byte++) {
            int address = byte_address(tile, row, byte);
            assert_in_range(address, 0, bytes - 1);
            assert_false(taken[address]);
            taken[address] = true;
        }
    }
    assert_int_equal(shared_alignment(tile) % 128, 0);
    assert_true(shared_alignment(tile) >= 8 * tile.shared.swizzle);
    assert_int_equal(bytes % shared_alignment(tile), 0); /* so that a ring's next slot is aligned too */
}

static void every_byte_has_a_place_of_its_own(void **state)
{
    for_shared_tiles(*state, check_addresses);
}

static void the_swizzle_is_the_widest_that_divides_the_run(void **state)
{
    (void)state;
    assert_int_equal(shared_type(ELEM_F16, SHAPE(64, 256), 1, 256).shared.swizzle, 128);
    assert_int_equal(shared_type(ELEM_F16, SHAPE(64, 256), 1, 32).shared.swizzle, 64);
    assert_int_equal(shared_type(ELEM_F16, SHAPE(80, 64), 0, 80).shared.swizzle, 32);
    assert_int_equal(shared_type(ELEM_F16, SHAPE(64, 12), 1, 12).shared.swizzle, 0);
    assert_int_equal(shared_type(ELEM_F16, SHAPE(7, 64), 1, 64).shared.swizzle, 0);
}

static void check_boxes(Arena *arena, Type tile)
{
    (void)arena;
    int inner = tile.shared.inner;
    for (int parts = 1; parts <= 4; parts++) {
        Shape box = tma_box(tile, parts);
        if (!box.rank)
            continue;
        int boxes = tile.shape.dim[1 - inner] / box.dim[1 - inner];
        assert_in_range(box.dim[0], 1, 256);
        assert_in_range(box.dim[1], 1, 256);
        assert_int_equal(box.dim[inner] * elem_bytes(tile.elem), shared_panels(tile).width);
        assert_int_equal(boxes * box.dim[1 - inner], tile.shape.dim[1 - inner]);
        assert_int_equal(boxes % parts, 0);
        for (int i = 0; i < boxes; i++)
            assert_int_equal(byte_address(tile, i * box.dim[1 - inner], 0) % shared_alignment(tile), 0);
    }
}

static void tma_boxes_are_legal_and_fill_a_panel(void **state)
{
    for_shared_tiles(*state, check_boxes);
    Type tile = shared_type(ELEM_F16, SHAPE(512, 128), 1, 128);
    assert_true(shape_equal(tma_box(tile, 1), SHAPE(256, 64)));
    assert_true(shape_equal(tma_box(tile, 4), SHAPE(128, 64)));
    assert_int_equal(tma_box(tile, 3).rank, 0);
    assert_int_equal(tma_box(shared_type(ELEM_F16, SHAPE(8, 64), 1, 64), 2).rank, 0);
}

static Type laid_out(Elem elem, Shape shape, const Layout *layout)
{
    return (Type){.kind = TYPE_TILE, .elem = elem, .shape = shape, .layout = layout};
}

static int piece_at(Shape piece, Position position)
{
    return position.at[0] / piece.dim[0] * 1024 + position.at[1] / piece.dim[1];
}

static void a_stored_piece_lies_in_one_warp(void **state)
{
    Type tile =
        laid_out(ELEM_BF16, SHAPE(128, 256), accumulator_layout(*state, UNIT_WGMMA, SHAPE(128, 256), LIST(8, 1)));
    Staging staging = store_staging(tile, 1);
    assert_int_equal(staging.copies, 2 * 8);
    assert_true(shape_equal(tma_box(staging.piece, 1), staging.piece.shape));
    int *counts = NEW_ARRAY(*state, int, 128 * 1024 * 8);
    Holders holders = holders_of(*state, tile.layout);
    for (int round = 0; round < 2; round++) {
        FOR_EACH (holder, &holders) {
            int *count = &counts[piece_at(staging.piece.shape, holder->position) * 8 + holder->number[LEVEL_WARP]];
            if (round == 0)
                ++*count;
            else
                assert_int_equal(*count, shape_elements(staging.piece.shape));
        }
    }
    tile.shape = SHAPE(120, 256);
    assert_int_equal(store_staging(tile, 1).copies, 0);
}

/* An operation of `kind` from one tile to another, in a kernel of its own. */
static Op *build_between(Arena *arena, OpKind kind, Type from, Type to, Kernel **kernel)
{
    *kernel = kernel_with_body(arena, "");
    Builder b = builder_at_start(*kernel, (*kernel)->body);
    Value *source = build_value(&b, OP_IOTA, from, NULL, 0);
    return build_value(&b, kind, to, OPERANDS(source))->def;
}

static void a_relayout_is_cut_between_registers(void **state)
{
    Shape shape = SHAPE(128, 256);
    Type from = laid_out(ELEM_F32, shape, accumulator_layout(*state, UNIT_WGMMA, shape, LIST(4, 1)));
    Type to = laid_out(ELEM_F32, shape, blocked_layout(*state, (Blocked){shape, {4, 1}, 0, 4, .lanes = 8}));
    Kernel *kernel = NULL;
    Op *relayout = build_between(*state, OP_RELAYOUT, from, to, &kernel);
    Shape piece = movement_passage(movement_of(relayout)).piece;
    assert_in_range(op_space(relayout).bytes, 4 * shape_elements(piece), 24 * 1024);
    for (int side = 0; side < 2; side++) {
        const Layout *layout = side ? to.layout : from.layout;
        Holders holders = holders_of(*state, layout);
        FOR_EACH (holder, &holders)
            assert_int_equal(piece_at(piece, holder->position),
                             piece_at(piece, layout_position(layout, holder->number[LEVEL_REGISTER])));
    }
}

static void a_transposition_avoids_bank_conflicts(void **state)
{
    Shape shape = SHAPE(64, 64);
    const Elem elems[] = {ELEM_F16, ELEM_F32, ELEM_F64};
    for (int i = 0; i < LENGTH(elems); i++) {
        Type sides[2];
        for (int axis = 0; axis < 2; axis++) {
            Blocked blocked = {shape, {4, 1}, axis, 16 / elem_bytes(elems[i]), .lanes = 8};
            sides[axis] = laid_out(elems[i], shape, blocked_layout(*state, blocked));
        }
        assert_true(shared_traffic(sides[0], shared_type(elems[i], shape, 1, 64)).conflicts > 1);
        Type space = movement_passage((Movement){sides[0], .to = sides[1]}).space;
        assert_in_range(shared_traffic(sides[0], space).conflicts + shared_traffic(sides[1], space).conflicts, 2, 3);
    }
}

static void check_fold(Arena *arena, const Layout *layout, Blocked blocked)
{
    Type type = laid_out(ELEM_F64, blocked.shape, layout);
    Kernel *kernel = NULL;
    Op *fold = build_between(arena, OP_REDUCE, type, type, &kernel);
    attr_set(kernel, fold, ATTR_AXIS, blocked.axis);
    attr_set(kernel, fold, ATTR_COMMUTATIVE, true);

    /* Each warp has one partial result for each line that it holds a part of. */
    const Layout *partial = layout_without(arena, layout, blocked.axis);
    int words = layout_distinct(partial, LEVEL_REGISTER) * layout_distinct(partial, LEVEL_LANE) * blocked.team.warps;
    bool crosses_warps = false;
    bool crosses_blocks = false;
    for (int warp = 0; warp < blocked.team.warps; warp++)
        crosses_warps |= holder_at(layout, 0, 0, warp, 0).position.at[blocked.axis] > 0;
    for (int block = 0; block < blocked.team.blocks; block++)
        crosses_blocks |= holder_at(layout, 0, 0, 0, block).position.at[blocked.axis] > 0;
    words *= crosses_blocks ? blocked.team.blocks : crosses_warps;

    assert_int_equal(fold_crosses_blocks(fold), crosses_blocks);
    assert_in_range(fold_round_words(fold), words, words + 3);
    assert_true(op_space(fold).bytes >= 8 * words);
    assert_int_equal(op_space(fold).lasting, crosses_blocks);
}

static void a_reduction_has_room_for_what_crosses_warps(void **state)
{
    (void)state;
    for_blocked_layouts(check_fold);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(every_byte_has_a_place_of_its_own),     ARENA_TEST(the_swizzle_is_the_widest_that_divides_the_run),
        ARENA_TEST(tma_boxes_are_legal_and_fill_a_panel),  ARENA_TEST(a_stored_piece_lies_in_one_warp),
        ARENA_TEST(a_relayout_is_cut_between_registers),   ARENA_TEST(a_reduction_has_room_for_what_crosses_warps),
        ARENA_TEST(a_transposition_avoids_bank_conflicts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
