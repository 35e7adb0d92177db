/* Reductions and scans.
 *
 * A fold takes the digits of its axis one at a time. For each, every thread gets the partial results at all values of
 * the digit (from its own registers, by a shuffle, or through shared memory) and combines them. Taking the digits
 * from the least significant up keeps the elements in order, so the function need not commute; one that does takes
 * registers, then lanes, then all warps and blocks at once. A scan also gives each element what precedes its own part.
 *
 * No identity is needed for padding. It lies at the top of the axis, so only a right-hand part can be all padding, and
 * then the left one is kept. Threads that must agree on a result combine the same values in the same order. */
#include "backend-ptx/reduce/reduce.h"

#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/memory/shared.h"

enum { LONGEST_CHAIN = 8 };

/* Applies the fold's region. */
static Tuple apply(Emitter *e, const Fold *fold, Tuple left, Tuple right)
{
    const Block *region = fold->op->regions[0];
    for (int i = 0; i < fold->width; i++) {
        *define_regs(e, argument(region, i)) = left[i];
        *define_regs(e, argument(region, fold->width + i)) = right[i];
    }
    lower_block(e, region);
    Tuple combined = new_regs(e, fold->width);
    for (int i = 0; i < fold->width; i++)
        combined[i] = scalar_of(e, operand(region->last, i));
    return combined;
}

static Tuple choose_tuple(Emitter *e, const Fold *fold, Reg condition, Tuple a, Tuple b)
{
    Tuple chosen = new_regs(e, fold->width);
    for (int i = 0; i < fold->width; i++)
        chosen[i] = pick(e, condition, a[i], b[i]);
    return chosen;
}

/* The combination where it `counts`, and `otherwise` elsewhere. A region with a loop does not even run there, since
 * that might never end on what padding holds. */
static Tuple apply_where(Emitter *e, const Fold *fold, Reg counts, Tuple left, Tuple right, Tuple otherwise)
{
    if (!counts || !fold->loops)
        return choose_tuple(e, fold, counts, apply(e, fold, left, right), otherwise);
    Tuple chosen = new_regs(e, fold->width);
    for (int i = 0; i < fold->width; i++)
        variable_set(e, chosen[i] = variable(e, LLVMTypeOf(otherwise[i])), otherwise[i]);
    LLVMBasicBlockRef after = begin_if(e, counts);
    Tuple combined = apply(e, fold, left, right);
    for (int i = 0; i < fold->width; i++)
        variable_set(e, chosen[i], combined[i]);
    end_if(e, after);
    for (int i = 0; i < fold->width; i++)
        chosen[i] = variable_get(e, chosen[i]);
    return chosen;
}

/* The left part alone unless the right one `counts`. */
static Tuple combine(Emitter *e, const Fold *fold, Tuple left, Tuple right, Reg counts)
{
    return apply_where(e, fold, counts, left, right, left);
}

/* Whether this thread's register at `position` in `layout` is padding along none of the axes. */
static Reg is_element(Emitter *e, const Fold *fold, const Layout *layout, Position position)
{
    Type type = operand(fold->op, 0)->type;
    type.layout = layout;
    return is_not_padding(e, type, thread_coordinates(e, type, LEVEL_LANE, LEVEL_BLOCK), position);
}

/* Whether the part that starts `offset` past this partial result has any elements. Null if it surely has; or if
 * the region has no loop, and what it would make of the padding is never used. */
static Reg has_elements(Emitter *e, const Fold *fold, int partial, int offset)
{
    Position start = layout_position(&fold->left, partial);
    start.at[fold->axis] += offset;
    if (fold->loops)
        return is_element(e, fold, &fold->left, start);
    int room = fold->extent - start.at[fold->axis];
    int run = layout_run(operand(fold->op, 0)->type.layout, fold->axis, LEVEL_REGISTER);
    if (layout_span(&fold->left, fold->axis, LEVEL_LANE) < room || (offset < run && fold->extent % run == 0))
        return NULL;
    return below(e, thread_coordinate(e, &fold->left, fold->axis, LEVEL_LANE, LEVEL_BLOCK), room);
}

/* The multiplication that gives a part of a `fused` sum, if that is still one term. */
static Reg product_in(const Fold *fold, Tuple part)
{
    bool multiplies = LLVMIsAInstruction(part[0]) && LLVMGetInstructionOpcode(part[0]) == LLVMFMul;
    return multiplies && attr_has(fold->op, ATTR_FUSED) ? part[0] : NULL;
}

