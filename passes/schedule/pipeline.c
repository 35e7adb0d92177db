/* Makes loads run ahead of their users and products behind, in the operations that an expert would use.
 *
 * Copies that can run ahead become channels: fed by a producer role where the plan has one, and otherwise by the
 * loop's own warps, some iterations early. Ring depths stay open until shared memory is allocated. A copy that cannot
 * run ahead keeps its buffer, and is awaited. */
#include "passes/schedule/pipeline.h"

#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "passes/simplify/simplify.h"

/* A producer's ring stops at 6 stages, unless they are too small for that to cover the latency of memory. */
enum { USUAL_BETWEEN_ROLES = 6, DEEPEST_BETWEEN_ROLES = 16, BYTES_IN_FLIGHT = 96 * 1024, DEEPEST_WITHIN_A_ROLE = 4 };

int requested_stages(const Op *op)
{
    const Op *loop = source_loop(op);
    return loop ? (int)attr_int(loop, ATTR_STAGES, 0) : 0;
}

bool may_run_ahead(const Op *launch)
{
    return attr_int(launch, ATTR_STAGES, 0) != 1;
}

static void set_depth(PassContext *cx, Op *channel, Ops copies)
{
    const Op *copy = copies.items[0];
    if (requested_stages(copy)) {
        attr_set(cx->kernel, channel, ATTR_STAGES, requested_stages(copy));
        return;
    }
    int bytes = 0;
    FOR_EACH (each, &copies)
        bytes += least(shared_bytes(access_of(*each).value->type), BYTES_IN_FLIGHT);
    int deepest = least(most(USUAL_BETWEEN_ROLES, BYTES_IN_FLIGHT / most(bytes, 1)), DEEPEST_BETWEEN_ROLES);
    deepest = channel_joins_roles(channel) ? deepest : DEEPEST_WITHIN_A_ROLE;
    attr_set(cx->kernel, channel, ATTR_MIN, source_loop(copy) ? 2 : 1);
    attr_set(cx->kernel, channel, ATTR_MAX, source_loop(copy) ? deepest : 2);
}

bool has_spare_slot(const Op *channel)
{
    return attr_int(channel, ATTR_STAGES, 2) > 1;
}

static Use *destination(const Op *copy)
{
    return &copy->operands[copy->operand_count - 1];
}

/* Moves the rearrangements of a shared tile to just after it, since it now comes later than it did. */
static void sink_views(Kernel *kernel, Value *tile)
{
    FOR_USES (use, tile) {
        if (op_is(use->user, REARRANGES)) {
            Builder b = builder_after(kernel, tile->def);
            op_move(&b, use->user);
            sink_views(kernel, result(use->user, 0));
        }
    }
}

Value *open_channel(PassContext *cx, Builder *b, Ops copies, Op *receive_before)
{
    const Op *first = copies.items[0];
    b->span = source_loop(first) ? source_loop(first)->span : first->span;
    Value *channel = build_value(b, OP_CHANNEL, (Type){.kind = TYPE_CHANNEL}, NULL, 0);
    set_depth(cx, channel->def, copies);

    Builder consumer = builder_before(cx->kernel, receive_before);
    consumer.span = first->span;
    Value *slot = build_value(&consumer, OP_RECEIVE, type_scalar(ELEM_I32), OPERANDS(channel));
    FOR_EACH (each, &copies) {
        Value *buffer = destination(*each)->value;
        b->span = buffer->def->span;
        Value *ring = build_value(b, OP_RING, buffer->type, OPERANDS(channel));
        use_set(destination(*each), ring);
        Builder after = builder_after(cx->kernel, slot->def);
        op_replace(buffer->def, build_value(&after, OP_SLOT, ring->type, OPERANDS(ring, slot)));
    }

    FOR_USES (use, slot)
        sink_views(cx->kernel, result(use->user, 0));
    consumer = builder_after(cx->kernel, last_user(slot, consumer.block));
    consumer.span = first->span;
    build_op(&consumer, OP_RELEASE, OPERANDS(channel));
    return channel;
}

void send_copies(Kernel *kernel, Ops copies, Value *slot)
{
    FOR_EACH (each, &copies) {
        Builder b = builder_before(kernel, *each);
        Value *ring = destination(*each)->value;
        use_set(destination(*each), build_value(&b, OP_SLOT, ring->type, OPERANDS(ring, slot)));
    }
}

static bool stays_in_buffer(const Op *op)
{
    return op->kind == OP_COPY && !shared_channel(destination(op)->value);
}

