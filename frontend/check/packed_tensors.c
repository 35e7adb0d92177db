/* Tensors of e2m1. The source counts their elements, but memory has two in each byte of the last axis. The checker
 * treats them like any other tensor. Afterwards this makes them tensors of e2m1x2, so that the passes, the interpreter
 * and the launcher see only whole bytes.
 *
 * A box that starts and ends on a byte is a box of bytes. Any other load takes the bytes that it touches, and picks its
 * halves. Any other store is refused: its neighbour may belong to another point, and no instruction writes half a
 * byte. */
#include "frontend/check/builtin.h"

#include "ir/analysis/facts.h"

enum { MOST_STEPS = 256 /* of one search through operands */ };

typedef struct Packer {
    Checker *cx;
    const Facts *facts;
    bool *is_row_length; /* by id; the launcher checks that these are even */
    int ids;
} Packer;

static bool proves_even(const Packer *p, const Value *x, int *steps)
{
    if (facts_of(p->facts, x).multiple % 2 == 0 || (x->id < p->ids && p->is_row_length[x->id]))
        return true;
    const Op *op = x->def ? x->def : x->block->owner;
    if (--*steps < 0)
        return false;
    if (!x->def)
        return (op->kind == OP_GRID || (op->kind == OP_FOR && x->index == 0)) &&
               proves_even(p, operand(op, 3 * x->index), steps) && proves_even(p, operand(op, 3 * x->index + 2), steps);
    switch (op->kind) {
    case OP_MUL: return proves_even(p, operand(op, 0), steps) || proves_even(p, operand(op, 1), steps);
    case OP_ADD:
    case OP_SUB:
    case OP_MIN:
    case OP_MAX: return proves_even(p, operand(op, 0), steps) && proves_even(p, operand(op, 1), steps);
    case OP_IF:
        return proves_even(p, operand(op->regions[0]->last, x->index), steps) &&
               proves_even(p, operand(op->regions[1]->last, x->index), steps);
    default: return false;
    }
}

static bool is_even(const Packer *p, const Value *x)
{
    return proves_even(p, x, &(int){MOST_STEPS});
}

static Value *build_half(Builder *b, Value *x)
{
    uint64_t bits = 0;
    return type_is_scalar(x->type) && constant_bits(x, &bits) ? build_i64(b, (int64_t)bits >> 1)
                                                              : build_binary(b, OP_SHR, x, build_i64(b, 1));
}

static Shape with_length(Shape shape, int length)
{
    shape.dim[shape.rank - 1] = length;
    return shape;
}

static Value *build_repack(Builder *b, Value *x, Elem elem)
{
    Shape shape = x->type.shape;
    int length = shape.dim[shape.rank - 1] * elem_bits(x->type.elem) / elem_bits(elem);
    return build_value(b, OP_REPACK, type_tile(elem, with_length(shape, length)), OPERANDS(x));
}

/* The pair that holds `x` twice. */
static Value *build_doubled(Builder *b, Value *x)
{
    enum { BOTH_HALVES = 0x11 };
    uint64_t code = 0;
    if (constant_bits(x, &code))
        return build_const(b, ELEM_E2M1X2, code * BOTH_HALVES);
    Value *codes = build_binary(b, OP_MUL, build_bitcast(b, x, ELEM_U8), build_const(b, ELEM_U8, BOTH_HALVES));
    return build_bitcast(b, codes, ELEM_E2M1X2);
}

/* A tile that does not vary along its last axis, with another length there; null if it may vary. */
static Value *with_other_length(Builder *b, Value *x, int length, int *steps)
{
    if (type_is_scalar(x->type))
        return x;
    const Op *op = x->def;
    Shape shape = with_length(x->type.shape, length);
    if (defined_by(x, OP_BROADCAST)) {
        Shape from = operand(op, 0)->type.shape;
        return !from.rank || from.dim[from.rank - 1] == 1 ? build_broadcast(b, operand(op, 0), shape) : NULL;
    }
    if (!op || !op_is(op, ELEMENTWISE) || op->kind == OP_INLINE || --*steps < 0)
        return NULL;
    Value *operands[MAX_OPERANDS];
    for (int i = 0; i < op->operand_count; i++) {
        if (!(operands[i] = with_other_length(b, operand(op, i), length, steps)))
            return NULL;
    }
    Value *copy = build_value(b, op->kind, type_tile(x->type.elem, shape), operands, op->operand_count);
    attrs_copy(b->kernel, copy->def, op);
    return copy;
}

