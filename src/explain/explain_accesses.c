/* How each tile gets to and from memory, and what kept it from going faster. */
#include "ir/analysis/indices.h"
#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/pass.h"
#include "src/explain/explainer.h"

static const char *tensor_name(Explainer *x, const Access *access)
{
    const char *name = attr_string(tensor_root(access->source), ATTR_NAME);
    return name ? arena_format(x->arena, "'%s'", name) : "the tensor";
}

static bool may_be_uneven(const Explainer *x, const Value *index, int vector)
{
    return index && facts_of(x->facts, index).multiple < vector;
}

/* Why a tile of positions did not become a box. */
static const char *why_gathered(Explainer *x, const Access *access, int axis)
{
    Frame frame = {x->facts, access->shape};
    Access unmasked = *access;
    const Op *select = defined_by(access->index[axis], OP_SELECT);
    if (select && facts_of(x->facts, operand(select, 2)).max < 0 && !type_is_scalar(operand(select, 1)->type))
        unmasked.index[axis] = operand(select, 1);
    Index index = subscript_of(&frame, &unmasked, axis);
    Polynomial moving = polynomial_part(&index.polynomial, true);
    const char *which = arena_format(x->arena, "the positions on axis %d of %s", axis, tensor_name(x, access));
    const char *why = index.bits < 64 ? "may wrap around in their type; compute them as i64" : NULL;
    FOR_TERMS (term, &moving) {
        if (term->tile)
            return arena_format(x->arena,
                                "%s are not known to be evenly spaced; if they are, write them as `first + arange(n)`, "
                                "since positions out of range are harmless",
                                which);
        if (moving.count > 1)
            why = "follow several axes of the tile; give the tensor an axis for each";
        else if (term->scalars[0])
            why = "are a run-time distance apart; make that a knob, or an axis of the tensor";
        else if (term->coefficient < 0)
            why = "fall; take them rising";
    }
    return arena_format(x->arena, "%s %s", which,
                        why ? why : "are masked, far apart, or share the tile's axis with another subscript");
}

/* What keeps the access from having aligned runs of 16 bytes in global memory, or null. */
static const char *why_narrow(Explainer *x, const Access *access)
{
    const Op *root = tensor_root(access->source);
    const char *name = tensor_name(x, access);
    int axis = (int)attr_int(root, ATTR_CONTIGUOUS, -1);
    int vector = VECTOR_BYTES / elem_bytes(access->source->type.elem);
    if (access_contiguity(x->facts, access).vector == vector)
        return NULL;
    if (axis < 0)
        return arena_format(x->arena, "no axis of %s has stride 1; pass a contiguous copy", name);
    if (access->box[axis] == BOX_GATHER && access_contiguity(x->facts, access).source_axis < 0)
        return why_gathered(x, access, axis);
    if (access->box[axis] == BOX_GATHER)
        return arena_format(x->arena,
                            "its runs of positions on axis %d, or the ends of %s, are not known to lie at multiples of "
                            "%d; if they do, write each offset and pitch as `i / %d * %d`",
                            axis, name, vector, vector, vector);
    if (access->step[axis] > 1)
        return arena_format(x->arena,
                            "it takes one position in %d on axis %d of %s, which is the contiguous one; load them all, "
                            "reshape, and subscript the tile",
                            access->step[axis], axis, name);
    if (access->box[axis] == BOX_POINT)
        return arena_format(x->arena,
                            "it takes one position on axis %d of %s, which is the contiguous one; take a range of that "
                            "axis, or store the tensor transposed",
                            axis, name);
    if (attr_int(root, ATTR_ALIGNED, 0) < VECTOR_BYTES)
        return arena_format(x->arena,
                            "the rows of %s are not known to start at multiples of 16 bytes; pad them to a multiple of "
                            "%d elements",
                            name, vector);
    if (access->box[axis] % vector)
        return arena_format(x->arena, "it has %s along the contiguous axis; take a multiple of %d",
                            count_string(x->arena, access->box[axis], "element"), vector);
    return arena_format(
        x->arena, "%s on axis %d is not known to be a multiple of %d; if it is one, write it as `i / %d * %d`",
        may_be_uneven(x, access->index[axis], vector) ? "its index" : "its view's start", axis, vector, vector, vector);
}

