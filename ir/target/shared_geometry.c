#include "ir/target/shared_geometry.h"

#include "ir/support/integers.h"
#include "ir/target/banks.h"
#include "ir/target/collection_space.h"
#include "ir/target/transfer.h"

enum {
    RELAYOUT_PIECE_BYTES = 16 * 1024,
    TMA_ALIGNMENT = 128,
};

Panels shared_panels(Type tile)
{
    if (!tile.shape.rank)
        return (Panels){elem_bytes(tile.elem), 1, 1};
    int row_bytes = tile.shape.dim[tile.shared.inner] * elem_bytes(tile.elem);
    int rows = shape_elements(tile.shape) / tile.shape.dim[tile.shared.inner];
    if (!tile.shared.swizzle)
        return (Panels){row_bytes, rows, 1};
    rows = most(tile.shared.rows, round_up(rows, SWIZZLE_ROWS));
    return (Panels){tile.shared.swizzle, rows, divide_up(row_bytes, tile.shared.swizzle)};
}

int shared_alignment(Type tile)
{
    return tile.shared.swizzle ? SWIZZLE_ROWS * tile.shared.swizzle : TMA_ALIGNMENT;
}

int shared_bytes(Type tile)
{
    Panels panels = shared_panels(tile);
    return round_up(panels.width * panels.rows * panels.count, shared_alignment(tile));
}

int shared_row(Type tile, Position position)
{
    int row = 0;
    for (int axis = 0; axis < tile.shape.rank; axis++)
        row = axis == tile.shared.inner ? row : row * tile.shape.dim[axis] + position.at[axis];
    return row;
}

int shared_offset(Type tile, Position position)
{
    Panels panels = shared_panels(tile);
    int byte = position.at[tile.shared.inner] * elem_bytes(tile.elem);
    return (byte / panels.width * panels.rows + shared_row(tile, position)) * panels.width + byte % panels.width;
}

Type shared_type(Elem elem, Shape shape, int inner, int run)
{
    int swizzle = power_of_two_in(run * elem_bytes(elem), WIDEST_SWIZZLE);
    if (swizzle < VECTOR_BYTES || shape_elements(shape) / shape.dim[inner] < SWIZZLE_ROWS)
        swizzle = 0;
    return (Type){.kind = TYPE_SHARED, .elem = elem, .shape = shape, .shared = {.inner = inner, .swizzle = swizzle}};
}

Type window_type(Type whole, Shape shape)
{
    Type window = {TYPE_SHARED, whole.elem, shape,
                   .shared = {whole.shared.inner - (whole.shape.rank - shape.rank), .swizzle = whole.shared.swizzle}};
    if (shared_panels(window).rows != shared_panels(whole).rows)
        window.shared.rows = shared_panels(whole).rows;
    return window;
}

int tma_cut_axis(Type tile)
{
    return tile.shape.rank > 1 && tile.shared.inner == 0 ? 1 : 0;
}

Shape tma_box(Type tile, int parts)
{
    Shape box = tile.shape;
    int cut = tma_cut_axis(tile);
    if (tile.shared.swizzle)
        box.dim[tile.shared.inner] = tile.shared.swizzle / elem_bytes(tile.elem);
    int pieces = parts;
    while (box.dim[cut] % pieces == 0 && box.dim[cut] / pieces > TMA_MAX_BOX)
        pieces *= 2;
    bool fits = box.dim[cut] % pieces == 0;
    box.dim[cut] /= pieces;
    fits &= pieces == 1 || shape_elements(box) * elem_bytes(tile.elem) % shared_alignment(tile) == 0;
    for (int axis = 0; axis < box.rank; axis++)
        fits &= box.dim[axis] <= TMA_MAX_BOX;
    return fits ? box : (Shape){0};
}

bool has_long_rows(Type tile)
{
    int length = tile.shape.dim[tile.shared.inner];
    return !tile.shared.swizzle && length > 4 * TMA_MAX_BOX && length * elem_bytes(tile.elem) % VECTOR_BYTES == 0;
}

Op *shared_home(const Value *tile)
{
    while (tile->def->kind != OP_RING && tile->def->operand_count)
        tile = operand(tile->def, 0);
    return tile->def;
}

Op *shared_channel(const Value *tile)
{
    Op *home = shared_home(tile);
    return home->kind == OP_RING ? operand(home, 0)->def : NULL;
}

bool slot_is_written(const Value *slot)
{
    FOR_USES (use, slot) {
        if (use->user->kind == OP_SLOT && result(use->user, 0)->uses->user->kind == OP_WRITE)
            return true;
    }
    return false;
}

bool channel_joins_roles(const Op *channel)
{
    return op_parent(channel)->kind == OP_LAUNCH && attr_int(op_parent(channel), ATTR_SPECIALIZE, false);
}

