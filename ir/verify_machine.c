/* The rules of the operations that passes make. */
#include "ir/verifier.h"

#include "ir/target.h"

enum { MAX_CLUSTER_BLOCKS = 16, MAX_SHARED_BYTES = 1 << 30 };

bool rule_launch(Verifier *v, const Op *op)
{
    return expect_in_body(v) && expect_scalar(v, operand(op, 0), ELEM_I64, "the number of blocks") &&
           expect_region(v, 0, 0, 0) && expect_range(v, ATTR_WARPS, 1, BLOCK_WARPS) &&
           expect_range(v, ATTR_CLUSTER_SIZE, 1, MAX_CLUSTER_BLOCKS) &&
           expect_range(v, ATTR_SHARED_BYTES, 0, MAX_SHARED_BYTES);
}
