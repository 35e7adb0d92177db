/* The operations that compute tiles from tiles. Where the language allows any order of summation, this takes an
 * accurate one, since its results are what the GPU's are judged against. */
#include "ir/interpret/interpreter.h"

#include "ir/core/mma_operands.h"
#include "ir/core/scalar.h"

#include <string.h>

enum { MAX_ELEMENTWISE_OPERANDS = 3 };

void run_iota(Interpreter *in, const Op *op)
{
    for (int i = 0; i < cell_count(in, result(op, 0)); i++)
        cells(in, result(op, 0))[i] = (Cell)i;
}

void run_elementwise(Interpreter *in, const Op *op)
{
    Cell *out = cells(in, result(op, 0));
    for (int i = 0, count = cell_count(in, result(op, 0)); i < count; i++) {
        Cell operands[MAX_ELEMENTWISE_OPERANDS];
        for (int j = 0; j < op->operand_count; j++)
            operands[j] = cell_at(in, operand(op, j), i);
        out[i] = op_evaluate(op, operands);
    }
}

bool run_inline(Interpreter *in, const Op *op)
{
    const Block *fallback = op->regions[0];
    for (int i = 0, count = cell_count(in, result(op, 0)); i < count; i++) {
        for (int j = 0; j < op->operand_count; j++)
            *cells(in, argument(fallback, j)) = cell_at(in, operand(op, j), i);
        if (!run_block(in, fallback))
            return false;
        cells(in, result(op, 0))[i] = *cells(in, operand(fallback->last, 0));
    }
    return true;
}

void row_major_strides(Shape shape, int64_t *strides)
{
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        strides[axis] = axis == shape.rank - 1 ? 1 : strides[axis + 1] * shape.dim[axis + 1];
}

/* Fills the axes of `shape` from `axis` on, moving through `from` by `strides`. Returns the end of what it wrote. */
static Cell *copy_strided(Cell *to, const Cell *from, const Shape *shape, const int64_t *strides, int axis)
{
    if (axis == shape->rank) {
        *to = *from;
        return to + 1;
    }
    for (int i = 0; i < shape->dim[axis]; i++)
        to = copy_strided(to, from + i * strides[axis], shape, strides, axis + 1);
    return to;
}

void run_broadcast(Interpreter *in, const Op *op)
{
    Shape from = operand(op, 0)->type.shape;
    int64_t strides[MAX_RANK] = {0};
    row_major_strides(from, strides);
    for (int axis = 0; axis < from.rank; axis++)
        strides[axis] = from.dim[axis] == 1 ? 0 : strides[axis];
    copy_strided(cells(in, result(op, 0)), cells(in, operand(op, 0)), &result(op, 0)->type.shape, strides, 0);
}

void run_permute(Interpreter *in, const Op *op)
{
    IntList axes = attr_list(op, ATTR_AXES);
    int64_t plain[MAX_RANK] = {0};
    int64_t strides[MAX_RANK] = {0};
    row_major_strides(operand(op, 0)->type.shape, plain);
    for (int axis = 0; axis < axes.count; axis++)
        strides[axis] = plain[axes.items[axis]];
    copy_strided(cells(in, result(op, 0)), cells(in, operand(op, 0)), &result(op, 0)->type.shape, strides, 0);
}

/* The product of the extents ahead of `axis`. */
static int count_before(Shape shape, int axis)
{
    shape.rank = axis;
    return shape_elements(shape);
}

void run_concat(Interpreter *in, const Op *op)
{
    int rows = count_before(result(op, 0)->type.shape, (int)attr_int(op, ATTR_AXIS, 0));
    Cell *out = cells(in, result(op, 0));
    for (int row = 0; row < rows; row++) {
        for (int i = 0; i < op->operand_count; i++) {
            size_t length = (size_t)(cell_count(in, operand(op, i)) / rows);
            memcpy(out, cells(in, operand(op, i)) + row * length, length * sizeof(Cell));
            out += length;
        }
    }
}

/* Cuts each cell into several, or joins several into one. The pieces of unpack4 are narrower than their type. */
void run_repack(Interpreter *in, const Op *op)
{
    const Value *from = operand(op, 0);
    const Value *to = result(op, 0);
    int from_bits = elem_bits(from->type.elem);
    int to_bits = op->kind == OP_UNPACK4 ? 4 : elem_bits(to->type.elem);
    int piece_bits = from_bits < to_bits ? from_bits : to_bits;
    Cell sign = elem_is(to->type.elem, CLASS_SIGNED) ? (Cell)1 << (to_bits - 1) : 0;
    for (int i = 0; i < cell_count(in, to); i++) {
        Cell bits = 0;
        for (int filled = 0; filled < to_bits; filled += piece_bits) {
            int at = i * to_bits + filled;
            Cell piece = cells(in, from)[at / from_bits] >> at % from_bits;
            bits |= (piece & (((Cell)1 << piece_bits) - 1)) << filled;
        }
        cells(in, to)[i] = (bits ^ sign) - sign;
    }
}