static Shape movement_piece(Movement movement)
{
    Type from = movement.from;
    Shape piece = movement_overlap(movement).shape;
    for (int axis = 0; axis < piece.rank; axis++) {
        for (int length = piece.dim[axis] - 1;
             length > 0 && shape_elements(piece) * elem_bytes(from.elem) > RELAYOUT_PIECE_BYTES; length--) {
            if (layout_cuts_between_registers(from.layout, axis, length) &&
                layout_cuts_between_registers(movement.to.layout, axis, length))
                piece.dim[axis] = length;
        }
    }
    return piece;
}

/* An instruction takes a quarter of a wavefront's time, as four warps issue at once. */
static int passage_cost(Movement movement, Type space, bool *conflicts)
{
    SharedTraffic in = shared_traffic(movement.from, space);
    SharedTraffic out = shared_traffic(movement.to, space);
    *conflicts = in.conflicts > 1 || out.conflicts > 1;
    return 4 * (in.wavefronts + out.wavefronts) + in.instructions + out.instructions;
}

Passage movement_passage(Movement movement)
{
    Elem elem = movement.from.elem;
    if (movement.reshapes)
        return (Passage){movement.from.shape, shared_type(elem, movement.from.shape, movement.from.shape.rank - 1, 1)};

    Shape piece = movement_piece(movement);
    int axes[] = {layout_fastest_axis(movement.to.layout, piece.rank),
                  layout_fastest_axis(movement.from.layout, piece.rank)};
    Passage best = {piece, shared_type(elem, piece, axes[0], piece.dim[axes[0]])};
    bool conflicts = false;
    int lowest = passage_cost(movement, best.space, &conflicts);
    for (int side = 0; side < 1 + (axes[0] != axes[1]) && conflicts; side++) {
        for (int pad = 0; pad <= SECTOR_BYTES; pad = most(2 * pad, most(4, elem_bytes(elem)))) {
            Shape padded = piece;
            padded.dim[axes[side]] += pad / elem_bytes(elem);
            Type space = shared_type(elem, padded, axes[side], pad ? 1 : piece.dim[axes[side]]);
            int cost = passage_cost(movement, space, &(bool){false});
            if (cost < lowest && 2 * shape_elements(padded) <= 3 * shape_elements(piece)) {
                lowest = cost;
                best.space = space;
            }
        }
    }
    return best;
}

Staging store_staging(Type tile, int inner)
{
    const Layout *layout = tile.layout;
    if (tile.shape.rank < 2 || layout_replicates(layout) || layout_pads(layout, tile.shape))
        return (Staging){0};
    int bytes = elem_bytes(tile.elem);
    Shape piece = tile.shape;
    piece.dim[inner] = power_of_two_in(layout_run(layout, inner, LEVEL_LANE), WIDEST_SWIZZLE / bytes);
    int rows = 1;
    for (int axis = piece.rank - 1; axis >= 0; axis--) {
        if (axis == inner)
            continue;
        piece.dim[axis] =
            power_of_two_in(layout_run(layout, axis, LEVEL_LANE), STORE_PIECE_BYTES / bytes / piece.dim[inner] / rows);
        rows *= piece.dim[axis];
    }

    bool dense = piece.dim[inner] * bytes >= SECTOR_BYTES && rows >= SWIZZLE_ROWS;
    FOR_DIGITS (digit, layout)
        dense &= digit->level != LEVEL_LANE || digit->step * digit->radix <= piece.dim[digit->axis];
    return (Staging){shared_type(tile.elem, piece, inner, piece.dim[inner]),
                     dense ? 2 * layout_size(layout, LEVEL_WARP) : 0};
}

Type store_piece(const Op *store)
{
    Access access = access_of(store);
    int contiguous = (int)attr_int(tensor_root(access.source), ATTR_CONTIGUOUS, 0);
    return store_staging(access.value->type, access.tile_axis[contiguous]).piece;
}

int store_buffer_bytes(const Op *store)
{
    const Block *body = op_enclosing(store, OP_LAUNCH)->regions[0];
    int bytes = shared_bytes(store_piece(store));
    for (const Op *op = body->first; op && bytes < STORE_PIECE_BYTES; op = op_next_nested(op, body))
        bytes = is_bulk_store(op) ? most(bytes, shared_bytes(store_piece(op))) : bytes;
    return bytes;
}

bool result_is_shared_out(const Op *op)
{
    if (op->kind != OP_LOAD && op->kind != OP_ATOMIC && op->kind != OP_UPDATE)
        return false;
    const Value *value = result(op, 0);
    return value->uses && layout_replicates(value->type.layout) &&
           (op->kind == OP_UPDATE || tensor_changes(op, operand(op, 0)));
}

int fold_word_bytes(Elem elem)
{
    return most(4, elem_bytes(elem));
}

