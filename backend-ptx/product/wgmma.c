/* Products on wgmma.
 *
 * LLVM knows nothing of its asynchrony. So each instruction has its accumulators tied in and out, and they are tied
 * again through the fence before and the wait after: no use or definition can then move across either. */
#include "backend-ptx/product/accumulators.h"
#include "backend-ptx/product/product.h"
#include "backend-ptx/sync/barriers.h"

enum { OTHER_REGISTERS = 30 /* that ptxas wants beside an instruction's sums */, PANEL_COLUMNS = 64 };

typedef struct Batch {
    const Op *mma;
    Descriptor a, b;
    Reg *a_words;  /* if it is in registers: four for each instruction's rows and step, in order */
    Reg *metadata; /* if it is sparse: one for each */
    int columns;   /* of the instruction at hand */
    Reg *sums;
} Batch;

static const char *instruction_text(Emitter *e, const Batch *batch, int k, bool adds)
{
    Elem elem = operand(batch->mma, 0)->type.elem;
    int count = batch->columns / 2;
    int a_count = batch->a_words ? 4 : 1;
    Text text = {.arena = e->arena};
    text_format(&text, "wgmma.mma_async%s.sync.aligned.m64n%dk%d.%s%s %s, %s, $%d", batch->metadata ? ".sp" : "",
                batch->columns, sparsity(batch->mma) * k_step(batch->mma), elem_is(elem, CLASS_INTEGER) ? "s32" : "f32",
                operand_types(e, batch->mma), ptx_list(e, 0, count),
                batch->a_words ? ptx_list(e, count, 4) : arena_format(e->arena, "$%d", count), count + a_count);
    if (batch->metadata)
        text_format(&text, ", $%d, %d", count + a_count + 1, sparsity_selector(batch->mma, k));
    text_format(&text, ", %d", adds);
    if (!elem_is(elem, CLASS_INTEGER))
        text_put(&text, ", 1, 1");
    if (elem_bytes(elem) == 2 && !batch->a_words)
        text_format(&text, ", %d", batch->a.transposed);
    if (elem_bytes(elem) == 2)
        text_format(&text, ", %d", batch->b.transposed);
    text_put(&text, ";");
    return text_string(&text);
}

/* `number` counts the rows and steps before this one's. */
static void issue_one(Emitter *e, const Batch *batch, Position position, int k, int number)
{
    const Reg *a_words = batch->a_words ? &batch->a_words[4 * number] : NULL;
    Type type = result(batch->mma, 0)->type;
    int count = batch->columns / 2;
    Reg *sums = new_regs(e, count);
    for (int i = 0; i < count; i++)
        sums[i] = batch->sums[fragment_register(type, position, i)];

    Regs inputs = {0};
    for (int i = 0; i < (a_words ? 4 : 1); i++)
        PUSH(e->arena, &inputs, a_words ? a_words[i] : descriptor_at(e, &batch->a, 0, position, k));
    PUSH(e->arena, &inputs, descriptor_at(e, &batch->b, 1, position, sparsity(batch->mma) * k));
    if (batch->metadata)
        PUSH(e->arena, &inputs, batch->metadata[number]);
    bool adds = sums[0] != NULL;
    emit_ptx(e, (Ptx){instruction_text(e, batch, k, adds), NULL, sums, count, adds ? NULL : elem_type(e, type.elem),
                      inputs.items, inputs.count, .pure = false});
    for (int i = 0; i < count; i++)
        batch->sums[fragment_register(type, position, i)] = sums[i];
}

/* Four for each instruction's rows and step, in the order of `issue`; null if the operand is in shared memory. */
static Reg *register_operand(Emitter *e, const Op *mma, int rows, int row_step)
{
    const Value *a = operand(mma, 0);
    if (a->type.kind != TYPE_TILE)
        return NULL;
    const Reg *regs = operand_registers(e, a, 0);
    Regs words = {0};
    for (int k = 0; k < term_count(mma); k += k_step(mma)) {
        for (int m = 0; m < rows; m += row_step) {
            Reg fragment[4];
            fragment_words(e, a->type, regs, 0, (Position){{m}}, k, fragment);
            for (int i = 0; i < 4; i++)
                PUSH(e->arena, &words, fragment[i]);
        }
    }
    tie_through(e, "", words.items, words.count);
    return words.items;
}

/* Likewise one for each. Steps that differ only in their selector share a word. */
static Reg *metadata_words(Emitter *e, const Op *mma, int rows, int row_step)
{
    Regs words = {0};
    for (int k = 0; k < term_count(mma); k += k_step(mma)) {
        for (int m = 0; m < rows; m += row_step) {
            bool is_new = sparsity_selector(mma, k) == 0;
            Reg word = is_new ? metadata_word(e, mma, (Position){{m}}, k) : words.items[words.count - rows / row_step];
            tie_through(e, "", &word, is_new);
            PUSH(e->arena, &words, word);
        }
    }
    return words.items;
}

/* ptxas refuses an instruction that does not fit in the registers that a thread starts with, whatever `setmaxnreg`
 * gives it later. One that is too wide goes in pieces, each of whole panels. */
