/* Copies and stores by the Tensor Memory Accelerator. */
#include "backend-ptx/memory/address.h"
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/sync/sync_ops.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

/* No extent is larger, so a coordinate that saturates here stays out of range, and aligned. */
enum { FARTHEST_COORDINATE = 1 << 30 };

static int contiguous_axis(const Access *access)
{
    return (int)attr_int(tensor_root(access->source), ATTR_CONTIGUOUS, 0);
}

static int multicast_blocks(const Op *op)
{
    if (!attr_has(op, ATTR_MULTICAST))
        return 1;
    return attr_list(op_enclosing(op, OP_LAUNCH), ATTR_CLUSTER).items[attr_int(op, ATTR_MULTICAST, 0)];
}

/* The shared tile that the operation fills or drains. */
static Type moved_tile(const Op *op, const Access *access)
{
    return op->kind == OP_COPY ? access->value->type : store_piece(op);
}

/* The tensor's axis at each place in a map: the contiguous one, and then the others from the last. */
static int map_axis(const Access *access, int place)
{
    int inner = contiguous_axis(access);
    int axis = access->rank - place;
    return place == 0 ? inner : axis > inner ? axis : axis - 1;
}

/* A trimmed copy has a second map, whose box holds the rows that whole boxes leave over. */
static Reg tensor_map(Emitter *e, const Op *op, bool of_remainder)
{
    Access access = access_of(op);
    Type tile = moved_tile(op, &access);
    Shape box = tma_box(tile, multicast_blocks(op));
    TensorMap map = {.rank = access.rank, .swizzle = tile.shared.swizzle > 16 ? tile.shared.swizzle : 0};
    if (attr_has(op, ATTR_TF32))
        map.rounding = MAP_ROUNDS_TO_TF32;
    else if (op->kind == OP_ATOMIC && tile.elem == ELEM_F32)
        map.rounding = MAP_FLUSHES_SUBNORMALS; /* as the threads' atomic additions do */
    for (int place = 0; place < access.rank; place++) {
        int axis = map.axis[place] = map_axis(&access, place);
        map.box[place] = access.box[axis] == BOX_POINT ? 1 : box.dim[access.tile_axis[axis]];
        map.step[place] = access.step[axis];
        if (of_remainder && axis == attr_int(op, ATTR_TRIMMED, 0))
            map.remainder = place;
    }
    Reg parameter = entry_argument(
        e, (EntryArgument){.kind = ARGUMENT_MAP, .value = result(tensor_root(access.source), 0), .map = map});
    return LLVMBuildPtrToInt(e->builder, parameter, e->i64, "");
}

void prefetch_tensor_maps(Emitter *e, const Op *op)
{
    for (int i = 0; i <= attr_has(op, ATTR_TRIMMED); i++)
        ptx_do(e, NULL, "prefetch.tensormap [$0];", REGS(tensor_map(e, op, i)));
}

static int box_rows(const Op *copy)
{
    Type tile = access_of(copy).value->type;
    return tma_box(tile, multicast_blocks(copy)).dim[tma_cut_axis(tile)];
}

/* The rows that a trimmed copy loads of the box that starts at this row of its tile: all, the remainder or none. */
static Reg loaded_rows(Emitter *e, const Op *copy, Reg row)
{
    Access access = access_of(copy);
    int axis = (int)attr_int(copy, ATTR_TRIMMED, 0);
    Reg extent = resize(e, scalar_of(e, tensor_extent(access.source, axis)), e->i32);
    Reg index = clamp(e, scalar_of(e, access.index[axis]), -FARTHEST_COORDINATE, FARTHEST_COORDINATE);
    Reg left = sub(e, sub(e, extent, resize(e, index, e->i32)), row);
    Reg remainder = modulo(e, extent, box_rows(copy));
    return pick(e, compare(e, LLVMIntSGT, left, remainder), int32(e, box_rows(copy)),
                pick(e, compare(e, LLVMIntSGT, left, int32(e, 0)), remainder, int32(e, 0)));
}

