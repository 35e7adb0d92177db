/* Counting and ordering the elements of each line along an axis. */
#include "ir/interpret/interpreter.h"

#include <stdlib.h>
#include <string.h>

/* One line of a tile. */
typedef struct Strand {
    Cell *first;
    ptrdiff_t stride;
    int length;
} Strand;

static int line_length(const Op *op, const Value *tile)
{
    Shape shape = tile->type.shape;
    return attr_has(op, ATTR_AXIS) ? shape.dim[attr_int(op, ATTR_AXIS, 0)] : shape_elements(shape);
}

static int line_count(const Interpreter *in, const Op *op)
{
    return cell_count(in, operand(op, 0)) / line_length(op, operand(op, 0));
}

static Strand line_of(const Interpreter *in, const Op *op, const Value *tile, int number)
{
    int64_t strides[MAX_RANK];
    row_major_strides(tile->type.shape, strides);
    ptrdiff_t stride = attr_has(op, ATTR_AXIS) ? strides[attr_int(op, ATTR_AXIS, 0)] : 1;
    int length = line_length(op, tile);
    return (Strand){cells(in, tile) + number / stride * length * stride + number % stride, stride, length};
}

static Cell *element(Strand line, int position)
{
    return line.first + position * line.stride;
}

static void clear_results(Interpreter *in, const Op *op)
{
    FOR_EACH (each, &op->results)
        memset(cells(in, *each), 0, (size_t)cell_count(in, *each) * sizeof(Cell));
}

void run_histogram(Interpreter *in, const Op *op)
{
    clear_results(in, op);
    for (int number = 0; number < line_count(in, op); number++) {
        Strand keys = line_of(in, op, operand(op, 0), number);
        Strand counts = line_of(in, op, result(op, 0), number);
        for (int i = 0; i < keys.length; i++) {
            if (*element(keys, i) < (Cell)counts.length)
                ++*element(counts, (int)*element(keys, i));
        }
    }
}

void run_compact(Interpreter *in, const Op *op)
{
    clear_results(in, op);
    for (int number = 0; number < line_count(in, op); number++) {
        Strand mask = line_of(in, op, operand(op, 0), number);
        FOR_EACH (each, &op->results) {
            Strand from = line_of(in, op, operand(op, 1 + (*each)->index), number);
            Strand to = line_of(in, op, *each, number);
            for (int i = 0, filled = 0; i < from.length && filled < to.length; i++) {
                if (*element(mask, i))
                    *element(to, filled++) = *element(from, i);
            }
        }
    }
}

/* A record is the number of its cells, and then those. */
static int compare_records(const void *left, const void *right)
{
    const Cell *a = left;
    const Cell *b = right;
    for (Cell i = 1; i <= a[0]; i++) {
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    }
    return 0;
}

bool run_sort(Interpreter *in, const Op *op)
{
    size_t length = (size_t)line_length(op, operand(op, 0));
    ptrdiff_t width = 1 + op->operand_count;
    Cell *records = workspace_reserve(in, op, &in->work, length * (size_t)width * sizeof(Cell));
    for (int number = 0; records && number < line_count(in, op); number++) {
        for (int j = 0; j < op->operand_count; j++) {
            Strand from = line_of(in, op, operand(op, j), number);
            for (int i = 0; i < from.length; i++) {
                records[i * width] = (Cell)op->operand_count;
                records[i * width + 1 + j] = *element(from, i);
            }
        }
        qsort(records, length, (size_t)width * sizeof(Cell), compare_records);
        for (int j = 0; j < op->operand_count; j++) {
            Strand to = line_of(in, op, result(op, j), number);
            for (int i = 0; i < to.length; i++)
                *element(to, i) = records[i * width + 1 + j];
        }
    }
    return records != NULL;
}
