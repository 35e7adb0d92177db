/* A tensor's strides are facts of the tensor. A pitch or an offset that is an extent or a scalar parameter has none,
 * and its accesses would move single elements. So the integers that reach such subscripts get facts of their own: that
 * they are small, multiples of a vector, or 1. With those, a flat tensor can be read as the matrix that it holds.
 *
 * An integer that ends a row within its tile gets a narrow range too, so that the tile can be trimmed to it. */
#include "src/driver/assumptions.h"

#include "ir/analysis/host_values.h"
#include "ir/analysis/indices.h"
#include "ir/target/transfer.h"
#include "passes/plan/trim_tiles.h"
#include "passes/simplify/flat_tensors.h"
#include "passes/simplify/simplify.h"
#include "src/driver/invariance.h"
#include "src/driver/variants.h"

enum { MOST_MULTIPLE = 64, MOST_DEPTH = 48, MOST_BOUNDS = 4, SHORTEST_TRIMMED = 16 };

/* By the id of an integer or a mask; 0 where no subscript depends on it. */
typedef struct Wish {
    int multiple; /* that it must be for vectors, as far as the source shows */
    int vector;   /* the widest of the flat tensors that it helps to index */
    int tile;     /* the longest that it cuts short */
} Wish;

typedef struct Wisher {
    Wish *wishes;
    int vector;
    bool any;
} Wisher;

static bool is_given(const Value *value)
{
    return defined_by(value, OP_EXTENT) || defined_by(value, OP_SCALAR);
}

static const Value *unconverted(const Value *value)
{
    while (value->def && (value->def->kind == OP_CONVERT || op_is(value->def, REARRANGES)))
        value = operand(value->def, 0);
    return value;
}

/* What an operand must be a multiple of, for the result to be one of `multiple`. Of a product, the scalar is the pitch.
 * A mask that does not vary along the last axis cuts no vector. */
static int multiple_before(const Op *op, int index, int multiple)
{
    const Value *own = operand(op, index), *other = unconverted(operand(op, op->operand_count - 1 - index));
    uint64_t constant = 0;
    bool by_constant = constant_bits(other, &constant) && constant > 0 && constant <= INT32_MAX;
    switch (op->kind) {
    case OP_MUL:
        if (by_constant)
            return multiple / power_of_two_in((int)constant, multiple);
        return is_given(other) && !is_given(unconverted(own)) ? 1 : multiple;
    case OP_DIV:
    case OP_CDIV:
        return by_constant && !index && multiple > 1 && constant * multiple <= MOST_MULTIPLE
                   ? multiple * power_of_two_in((int)constant, MOST_MULTIPLE)
                   : 1;
    case OP_MOD:
    case OP_SHL:
    case OP_SHR: return 1;
    case OP_BROADCAST: {
        Shape from = own->type.shape;
        return own->type.elem == ELEM_BOOL && (!from.rank || from.dim[from.rank - 1] == 1) ? 1 : multiple;
    }
    default: return multiple;
    }
}

static void wish_for(Wisher *w, const Value *value, int multiple, int depth)
{
    Wish *wish = &w->wishes[value->id];
    if (value->type.kind != TYPE_TILE || !elem_is(value->type.elem, CLASS_BITS) || depth > MOST_DEPTH ||
        (multiple == 1 && !w->vector) || (wish->multiple >= multiple && wish->vector >= w->vector))
        return;
    *wish = (Wish){most(wish->multiple, multiple), most(wish->vector, w->vector), wish->tile};
    w->any |= is_given(value) && elem_is(value->type.elem, CLASS_INTEGER);
    const Op *op = value->def, *owner = op ? NULL : value->block->owner;
    int carried = owner ? value->index - (value->block->arguments.count - owner->results.count) : 0;
    if (owner && op_is(owner, LOOP) && carried >= 0) {
        wish_for(w, loop_carried(owner, carried).initial->value, multiple, depth + 1);
        wish_for(w, loop_carried(owner, carried).next->value, multiple, depth + 1);
    } else if (owner && (owner->kind == OP_FOR || owner->kind == OP_GRID)) {
        for (int i = 0; i < 3; i++)
            wish_for(w, operand(owner, 3 * value->index + i), i == 1 ? 1 : multiple, depth + 1);
    }
    for (int i = 0; op && op_is(op, ELEMENTWISE | REARRANGES) && i < op->operand_count; i++)
        wish_for(w, operand(op, i), multiple_before(op, i, multiple), depth + 1);
}