/* A box of the bytes that a box of elements touches. Its mask is null if the two halves of a byte may differ in it. */
static Access bytes_under(const Packer *p, Access access)
{
    int last = access.rank - 1;
    access.box[last] = (access.box[last] + 1 + !is_even(p, access.index[last])) / 2;
    access.index[last] = build_half(&p->cx->b, access.index[last]);
    access.mask = with_other_length(&p->cx->b, access.mask, access.box[last], &(int){MOST_STEPS});
    return access;
}

/* `pad` is a scalar. */
static Value *load_box(const Packer *p, const Op *load, Value *pad)
{
    Builder *b = &p->cx->b;
    Access wanted = access_of(load), bytes = bytes_under(p, wanted);
    bool masks_later = !bytes.mask;
    bytes.mask = masks_later ? build_bool(b, true) : bytes.mask;
    bytes.value = build_doubled(b, pad);
    Value *tile = build_repack(b, result(rebuild_access(b, load, bytes), 0), ELEM_E2M1);

    if (!shape_equal(tile->type.shape, wanted.shape)) {
        Access part = {tile, wanted.shape.rank, .mask = build_bool(b, true), .value = pad};
        for (int axis = 0; axis < part.rank; axis++) {
            part.index[axis] = axis < part.rank - 1
                                   ? build_i64(b, 0)
                                   : build_binary(b, OP_AND, wanted.index[wanted.rank - 1], build_i64(b, 1));
            part.box[axis] = wanted.shape.dim[axis];
        }
        tile = result(build_access(b, OP_EXTRACT, part), 0);
    }
    return masks_later ? build_select(b, wanted.mask, tile, pad) : tile;
}

/* A pad belongs wherever the result depends on it. */
static Value *load_box_with_pads(const Packer *p, const Op *load, Value *pads)
{
    Builder *b = &p->cx->b;
    Value *one = load_box(p, load, build_const(b, ELEM_E2M1, 0));
    Value *other = load_box(p, load, build_const(b, ELEM_E2M1, 1));
    Value *loaded = build_binary(b, OP_EQ, build_bitcast(b, one, ELEM_U8), build_bitcast(b, other, ELEM_U8));
    return build_select(b, loaded, one, pads);
}

/* The last subscript is a scalar or a tile, so each element has a byte of its own. */
static Value *load_halves(Builder *b, const Op *load)
{
    Access access = access_of(load);
    Value *position = access.index[access.rank - 1];
    access.index[access.rank - 1] = build_half(b, position);
    access.value = build_doubled(b, access.value);
    Value *bytes = build_bitcast(b, result(rebuild_access(b, load, access), 0), ELEM_U8);
    Value *is_high = build_convert(b, build_binary(b, OP_AND, position, build_i64(b, 1)), ELEM_U8);
    Value *shift = build_broadcast(b, build_binary(b, OP_MUL, is_high, build_const(b, ELEM_U8, 4)), bytes->type.shape);
    return build_bitcast(b, build_binary(b, OP_SHR, bytes, shift), ELEM_E2M1);
}

static void pack_load(const Packer *p, Op *load)
{
    Access access = access_of(load);
    op_replace(load, access.box[access.rank - 1] <= BOX_POINT ? load_halves(&p->cx->b, load)
                     : type_is_scalar(access.value->type)     ? load_box(p, load, access.value)
                                                              : load_box_with_pads(p, load, access.value));
}

