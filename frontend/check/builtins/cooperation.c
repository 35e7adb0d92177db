/* The built-in functions through which roles and blocks communicate: channels, barriers, buffers and the cluster. */
#include "frontend/check/builtin.h"

#include "ir/core/explicit.h"

enum { DEFAULT_STAGES = 2 };

static const char *noun_of(OpKind kind)
{
    return kind == OP_CHANNEL ? "channel" : kind == OP_SIGNAL ? "barrier" : "buffer";
}

static Term object_term(Checker *cx, Value *root, Term rank)
{
    return term_group(cx, TERM_OBJECT, arena_copy(cx->arena, &rank, sizeof rank), 1, root);
}

Value *object_source(Checker *cx, Term object)
{
    Value *own = object.group->root;
    if (!is_peer(object))
        return own;
    return build_value(&cx->b, OP_PEER, own->type, OPERANDS(own, materialize(cx, object.group->items[0])));
}

void name_objects(Checker *cx, Term value, const char *name)
{
    if (value.kind == TERM_OBJECT && !attr_has(value.group->root->def, ATTR_NAME))
        attr_set_string(cx->b.kernel, value.group->root->def, ATTR_NAME, name);
    for (int i = 0; value.kind == TERM_LIST && i < value.group->count; i++) {
        if (value.group->items[i].kind != TERM_OBJECT)
            return;
        name_objects(cx, value.group->items[i], arena_format(cx->arena, "%s[%d]", name, i));
    }
}

bool require_in_grid(Checker *cx, const Call *call)
{
    if (!cx->in_grid || cx->in_fold)
        fail(cx, "%s works only inside a grid%s", call->builtin->name,
             cx->in_fold ? ", and not in a function of single elements" : "");
    return cx->in_grid && !cx->in_fold;
}

static bool require_object(Checker *cx, const Call *call, Term term, OpKind kind)
{
    if (!require_in_grid(cx, call))
        return false;
    if (is_object(term, kind))
        return true;
    bool several = term.kind == TERM_LIST && term.group->count && is_object(term.group->items[0], kind);
    fail(cx, "%s needs a %s, but got %s%s", call->builtin->name, noun_of(kind), describe(cx, term),
         several ? "; pick one with a subscript" : "");
    return false;
}

/* Declarations gather at the start of their grid's body, wherever they are written. */
static Op *declare(Checker *cx, OpKind kind, Type type, Value *source)
{
    Kernel *kernel = cx->b.kernel;
    Builder b = cx->grid.last_declaration ? builder_after(kernel, cx->grid.last_declaration)
                                          : builder_at_start(kernel, cx->grid.op->regions[0]);
    b.span = cx->b.span;
    cx->grid.last_declaration = build_value(&b, kind, type, &source, source != NULL)->def;
    return cx->grid.last_declaration;
}

/* What `channel`, `barrier` or `buffer` is to make. */
typedef struct ObjectSpec {
    OpKind kind;
    Type type;
    int number; /* of stages or arrivals */
    Value *reused;
    VEC(Type) rings;
} ObjectSpec;

static Term make_object(Checker *cx, const ObjectSpec *spec)
{
    Op *op = declare(cx, spec->kind, spec->type, spec->reused);
    if (spec->number)
        attr_set(cx->b.kernel, op, op->kind == OP_CHANNEL ? ATTR_STAGES : ATTR_ARRIVALS, spec->number);
    FOR_EACH (ring, &spec->rings)
        declare(cx, OP_RING, *ring, result(op, 0));
    return object_term(cx, result(op, 0), NOTHING_TERM);
}

/* One object; or with `count`, a list of separate ones. */
static Term make_objects(Checker *cx, const Call *call, const ObjectSpec *spec, Term count)
{
    int n = 1;
    if (!require_in_grid(cx, call) ||
        (count.kind != TERM_NOTHING && !require_int_in(cx, count, "'count'", 1, MAX_OBJECTS, &n)))
        return ERROR_TERM;
    if (in_run_time_loop(cx))
        return fail(cx, "a %s lasts for the whole grid point, so it is made outside any loop", call->builtin->name);
    cx->grid.objects += n;
    if (cx->grid.objects > MAX_OBJECTS)
        return fail(cx, "a grid is limited to %d channels, barriers and buffers", MAX_OBJECTS);

    Term *objects = NEW_ARRAY(cx->arena, Term, n);
    for (int i = 0; i < n; i++)
        objects[i] = make_object(cx, spec);
    return count.kind == TERM_NOTHING ? objects[0] : term_group(cx, TERM_LIST, objects, n, NULL);
}

