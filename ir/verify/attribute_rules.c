/* Which attributes the portable operations take, and the numbers that they may hold.
 * What depends on the operands, such as an axis, is left to the operation's rule. */
#include "ir/verify/rules.h"

#include "ir/core/explicit.h"
#include "ir/target/target.h"

#include <limits.h>

typedef struct Usage {
    OpKind op;
    AttrKey key;
    bool required;
    int min, max; /* both 0 when any value of the attribute's kind will do */
} Usage;

/* clang-format off */
#define NEEDS(op, key, min, max) {OP_##op, ATTR_##key, true, min, max}
#define TAKES(op, key, min, max) {OP_##op, ATTR_##key, false, min, max}

static const Usage usages[] = {
    NEEDS(EXTENT,  NAME,          0, 0),
    TAKES(EXTENT,  LIST,          0, 0),
    NEEDS(SCALAR,  NAME,          0, 0),
    NEEDS(SCALAR,  INDEX,         0, INT_MAX),
    NEEDS(TENSOR,  NAME,          0, 0),
    NEEDS(TENSOR,  INDEX,         0, INT_MAX),
    TAKES(TENSOR,  ACCESS,        0, 0),
    TAKES(TENSOR,  ALIASED,       0, 0),
    TAKES(TENSOR,  LIST,          0, 0),
    TAKES(TENSOR,  CONTIGUOUS,    0, 0),
    TAKES(TENSOR,  ALIGNED,       4, 16),
    TAKES(TENSOR,  WHOLE,         0, 0),
    TAKES(TENSOR,  BOUNDED,       0, 0),
    TAKES(TENSOR,  UNALIGNED_PITCH, 0, 0),
    TAKES(SCRATCH, CONTIGUOUS,    0, 0),
    TAKES(SCRATCH, ALIGNED,       16, 16),
    TAKES(SCRATCH, BOUNDED,       0, 0),
    NEEDS(CHOICE,  NAME,          0, 0),
    NEEDS(CONST,   BITS,          0, 0),
    NEEDS(PERMUTE, AXES,          0, 0),
    NEEDS(CONCAT,  AXIS,          0, 0),
    TAKES(HINT,    PLACE,         0, 0),
    TAKES(HINT,    SPLIT,         1, BLOCK_WARPS),
    TAKES(HINT,    CACHE,         0, 0),
    TAKES(HINT,    STAGE,         -1, 1),
    TAKES(DIV,     FAST,          0, 0),
    TAKES(DIV,     FAST_MATH,     0, 0),
    TAKES(SQRT,    FAST,          0, 0),
    TAKES(TANH,    FAST,          0, 0),
    NEEDS(ROUNDED, COMPUTES,      0, 0),
    TAKES(ROUNDED, ROUNDING,      0, 0),
    TAKES(ROUNDED, FLUSH,         0, 0),
    TAKES(MMA,     FAST,          0, 0),
    NEEDS(REDUCE,  AXIS,          0, 0),
    TAKES(REDUCE,  COMMUTATIVE,   0, 0),
    NEEDS(SCAN,    AXIS,          0, 0),
    TAKES(SCAN,    REVERSE,       0, 0),
    TAKES(HISTOGRAM, AXIS,        0, 0),
    NEEDS(COMPACT, AXIS,          0, 0),
    NEEDS(SORT,    AXIS,          0, 0),
    NEEDS(ITEM_EXTENT, AXIS,      0, 0),
    NEEDS(ITEM_START,  AXIS,      0, 0),
    NEEDS(EXTRACT, BOX,           0, 0),
    NEEDS(LOAD,    BOX,           0, 0),
    NEEDS(STORE,   BOX,           0, 0),
    NEEDS(ATOMIC,  BOX,           0, 0),
    NEEDS(ATOMIC,  UPDATE,        0, 0),
    TAKES(ATOMIC,  ORDERING,      0, 0),
    TAKES(ATOMIC,  SCOPE,         0, 0),
    TAKES(GRID,    WARPS,         1, BLOCK_WARPS),
    TAKES(GRID,    BLOCKS_PER_SM, 1, MAX_OPTION_BLOCKS),
    TAKES(GRID,    TMA,           0, 0),
    TAKES(GRID,    WGMMA,         0, 0),
    TAKES(GRID,    DEPENDENT_LAUNCH, 0, 0),
    TAKES(GRID,    PERSISTENT,    0, 0),
    TAKES(GRID,    ORDER,         0, 0),
    TAKES(GRID,    GROUP,         1, MAX_OPTION_COUNT),
    TAKES(GRID,    CLUSTER,       1, MAX_OPTION_BLOCKS),
    TAKES(GRID,    BLOCKS,        1, MAX_OPTION_BLOCKS),
    TAKES(GRID,    SPECIALIZE,    0, 0),
    TAKES(GRID,    FAST_MATH,     0, 0),
    TAKES(GRID,    INVARIANT,     0, 0),
    TAKES(GRID,    DIVISIBLE,     0, 0),
    TAKES(FOR,     STAGES,        1, MAX_OPTION_COUNT),
    TAKES(FOR,     UNROLL,        1, MAX_OPTION_COUNT),
    NEEDS(PRINT,   TEXT,          0, 0),
    TAKES(PRINT,   UNTERMINATED,  0, 0),
    NEEDS(ASSERT,  TEXT,          0, 0),
    TAKES(ASSERT,  ALWAYS,        0, 0),

    TAKES(ROLE,         NAME,      0, 0),
    NEEDS(ROLE,         WARPS,     1, BLOCK_WARPS),
    TAKES(ROLE,         REGISTERS, MIN_ROLE_REGISTERS, MAX_ROLE_REGISTERS),
    TAKES(CHANNEL,      NAME,      0, 0),
    TAKES(CHANNEL,      STAGES,    0, 0),
    TAKES(SEND,         MULTICAST, 0, 0),
    TAKES(SIGNAL,       NAME,      0, 0),
    NEEDS(SIGNAL,       ARRIVALS,  1, MAX_ARRIVALS),
    TAKES(ARRAY,        NAME,      0, 0),
    NEEDS(FETCH,        BOX,       0, 0),
    NEEDS(PUT,          BOX,       0, 0),
    NEEDS(UPDATE,       BOX,       0, 0),
    NEEDS(UPDATE,       UPDATE,    0, 0),
    TAKES(CLUSTER_RANK, AXIS,      0, 0),
    NEEDS(CLUSTER_RANK, MAX,       0, 0),
    TAKES(MMA_ASYNC,    FAST,      0, 0),
    NEEDS(INLINE,       TEXT,      0, 0),
};
/* clang-format on */