/* Of any other tensor, only the start of the last axis matters. */
static bool wish_for_access(Wish *wishes, const Op *op)
{
    Access access = access_of(op);
    int last = access.rank - 1, vector = VECTOR_BYTES / elem_bytes(access.source->type.elem);
    if (last < 0 || access.box[last] == BOX_POINT || shape_elements(access.shape) < vector)
        return false;
    bool is_matrix = !last && access.shape.rank > 1;
    Wisher w = {wishes, .vector = is_matrix ? vector : 0};
    wish_for(&w, access.index[last], vector, 0);
    if (tensor_origin(access.source, last))
        wish_for(&w, tensor_origin(access.source, last), vector, 0);
    if (is_matrix || w.any)
        wish_for(&w, access.mask, vector, 0);
    return w.any || (is_matrix && access.box[0] == BOX_GATHER);
}

static bool wish_for_range(Wish *wishes, const Value *bound, int tile)
{
    bound = unconverted(bound);
    bool gains = is_given(bound) && elem_is(bound->type.elem, CLASS_INTEGER) && tile >= SHORTEST_TRIMMED;
    if (gains)
        wishes[bound->id].tile = most(wishes[bound->id].tile, tile);
    return gains;
}

/* 0 unless the tile counts from 0. */
static int counted_positions(const Value *tile)
{
    tile = unconverted(tile);
    return defined_by(tile, OP_IOTA) ? tile->type.shape.dim[0] : 0;
}

static bool wish_for_bounds(Wish *wishes, const Value *mask, int depth)
{
    const Op *op = unconverted(mask)->def;
    if (op && op->kind == OP_AND && depth < MOST_BOUNDS)
        return wish_for_bounds(wishes, operand(op, 0), depth + 1) + wish_for_bounds(wishes, operand(op, 1), depth + 1);
    return op && op->kind == OP_LT && wish_for_range(wishes, operand(op, 1), counted_positions(operand(op, 0)));
}

static bool wish_for_short_rows(Wish *wishes, const Op *op)
{
    Access access = access_of(op);
    bool any = wish_for_bounds(wishes, access.mask, 0);
    for (int axis = 0; axis < access.rank; axis++) {
        int tile = access.box[axis] == BOX_GATHER                    ? counted_positions(access.index[axis])
                   : is_constant(unconverted(access.index[axis]), 0) ? access.box[axis]
                                                                     : 0;
        any |= wish_for_range(wishes, tensor_extent(access.source, axis), tile);
    }
    return any;
}

/* Null if there are none. */
static Wish *list_wishes(Arena *arena, const Kernel *kernel, bool has_arguments)
{
    Wish *wishes = NEW_ARRAY(arena, Wish, kernel->ids);
    bool any = false, trims = false;
    FOR_NESTED_OPS (op, kernel->body) {
        if (op->block == kernel->body)
            trims = has_arguments && op->kind == OP_GRID && may_trim_tiles(op);
        if (op_is(op, ACCESS) && operand(op, 0)->type.kind == TYPE_TENSOR)
            any |= wish_for_access(wishes, op) + (trims && wish_for_short_rows(wishes, op));
    }
    return any && !has_invariant_grid(kernel) ? wishes : NULL;
}

/* For `values` of null, what is usual. A multiple of 0 stands for nothing. */
static IntFacts assumed_of(const Op *op, const Wish *wishes, const uint64_t *values)
{
    if (!op->results.count || !is_given(result(op, 0)) || !elem_is(result(op, 0)->type.elem, CLASS_INTEGER))
        return (IntFacts){0};
    Wish wish = wishes[result(op, 0)->id];
    IntFacts facts = {wish.vector > 0, MAX_BOUNDED_EXTENT, wish.multiple};
    if (!values || !(wish.multiple || wish.tile))
        return facts;
    int64_t value = (int64_t)values[result(op, 0)->id];
    if (value < 0 || value > MAX_BOUNDED_EXTENT)
        return (IntFacts){0};
    if (value == 1 && op->kind == OP_SCALAR && wish.vector)
        return (IntFacts){1, 1, 1};
    int wanted = most(1, most(wish.multiple, wish.vector));
    bool is_short = value > 0 && value <= wish.tile;
    facts = is_short ? extents_trimmed_alike(value) : (IntFacts){facts.min && value, facts.max, 1};
    facts.multiple = value % wanted == 0 ? wanted : 1;
    return facts.multiple > 1 || wish.vector || is_short ? facts : (IntFacts){0};
}