static Reg trimmed_bytes(Emitter *e, const Op *copy)
{
    Type tile = access_of(copy).value->type;
    int height = tile.shape.dim[tma_cut_axis(tile)];
    Reg rows = int32(e, 0);
    for (int row = 0; row < height; row += box_rows(copy))
        rows = add(e, rows, loaded_rows(e, copy, int32(e, row)));
    return times(e, rows, (int64_t)shape_elements(tile.shape) / height * elem_bytes(tile.elem));
}

/* Appends the map and the coordinates of the box at `from + position` in the tile. Gives whether to move it, or null if
 * that is certain. */
static Reg add_box(Emitter *e, const Op *op, Regs *inputs, Coordinates from, Position position)
{
    Access access = access_of(op);
    Reg map = tensor_map(e, op, false), is_wanted = NULL;
    if (attr_has(op, ATTR_TRIMMED)) {
        int cut = tma_cut_axis(access.value->type);
        Reg rows = loaded_rows(e, op, plus(e, from.at[cut], position.at[cut]));
        map = pick(e, equals(e, rows, box_rows(op)), map, tensor_map(e, op, true));
        is_wanted = compare(e, LLVMIntNE, rows, int32(e, 0));
    }
    PUSH(e->arena, inputs, map);
    for (int place = 0; place < access.rank; place++) {
        int axis = map_axis(&access, place);
        int along = access.tile_axis[axis];
        IntFacts facts = facts_of(e->facts, access.index[axis]);
        Reg index = scalar_of(e, access.index[axis]);
        if (facts.min < -FARTHEST_COORDINATE || facts.max > FARTHEST_COORDINATE)
            index = clamp(e, index, -FARTHEST_COORDINATE, FARTHEST_COORDINATE);
        index = resize(e, index, e->i32);
        if (tensor_origin(access.source, axis))
            index = add(e, index, resize(e, scalar_of(e, tensor_origin(access.source, axis)), e->i32));
        if (along >= 0)
            index = plus(e, add(e, index, times(e, from.at[along], access.step[axis])),
                         (int64_t)position.at[along] * access.step[axis]);
        PUSH(e->arena, inputs, index);
    }
    return is_wanted;
}

/* Whether TMA can move the box at `from + position` in the tile; null if it always can. The box must not cross the edge
 * of a view, and a store's must not start at a negative position. */
static Reg suits_map(Emitter *e, const Op *op, Coordinates from, Position position, Shape box)
{
    Access access = access_of(op);
    Reg inside = NULL;
    for (int axis = 0; axis < access.rank; axis++) {
        bool has_edges = tensor_origin(access.source, axis) != NULL;
        Reg index = resize(e, clamp(e, scalar_of(e, access.index[axis]), -1, FARTHEST_COORDINATE), e->i32);
        if ((has_edges || op->kind != OP_COPY) && facts_of(e->facts, access.index[axis]).min < 0)
            inside = both(e, inside, compare(e, LLVMIntSGE, index, int32(e, 0)));
        if (!has_edges)
            continue;
        int along = access.tile_axis[axis];
        Reg extent = resize(e, scalar_of(e, tensor_extent(access.source, axis)), e->i32);
        Reg last = along < 0 ? int32(e, 0) : plus(e, from.at[along], position.at[along] + box.dim[along] - 1);
        inside = both(e, inside, compare(e, LLVMIntSLT, add(e, index, times(e, last, access.step[axis])), extent));
    }
    return inside;
}

/* Which part of each panel this block copies, and the blocks that get it. */
typedef struct Share {
    Reg part, mask;
} Share;