static bool takes(OpKind kind, AttrKey key)
{
    for (int i = 0; i < LENGTH(usages); i++) {
        if (usages[i].op == kind && usages[i].key == key)
            return true;
    }
    return false;
}

static bool verify_attribute(Verifier *v, const Attr *attr)
{
    const AttrInfo *info = &attr_info[attr->key];
    if (!v->stage && !takes(v->op->kind, attr->key))
        return refuse(v, "it takes no attribute `%s`", info->name);
    if (attr->next && attr->next->key <= attr->key)
        return refuse(v, "its attributes are out of order");

    int words = 0;
    while (info->words[words])
        words++;
    switch (info->kind) {
    case ATTR_IS_FLAG: return expect_range(v, attr->key, 1, 1);
    case ATTR_IS_WORD: return expect_range(v, attr->key, 0, words - 1);
    case ATTR_IS_STRING: return attr->string || refuse(v, "`%s` must be a string", info->name);
    case ATTR_IS_LIST: return !attr->number || refuse(v, "`%s` must be a list", info->name);
    case ATTR_IS_INT: return !attr->list.count || refuse(v, "`%s` must be a number", info->name);
    }
    return false;
}

bool verify_attributes(Verifier *v)
{
    for (const Attr *attr = v->op->attrs; attr; attr = attr->next) {
        if (!verify_attribute(v, attr))
            return false;
    }
    for (const Usage *usage = usages; usage < usages + LENGTH(usages); usage++) {
        if (usage->op != v->op->kind)
            continue;
        if (usage->required && !expect_attr(v, usage->key))
            return false;
        if (usage->max && !expect_range(v, usage->key, usage->min, usage->max))
            return false;
    }
    return true;
}