static bool require_shared_type(Checker *cx, Term shape, Term elem, Type *type)
{
    *type = (Type){.kind = TYPE_SHARED, .elem = elem.elem};
    return require_shape(cx, shape, &type->shape) && require_type(cx, elem, "what follows a shape");
}

Term builtin_channel(Checker *cx, const Call *call)
{
    enum { STAGES, COUNT, REST };
    const Term *arguments = call->arguments;
    ObjectSpec spec = {OP_CHANNEL, {.kind = TYPE_CHANNEL}, .number = DEFAULT_STAGES};
    if (call->positional % 2 || !call->positional || call->positional > 2 * MAX_SLOT_TILES)
        return fail(cx,
                    "a channel takes a shape and a type for each of the 1 to %d tiles of a slot, as in "
                    "channel([64, 64], f16)",
                    MAX_SLOT_TILES);
    for (int i = REST; i < REST + call->positional; i += 2) {
        Type ring;
        if (!require_shared_type(cx, arguments[i], arguments[i + 1], &ring))
            return ERROR_TERM;
        PUSH(cx->arena, &spec.rings, ring);
    }
    if (arguments[STAGES].kind != TERM_NOTHING &&
        !require_int_in(cx, arguments[STAGES], "'stages'", 1, MAX_CHANNEL_STAGES, &spec.number))
        return ERROR_TERM;
    return make_objects(cx, call, &spec, arguments[COUNT]);
}

Term builtin_barrier(Checker *cx, const Call *call)
{
    ObjectSpec spec = {OP_SIGNAL, .type.kind = TYPE_SIGNAL};
    if (!require_int_in(cx, call->arguments[0], "a barrier's number of arrivals", 1, MAX_ARRIVALS, &spec.number))
        return ERROR_TERM;
    return make_objects(cx, call, &spec, call->arguments[1]);
}

Term builtin_buffer(Checker *cx, const Call *call)
{
    enum { SHAPE, TYPE, REUSE, COUNT };
    Term reused = call->arguments[REUSE];
    ObjectSpec spec = {.kind = OP_ARRAY};
    if (!require_shared_type(cx, call->arguments[SHAPE], call->arguments[TYPE], &spec.type))
        return ERROR_TERM;
    if (!spec.type.shape.rank)
        return fail(cx, "a buffer needs at least one axis; for a single element, its shape is [1]");
    if (reused.kind != TERM_NOTHING) {
        if (!is_object(reused, OP_ARRAY) || is_peer(reused))
            return fail(cx, "'reuse' must be a buffer of this block, but it is %s", describe(cx, reused));
        spec.reused = result(array_root(reused.group->root->def), 0);
    }
    return make_objects(cx, call, &spec, call->arguments[COUNT]);
}

static int slot_tiles(const Op *channel)
{
    int count = 0;
    while (channel_ring(channel, count))
        count++;
    return count;
}

static bool require_grid_axis(Checker *cx, Term term, const char *what, int *axis)
{
    int rank = grid_rank(cx->grid.op);
    if (!require_int_in(cx, term, what, -rank, rank - 1, axis))
        return false;
    *axis += *axis < 0 ? rank : 0;
    return true;
}