/* Returns the end of what it wrote. */
static double *decode(const Interpreter *in, const Value *tile, bool as_tf32, double *numbers)
{
    const Cell *from = cells(in, tile);
    int count = cell_count(in, tile);
    for (int i = 0; i < count; i++)
        numbers[i] = scalar_to_double(tile->type.elem, as_tf32 ? scalar_to_tf32(from[i]) : from[i]);
    return numbers + count;
}

/* Multiplies the decoded operand by its scales, within the range of the type in which the GPU does. */
static void apply_scales(const Interpreter *in, const Op *op, int which, double *numbers)
{
    const Value *scales = scales_of(op, which);
    Shape shape = operand(op, which)->type.shape;
    int count = shape_elements(shape);
    int block = count / cell_count(in, scales);
    int inner = which && scales->type.shape.rank ? shape.dim[shape.rank - 1] : 1;
    Elem elem = scaled_elem(op);
    for (int i = 0; i < count; i++) {
        double scale = scalar_to_double(scales->type.elem, cells(in, scales)[i / inner / block * inner + i % inner]);
        numbers[i] = scalar_to_double(elem, scalar_from_double(elem, numbers[i] * scale));
    }
}

/* Taking two rows of `b` at a time halves the traffic to `sums`. */
static void add_row_product(double *restrict sums, const double *a, const double *b, int depth, int width)
{
    int k = 0;
    for (; k + 1 < depth; k += 2) {
        for (int j = 0; j < width; j++)
            sums[j] += a[k] * b[k * width + j] + a[k + 1] * b[(k + 1) * width + j];
    }
    for (int j = 0; k < depth && j < width; j++)
        sums[j] += a[k] * b[k * width + j];
}

/* One row of a sparse product. */
static bool add_kept_terms(Interpreter *in, const Op *op, int row, double *sums, const double *a, const double *b)
{
    Shape dense = operand(op, 1)->type.shape;
    int kept = dense.dim[dense.rank - 2] / 2, width = dense.dim[dense.rank - 1];
    const Cell *positions = cells(in, operand(op, POSITIONS_OPERAND)) + row * (kept / KEPT_PER_POSITIONS);
    for (int k = 0; k < kept; k += 2) {
        int pair = (int)(positions[k / KEPT_PER_POSITIONS] >> k % KEPT_PER_POSITIONS * 2 & 0xf);
        int first = pair % 4, second = pair ? pair / 4 : 1;
        if (first >= second) {
            report_error(
                in->diagnostics, op->span,
                "the two positions of each pair must ascend, but row %d has %d and %d for its terms from %d on", row,
                first, second, 2 * k);
            return false;
        }
        for (int j = 0; j < width; j++)
            sums[j] += a[k] * b[(2 * k + first) * width + j] + a[k + 1] * b[(2 * k + second) * width + j];
    }
    return true;
}

/* Sums are kept in f64 and rounded once. That is exact for integers: no tile is long enough to take one past 2^53. */
bool run_mma(Interpreter *in, const Op *op)
{
    Type type = result(op, 0)->type;
    int rank = type.shape.rank;
    int height = type.shape.dim[rank - 2];
    int width = type.shape.dim[rank - 1];
    int depth = operand(op, 0)->type.shape.dim[rank - 1];
    int count = cell_count(in, result(op, 0));
    size_t numbers = (size_t)cell_count(in, operand(op, 0)) + (size_t)cell_count(in, operand(op, 1)) + (size_t)count;
    double *a = workspace_reserve(in, op, &in->work, numbers * sizeof *a);
    if (!a || !spend_work(in, op, (int64_t)count * depth))
        return false;

    bool as_tf32 = attr_has(op, ATTR_FAST) && operand(op, 0)->type.elem == ELEM_F32;
    double *b = decode(in, operand(op, 0), as_tf32, a);
    double *sums = decode(in, operand(op, 1), as_tf32, b);
    decode(in, operand(op, 2), false, sums);
    for (int which = 0; which < 2 && op->kind == OP_MMA_SCALED; which++)
        apply_scales(in, op, which, which ? b : a);
    for (int row = 0; row < count / width; row++) {
        const double *matrix = b + row / height * depth * sparsity(op) * width;
        if (!is_sparse(op))
            add_row_product(sums + row * width, a + row * depth, matrix, depth, width);
        else if (!add_kept_terms(in, op, row, sums + row * width, a + row * depth, matrix))
            return false;
    }

    Cell *out = cells(in, result(op, 0));
    bool wraps = elem_is(type.elem, CLASS_INTEGER);
    for (int i = 0; i < count; i++)
        out[i] = wraps ? scalar_wrap(type.elem, (Cell)(int64_t)sums[i]) : scalar_from_double(type.elem, sums[i]);
    return true;
}

