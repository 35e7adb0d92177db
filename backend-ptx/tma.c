/* Copies and stores by the Tensor Memory Accelerator. */
#include "backend-ptx/address.h"
#include "backend-ptx/lower.h"

#include "ir/shared.h"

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
    Type type = access->value->type;
    return op->kind == OP_COPY ? type : store_staging(type, access->tile_axis[contiguous_axis(access)]).piece;
}

/* The tensor's axis at each place in a map: the contiguous one, and then the others from the last. */
static int map_axis(const Access *access, int place)
{
    int inner = contiguous_axis(access);
    int axis = access->rank - place;
    return place == 0 ? inner : axis > inner ? axis : axis - 1;
}

Reg tensor_map(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    Type tile = moved_tile(op, &access);
    Shape box = tma_box(tile, multicast_blocks(op));
    TensorMap map = {.rank = access.rank, .swizzle = tile.shared.swizzle > 16 ? tile.shared.swizzle : 0};
    for (int place = 0; place < access.rank; place++) {
        int axis = map.axis[place] = map_axis(&access, place);
        map.box[place] = access.box[axis] == BOX_POINT ? 1 : box.dim[access.tile_axis[axis]];
    }
    Reg parameter = entry_argument(
        e, (EntryArgument){.kind = ARGUMENT_MAP, .value = result(tensor_root(access.source), 0), .map = map});
    return LLVMBuildPtrToInt(e->builder, parameter, e->i64, "");
}

/* Appends the map and the coordinates of the box at `from + position` in the tile. */
static void add_box(Emitter *e, const Op *op, Regs *inputs, Coordinates from, Position position)
{
    Access access = access_of(op);
    PUSH(e->arena, inputs, tensor_map(e, op));
    for (int place = 0; place < access.rank; place++) {
        int axis = map_axis(&access, place);
        int along = access.tile_axis[axis];
        IntFacts facts = facts_of(e->facts, access.index[axis]);
        Reg index = scalar_of(e, access.index[axis]);
        if (facts.min < -FARTHEST_COORDINATE || facts.max > FARTHEST_COORDINATE)
            index = clamp(e, index, -FARTHEST_COORDINATE, FARTHEST_COORDINATE);
        index = resize(e, index, e->i32);
        PUSH(e->arena, inputs, along < 0 ? index : plus(e, add(e, index, from.at[along]), position.at[along]));
    }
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

static void load_box(Emitter *e, const Op *op, Share share, Coordinates from, Position position)
{
    const Value *to = access_of(op).value;
    Regs inputs = {0};
    PUSH(e->arena, &inputs, shared_address(e, shared_tile(e, to), from, position));
    PUSH(e->arena, &inputs, slot_barrier(e, to));
    add_box(e, op, &inputs, from, position);
    int rank = inputs.count - 3;

    Text options = {.arena = e->arena};
    Text operands = {.arena = e->arena};
    Reg extras[] = {share.mask, cache_policy(e, op)};
    for (int i = 0; i < LENGTH(extras); i++) {
        if (extras[i]) {
            text_put(&options, i == 0 ? ".multicast::cluster" : ".L2::cache_hint");
            text_format(&operands, ", $%d", inputs.count);
            PUSH(e->arena, &inputs, extras[i]);
        }
    }
    const char *text = arena_format(
        e->arena,
        "cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes%s [$0], [$2, %s], [$1]%s;", rank,
        text_string(&options), ptx_list(e, 3, rank), text_string(&operands));
    ptx_do(e, is_owner(e, NULL, LEVEL_WARP), text, inputs.items, inputs.count);
}

void lower_tma_copy(Emitter *e, const Op *op)
{
    Type tile = access_of(op).value->type;
    Shape box = tma_box(tile, multicast_blocks(op));
    Share share = multicast_share(e, op);
    int cut = tma_cut_axis(tile);

    Shape mine = tile.shape;
    mine.dim[cut] /= multicast_blocks(op);
    Coordinates from = thread_coordinates(e, tile, LEVEL_LANE, LEVEL_LANE);
    from.at[cut] = times(e, share.part, mine.dim[cut]);
    Window window = {.size = box};
    do
        load_box(e, op, share, from, window.start);
    while (window_advance(&window, mine));
}

static bool starts_piece(Shape piece, Position position)
{
    return position.at[0] % piece.dim[0] == 0 && position.at[1] % piece.dim[1] == 0;
}

/* Each warp sends its own pieces, through two buffers by turns. Bulk groups belong to the thread that commits them,
 * so that one also waits for them. */
void lower_tma_store(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    Type type = access.value->type;
    Type piece = moved_tile(op, &access);
    int bytes = shared_bytes(piece);
    Reg buffers = add(e, space_address(e, op), times(e, e->threads.warp, 2 * (int64_t)bytes));
    Reg sender = equals(e, e->threads.lane, 0);
    Coordinates of_warp = thread_coordinates(e, type, LEVEL_WARP, LEVEL_BLOCK);
    int pieces = register_count(type) * WARP_LANES / shape_elements(piece.shape);
    const char *text = arena_format(e->arena, "cp.async.bulk.tensor.%dd.global.shared::cta.bulk_group [$1, %s], [$0];",
                                    access.rank, ptx_list(e, 2, access.rank));

    for (int reg = 0, sent = 0; reg < register_count(type); reg++) {
        Position start = layout_position(type.layout, reg);
        if (!starts_piece(piece.shape, start))
            continue;
        bool follows_itself = sent == 0 && pieces % 2;
        ptx_do(e, NULL, follows_itself ? "cp.async.bulk.wait_group.read 0;" : "cp.async.bulk.wait_group.read 1;", NULL,
               0);
        warp_barrier(e);
        SharedTile buffer = {piece, plus(e, buffers, (int64_t)(sent++ % 2) * bytes)};
        write_shared(e, buffer, type, regs_of(e, access.value),
                     (Window){start, piece.shape, .is_piece = true, .is_warps = true});
        proxy_fence(e);
        warp_barrier(e);

        Regs inputs = {0};
        PUSH(e->arena, &inputs, buffer.address);
        add_box(e, op, &inputs, of_warp, start);
        ptx_do(e, both(e, sender, scalar_of(e, access.mask)), text, inputs.items, inputs.count);
        ptx_do(e, NULL, "cp.async.bulk.commit_group;", NULL, 0);
    }
}