static int piece_columns(const Emitter *e, int columns)
{
    const Op *launch = e->entry->launch;
    int start = allotted_registers((int)(attr_int(launch, ATTR_BLOCKS_PER_SM, 1) * attr_int(launch, ATTR_WARPS, 1)));
    int room = 2 * (start - OTHER_REGISTERS);
    return columns <= room ? columns : room >= 2 * PANEL_COLUMNS ? 2 * PANEL_COLUMNS : PANEL_COLUMNS;
}

/* Null sums are zeros. */
static void issue(Emitter *e, const Op *mma, Reg *sums)
{
    Type type = result(mma, 0)->type;
    const Value *a = operand(mma, 0);
    int rows = layout_reach(type.layout, 0);
    int columns = (int)attr_int(mma, ATTR_COLUMNS, layout_run(type.layout, 1, LEVEL_LANE));
    int row_step = FRAGMENT_M * attr_list(mma, ATTR_SPLIT).items[0];
    Batch batch = {mma, .b = describe_operand(e, mma, 1), .sums = sums};
    int whole = wgmma_columns(columns, a->type.elem);
    int piece = piece_columns(e, whole);
    if (a->type.kind == TYPE_SHARED)
        batch.a = describe_operand(e, mma, 0);
    batch.a_words = register_operand(e, mma, rows, row_step);
    batch.metadata = is_sparse(mma) ? metadata_words(e, mma, rows, row_step) : NULL;
    bool at_rest = sums[0] && (operand(mma, 2)->type.kind == TYPE_TILE || defined_by(operand(mma, 2), OP_READY));
    tie_through(e, WGMMA_FENCE, sums, at_rest ? register_count(type) : 0);

    for (int k = 0, next = 0; k < term_count(mma); k += k_step(mma)) {
        for (int m = 0; m < rows; m += row_step, next++) {
            for (int n = 0; n < columns; n += batch.columns) {
                batch.columns = least(piece, whole - n % whole);
                issue_one(e, &batch, (Position){{m, n}}, k, next);
            }
        }
    }
    ptx_do(e, NULL, "wgmma.commit_group.sync.aligned;", NULL, 0);
}

static void await_products(Emitter *e, int pending, Reg *sums, int count)
{
    tie_through(e, arena_format(e->arena, "wgmma.wait_group.sync.aligned %d;", pending), sums, count);
}

/* Whether an addition since the last product has freed the registers of its result. */
static bool follows_addition(const Op *op)
{
    for (op = op->prev; op && !op_is(op, MULTIPLIES) && op->kind != OP_WAIT; op = op->prev) {
        for (int i = 0; (op->kind == OP_ADD || op->kind == OP_FMA) && i < op->operand_count; i++) {
            const Value *term = operand(op, i);
            if ((defined_by(term, OP_WAIT) || defined_by(term, OP_MMA)) && has_one_use(term))
                return true;
        }
    }
    return false;
}

void lower_wgmma(Emitter *e, const Op *op)
{
    int count = register_count(result(op, 0)->type);
    Reg *sums = new_regs(e, count);
    for (int reg = 0; reg < count && !is_constant(operand(op, 2), 0); reg++)
        sums[reg] = reg_of(e, operand(op, 2), reg);
    if (!sums[0] && follows_addition(op))
        schedule_fence(e, NULL, 0); /* ptxas would start this product ahead of it, in other registers */
    issue(e, op, sums);
    if (op->kind == OP_MMA)
        await_products(e, 0, sums, count);
    e->values[result(op, 0)->id] = sums;
}

/* ptxas takes a wait for free, and would hoist it above the work that is to hide the product. But a guard's branch
 * keeps it behind a reduction, which is enough; and what needs the wait can then fill the gaps between the
 * exponentials. */
static bool needs_fence(const Op *op)
{
    bool works = false, guarded = false;
    for (op = op->prev; op && op->kind != OP_MMA_ASYNC && op->kind != OP_WAIT; op = op->prev) {
        if (guarded && op->kind == OP_REDUCE)
            return false;
        guarded |= attr_has(op, ATTR_GUARDED);
        works |= op_is(op, ELEMENTWISE) && register_count(result(op, 0)->type) >= FRAGMENT_M;
    }
    return works;
}

/* ptxas may hoist the conversion of a single sum above its loop's last wait, and then runs all wgmma one by one. */
static bool is_converted(const Value *sums)
{
    FOR_USES (use, sums) {
        if (use->user->kind == OP_CONVERT || (use->user->kind == OP_PERMUTE && is_converted(result(use->user, 0))))
            return true;
    }
    return false;
}

void lower_wait(Emitter *e, const Op *op)
{
    if (needs_fence(op))
        schedule_fence(e, NULL, 0);
    Regs sums = {0};
    for (int i = 0; i < op->operand_count; i++) {
        for (int reg = 0; reg < register_count(operand(op, i)->type); reg++)
            PUSH(e->arena, &sums, reg_of(e, operand(op, i), reg));
    }
    await_products(e, (int)attr_int(op, ATTR_PENDING, 0), sums.items, sums.count);
    if (op->results.count && defined_by(operand(op, 0), OP_FOR) && is_converted(result(op, 0)))
        schedule_fence(e, NULL, 0);
    for (int i = 0, next = 0; i < op->operand_count; next += register_count(operand(op, i++)->type))
        e->values[result(op, i)->id] = &sums.items[next];
}
