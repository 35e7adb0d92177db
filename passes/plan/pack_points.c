/* Gives a block several points, where one is too little work to pay for starting it.
 *
 * The grid becomes one of a single axis, which steps through the old points' numbers a pack at a time. Each value that
 * differs between points gains a leading axis with an element for each, and the layout pass then decides which share a
 * warp. Subscripts become tiles of positions, in which the simplifier finds the boxes again.
 *
 * The points of a pack go in step. So where they disagree on a branch, both sides run with their accesses masked; and a
 * grid whose points may disagree on when to leave a loop is left alone. */
#include "ir/target/transfer.h"
#include "passes/analysis/dependence.h"
#include "passes/plan/numbering.h"

enum {
    BLOCK_BYTES = 8192,     /* an H200 starts a block every 1.2 ns, and its memory moves 5 KB meanwhile */
    ENOUGH_ELEMENTS = 4096, /* of a pack's largest tile */
    LOOPING_POINTS = 4,     /* a loop pays for the start, and its points may be few: these fill the SM with warps */
    LOOPING_ELEMENTS = 128, /* or a warp with elements */
    MOST_WORK = 1 << 19,    /* operations times those elements, which keeps the code small */
    SMALL_PACK = 4,         /* gains less than narrow loads lose */
    FEW_POINTS = 256,       /* all start at once */
};

typedef struct Packer {
    Arena *scratch;
    const bool *varies; /* between points, by id */
    int count;
    ValueMap map;
} Packer;

static Shape packed_shape(const Packer *packer, Shape shape)
{
    Shape packed = {shape.rank + 1, {packer->count}};
    for (int axis = 0; axis < shape.rank; axis++)
        packed.dim[axis + 1] = shape.dim[axis];
    return packed;
}

static Type packed_type(const Packer *packer, const Value *value)
{
    Type type = value->type;
    type.shape = packer->varies[value->id] ? packed_shape(packer, type.shape) : type.shape;
    return type;
}