/* What keeps any tensor map from serving the access, or null. */
static const char *why_no_map(Explainer *x, const Access *access)
{
    if (!attr_int(x->grid->launch, ATTR_TMA, true))
        return "--no-tma forbids it";
    if (access_suits_tma(x->facts, access))
        return NULL;
    if (tensor_is_list(access->source))
        return "the items of a list have no tensor maps";
    for (int axis = 0; axis < access->rank; axis++) {
        if (access->box[axis] == BOX_GATHER)
            return arena_format(x->arena, "it cannot gather, and %s", why_gathered(x, access, axis));
        if (!tma_takes_step(access, axis))
            return arena_format(x->arena, "it takes steps of up to %d, over up to %d positions; use a shorter tile",
                                TMA_MAX_STEP, TMA_MAX_BOX);
    }
    if (access->rank > TMA_MAX_RANK)
        return arena_format(x->arena, "it takes tensors of up to %d axes; merge some", TMA_MAX_RANK);
    if (why_narrow(x, access))
        return why_narrow(x, access);
    return arena_format(x->arena, "%s is not known to have positive strides, and extents from 1 to 2^30",
                        tensor_name(x, access));
}

/* The general variant's arguments are slow for one reason, which its heading gives. */
static bool deserves_reasons(const Explainer *x, const Access *access)
{
    return access->shape.rank > 0 && (!x->general || tensor_root(access->source)->kind == OP_SCRATCH);
}

static const char *access_string(Explainer *x, const Op *op)
{
    Access access = access_of(op);
    bool sent =
        op->kind == OP_COPY && shared_channel(access.value) && attr_has(shared_channel(access.value), ATTR_NAME);
    return arena_format(x->arena, "%s: %s", sent ? tensor_name(x, &access) : subject_string(x->arena, op),
                        tile_string(x->arena, type_tile(access.source->type.elem, access.shape)));
}

static const char *why_copy_is_narrow(Explainer *x, const Access *access)
{
    Contiguity contiguity = access_contiguity(x->facts, access);
    if (contiguity.source_axis >= 0 && contiguity.axis != access->value->type.shared.inner)
        return arena_format(x->arena,
                            "its user needs axis %d of the tile contiguous, as only 16-bit operands can be transposed "
                            "in shared memory; store %s that way round",
                            access->value->type.shared.inner, tensor_name(x, access));
    return why_narrow(x, access);
}

static const char *why_copy_misses_tma(Explainer *x, const Access *access)
{
    if (why_no_map(x, access))
        return why_no_map(x, access);
    if (!attr_int(x->grid->launch, ATTR_SPECIALIZE, false))
        return "only a producer issues it, and this grid has none";
    if (attr_has(x->grid->launch, ATTR_AUTHORED) && !shared_channel(access->value))
        return "it completes on a channel's barrier; `send` the tile";
    if (!tma_box(access->value->type, 1).rank)
        return arena_format(x->arena, "the tile does not divide into boxes of up to %d along each axis", TMA_MAX_BOX);
    return NULL;
}

static const char *why_not_ahead(Explainer *x, const Op *copy, const Op *loop)
{
    if (loop->kind == OP_WHILE)
        return "the loop's length is not known when it starts; compare a variable that moves by a constant step";
    if (op_parent(copy) != loop)
        return "its branch has another arm, or its address is made there; load it ahead of the branch, as "
               "out-of-range reads are harmless";
    if (attr_int(loop, ATTR_STAGES, 0) == 1)
        return "the loop is told to have one stage";
    if (attr_int(x->grid->launch, ATTR_STAGES, 0) == 1)
        return "the plans with a second stage were declined; use smaller tiles";
    IntFacts step = facts_of(x->facts, operand(loop, 2));
    return step.min <= 0 && step.max >= 0 ? "the sign of the loop's step is not known; use a constant step" : NULL;
}