/* Adds products to the first of each few parts, an `fma` apiece. Returns how far apart those are. */
static int chain_products(Emitter *e, const Fold *fold, const Round *round, int partial, Tuple *parts)
{
    for (int i = 0; i < round->count; i++) {
        if (!product_in(fold, parts[i]))
            return 1;
    }
    for (int i = 0; i < round->count; i++) {
        Tuple *head = &parts[i - i % LONGEST_CHAIN];
        if (head == &parts[i])
            continue;
        Reg x[] = {LLVMGetOperand(parts[i][0], 0), LLVMGetOperand(parts[i][0], 1), (*head)[0]};
        Reg sum = call_overloaded(e, "llvm.fma", x, LENGTH(x));
        *head = choose_tuple(e, fold, has_elements(e, fold, partial, round->offsets[i]), &sum, *head);
    }
    return LONGEST_CHAIN;
}

/* Pairwise, since a long chain would leave the thread waiting on each step. */
static Tuple combine_parts(Emitter *e, const Fold *fold, const Round *round, int partial)
{
    Tuple *parts = arena_copy(e->arena, (void *)round->parts[partial], (size_t)round->count * sizeof(Tuple));
    for (int gap = chain_products(e, fold, round, partial, parts); gap < round->count; gap *= 2) {
        for (int i = 0; i + gap < round->count; i += 2 * gap)
            parts[i] =
                combine(e, fold, parts[i], parts[i + gap], has_elements(e, fold, partial, round->offsets[i + gap]));
    }
    return parts[0];
}

/* For each part, the combination of those that a scan passes before it; null for the first. */
static Tuple *combine_passed(Emitter *e, const Fold *fold, const Round *round, int partial)
{
    Tuple *parts = round->parts[partial];
    Tuple *passed = NEW_ARRAY(e->arena, Tuple, round->count);
    for (int n = 1; n < round->count; n++) {
        int i = fold->reverse ? round->count - 1 - n : n;
        if (!fold->reverse)
            passed[i] = n == 1 ? parts[0]
                               : combine(e, fold, passed[i - 1], parts[i - 1],
                                         has_elements(e, fold, partial, round->offsets[i - 1]));
        else
            passed[i] = n == 1 ? parts[i + 1]
                               : combine(e, fold, parts[i + 1], passed[i + 1],
                                         has_elements(e, fold, partial, round->offsets[i + 2]));
    }
    return passed;
}

/* What precedes the part at `own` in the scan's direction, and whether anything does. */
typedef struct Passed {
    Tuple value;
    Reg exists;
} Passed;

static Passed select_passed(Emitter *e, const Fold *fold, const Round *round, int partial, Tuple *passed, Reg own)
{
    Passed selected = {NULL, LLVMConstInt(e->i1, 0, false)};
    for (int i = 0; i < round->count; i++) {
        Reg is_own = equals(e, own, i);
        if (!passed[i] || LLVMIsNull(is_own))
            continue;
        Reg exists = fold->reverse ? has_elements(e, fold, partial, round->offsets[i + 1]) : NULL;
        selected.value = selected.value ? choose_tuple(e, fold, is_own, passed[i], selected.value) : passed[i];
        selected.exists = pick(e, is_own, exists ? exists : like(is_own, 1), selected.exists);
    }
    return selected;
}

static void extend_prefixes(Emitter *e, Fold *fold, const Round *round, Digit digit)
{
    const Layout *layout = operand(fold->op, 0)->type.layout;
    Tuple **passed = NEW_ARRAY(e->arena, Tuple *, layout_size(&fold->left, LEVEL_REGISTER));
    for (int reg = 0; reg < layout_size(layout, LEVEL_REGISTER); reg++) {
        Position position = layout_position(layout, reg);
        int partial = layout_register(&fold->left, position);
        if (!passed[partial])
            passed[partial] = combine_passed(e, fold, round, partial);
        Reg own = round->own ? round->own : int32(e, position.at[fold->axis] / digit.step % digit.radix);
        Passed other = select_passed(e, fold, round, partial, passed[partial], own);
        if (!other.value)
            continue;
        Tuple mine = fold->prefixes[reg];
        Reg counts = fold->loops ? both(e, other.exists, is_element(e, fold, layout, position)) : other.exists;
        fold->prefixes[reg] = fold->reverse ? apply_where(e, fold, counts, mine, other.value, mine)
                                            : apply_where(e, fold, counts, other.value, mine, mine);
    }
}

static void finish_round(Emitter *e, Fold *fold, const Round *round, Digit digit)
{
    if (fold->prefixes)
        extend_prefixes(e, fold, round, digit);
    fold->partials = NEW_ARRAY(e->arena, Tuple, layout_size(&fold->left, LEVEL_REGISTER));
    for (int partial = 0; partial < layout_size(&fold->left, LEVEL_REGISTER); partial++)
        fold->partials[partial] = combine_parts(e, fold, round, partial);
}

Round round_create(Emitter *e, const Fold *fold, int count)
{
    int partials = layout_size(&fold->left, LEVEL_REGISTER);
    Round round = {count, NEW_ARRAY(e->arena, int, count), NEW_ARRAY(e->arena, Tuple *, partials), NULL};
    for (int partial = 0; partial < partials; partial++)
        round.parts[partial] = NEW_ARRAY(e->arena, Tuple, count);
    return round;
}