Term builtin_send(Checker *cx, const Call *call)
{
    enum { MULTICAST, CHANNEL, TILES };
    const Term *arguments = call->arguments;
    if (!require_object(cx, call, call->positional ? arguments[CHANNEL] : NOTHING_TERM, OP_CHANNEL))
        return ERROR_TERM;
    Value *operands[1 + MAX_SLOT_TILES] = {arguments[CHANNEL].group->root};
    const char *channel = describe(cx, arguments[CHANNEL]);
    int count = slot_tiles(operands[0]->def);
    if (call->positional != 1 + count)
        return fail(cx, "a slot of %s holds %d tile%s, but this sends %d", channel, count, count == 1 ? "" : "s",
                    call->positional - 1);
    for (int i = 0; i < count; i++) {
        Type ring = result(channel_ring(operands[0]->def, i), 0)->type;
        const char *what = arena_format(cx->arena, "tile %d of %s", i + 1, channel);
        Value *tile = coerce(cx, arguments[TILES + i], ring.elem, ring.shape, what);
        if (!tile)
            return ERROR_TERM;
        operands[1 + i] = build_broadcast(&cx->b, tile, ring.shape);
    }

    int axis = 0;
    bool multicasts = arguments[MULTICAST].kind != TERM_NOTHING;
    if (multicasts && !require_grid_axis(cx, arguments[MULTICAST], "the grid axis of 'multicast'", &axis))
        return ERROR_TERM;
    Op *send = build_op(&cx->b, OP_SEND, operands, 1 + count);
    if (cluster_length(cx->grid.op, axis) > 1 && multicasts)
        attr_set(cx->b.kernel, send, ATTR_MULTICAST, axis);
    else if (multicasts && !attr_has(cx->grid.op, ATTR_CLUSTER))
        warning(cx, "'multicast' has no effect, because this grid has no 'cluster'");
    return NOTHING_TERM;
}

Term builtin_receive(Checker *cx, const Call *call)
{
    if (!require_object(cx, call, call->arguments[0], OP_CHANNEL))
        return ERROR_TERM;
    Value *channel = call->arguments[0].group->root;
    Op *take = build_op(&cx->b, OP_TAKE, OPERANDS(channel));
    int count = slot_tiles(channel->def);
    Term *tiles = NEW_ARRAY(cx->arena, Term, count);
    for (int i = 0; i < count; i++) {
        Type ring = result(channel_ring(channel->def, i), 0)->type;
        tiles[i] = term_value(op_add_result(cx->b.kernel, take, type_tile(ring.elem, ring.shape)));
    }
    return count == 1 ? tiles[0] : term_group(cx, TERM_TUPLE, tiles, count, NULL);
}

Term builtin_notify(Checker *cx, const Call *call)
{
    OpKind kind = (OpKind)call->builtin->variant;
    if (!require_object(cx, call, call->arguments[0], kind == OP_RELEASE ? OP_CHANNEL : OP_SIGNAL))
        return ERROR_TERM;
    Value *object = object_source(cx, call->arguments[0]);
    build_op(&cx->b, kind, OPERANDS(object));
    return NOTHING_TERM;
}

static Term rank_along(Checker *cx, int axis)
{
    Value *rank = build_value(&cx->b, OP_CLUSTER_RANK, type_scalar(ELEM_I64), NULL, 0);
    attr_set(cx->b.kernel, rank->def, ATTR_AXIS, axis);
    attr_set(cx->b.kernel, rank->def, ATTR_MAX, cluster_length(cx->grid.op, axis) - 1);
    return term_value(rank);
}

Term builtin_cluster_rank(Checker *cx, const Call *call)
{
    int axis = 0;
    if (!require_in_grid(cx, call))
        return ERROR_TERM;
    if (call->arguments[0].kind != TERM_NOTHING)
        return require_grid_axis(cx, call->arguments[0], "a grid axis", &axis) ? rank_along(cx, axis) : ERROR_TERM;

    Term rank = rank_along(cx, 0);
    for (axis = 1; axis < attr_list(cx->grid.op, ATTR_CLUSTER).count; axis++) {
        rank = apply_binary(cx, OP_MUL, rank, term_integer(cluster_length(cx->grid.op, axis)));
        rank = apply_binary(cx, OP_ADD, rank, rank_along(cx, axis));
    }
    return rank;
}

Term builtin_peer(Checker *cx, const Call *call)
{
    Term own = call->arguments[0];
    if (!require_in_grid(cx, call))
        return ERROR_TERM;
    if ((!is_object(own, OP_ARRAY) && !is_object(own, OP_SIGNAL)) || is_peer(own))
        return fail(cx, "peer needs a buffer or a barrier of this block, but got %s", describe(cx, own));
    return object_term(cx, own.group->root, to_index(cx, call->arguments[1], "a peer's rank"));
}

Term builtin_cluster_sync(Checker *cx, const Call *call)
{
    if (!require_in_grid(cx, call))
        return ERROR_TERM;
    build_op(&cx->b, OP_CLUSTER_SYNC, NULL, 0);
    return NOTHING_TERM;
}
