/* The operations by which threads trade elements through shared memory. */
#include "backend-ptx/arithmetic/arithmetic.h"
#include "backend-ptx/emit/interleave.h"
#include "backend-ptx/memory/address.h"
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/memory/shared.h"
#include "backend-ptx/sync/barriers.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

void lower_window(Emitter *e, const Op *op)
{
    SharedTile whole = shared_tile(e, operand(op, 0));
    Position origin = {0};
    for (int axis = 0; axis < whole.type.shape.rank; axis++)
        origin.at[axis] = attr_list(op, ATTR_STARTS).items[axis];
    *define_regs(e, result(op, 0)) = plus(e, whole.address, shared_offset(whole.type, origin));
}

/* Writes zeros to all of a tile from `start` on along `axis`. */
static void clear_from(Emitter *e, SharedTile tile, int axis, int start)
{
    int inner = tile.type.shared.inner;
    Shape rest = tile.type.shape;
    rest.dim[axis] -= start;
    int vector =
        power_of_two_in(rest.dim[inner] | tile.type.shape.dim[inner], VECTOR_BYTES / elem_bytes(tile.type.elem));
    Reg zeros[VECTOR_BYTES];
    for (int i = 0; i < vector; i++)
        zeros[i] = elem_constant(e, tile.type.elem, 0);
    for (int done = 0; done < shape_elements(rest); done += vector * e->threads.warps * WARP_LANES) {
        Reg number = plus(e, times(e, e->threads.thread, vector), done);
        Coordinates at = element_coordinates(e, rest, inner, number);
        at.at[axis] = plus(e, at.at[axis], start);
        store_vector(e, (Transfer){"st.shared", below(e, number, shape_elements(rest)),
                                   shared_address(e, tile, at, (Position){{0}}), NULL, tile.type.elem, zeros, vector});
    }
}

/* The read from a slot whose tile this write takes to another, if only renamings lie between the two. */
static const Op *streamed_read(const Op *write)
{
    const Op *op = write->prev;
    while (op && (op->kind == OP_SLOT || op->kind == OP_RESHAPE || op->kind == OP_PERMUTE))
        op = op->prev;
    if (!op || op->kind != OP_READ)
        return NULL;
    const Op *from = shared_channel(operand(op, 0)), *to = shared_channel(operand(write, 0));
    return from && to && from != to ? op : NULL;
}

void lower_write(Emitter *e, const Op *op)
{
    const Value *tile = operand(op, 1);
    Reg *regs = new_regs(e, register_count(tile->type));
    for (int reg = 0; reg < register_count(tile->type); reg++)
        regs[reg] = attr_has(op, ATTR_TF32) ? round_to_tf32(e, reg_of(e, tile, reg)) : reg_of(e, tile, reg);
    SharedTile to = shared_tile(e, operand(op, 0));
    write_shared(e, to, tile->type, regs, (Window){0});
    const Op *read = streamed_read(op);
    if (read)
        sink_to_stores(e, e->values[read->id][0]);
    for (int axis = 0; axis < to.type.shape.rank; axis++) {
        if (tile->type.shape.dim[axis] < to.type.shape.dim[axis])
            clear_from(e, to, axis, tile->type.shape.dim[axis]);
    }
}

void lower_read(Emitter *e, const Op *op)
{
    e->values[op->id] = new_regs(e, 1); /* where it starts, for a write that streams it */
    e->values[op->id][0] = mark_place(e);
    SharedTile from = shared_tile(e, operand(op, 0));
    Reg *regs = define_regs(e, result(op, 0));
    if (!wants_doubled_bytes(result(op, 0)) || !read_doubled_bytes(e, from, result(op, 0)->type, regs))
        read_shared(e, from, result(op, 0)->type, regs, (Window){0});
}

static void reshape_through_shared(Emitter *e, Movement movement, SharedTile space, const Reg *source, Reg *regs)
{
    Type to = movement.to;
    write_shared(e, space, movement.from, source, (Window){0});
    role_barrier(e);
    space.type = shared_type(to.elem, to.shape, to.shape.rank - 1, 1);
    read_shared(e, space, to, regs, (Window){0});
}

/* One piece of a box that begins at `origin` in a tile. */
static Window piece_window(Type tile, Position origin, Shape box, Window piece)
{
    Window window = {.size = piece.size, .is_piece = true};
    for (int axis = 0; axis < box.rank; axis++) {
        int start = window.start.at[axis] = origin.at[axis] + piece.start.at[axis];
        window.size.dim[axis] = least(piece.size.dim[axis], box.dim[axis] - piece.start.at[axis]);
        int end = start + window.size.dim[axis];
        window.is_ragged |= !layout_cuts_between_registers(tile.layout, axis, start) ||
                            (end < tile.shape.dim[axis] && !layout_cuts_between_registers(tile.layout, axis, end));
    }
    return window;
}

static void move_through_shared(Emitter *e, Movement movement, SharedTile space, Shape size, const Reg *source,
                                Reg *regs)
{
    Overlap overlap = movement_overlap(movement);
    Window piece = {.size = size};
    for (bool more = true; more;) {
        write_shared(e, space, movement.from, source, piece_window(movement.from, overlap.from, overlap.shape, piece));
        role_barrier(e);
        read_shared(e, space, movement.to, regs, piece_window(movement.to, overlap.to, overlap.shape, piece));
        more = window_advance(&piece, overlap.shape);
        if (more)
            role_barrier(e);
    }
}