static void fold_registers(Emitter *e, Fold *fold, Digit *digit)
{
    Layout before = fold->left;
    Digit folded = *digit;
    *digit = (Digit){LEVEL_REGISTER, 1, fold->axis, 1};
    Round round = round_create(e, fold, folded.radix);
    for (int partial = 0; partial < layout_size(&fold->left, LEVEL_REGISTER); partial++) {
        for (int i = 0; i < folded.radix; i++) {
            Position position = layout_position(&fold->left, partial);
            position.at[fold->axis] += round.offsets[i] = i * folded.step;
            round.parts[partial][i] = fold->partials[layout_register(&before, position)];
        }
    }
    finish_round(e, fold, &round, folded);
}

static Reg shuffle(Emitter *e, Elem elem, Reg x, int lanes)
{
    return fold_element(e, elem, shuffle_word(e, "bfly", fold_word(e, elem, x), int32(e, lanes)));
}

/* `digit` is one bit of the lane number. */
static void fold_lanes(Emitter *e, Fold *fold, Digit *digit)
{
    Digit folded = *digit;
    Reg own = digit_value(e, &fold->left, digit);
    int mask = 1;
    for (const Digit *lower = fold->left.digit; lower < digit; lower++)
        mask *= lower->level == LEVEL_LANE ? 2 : 1;
    digit->axis = NO_AXIS;

    Round round = round_create(e, fold, 2);
    round.offsets[1] = folded.step;
    round.own = own;
    for (int partial = 0; partial < layout_size(&fold->left, LEVEL_REGISTER); partial++) {
        Tuple mine = fold->partials[partial];
        Tuple theirs = new_regs(e, fold->width);
        for (int i = 0; i < fold->width; i++)
            theirs[i] = shuffle(e, result(fold->op, i)->type.elem, mine[i], mask);
        Reg is_left = fold->any_order && !has_elements(e, fold, partial, folded.step) ? NULL : equals(e, own, 0);
        round.parts[partial][0] = choose_tuple(e, fold, is_left, mine, theirs);
        round.parts[partial][1] = choose_tuple(e, fold, is_left, theirs, mine);
    }
    finish_round(e, fold, &round, folded);
}

/* The next digit to fold, or null. */
static Digit *next_digit(Fold *fold)
{
    Digit *next = NULL;
    for (Digit *digit = fold->left.digit; digit < fold->left.digit + fold->left.count; digit++) {
        if (digit->axis == fold->axis && digit->radix > 1 && digit->level <= fold_top_level(fold->op) &&
            (!next || (!fold->any_order && digit->step < next->step)))
            next = digit;
    }
    return next;
}

static Fold start_fold(Emitter *e, const Op *op)
{
    Type type = operand(op, 0)->type;
    Fold fold = {op, op->operand_count, (int)attr_int(op, ATTR_AXIS, 0), .reverse = attr_has(op, ATTR_REVERSE)};
    fold.extent = type.shape.dim[fold.axis];
    fold.any_order = op->kind == OP_REDUCE && attr_has(op, ATTR_COMMUTATIVE);
    fold.loops = op_contains(op, LOOP);
    FOR_DIGITS (digit, type.layout) {
        int radix = digit->level == LEVEL_LANE ? 2 : digit->radix;
        for (int weight = 1; weight < digit->radix; weight *= radix)
            layout_add(&fold.left, digit->level, radix, digit->axis, digit->step * weight);
    }
    fold.partials = NEW_ARRAY(e->arena, Tuple, register_count(type));
    for (int reg = 0; reg < register_count(type); reg++) {
        fold.partials[reg] = new_regs(e, fold.width);
        for (int i = 0; i < fold.width; i++)
            fold.partials[reg][i] = reg_of(e, operand(op, i), reg);
    }
    if (op->kind == OP_SCAN)
        fold.prefixes = arena_copy(e->arena, (void *)fold.partials, (size_t)register_count(type) * sizeof(Tuple));
    return fold;
}

void lower_fold(Emitter *e, const Op *op)
{
    Fold fold = start_fold(e, op);
    for (Digit *digit = next_digit(&fold); digit; digit = next_digit(&fold)) {
        Digit folded = *digit;
        if (digit->level == LEVEL_REGISTER) {
            fold_registers(e, &fold, digit);
        } else if (digit->level == LEVEL_LANE) {
            fold_lanes(e, &fold, digit);
        } else {
            Round round = trade_between_warps(e, &fold, digit);
            finish_round(e, &fold, &round, folded);
        }
    }
    for (int i = 0; i < fold.width; i++) {
        Reg *regs = define_regs(e, result(op, i));
        for (int reg = 0; reg < register_count(result(op, i)->type); reg++)
            regs[reg] = (fold.prefixes ? fold.prefixes : fold.partials)[reg][i];
    }
}
