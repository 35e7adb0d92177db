/* Has the two blocks of a cluster multiply together, where they would share the second operand by multicast.
 *
 * Each then keeps only half of that operand, which leaves room for more stages, and halves what tcgen05 reads of it.
 * The first block's issuer starts products of 256 rows, and each block's 128 arrive in its own tensor memory. A kernel
 * cannot mix such products with others. The launch, and the products, channels and copies in question, are
 * `across_blocks`. */
#include "passes/roles/issuing.h"

#include "ir/core/explicit.h"
#include "ir/target/tensor_memory.h"
#include "passes/roles/pipeline.h"

enum { PAIR = 2 };

/* The ring whose slot is the product's second operand, whole; and the axis of that ring which counts columns. */
typedef struct Columns {
    Op *ring;
    int axis;
} Columns;

static Columns columns_of(const Op *mma)
{
    const Value *b = operand(mma, 1);
    bool turned = defined_by(b, OP_PERMUTE) && attr_list(b->def, ATTR_AXES).count == 2;
    const Value *slot = turned ? operand(b->def, 0) : b;
    bool is_whole = defined_by(slot, OP_SLOT) && has_one_use(b) && has_one_use(slot);
    return (Columns){is_whole ? shared_home(slot) : NULL, turned ? attr_list(b->def, ATTR_AXES).items[1] : 1};
}

static bool suits_pair(const Op *mma)
{
    Shape sum = result(mma, 0)->type.shape;
    Shape padded = padded_accumulator(sum, attr_list(mma, ATTR_SPLIT));
    Columns columns = columns_of(mma);
    if (starts_in_step(mma) || padded.dim[0] != TCGEN05_M || padded.dim[1] != sum.dim[1] || sum.dim[1] > TCGEN05_N ||
        !columns.ring)
        return false;
    Type tile = result(columns.ring, 0)->type;
    int grain = tile.shared.inner == columns.axis ? tile.shared.swizzle / elem_bytes(tile.elem) : SWIZZLE_ROWS;
    return sum.dim[1] % (PAIR * most(grain, FRAGMENT_N)) == 0;
}

typedef struct Pairing {
    PassContext *cx;
    Op *launch, *issuer;
    Ops products, copies; /* those that fill the issuer's channels */
    int axis;             /* of the cluster */
    int *halved;          /* by a ring's id: 1 + the axis on which it is cut, or 0 */
} Pairing;

static bool only_issuer_receives(const Pairing *p, const Op *channel)
{
    FOR_USES (use, result(channel, 0)) {
        if (use->user->kind == OP_RECEIVE && actor_of(use->user) != p->issuer)
            return false;
    }
    return true;
}

/* Whether each use of a ring that is to be halved is a product's second operand, with its columns on that axis. */
static bool rings_agree(const Pairing *p)
{
    FOR_NESTED_OPS (op, p->issuer->regions[0]) {
        int cut = op->kind == OP_SLOT ? p->halved[operand(op, 0)->def->id] : 0;
        const Use *use = cut ? result(op, 0)->uses : NULL;
        use = use && use->user->kind == OP_PERMUTE ? result(use->user, 0)->uses : use;
        if (use && (use->user->kind != OP_MMA_ASYNC || use_index(use) != 1 || columns_of(use->user).axis != cut - 1))
            return false;
    }
    return true;
}

static const char *why_not_paired(Pairing *p)
{
    FOR_EACH (mma, &p->products) {
        if (!suits_pair(*mma))
            return "that takes 128 rows, up to 256 columns that halve evenly, and an issuer for every product";
        p->halved[columns_of(*mma).ring->id] = 1 + columns_of(*mma).axis;
    }
    FOR_EACH (copy, &p->copies) {
        const Op *ring = shared_home(access_of(*copy).value);
        if (!attr_has(actor_of(*copy), ATTR_ONE_THREAD) || !only_issuer_receives(p, operand(ring, 0)->def))
            return "that takes operands that come by TMA, and that only tcgen05 reads";
        if (attr_has(*copy, ATTR_MULTICAST) != (p->halved[ring->id] > 0) || !rings_agree(p))
            return "the blocks must share just the second operands; put the cluster along the rows";
    }
    Differences differences = find_differences(p->cx, p->launch, p->axis);
    FOR_NESTED_OPS (op, p->issuer->regions[0]) {
        if (op_is(op, VISIBLE) && control_depends(&differences.anywhere, op, p->launch))
            return "its blocks do not multiply in step";
    }
    return NULL;
}