void lower_movement(Emitter *e, const Op *op)
{
    Movement movement = movement_of(op);
    const Reg *source = regs_of(e, operand(op, 0));
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(movement.to); reg++)
        regs[reg] = op->kind == OP_SLICE ? reg_of(e, operand(op, 1), reg) : elem_constant(e, movement.to.elem, 0);
    if (movement_route(movement) != ROUTE_SHARED) {
        move_within_warp(e, movement, source, regs);
        return;
    }
    Passage passage = movement_passage(movement);
    SharedTile space = {passage.space, space_address(e, op)};
    if (movement.reshapes)
        reshape_through_shared(e, movement, space, source, regs);
    else
        move_through_shared(e, movement, space, passage.piece, source, regs);
}

void broadcast_from_owners(Emitter *e, const Op *op)
{
    Type type = result(op, 0)->type;
    Reg *regs = regs_of(e, result(op, 0));
    if (!type.layout) {
        type.shape = (Shape){1, {1}};
        type.layout = replicated_layout(e->arena, team_of(op));
    }
    SharedTile space = {shared_type(type.elem, type.shape, type.shape.rank - 1, 1), space_address(e, op)};
    write_shared(e, space, type, regs, (Window){0});
    role_barrier(e);
    read_shared(e, space, type, regs, (Window){0});
}

/* Whether it takes all of a tile in this block's shared memory, as it lies. */
static bool is_whole(const Access *access)
{
    bool whole = access->rank > 0 && is_constant(access->mask, true) && !defined_by(access->source, OP_PEER);
    for (int axis = 0; axis < access->rank; axis++)
        whole &= access->box[axis] == access->source->type.shape.dim[axis] && is_constant(access->index[axis], 0);
    return whole;
}

/* How many registers from each multiple of that lie side by side in the source, and all in range or all out. */
static int aligned_vector(Emitter *e, const Access *access, Type type)
{
    Type source = access->source->type;
    int inner = source.shared.inner;
    if (!type.layout || access->box[inner] <= 0 || !type_is_scalar(access->mask->type))
        return 1;
    Digit first = type.layout->digit[0];
    if (first.level != LEVEL_REGISTER || first.axis != access->tile_axis[inner] || first.step != 1)
        return 1;
    int multiple = (int)facts_of(e->facts, access->index[inner]).multiple;
    return power_of_two_in(first.radix | multiple | access->box[inner] | source.shape.dim[inner],
                           VECTOR_BYTES / elem_bytes(type.elem));
}

Location locate_in_shared(Emitter *e, const Access *access, Type type, int reg)
{
    SharedTile source = shared_tile(e, access->source);
    Coordinates thread = thread_coordinates(e, type, LEVEL_LANE, LEVEL_BLOCK);
    Position position = layout_position(type.layout, reg);
    Reg guard = reg_of(e, access->mask, reg);
    Coordinates at = {{int32(e, 0)}};
    Position fixed = {{0}}; /* rows that the address takes as a constant */
    for (int axis = 0; axis < access->rank; axis++) {
        int extent = source.type.shape.dim[axis];
        int along = access->tile_axis[axis];
        Reg index = access_index(e, access, axis, position);
        at.at[axis] = resize(e, clamp(e, index, -2 * MAX_TILE_ELEMENTS, extent), e->i32);
        if (access->box[axis] > 0) {
            bool counts_rows = axis != source.type.shared.inner && facts_of(e->facts, access->index[axis]).min >= 0;
            fixed.at[axis] = counts_rows ? position.at[along] : 0;
            at.at[axis] = add(e, at.at[axis], plus(e, thread.at[along], position.at[along] - fixed.at[axis]));
        }
        guard = both(e, guard, compare(e, LLVMIntULT, plus(e, at.at[axis], fixed.at[axis]), int32(e, extent)));
    }
    if (defined_by(access->source, OP_ARRAY) || defined_by(access->source, OP_PEER))
        guard = both(e, guard, is_not_padding(e, type, thread, position));
    return (Location){access->rank ? shared_address(e, source, at, fixed) : source.address, guard};
}

/* The transfer of a vector of registers of a tile of this type, to or from any position. */
static Transfer element_transfer(Emitter *e, const Access *access, Type type, int reg, Reg *element)
{
    Location location = locate_in_shared(e, access, type, reg);
    return (Transfer){
        NULL, location.guard, location.address, NULL, type.elem, element, aligned_vector(e, access, type)};
}

void lower_extract(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    Type type = result(op, 0)->type;
    Reg *regs = define_regs(e, result(op, 0));
    if (access.source->type.kind != TYPE_SHARED) {
        *regs = pick(e, scalar_of(e, access.mask), scalar_of(e, access.source), scalar_of(e, access.value));
    } else if (is_whole(&access)) {
        read_shared(e, shared_tile(e, access.source), type, regs, (Window){0});
    } else {
        for (int reg = 0; reg < register_count(type); reg++)
            regs[reg] = reg_of(e, access.value, reg);
        for (int reg = 0; reg < register_count(type); reg += aligned_vector(e, &access, type)) {
            Transfer transfer = element_transfer(e, &access, type, reg, &regs[reg]);
            transfer.instruction = defined_by(access.source, OP_PEER) ? "ld.shared::cluster" : "ld.shared";
            load_vector(e, transfer);
        }
    }
}

void lower_put(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    Type type = access.value->type;
    Reg *regs = regs_of(e, access.value);
    if (is_whole(&access)) {
        write_shared(e, shared_tile(e, access.source), type, regs, (Window){0});
        return;
    }
    for (int reg = 0; reg < register_count(type); reg += aligned_vector(e, &access, type)) {
        Transfer transfer = element_transfer(e, &access, type, reg, &regs[reg]);
        transfer.instruction = defined_by(access.source, OP_PEER) ? "st.shared::cluster" : "st.shared";
        transfer.guard = both(e, transfer.guard, is_owner(e, type.layout, LEVEL_WARP));
        store_vector(e, transfer);
    }
}