/* Spreads a tile whose first axis counts points, and whose others lie along those of `shape` from `first` on. */
static Value *spread(const Packer *packer, Builder *b, Value *tile, Shape shape, int first)
{
    Shape own = tile->type.shape, aligned = packed_shape(packer, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        aligned.dim[axis + 1] = axis >= first && axis - first + 1 < own.rank ? own.dim[axis - first + 1] : 1;
    aligned.dim[0] = own.dim[0];
    return build_broadcast(b, build_reshape(b, tile, aligned), packed_shape(packer, shape));
}

/* What an old value is in every point, as a tile of `shape` for each. */
static Value *in_each_point(const Packer *packer, Builder *b, Value *old, Shape shape, int first)
{
    Value *value = value_map_apply(&packer->map, old);
    if (!packer->varies[old->id]) {
        Shape once = packed_shape(packer, old->type.shape);
        once.dim[0] = 1;
        value = build_reshape(b, value, once);
    }
    return spread(packer, b, value, shape, first);
}

/* Likewise, where a scalar may stand for a tile. */
static Value *as_operand(const Packer *packer, Builder *b, Value *old, Shape shape)
{
    bool is_shared_scalar = !packer->varies[old->id] && type_is_scalar(old->type);
    return is_shared_scalar ? value_map_apply(&packer->map, old) : in_each_point(packer, b, old, shape, 0);
}

/* What `old` must be to flow into `target`, which a loop carries or a branch gives. */
static Value *flowing_into(const Packer *packer, Builder *b, Value *old, const Value *target)
{
    return packer->varies[target->id] ? in_each_point(packer, b, old, old->type.shape, 0)
                                      : value_map_apply(&packer->map, old);
}

static Value *positions(Builder *b, Shape shape, int axis)
{
    return build_convert(b, build_positions(b, shape, axis), ELEM_I64);
}

/* `active` holds, for each point, whether it gets here. */
static void pack_access(Packer *packer, Builder *b, const Op *op, Value *active)
{
    Access old = access_of(op);
    Shape shape = packed_shape(packer, old.shape);
    Access access = {.source = value_map_apply(&packer->map, old.source)};
    if (packer->varies[old.source->id])
        access.index[access.rank++] = positions(b, shape, 0);
    for (int axis = 0; axis < old.rank; axis++) {
        Value *index = in_each_point(packer, b, old.index[axis], old.shape, most(old.tile_axis[axis], 0));
        if (old.box[axis] > 0) {
            Value *along = positions(b, shape, old.tile_axis[axis] + 1);
            index = build_binary(b, OP_ADD, index, build_binary(b, OP_MUL, along, build_i64(b, old.step[axis])));
        }
        access.index[access.rank++] = index;
    }
    for (int axis = 0; axis < access.rank; axis++)
        access.box[axis] = BOX_GATHER;
    access.mask = as_operand(packer, b, old.mask, old.shape);
    if (op->kind != OP_EXTRACT)
        access.mask = build_binary(b, OP_AND, access.mask, spread(packer, b, active, old.shape, 0));
    access.value = as_operand(packer, b, old.value, old.shape);
    access.expected = old.expected ? as_operand(packer, b, old.expected, old.shape) : NULL;
    Op *packed = rebuild_access(b, op, access);
    if (op->results.count)
        value_map_set(&packer->map, result(op, 0), result(packed, 0));
}

static void pack_computation(Packer *packer, Builder *b, const Op *op)
{
    Values operands = {0};
    for (int i = 0; i < op->operand_count; i++) {
        Value *old = operand(op, i);
        Shape shape = op_is(op, ELEMENTWISE) || op->kind == OP_BROADCAST ? result(op, 0)->type.shape : old->type.shape;
        PUSH(packer->scratch, &operands,
             op_is(op, ELEMENTWISE) ? as_operand(packer, b, old, shape) : in_each_point(packer, b, old, shape, 0));
    }
    Op *packed = op_clone(b, op, &packer->map);
    for (int i = 0; i < op->operand_count; i++)
        use_set(&packed->operands[i], operands.items[i]);
    for (int i = 0; i < op->results.count; i++)
        result(packed, i)->type = packed_type(packer, result(op, i));
    if (attr_has(op, ATTR_AXIS))
        attr_set(b->kernel, packed, ATTR_AXIS, attr_int(op, ATTR_AXIS, 0) + 1);
    if (op->kind == OP_PERMUTE) {
        IntList old = attr_list(op, ATTR_AXES);
        int axes[MAX_RANK] = {0};
        for (int i = 0; i < old.count; i++)
            axes[i + 1] = old.items[i] + 1;
        attr_set_list(b->kernel, packed, ATTR_AXES, axes, old.count + 1);
    }
}

static void pack_block(Packer *packer, Builder *b, const Block *block, Value *active);

static void pack_divergent_branch(Packer *packer, Builder *b, const Op *branch, Value *active)
{
    Value *condition = value_map_apply(&packer->map, operand(branch, 0));
    pack_block(packer, b, branch->regions[0], build_binary(b, OP_AND, active, condition));
    pack_block(packer, b, branch->regions[1], build_binary(b, OP_AND, active, build_unary(b, OP_NOT, condition)));
    FOR_EACH (each, &branch->results) {
        Value *taken = flowing_into(packer, b, operand(branch->regions[0]->last, (*each)->index), *each);
        Value *skipped = flowing_into(packer, b, operand(branch->regions[1]->last, (*each)->index), *each);
        value_map_set(&packer->map, *each,
                      build_select(b, spread(packer, b, condition, (*each)->type.shape, 0), taken, skipped));
    }
}

/* The operands of a loop, or of a yield in `control`: the last ones become its results. */
static Op *pack_forwarder(Packer *packer, Builder *b, const Op *op, const Op *control)
{
    int first = op->kind == OP_IF ? op->operand_count : op->operand_count - control->results.count;
    Values operands = {0};
    for (int i = 0; i < op->operand_count; i++) {
        Value *old = operand(op, i);
        PUSH(packer->scratch, &operands, flowing_into(packer, b, old, i < first ? old : result(control, i - first)));
    }
    return build_op(b, op->kind, operands.items, operands.count);
}

static void pack_uniform_control(Packer *packer, Builder *b, const Op *op, Value *active)
{
    Op *packed = pack_forwarder(packer, b, op, op);
    attrs_copy(b->kernel, packed, op);
    for (int i = 0; i < op_info[op->kind].regions; i++) {
        Builder inside = builder_at_end(b->kernel, packed->regions[i]);
        FOR_EACH (each, &op->regions[i]->arguments)
            value_map_set(&packer->map, *each, block_add_argument(b->kernel, inside.block, packed_type(packer, *each)));
        pack_block(packer, &inside, op->regions[i], active);
        pack_forwarder(packer, &inside, op->regions[i]->last, op);
    }
    FOR_EACH (each, &op->results)
        value_map_set(&packer->map, *each, op_add_result(b->kernel, packed, packed_type(packer, *each)));
}

static bool differs(const bool *varies, const Op *op)
{
    return op_is(op, WRITES) || (op->results.count && varies[result(op, 0)->id]);
}

/* All but its yield. */
static void pack_block(Packer *packer, Builder *b, const Block *block, Value *active)
{
    for (const Op *op = block->first; op != block->last; op = op->next) {
        b->span = op->span;
        if (op_is(op, CONTROL))
            (packer->varies[op->id] ? pack_divergent_branch : pack_uniform_control)(packer, b, op, active);
        else if (!differs(packer->varies, op))
            op_clone(b, op, &packer->map);
        else if (op_is(op, ACCESS))
            pack_access(packer, b, op, active);
        else
            pack_computation(packer, b, op);
    }
}

/* What a point reads from a tensor that the grid writes is its own, wherever it reads it. */
static const bool *find_varying(const PassContext *cx, Op *grid)
{
    Dependents dependents = dependents_create(cx->scratch, cx->kernel);
    FOR_EACH (each, &grid->regions[0]->arguments)
        dependents_add(&dependents, *each);
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (op_is(op, READS) && tensor_changes(op, operand(op, 0)))
            dependents_add(&dependents, result(op, 0));
    }
    return dependents.marked;
}