bool fold_crosses_blocks(const Op *fold)
{
    return fold_top_level(fold) == LEVEL_BLOCK &&
           layout_span(operand(fold, 0)->type.layout, (int)attr_int(fold, ATTR_AXIS, 0), LEVEL_BLOCK) > 0;
}

int fold_round_words(const Op *fold)
{
    const Layout *layout = operand(fold, 0)->type.layout;
    int axis = (int)attr_int(fold, ATTR_AXIS, 0);
    if (fold_top_level(fold) < LEVEL_WARP || layout_span(layout, axis, LEVEL_WARP) == 0)
        return 0;

    /* The first round is the largest: it has all that the registers and lanes before it did not combine. */
    bool any_order = fold->kind == OP_REDUCE && attr_has(fold, ATTR_COMMUTATIVE);
    int combined = any_order ? layout_reach(layout, axis) : layout_run(layout, axis, LEVEL_LANE);
    int words = layout_size(layout, LEVEL_WARP) * (fold_crosses_blocks(fold) ? layout_size(layout, LEVEL_BLOCK) : 1);
    FOR_DIGITS (digit, layout) {
        if (digit->level <= LEVEL_LANE && digit->axis != NO_AXIS && (digit->axis != axis || digit->step >= combined))
            words *= digit->radix;
    }
    return round_up(words, 4);
}

static Space fold_space(const Op *fold)
{
    int bytes = 0;
    FOR_EACH (value, &fold->results)
        bytes += fold_round_words(fold) * fold_word_bytes((*value)->type.elem);
    if (fold_crosses_blocks(fold))
        return (Space){2 * (MBARRIER_BYTES + bytes), VECTOR_BYTES, true};
    bool alternates = attr_has(fold, ATTR_ALTERNATES);
    return (Space){alternates ? 2 * bytes : bytes, VECTOR_BYTES, alternates};
}

static Space staging_space(Staging staging, bool lasting)
{
    int64_t bytes = (int64_t)staging.copies * shared_bytes(staging.piece);
    return (Space){bytes < MAX_SPACE_BYTES ? (int)bytes : MAX_SPACE_BYTES, shared_alignment(staging.piece), lasting};
}

static Space array_space(const Op *first)
{
    Space space = staging_space((Staging){result(first, 0)->type, 1}, true);
    FOR_USES (use, result(first, 0)) {
        Space other = use->user->kind == OP_ARRAY ? array_space(use->user) : space;
        space = (Space){most(space.bytes, other.bytes), most(space.alignment, other.alignment), true};
    }
    return space;
}

Space op_space(const Op *op)
{
    if (op->results.count && result(op, 0)->type.kind == TYPE_TMEM)
        return (Space){0};
    if (op->kind == OP_ARRAY && !op->operand_count)
        return array_space(op);
    if (op->kind == OP_SIGNAL)
        return (Space){SIGNAL_BYTES, MBARRIER_BYTES, true};
    if (op->kind == OP_BUFFER)
        return staging_space((Staging){result(op, 0)->type, 1}, false);
    if (op->kind == OP_RING) {
        const Op *channel = operand(op, 0)->def;
        Staging slots = {result(op, 0)->type, stages_of(channel)};
        return staging_space(slots, channel_joins_roles(channel));
    }
    if (op->kind == OP_CHANNEL && channel_joins_roles(op))
        return (Space){2 * MBARRIER_BYTES * stages_of(op), MBARRIER_BYTES, true};
    if (op_moves(op) && result(op, 0)->type.layout && movement_route(movement_of(op)) == ROUTE_SHARED)
        return staging_space((Staging){movement_passage(movement_of(op)).space, 1}, false);
    if (is_bulk_store(op))
        return (Space){2 * team_of(op).warps * store_buffer_bytes(op), SWIZZLE_ROWS * WIDEST_SWIZZLE, true};
    if (via_of(op) == VIA_STAGING) {
        Type row = op->kind == OP_LOAD ? result(op, 0)->type : access_of(op).value->type;
        int run = layout_size(row.layout, LEVEL_REGISTER) * WARP_LANES * elem_bytes(row.elem);
        return (Space){layout_size(row.layout, LEVEL_WARP) * (run + VECTOR_BYTES), VECTOR_BYTES, false};
    }
    if (op->kind == OP_REDUCE || op->kind == OP_SCAN)
        return fold_space(op);
    if (op_is(op, COLLECTS)) {
        int64_t bytes = collection_bytes(op);
        return (Space){bytes < MAX_SPACE_BYTES ? (int)bytes : MAX_SPACE_BYTES, VECTOR_BYTES, false};
    }
    if (result_is_shared_out(op)) {
        Type type = result(op, 0)->type;
        return (Space){shape_elements(type.shape) * elem_bytes(type.elem), VECTOR_BYTES, false};
    }
    return (Space){0};
}