static Share multicast_share(Emitter *e, const Op *op)
{
    if (!attr_has(op, ATTR_MULTICAST))
        return (Share){int32(e, 0), NULL};
    int stride = cluster_stride(attr_list(e->entry->launch, ATTR_CLUSTER), (int)attr_int(op, ATTR_MULTICAST, 0));
    Reg rank = special_register(e, "cluster.ctarank");
    Reg part = modulo(e, over(e, rank, stride), multicast_blocks(op));
    int line = 0;
    for (int i = 0; i < multicast_blocks(op); i++)
        line |= 1 << (i * stride);
    return (Share){
        part, resize(e, LLVMBuildShl(e->builder, int32(e, line), sub(e, rank, times(e, part, stride)), ""), e->i16)};
}

/* On sm_120, a load into shared::cluster becomes a call of a slow routine in the driver. Hopper has no such cost, and
 * there shared::cta would need a later version of PTX. */
static const char *load_destination(const Emitter *e, Share share)
{
    enum { SHARED_CTA_VERSION = 86 };
    return share.mask || e->target->ptx_version < SHARED_CTA_VERSION ? "shared::cluster" : "shared::cta";
}

static void load_box(Emitter *e, const Op *op, Share share, Coordinates from, Position position)
{
    const Value *to = access_of(op).value;
    Regs inputs = {0};
    PUSH(e->arena, &inputs, shared_address(e, shared_tile(e, to), from, position));
    PUSH(e->arena, &inputs, slot_barrier(e, to));
    Reg is_wanted = add_box(e, op, &inputs, from, position);
    int rank = inputs.count - 3;

    Text options = {.arena = e->arena};
    Text operands = {.arena = e->arena};
    bool is_paired = attr_has(op, ATTR_ACROSS_BLOCKS);
    text_put(&options, is_paired ? ".cta_group::2" : "");
    Reg extras[] = {share.mask, cache_policy(e, op)};
    for (int i = 0; i < LENGTH(extras); i++) {
        if (extras[i]) {
            text_put(&options, i == 0 ? ".multicast::cluster" : ".L2::cache_hint");
            text_format(&operands, ", $%d", inputs.count);
            PUSH(e->arena, &inputs, extras[i]);
        }
    }
    const char *text = arena_format(
        e->arena, "cp.async.bulk.tensor.%dd.%s.global.mbarrier::complete_tx::bytes%s [$0], [$2, %s], [$1]%s;", rank,
        is_paired ? "shared::cluster" : load_destination(e, share), text_string(&options), ptx_list(e, 3, rank),
        text_string(&operands));
    ptx_do(e, is_wanted, text, inputs.items, inputs.count);
}

static void load_boxes(Emitter *e, const Op *op)
{
    const Value *to = access_of(op).value;
    Type tile = to->type;
    Share share = multicast_share(e, op);
    int cut = tma_cut_axis(tile);

    announce_copy(e, op, NULL, shape_elements(tile.shape) * elem_bytes(tile.elem));
    Shape mine = tile.shape;
    mine.dim[cut] /= multicast_blocks(op);
    Coordinates from = thread_coordinates(e, tile, LEVEL_LANE, LEVEL_LANE);
    from.at[cut] = times(e, share.part, mine.dim[cut]);
    Window window = {.size = tma_box(tile, multicast_blocks(op))};
    do
        load_box(e, op, share, from, window.start);
    while (window_advance(&window, mine));
}

/* Whether both far corners of the box are in range; null if they always are. */
static Reg is_all_in_range(Emitter *e, const Access *access, Coordinates corner)
{
    Locator locator = locate(e, access, corner, access->shape);
    Position last = {{0}};
    for (int axis = 0; axis < access->shape.rank; axis++)
        last.at[axis] = access->shape.dim[axis] - 1;
    return both(e, both(e, scalar_of(e, access->mask), locate_element(e, &locator, (Position){{0}}).guard),
                locate_element(e, &locator, last).guard);
}