static const char *why_not_whole_bytes(const Packer *p, const Access *access)
{
    int length = access->box[access->rank - 1];
    if (length <= BOX_POINT || length % 2)
        return "its last subscript must be ':' or 'start +: length', with an even length";
    if (!is_even(p, access->index[access->rank - 1]))
        return "the compiler must see that its last subscript starts at an even position, as in '2 * i +: 32'";
    return NULL;
}

static void pack_store(const Packer *p, Op *store)
{
    Builder *b = &p->cx->b;
    Access access = access_of(store), bytes = bytes_under(p, access);
    const char *fault = why_not_whole_bytes(p, &access);
    if (fault || !bytes.mask) {
        fail(p->cx, "a store of e2m1 writes whole bytes, which hold two each, so %s",
             fault ? fault : "its mask cannot vary along the last axis; positions out of range need no mask");
        return;
    }
    bytes.value = type_is_scalar(access.value->type) ? build_doubled(b, access.value)
                                                     : build_repack(b, access.value, ELEM_E2M1X2);
    rebuild_access(b, store, bytes);
    op_erase(store);
}

static void pack_view(const Packer *p, Op *view)
{
    Use *origin = &view->operands[view->operand_count - 2], *extent = origin + 1;
    if (!is_even(p, origin->value) || !is_even(p, extent->value))
        fail(p->cx, "a view of e2m1 holds whole bytes, so the compiler must see that its last axis starts and ends at "
                    "even positions, as in '2 * lo..2 * hi'");
    const Op *root = operand(view, 0)->def;
    Value *whole = operand(root, tensor_rank(root) - 1);
    bool is_whole = defined_by(whole, OP_SHR) && operand(whole->def, 0) == extent->value;
    use_set(origin, build_half(&p->cx->b, origin->value));
    use_set(extent, is_whole ? whole : build_half(&p->cx->b, extent->value));
    result(view, 0)->type.elem = ELEM_E2M1X2;
}

static void pack_root(const Packer *p, Op *root)
{
    Checker *cx = p->cx;
    Use *length = &root->operands[tensor_rank(root) - 1];
    uint64_t known = 0;
    Term elements = constant_bits(length->value, &known) ? term_integer((int64_t)known) : term_value(length->value);
    const char *name =
        root->kind == OP_TENSOR ? arena_format(cx->arena, "'%s'", attr_string(root, ATTR_NAME)) : "this scratch tensor";
    emit_assert(cx, apply_binary(cx, OP_EQ, apply_binary(cx, OP_AND, elements, term_integer(1)), term_integer(0)),
                arena_format(cx->arena, "%s holds two e2m1 in each byte, so its last extent must be even", name));
    p->is_row_length[length->value->id] = true;
    use_set(length, build_half(&cx->b, length->value));
    if (root->operand_count > tensor_rank(root) && !constant_bits(length[1].value, &known))
        fail(cx, "the fill of a scratch tensor of e2m1 must be known at compile time; store any other in a grid");
    else if (root->operand_count > tensor_rank(root))
        use_set(length + 1, build_doubled(&cx->b, length[1].value));
    result(root, 0)->type.elem = ELEM_E2M1X2;
}

static bool needs_packing(const Op *op)
{
    const Value *tensor = op_is(op, ACCESS) ? operand(op, 0) : op->results.count ? result(op, 0) : NULL;
    return tensor && tensor->type.kind == TYPE_TENSOR && tensor->type.elem == ELEM_E2M1;
}

void pack_tensors(Checker *cx)
{
    Kernel *kernel = cx->b.kernel;
    Ops ops = {0};
    FOR_NESTED_OPS (op, kernel->body) {
        if (needs_packing(op))
            PUSH(cx->arena, &ops, op);
    }
    if (!ops.count)
        return;
    Packer p = {cx, facts_compute(cx->arena, kernel), NEW_ARRAY(cx->arena, bool, kernel->ids), kernel->ids};
    FOR_EACH (each, &ops) {
        Op *op = *each;
        cx->b = builder_before(kernel, op);
        (op->kind == OP_LOAD    ? pack_load
         : op->kind == OP_STORE ? pack_store
         : op->kind == OP_VIEW  ? pack_view
                                : pack_root)(&p, op);
    }
}