static void halve_views(Value *tile, int axis)
{
    tile->type.shape.dim[axis] /= PAIR;
    FOR_USES (use, tile) {
        if (renames_shared(use->user))
            halve_views(result(use->user, 0),
                        use->user->kind == OP_PERMUTE ? attr_list(use->user, ATTR_AXES).items[axis] : axis);
    }
}

static void copy_own_half(const Pairing *p, Op *copy, int tile_axis)
{
    Access access = access_of(copy);
    int axis = 0;
    while (access.box[axis] <= 0 || access.tile_axis[axis] != tile_axis)
        axis++;
    access.box[axis] /= PAIR;
    Builder b = builder_before(p->cx->kernel, copy);
    Value *rank = build_value(&b, OP_CLUSTER_RANK, type_scalar(ELEM_I64), NULL, 0);
    attr_set(b.kernel, rank->def, ATTR_AXIS, p->axis);
    attr_set(b.kernel, rank->def, ATTR_MAX, PAIR - 1);
    Value *offset = build_binary(&b, OP_MUL, rank, build_i64(&b, (int64_t)access.box[axis] * access.step[axis]));
    use_set(&copy->operands[1 + axis], build_binary(&b, OP_ADD, access.index[axis], offset));
    attr_set_list(b.kernel, copy, ATTR_BOX, access.box, access.rank);
    attr_remove(copy, ATTR_MULTICAST);
}

static void rewrite(const Pairing *p)
{
    Kernel *kernel = p->cx->kernel;
    FOR_EACH (copy, &p->copies) {
        int cut = p->halved[shared_home(access_of(*copy).value)->id];
        if (cut)
            copy_own_half(p, *copy, cut - 1);
        attr_set(kernel, *copy, ATTR_ACROSS_BLOCKS, true);
    }
    FOR_EACH (mma, &p->products)
        attr_set(kernel, *mma, ATTR_ACROSS_BLOCKS, true);
    FOR_OPS (op, p->launch->regions[0]) {
        if (op->kind == OP_RING && p->halved[op->id])
            halve_views(result(op, 0), p->halved[op->id] - 1);
        if (op->kind == OP_CHANNEL && (channel_carries_sums(op) || only_issuer_receives(p, op))) {
            attr_remove(op, ATTR_MULTICAST);
            attr_set(kernel, op, ATTR_ACROSS_BLOCKS, true);
        }
    }
    attr_set(kernel, p->launch, ATTR_ACROSS_BLOCKS, true);
}

void pair_blocks(PassContext *cx, Op *issuer)
{
    Op *launch = op_parent(issuer);
    if (attr_int(launch, ATTR_CLUSTER_SIZE, 1) != PAIR || attr_has(launch, ATTR_DECODER))
        return;
    Pairing p = {cx, launch, issuer, .halved = NEW_ARRAY(cx->scratch, int, cx->kernel->ids)};
    while (cluster_length(launch, p.axis) == 1)
        p.axis++;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        const Op *channel = op->kind == OP_COPY ? shared_channel(access_of(op).value) : NULL;
        if (op_is(op, MULTIPLIES) && unit_of(op) == UNIT_TCGEN05)
            PUSH(cx->scratch, &p.products, op);
        if (channel && actor_does(issuer, OP_RECEIVE, result(channel, 0)))
            PUSH(cx->scratch, &p.copies, op);
    }
    if (!remark(cx, p.products.items[0], "one product for both blocks", why_not_paired(&p)))
        rewrite(&p);
}