static void load_rows(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    Type tile = access.value->type;
    Coordinates corner = thread_coordinates(e, tile, LEVEL_LANE, LEVEL_LANE);
    Locator locator = locate(e, &access, corner, access.shape);
    Window row = {.size = tile.shape};
    for (int axis = 0; axis < tile.shape.rank; axis++)
        row.size.dim[axis] = axis == tile.shared.inner ? tile.shape.dim[axis] : 1;
    Reg policy = cache_policy(e, op);
    const char *text =
        arena_format(e->arena, "cp.async.bulk.%s.global.mbarrier::complete_tx::bytes%s [$0], [$1], %d, [$2]%s;",
                     load_destination(e, (Share){0}), policy ? ".L2::cache_hint" : "",
                     shape_elements(row.size) * elem_bytes(tile.elem), policy ? ", $3" : "");

    announce_copy(e, op, NULL, shape_elements(tile.shape) * elem_bytes(tile.elem));
    do {
        Reg inputs[] = {shared_address(e, shared_tile(e, access.value), corner, row.start),
                        locate_element(e, &locator, row.start).address, slot_barrier(e, access.value), policy};
        ptx_do(e, NULL, text, inputs, LENGTH(inputs) - !policy);
    } while (window_advance(&row, tile.shape));
}

/* The comment tells the simulator that reading the rows which it leaves out is no fault. */
static void begin_trimmed_copy(Emitter *e, const Op *copy)
{
    const Op *ring = shared_home(access_of(copy).value);
    int first = (int)attr_int(ring, ATTR_OFFSET, 0);
    ptx_do(e, NULL, arena_format(e->arena, "// may stay unwritten: %d..%d", first, first + op_space(ring).bytes), NULL,
           0);
    announce_trimmed_copy(e, copy, trimmed_bytes(e, copy));
}

void lower_tma_copy(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    Coordinates corner = thread_coordinates(e, access.value->type, LEVEL_LANE, LEVEL_LANE);
    bool by_rows = has_long_rows(access.value->type);
    Reg inside =
        by_rows ? is_all_in_range(e, &access, corner) : suits_map(e, op, corner, (Position){{0}}, access.shape);
    if (attr_has(op, ATTR_TRIMMED))
        begin_trimmed_copy(e, op);
    LLVMBasicBlockRef after = begin_if(e, inside);
    Alone alone = begin_alone(e);
    (by_rows ? load_rows : load_boxes)(e, op);
    end_alone(e, alone);
    if (inside) {
        after = begin_else(e, after);
        announce_copy(e, op, equals(e, e->threads.thread, 0), 0);
        lower_copy(e, op);
    }
    end_if(e, after);
}

static int count_pieces(const Op *store)
{
    Access access = access_of(store);
    return register_count(access.value->type) * WARP_LANES / shape_elements(moved_tile(store, &access).shape);
}

/* Whether each of the role's stores begins in the buffer that the one before did not end in. */
static bool buffers_alternate(const Op *store)
{
    FOR_NESTED_OPS (op, actor_of(store)->regions[0]) {
        if (is_bulk_store(op) && count_pieces(op) % 2)
            return false;
    }
    return true;
}

/* For a piece that TMA cannot: the warp's lanes move it, a vector each at a time. */
static void drain_by_lanes(Emitter *e, const Op *op, SharedTile piece, Coordinates of_warp, Position start)
{
    Access access = access_of(op);
    int count = VECTOR_BYTES / elem_bytes(piece.type.elem);
    Reg counter = variable(e, e->i32);
    variable_set(e, counter, times(e, e->threads.lane, count));
    LLVMBasicBlockRef head = begin_repeat(e);
    Reg number = variable_get(e, counter);
    Coordinates in_piece = element_coordinates(e, piece.type.shape, piece.type.shared.inner, number);
    Coordinates in_tile = in_piece;
    for (int axis = 0; axis < access.shape.rank; axis++)
        in_tile.at[axis] = plus(e, add(e, in_piece.at[axis], of_warp.at[axis]), start.at[axis]);

    Locator locator = locate(e, &access, in_tile, access.shape);
    Location location = locate_element(e, &locator, (Position){{0}});
    Reg guard =
        both(e, both(e, location.guard, scalar_of(e, access.mask)), below(e, number, shape_elements(piece.type.shape)));
    Reg words[VECTOR_BYTES / 4];
    for (int i = 0; i < LENGTH(words); i++)
        words[i] = int32(e, 0);
    load_vector(e, (Transfer){"ld.shared", guard, shared_address(e, piece, in_piece, (Position){{0}}), NULL, ELEM_I32,
                              words, LENGTH(words)});
    store_vector(e, (Transfer){"st.global", guard, location.address, NULL, ELEM_I32, words, LENGTH(words)});
    variable_set(e, counter, plus(e, number, (int64_t)count * WARP_LANES));
    end_repeat(
        e, head,
        below(e, bits_and(e, number, -count * WARP_LANES), shape_elements(piece.type.shape) - count * WARP_LANES));
}

