/* Contraction: turns a product and the sum that takes it into one `fma`. Nothing later fuses anything, so every copy
 * that a pass makes of a value rounds as the original does.
 *
 * A product must not be rounded in one place and fused in another, or `x * c - max(x) * c` would leave a rounding error
 * where it should give 0. So values that may hold the same numbers are put into classes: a tile with its maximum, a
 * load with what was stored, a variable with its next value. Products whose factors are of the same two classes form a
 * family, and a family is fused whole or not at all.
 *
 * That would cost a softmax an instruction for each score. But an exponential ignores all terms that are not close to
 * the row's top, and if that is small, so is their rounding error. There the `fma` is `guarded`: it rounds the product
 * after all in the rows whose addend is large, which takes one comparison a row. */
#include "passes/simplify/simplify.h"

#include "ir/core/explicit.h"
#include "ir/core/scalar.h"
#include "passes/pass.h"

#include <math.h>
#include <stdlib.h>

enum { SHORTEST_GUARDED_ROW = 32 /* in a shorter one, the guard costs more than it saves */ };

/* A factor's class, or a constant's magnitude. */
typedef struct Factor {
    int class_id;
    double magnitude;
} Factor;

typedef struct Product {
    Op *op;
    Factor factors[2]; /* in order */
    bool fusable, guarded;
} Product;

typedef struct Contractor {
    Kernel *kernel;
    int *parent; /* by value: the classes, as a union-find forest, in which a root has 0 */
    int *phase;  /* by operation: how many that coordinate roles come before it */
    VEC(Product) products;
} Contractor;

static int class_of(const Contractor *c, const Value *value)
{
    int root = value->id;
    while (c->parent[root])
        root = c->parent[root] - 1;
    for (int id = value->id, next = 0; id != root; id = next) {
        next = c->parent[id] - 1;
        c->parent[id] = root + 1;
    }
    return root;
}

/* Constants stay apart, since one pad or mask would join all that it meets. */
static void unite(const Contractor *c, const Value *a, const Value *b)
{
    uint64_t bits = 0;
    if (!constant_bits(a, &bits) && !constant_bits(b, &bits) && class_of(c, a) != class_of(c, b))
        c->parent[class_of(c, a)] = class_of(c, b) + 1;
}

/* Whether its result's elements are among those of its operands, but for sign or precision. */
static bool passes_numbers_on(const Op *op)
{
    switch (op->kind) {
    case OP_MIN:
    case OP_MAX:
    case OP_MINNUM:
    case OP_MAXNUM:
    case OP_SELECT:
    case OP_NEG:
    case OP_ABS:
    case OP_CONVERT:
    case OP_CONCAT:
    case OP_HINT: return true;
    default: return op_is(op, REARRANGES);
    }
}

static void unite_through_memory(const Contractor *c, const Op *op)
{
    bool aliases = op->kind == OP_VIEW || op->kind == OP_PEER || op->kind == OP_TAKE || op_is(op, ACCESS);
    for (int i = 0; aliases && i < op->results.count; i++)
        unite(c, result(op, i), operand(op, 0));
    if (op_is(op, ACCESS))
        unite(c, access_of(op).value, operand(op, 0));
    for (int i = 1; op->kind == OP_SEND && i < op->operand_count; i++)
        unite(c, operand(op, i), operand(op, 0));
}

static void unite_through_regions(const Contractor *c, const Op *op)
{
    for (int i = 0; i < op->results.count; i++) {
        for (int region = 0; region < op_info[op->kind].regions; region++) {
            const Op *yield = op->regions[region]->last;
            unite(c, result(op, i), operand(yield, yield->operand_count - op->results.count + i));
        }
        if (op_is(op, LOOP)) {
            unite(c, result(op, i), loop_carried(op, i).inside);
            unite(c, result(op, i), loop_carried(op, i).initial->value);
        }
        for (int side = 0; side < 2 && (op->kind == OP_REDUCE || op->kind == OP_SCAN); side++)
            unite(c, operand(op, i), argument(op->regions[0], side * op->operand_count + i));
    }
}

static void find_classes(const Contractor *c)
{
    int phase = 0;
    FOR_NESTED_OPS (op, c->kernel->body) {
        c->phase[op->id] = phase += op_coordinates(op);
        for (int i = op->kind == OP_SELECT; passes_numbers_on(op) && i < op->operand_count; i++)
            unite(c, result(op, 0), operand(op, i));
        unite_through_memory(c, op);
        unite_through_regions(c, op);
    }
}

static Factor factor_of(const Contractor *c, const Value *value)
{
    uint64_t bits = 0;
    if (!constant_bits(value, &bits))
        return (Factor){class_of(c, value), 0};
    double number = scalar_to_double(value->type.elem, bits);
    return (Factor){-1, isnan(number) ? INFINITY : fabs(number)};
}

static int compare_factors(Factor a, Factor b)
{
    return a.class_id != b.class_id ? a.class_id - b.class_id
                                    : (a.magnitude > b.magnitude) - (a.magnitude < b.magnitude);
}

static int compare_families(const void *first, const void *second)
{
    const Product *a = first, *b = second;
    int order = compare_factors(a->factors[0], b->factors[0]);
    return order ? order : compare_factors(a->factors[1], b->factors[1]);
}

static int compare_products(const void *first, const void *second)
{
    int order = compare_families(first, second);
    return order ? order : ((const Product *)first)->op->id - ((const Product *)second)->op->id;
}

static int row_length(const Value *value)
{
    return type_is_scalar(value->type) ? 1 : value->type.shape.dim[value->type.shape.rank - 1];
}

static bool is_constant_along_rows(const Value *value)
{
    return row_length(unbroadcast(value)) == 1;
}