static const char *copy_means(Explainer *x, const Op *copy)
{
    Access access = access_of(copy);
    Via via = (Via)attr_int(copy, ATTR_VIA, VIA_THREADS);
    if (via == VIA_TMA)
        return arena_format(x->arena, "TMA%s%s", attr_has(copy, ATTR_MULTICAST) ? ", shared within the cluster" : "",
                            has_long_rows(access.value->type) ? ", or cp.async where it crosses an edge"
                            : copies_by_threads(copy)         ? ", or cp.async where it crosses its view's edge"
                                                              : "");
    if (via == VIA_THREADS)
        return "a loop over single elements";
    int bytes = (int)attr_int(copy, ATTR_VECTOR, 1) * elem_bytes(access.source->type.elem);
    return arena_format(x->arena, "cp.async, %d bytes at a time", bytes);
}

static void explain_copy(Explainer *x, const Op *op)
{
    Access access = access_of(op);
    const Op *channel = shared_channel(access.value), *loop = source_loop(op);
    const Op *role = op_enclosing(op, OP_ROLE);
    const char *when = channel ? ", ahead of its iteration" : "";
    if (channel && channel_joins_roles(channel) && has_several_roles(x->grid->launch))
        when = arena_format(x->arena, ", on %s", role_string(x->arena, role));
    Finding *finding =
        add_finding(x, op, "copy", "%s to shared memory by %s%s", access_string(x, op), copy_means(x, op), when);

    Via via = (Via)attr_int(op, ATTR_VIA, VIA_THREADS);
    bool wide = attr_int(op, ATTR_VECTOR, 1) * elem_bytes(access.source->type.elem) == VECTOR_BYTES;
    if (via == VIA_TMA || !deserves_reasons(x, &access))
        return;
    if (!wide)
        add_remark(x, finding, via == VIA_THREADS ? "cp.async" : "16 bytes at a time", why_copy_is_narrow(x, &access));
    else if (x->options->target->has_tma && op_contains(x->grid->launch, MULTIPLIES))
        add_remark(x, finding, "TMA", why_copy_misses_tma(x, &access));
    if (loop && !channel && via != VIA_THREADS && !op->remarks)
        add_remark(x, finding, "running ahead", why_not_ahead(x, op, loop));
}

static const char *why_store_misses_tma(Explainer *x, const Access *access)
{
    if (!x->options->target->has_tma || !attr_int(x->grid->launch, ATTR_SPECIALIZE, false) || why_narrow(x, access))
        return NULL;
    return attr_has(x->grid->launch, ATTR_NO_STAGING)
               ? "the plan with space to stage it was declined; use smaller tiles"
               : why_no_map(x, access);
}

/* A load or a store that threads make from their own registers. */
static void explain_vectors(Explainer *x, const Op *op, const char *topic, Type tile)
{
    Access access = access_of(op);
    Contiguity contiguity = direct_contiguity(x->facts, op), held = contiguity_in(contiguity, tile.layout);
    int vector = held.vector, bytes = elem_bytes(tile.elem);
    bool fills_a_vector = layout_size(tile.layout, LEVEL_REGISTER) * bytes >= VECTOR_BYTES;

    Text text = {.arena = x->arena};
    text_put(&text, access_string(x, op));
    if (tile.layout)
        text_format(&text, vector > 1 ? " in vectors of %d bytes" : " in single elements", vector * bytes);
    if (vector < contiguity.vector && fills_a_vector)
        text_put(&text, ", as its layout gives a thread no longer runs");
    if (held.aligned)
        text_put(&text, ", each shifted out of two aligned ones");
    if (vector > 1 && !contiguity.whole)
        text_put(&text, "; singly where a row ends within one");
    if (result_is_shared_out(op))
        text_put(&text, "; read once, and handed to the other threads");
    Finding *finding = add_finding(x, op, topic, "%s", text_string(&text));

    if (!fills_a_vector)
        finding->remarks.count = 0; /* there is too little of it to go faster */
    if (!deserves_reasons(x, &access) || !fills_a_vector)
        return;
    if (op->kind == OP_STORE)
        add_remark(x, finding, "TMA", why_store_misses_tma(x, &access));
    add_remark(x, finding, held.aligned ? "aligned" : "16 bytes at a time", why_narrow(x, &access));
}

