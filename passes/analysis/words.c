/* Follows each bit of a position back to the load: through rearrangements, which move it, and through unpacking,
 * interleaving and repetition, after which it only chooses among the bits of one element. */
#include "passes/analysis/words.h"

#include "ir/analysis/indices.h"
#include "ir/core/mma_operands.h"
#include "ir/target/hardware_layouts.h"
#include "passes/analysis/origins.h"

enum { WORD_BYTES = 4, RUN_BITS = 4 /* for fields of 2 bits */, MAX_STEPS = 64, LEAST_ROWS_PER_COLUMN = 4 };

/* Axis i of the frame is bit i of the position. */
typedef struct Tracer {
    Frame frame;
    int steps;
} Tracer;

typedef struct Found {
    WordRun run;
    int bytes; /* of the load */
} Found;

static Found at_load(const Tracer *t, const Op *load, Placement placement, Elem narrow)
{
    Access access = access_of(load);
    const Op *root = tensor_root(access.source);
    int contiguous = (int)attr_int(root, ATTR_CONTIGUOUS, -1), bytes = elem_bytes(access.source->type.elem);
    int along =
        contiguous >= 0 && access.box[contiguous] > 0 && access.step[contiguous] == 1 && attr_has(root, ATTR_ALIGNED)
            ? access.tile_axis[contiguous]
            : NO_AXIS;
    Found found = {{1, .bytes = bytes, .narrow = narrow}, shape_elements(access.shape) * bytes};
    int spanned = bytes;
    for (int bit = 0; bit < t->frame.shape.rank; bit++, found.run.length *= 2) {
        if (placement.steps[bit] &&
            (placement.axis[bit] != along || placement.steps[bit] * bytes != spanned || spanned >= WORD_BYTES))
            break;
        spanned *= placement.steps[bit] ? 2 : 1;
    }
    found.run.whole = spanned == WORD_BYTES;
    return found;
}

/* False if positions in the operand do not follow from their bits. */
static bool place_before(const Tracer *t, const Op *op, int index, Placement *placement)
{
    Shape from = operand(op, index)->type.shape, to = result(op, 0)->type.shape;
    if (op_is(op, REARRANGES))
        return place_operand(&t->frame, op, placement);
    int axis = (int)attr_int(op, ATTR_AXIS, to.rank - 1);
    if (shape_equal(from, to))
        return true;
    if (from.rank != to.rank || to.dim[axis] % from.dim[axis])
        return false;
    int parts = to.dim[axis] / from.dim[axis];
    for (int bit = 0; bit < t->frame.shape.rank; bit++) {
        int *steps = &placement->steps[bit];
        if (placement->axis[bit] == axis)
            *steps = op->kind == OP_CONCAT ? *steps % from.dim[axis] : *steps / parts;
    }
    return true;
}

/* Of the largest load that the tile is decoded from. */
static Found trace(Tracer *t, const Value *tile, Placement placement, Elem narrow)
{
    const Op *op = tile->def;
    Found best = {.run.length = 1};
    if (!op || !tile->type.shape.rank || ++t->steps > MAX_STEPS)
        return best;
    narrow = elem_bytes(narrow) == 2 && elem_is(narrow, CLASS_FLOAT) ? tile->type.elem : narrow;
    narrow = narrow == ELEM_F32 ? tile->type.elem : narrow;
    if (op->kind == OP_LOAD)
        return at_load(t, op, placement, narrow);
    for (int i = 0; i < op->operand_count && (decodes(op) || op->kind == OP_HINT); i++) {
        Placement before = placement;
        Found found = operand(op, i)->type.shape.rank && place_before(t, op, i, &before)
                          ? trace(t, operand(op, i), before, narrow)
                          : best;
        best = found.bytes > best.bytes ? found : best;
    }
    return best;
}

WordRun word_run(const Value *tile, int axis)
{
    Tracer tracer = {0};
    Placement placement = {0};
    for (int bit = 0; bit < RUN_BITS && tile->type.shape.dim[axis] % (2 << bit) == 0; bit++) {
        tracer.frame.shape.dim[tracer.frame.shape.rank++] = 2;
        placement.axis[bit] = axis;
        placement.steps[bit] = 1 << bit;
    }
    return trace(&tracer, tile, placement, tile->type.elem).run;
}

/* A trip through registers in each iteration pays only if the second operand is much the smaller, and the first has
 * fields within bytes. The halves of bytes become f16 about as cheaply in their own order. */
WordReading word_reading(const Op *mma)
{
    const Value *a = operand(mma, 0), *b = operand(mma, 1);
    if (mma->kind != OP_MMA || is_sparse(mma) || a->type.shape.rank != 2 || elem_bytes(a->type.elem) != 2)
        return WORDS_NO_GAIN;
    WordRun run = word_run(a, 1);
    OriginKind second = origin_of(b).kind;
    const Op *loop = source_loop(mma);
    if (!run.whole || run.length <= 2 || a->type.shape.dim[1] % (4 * run.length) || second == ORIGIN_PRODUCT)
        return WORDS_NO_GAIN;
    if ((loop && !defined_inside(b, loop)) || second == ORIGIN_DECODED)
        return WORDS_FREE;
    bool is_small = LEAST_ROWS_PER_COLUMN * b->type.shape.dim[1] <= a->type.shape.dim[0];
    bool doubles = a->type.elem == ELEM_F16 && elem_is(run.narrow, CLASS_INTEGER) && run.bytes == 1 && run.length == 8;
    return loop && is_small && run.length > WORD_BYTES && !doubles ? WORDS_BY_DECODER : WORDS_NO_GAIN;
}