static void drain_piece(Emitter *e, const Op *op, SharedTile piece, Position start)
{
    Access access = access_of(op);
    Coordinates of_warp = thread_coordinates(e, access.value->type, LEVEL_WARP, LEVEL_BLOCK);
    Reg inside = suits_map(e, op, of_warp, start, piece.type.shape);
    Regs inputs = {0};
    PUSH(e->arena, &inputs, piece.address);
    add_box(e, op, &inputs, of_warp, start);
    const char *text =
        arena_format(e->arena, "cp%s.async.bulk.tensor.%dd.global.shared::cta%s.bulk_group [$1, %s], [$0];",
                     op->kind == OP_ATOMIC ? ".reduce" : "", access.rank, op->kind == OP_ATOMIC ? ".add" : "",
                     ptx_list(e, 2, access.rank));
    Reg sends = both(e, equals(e, e->threads.lane, 0), both(e, inside, scalar_of(e, access.mask)));
    ptx_do(e, sends, text, inputs.items, inputs.count);
    ptx_do(e, NULL, "cp.async.bulk.commit_group;", NULL, 0);
    if (inside) {
        LLVMBasicBlockRef after = begin_if(e, LLVMBuildNot(e->builder, inside, ""));
        drain_by_lanes(e, op, piece, of_warp, start);
        end_if(e, after);
    }
}

static bool starts_piece(Position position, Shape piece)
{
    for (int axis = 0; axis < piece.rank; axis++) {
        if (position.at[axis] % piece.dim[axis])
            return false;
    }
    return true;
}

static void fence_global(Emitter *e)
{
    ptx_do(e, NULL, "fence.proxy.async.global;", NULL, 0);
}

void lower_await_stores(Emitter *e, const Op *op)
{
    (void)op;
    ptx_do(e, NULL, "cp.async.bulk.wait_group 0;", NULL, 0);
    fence_global(e);
}

/* Each warp sends its own pieces, through two buffers by turns. Bulk groups belong to the thread that commits them,
 * so that one also waits for them. */
void lower_tma_store(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    Type type = access.value->type;
    Type piece = moved_tile(op, &access);
    int64_t apart = store_buffer_bytes(op);
    Reg buffers = add(e, space_address(e, op), times(e, e->threads.warp, 2 * apart));
    if (attr_has(op, ATTR_FENCED))
        fence_global(e);
    for (int reg = 0, sent = 0; reg < register_count(type); reg++) {
        Position start = layout_position(type.layout, reg);
        if (!starts_piece(start, piece.shape))
            continue;
        ptx_do(e, NULL, arena_format(e->arena, "cp.async.bulk.wait_group.read %d;", sent || buffers_alternate(op)),
               NULL, 0);
        warp_barrier(e);
        SharedTile buffer = {piece, plus(e, buffers, sent++ % 2 * apart)};
        write_shared(e, buffer, type, regs_of(e, access.value),
                     (Window){start, piece.shape, .is_piece = true, .is_warps = true});
        proxy_fence(e);
        warp_barrier(e);
        drain_piece(e, op, buffer, start);
    }
}