static void explain_load_or_store(Explainer *x, const Op *op)
{
    Access access = access_of(op);
    const char *topic = op_info[op->kind].name;
    Via via = (Via)attr_int(op, ATTR_VIA, VIA_THREADS);
    if (via == VIA_TMA) {
        add_finding(x, op, topic, "%s by TMA, from each warp's staging space%s", access_string(x, op),
                    access_has_own_edges(&access) ? ", or by threads where it crosses its view's edge" : "");
    } else if (via == VIA_SHUFFLES) {
        Finding *finding = add_finding(x, op, topic, "%s in vectors of 16 bytes, which lanes make up by shuffles",
                                       access_string(x, op));
        if (op->kind == OP_STORE)
            add_remark(x, finding, "TMA", why_store_misses_tma(x, &access));
    } else if (via == VIA_STAGING) {
        Finding *finding =
            add_finding(x, op, topic, "%s in vectors of 16 bytes, realigned in shared memory%s", access_string(x, op),
                        stages_short_rows(op) ? ", if its rows are whole and have no gaps between them" : "");
        add_remark(x, finding, "direct", why_narrow(x, &access));
    } else if (op->kind == OP_ATOMIC) {
        add_finding(x, op, topic, "%s%s", access_string(x, op), access.shape.rank ? " in single elements" : "");
    } else {
        explain_vectors(x, op, topic, (op->kind == OP_LOAD ? result(op, 0) : access.value)->type);
    }
}

/* Why a loaded tile passes through registers on its way to shared memory. */
static const char *why_not_copied(Explainer *x, const Op *load)
{
    Access access = access_of(load);
    return deserves_reasons(x, &access) ? why_narrow(x, &access) : NULL;
}

static void explain_write(Explainer *x, const Op *op)
{
    const Value *tile = operand(op, 1);
    Finding *finding = add_finding(x, op, "write", "%s: %s from registers to %s", subject_string(x->arena, op),
                                   tile_string(x->arena, tile->type), memory_string(operand(op, 0)));
    if (defined_by(tile, OP_LOAD) && operand(op, 0)->type.kind == TYPE_SHARED)
        add_remark(x, finding, "a direct copy", why_not_copied(x, tile->def));
}

void explain_access(Explainer *x, const Op *op)
{
    if (op->kind == OP_COPY)
        explain_copy(x, op);
    else if (op_is(op, READS | WRITES) && op_is(op, ACCESS))
        explain_load_or_store(x, op);
    else if (op->kind == OP_WRITE)
        explain_write(x, op);
    else if (op->kind == OP_UPDATE)
        add_finding(x, op, "atomic", "%s: %s in shared memory", subject_string(x->arena, op),
                    tile_string(x->arena, result(op, 0)->type));
    else if (op->kind == OP_READ || (op_is(op, ACCESS) && operand(op, 0)->type.kind == TYPE_SHARED))
        add_finding(x, op, op->results.count ? "read" : "write", "%s: %s %s %s", subject_string(x->arena, op),
                    tile_string(x->arena, (op->results.count ? result(op, 0) : access_of(op).value)->type),
                    op->results.count ? "from" : "to", memory_string(operand(op, 0)));
}