/* Awaits a copy once those that follow it have started too. TMA needs a channel's barrier, so cp.async stands in. */
static void await_copy(PassContext *cx, Op *copy)
{
    if (via_of(copy) == VIA_THREADS)
        return;
    attr_set(cx->kernel, copy, ATTR_VIA, VIA_CP_ASYNC);
    Op *user = first_user(destination(copy)->value, copy->block);
    Op *next = copy->next;
    while (next != user && (op_is(next, PURE) || next->kind == OP_BUFFER || stays_in_buffer(next)))
        next = next->next;
    if (next->kind != OP_AWAIT_COPIES && next->prev->kind != OP_AWAIT_COPIES) {
        Builder b = builder_before(cx->kernel, next);
        b.span = copy->span;
        build_op(&b, OP_AWAIT_COPIES, NULL, 0);
    }
}

/* Whether the loop takes tiles from a channel that was made for its loads. */
static bool loads_run_ahead(const Op *loop, bool authored)
{
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (op->kind == OP_RECEIVE && source_loop(op) == loop &&
            !(authored && channel_joins_roles(operand(op, 0)->def)))
            return true;
    }
    return false;
}

static void warn_of_idle_stages(PassContext *cx, const Op *launch, const Op *loop)
{
    const Op *role = op_enclosing(loop, OP_ROLE);
    bool authored = attr_has(launch, ATTR_AUTHORED);
    bool in_producer = !authored && role && role != first_role(launch);
    if (attr_int(loop, ATTR_STAGES, 1) == 1 || in_producer || loads_run_ahead(loop, authored))
        return;
    report_warning(cx->diagnostics, loop->span,
                   "'stages' is not honoured: no load of this loop can run ahead; that takes an aligned, "
                   "contiguous tile of a tensor that the grid does not write, at an address known in advance");
    if (authored)
        report_note(cx->diagnostics, (Span){0}, "what is sent runs ahead by its channel's own 'stages'");
}

/* With a cache hint, ptxas 13.0 may assemble cp.async into an illegal instruction. */
static void drop_cache_option(PassContext *cx, Op *copy)
{
    report_warning(cx->diagnostics, copy->span, "'cache' is not honoured: this load goes by cp.async");
    attr_remove(copy, ATTR_CACHE);
}

static void schedule_authored(PassContext *cx, Op *launch)
{
    FOR_OPS (op, launch->regions[0]) {
        if (attr_has(op, ATTR_MULTICAST))
            multicast_sends(cx, op);
        if (op->kind != OP_ROLE)
            continue;
        if (!settle_futures(cx, op)) {
            start_products_early(cx, op);
            overlap_iterations(cx, op);
        }
        mark_one_thread(cx->kernel, op);
    }
}

/* An author who starts products asynchronously has said what overlaps. */
static bool schedule_plain(PassContext *cx, Op *launch)
{
    bool has_futures = settle_futures(cx, launch);
    NarrowEdge edge = find_narrow_edge(cx, launch);
    if (!has_futures)
        start_products_early(cx, launch);
    if (attr_int(launch, ATTR_SPECIALIZE, false) && !specialize(cx, launch))
        return false;
    if (has_futures)
        return true;
    if (edge.product && first_role(launch))
        narrow_at_edge(cx, edge);
    overlap_iterations(cx, launch);
    Ops loops = collect_ops(cx->scratch, launch->regions[0], OP_FOR);
    FOR_EACH (each, &loops) {
        if (op_enclosing(*each, OP_ROLE))
            delay_last_product(cx, *each);
    }
    return true;
}

static bool pipeline_launch(PassContext *cx, Op *launch)
{
    Block *body = launch->regions[0];
    if (attr_has(launch, ATTR_AUTHORED))
        schedule_authored(cx, launch);
    else if (!schedule_plain(cx, launch))
        return false;

    Ops loops = collect_ops(cx->scratch, body, OP_FOR);
    FOR_EACH (each, &loops) {
        prefetch(cx, *each);
        warn_of_idle_stages(cx, launch, *each);
    }
    FOR_NESTED_OPS (op, body) {
        if (stays_in_buffer(op))
            await_copy(cx, op);
        if (via_of(op) == VIA_CP_ASYNC && attr_has(op, ATTR_CACHE))
            drop_cache_option(cx, op);
    }
    remove_dead_code(cx->scratch, cx->kernel);
    return true;
}

bool run_pipeline(PassContext *cx)
{
    return for_each_launch(cx, pipeline_launch);
}