static bool can_pack(const bool *varies, const Op *op)
{
    if (op_is(op, VISIBLE | MULTIPLIES) || (op_is(op, EXPLICIT) && !op_is(op, ELEMENTWISE)) || is_ordered_atomic(op) ||
        attr_has(op, ATTR_SPLIT) || attr_has(op, ATTR_PLACE) || attr_has(op, ATTR_STAGES) || attr_has(op, ATTR_STAGE))
        return false;
    if (op_is(op, READS | WRITES) && tensor_is_list(operand(op, 0)))
        return false;
    if (op_is(op, CONTROL))
        return !varies[op->id] || !op_contains(op, LOOP);
    return !differs(varies, op) || op_is(op, ELEMENTWISE | REARRANGES | ACCESS) || op->kind == OP_CONCAT ||
           op->kind == OP_REPACK || op->kind == OP_UNPACK4 || op->kind == OP_HINT || op->kind == OP_REDUCE ||
           op->kind == OP_SCAN;
}

static bool author_maps_points(const Op *grid)
{
    return attr_has(grid, ATTR_WARPS) || attr_has(grid, ATTR_BLOCKS) || attr_has(grid, ATTR_BLOCKS_PER_SM) ||
           attr_has(grid, ATTR_PERSISTENT) || attr_has(grid, ATTR_ORDER) || attr_has(grid, ATTR_CLUSTER) ||
           attr_has(grid, ATTR_SPECIALIZE);
}