static void assume(Kernel *kernel, Op *op, IntFacts facts)
{
    attr_set(kernel, op, ATTR_MIN, facts.min);
    attr_set(kernel, op, ATTR_MAX, facts.max);
    attr_set(kernel, op, ATTR_MULTIPLE, facts.multiple);
}

/* The scalar parameter that is the distance between neighbours along a flat access's last axis, if no axis counts in
 * ones; or null. */
static Value *last_stride(const Facts *facts, const Op *op)
{
    Access access = access_of(op);
    Frame frame = {facts, access.shape};
    Index index = subscript_of(&frame, &access, 0);
    Value *stride = NULL;
    FOR_TERMS (term, &index.polynomial) {
        if (!term_varies(term) || term->coefficient != 1)
            continue;
        if (!term->scalars[0])
            return NULL;
        int last = frame.shape.rank - 1;
        if ((term->tile ? term->placement.steps[last] : term->position == last) && !term->scalars[1])
            stride = term->scalars[0];
    }
    return stride && defined_by(stride, OP_SCALAR) ? stride : NULL;
}

/* Subscripts are read on a simplified copy, since no assumption may change once it has been used. */
static void assume_rows_are_contiguous(Arena *arena, Kernel *kernel)
{
    Kernel *simple = kernel_clone(arena, kernel);
    simplify(simple);
    const Facts *facts = facts_compute(arena, simple);
    FOR_NESTED_OPS (op, simple->body) {
        bool is_flat = op_is(op, ACCESS) && operand(op, 0)->type.kind == TYPE_TENSOR && access_of(op).rank == 1;
        const Value *stride = is_flat && access_of(op).shape.rank > 1 ? last_stride(facts, op) : NULL;
        for (Op *own = kernel->body->first; own && stride; own = own->next) {
            if (own->kind == OP_SCALAR && attr_int(own, ATTR_INDEX, 0) == attr_int(stride->def, ATTR_INDEX, 0))
                assume(kernel, own, (IntFacts){1, 1, 1});
        }
    }
}

typedef struct Situation {
    Arena *arena;
    const Kernel *kernel;
    const TilecArgument *arguments;
    int count;
} Situation;

static bool holds_for_call(const void *context, const Value *condition)
{
    const Situation *s = context;
    return !s->arguments || launch_values(s->arena, s->kernel, s->arguments, s->count)[condition->id];
}

/* Whether the tensors' facts leave anything to assume. */
static bool assume_integers(const Situation *s, Kernel *kernel, const Wish *wishes)
{
    const uint64_t *values = s->arguments ? launch_values(s->arena, kernel, s->arguments, s->count) : NULL;
    const Facts *known = facts_compute(s->arena, kernel);
    bool gains = false;
    FOR_OPS (op, kernel->body) {
        IntFacts facts = assumed_of(op, wishes, values);
        if (!facts.multiple)
            continue;
        assume(kernel, op, facts);
        gains |= facts.multiple > facts_of(known, result(op, 0)).multiple || facts.max < MAX_BOUNDED_EXTENT;
    }
    return gains;
}

Kernel *variant_assuming(Arena *arena, const Kernel *variant, const TilecArgument *arguments, int count)
{
    if (!variant_has_facts(variant) || !list_wishes(arena, variant, arguments))
        return NULL;
    Kernel *kernel = kernel_clone(arena, variant);
    Situation situation = {arena, kernel, arguments, count};
    bool gains = assume_integers(&situation, kernel, list_wishes(arena, kernel, arguments));
    if (!arguments)
        assume_rows_are_contiguous(arena, kernel);
    simplify(kernel);
    gains |= restride_flat_tensors(arena, kernel, (Oracle){holds_for_call, &situation});
    return gains ? kernel : NULL;
}

unsigned assumptions_hash(Arena *arena, const Kernel *kernel, const TilecArgument *arguments, int count)
{
    const Wish *wishes = list_wishes(arena, kernel, true);
    const uint64_t *values = wishes ? launch_values(arena, kernel, arguments, count) : NULL;
    unsigned hash = 0;
    for (const Op *op = kernel->body->first; op && wishes; op = op->next) {
        IntFacts facts = assumed_of(op, wishes, values);
        if (op->results.count && is_given(result(op, 0)))
            hash = (hash * 31 + (unsigned)facts.max) * 5 +
                   (!facts.multiple ? 0 : 1 + 2 * (facts.multiple > 1) + !facts.min);
    }
    return hash;
}

bool variant_assumes(const Kernel *variant)
{
    FOR_OPS (op, variant->body) {
        if (op->kind == OP_STRIDED || attr_has(op, ATTR_MULTIPLE))
            return true;
    }
    return false;
}