static bool only_feeds_exponentials(const Value *value)
{
    const Op *user = has_one_use(value) ? value->uses->user : NULL;
    if (user && (user->kind == OP_SELECT || is_min_or_max(user)))
        return only_feeds_exponentials(result(user, 0));
    return user && (user->kind == OP_EXP || user->kind == OP_EXP2);
}

/* As in `x * scale - mean * scale`, where the other factors may well be equal. */
static bool shares_a_factor(const Contractor *c, const Product *product, const Value *term)
{
    const Op *other = defined_by(unbroadcast(term), OP_MUL);
    for (int i = 0; other && i < 4; i++) {
        if (compare_factors(product->factors[i / 2], factor_of(c, operand(other, i % 2))) == 0)
            return true;
    }
    return false;
}

/* Scalars gain nothing, and the launcher has no `fma`; but a fold's region runs for each element. Where that commutes,
 * threads that must agree give it their operands in opposite orders. */
static bool is_worth_fusing(const Op *mul)
{
    const Op *around = op_parent(mul);
    return !type_is_scalar(result(mul, 0)->type) ||
           (around && op_is(around, ISOLATED) && !attr_has(around, ATTR_COMMUTATIVE));
}

static Product examine(const Contractor *c, Op *mul)
{
    Factor a = factor_of(c, operand(mul, 0)), b = factor_of(c, operand(mul, 1));
    Product product = {mul, {compare_factors(a, b) < 0 ? a : b, compare_factors(a, b) < 0 ? b : a}, false, false};
    const Use *use = result(mul, 0)->uses;
    if (!has_one_use(result(mul, 0)) || use->user->block != mul->block || !is_worth_fusing(mul) ||
        c->phase[mul->id] != c->phase[use->user->id]) /* a factor may lie in a slot that is then released */
        return product;
    const Op *sum = use->user;
    product.fusable = sum->kind == OP_REDUCE && attr_has(sum, ATTR_COMMUTATIVE) && combines_by(sum, OP_ADD);
    if ((sum->kind != OP_ADD && sum->kind != OP_SUB) || !type_equal(result(sum, 0)->type, result(mul, 0)->type))
        return product;

    const Value *addend = operand(sum, !use_index(use));
    bool weighs = only_feeds_exponentials(result(sum, 0)) && is_constant_along_rows(addend);
    product.guarded = weighs && addend->type.elem == ELEM_F32 && row_length(result(mul, 0)) >= SHORTEST_GUARDED_ROW &&
                      (is_constant_along_rows(operand(mul, 0)) || is_constant_along_rows(operand(mul, 1)));
    product.fusable = !weighs && (sum->kind == OP_ADD || !shares_a_factor(c, &product, addend));
    return product;
}

static bool fuses_whole(const Product *family, const Product *end)
{
    for (const Product *each = family; each < end; each++) {
        const Value *value = result(each->op, 0);
        if (!each->fusable || shape_elements(value->type.shape) != shape_elements(result(family->op, 0)->type.shape))
            return false;
        const Op *sum = value->uses->user;
        const Op *other = sum->operand_count == 2 ? defined_by(operand(sum, !use_index(value->uses)), OP_MUL) : NULL;
        for (const Product *sibling = family; other && sibling < end; sibling++) {
            if (sibling->op == other)
                return false;
        }
    }
    return true;
}

static Value *negated(Builder *b, Value *x)
{
    return build_broadcast(b, build_unary(b, OP_NEG, (Value *)unbroadcast(x)), x->type.shape);
}

/* A guarded one has the factor that is constant along rows second. */
static void fuse(Kernel *kernel, const Product *product)
{
    Op *mul = product->op;
    const Use *use = result(mul, 0)->uses;
    Op *sum = use->user;
    if (sum->kind == OP_REDUCE)
        attr_set(kernel, sum, ATTR_FUSED, true);
    if (sum->kind != OP_ADD && sum->kind != OP_SUB)
        return;
    Builder b = builder_before(kernel, sum);
    int second = !is_constant_along_rows(operand(mul, 0));
    Value *x[] = {operand(mul, !second), operand(mul, second), operand(sum, !use_index(use))};
    if (sum->kind == OP_SUB)
        x[2 - use_index(use)] = negated(&b, x[2 - use_index(use)]);
    Value *fused = build_value(&b, OP_FMA, result(sum, 0)->type, x, LENGTH(x));
    if (product->guarded)
        attr_set(kernel, fused->def, ATTR_GUARDED, true);
    op_replace(sum, fused);
    op_erase(mul);
}

void contract_products(Arena *scratch, Kernel *kernel)
{
    Contractor c = {kernel, NEW_ARRAY(scratch, int, kernel->ids), NEW_ARRAY(scratch, int, kernel->ids), {0}};
    find_classes(&c);
    FOR_NESTED_OPS (op, kernel->body) {
        Elem elem = op->kind == OP_MUL ? result(op, 0)->type.elem : ELEM_BOOL;
        if (elem == ELEM_F32 || elem == ELEM_F64) /* narrower floats round after every operation */
            PUSH(scratch, &c.products, examine(&c, op));
    }
    if (!c.products.count)
        return;
    qsort(c.products.items, (size_t)c.products.count, sizeof(Product), compare_products);

    const Product *last = c.products.items + c.products.count;
    for (const Product *family = c.products.items, *end = family; family < last; family = end) {
        while (end < last && compare_families(family, end) == 0)
            end++;
        bool whole = fuses_whole(family, end);
        for (const Product *each = family; each < end; each++) {
            if (whole || each->guarded)
                fuse(kernel, each);
        }
    }
}
