#include "ir/target/collection_space.h"

#include "ir/support/integers.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

enum {
    BANKS = 32,
    MOST_COPIED_BINS = 384, /* which take 48 KiB */
    KEYS_FOR_A_COPY = 2,    /* so many for each word pay for clearing it and adding it up */
};

bool collects_across_blocks(const Op *op)
{
    return layout_distinct(operand(op, 0)->type.layout, LEVEL_BLOCK) > 1;
}

/* Random keys put three or four lanes of a warp in one bank, unless there are no more bins than banks. */
int bin_copies(int bins)
{
    return bins > BANKS && bins <= MOST_COPIED_BINS ? BANKS : 1;
}

static int histogram_copies(const Op *op, int bins)
{
    Type keys = operand(op, 0)->type;
    int in_block = shape_elements(keys.shape) / layout_distinct(keys.layout, LEVEL_BLOCK);
    bool has_room = !attr_has(op_enclosing(op, OP_LAUNCH), ATTR_NO_STAGING);
    return has_room && in_block / bins >= KEYS_FOR_A_COPY * BANKS ? bin_copies(bins) : 1;
}

Collection collection_of(const Op *op)
{
    Shape shape = (op->kind == OP_SORT ? operand(op, 0) : result(op, 0))->type.shape;
    Collection c = {.axis = (int)attr_int(op, ATTR_AXIS, 0), .copies = 1};
    c.length = shape.dim[c.axis];
    c.lines = shape_elements(shape) / c.length;
    if (op->kind == OP_SORT) {
        /* Its swizzle moves an element among 32 neighbours. */
        c.pitch = power_of_two_above(c.length);
        c.cells = round_up((c.lines - 1) * c.pitch + c.length, BANKS);
        return c;
    }
    /* A histogram counts what is out of range in one more bin, which is quicker than a branch. */
    c.pitch = round_up(c.length + (op->kind == OP_HISTOGRAM), VECTOR_BYTES / 4);
    c.cells = round_up(c.lines * c.pitch, VECTOR_BYTES);
    if (op->kind == OP_HISTOGRAM)
        c.copies = histogram_copies(op, shape_elements(shape));
    c.merges = c.copies > 1 || collects_across_blocks(op);
    return c;
}

static int64_t bytes_before(const Op *op, int result_index)
{
    Collection c = collection_of(op);
    int64_t bytes = 0;
    for (int i = 0; i < result_index; i++)
        bytes += (int64_t)c.cells * c.copies * elem_bytes(result(op, i)->type.elem);
    return bytes;
}

int collection_offset(const Op *op, int result)
{
    return (int)bytes_before(op, result);
}

int64_t collection_bytes(const Op *op)
{
    Collection c = collection_of(op);
    int64_t filled = bytes_before(op, op->results.count);
    return filled + (op->kind == OP_COMPACT ? round_up(4 * c.lines, VECTOR_BYTES) : 0) + c.merges * filled / c.copies;
}