/* Rows of narrow elements that start anywhere count for half, as it takes a block more instructions to find them. */
static int64_t counted_bytes(const Op *access)
{
    const Op *root = tensor_root(operand(access, 0));
    int bytes = elem_bytes(result(root, 0)->type.elem);
    bool is_unaligned = attr_has(root, ATTR_CONTIGUOUS) && !attr_has(root, ATTR_ALIGNED) && bytes <= 2;
    return divide_up(shape_elements(access_of(access).shape) * bytes, is_unaligned ? 2 : 1);
}

static int choose_count(const bool *varies, Op *grid)
{
    int64_t bytes = 0, largest = 1, operations = 0;
    FOR_NESTED_OPS (op, grid->regions[0]) {
        Shape shape = op_is(op, ACCESS)   ? access_of(op).shape
                      : op->results.count ? result(op, 0)->type.shape
                                          : (Shape){0};
        if (!can_pack(varies, op) || shape.rank >= MAX_TILE_RANK)
            return 1;
        largest = most((int)largest, shape_elements(shape));
        operations += differs(varies, op);
        if (op_is(op, READS | WRITES) && differs(varies, op))
            bytes += counted_bytes(op);
    }
    int64_t room = ENOUGH_ELEMENTS;
    if (op_contains(grid, LOOP))
        room = least(most(LOOPING_POINTS * (int)largest, LOOPING_ELEMENTS), ENOUGH_ELEMENTS / LOOPING_POINTS);
    int count = 1;
    while (count * bytes < BLOCK_BYTES && count * largest < room && 2 * count * largest * operations <= MOST_WORK)
        count *= 2;
    return count;
}

static void pack_grid(Packer *packer, Kernel *kernel, Op *grid, const Facts *facts)
{
    const Plan by_rows = {.order = ORDER_ROWS, .slope = NO_SLOPE};
    Builder b = builder_before(kernel, grid);
    Numbering numbering = count_points(&b, facts, grid, &by_rows, &packer->map);
    Op *packed = build_op(&b, OP_GRID, OPERANDS(build_i64(&b, 0), numbering.total, build_i64(&b, packer->count)));
    attrs_copy(kernel, packed, grid);
    attr_set(kernel, packed, ATTR_PACKED, packer->count);

    b = builder_at_end(kernel, packed->regions[0]);
    Value *first = block_add_argument(kernel, b.block, type_scalar(ELEM_I64));
    Value *numbers = build_binary(&b, OP_ADD, first, positions(&b, (Shape){1, {packer->count}}, 0));
    Value *index[MAX_GRID_RANK] = {0};
    decode_boxes(&b, &numbering, &by_rows, numbers, index);
    for (int i = 0; i < numbering.rank; i++) {
        const Axis *axis = &numbering.axis[i];
        value_map_set(&packer->map, argument(grid->regions[0], i),
                      build_binary(&b, OP_ADD, axis->low, build_binary(&b, OP_MUL, index[i], axis->step)));
    }
    pack_block(packer, &b, grid->regions[0], build_binary(&b, OP_LT, numbers, numbering.total));
    build_op(&b, OP_YIELD, NULL, 0);
    op_erase(grid);
}

/* Whether it loads a box that starts between two aligned vectors. In a pack, those elements would move one by one. */
static bool has_skewed_load(const Facts *facts, Op *grid)
{
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (op->kind == OP_LOAD && direct_contiguity(facts, op).aligned)
            return true;
    }
    return false;
}

bool pack_points(PassContext *cx, Op *grid, int halvings)
{
    if (author_maps_points(grid))
        return false;
    Packer packer = {cx->scratch, find_varying(cx, grid), .map = {.arena = cx->scratch}};
    packer.count = choose_count(packer.varies, grid) >> halvings;
    if (packer.count < 2)
        return false;
    const Facts *facts = facts_compute(cx->scratch, cx->kernel);
    if (most_grid_points(facts, grid, (IntList){0}) <= FEW_POINTS ||
        (packer.count <= SMALL_PACK && has_skewed_load(facts, grid)))
        return false;
    pack_grid(&packer, cx->kernel, grid, facts);
    return true;
}