/* The elements along a fold's axis at one position of the other axes. Each is a tuple, with a cell for each operand. */
typedef struct Line {
    const Op *fold;
    Cell *tuples;
    int length;
    bool reversed; /* the tuples are in falling order of index */
} Line;

/* Combines two of the line's tuples, where `first` < `second`, and writes over tuple `into`. */
static bool combine(Interpreter *in, const Line *line, int first, int second, int into)
{
    const Block *region = line->fold->regions[0];
    size_t arity = (size_t)line->fold->operand_count;
    const Cell *left = line->tuples + arity * (size_t)(line->reversed ? second : first);
    const Cell *right = line->tuples + arity * (size_t)(line->reversed ? first : second);
    for (size_t i = 0; i < arity; i++) {
        *cells(in, region->arguments.items[i]) = left[i];
        *cells(in, region->arguments.items[arity + i]) = right[i];
    }
    if (!run_block(in, region))
        return false;
    for (size_t i = 0; i < arity; i++)
        line->tuples[arity * (size_t)into + i] = *cells(in, region->last->operands[i].value);
    return true;
}

/* Combines neighbours pairwise, which keeps their order, and makes a sum's error grow only with log(length). */
static bool reduce_line(Interpreter *in, const Line *line)
{
    for (int span = 1; span < line->length; span *= 2) {
        for (int i = 0; i + span < line->length; i += 2 * span) {
            if (!combine(in, line, i, i + span, i))
                return false;
        }
    }
    return true;
}

/* From tuple `start` on, every other run of `span` tuples takes in the run before it. */
static bool scan_runs(Interpreter *in, const Line *line, int start, int span)
{
    for (int i = start; i < line->length; i += 2 * span) {
        if (!combine(in, line, i - span, i, i))
            return false;
    }
    return true;
}

/* Brent and Kung's scan: up a tree of pairs and down again, with the accuracy of a pairwise sum. */
static bool scan_line(Interpreter *in, const Line *line)
{
    bool running = true;
    int span = 1;
    for (; running && span < line->length; span *= 2)
        running = scan_runs(in, line, 2 * span - 1, span);
    for (; running && span > 0; span /= 2)
        running = scan_runs(in, line, 3 * span - 1, span);
    return running;
}

/* The cell of `tile` that is element `i` of its line number `number`. */
static Cell *line_cell(const Interpreter *in, const Line *line, const Value *tile, int axis, int inner, int number,
                       int i)
{
    int length = tile->type.shape.dim[axis];
    return cells(in, tile) + (number / inner * length + (line->reversed ? length - 1 - i : i)) * inner + number % inner;
}

bool run_fold(Interpreter *in, const Op *op)
{
    Shape shape = operand(op, 0)->type.shape;
    int axis = (int)attr_int(op, ATTR_AXIS, 0);
    int inner = shape_elements(shape) / count_before(shape, axis + 1);
    size_t arity = (size_t)op->operand_count;
    Line line = {.fold = op, .length = shape.dim[axis], .reversed = op->kind == OP_SCAN && attr_has(op, ATTR_REVERSE)};
    line.tuples = workspace_reserve(in, op, &in->fold_work, (size_t)line.length * arity * sizeof(Cell));
    if (!line.tuples)
        return false;

    for (int number = 0; number < shape_elements(shape) / line.length; number++) {
        Cell *cell = line.tuples;
        for (int i = 0; i < line.length; i++) {
            for (int j = 0; j < op->operand_count; j++)
                *cell++ = *line_cell(in, &line, operand(op, j), axis, inner, number, i);
        }
        if (!(op->kind == OP_SCAN ? scan_line(in, &line) : reduce_line(in, &line)))
            return false;
        cell = line.tuples;
        for (int i = 0; i < result(op, 0)->type.shape.dim[axis]; i++) {
            for (int j = 0; j < op->operand_count; j++)
                *line_cell(in, &line, result(op, j), axis, inner, number, i) = *cell++;
        }
    }
    return true;
}
